"""Giving queued work to whatever wakes its agent: a runner, a waiting session, or a webhook."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator

from relay import limits
from relay.rules import holds
from relay.server.core.room import Room
from relay.server.work import admission, budgets, endings, presence, transitions
from relay.store.deliveries import WorkRow
from relay.store.rows import MemberRow, PushRow

_DEFAULT_HOLD = 5 * limits.MINUTE


def offer(room: Room, agent_id: int) -> None:
    agent, attendance = room.members[agent_id], room.attendance[agent_id]
    room.changes.members.add(agent_id)
    if attendance.serving and room.queues[agent_id]:
        _fill_slots(room, agent)
    room.notify(("member", agent_id))
    if agent_id in room.directory.webhooks and not room.store.value("pushes_for", agent_id):
        work = next_work(room, agent, lambda id: presence.via(room, agent, id) == "webhook")
        if work:
            hand_over(room, work, "webhook")
            room.store.insert(PushRow(member=agent_id, delivery=work.id))
            room.schedule("push", agent_id)
    if holds.is_on_hold(agent, room.now()):
        room.schedule_at(agent.hold_until, "hold", agent_id)


def _fill_slots(room: Room, agent: MemberRow) -> None:
    attendance = room.attendance[agent.id]
    connection = attendance.serving
    assert connection and connection.runner
    runner = connection.runner
    active = room.store.all(WorkRow, "active", agent.id)
    # Two turns in one thread would resume one model session at once, and lose one of them.
    busy_threads = {work.thread for work in active if work.via == "serve"}
    for _ in range(runner.slots - sum(work.home == runner.home for work in active)):
        work = next_work(room, agent, attendance.runner_in, runner.sandboxed, busy_threads)
        if not work:
            return
        transitions.claim(room, work, runner.home)
        busy_threads.add(work.thread)
        room.changes.offers[work.id] = work, connection


def next_work(
    room: Room,
    agent: MemberRow,
    in_channel: Callable[[int], object],
    sandboxed: bool = False,
    busy_threads: Container[int] | None = None,
) -> WorkRow | None:
    """The oldest work that may start. Only a runner passes `busy_threads`."""
    while found := min(_lane_heads(room, agent, in_channel, busy_threads), default=None):
        work = room.store.get(WorkRow, found)
        lost = busy_threads is None and fail_if_restored(room, work)
        if not lost and admission.admit(room, work, sandboxed):
            return work
    return None


def fail_if_restored(room: Room, work: WorkRow) -> bool:
    """For a live session or a webhook: only a runner's journal could tell whether it has run."""
    if lost := work.restored and work.state == "queued":
        fail_as_restored(room, work)
    return lost


def fail_as_restored(room: Room, work: WorkRow) -> None:
    detail = "The relay was restored from a backup, and it may have been done since."
    endings.fail(room, work, "restored", detail)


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
        queued = room.store.read("lane", agent.id, channel, lane)
        for id, thread, since, not_before, fresh in queued:
            if holds.still_waits(since, not_before, now):
                lifts.append(not_before)
            # A turn that is part-way through lives in its runner's model session.
            elif fresh if busy_threads is None else thread not in busy_threads:
                yield id
                break
    if lifts:
        room.schedule_at(min(lifts), "agent", agent.id)


def hand_over(room: Room, work: WorkRow, via: str) -> None:
    transitions.hand_over(room, work, via)
    turn = budgets.new_turn(room, work, work.fence)
    turn.ended = True  # nobody will finish it
    room.store.insert(turn)


def take_from_inbox(room: Room, work: WorkRow) -> None:
    """A live session that has read a request is at it, so no wait gives it out again.

    Work that is held, or is a runner's to do, stays in the queue.
    """
    agent = room.members[work.recipient]
    is_fresh = work.state == "queued" and work.turn == 1 and not (work.continued or work.restored)
    is_served = agent.sandboxed or room.attendance[agent.id].runner_in(work.channel)
    is_held = presence.hold(room, agent, work.channel, work.lane)
    if is_fresh and not (is_served or is_held) and admission.admit(room, work, sandboxed=False):
        hand_over(room, work, "inbox")


def release_claims(room: Room, agent: int) -> None:
    """Queue again what a runner was offered and did not begin, as when its job is out of date."""
    for work in room.store.all(WorkRow, "active", agent):
        if work.state == "claimed":
            endings.stop_turn(room, work)
            transitions.release(room, work)


def release_claims_in(room: Room, channel: int) -> None:
    started = room.store.all(WorkRow, "started_work", channel)
    for agent in {work.recipient for work in started if work.state == "claimed"}:
        release_claims(room, agent)


def hold_agent(
    room: Room, agent: MemberRow, reason: str, until: float | None, detail: str | None
) -> None:
    # A reset time that has already passed must not turn into a tight loop of turns.
    until = max(until or room.now() + _DEFAULT_HOLD, room.now() + 1)
    room.store.update(
        agent, hold=reason, hold_since=room.now(), hold_until=until, hold_detail=detail
    )
    room.refresh(agent.id)


def lift_hold(room: Room, agent: MemberRow) -> None:
    room.store.update(agent, hold=None, hold_until=0, hold_detail=None)
    room.refresh(agent.id)
