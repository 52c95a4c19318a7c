"""Sealing a turn's steps and getting them to the relay, without the turn ever waiting for that.

New steps are shown at once. Every few seconds all that were shown are sent again as one batch,
which the relay stores. One call is out at a time, so a slow relay only makes the batches larger.
While it does not reply, and at the turn's end, they also go to a spool, which outlasts the runner.
"""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from relay import limits
from relay.client import Client
from relay.errors import Refusal
from relay.protocol.events import Job
from relay.protocol.frames import encode
from relay.protocol.model import Message
from relay.protocol.serving import Lease
from relay.protocol.steps import AddSteps, StepBatch, ToolMark
from relay.steps import format
from runner.harness import steps as harness
from runner.serve.steps.backlog import Backlog
from runner.serve.steps.spool import Spool

CUT_OFF = "Its runner was killed here, so its last steps may be missing."
GAP = 0.02  # between two calls
KEEP_AFTER = 5
SPOOL_AFTER = 1  # with no reply from the relay
_PIECE_COST = 32 * limits.KIB
_BATCH_BYTES = 32 * limits.KIB  # small, since an answer may have to follow one over a slow link


class _Piece(NamedTuple):
    data: bytes
    tools: list[ToolMark]


class Recorder:
    """One turn's. `close` it when the turn has ended, and `drain` it once the relay knows."""

    def __init__(
        self,
        client: Client,
        job: Job,
        on_refusal: Callable[[Refusal], object] = lambda _: None,
        spool: Spool | None = None,
    ) -> None:
        self._client = client
        self._job = job
        self._on_refusal = on_refusal
        self._spool = spool
        self._spool_timer: asyncio.TimerHandle | None = None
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

    def put_by(self) -> None:
        """Spool all that the relay has not stored."""
        self._cancel_spooling()
        if not self._spool or self._done.is_set():
            return
        while self._backlog:
            self._cut_piece()
        while (start := max(self._spool.end, self._kept)) < self._end:
            self._spool.add(self._call_for(start, keep=True))

    def _spool_soon(self) -> None:
        self._spool_timer = self._spool_timer or self._loop.call_later(SPOOL_AFTER, self.put_by)

    def _cancel_spooling(self) -> None:
        if self._spool_timer:
            self._spool_timer.cancel()
            self._spool_timer = None

    @property
    def _end(self) -> int:
        return self._kept + len(self._unkept)

    @property
    def _is_full(self) -> bool:
        return sum(len(piece.data) for piece in self._unkept) >= _BATCH_BYTES

    def _go_on_at(self, moment: float) -> None:
        if self._calls_out or (self._closed and not self._draining):
            self._spool_soon()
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
        op = self._call_for(self._kept if keep else self._shown, keep=keep)
        self._shown, self._sent_at = max(self._shown, op.batch.end), self._loop.time()
        self._calls_out += 1
        self._spool_soon()
        self._client.submit(op).add_done_callback(partial(self._answered, op))

    def _call_for(self, start: int, *, keep: bool) -> AddSteps:
        assert self._client.keys
        job, pieces, size = self._job, [], 0
        for piece in self._unkept[start - self._kept :]:
            pieces.append(piece)
            if (size := size + len(piece.data)) >= _BATCH_BYTES:
                break
        end = start + len(pieces)
        place = job.request.seq, job.delivery, job.fence, start
        box = format.seal(self._client.keys, *place, [piece.data for piece in pieces])
        tools = [mark for piece in pieces for mark in piece.tools]
        batch = StepBatch(job.fence, start, end, box, tools, self._has_last and end == self._end)
        return AddSteps(job.delivery, batch, keep)

    def _answered(self, op: AddSteps, reply: asyncio.Future[int]) -> None:
        self._calls_out -= 1
        self._cancel_spooling()
        if isinstance(refusal := reply.exception(), Refusal):
            if refusal.code == "closed":  # the runner is leaving
                self.put_by()
                self._done.set()
                return
            self._refused(refusal)
        elif reply.result() < op.batch.end:  # a restart has cost the relay what it was shown
            self._keep_at = 0
        if op.keep:  # refused ones are given up, and readers see the gap
            del self._unkept[: op.batch.end - self._kept]
            self._kept, self._keep_at = op.batch.end, 0 if self._unkept else float("inf")
        if self._spool and (self._kept >= self._spool.end or self._done.is_set()):
            self._spool.discard()
        self._go_on_at(self._sent_at + GAP)

    def _refused(self, refusal: Refusal) -> None:
        if not (self._complained or refusal.code == "redacted"):
            self._on_refusal(refusal)
        self._complained = True
        if not refusal.is_temporary:
            self._done.set()


async def mark_cut_off(client: Client, seq: int, lease: Lease) -> None:
    """End the steps of a turn whose runner died with a `gap`."""
    if not client.keys:
        return
    with suppress(Refusal):
        end = await client.call(AddSteps(lease.delivery, StepBatch(lease.fence, 0, 0)))
        piece = encode([format.Step("gap", round(time.time(), 3), CUT_OFF)])
        box = format.seal(client.keys, seq, lease.delivery, lease.fence, end, [piece])
        # Not with `keep`, which would take the place of those that the relay has only in memory.
        await client.call(
            AddSteps(lease.delivery, StepBatch(lease.fence, end, end + 1, box, last=True))
        )
