"""What a turn says and does on its way.

A runner numbers each turn's steps in pieces, from 0, and sends runs of pieces as sealed batches.
`relay.steps` says what is inside one.
"""

from __future__ import annotations

from typing import Annotated

from msgspec import Meta, Struct

from relay import limits
from relay.protocol.frames import Moment, Name, Number, Op


class ToolMark(Struct, frozen=True):
    """All that others than the owner learn of a step: which tool was called, and when."""

    piece: Number
    at: Moment
    tool: Annotated[str, Meta(max_length=limits.TOOL_NAME)]


class StepBatch(Struct, omit_defaults=True):
    """The pieces from `start` up to `end` of the turn that had this `fence`. Batches may overlap.

    `box` is given only to the agent and its owner. `last` says that the turn has no more.
    """

    fence: Number
    start: Number
    end: Number
    box: Annotated[bytes, Meta(max_length=limits.STEP_BATCH)] = b""
    tools: Annotated[list[ToolMark], Meta(max_length=5000)] = []
    last: bool = False


class AddSteps(Op[int]):
    """Add to a turn's steps, and return the number of the first piece that the relay lacks.

    Safe to repeat. Without `keep` the batch goes to readers at once and to the disk later, and is
    ignored if it would leave a gap: send the same pieces again, with `keep`, within seconds.
    """

    delivery: Number
    batch: StepBatch
    keep: bool = False


class StepPage(Struct, omit_defaults=True):
    """Batches in order, and the `fence` and `piece` to go on from.

    `more` says that there are more already, and `ended` that none will come. `private` is true
    for a reader who gets the boxes. `erased` steps went with a message, or for their age.
    """

    batches: list[StepBatch]
    fence: int
    piece: int
    more: bool = False
    ended: bool = False
    private: bool = False
    erased: bool = False


class ReadSteps(Op[StepPage]):
    """The steps of a delivery's turns, from that `piece` of the turn with that `fence` on.

    `tail` skips to the latest few batches. With `wait` it returns once there are any, or the
    delivery has ended.
    """

    channel: Name
    delivery: Number
    fence: Number = 0
    piece: Number = 0
    tail: bool = False
    wait: bool = False

    @property
    def waits(self) -> bool:
        return self.wait


class ReportSteer(Op[None]):
    """Say whether a turn has `taken` the steer with this delivery id. Safe to repeat.

    One that it cannot take becomes the next request in its thread.
    """

    delivery: Number
    taken: bool
