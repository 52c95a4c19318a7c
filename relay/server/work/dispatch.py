"""Giving queued work to whatever wakes its agent: a runner, a waiting session, or a webhook."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator
from typing import Any

from relay import limits
from relay.server.core.room import Room
from relay.server.output import jobs
from relay.server.work import admission, ledger, presence
from relay.store.rows import BY_OWNER, DeliveryRow, MemberRow, PushRow, TurnRow

# Fences handed out between a backup and its restoring must not come round again.
FENCES_SKIPPED = 1000
_DEFAULT_HOLD = 5 * limits.MINUTE


def offer(room: Room, agent_id: int) -> None:
    agent, attendance = room.members[agent_id], room.attendance[agent_id]
    room.changes.members.add(agent_id)
    if attendance.serving and room.queues[agent_id]:
        _fill_slots(room, agent)
    room.touch(("member", agent_id))
    if agent_id in room.directory.webhooks and not room.store.value("pushes_for", agent_id):
        work = next_work(room, agent, lambda id: presence.via(room, agent, id) == "webhook")
        if work:
            hand_over(room, work, "webhook")
            room.store.insert(PushRow(member=agent_id, delivery=work.id))
            room.review("push", agent_id)
    if agent.hold and room.now() < agent.hold_until:
        room.review_at(agent.hold_until, "hold", agent_id)


def _fill_slots(room: Room, agent: MemberRow) -> None:
    attendance = room.attendance[agent.id]
    session = attendance.serving
    assert session and session.runner
    runner = session.runner
    active = room.store.all(DeliveryRow, "active", agent.id)
    # Two turns in one thread would resume one model session at once, and lose one of them.
    busy_threads = {delivery.thread for delivery in active if delivery.via == "serve"}
    for _ in range(runner.slots - sum(delivery.home == runner.home for delivery in active)):
        work = next_work(room, agent, attendance.runner_in, runner.sandboxed, busy_threads)
        if not work:
            return
        fence = work.fence + 1 + FENCES_SKIPPED * work.restored
        ledger.move(room, work, "claimed", fence=fence, via="serve", home=runner.home)
        busy_threads.add(work.thread)
        room.tell([session], jobs.job_for(room, work))


def next_work(
    room: Room,
    agent: MemberRow,
    in_channel: Callable[[int], object],
    sandboxed: bool = False,
    busy_threads: Container[int] | None = None,
) -> DeliveryRow | None:
    """The oldest work that may start. Only a runner passes `busy_threads`."""
    while found := min(_lane_heads(room, agent, in_channel, busy_threads), default=None):
        work = room.store.get(DeliveryRow, found)
        lost = busy_threads is None and fail_if_restored(room, work)
        if not lost and admission.admit(room, work, sandboxed):
            return work
    return None


def fail_if_restored(room: Room, work: DeliveryRow) -> bool:
    """For a live session or a webhook: only a runner's journal could tell whether it has run."""
    if lost := work.restored and work.state == "queued":
        detail = "The relay was restored from a backup, and it may have been done since."
        ledger.fail(room, work, "restored", detail)
    return lost


def _lane_heads(
    room: Room,
    agent: MemberRow,
    in_channel: Callable[[int], object],
    busy_threads: Container[int] | None,
) -> Iterator[int]:
    """A held lane is skipped whole, so a long backlog costs no more than a short one."""
    now = room.now()
    lifts: list[float] = []
    for channel, lane in room.queues[agent.id]:
        if not in_channel(channel):
            continue
        if hold := presence.hold(room, agent, channel, lane):
            lifts += filter(None, [hold.until])
            continue
        for id, thread, not_before, fresh in room.store.read("lane", agent.id, channel, lane):
            if now < not_before:
                lifts.append(not_before)
            # A turn that is part-way through lives in its runner's model session.
            elif fresh if busy_threads is None else thread not in busy_threads:
                yield id
                break
    if lifts:
        room.review_at(min(lifts), "agent", agent.id)


def hand_over(room: Room, delivery: DeliveryRow, via: str) -> None:
    """Start work in a live session or a webhook, which holds no lease."""
    begin(room, delivery, fence=delivery.fence + 1, via=via, home=None)
    record_turn(room, delivery, delivery.fence, ended=True)


def begin(room: Room, delivery: DeliveryRow, **changes: Any) -> None:
    attempts, turns = delivery.attempts + (not delivery.in_attempt), delivery.turns + 1
    changes.update(attempts=attempts, in_attempt=True, turns=turns, restored=False)
    ledger.move(room, delivery, "running", **changes)


def record_turn(room: Room, delivery: DeliveryRow, fence: int, **fields: Any) -> TurnRow:
    turn = TurnRow(
        delivery=delivery.id,
        fence=fence,
        agent=delivery.recipient,
        ts=room.now(),
        budgeted=delivery.lane != BY_OWNER,
        **fields,
    )
    return room.store.insert(turn)


def hold_agent(
    room: Room, agent: MemberRow, reason: str, until: float | None, detail: str | None
) -> None:
    # A reset time that has already passed must not turn into a tight loop of turns.
    until = max(until or room.now() + _DEFAULT_HOLD, room.now() + 1)
    room.store.update(agent, hold=reason, hold_until=until, hold_detail=detail)
    room.stir(agent.id)


def lift_hold(room: Room, agent: MemberRow) -> None:
    room.store.update(agent, hold=None, hold_until=0, hold_detail=None)
    room.stir(agent.id)
