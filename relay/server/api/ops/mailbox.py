from __future__ import annotations

import itertools

from relay import limits
from relay.errors import Refusal
from relay.protocol.frames import encode
from relay.protocol.mailbox import (
    Ack,
    Answers,
    AwaitAnswers,
    Inbox,
    InboxItem,
    MarkRead,
    Read,
    Reply,
    Unread,
    Wait,
    Wakeup,
)
from relay.protocol.model import Answer, Delivery, Message
from relay.rules import trust
from relay.rules.permissions import May
from relay.rules.states import ACTIVE, PARKED, STOPPED
from relay.server.api.call import Call
from relay.server.api.operations import Operation
from relay.server.core.connection import Waiting
from relay.server.log import posting
from relay.server.output import sight
from relay.server.work import admission, dispatch, ledger, outcomes, requests
from relay.store.rows import LAST_SEQ, DecisionRow, DeliveryRow, MessageRow, message_id
from relay.wording import timestamp


@Operation(May.MEMBER, channel="any")
def inbox(call: Call, op: Inbox) -> list[InboxItem]:
    store, me = call.store, call.me
    if channel := call.only_channel:
        end = message_id(channel, LAST_SEQ)
        rows = store.scan(DeliveryRow, "inbox_in_channel", me.id, channel, end)
    else:
        rows = store.scan(DeliveryRow, "inbox", me.id)
    ready = (row for row in rows if row.state != "waiting_owner")
    mine = list(itertools.islice(ready, min(op.limit, limits.LISTED)))
    admitted = [row for row in mine if _may_list(call, row)]
    views, items = call.views, []
    for row in admitted:
        ts, kind, subject, size, reply_to = store.read("message_envelope", row.message).fetchone()
        item = InboxItem(
            channel=call.room.channels[row.channel].name,
            seq=row.seq,
            ts=timestamp(ts),
            sender=views.address(row.asker),
            kind=kind,
            subject=subject,
            size=size,
            state=row.state,
            reason=views.reason(row)[0],
            owed=row.is_owed,
            reply_to=reply_to,
            due=timestamp(row.due) if row.due else None,
        )
        items.append(item)
    return items


def _may_list(call: Call, mine: DeliveryRow) -> bool:
    """A look at a served agent's inbox must not put its runner's work to the owner."""
    if call.me.sandboxed:
        return True
    return not dispatch.fail_if_restored(call.room, mine) and _may_take(call, mine)


def _may_take(call: Call, mine: DeliveryRow) -> bool:
    """Reading its inbox wakes a live session too, so that way in has the same gate."""
    if mine.is_work and mine.state == "queued":
        if call.room.attendance[call.me.id].runner_in(mine.channel):
            return not admission.Trust(call.room, mine).below(trust.needed_level(sandboxed=False))
        return admission.admit(call.room, mine, sandboxed=False)
    return mine.state != "waiting_owner" or mine.turns > 0


def _unapproved(mine: DeliveryRow) -> Refusal:
    """Returned, not raised: asking the owner must be stored even though the call is refused."""
    return Refusal(
        "forbidden",
        f"Request {mine.seq} needs a sandbox, or your owner's approval. Leave it for now.",
    )


@Operation(May.MEMBER, in_jobs=True)
def read(call: Call, op: Read) -> Message | Refusal:
    message = call.message(op.seq)
    if not call.job and (mine := ledger.delivery_to(call.room, message.id, call.me.id)):
        if not _may_take(call, mine):
            return _unapproved(mine)
        ledger.mark_read(call.room, mine)
        if mine.is_work and mine.state == "queued":
            call.store.update(mine, via="inbox")  # what it says next may be on the asker's behalf
            ledger.changed(call.room, mine)
    return call.views.message(message)


@Operation(May.MEMBER, archived=True)
def unread(call: Call, op: Unread) -> None:
    message = call.message(op.seq)
    mine = ledger.delivery_to(call.room, message.id, call.me.id)
    if not mine:
        posting.mail(call.room, message, call.me.id, "fyi")
    elif not mine.open:
        if mine.is_owed or mine.state != "acknowledged":
            raise ledger.already_ended(mine)
        ledger.move(call.room, mine, "queued")


# Repeating it is harmless, and a watching screen would store two receipts a second.
@Operation(May.MEMBER, archived=True, needs_receipt=lambda _: False)
def mark_read(call: Call, op: MarkRead) -> None:
    room, channel = call.room, call.channel.id
    seat = room.directory.seats_in[channel][call.me.id]
    seq = min(op.seq, room.directory.last_seq[channel])
    call.store.update(seat, read_seq=max(seat.read_seq, seq))
    room.changes.channels.add((channel, call.me.id))
    if not call.me.is_agent:
        end = message_id(channel, seq)
        for mail in call.store.all(DeliveryRow, "inbox_in_channel", call.me.id, channel, end):
            ledger.mark_read(room, mail)


def _check_mine_to_end(call: Call, mine: DeliveryRow) -> None:
    decision = call.store.find(DecisionRow, mine.message) if mine.kind == "decision" else None
    if decision and decision.state == "pending":
        raise ledger.awaits_decision(mine)
    if mine.state in PARKED or (mine.via == "serve" and mine.state in ACTIVE):
        raise Refusal(
            "being_served",
            f"Request {mine.seq} is {mine.state} with this agent's runner, which will answer it. "
            f"To stop that, use `party cancel {mine.seq}`.",
        )


@Operation(May.MEMBER, limited=False)
def reply(call: Call, op: Reply) -> Message | Refusal:
    room, mine = call.room, call.delivery(op.seq)
    posting.check_body(op.body, may_be_empty=bool(op.files))
    if not _may_take(call, mine):
        return _unapproved(mine)
    _check_mine_to_end(call, mine)
    # Work that was handed over may have been cancelled meanwhile; its one answer is still kept.
    late = mine.state in STOPPED and (mine.turns > 0 or mine.reason == "restored")
    if mine.answer or not (mine.open or late or mine.reason == "read"):
        raise ledger.already_ended(mine)
    ledger.hear(room, mine, requests.origin_of(room, call.me, None))
    if mine.kind not in ("work", "mention"):
        posting.check_guard(call.channel, call.me)
        if mine.asker and room.members[mine.asker].is_agent:
            return _reply_unasked(call, mine, op)
    if ledger.was_given_up(mine):
        ledger.move(room, mine, "running")
    message = outcomes.post_answer(room, mine, op.body, op.files, late=late)
    if mine.state in STOPPED:
        call.store.update(mine, answer=message.id)
        ledger.tell_asker(room, mine, message, "answer")
    else:
        took = room.now() - mine.since if mine.state == "running" and not late else None
        ledger.end(room, mine, "replied", answer=message.id, blocker=op.blocker, seconds=took)
    return call.views.message(message)


def _reply_unasked(call: Call, mail: DeliveryRow, op: Reply) -> Message:
    """An agent that asked nothing is woken only as by any request: through its owner's grants."""
    room = call.room
    message = outcomes.post_answer(room, mail, op.body, op.files, final=False)
    ledger.move(room, mail, "replied", answer=message.id)
    if mail.asker in room.directory.seats_in[mail.channel] and mail.asker != call.me.id:
        fyi = call.me.is_agent or call.message(op.seq).kind == "decision"
        requests.address(room, message, [room.members[mail.asker]], fyi=fyi)
    return call.views.message(message)


@Operation(May.MEMBER, archived=True, limited=False)
def ack(call: Call, op: Ack) -> Delivery | Refusal:
    mine = call.delivery(op.seq)
    if not _may_take(call, mine):
        return _unapproved(mine)
    _check_mine_to_end(call, mine)
    if mine.open:
        ledger.end(call.room, mine, "acknowledged", announced=True)
    elif mine.reason == "read":
        call.store.update(mine, reason=None)
        ledger.changed(call.room, mine)
    return call.views.delivery(mine)


@Operation(May.MEMBER, channel="any", archived=True, needs_receipt=lambda woke: bool(woke.message))
def wait(call: Call, op: Wait) -> Waiting:
    room, store, me, only = call.room, call.store, call.me, call.only_channel
    attendance = room.attendance[me.id]
    if me.is_agent and not attendance.serving:
        store.update(me, sandboxed=False)

    def unserved(channel: int) -> bool:
        return only in (0, channel) and not attendance.runner_in(channel)

    def check(timed_out: bool) -> Wakeup | None:
        if only:
            call.check_seated()
        work = dispatch.next_work(room, me, unserved) if me.is_agent else None
        news = store.first(DeliveryRow, "news", me.id, only)
        if work and not (news and news.id < work.id):
            dispatch.hand_over(room, work, op.via)
            return Wakeup("request", call.views.message(store.get(MessageRow, work.message)))
        if news:
            store.update(news, announced=True)
            return Wakeup(news.kind, sight.waking_message(room, news))
        return Wakeup("timeout") if timed_out else None

    def check_first(timed_out: bool) -> Wakeup | None:
        return check(False) or Wakeup("quiet")

    quiet = op.unless_quiet and _is_quiet(call)
    return Waiting(check_first if quiet else check, (("member", me.id),), op.timeout, op.via, only)


def _is_quiet(call: Call) -> bool:
    return not any(
        channel.id in call.room.wrapups
        or call.store.value("open_work", channel.id)
        or call.store.value("open_contracts", channel.id)
        or call.store.value("pending_decisions", channel.id)
        for channel in call.channels
        if not channel.archived
    )


@Operation(May.MEMBER, in_jobs=True)
def await_answers(call: Call, op: AwaitAnswers) -> Waiting:
    store, me = call.store, call.me
    request = call.message(op.seq)
    live = me.is_agent and not call.job

    def check(timed_out: bool) -> Answers | None:
        call.check_seated(request.id)
        rows = store.all(DeliveryRow, "deliveries_of", request.id)
        # Humans are waited for only when nobody else was asked: "@bot do it, cc @ann".
        asked = [row for row in rows if row.is_work] or rows
        done = not any(map(_is_awaited, asked))
        interruption = _interruption(call, asked) if live and not done else None
        if not (done or timed_out or interruption):
            return None
        if request.author == me.id and not call.job:
            for row in asked:
                _mark_result_read(call, row)
        views = call.views
        answers = [
            views.answer(row) if _sees_answer(call, row) else views.delivery_as(Answer, row)
            for row in asked
        ]
        return Answers(answers, done, views.delivery(interruption) if interruption else None)

    topics = (("request", request.id), *[("asked", me.id)] * live)
    if op.progress:  # never touched: it only says that someone here wants to hear of presence
        topics += (("progress", request.channel),)
    timeout = 0 if call.job else op.timeout
    return Waiting(check, topics, timeout, progress_of=request.id if op.progress else None)


def _sees_answer(call: Call, row: DeliveryRow) -> bool:
    return not (call.job and row.answer) or call.sees(call.store.get(MessageRow, row.answer))


def _is_awaited(row: DeliveryRow) -> bool:
    if row.kind == "mention":
        return row.open or row.reason == "read"
    return row.is_work and row.open


def _interruption(call: Call, asked: list[DeliveryRow]) -> DeliveryRow | None:
    """A request that came since the caller asked, or from someone that it is waiting for."""
    me, attendance = call.me.id, call.room.attendance[call.me.id]
    unserved = encode(
        [id for id in call.room.directory.seats_of[me] if not attendance.runner_in(id)]
    )
    awaited = encode([row.recipient for row in asked])
    return call.store.first(
        DeliveryRow, "interruption", me, unserved.decode(), asked[0].id, awaited.decode()
    )


def _mark_result_read(call: Call, row: DeliveryRow) -> None:
    """What `ask` has returned need not wait in the inbox too."""
    store, me = call.store, call.me.id
    if row.answer:
        ledger.mark_read(call.room, ledger.delivery_to(call.room, row.answer, me))
    if row.state in STOPPED:
        for mail in store.all(DeliveryRow, "newest_in_inbox", me, row.channel):
            if mail.kind == "failure" and store.get(MessageRow, mail.message).reply_to == row.seq:
                ledger.mark_read(call.room, mail)
