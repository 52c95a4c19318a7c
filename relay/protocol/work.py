"""The work board, and contracts."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct

from relay.errors import NextStep
from relay.protocol.frames import Name, Number, Op, Write
from relay.protocol.model import Delivery, Message


class Work(Op[list[Delivery]]):
    """Open deliveries and contracts without a verdict, oldest first; with `all`, ended ones too.

    It gives the newest `limit` whose `id` is below `before`. With `all_channels`, an empty
    `channel` means all of yours. `failed` adds what failed in the last day, of each channel's
    latest 200. With `blocked_by`, an agent of yours, it gives only the work of that agent and its
    worker that has someone behind it whom the agent blocks.
    """

    channel: Name
    all: bool = False
    limit: Number = 1000
    before: Number | None = None
    all_channels: bool = False
    failed: bool = False
    blocked_by: Name = ""


class Story(Delivery, kw_only=True):
    """A delivery in plain sentences, and the step that would move it, if any.

    `next_step` is that step as data, like an error's `next`, and `next` is its shell command.
    The `chain_` figures add everything that it handed off.
    """

    story: str
    next: str | None = None
    next_step: NextStep | None = None
    chain_turns: int = 0
    chain_seconds: float = 0
    chain_tokens: int = 0
    chain_cost_usd: float | None = None


class Why(Op[list[Story]]):
    """Where each delivery of a request stands, or only the one `to` that member."""

    channel: Name
    seq: Number
    to: Name | None = None


class Cancel(Write[list[Delivery]]):
    """Stop a request and all that it handed off. For its asker or the recipient's owner.

    A question to an owner is withdrawn.
    """

    channel: Name
    seq: Number
    to: Name | None = None


class Retry(Write[list[Delivery]]):
    """Run a failed, cancelled or uncertain delivery again. For whoever may cancel it."""

    channel: Name
    seq: Number
    to: Name | None = None


class Accept(Write[Delivery]):
    """Take on a contract."""

    channel: Name
    seq: Number


class Close(Write[Message]):
    """Give a verdict on your or your agent's contract. `revise` asks again in the same thread."""

    channel: Name
    seq: Number
    verdict: Literal["accepted", "revise", "blocked"]
    body: str = ""
    to: Name | None = None


class Spending(Struct):
    """One agent's turns in one channel on one UTC day."""

    agent: str
    day: str
    turns: int
    seconds: float
    tokens: int
    cost_usd: float | None
    channel: str = ""


class Usage(Op[list[Spending]]):
    """What the agents spent in a channel over the last `days`, on requests that you can see.

    With `all_channels`, an empty `channel` means all of yours.
    """

    channel: Name
    days: Number = 1
    all_channels: bool = False
