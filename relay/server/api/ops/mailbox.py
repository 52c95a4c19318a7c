from __future__ import annotations

import itertools

from relay import limits
from relay.errors import Refusal, next_step
from relay.protocol.frames import encode
from relay.protocol.mailbox import (
    Ack,
    Answers,
    AwaitAnswers,
    Expect,
    Inbox,
    InboxItem,
    MarkRead,
    Read,
    Reply,
    Unread,
    Wait,
    Wakeup,
)
from relay.protocol.model import Contract, Delivery, Message
from relay.rules import trust
from relay.rules.permissions import May
from relay.rules.states import ACTIVE, BEGUN, PARKED, STOPPED
from relay.server.api import portions
from relay.server.api.call import Call
from relay.server.api.operations import Operation
from relay.server.core.connection import Again, Waiting
from relay.server.core.room import Room
from relay.server.log import loop_guard, mail, messages
from relay.server.output import announce, wakeups
from relay.server.turns import outcomes
from relay.server.work import (
    admission,
    decisions,
    dispatch,
    endings,
    ledger,
    live,
    requests,
    transitions,
)
from relay.store.deliveries import DeliveryRow, MailRow, WorkRow
from relay.store.rows import (
    DecisionRow,
    MessageRow,
    message_id,
)


@Operation(May.MEMBER, channel="any")
def inbox(call: Call, op: Inbox) -> list[InboxItem] | Again:
    def find() -> list[DeliveryRow]:
        rows = ledger.inbox(call.room, call.me.id, call.only_channel)
        ready = (row for row in rows if row.state != "waiting_owner")
        return list(itertools.islice(ready, min(op.limit, limits.LISTED)))

    def items(rows: list[DeliveryRow]) -> list[InboxItem]:
        if call.so_far:  # work may have moved on since, and listing it can move it
            rows = [call.store.get(WorkRow, r.id) if isinstance(r, WorkRow) else r for r in rows]
            rows = [row for row in rows if row.open and row.state != "waiting_owner"]
        admitted, viewer = [row for row in rows if _may_list(call, row)], call.viewer
        return [viewer.inbox_item(row) for row in admitted]

    return portions.viewed(call, find, items)


def _may_list(call: Call, mine: DeliveryRow) -> bool:
    """A look at a served agent's inbox must not put its runner's work to the owner."""
    if call.me.sandboxed or not isinstance(mine, WorkRow):
        return True
    return not dispatch.fail_if_restored(call.room, mine) and _may_take(call, mine)


def _may_take(call: Call, mine: DeliveryRow) -> bool:
    """Reading its inbox wakes a live session too, so that way in has the same gate."""
    if not isinstance(mine, WorkRow):
        return True
    if mine.state == "queued":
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
    if not call.job and (mine := ledger.to_member(call.room, message.id, call.me.id)):
        if not _may_take(call, mine):
            return _unapproved(mine)
        mail.mark_read(call.room, mine)
        if isinstance(mine, WorkRow) and mine.state == "queued":
            live.note_read(call.room, mine)
            dispatch.take_from_inbox(call.room, mine)
    view = call.viewer.message(message)
    view.contract = _contract_to_close(call, message)
    return view


def _contract_to_close(call: Call, answer: MessageRow) -> Contract | None:
    if not (answer.kind == "answer" and answer.reply_to and answer.author):
        return None
    row = ledger.to_member(call.room, message_id(answer.channel, answer.reply_to), answer.author)
    if not row or (row.answer, row.asker) != (answer.id, call.me.id):
        return None
    return None if row.verdict or row.state == "cancelled" else call.viewer.contract(row)


@Operation(May.MEMBER, archived=True)
def unread(call: Call, op: Unread) -> None:
    message = call.message(op.seq)
    mine = ledger.to_member(call.room, message.id, call.me.id)
    if not mine:
        mail.send(call.room, message, call.me.id, "fyi")
    elif not mine.open:
        if not isinstance(mine, MailRow) or mine.is_owed or mine.state != "acknowledged":
            raise ledger.already_ended(call.room, mine)
        mail.mark_unread(call.room, mine)
    elif isinstance(mine, WorkRow) and mine.via == "inbox" and mine.state in BEGUN:
        transitions.give_back(call.room, mine, acted=False)


# Repeating it is harmless, and a watching screen would store two receipts a second.
@Operation(May.MEMBER, archived=True, needs_receipt=lambda _: False, priority="essential")
def mark_read(call: Call, op: MarkRead) -> Again | None:
    room, channel = call.room, call.channel.id
    seat = room.directory.seats_in[channel][call.me.id]
    seq = min(op.seq, room.directory.last_seq[channel])
    if not call.me.is_agent and (again := portions.mark_read(call, seq)):
        return again
    call.store.update(seat, read_seq=max(seat.read_seq, seq))
    room.changes.channels.add((channel, call.me.id))
    if not call.me.is_agent:
        end = message_id(channel, seq)
        for row in call.store.all(MailRow, "mail_inbox_in_channel", call.me.id, channel, end):
            mail.mark_read(room, row)
    return None


def _check_mine_to_end(call: Call, mine: DeliveryRow) -> None:
    if not isinstance(mine, WorkRow):
        decision = call.store.find(DecisionRow, mine.message)
        if (
            decision
            and decision.state == "pending"
            and call.room.members[decision.agent].owner == call.me.id
        ):
            raise decisions.needs_an_answer(mine)
    elif mine.state in PARKED or (mine.via == "serve" and mine.state in ACTIVE):
        raise Refusal(
            "being_served",
            f"Request {mine.seq} is {mine.state} with this agent's runner, which will answer it.",
            next_step("cancel", channel=call.channel.name, seq=mine.seq),
        )


@Operation(May.MEMBER, limited=False, priority="answer")
def reply(call: Call, op: Reply) -> Message | Refusal | Again:
    mine = call.delivery(op.seq)
    messages.check_body(op.body, may_be_empty=bool(op.files))
    if again := portions.scan(call, call.channel.id, op.body):
        return again
    if not _may_take(call, mine):
        return _unapproved(mine)
    _check_mine_to_end(call, mine)
    if isinstance(mine, WorkRow):
        message = _answer_work(call, mine, op)
    else:
        assert isinstance(mine, MailRow)
        message = _answer_mail(call, mine, op)
    _copy_to_those_named(call, message)
    return call.viewer.message(message)


def _copy_to_those_named(call: Call, answer: MessageRow) -> None:
    """An answer is never a request, but a name in it must not go unheard."""
    room = call.room
    named = map(room.member_meant_by, room.mentions_in(answer.channel, answer.body))
    others = {member.id: member for member in named if member and member is not call.me}
    for member in list(others.values())[: limits.RECIPIENTS]:
        requests.address(room, answer, [member], fyi=member.is_agent)


def _answer_work(call: Call, work: WorkRow, op: Reply) -> MessageRow:
    room = call.room
    # Work that was handed over may have been cancelled meanwhile; its one answer is still kept.
    late = work.state in STOPPED and (work.turns > 0 or work.reason == "restored")
    if work.answer or not (work.open or late):
        raise ledger.already_ended(room, work)
    live.add_origin(room, work, live.origin(room, call.me))
    if work.was_given_up:
        transitions.regain(room, work)
    message = outcomes.post_answer(room, work, op.body, op.files, late=late)
    if work.state in STOPPED:
        call.store.update(work, answer=message.id, blocker=op.blocker)
        endings.tell_asker(room, work, message, "answer")
    else:
        if work.state == "running" and not late:
            call.store.update(work, seconds=max(room.now() - work.since, 0))
        endings.answer(room, work, message.id, blocker=op.blocker)
    return message


def _answer_mail(call: Call, mine: MailRow, op: Reply) -> MessageRow:
    room, me, asked = call.room, call.me, call.message(op.seq)
    if not (mine.open or mine.reason == "read"):
        raise ledger.already_ended(call.room, mine)
    asker = room.members[mine.asker] if mine.asker else None
    if mine.kind != "mention":
        loop_guard.check(call.channel, me)
    # An agent that asked nothing is woken only as by any request: through its owner's grants.
    unasked = mine.kind != "mention" and asker and asker.is_agent
    message = messages.post(
        room,
        mine.channel,
        me,
        op.body,
        kind="message" if unasked else "answer",
        under=asked,
        files=op.files,
        origin=live.origin(room, me),
    )
    mail.answer(room, mine, message, blocker=op.blocker)
    if not unasked:
        endings.tell_asker(room, mine, message, "answer")
    elif asker and asker is not me and asker.id in call.seats:
        requests.address(room, message, [asker], fyi=me.is_agent or asked.kind == "decision")
    return message


@Operation(May.MEMBER, archived=True, limited=False, priority="essential")
def ack(call: Call, op: Ack) -> Delivery | Refusal:
    mine = call.delivery(op.seq)
    if not _may_take(call, mine):
        return _unapproved(mine)
    _check_mine_to_end(call, mine)
    if isinstance(mine, WorkRow) and mine.open:
        endings.acknowledge(call.room, mine)
    elif isinstance(mine, MailRow) and (mine.open or mine.reason == "read"):
        endings.acknowledge_mail(call.room, mine)
    return call.viewer.delivery(mine)


@Operation(
    May.MEMBER,
    channel="any",
    archived=True,
    needs_receipt=lambda woke: bool(woke.message),
    priority="essential",
)
def wait(call: Call, op: Wait) -> Waiting:
    room, store, me, only = call.room, call.store, call.me, call.only_channel
    attendance = room.attendance[me.id]
    if me.is_agent and not attendance.serving:
        store.update(me, sandboxed=False)

    def unserved(channel: int) -> bool:
        return only in (0, channel) and not attendance.runner_in(channel)

    def wake_with(delivery: DeliveryRow) -> Wakeup:
        waking = wakeups.waking(room, delivery, call.quoted)
        unread = store.value("unread_fyi_count", me.id, limits.UNREAD_COUNTED)
        return Wakeup(waking.kind, waking.message, unread)

    def check(timed_out: bool) -> Wakeup | None:
        if only:
            call.check_seated()
        work = dispatch.next_work(room, me, unserved) if me.is_agent else None
        news = store.first(MailRow, "news", me.id, only)
        if work and not (news and news.id < work.id):
            dispatch.hand_over(room, work, op.via)
            return wake_with(work)
        if news:
            mail.announce(room, news)
            return wake_with(news)
        return Wakeup("timeout") if timed_out else None

    def check_first(timed_out: bool) -> Wakeup | None:
        return check(False) or Wakeup("quiet")

    quiet = op.unless_quiet and _is_quiet(call)
    return Waiting(check_first if quiet else check, (("member", me.id),), op.timeout, op.via, only)


@Operation(May.AGENT, passive=True)
def expect(call: Call, op: Expect) -> Waiting:
    room, me, attendance = call.room, call.me, call.room.attendance[call.me.id]
    if not attendance.serving:
        call.store.update(me, sandboxed=False)

    def check(timed_out: bool) -> int | None:
        # A hook, or a model that waits, will take it without being told.
        if any(one.waiting.via != "notice" for one in attendance.watchers):
            return 0 if timed_out else None
        work = dispatch.next_work(room, me, lambda channel: not attendance.runner_in(channel))
        news = call.store.first(MailRow, "news", me.id, 0)
        return min((one.id for one in (work, news) if one), default=0 if timed_out else None)

    return Waiting(check, (("member", me.id),), op.timeout, "notice")


def _is_quiet(call: Call) -> bool:
    return not any(
        channel.id in call.room.wrapups
        or call.store.value("open_work", channel.id)
        or ledger.open_contracts(call.room, channel.id)
        or call.store.value("pending_decisions", channel.id)
        for channel in call.channels
        if not channel.archived
    )


@Operation(May.MEMBER, in_jobs=True)
def await_answers(call: Call, op: AwaitAnswers) -> Waiting:
    me, request = call.me, call.message(op.seq)
    is_live = me.is_agent and not call.job

    def check(timed_out: bool) -> Answers | None:
        call.check_seated(request.id)
        if not (timed_out or is_live) and _goes_on(call.room, request.id):
            return None
        rows = ledger.of_message(call.room, request.id)
        # Humans are waited for only when nobody else was asked: "@bot do it, cc @ann".
        asked: list[DeliveryRow] = [row for row in rows if isinstance(row, WorkRow)] or rows
        done = not any(map(_is_awaited, asked))
        interruption = _interruption(call, asked) if is_live and not done else None
        if not (done or timed_out or interruption):
            return None
        if request.author == me.id and not call.job:
            for row in asked:
                _mark_result_read(call, row)
        viewer = call.viewer
        answers = [viewer.answer(row) for row in asked]
        return Answers(answers, done, viewer.delivery(interruption) if interruption else None)

    topics = (("request", request.id), *[("asked", me.id)] * is_live)
    if op.progress:  # never touched: it only says that someone here wants to hear of presence
        topics += (("progress", request.channel),)
    decisions_of = request.id if op.progress or op.decisions else None
    if decisions_of:
        announce.tell_pending(call.room, call.connection, request)
    timeout = 0 if call.job else op.timeout
    progress_of = request.id if op.progress else None
    return Waiting(check, topics, timeout, progress_of=progress_of, decisions_of=decisions_of)


def _goes_on(room: Room, request: int) -> bool:
    """Whether this unit has left work of it open, which spares a turn's start two queries."""
    touched = room.changes.deliveries.values()
    return any(row.message == request and isinstance(row, WorkRow) and row.open for row in touched)


def _is_awaited(row: DeliveryRow) -> bool:
    if isinstance(row, MailRow):
        return row.kind == "mention" and (row.open or row.reason == "read")
    return row.open


def _interruption(call: Call, asked: list[DeliveryRow]) -> DeliveryRow | None:
    """A request that came since the caller asked, or from someone that it is waiting for."""
    me, attendance = call.me.id, call.room.attendance[call.me.id]
    unserved = encode(
        [id for id in call.room.directory.seats_of[me] if not attendance.runner_in(id)]
    )
    awaited = encode([row.recipient for row in asked])
    return call.store.first(
        WorkRow, "interruption", me, unserved.decode(), asked[0].id, awaited.decode()
    )


def _mark_result_read(call: Call, row: DeliveryRow) -> None:
    """What `ask` has returned need not wait in the inbox too."""
    store, me = call.store, call.me.id
    if row.answer:
        mail.mark_read(call.room, mail.find(call.room, row.answer, me))
    if row.state in STOPPED or (row.contract and row.state == "acknowledged"):
        for news in store.all(MailRow, "newest_open_mail", me, row.channel):
            if news.kind == "failure" and store.get(MessageRow, news.message).reply_to == row.seq:
                mail.mark_read(call.room, news)
