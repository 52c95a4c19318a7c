from __future__ import annotations

import heapq
import itertools
from collections.abc import Iterable

from relay import limits
from relay.errors import Refusal, next_step
from relay.mentions import Roster
from relay.proofs import texts
from relay.protocol.model import Delivery, Message
from relay.protocol.work import Accept, Cancel, Close, Retry, Spending, Story, Usage, Why, Work
from relay.rules import permissions
from relay.rules.permissions import May
from relay.rules.states import STOPPED
from relay.server.api import followups, portions
from relay.server.api.call import Call
from relay.server.api.operations import Operation
from relay.server.core.connection import Again
from relay.server.log import loop_guard, mail, messages
from relay.server.output import stories
from relay.server.work import (
    admission,
    budgets,
    decisions,
    dispatch,
    endings,
    handoffs,
    ledger,
    requests,
)
from relay.store.deliveries import DeliveryRow, MailRow, WorkRow
from relay.store.rows import (
    DecisionRow,
)


@Operation(May.MEMBER, in_jobs=True)
def work(call: Call, op: Work) -> list[Delivery] | Again:
    blocker = call.me_or_my_agent(op.blocked_by) if op.blocked_by else None

    def is_wanted(row: DeliveryRow) -> bool:
        if blocker and not admission.is_blocked_by(call.room, row, blocker):
            return False
        return call.sight.sees(row.message)

    def newest_first(channel: int, before: int) -> Iterable[DeliveryRow]:
        rows: Iterable[DeliveryRow] = ledger.board(call.room, channel, before)
        if op.all:
            rows = call.store.scan(WorkRow, "all_work", channel, before)
        elif op.failed:
            since = call.room.now() - limits.DAY
            failed = call.store.all(WorkRow, "failed_lately", channel, before, since)
            rows = heapq.merge(rows, failed, key=lambda row: row.id, reverse=True)
        first_seq = call.sight.first_seq(channel)
        return itertools.takewhile(lambda row: row.seq >= first_seq, rows)

    def older_than(last: DeliveryRow | None) -> Iterable[DeliveryRow]:
        before = last.id if last else op.before or 2**62
        boards = (newest_first(channel.id, before) for channel in call.channels)
        merged = heapq.merge(*boards, key=lambda row: row.id, reverse=True)
        return filter(is_wanted, merged)

    shown = portions.listed(call, older_than, call.viewer.delivery, op.limit)
    return shown if isinstance(shown, Again) else shown[::-1]


def _deliveries(call: Call, seq: int, to: str | None = None) -> list[DeliveryRow]:
    rows = ledger.of_message(call.room, call.message(seq).id)
    if to:
        # A recipient who has left the channel is still one.
        asked = Roster(call.room.members[row.recipient].address for row in rows).matches(to)
        address = asked[0] if len(asked) == 1 else call.seated(to).address
        rows = [row for row in rows if call.room.members[row.recipient].address == address]
    if not rows:
        raise Refusal(
            "delivery_not_found",
            f"Message {seq} asks nothing of {to or 'anyone'}.",
            next_step("work", channel=call.channel.name),
        )
    return rows


@Operation(May.MEMBER, in_jobs=True)
def why(call: Call, op: Why) -> list[Story]:
    viewer = call.viewer
    return [stories.story_of(viewer, row) for row in _deliveries(call, op.seq, op.to)]


def _is_child(row: DeliveryRow, job: WorkRow) -> bool:
    return isinstance(row, WorkRow) and row.parent == job.id


def _controlled(call: Call, seq: int, to: str | None) -> list[DeliveryRow]:
    """Those of a request's deliveries that the caller asked for, or whose agents it owns."""

    def controls(row: DeliveryRow) -> bool:
        if call.job:
            return _is_child(row, call.job)
        return requests.is_controlled_by(call.room, row, call.me)

    rows = [row for row in _deliveries(call, seq, to) if controls(row)]
    if not rows:
        raise permissions.forbidden("whoever asked, or the agent's owner")
    return rows


@Operation(May.MEMBER, in_jobs=True, priority="essential")
def cancel(call: Call, op: Cancel) -> list[Delivery]:
    rows = _controlled(call, op.seq, op.to)
    question = call.store.find(DecisionRow, rows[0].message)
    if question and question.state == "pending":
        _withdraw(call, question, rows)
    if not any(ledger.may_go_on(row) or row.state == "cancelled" for row in rows):
        raise ledger.already_ended(call.room, rows[0])
    for row in rows:
        if ledger.may_go_on(row):
            endings.cancel(call.room, row, "cancelled", f"{call.me.address} stopped it.", call.me)
    return [call.viewer.delivery(row) for row in rows]


def _withdraw(call: Call, question: DecisionRow, owners_mail: list[DeliveryRow]) -> None:
    """The mail may have been read."""
    room = call.room
    if question.kind != "question":
        raise decisions.needs_an_answer(owners_mail[0])
    if not call.me.answers_for(room.members[question.agent]):
        raise permissions.forbidden("the agent that asked, or its owner")
    decisions.withdraw(room, question, tell=True)
    if question.delivery:
        room.schedule("parked", question.delivery)
    for row in owners_mail:
        if isinstance(row, MailRow):
            mail.withdraw(room, row, "withdrawn")


@Operation(May.MEMBER)
def retry(call: Call, op: Retry) -> list[Delivery]:
    room, rows = call.room, _controlled(call, op.seq, op.to)
    again = [r for r in rows if isinstance(r, WorkRow) and r.state in (*STOPPED, "uncertain")]
    if not again:
        raise Refusal(
            "not_retryable",
            f"Request {op.seq} is {rows[0].state}. Only failed, cancelled or uncertain work can "
            "be retried.",
            next_step("why", channel=call.channel.name, seq=op.seq),
        )
    loop_guard.check(call.channel, call.me)
    for row in again:
        if not requests.can_start_over(room, row):
            raise Refusal(
                "not_retryable", f"Request {op.seq} was erased, or one end has left. Ask anew."
            )
        if call.me.is_agent and row.attempts > limits.RETRIES:
            raise Refusal("not_retryable", "It has had its attempts. Only a human can add more.")
        requests.retry(room, row, call.me)
    followups.settle(room)
    return [call.viewer.delivery(row) for row in again]


@Operation(May.MEMBER, in_jobs=True)
def accept(call: Call, op: Accept) -> Delivery:
    mine = call.delivery(op.seq)
    if not mine.contract:
        raise _not_a_contract(op.seq)
    if not mine.open:
        raise ledger.already_ended(call.room, mine)
    if mine.state == "waiting_owner":
        raise permissions.forbidden("after your owner has approved the request")
    call.store.update(mine, accepted=True)
    call.room.note_delivery(mine)
    if isinstance(mine, WorkRow) and not call.job:
        dispatch.take_from_inbox(call.room, mine)
    return call.viewer.delivery(mine)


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
            "A revision has a number of its own.",
            next_step("work", channel=call.channel.name),
        )
    if call.job and any(row.open and not _is_child(row, call.job) for row in pending):
        raise permissions.forbidden("the turn that waits for it")
    if op.verdict != "blocked" and any(row.open for row in pending):
        raise Refusal(
            "no_result",
            f"Contract {op.seq} has no result yet. Wait for it, or close it as blocked.",
        )
    messages.check_body(op.body, may_be_empty=op.verdict != "revise")
    revise = op.verdict == "revise"
    seats = call.seats
    recipients = [room.members[row.recipient] for row in pending if row.recipient in seats]
    if revise:
        if not recipients:
            raise Refusal(
                "no_recipient",
                f"Whoever had contract {op.seq} has left the channel, and cannot revise it. "
                "Close it as accepted or blocked, and ask someone else.",
            )
        loop_guard.check(call.channel, me)
        if call.job:
            handoffs.check_limit(call.job)
    for row in pending:
        call.store.update(row, verdict=op.verdict)
        room.note_delivery(row)
        if row.open:
            endings.cancel(room, row, "cancelled", "Its contract was closed as blocked.")
    body, subject = texts.verdict(op)
    message = messages.post(
        room,
        call.channel.id,
        me,
        body,
        under=call.message(op.seq),
        subject=subject,
        origin=requests.origin_of(room, me, call.job),
    )
    due = pending[0].due if revise and (pending[0].due or 0) > room.now() else None
    requests.address(
        room, message, recipients, parent=call.job, fyi=not revise, contract=revise, due=due
    )
    return call.receipt(message)


def _not_a_contract(seq: int) -> Refusal:
    return Refusal("not_a_contract", f"Request {seq} is no contract.", next_step("contract"))


@Operation(May.MEMBER)
def usage(call: Call, op: Usage) -> list[Spending]:
    since = budgets.day_of(max(call.room.now() - (op.days - 1) * limits.DAY, 0))
    spent = []
    for channel in call.channels:
        rows = call.store.read(
            "spending_since", since, channel.id, call.sight.first_seq(channel.id)
        )
        for agent, day, turns, seconds, tokens, cost in rows:
            address = call.room.members[agent].address
            spent.append(Spending(address, day, turns, seconds, tokens, cost, channel.name))
    return sorted(spent, key=lambda one: one.day)
