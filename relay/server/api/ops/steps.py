from __future__ import annotations

from relay.errors import Refusal
from relay.protocol.steps import AddSteps, ReadSteps, ReportSteer, StepPage
from relay.rules.permissions import May
from relay.server.api.call import Call
from relay.server.api.operations import Operation
from relay.server.core.connection import Waiting
from relay.server.lifecycle import redaction
from relay.server.output import steps as views
from relay.server.turns import steps
from relay.server.work import steers
from relay.store.deliveries import WorkRow
from relay.store.rows import MessageRow, TurnRow


def _own(call: Call, delivery: int) -> WorkRow:
    work = call.store.find(WorkRow, delivery)
    seats = call.room.directory.seats_of[call.me.id]
    if not (work and work.recipient == call.me.id and work.channel in seats):
        raise Refusal("delivery_not_found", "This relay has no such delivery for this agent.")
    return work


@Operation(May.AGENT, limited=False, stores=True)
def add_steps(call: Call, op: AddSteps) -> int:
    work = _own(call, op.delivery)
    if not call.store.first(TurnRow, "turn", work.id, op.batch.fence):
        raise Refusal("lease_lost", "No turn was begun under that lease.")
    return steps.add(call.room, work, op.batch, keep=op.keep)


@Operation(May.MEMBER, limited=False)
def read_steps(call: Call, op: ReadSteps) -> StepPage | Waiting:
    work = call.store.find(WorkRow, op.delivery)
    if not (work and work.channel == call.channel.id and call.sight.sees(work.message)):
        raise Refusal("delivery_not_found", f"You can see no such work in #{call.channel.name}.")
    place, request = (op.fence, op.piece), work.message
    if op.tail:
        place = max(place, steps.start_of_tail(call.room, work))

    def check(_: bool) -> StepPage | None:
        nonlocal place
        call.check_seated(request)
        page = views.page(call.viewer, call.store.get(WorkRow, op.delivery), place)
        if page.batches or page.more or page.ended or not op.wait:
            return page
        place = page.fence, page.piece  # past what this reader gets nothing of
        return None

    return check(False) or Waiting(check, (steps.topic(work.id), ("request", request)))


@Operation(May.AGENT, limited=False)
def report_steer(call: Call, op: ReportSteer) -> None:
    steer = _own(call, op.delivery)
    if not steer.steer_state:
        raise Refusal("usage", f"Request {steer.seq} is no steer.")
    steers.report(call.room, steer, taken=op.taken)
    if op.taken and (message := call.store.get(MessageRow, steer.message)).redacted:
        redaction.erase_echoes(call.room, message)  # its runner had it already
