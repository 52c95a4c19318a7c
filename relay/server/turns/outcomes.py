"""What the end of a turn does to its work."""

from __future__ import annotations

from typing import get_args, get_type_hints

from relay import limits
from relay.proofs import texts
from relay.protocol.serving import Finish, Hold
from relay.rules.states import IN_TURN
from relay.server.core.room import Room
from relay.server.log import mail, messages
from relay.server.turns import changes
from relay.server.work import (
    budgets,
    decisions,
    dispatch,
    endings,
    handoffs,
    ledger,
    requests,
    transitions,
)
from relay.store.deliveries import BY_AGENT, WorkRow
from relay.store.rows import MemberRow, MessageRow, TurnRow, message_id, seq_of, unpack
from relay.text import one_line

# Everyone is shown why an agent is held, so a runner cannot word that freely.
_HOLD_REASONS = get_args(get_type_hints(Hold)["reason"])


def holds_lease(room: Room, work: WorkRow, fence: int) -> bool:
    """Whether that lease is live, or lapsed but withdrawn by nobody."""
    if work.fence != fence or work.via != "serve":
        return False
    if work.was_given_up and not room.channels[work.channel].archived:
        seats = room.directory.seats_in[work.channel]
        return work.recipient in seats and work.asker in seats
    return work.state in IN_TURN


def finish(room: Room, work: WorkRow, op: Finish) -> None:
    turn = room.store.first(TurnRow, "turn", work.id, op.fence)
    current = holds_lease(room, work, op.fence)
    answered = op.outcome == "done"
    in_a_backup = work.restored or work.seq <= room.floor
    if turn.ended if turn else not (current or (answered and in_a_backup)):
        changes.discard(room, work, op)
        return
    changes.record(room, work, op)
    budgets.end_turn(
        room, work, turn or room.store.insert(budgets.new_turn(room, work, op.fence)), op
    )
    if current and answered:
        late = work.state in ("uncertain", "failed")
        if work.state in ("claimed", "failed"):
            transitions.regain(room, work)
        _mark_mail_read(room, work, op.read)
        _mark_unheard(room, work, op.unheard)
        _conclude(room, work, op, late)
        if work.changed_files and not work.open:
            changes.offer_to_share(room, work)
    elif current and work.open:
        _set_back(room, work, op)
    elif answered and (op.body.strip() or op.files):
        message = post_answer(room, work, texts.final_text(op), op.files, late=True)
        if not turn and work.restored and work.state == "queued":
            # It ran between a backup and its restoring, and must not run again.
            endings.answer(room, work, message.id)
        else:
            endings.tell_asker(room, work, message, "answer")


def post_answer(
    room: Room,
    work: WorkRow,
    body: str,
    files: list[str],
    *,
    late: bool = False,
    final: bool = True,
) -> MessageRow:
    """No guard refuses it, and the answer to a human's own request is not even counted."""
    return messages.post(
        room,
        work.channel,
        room.members[work.recipient],
        body,
        kind="answer" if final else "message",
        under=room.store.get(MessageRow, work.message),
        files=files,
        origin=work.contributors,
        counted=not final or work.lane == BY_AGENT,
        late=late,
    )


def _mark_mail_read(room: Room, work: WorkRow, seqs: list[int]) -> None:
    """A stranger's turn must not use up a note that was left for the owner's."""
    askers = {room.members[id].human for id in unpack(work.origin)}
    owner = room.members[work.recipient].human
    for seq in seqs:
        note = mail.find(room, message_id(work.channel, seq), work.recipient)
        sender = room.members[note.asker].human if note and note.asker else owner
        if askers == {owner} or sender in askers:
            mail.mark_read(room, note)


def _mark_unheard(room: Room, work: WorkRow, seqs: list[int]) -> None:
    """An answer counts as given once it is sent, but the link may have been dead by then."""
    for decision in decisions.of_work(room, work) if seqs else ():
        if decision.kind == "tool" and decision.answer and seq_of(decision.id) in seqs:
            room.store.update(decision, reported_in=None)


def _conclude(room: Room, work: WorkRow, op: Finish, late: bool) -> None:
    agents, humans, unknown = _named(room, work, op.body)
    limit = handoffs.limit_reached(work) if agents else None
    parks = not limit and (bool(agents) or any(handoffs.unreported(room, work)))
    message = None
    if op.body.strip() or op.files:
        message = post_answer(
            room, work, texts.final_text(op), op.files, late=late, final=not parks
        )
        requests.address(room, message, humans if limit else agents + humans, parent=work)
        if unknown:
            text = f"{', '.join(unknown[:5])}: not one member of this channel, so nobody was woken."
            messages.notice(room, work.channel, text, under=message, origin=message.contributors)
    if limit and message:
        detail = f"{limit.message} Its last words are message {message.seq}."
        room.store.update(work, answer=message.id)
        endings.fail(room, work, limit.code, detail)
    elif parks:
        handoffs.park(room, work)
    elif message:
        endings.answer(room, work, message.id, blocker=op.blocker)
    else:
        _end_in_silence(room, work, op.note)


def _end_in_silence(room: Room, work: WorkRow, note: str) -> None:
    """What it was resumed with stands as its own: the last answer, or else a failure."""
    given = [child for child in ledger.children(room, work) if child.reported_in == work.turn]
    answered = [child for child in given if child.state == "replied"]
    last = max(answered, key=lambda child: child.answer or 0, default=None)
    if moving := [child for child in given if child.open and not handoffs.is_stalled(room, child)]:
        # They were given up as stalled, and have come to life since.
        for child in (*answered, *moving):
            room.store.update(child, reported_in=None)
        handoffs.park(room, work)
    elif last and last.answer:
        endings.answer(room, work, last.answer, blocker=last.blocker)
    elif lost := next((child for child in given if child.state != "acknowledged"), None):
        whom = room.members[lost.recipient].address
        detail = f"It relied on request {lost.seq} to {whom}, which gave no answer."
        endings.fail(room, work, "handoff_failed", detail)
    else:
        endings.acknowledge(room, work, note or None)


def _named(
    room: Room, work: WorkRow, text: str
) -> tuple[list[MemberRow], list[MemberRow], list[str]]:
    """The agents that a final text hands work to, the humans it names, and its unknown names."""
    named: dict[int, MemberRow] = {}
    unknown: dict[str, bool] = {}
    for mention in room.mentions_in(work.channel, text):
        member = room.member_meant_by(mention)
        if member and (mention.opens_line or not member.is_agent):
            named[member.id] = member
        elif mention.opens_line:
            unknown[f"@{one_line(mention.typed, 70)}"] = True
    if named:
        # Whoever asked gets the answer anyway, and an answer is never a new request to them.
        for id in (work.recipient, work.asker, *handoffs.callers(room, work)):
            named.pop(id or 0, None)
    members = list(named.values())[: limits.RECIPIENTS]
    agents = [member for member in members if member.is_agent]
    return agents, [member for member in members if not member.is_agent], list(unknown)


def _set_back(room: Room, work: WorkRow, op: Finish) -> None:
    """The turn ended without a final text."""
    # Nobody is left to make a call that it asked about. A turn that goes on asks anew.
    for decision in handoffs.unreported(room, work)[1]:
        if decision.kind == "tool":
            decisions.withdraw(room, decision)
            room.store.update(decision, reported_in=work.turn)
    match op.outcome:
        case "unstarted":
            transitions.give_back(room, work, acted=False)
        case "held":
            reason = op.reason if op.reason and op.reason in _HOLD_REASONS else "outage"
            dispatch.hold_agent(room, room.members[work.recipient], reason, op.until, op.detail)
            transitions.give_back(room, work, acted=op.acted)
        case "nothing" if work.retries < limits.RETRIES:
            transitions.try_again(room, work, op.detail)
        case "nothing":
            endings.fail_as_reported(room, work, op.reason or "retries_exhausted", op.detail)
        case "interrupted" if not work.interrupted:
            transitions.continue_later(room, work)
        case "interrupted":
            endings.fail(room, work, "interrupted", "Its turn was cut off a second time.")
        case _:
            endings.fail_as_reported(room, work, op.reason or "error", op.detail)
