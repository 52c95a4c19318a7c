"""Sealing a turn's steps and getting them to the relay, without the turn ever waiting for that.

New steps are shown at once. Every few seconds all that were shown are sent again as one batch,
which the relay stores. One call is out at a time, so a slow relay only makes the batches larger.
"""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from relay import limits
from relay.client import Client
from relay.errors import Refusal
from relay.protocol.events import Job
from relay.protocol.frames import encode
from relay.protocol.model import Message
from relay.protocol.steps import AddSteps, StepBatch, ToolMark
from relay.steps import format
from runner.harness import steps as harness
from runner.serve.steps.backlog import Backlog

GAP = 0.02  # between two calls
KEEP_AFTER = 5
_PIECE_COST = 32 * limits.KIB
_BATCH_BYTES = 32 * limits.KIB  # small, since an answer may have to follow one over a slow link


class _Piece(NamedTuple):
    data: bytes
    tools: list[ToolMark]


class Recorder:
    """One turn's. `close` it when the turn has ended, and `drain` it once the relay knows."""

    def __init__(
        self, client: Client, job: Job, on_refusal: Callable[[Refusal], object] = lambda _: None
    ) -> None:
        self._client = client
        self._job = job
        self._on_refusal = on_refusal
        self._loop = asyncio.get_running_loop()
        self._backlog = Backlog()
        self._unkept: list[_Piece] = []
        self._kept = self._shown = 0  # numbers of pieces
        self._keep_at = float("inf")
        self._sent_at = -GAP
        self._timer: asyncio.TimerHandle | None = None
        self._calls_out = 0
        self._closed = self._draining = self._has_last = self._complained = False
        self._done = asyncio.Event()
        if not client.keys:
            self._done.set()

    def add(self, step: harness.Step) -> None:
        if not (self._closed or self._done.is_set()):
            self._backlog.add(step)
            self._go_on_at(self._sent_at + GAP)

    def add_steer(self, steer: Message) -> None:
        if not (self._closed or self._done.is_set()):
            self._backlog.add_steer(steer)
            self._go_on_at(self._sent_at + GAP)

    def close(self) -> None:
        """One more piece goes ahead of the outcome, and for most turns that is the last."""
        self._closed = True
        self._backlog.release()
        if not (self._backlog or self._end):
            self._done.set()
        if not self._done.is_set():
            self._cut_piece()
            self._send(keep=False)

    async def drain(self) -> None:
        self._draining = True
        self._go_on_at(0)
        await self._done.wait()

    @property
    def _end(self) -> int:
        return self._kept + len(self._unkept)

    @property
    def _is_full(self) -> bool:
        return sum(len(piece.data) for piece in self._unkept) >= _BATCH_BYTES

    def _go_on_at(self, moment: float) -> None:
        if self._calls_out or self._done.is_set() or (self._timer and self._timer.when() <= moment):
            return
        if self._timer:
            self._timer.cancel()
        self._timer = self._loop.call_at(moment, self._go_on)

    def _go_on(self) -> None:
        self._timer = None
        if self._calls_out or self._done.is_set() or (self._closed and not self._draining):
            return
        room_in, now = self._backlog.regrow(), self._loop.time()
        while self._backlog and not self._is_full:
            self._cut_piece()
        if self._unkept and (self._draining or self._is_full or now >= self._keep_at):
            self._send(keep=True)
        elif self._shown < self._end:
            self._send(keep=False)
        elif self._draining:
            self._done.set()
        elif room_in is not None or self._unkept:
            self._go_on_at(min(self._keep_at, now + (room_in or KEEP_AFTER)))

    def _cut_piece(self) -> None:
        steps = self._backlog.take(_PIECE_COST)
        tools = [ToolMark(self._end, step.at, step.tool) for step in steps if step.kind == "tool"]
        self._unkept.append(_Piece(encode(steps), tools))
        self._keep_at = min(self._keep_at, self._loop.time() + KEEP_AFTER)
        self._has_last = self._closed and not self._backlog

    def _send(self, *, keep: bool) -> None:
        assert self._client.keys
        job, start = self._job, self._kept if keep else self._shown
        pieces = self._unkept[start - self._kept :]
        place = job.request.seq, job.delivery, job.fence, start
        box = format.seal(self._client.keys, *place, [piece.data for piece in pieces])
        tools = [mark for piece in pieces for mark in piece.tools]
        batch = StepBatch(job.fence, start, self._end, box, tools, self._has_last)
        op = AddSteps(job.delivery, batch, keep)
        self._shown, self._sent_at = batch.end, self._loop.time()
        self._calls_out += 1
        self._client.submit(op).add_done_callback(partial(self._answered, op))

    def _answered(self, op: AddSteps, reply: asyncio.Future[int]) -> None:
        self._calls_out -= 1
        if isinstance(refusal := reply.exception(), Refusal):
            self._refused(refusal)
        elif reply.result() < op.batch.end:  # a restart has cost the relay what it was shown
            self._keep_at = 0
        if op.keep:  # refused ones are given up, and readers see the gap
            del self._unkept[: op.batch.end - self._kept]
            self._kept, self._keep_at = op.batch.end, float("inf")
        self._go_on_at(self._sent_at + GAP)

    def _refused(self, refusal: Refusal) -> None:
        if not (self._complained or refusal.code in ("closed", "redacted")):
            self._on_refusal(refusal)
        self._complained = True
        if not refusal.is_temporary:
            self._done.set()
