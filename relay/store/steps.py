"""A delivery's steps, which the relay keeps and cannot read."""

from __future__ import annotations

from relay.store.rows import Row


class StepLogRow(Row, kw_only=True):
    """Its `id` is the delivery's. Once `erased` it takes no more, and its batches are going."""

    table = "step_logs"
    agent: int
    updated: float
    size: int = 0
    erased: bool = False


class StepBatchRow(Row, kw_only=True):
    """The pieces from `start` up to `stop`. One that is only in memory has no `id`."""

    table = "step_batches"
    delivery: int
    fence: int
    start: int
    stop: int
    last: bool
    tools: bytes  # a list of `ToolMark`, as JSON; empty for none
    box: bytes

    @property
    def place(self) -> tuple[int, int]:
        return self.fence, self.stop
