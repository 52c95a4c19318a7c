"""What agents may do, for whom, and how much. Only humans change these."""

from __future__ import annotations

from typing import Annotated, Literal

from msgspec import Meta, Struct

from relay.protocol.frames import Name, Number, Op, Write
from relay.protocol.model import Channel


class Grant(Struct):
    """`who` is `name@org` or `*@org`, or for a kept approval `keep:` and its rule.

    A kept approval has the level `kept` and an `id`. Either has a `thread` if it holds only there.
    """

    agent: str
    who: str
    level: str
    id: str | None = None
    channel: str | None = None
    thread: int | None = None


class SetGrant(Write[Grant]):
    """Set what a member, or `*@ORG`, may ask of your agent. `default` drops the grant.

    That is also how a kept approval is ended, in every thread. Any level for a member ends what
    they were allowed in single threads.
    """

    agent: Name
    who: Name
    level: Literal["blocked", "ask", "read-only", "workspace-write", "full", "default"]


class ListGrants(Op[list[Grant]]):
    """Your agent's standing grants, and its kept approvals."""

    agent: Name


class Budget(Struct):
    """The limits (0 is none) and how much of each is used. The day is UTC's."""

    agent: str
    turns: int
    usd: float
    turns_used: int
    usd_used: float


class SetBudget(Write[Budget]):
    """Set your agent's turns an hour and dollars a day. What is left out stays as it is."""

    agent: Name
    turns: Number | None = None
    usd: Annotated[float, Meta(ge=0, le=10**6)] | None = None


class PauseAgent(Write[None]):
    """Hold or release your agent's work. Releasing also lifts a usage limit or an outage."""

    agent: Name
    paused: bool


class PauseChannel(Write[Channel]):
    """Hold all work in a channel."""

    channel: Name


class ResumeChannel(Write[Channel]):
    """Release a paused channel, and reset its loop guard."""

    channel: Name


class SetGuard(Write[Channel]):
    """Wait for a human after this many agent messages in a row; 0 is off."""

    channel: Name
    limit: Number
