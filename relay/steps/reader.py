"""From the relay's pages to steps: each once, in order, and safe to show."""

from __future__ import annotations

from collections.abc import Iterator

from relay.errors import Refusal
from relay.proofs.keys import Keys
from relay.protocol.model import OPEN_STATES, Delivery
from relay.protocol.steps import ReadSteps, StepBatch, StepPage
from relay.steps import format
from relay.steps.format import Step, Todo
from relay.text import one_line, printable

LOST = "Some steps did not reach the relay."


class StepReader:
    """Call the relay with `request`, and give its reply to `take`, until it has `ended`.

    Whoever may not open the steps, or cannot, gets one `tool` step with no text for each call.
    `private` is false for the first, and `problem` says why for the second.
    """

    def __init__(self, keys: Keys | None, delivery: Delivery, *, tail: bool = False) -> None:
        self.delivery = delivery
        self.more = True  # the relay may have more already
        self.ended = False
        self.erased = False
        self.private = False
        self.problem: Refusal | None = None
        self._keys = keys
        self._tail = tail
        self._fence = self._piece = 0
        self._turn = 0  # the fence of the last step

    @property
    def is_current(self) -> bool:
        """It has all that there is for now. The last steps of an ended turn may be on their way."""
        return self.ended or (not self.more and self.delivery.state in OPEN_STATES)

    def remark(self, *, is_empty: bool) -> str:
        """What to say beside the steps, or in their place, if anything."""
        if self.erased:
            return "Its steps were erased, with a message or after 30 days."
        if not self.private:
            return "Its steps are its owner's. You see each tool's name and the time."
        if not is_empty:
            return ""
        said = "No steps were recorded." if self.ended else "No steps yet."
        if self.delivery.state == "replied":
            said += " A live session records none, nor does a runner older than 0.2.0."
        return said

    def request(self) -> ReadSteps:
        """The first returns at once. Later ones wait for steps, or for the delivery's end."""
        where = self.delivery.channel, self.delivery.id, self._fence, self._piece
        return ReadSteps(*where, tail=self._tail and not self._fence, wait=not self.more)

    def take(self, page: StepPage) -> list[Step]:
        steps = [step for batch in page.batches for step in self._new_in(batch)]
        self._fence, self._piece = max((self._fence, self._piece), (page.fence, page.piece))
        self.more, self.ended, self.erased = page.more, page.ended, page.erased
        self.private = page.private
        return steps

    def _new_in(self, batch: StepBatch) -> list[Step]:
        if (batch.fence, batch.end) <= (self._fence, self._piece):
            return []
        first = self._piece if batch.fence == self._fence else 0
        steps = list(self._open(batch, first))
        if steps and batch.box and batch.start > first and (self._fence or not self._tail):
            steps.insert(0, Step("gap", steps[0].at, LOST))
        if steps and self._turn != batch.fence:
            steps[:0] = [Step("turn", steps[0].at)] if self._turn else []
            self._turn = batch.fence
        self._fence, self._piece = batch.fence, batch.end
        return steps

    def _open(self, batch: StepBatch, first: int) -> Iterator[Step]:
        if batch.box:
            try:
                pieces = format.unseal(self._keys, self.delivery, batch)
            except Refusal as refusal:
                self.problem = refusal
            else:
                new = pieces[max(first - batch.start, 0) :]
                return (_cleaned(step) for piece in new for step in piece)
        marks = (mark for mark in batch.tools if mark.piece >= first)
        return (Step("tool", mark.at, tool=one_line(mark.tool)) for mark in marks)


def _cleaned(step: Step) -> Step:
    """Its runner has done this, but an agent's machine may be less trusted than its owner's."""
    step.text = printable(step.text)
    if step.tool or step.arguments or step.sender or step.todos:
        step.tool, step.sender = one_line(step.tool), one_line(step.sender)
        step.arguments = printable(step.arguments)
        step.todos = [Todo(one_line(one.text, 200), one_line(one.state)) for one in step.todos]
    return step
