"""A steer is a request that another request's turn may take in, and so settle.

While it is `waiting` it stays queued, and nothing else may start it. Once `missed` it is an
ordinary request, the next in its thread.
"""

from __future__ import annotations

from typing import NamedTuple

from relay.errors import Refusal, next_step
from relay.rules import trust
from relay.rules.states import BEGUN, IN_TURN
from relay.server.core.room import Room
from relay.server.work import admission, endings
from relay.store.deliveries import WorkRow
from relay.store.rows import MemberRow, MessageRow, pack, unpack


class Aim(NamedTuple):
    target: WorkRow
    now: bool


def target_of(
    room: Room, request: MessageRow, agent: MemberRow, by: MemberRow, job: WorkRow | None
) -> WorkRow:
    """The work that `by` means to steer, if they may."""
    target = room.store.first(WorkRow, "work_to", request.id, agent.id)
    instead = next_step("send", channel=room.channels[request.channel].name, reply_to=request.seq)
    if not target:
        cause = f"Message {request.seq} asks nothing of {agent.address}, so there is no turn."
        raise Refusal("delivery_not_found", cause, instead)
    if not (target.parent == job.id if job else by.id in (target.asker, agent.owner)):
        cause = f"Only whoever asked, or the agent's owner, may steer request {request.seq}."
        raise Refusal("forbidden", cause, instead)
    return target


def attach(room: Room, steer: WorkRow, aim: Aim) -> None:
    """Before it is admitted, so that its owner is not asked about what is then refused."""
    target, now = aim
    takes = _may_take(target) and not room.store.get(MessageRow, steer.message).files
    if takes and not _could_have_started(room, steer, target):
        raise Refusal(
            "forbidden",
            f"Request {target.seq} runs with more access than you could start a turn with now, "
            "so you cannot steer it.",
            next_step("send", channel=room.channels[target.channel].name, reply_to=target.seq),
        )
    state = "waiting" if takes else "missed"
    room.store.update(steer, steers=target.id, steer_now=now, steer_state=state)
    if takes:
        room.store.update(target, steered=True)
        room.schedule("steers", target.id)


def review(room: Room, work_id: int) -> None:
    """After a steer, or work that has been steered, has changed."""
    work = room.store.get(WorkRow, work_id)
    if work.steer_state == "waiting" and work.state != "queued":
        _miss(room, work)
    for steer in waiting_for(room, work):
        if not (_may_take(work) and _could_have_started(room, steer, work)):
            _miss(room, steer)
        elif work.state in BEGUN:
            # Its answer may be shaped by whoever is behind the steer.
            room.store.update(work, origin=pack(unpack(work.origin) | unpack(steer.origin)))
            room.changes.steers[steer.id] = steer


def offer_again(room: Room, agent: MemberRow) -> None:
    """To a runner that has come back, and may have missed them."""
    for work in room.store.all(WorkRow, "active", agent.id):
        if work.steered:
            room.schedule("steers", work.id)


def waiting_for(room: Room, work: WorkRow) -> list[WorkRow]:
    return room.store.all(WorkRow, "waiting_steers", work.id) if work.steered else []


def report(room: Room, steer: WorkRow, *, taken: bool) -> None:
    """A runner may find that it had taken one only when that comes back as a request."""
    if not taken:
        if steer.steer_state == "waiting":
            _miss(room, steer)
        return
    room.store.update(steer, steer_state="taken")
    room.note_delivery(steer)
    if steer.state in ("queued", "claimed"):
        endings.acknowledge(room, steer)


def _miss(room: Room, steer: WorkRow) -> None:
    room.store.update(steer, steer_state="missed")
    room.note_delivery(steer)
    room.refresh(steer.recipient)


def _may_take(target: WorkRow) -> bool:
    """Whether a runner's turn is at it, or may be next. A steer that waits has none of its own."""
    if target.state == "queued":
        return target.steer_state != "waiting"
    return target.state in IN_TURN and target.via == "serve"


def _could_have_started(room: Room, steer: WorkRow, target: WorkRow) -> bool:
    level = admission.Trust(room, steer).level()
    owner = room.members[steer.recipient].human
    if all(room.members[id].human == owner for id in unpack(steer.origin)):
        # The owner's side runs at the runner's ceiling, which no grant goes beyond.
        level = "full" if trust.reaches(level, "workspace-write") else level
    return trust.reaches(level, target.level or "read-only")
