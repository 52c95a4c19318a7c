"""The owner key. The relay never has one: it keeps proofs, and the ids and paths of keys."""

from __future__ import annotations

from typing import Annotated, Literal

from msgspec import Meta, Struct

from relay.protocol.events import Contributor
from relay.protocol.frames import Line, Name, Number, Op, Secret, Write
from relay.protocol.model import Delivery, Member


class FindMember(Op[Member]):
    """The member that a grant to `name` would be for. It carries no presence."""

    name: Name


class SealInvite(Op[None]):
    """Leave a `box` of keys, which only the link opens, with your unused invite."""

    secret: Secret
    box: Annotated[bytes, Meta(max_length=16384)]


class ReplaceKey(Op[None]):
    """Make the key that this connection signed in with your owner key."""


class Holder(Struct):
    """A token, and the id of the `key` that it last signed in with: empty for none.

    `host` is where it was last served from. `checks` says whether an agent's checks proofs.
    `machine` is the linked one that its key was derived on, and `path` how, if that is known.
    """

    id: str
    member: str
    current: bool
    key: str
    host: str | None
    checks: bool | None
    machine: str | None = None
    path: str = ""


class ListHolders(Op[list[Holder]]):
    """Your tokens and your agents'."""


class Rule(Struct):
    """A standing grant, with the `subject` that its `proof` must name.

    `level` is what the relay goes by: `default` once it has ended, or if it is no grant.
    """

    who: str
    subject: str
    level: str
    proof: str | None


class ListRules(Op[list[Rule]]):
    """Your agent's standing grants."""

    agent: Name


class Checking(Op[list[Rule]]):
    """Say whether this runner checks proofs, and get its agent's standing rules."""

    checks: bool
    host: Name


class Evidence(Struct):
    """What a runner would have from its job and from `checking`."""

    level: str
    origin: list[Contributor]
    consents: list[str]
    rules: list[str]


class GetEvidence(Op[Evidence]):
    """For a live session, about a message that was addressed to it."""

    channel: Name
    seq: Number


class Refer(Write[Delivery]):
    """Hand back a request that you could not prove, so that it waits for your owner.

    `why` goes into the question. An approval gives `level`, and only if it may be `lasting`
    for more than this once. A runner names the `fence` of its claim.
    """

    channel: Name
    seq: Number
    why: Line
    level: Literal["read-only", "workspace-write"]
    lasting: bool = False
    fence: Number | None = None
