"""A turn that asked other agents or its owner: parking it, and resuming it once."""

from __future__ import annotations

from relay import limits
from relay.errors import Refusal
from relay.rules.states import PARKED
from relay.server.core.room import Room
from relay.server.work import admission, decisions, endings, ledger, presence, transitions, workers
from relay.store.deliveries import WorkRow
from relay.store.rows import DecisionRow, pack, unpack

# A human lifts the guard or a pause on purpose, and a busy agent is on its way.
_WORTH_WAITING_FOR = ("guard", "paused", "busy", "retry")


def callers(room: Room, work: WorkRow) -> list[int]:
    """The agents that wait, up the chain, for this one."""
    waiting = []
    while work.parent and ledger.is_awaited(room, work):
        work = room.store.get(WorkRow, work.parent)
        waiting.append(work.recipient)
    return waiting


def limit_reached(work: WorkRow) -> Refusal | None:
    if work.depth >= limits.HANDOFF_DEPTH:
        what, cause = "depth", f"go more than {limits.HANDOFF_DEPTH} deep"
    elif work.rounds >= limits.HANDOFF_ROUNDS:
        what, cause = "rounds", f"take more than {limits.HANDOFF_ROUNDS} rounds"
    else:
        return None
    return Refusal(f"handoff_{what}", f"Hand-offs may not {cause}.")


def check_limit(work: WorkRow) -> None:
    if limit := limit_reached(work):
        raise Refusal(limit.code, f"{limit.message} Answer with what there is.")


def unreported(room: Room, work: WorkRow) -> tuple[list[WorkRow], list[DecisionRow]]:
    """What it asked for and has not yet been given."""
    asked = decisions.of_work(room, work)
    return (
        [child for child in ledger.children(room, work) if child.reported_in is None],
        [row for row in asked if row.reported_in is None or row.state == "pending"],
    )


def park(room: Room, work: WorkRow) -> None:
    transitions.park(room, work, "waiting_agents")
    check_parked(room, work.id)


def check_parked(room: Room, work_id: int) -> None:
    work = room.store.get(WorkRow, work_id)
    if work.state not in PARKED or _awaits_approval(room, work):
        return
    children, asked = unreported(room, work)
    awaited = [child for child in children if child.open and not _is_long_stalled(room, child)]
    if any(decision.state == "pending" for decision in asked):
        if work.state != "waiting_owner":
            transitions.park(room, work, "waiting_owner")
    elif not awaited:
        _resume(room, work, children, asked)
    elif work.state != "waiting_agents":
        transitions.park(room, work, "waiting_agents")
    else:
        transitions.set_deadline(room, work)


def _awaits_approval(room: Room, work: WorkRow) -> bool:
    """Then it has no turn to be resumed: `admission` queues it."""
    return any(row.level and row.state == "pending" for row in decisions.of_work(room, work))


def is_stalled(room: Room, child: WorkRow) -> bool:
    """A worker is never given up: its front has no other way to the answer."""
    if workers.is_from_front(room, child):
        return False
    if child.state == "queued":
        return presence.Standing(room).why_queued(child).reason not in _WORTH_WAITING_FOR
    return child.state == "waiting_owner"


def _is_long_stalled(room: Room, child: WorkRow) -> bool:
    """Judged by a look every few minutes, since a stalled child may be tried now and then."""
    now = room.now()
    since = min(child.stalled_since or now, now) if is_stalled(room, child) else None
    room.store.update(child, stalled_since=since)
    return since is not None and now - since >= limits.CHILD_HELD


def _resume(room: Room, work: WorkRow, children: list[WorkRow], asked: list[DecisionRow]) -> None:
    origin = unpack(work.origin)
    for child in children:
        origin |= child.result_authors - {work.recipient}
    for row in (*children, *asked):
        room.store.update(row, reported_in=work.turn + 1)

    if not asked and (done := workers.answer_for(room, work, children)) and done.answer:
        room.store.update(work, origin=pack(origin))
        endings.answer(room, work, done.answer, blocker=done.blocker)
        return
    had = work.level
    transitions.resume(room, work, origin, handed_off=bool(children))
    admission.admit(room, work, room.members[work.recipient].sandboxed is not False, had)


def forget_attempt(room: Room, work: WorkRow) -> None:
    """A retry starts over: no earlier answer resumes it, and no earlier approval covers it."""
    endings.cancel_children(room, work)
    for child in ledger.children(room, work):
        room.store.update(child, reported_in=0)
    for decision in decisions.of_work(room, work):
        decisions.withdraw(room, decision)
        room.store.update(decision, reported_in=0)
