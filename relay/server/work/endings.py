"""Ending work, and getting its result to whoever asked."""

from __future__ import annotations

from relay.protocol.events import StopJob
from relay.rules.states import IN_TURN
from relay.server.core.room import Room
from relay.server.log import mail, messages
from relay.server.work import decisions, ledger, live, transitions
from relay.store.deliveries import DeliveryRow, MailKind, MailRow, WorkRow
from relay.store.rows import MemberRow, MessageRow
from relay.text import one_line


def answer(room: Room, work: WorkRow, message: int, *, blocker: bool = False) -> None:
    transitions.answer(room, work, message, blocker=blocker)
    _report(room, work, room.store.get(MessageRow, message), "answer")


def acknowledge(room: Room, work: WorkRow, agents_note: str | None = None) -> None:
    transitions.acknowledge(room, work, agents_note)
    _report(room, work, None, "answer")
    if not ledger.is_awaited(room, work):
        _ask_for_verdict(room, work)


def acknowledge_mail(room: Room, mine: MailRow) -> None:
    mail.acknowledge(room, mine)
    _ask_for_verdict(room, mine)


def fail(room: Room, work: WorkRow, reason: str, detail: str) -> None:
    """In the relay's own words."""
    transitions.fail(room, work, reason, detail, agent_worded=False)
    _report_failure(room, work)


def fail_as_reported(room: Room, work: WorkRow, reason: str, detail: str | None) -> None:
    """In the words of its runner or its webhook, which not every reader trusts."""
    transitions.fail(room, work, reason, detail, agent_worded=True)
    _report_failure(room, work)


def abort(room: Room, work: WorkRow, reason: str, detail: str) -> None:
    """Fail work that may be under way, with all that it handed off."""
    stop_turn(room, work)
    fail(room, work, reason, detail)
    cancel_children(room, work)


def cancel(
    room: Room, delivery: DeliveryRow, reason: str, detail: str, by: MemberRow | None = None
) -> None:
    """Stop it and all that it handed off. An asker who is not `by` is told."""
    if isinstance(delivery, MailRow):
        mail.withdraw(room, delivery, reason, detail)
        return
    assert isinstance(delivery, WorkRow) and delivery.asker
    tell = by and by.id != delivery.asker and not ledger.is_awaited(room, delivery)
    stop_turn(room, delivery)
    transitions.cancel(room, delivery, reason, detail)
    _report(room, delivery, None, "failure")
    if tell:
        news = _notice(room, delivery, f"was cancelled. {detail}")
        mail.send(room, news, delivery.asker, "failure")
    cancel_children(room, delivery)


def cancel_children(room: Room, work: WorkRow) -> None:
    for child in ledger.children(room, work):
        if ledger.may_go_on(child):
            cancel(room, child, "cancelled", f"Request {work.seq}, which led to it, ended.")
        else:
            cancel_children(room, child)


def stop_turn(room: Room, work: WorkRow) -> None:
    if work.via == "serve" and work.state in IN_TURN:
        connections = room.attendance[work.recipient].connections
        room.tell((one for one in connections if one.runner), StopJob(work.id, work.fence))


def tell_asker(room: Room, delivery: DeliveryRow, news: MessageRow, kind: MailKind) -> None:
    """Mail a result. A live session that gets it may pass it on with whatever it still owes."""
    if delivery.asker:
        mail.send(room, news, delivery.asker, kind)
        authors = delivery.result_authors if isinstance(delivery, WorkRow) else news.contributors
        live.note_input(room, delivery.asker, authors)


def _ask_for_verdict(room: Room, ended: DeliveryRow) -> None:
    """A contract stays open without an answer, and its asker would wait on for one."""
    if ended.contract and ended.asker and not ended.verdict:
        news = _notice(room, ended, "ended with no answer. It is a contract, and needs a verdict.")
        mail.send(room, news, ended.asker, "failure")


def _report_failure(room: Room, work: WorkRow) -> None:
    why = (work.reason or "").replace("_", " ")
    cause = one_line(work.detail or "", 400)
    if cause and work.has_cause:  # the whole channel reads a notice
        cause = "Whoever asked can look up why."
    news = _notice(room, work, f"failed: {why}. {cause}")
    _report(room, work, news, "failure")


def _report(room: Room, work: WorkRow, news: MessageRow | None, kind: MailKind) -> None:
    for decision in decisions.of_work(room, work):
        # A runner that was given up may return, and its turn must then hear of this.
        decisions.withdraw(room, decision, tell=work.was_given_up)
    if work.parent and ledger.is_awaited(room, work):
        room.schedule("parked", work.parent)
    elif news:
        tell_asker(room, work, news, kind)


def _notice(room: Room, row: DeliveryRow, how: str) -> MessageRow:
    text = f"Request {row.seq} to {room.members[row.recipient].address} {how}".strip()
    request = room.store.get(MessageRow, row.message)
    origin = row.contributors if isinstance(row, WorkRow) else ()
    return messages.notice(room, row.channel, text, under=request, origin=origin)
