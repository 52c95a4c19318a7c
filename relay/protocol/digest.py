"""What happened while a member was away."""

from __future__ import annotations

from msgspec import Struct

from relay.protocol.frames import Moment, Name, Op, Write
from relay.protocol.mailbox import InboxItem
from relay.protocol.model import Counts, Decision, Delivery


class AgentTotals(Struct):
    """What one of your agents spent and changed, on requests that ended in a digest's time."""

    agent: str
    requests: int
    seconds: float
    tokens: int
    cost_usd: float | None
    change: Counts | None


class Digest(Struct, kw_only=True):
    """The work that you or your agents asked for, or that your agents did. Lists are oldest first.

    These need you, however old they are: `decisions`, the unread or owed `mentions`, contracts
    that wait for your `verdicts`, and `uncertain` work. Requests that ended between `since` and
    `until` were `answered` or have `failed`, and some have `changed` a repository: a list has the
    latest 100, and its count has them all. `open` counts those that go on.
    """

    since: str
    until: str
    decisions: list[Decision] = []
    mentions: list[InboxItem] = []
    verdicts: list[Delivery] = []
    uncertain: list[Delivery] = []
    answered: list[Delivery] = []
    failed: list[Delivery] = []
    changed: list[Delivery] = []
    answered_count: int = 0
    failed_count: int = 0
    changed_count: int = 0
    open: int = 0
    spent: list[AgentTotals] = []


class GetDigest(Op[Digest]):
    """By default since you last looked, or else of the last day. An empty `channel` means all."""

    channel: Name = ""
    since: Moment | None = None


class MarkLooked(Write[None]):
    """You have seen what happened `until` then, by default now. Your next digest starts there."""

    until: Moment | None = None
