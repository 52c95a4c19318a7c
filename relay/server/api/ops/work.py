from __future__ import annotations

import itertools

from relay import limits
from relay.errors import Refusal
from relay.protocol.model import Delivery, Message
from relay.protocol.work import Accept, Cancel, Close, Retry, Spending, Story, Usage, Why, Work
from relay.rules import permissions, story
from relay.rules.permissions import May
from relay.rules.states import STOPPED
from relay.server.api import reviews
from relay.server.api.call import Call
from relay.server.api.operations import Operation
from relay.server.core.room import Room
from relay.server.log import posting
from relay.server.work import admission, dispatch, handoffs, ledger, presence, requests
from relay.store.rows import DecisionRow, DeliveryRow, MessageRow, seq_of


@Operation(May.MEMBER, in_jobs=True)
def work(call: Call, op: Work) -> list[Delivery]:
    query, first_seq = "all_work" if op.all else "board", call.first_seq
    rows = call.store.scan(DeliveryRow, query, call.channel.id, op.before or 2**62)
    shown = list(itertools.islice(rows, min(op.limit, limits.LISTED)))
    if call.job:
        shown = [row for row in shown if call.sees(call.store.get(MessageRow, row.message))]
    views = call.views
    return [views.delivery(row) for row in reversed(shown) if row.seq >= first_seq]


def _deliveries(call: Call, seq: int, to: str | None = None) -> list[DeliveryRow]:
    rows = call.store.all(DeliveryRow, "deliveries_of", call.message(seq).id)
    if to:
        recipient = call.seated(to)
        rows = [row for row in rows if row.recipient == recipient.id]
    if not rows:
        raise Refusal(
            "delivery_not_found",
            f"Message {seq} asks nothing of {to or 'anyone'}. `party work` lists open requests.",
        )
    return rows


@Operation(May.MEMBER, in_jobs=True)
def why(call: Call, op: Why) -> list[Story]:
    room, views, stories = call.room, call.views, []
    for row in _deliveries(call, op.seq):
        children, decisions = handoffs.untold(room, row)
        front = room.members[row.recipient].front
        around = story.Surroundings(
            front=room.members[front].name if front else None,
            owner=room.members[room.members[row.recipient].human].address,
            channel_paused=call.channel.paused,
            runner_gone=row.via == "serve" and not room.attendance[row.recipient].sessions,
            decision=next((seq_of(d.id) for d in decisions if d.state == "pending"), None),
            blocked=[member.address for member in admission.Trust(room, row).below("ask")],
            open_children=[views.delivery(child) for child in children if child.open],
        )
        told = views.delivery_as(Story, row, story="")
        told.story, told.next = story.tell(told, around, room.now())
        told.chain_turns, told.chain_seconds, told.chain_tokens, told.chain_cost_usd = (
            call.store.read("chain_totals", row.id).fetchone()
        )
        stories.append(told)
    return stories


def _controlled(call: Call, seq: int, to: str | None) -> list[DeliveryRow]:
    """Those of a request's deliveries that the caller asked for, or whose agents it owns."""
    me, members = call.me, call.room.members

    def controls(row: DeliveryRow) -> bool:
        if call.job:
            return row.parent == call.job.id
        asker = members[row.asker] if row.asker else None
        return me.id == members[row.recipient].owner or bool(asker and me.answers_for(asker))

    rows = [row for row in _deliveries(call, seq, to) if controls(row)]
    if not rows:
        raise permissions.forbidden("whoever asked, or the agent's owner")
    return rows


@Operation(May.MEMBER, in_jobs=True)
def cancel(call: Call, op: Cancel) -> list[Delivery]:
    rows = _controlled(call, op.seq, op.to)
    question = call.store.find(DecisionRow, rows[0].message)
    if question and question.state == "pending":
        _withdraw(call, question, rows)
    if not any(ledger.may_go_on(row) or row.state == "cancelled" for row in rows):
        raise ledger.already_ended(rows[0])
    for row in rows:
        if ledger.may_go_on(row):
            ledger.cancel(call.room, row, "cancelled", f"{call.me.address} stopped it.", call.me)
    return [call.views.delivery(row) for row in rows]


def _withdraw(call: Call, question: DecisionRow, mail: list[DeliveryRow]) -> None:
    """`mail` is the owner's, and may have been read."""
    room = call.room
    if question.kind != "question":
        raise ledger.awaits_decision(mail[0])
    if not call.me.answers_for(room.members[question.agent]):
        raise permissions.forbidden("the agent that asked, or its owner")
    ledger.withdraw_decision(room, question, tell=True)
    if question.delivery:
        room.review("parked", question.delivery)
    for row in mail:
        ledger.move(room, row, "cancelled", reason="withdrawn")


@Operation(May.MEMBER)
def retry(call: Call, op: Retry) -> list[Delivery]:
    room, rows = call.room, _controlled(call, op.seq, op.to)
    again = [r for r in rows if r.is_work and r.state in (*STOPPED, "uncertain")]
    if not again:
        raise Refusal(
            "not_retryable",
            f"Request {op.seq} is {rows[0].state}. Only failed, cancelled or uncertain work can "
            f"be retried; see `party why {op.seq}`.",
        )
    posting.check_guard(call.channel, call.me)
    seats = call.seats
    for row in again:
        if row.recipient not in seats or row.asker not in seats or call.message(op.seq).redacted:
            raise Refusal(
                "not_retryable", f"Request {op.seq} was erased, or one end has left. Ask anew."
            )
        if call.me.is_agent and row.attempts > limits.RETRIES:
            raise Refusal("not_retryable", "It has had its attempts. Only a human can add more.")
        if call.me.id != room.members[row.recipient].owner:
            admission.Trust(room, row).forget_once()
        ledger.stop_turn(room, row)
        _forget_attempt(room, row)
        ledger.move(
            room,
            row,
            "queued",
            answer=None,
            turn=1,
            in_attempt=False,
            retries=0,
            rounds=0,
            not_before=0,
            held_since=None,
            continued=False,
            interrupted=False,
            restored=False,
            fence=row.fence + dispatch.FENCES_SKIPPED * row.restored,
        )
        requests.enqueue(room, row)
    reviews.settle(room)
    return [call.views.delivery(row) for row in again]


def _forget_attempt(room: Room, delivery: DeliveryRow) -> None:
    """A retry starts over: no earlier answer resumes it, and no earlier approval covers it."""
    ledger.cancel_children(room, delivery)
    for child in room.store.all(DeliveryRow, "children", delivery.id):
        room.store.update(child, told=0)
    for decision in room.store.all(DecisionRow, "decisions_of", delivery.id):
        ledger.withdraw_decision(room, decision)
        room.store.update(decision, told=0)


@Operation(May.MEMBER, in_jobs=True)
def accept(call: Call, op: Accept) -> Delivery:
    mine = call.delivery(op.seq)
    if not mine.contract:
        raise _not_a_contract(op.seq)
    if not mine.open:
        raise ledger.already_ended(mine)
    if mine.state == "waiting_owner":
        raise permissions.forbidden("after your owner has approved the request")
    call.store.update(mine, accepted=True)
    ledger.changed(call.room, mine)
    return call.views.delivery(mine)


@Operation(May.MEMBER, in_jobs=True)
def close(call: Call, op: Close) -> Message:
    room, me = call.room, call.me
    contracts = [row for row in _deliveries(call, op.seq, op.to) if row.contract]
    if not contracts:
        raise _not_a_contract(op.seq)
    if not me.answers_for(room.members[contracts[0].asker or 0]):
        raise permissions.forbidden("the contract's sender, or that agent's owner")
    pending = [row for row in contracts if not row.verdict]
    if not pending:
        raise Refusal(
            "already_closed",
            f"Contract {op.seq} was closed as {contracts[0].verdict}. "
            "A revision has a number of its own: `party work` lists those that need a verdict.",
        )
    if call.job and any(row.open and row.parent != call.job.id for row in pending):
        raise permissions.forbidden("the turn that waits for it")
    if op.verdict != "blocked" and any(row.open for row in pending):
        raise Refusal(
            "no_result",
            f"Contract {op.seq} has no result yet. Wait for it, or close it as blocked.",
        )
    posting.check_body(op.body, may_be_empty=op.verdict != "revise")
    revise = op.verdict == "revise"
    if revise:
        posting.check_guard(call.channel, me)
        if call.job:
            requests.check_handoff_limit(call.job)
    for row in pending:
        call.store.update(row, verdict=op.verdict)
        ledger.changed(room, row)
        if row.open:
            ledger.cancel(room, row, "cancelled", "Its contract was closed as blocked.")
    message = posting.post(
        room,
        call.channel,
        me,
        op.body if revise else f"Contract {op.seq}: {op.verdict}. {op.body}".strip(),
        under=call.message(op.seq),
        subject=f"Revise contract {op.seq}" if revise else None,
        origin=requests.origin_of(room, me, call.job),
    )
    seats = call.seats
    recipients = [room.members[row.recipient] for row in pending if row.recipient in seats]
    due = pending[0].due if revise and (pending[0].due or 0) > room.now() else None
    requests.address(
        room, message, recipients, parent=call.job, fyi=not revise, contract=revise, due=due
    )
    return call.receipt(message)


def _not_a_contract(seq: int) -> Refusal:
    return Refusal(
        "not_a_contract", f"Request {seq} is no contract. Send one with --contract or --due."
    )


@Operation(May.MEMBER)
def usage(call: Call, op: Usage) -> list[Spending]:
    since = presence.day_of(max(call.room.now() - (op.days - 1) * limits.DAY, 0))
    rows = call.store.read("spending_since", since, call.channel.id, call.first_seq)
    return [Spending(call.room.members[agent].address, *figures) for agent, *figures in rows]
