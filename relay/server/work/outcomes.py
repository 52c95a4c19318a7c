"""What the end of a turn does to its delivery."""

from __future__ import annotations

from relay import limits, mentions
from relay.protocol.serving import Finish
from relay.rules import holds
from relay.rules.states import IN_TURN
from relay.server.core.room import Room
from relay.server.log import posting
from relay.server.work import dispatch, handoffs, ledger, presence, requests
from relay.store.rows import (
    BY_AGENT,
    DeliveryRow,
    MemberRow,
    MessageRow,
    TurnRow,
    message_id,
    unpack,
)
from relay.text import one_line


def holds_lease(room: Room, delivery: DeliveryRow, fence: int) -> bool:
    """Whether that lease is live, or lapsed but withdrawn by nobody."""
    if delivery.fence != fence or delivery.via != "serve":
        return False
    if ledger.was_given_up(delivery) and not room.channels[delivery.channel].archived:
        seats = room.directory.seats_in[delivery.channel]
        return delivery.recipient in seats and delivery.asker in seats
    return delivery.state in IN_TURN


def finish(room: Room, delivery: DeliveryRow, op: Finish) -> None:
    turn = room.store.first(TurnRow, "turn", delivery.id, op.fence)
    if turn and turn.ended:
        return
    current = holds_lease(room, delivery, op.fence)
    answered = op.outcome == "done"
    in_a_backup = delivery.seq <= room.channels[delivery.channel].restored_seq
    if not turn and not current and not (answered and in_a_backup):
        return
    _account(room, delivery, turn or dispatch.record_turn(room, delivery, op.fence), op)
    if current and answered:
        late = delivery.state in ("uncertain", "failed")
        if delivery.state in ("claimed", "failed"):
            ledger.move(room, delivery, "running")
        _mark_mail_read(room, delivery, op.read)
        _conclude(room, delivery, op, late)
    elif current and delivery.open:
        _set_back(room, delivery, op)
    elif answered and (op.body.strip() or op.files):
        message = post_answer(room, delivery, _text(op), op.files, late=True)
        if not turn and delivery.restored and delivery.state == "queued":
            # It ran between a backup and its restoring, and must not run again.
            ledger.end(room, delivery, "replied", answer=message.id)
        else:
            ledger.tell_asker(room, delivery, message, "answer")


def post_answer(
    room: Room,
    delivery: DeliveryRow,
    body: str,
    files: list[str],
    *,
    late: bool = False,
    final: bool = True,
) -> MessageRow:
    """No guard refuses it, and the answer to a human's own request is not even counted."""
    return posting.post(
        room,
        room.channels[delivery.channel],
        room.members[delivery.recipient],
        body,
        kind="answer" if final else "message",
        under=room.store.get(MessageRow, delivery.message),
        files=files,
        origin=delivery.voices,
        counted=not final or not delivery.is_work or delivery.lane == BY_AGENT,
        late=late,
    )


def _text(op: Finish) -> str:
    return f"{op.body.rstrip()}\n\n({op.note})".lstrip() if op.note else op.body


def _account(room: Room, delivery: DeliveryRow, turn: TurnRow, op: Finish) -> None:
    free = op.outcome in ("unstarted", "held")
    room.store.update(
        turn, ended=True, token=None, issuer=None, budgeted=turn.budgeted and not free
    )
    if op.outcome == "unstarted":
        return
    cost = op.cost_usd
    room.store.update(
        delivery,
        seconds=(delivery.seconds or 0) + op.seconds,
        tokens=(delivery.tokens or 0) + op.tokens or None,
        cost_usd=delivery.cost_usd if cost is None else (delivery.cost_usd or 0) + cost,
    )
    seats = room.directory.seats_in[delivery.channel].values()
    first_seq = max((seat.first_seq for seat in seats if seat.first_seq <= delivery.seq), default=1)
    where = presence.day_of(room.now()), turn.agent, delivery.channel, first_seq
    room.store.write("spend", *where, op.seconds, op.tokens, cost)
    ledger.changed(room, delivery)


def _mark_mail_read(room: Room, delivery: DeliveryRow, seqs: list[int]) -> None:
    """A stranger's turn must not use up a note that was left for the owner's."""
    askers = {room.members[id].human for id in unpack(delivery.origin)}
    owner = room.members[delivery.recipient].human
    for seq in seqs:
        mail = ledger.delivery_to(room, message_id(delivery.channel, seq), delivery.recipient)
        sender = room.members[mail.asker].human if mail and mail.asker else owner
        if askers == {owner} or sender in askers:
            ledger.mark_read(room, mail)


def _conclude(room: Room, delivery: DeliveryRow, op: Finish, late: bool) -> None:
    agents, humans, unknown = _named(room, delivery, op.body)
    limit = requests.handoff_limit(delivery) if agents else None
    parks = not limit and (bool(agents) or any(handoffs.untold(room, delivery)))
    message = None
    if op.body.strip() or op.files:
        message = post_answer(room, delivery, _text(op), op.files, late=late, final=not parks)
        requests.address(room, message, humans if limit else agents + humans, parent=delivery)
        if unknown:
            text = f"{', '.join(unknown[:5])}: not one member of this channel, so nobody was woken."
            posting.notice(room, delivery.channel, text, under=message)
    if limit and message:
        detail = f"{limit.message} Its last words are message {message.seq}."
        ledger.fail(room, delivery, limit.code, detail, answer=message.id)
    elif parks:
        handoffs.park(room, delivery)
    elif message:
        ledger.end(room, delivery, "replied", answer=message.id, blocker=op.blocker)
    else:
        _end_in_silence(room, delivery, op.note)


def _end_in_silence(room: Room, delivery: DeliveryRow, note: str) -> None:
    """What it was resumed with stands as its own: the last answer, or else a failure."""
    children = room.store.all(DeliveryRow, "children", delivery.id)
    told = [child for child in children if child.told == delivery.turn]
    answered = [child for child in told if child.state == "replied"]
    if moving := [child for child in told if child.open and not handoffs.is_held(room, child)]:
        # They were given up as held, and have come to life since.
        for child in (*answered, *moving):
            room.store.update(child, told=None)
        handoffs.park(room, delivery)
    elif last := max(answered, key=lambda child: child.answer or 0, default=None):
        ledger.end(room, delivery, "replied", answer=last.answer, blocker=last.blocker)
    elif lost := next((child for child in told if child.state != "acknowledged"), None):
        whom = room.members[lost.recipient].address
        detail = f"It relied on request {lost.seq} to {whom}, which gave no answer."
        ledger.fail(room, delivery, "handoff_failed", detail)
    else:
        ledger.end(room, delivery, "acknowledged", detail=note or None)


def _named(
    room: Room, delivery: DeliveryRow, text: str
) -> tuple[list[MemberRow], list[MemberRow], list[str]]:
    """The agents that a final text hands work to, the humans it names, and its unknown names."""
    named: dict[int, MemberRow] = {}
    unknown: dict[str, bool] = {}
    for mention in mentions.find(text, room.directory.roster(delivery.channel)):
        member = len(mention.addresses) == 1 and room.directory.member_at(mention.addresses[0])
        if member and (mention.opens_line or not member.is_agent):
            named[member.id] = member
        elif mention.opens_line:
            unknown[f"@{one_line(mention.typed, 70)}"] = True
    if named:
        # Whoever asked gets the answer anyway, and an answer is never a new request to them.
        for id in (delivery.recipient, delivery.asker, *requests.callers(room, delivery)):
            named.pop(id or 0, None)
    members = list(named.values())[: limits.RECIPIENTS]
    agents = [member for member in members if member.is_agent]
    return agents, [member for member in members if not member.is_agent], list(unknown)


def _set_back(room: Room, delivery: DeliveryRow, op: Finish) -> None:
    """The turn ended without a final text."""
    # Nobody is left to make a call that it asked about. A turn that goes on asks anew.
    for decision in handoffs.untold(room, delivery)[1]:
        if decision.kind == "tool":
            ledger.withdraw_decision(room, decision)
            room.store.update(decision, told=delivery.turn)
    uncounted = {"attempts": delivery.attempts - delivery.in_attempt, "in_attempt": False}
    match op.outcome:
        case "unstarted":
            ledger.move(room, delivery, "queued", **uncounted)
        case "held":
            agent = room.members[delivery.recipient]
            dispatch.hold_agent(room, agent, op.reason or "outage", op.until, op.detail)
            continued = delivery.continued or op.acted
            ledger.move(room, delivery, "queued", continued=continued, **uncounted)
        case "nothing" if delivery.retries < limits.RETRIES:
            ledger.move(
                room,
                delivery,
                "queued",
                detail=op.detail,
                in_attempt=False,
                retries=delivery.retries + 1,
                not_before=room.now() + holds.retry_delay(delivery.retries),
            )
        case "nothing":
            ledger.fail(room, delivery, op.reason or "retries_exhausted", op.detail)
        case "interrupted" if not delivery.interrupted:
            ledger.move(room, delivery, "queued", continued=True, interrupted=True)
        case "interrupted":
            ledger.fail(room, delivery, "interrupted", "Its turn was cut off a second time.")
        case _:
            ledger.fail(room, delivery, op.reason or "error", op.detail)
