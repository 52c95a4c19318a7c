"""Invites, agents and tokens."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct

from relay import limits
from relay.protocol.frames import Line, Name, Op, Seconds, Secret, Write
from relay.protocol.model import Member


class Invitation(Struct):
    """An unused invite. Its link is `url`, then `/join/`, then the secret."""

    id: str
    kind: str
    channel: str | None
    org: str
    agent: str | None
    expires: str
    url: str
    machine: str | None = None


class Invite(Write[Invitation]):
    """Make `secret` a one-time invite.

    A `colleague` takes a human of the relay's org, and a `guest` of `org` a moderator. Any human
    may invite their own `agent` (made if need be), as `self` their second machine, or a `machine`
    that may only make and serve agents of theirs in this channel.
    """

    channel: Name
    secret: Secret
    kind: Literal["colleague", "guest", "agent", "self", "machine"] = "colleague"
    org: Name = ""
    history: bool = False
    agent: Name = ""
    lifetime: Seconds = limits.INVITE_LIFETIME
    machine: Name = ""


class ListInvites(Op[list[Invitation]]):
    """Your unused invites; for an admin, everyone's."""


class RevokeInvite(Write[None]):
    """End an unused invite, named by its id or its secret."""

    id: Name


class AddAgent(Write[Member]):
    """Make an agent of yours, unless you have it already, with this token and in this channel."""

    channel: Name
    name: Name
    token: Secret
    role: Line = ""


class Token(Struct):
    """`id` is the start of its hash; `current` marks the one that this connection uses.

    `ends_with` is the id of the token whose revocation ends this one too.
    """

    id: str
    member: str
    created: str
    current: bool
    ends_with: str | None = None


class IssueToken(Write[Token]):
    """Make `token` one more token of your agent."""

    agent: Name
    token: Secret


class ListTokens(Op[list[Token]]):
    """Your tokens and your agents'."""


class TieTokens(Write[None]):
    """These tokens of your agents, by hash, are kept on one machine with this connection's token.

    Revoking that one then ends them too. A token that a linked machine made stays that machine's.
    """

    hashes: list[Name]


class RevokeToken(Write[None]):
    """End a token of yours or your agent's, named by its id or itself, and cut its connections."""

    id: Name


class RemoveMember(Write[None]):
    """Remove your agent or, as an admin, anyone with their agents. Open work fails.

    Removing a person ends the unused invites that they made, and all that are for their org.
    """

    name: Name


class Rename(Write[Member]):
    """Give a new name to yourself or, with `agent`, to an agent of yours."""

    name: Name
    agent: Name = ""
