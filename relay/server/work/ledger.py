"""The only place where a delivery changes state, and what each end brings with it."""

from __future__ import annotations

from typing import Any

from relay import limits
from relay.errors import Refusal
from relay.protocol.events import StopJob
from relay.rules.states import ACTIVE, ENDS, IN_TURN, MOVES
from relay.server.core.room import Room
from relay.server.log import posting
from relay.store.rows import DecisionRow, DeliveryRow, MemberRow, MessageRow, pack, unpack
from relay.text import one_line


def move(room: Room, delivery: DeliveryRow, state: str, **changes: Any) -> None:
    assert state in MOVES[delivery.state], f"{delivery.state} cannot become {state}"
    changes = {"reason": None, "detail": None} | changes
    if delivery.is_work and "queued" in (delivery.state, state):
        count_queued(room, delivery, 1 if state == "queued" else -1)
    room.store.update(delivery, state=state, open=state not in ENDS, since=room.now(), **changes)
    changed(room, delivery)
    if not delivery.is_work:
        room.changes.channels.add((delivery.channel, delivery.recipient))
        return
    if state not in ACTIVE and delivery.id in room.activity:
        room.store.put(room.activity, delivery.id, None)
    set_deadline(room, delivery)
    if state in ACTIVE:
        room.changes.members.add(delivery.recipient)
    else:
        room.stir(delivery.recipient)


def count_queued(room: Room, delivery: DeliveryRow, change: int) -> None:
    queues, lane = room.queues[delivery.recipient], (delivery.channel, delivery.lane)
    room.store.put(queues, lane, queues.get(lane, 0) + change or None)


def changed(room: Room, delivery: DeliveryRow) -> None:
    room.changes.deliveries[delivery.id] = delivery
    if delivery.via:
        held = delivery.open and delivery.via != "serve"
        room.store.put(
            room.held[delivery.recipient], delivery.id, delivery.voices if held else None
        )
    room.touch(("request", delivery.message))
    if delivery.channel in room.wrapups:
        room.review("wrapup", delivery.channel)


def set_deadline(room: Room, delivery: DeliveryRow) -> None:
    """Start the clock that this state runs against. `deadlines.lapse` acts when it runs out."""
    seconds: float | None = None
    if delivery.state in ACTIVE:
        seconds = room.settings.lease if delivery.via == "serve" else limits.LIVE_SILENCE
    elif delivery.state == "uncertain":
        seconds = limits.UNCERTAIN
    elif delivery.state == "waiting_agents":
        seconds = limits.CHILD_HELD / 12
    room.review_in(seconds, "deadline", delivery.id)


def end(room: Room, delivery: DeliveryRow, state: str, **changes: Any) -> None:
    """End it, and get the result to whoever asked."""
    move(room, delivery, state, **changes)
    store = room.store
    if delivery.is_work:
        for decision in store.all(DecisionRow, "decisions_of", delivery.id):
            # A runner that was given up may return, and its turn must then hear of this.
            withdraw_decision(room, decision, tell=was_given_up(delivery))
    news = store.find(MessageRow, delivery.answer) if state == "replied" else None
    if state == "failed":
        why = (delivery.reason or "").replace("_", " ")
        news = _tell_ended(room, delivery, f"failed: {why}. {one_line(delivery.detail or '', 400)}")
    if delivery.parent and is_awaited(room, delivery):
        room.review("parked", delivery.parent)
    elif news:
        tell_asker(room, delivery, news, "answer" if state == "replied" else "failure")


def fail(room: Room, delivery: DeliveryRow, reason: str, detail: str | None, **more: Any) -> None:
    end(room, delivery, "failed", reason=reason, detail=detail, **more)


def cancel(
    room: Room, delivery: DeliveryRow, reason: str, detail: str, by: MemberRow | None = None
) -> None:
    """Stop it and all that it handed off. An asker who is not `by` is told."""
    tell = by and delivery.asker not in (None, by.id) and not is_awaited(room, delivery)
    stop_turn(room, delivery)
    end(room, delivery, "cancelled", reason=reason, detail=detail)
    if tell and delivery.asker and delivery.is_work:
        news = _tell_ended(room, delivery, f"was cancelled. {detail}")
        posting.mail(room, news, delivery.asker, "failure")
    cancel_children(room, delivery)


def cancel_children(room: Room, delivery: DeliveryRow) -> None:
    for child in room.store.all(DeliveryRow, "children", delivery.id):
        if may_go_on(child):
            cancel(room, child, "cancelled", f"Request {delivery.seq}, which led to it, ended.")
        else:
            cancel_children(room, child)


def release_claims(room: Room, agent: int) -> None:
    """Queue again what a runner was offered and did not begin, as when its job is out of date."""
    for delivery in room.store.all(DeliveryRow, "active", agent):
        if delivery.state == "claimed":
            stop_turn(room, delivery)
            move(room, delivery, "queued")


def release_claims_in(room: Room, channel: int) -> None:
    started = room.store.all(DeliveryRow, "started_work", channel)
    for agent in {delivery.recipient for delivery in started if delivery.state == "claimed"}:
        release_claims(room, agent)


def stop_turn(room: Room, delivery: DeliveryRow) -> None:
    if delivery.via == "serve" and delivery.state in IN_TURN:
        sessions = room.attendance[delivery.recipient].sessions
        room.tell((s for s in sessions if s.runner), StopJob(delivery.id, delivery.fence))


def was_given_up(delivery: DeliveryRow) -> bool:
    return delivery.state == "failed" and delivery.reason == "runner_lost"


def may_go_on(delivery: DeliveryRow) -> bool:
    """Whether there is anything to cancel: a runner that was given up may yet come back."""
    return delivery.open or was_given_up(delivery)


def is_awaited(room: Room, delivery: DeliveryRow) -> bool:
    """Whether a parent is still to be resumed with its result."""
    parent = room.store.find(DeliveryRow, delivery.parent)
    return bool(parent and parent.open and delivery.told is None)


def already_ended(delivery: DeliveryRow) -> Refusal:
    return Refusal(
        "already_ended",
        f"Request {delivery.seq} is {delivery.state} already. "
        f"To add something, use `party send --reply-to {delivery.seq}`.",
    )


def awaits_decision(mail: DeliveryRow) -> Refusal:
    return Refusal(
        "is_a_decision",
        f"Message {mail.seq} is a decision, which only its owner's answer settles: "
        f"`party decision answer {mail.seq} CHOICE`.",
    )


def delivery_to(room: Room, message: int, member: int) -> DeliveryRow | None:
    return room.store.first(DeliveryRow, "delivery_to", message, member)


def tell_asker(room: Room, delivery: DeliveryRow, news: MessageRow, kind: str) -> None:
    """Mail a result. A live session that gets it may pass it on with whatever it still owes."""
    if delivery.asker:
        posting.mail(room, news, delivery.asker, kind)
        for held in list(room.held[delivery.asker]):
            hear(room, room.store.get(DeliveryRow, held), delivery.shaped_result)


def hear(room: Room, work: DeliveryRow, voices: set[int]) -> None:
    if news := voices - work.voices:
        room.store.update(work, heard=pack(unpack(work.heard) | news))
        changed(room, work)


def mark_read(room: Room, mail: DeliveryRow | None) -> None:
    if mail and mail.open and not mail.is_owed:
        move(room, mail, "acknowledged", reason="read", announced=True)


def withdraw_decision(room: Room, decision: DecisionRow, *, tell: bool = False) -> None:
    """With `tell`, the turn that asked is resumed with the news."""
    if decision.state == "pending":
        told = None if tell and decision.told is None else 0
        settle_decision(room, decision, "withdrawn", told=told)


def settle_decision(room: Room, decision: DecisionRow, state: str, **changes: Any) -> None:
    room.store.update(decision, state=state, **changes)
    room.changes.decisions[decision.id] = decision
    room.touch(("decision", decision.id))
    for mail in room.store.all(DeliveryRow, "deliveries_of", decision.id):
        mark_read(room, mail)


def _tell_ended(room: Room, delivery: DeliveryRow, how: str) -> MessageRow:
    text = f"Request {delivery.seq} to {room.members[delivery.recipient].address} {how}"
    request = room.store.get(MessageRow, delivery.message)
    return posting.notice(
        room, delivery.channel, text.strip(), under=request, origin=delivery.voices
    )
