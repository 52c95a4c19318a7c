"""A turn that asked other agents or its owner: parking it, and resuming it once."""

from __future__ import annotations

from relay import limits
from relay.rules.states import PARKED
from relay.server.core.room import Room
from relay.server.output.views import Views
from relay.server.work import admission, ledger
from relay.store.rows import DecisionRow, DeliveryRow, pack, unpack

# A human lifts the guard or a pause on purpose, and a busy agent is on its way.
_WORTH_WAITING_FOR = ("guard", "paused", "busy", "retry")


def untold(room: Room, delivery: DeliveryRow) -> tuple[list[DeliveryRow], list[DecisionRow]]:
    """What it asked for and has not yet been given."""
    children = room.store.all(DeliveryRow, "children", delivery.id)
    decisions = room.store.all(DecisionRow, "decisions_of", delivery.id)
    return (
        [child for child in children if child.told is None],
        [row for row in decisions if row.told is None or row.state == "pending"],
    )


def park(room: Room, delivery: DeliveryRow) -> None:
    ledger.move(room, delivery, "waiting_agents", held_since=None)
    review(room, delivery.id)


def review(room: Room, delivery_id: int) -> None:
    delivery = room.store.get(DeliveryRow, delivery_id)
    if delivery.state not in PARKED:
        return
    children, decisions = untold(room, delivery)
    awaited = [child for child in children if child.open and not _is_long_held(room, child)]
    if any(decision.state == "pending" for decision in decisions):
        state = "waiting_owner"
    elif awaited:
        state = "waiting_agents"
    else:
        _resume(room, delivery, children, decisions)
        return
    if state != delivery.state:
        ledger.move(room, delivery, state)
    else:
        ledger.set_deadline(room, delivery)


def is_held(room: Room, child: DeliveryRow) -> bool:
    """A worker is never given up: its front has no other way to the answer."""
    if room.directory.is_from_front(child):
        return False
    reason, _ = Views(room).reason(child)
    return child.state == "waiting_owner" or (
        child.state == "queued" and reason not in _WORTH_WAITING_FOR
    )


def _is_long_held(room: Room, child: DeliveryRow) -> bool:
    """Judged by a look every few minutes, since a held child may be tried now and then."""
    since = (child.held_since or room.now()) if is_held(room, child) else None
    room.store.update(child, held_since=since)
    return since is not None and room.now() - since >= limits.CHILD_HELD


def _resume(
    room: Room, delivery: DeliveryRow, children: list[DeliveryRow], decisions: list[DecisionRow]
) -> None:
    turn = delivery.turn + 1
    origin = unpack(delivery.origin)
    for child in children:
        room.store.update(child, told=turn)
        origin |= child.shaped_result - {delivery.recipient}
    for decision in decisions:
        room.store.update(decision, told=turn)
    if not decisions and _is_workers_answer(room, delivery, children):
        result = {"answer": children[0].answer, "blocker": children[0].blocker}
        ledger.end(room, delivery, "replied", origin=pack(origin), **result)
        return
    had = delivery.level
    ledger.move(
        room,
        delivery,
        "queued",
        turn=turn,
        rounds=delivery.rounds + bool(children),
        origin=pack(origin),
        continued=False,
        interrupted=False,
        held_since=None,
        retries=0,
    )
    admission.admit(room, delivery, room.members[delivery.recipient].sandboxed is not False, had)


def _is_workers_answer(room: Room, front: DeliveryRow, children: list[DeliveryRow]) -> bool:
    return (
        front.state == "waiting_agents"
        and len(children) == 1
        and children[0].state == "replied"
        and room.directory.is_from_front(children[0])
    )
