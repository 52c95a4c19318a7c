"""Every way in which work changes state, and the states that each may start from.

These change one row, and keep its queue and its timer in step. `endings` adds what an end brings
with it for others, and the schema refuses a row that makes no sense.
"""

from __future__ import annotations

from collections.abc import Container
from typing import Literal, TypedDict, Unpack

from relay import limits
from relay.protocol.model import OPEN_STATES
from relay.rules import holds
from relay.rules.states import ACTIVE, BEGUN, ENDS, IN_TURN, PARKED, STOPPED
from relay.server.core.room import Room
from relay.store.deliveries import WorkRow
from relay.store.rows import pack


class _Changes(TypedDict, total=False):
    reason: str | None
    detail: str | None
    agent_worded: bool
    answer: int | None
    blocker: bool
    accepted: bool
    verdict: None
    origin: str
    level: str
    tier: str
    rounds: int
    stalled_since: None
    attempts: int
    in_attempt: bool
    turn: int
    retries: int
    not_before: float
    continued: bool
    interrupted: bool
    restored: bool
    fence: int
    via: str
    home: str | None
    turns: int


_NO_WORDS = _Changes(reason=None, detail=None, agent_worded=False)
_NEW_TURN = _Changes(
    retries=0, not_before=0, continued=False, interrupted=False, stalled_since=None
)
_NEW_ATTEMPT = _NEW_TURN | _Changes(turn=1, rounds=0, answer=None, in_attempt=False, restored=False)


# Getting started


def create(room: Room, work: WorkRow) -> None:
    room.store.insert(work)
    _count_queued(room, work, +1)
    room.note_delivery(work)


def await_approval(room: Room, work: WorkRow) -> None:
    _move(room, work, ("queued",), "waiting_owner")


def refer(room: Room, work: WorkRow, why: str) -> None:
    """Its agent could not prove it, and has not started it."""
    changes = _Changes(reason="unproved", detail=why, agent_worded=True)
    if work.state == "running":
        attempts = work.attempts - work.in_attempt
        changes |= _Changes(attempts=attempts, in_attempt=False, turns=work.turns - 1)
    _move(room, work, ("queued", *ACTIVE), "waiting_owner", changes)


def approve(room: Room, work: WorkRow, level: str) -> None:
    _move(room, work, ("waiting_owner",), "queued", _Changes(level=level))


def claim(room: Room, work: WorkRow, home: str) -> None:
    """Lease it to a runner, which has yet to begin."""
    lease = _Changes(fence=room.next_number(work.fence), via="serve", home=home)
    _move(room, work, ("queued",), "claimed", lease)


def release(room: Room, work: WorkRow) -> None:
    _move(room, work, ("claimed",), "queued")


def begin(room: Room, work: WorkRow, tier: str) -> None:
    changes = _starting(work, tier=tier, accepted=work.contract)
    _move(room, work, ("claimed",), "running", changes)


def hand_over(room: Room, work: WorkRow, via: str) -> None:
    """Start it in a live session or a webhook, which holds no lease."""
    changes = _starting(work, fence=room.next_number(work.fence), via=via, home=None)
    _move(room, work, ("queued",), "running", changes)


def _starting(work: WorkRow, **more: Unpack[_Changes]) -> _Changes:
    attempts = work.attempts + (not work.in_attempt)
    return more | _Changes(attempts=attempts, in_attempt=True, turns=work.turns + 1, restored=False)


# Silence


def lose_contact(room: Room, work: WorkRow) -> None:
    _move(room, work, ("running",), "uncertain")


def regain(room: Room, work: WorkRow) -> None:
    """Whoever has it has been heard from."""
    _move(room, work, ("failed",) if work.was_given_up else ("claimed", "uncertain"), "running")


# Waiting for others


def park(room: Room, work: WorkRow, state: Literal["waiting_owner", "waiting_agents"]) -> None:
    _move(room, work, (*BEGUN, *PARKED), state, _Changes(stalled_since=None))


def resume(room: Room, work: WorkRow, origin: set[int], *, handed_off: bool) -> None:
    """Queue its next turn, now with these members behind it."""
    later = _Changes(turn=work.turn + 1, rounds=work.rounds + handed_off, origin=pack(origin))
    _move(room, work, PARKED, "queued", _NEW_TURN | later)


# Going back to the queue


def give_back(room: Room, work: WorkRow, *, acted: bool) -> None:
    """It uses up no attempt. A turn that had `acted` goes on, and never starts over."""
    attempts, continued = work.attempts - work.in_attempt, work.continued or acted
    changes = _Changes(attempts=attempts, in_attempt=False, continued=continued)
    _move(room, work, IN_TURN, "queued", changes)


def try_again(room: Room, work: WorkRow, agents_detail: str | None) -> None:
    """Its turn provably did nothing."""
    changes = _Changes(
        detail=agents_detail,
        agent_worded=True,
        in_attempt=False,
        retries=work.retries + 1,
        not_before=room.now() + holds.retry_delay(work.retries),
    )
    _move(room, work, IN_TURN, "queued", changes)


def continue_later(room: Room, work: WorkRow) -> None:
    """Its turn was cut off, and goes on in its own session."""
    _move(room, work, IN_TURN, "queued", _Changes(continued=True, interrupted=True))


def start_over(room: Room, work: WorkRow) -> None:
    """Someone asked for one more attempt. A contract that was closed needs a verdict again."""
    changes = _NEW_ATTEMPT | _Changes(blocker=False, verdict=None)
    _move(room, work, (*STOPPED, "uncertain"), "queued", changes)


# Ending


def answer(room: Room, work: WorkRow, message: int, *, blocker: bool) -> None:
    # A live session may answer straight from its inbox, and a worker answers for its front.
    sources = ("queued", *IN_TURN, "waiting_agents")
    _move(room, work, sources, "replied", _Changes(answer=message, blocker=blocker))


def acknowledge(room: Room, work: WorkRow, agents_note: str | None) -> None:
    changes = _Changes(detail=agents_note, agent_worded=True)
    _move(room, work, ("queued", *IN_TURN), "acknowledged", changes)


def fail(room: Room, work: WorkRow, reason: str, detail: str | None, *, agent_worded: bool) -> None:
    changes = _Changes(reason=reason, detail=detail, agent_worded=agent_worded)
    _move(room, work, OPEN_STATES, "failed", changes)


def cancel(room: Room, work: WorkRow, reason: str, detail: str) -> None:
    sources = ("failed",) if work.was_given_up else OPEN_STATES
    _move(room, work, sources, "cancelled", _Changes(reason=reason, detail=detail))


# What every move does


def set_deadline(room: Room, work: WorkRow) -> None:
    """Start the clock that this state runs against. `deadlines.lapse` acts when it runs out."""
    seconds: float | None = None
    if work.state in ACTIVE:
        seconds = room.settings.lease if work.via == "serve" else limits.LIVE_SILENCE
    elif work.state == "uncertain":
        seconds = limits.UNCERTAIN
    elif work.state == "waiting_agents":
        seconds = limits.CHILD_HELD / 12
    room.schedule_in(seconds, "deadline", work.id)


def _move(
    room: Room, work: WorkRow, sources: Container[str], state: str, changes: _Changes = _NO_WORDS
) -> None:
    assert work.state in sources, f"{work.state} cannot become {state} in this way"
    if "queued" in (work.state, state):
        _count_queued(room, work, +1 if state == "queued" else -1)
    changes = _NO_WORDS | changes
    room.store.update(work, state=state, open=state not in ENDS, since=room.now(), **changes)
    room.note_delivery(work)
    set_deadline(room, work)
    if work.steered or work.steers:
        room.schedule("steers", work.id)
    if state in ACTIVE:
        room.changes.members.add(work.recipient)
        return
    if work.id in room.activity:
        room.store.put(room.activity, work.id, None)
    room.refresh(work.recipient)


def _count_queued(room: Room, work: WorkRow, change: int) -> None:
    queues, lane = room.queues[work.recipient], (work.channel, work.lane)
    room.store.put(queues, lane, queues.get(lane, 0) + change or None)
