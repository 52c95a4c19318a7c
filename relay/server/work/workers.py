"""A front and its worker: one agent that stays free to talk, and a second that does its work.

The worker is named after its front, sits wherever it sits, and goes by its grants, pause and
budget. What the front hands it carries the front's approval and terms, and its answer stands as
the front's.
"""

from __future__ import annotations

from relay import names
from relay.errors import Refusal
from relay.server.core.room import Room
from relay.server.work import ledger
from relay.store.deliveries import WorkRow
from relay.store.rows import MemberRow


def worker_of(room: Room, front: MemberRow) -> MemberRow | None:
    worker = room.directory.member_at(f"{_name(front)}@{front.org}")
    return worker if worker and worker.front == front.id else None


def with_worker(room: Room, agent: MemberRow) -> list[MemberRow]:
    return [agent, worker] if (worker := worker_of(room, agent)) else [agent]


def front_of(room: Room, agent: MemberRow) -> MemberRow:
    """Any agent that is no worker is its own front."""
    return room.members[agent.front or agent.id]


def ensure(room: Room, front: MemberRow) -> MemberRow:
    if front.front:
        raise Refusal("usage", "A worker has no workers. Give its front more.")
    if worker := worker_of(room, front):
        return worker
    worker = room.directory.add_member(_name(front), front.org, front.owner)
    room.store.update(
        worker,
        front=front.id,
        paused=front.paused,
        budget_turns=front.budget_turns,
        budget_usd=front.budget_usd,
    )
    return worker


def default_role(front: MemberRow) -> str:
    return f"does {front.name}'s heavy work"


def rename(room: Room, member: MemberRow, name: str) -> list[MemberRow]:
    """Rename any member, and its worker with it. Returns those that were."""
    if member.front:
        raise Refusal("usage", "A worker is named after its front. Rename the front.")
    renamed = with_worker(room, member)
    room.directory.rename(member, name)
    for worker in renamed[1:]:
        room.directory.rename(worker, _name(member))
    return renamed


def is_from_front(room: Room, work: WorkRow) -> bool:
    """Whether a worker was handed it by its own front."""
    front = room.members[work.recipient].front
    return bool(front) and work.asker == front


def handed_on(room: Room, work: WorkRow) -> list[WorkRow]:
    """What a front gave its worker to do for it."""
    return [child for child in ledger.children(room, work) if is_from_front(room, child)]


def done_for(room: Room, work: WorkRow) -> WorkRow:
    """Its front's work if that handed it on, or else itself."""
    is_handed = work.parent and is_from_front(room, work)
    return room.store.get(WorkRow, work.parent) if work.parent and is_handed else work


def terms_of(room: Room, work: WorkRow) -> WorkRow:
    """The delivery whose contract binds this turn."""
    return work if work.contract else done_for(room, work)


def answer_for(room: Room, front: WorkRow, children: list[WorkRow]) -> WorkRow | None:
    """The child whose answer ends its parent with no further turn."""
    alone = front.state == "waiting_agents" and len(children) == 1
    if alone and children[0].state == "replied" and is_from_front(room, children[0]):
        return children[0]
    return None


def _name(front: MemberRow) -> str:
    return names.worker_name(front.name)
