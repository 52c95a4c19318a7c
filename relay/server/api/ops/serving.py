from __future__ import annotations

from relay import kept, limits
from relay.errors import Refusal, next_step
from relay.protocol.events import Replaced
from relay.protocol.model import Decision, Delivery
from relay.protocol.serving import (
    AddWorker,
    AskApproval,
    Begin,
    Finish,
    Hold,
    KeepChange,
    Lease,
    Renew,
    Serve,
    Serving,
    WithdrawApproval,
)
from relay.protocol.session import hash_secret
from relay.rules.permissions import May
from relay.server.api import portions
from relay.server.api.call import Call
from relay.server.api.operations import Operation
from relay.server.core.connection import Again
from relay.server.core.room import Activity
from relay.server.lifecycle import membership
from relay.server.log import messages
from relay.server.turns import changes, outcomes
from relay.server.work import budgets, decisions, dispatch, presence, steers, transitions, workers
from relay.store.deliveries import WorkRow
from relay.store.rows import TurnRow, seq_of
from relay.text import one_line


@Operation(May.AGENT, limited=False)
def serve(call: Call, op: Serve) -> Serving:
    room, store, me = call.room, call.store, call.me
    attendance = room.attendance[me.id]
    holder = attendance.serving
    if holder and holder.runner and holder.runner.instance != op.instance:
        if op.again or not (op.takeover or holder.runner.home == op.home):
            raise Refusal(
                "already_served",
                f"{me.address} is served from {one_line(holder.runner.host, 60)}. "
                "Stop that runner, or serve under another name.",
                next_step("serve_takeover", name=me.name),
            )
        room.tell([holder], Replaced(op.host))
    channels = set()
    for name in op.channels:
        channel = room.directory.channel_named(name)
        if not channel or channel.id not in room.directory.seats_of[me.id]:
            raise room.directory.no_such_channel(me, name)
        channels.add(channel.id)
    heard = room.now() if holder else me.last_seen or 0
    store.assign(call.connection, "runner", op)
    store.assign(attendance, "serving", call.connection)
    store.assign(attendance, "served_channels", frozenset(channels))
    store.update(me, sandboxed=op.sandboxed, last_seen=room.now())
    if holder is not call.connection or not op.slots:
        dispatch.release_claims(room, me.id)
    room.refresh(me.id)
    steers.offer_again(room, me)
    for channel_id in room.wrapups:
        room.schedule("wrapup", channel_id)
    if holder is not call.connection:
        presence.note_runner(room, me.id)
        room.log(f"{me.address} is served from {one_line(op.host, 60)}")
    turns = store.all(TurnRow, "unfinished_turns", me.id, op.home)
    leases = [
        Lease(turn.delivery, turn.fence, turn.instance or "", budgets.ran_for(room, turn, heard))
        for turn in turns
    ]
    return Serving(room.settings.lease, leases)


def _own(call: Call, delivery_id: int) -> WorkRow:
    delivery = call.store.find(WorkRow, delivery_id)
    if not delivery or delivery.recipient != call.me.id:
        raise Refusal("delivery_not_found", "This relay has no such delivery for this agent.")
    return delivery


def _leased(call: Call, delivery_id: int, fence: int) -> WorkRow:
    delivery = call.store.find(WorkRow, delivery_id)
    mine = delivery and delivery.recipient == call.me.id
    if delivery and mine and outcomes.holds_lease(call.room, delivery, fence):
        return delivery
    raise Refusal("lease_lost", "This work was cancelled, retried or offered anew. Stop it.")


@Operation(May.AGENT, limited=False)
def begin(call: Call, op: Begin) -> None:
    delivery = _leased(call, op.delivery, op.fence)
    if delivery.state != "claimed":
        renew(call, Renew(op.delivery, op.fence))
        return
    runner = call.connection.runner
    if not runner or runner.home != delivery.home:
        raise Refusal("lease_lost", "This work was claimed by another runner. Leave it.")
    transitions.begin(call.room, delivery, op.tier)
    turn = budgets.new_turn(call.room, delivery, op.fence)
    turn.home, turn.instance = runner.home, runner.instance
    turn.token, turn.issuer = hash_secret(op.token), call.connection.token
    call.store.insert(turn)


@Operation(May.AGENT, limited=False)
def renew(call: Call, op: Renew) -> None:
    room, delivery = call.room, _leased(call, op.delivery, op.fence)
    if delivery.state in ("uncertain", "failed"):
        turn = call.store.first(TurnRow, "turn", delivery.id, op.fence)
        if not turn or turn.ended:
            raise Refusal("lease_lost", "That turn was finished already.")
        transitions.regain(room, delivery)
    else:
        transitions.set_deadline(room, delivery)
    line, tool = one_line(op.activity or op.tool or "", 200), one_line(op.tool or "", 200)
    activity = Activity(line, tool, op.sealed)
    if activity.line and activity != room.activity.get(delivery.id):
        call.store.put(room.activity, delivery.id, activity)
        room.changes.deliveries[delivery.id] = delivery
        room.changes.members.add(call.me.id)


@Operation(May.AGENT, limited=False, stores=True, priority="answer")
def finish(call: Call, op: Finish) -> Delivery | Again:
    delivery = _own(call, op.delivery)
    messages.check_body(op.body, may_be_empty=True)
    if delivery.channel not in call.room.directory.seats_of[call.me.id]:
        # It may write there no more, but its turn is still accounted for.
        op.body, op.files = "", []
    if again := portions.scan(call, delivery.channel, op.body):
        return again
    outcomes.finish(call.room, delivery, op)
    return call.viewer.delivery(delivery)


@Operation(May.AGENT, stores=True)
def keep_change(call: Call, op: KeepChange) -> None:
    work = _leased(call, op.delivery, op.fence)
    changes.record(call.room, work, Finish(op.delivery, op.fence, "done", change=op.change))


@Operation(May.AGENT, priority="essential")
def hold(call: Call, op: Hold) -> None:
    if op.until:
        dispatch.hold_agent(call.room, call.me, op.reason, op.until, op.detail)
    elif call.me.hold == op.reason:
        dispatch.lift_hold(call.room, call.me)


@Operation(May.AGENT, priority="answer")
def ask_approval(call: Call, op: AskApproval) -> Decision:
    delivery = _leased(call, op.delivery, op.fence)
    renew(call, Renew(op.delivery, op.fence))  # or the owner could be asked about ended work
    if len(op.call) > limits.BODY:
        raise Refusal("too_large", "That call is too long to show to its owner. Make it smaller.")
    if op.keeps and not kept.is_rule(op.keeps):
        raise Refusal("usage", "A rule to keep is `host`, `command` or `outside`, then one line.")
    decision = decisions.ask(
        call.room,
        call.me,
        delivery.channel,
        "tool",
        f"{call.me.name} asks its owner to allow a call ({one_line(op.tool, 60)}).",
        kept.OPTIONS if op.keeps else kept.ONCE,
        delivery,
        call=op.call,
        summary=one_line(op.summary, 500) or None,
        keeps=op.keeps or None,
    )
    return call.viewer.decision(decision)


@Operation(May.AGENT, priority="answer")
def withdraw_approval(call: Call, op: WithdrawApproval) -> None:
    for decision in decisions.of_work(call.room, _leased(call, op.delivery, op.fence)):
        if decision.kind == "tool" and seq_of(decision.id) == op.seq:
            decisions.withdraw(call.room, decision)
            call.store.update(decision, reported_in=0)  # an answer that just came resumes nothing


@Operation(May.AGENT)
def add_worker(call: Call, op: AddWorker) -> str:
    room, worker = call.room, workers.ensure(call.room, call.me)
    membership.add_token(room, worker, op.token, call.connection.token)
    for channel in call.channels:
        seat = membership.seat(room, channel, worker)
        call.store.update(seat, role=seat.role or workers.default_role(call.me))
    return worker.address
