"""The facts that holds and presence are derived from."""

from __future__ import annotations

from relay import limits
from relay.rules import holds
from relay.server.core.room import Room
from relay.server.work import budgets
from relay.store.deliveries import WorkRow
from relay.store.rows import MemberRow


class Standing:
    """Use one for a single look at the room: it remembers what it found for each lane."""

    def __init__(self, room: Room) -> None:
        self._room = room
        self._lanes: dict[tuple[int, int, int], tuple[holds.Hold | None, holds.Reach]] = {}

    def why_queued(self, work: WorkRow) -> holds.Hold:
        room, lane = self._room, (work.recipient, work.channel, work.lane)
        if lane not in self._lanes:
            agent = room.members[work.recipient]
            self._lanes[lane] = (
                hold(room, agent, work.channel, work.lane),
                reach(room, agent, work.channel, current_work(room, agent)),
            )
        return holds.queued_reason(*self._lanes[lane], work, room.now())


def hold(room: Room, agent: MemberRow, channel: int, lane: int) -> holds.Hold | None:
    budget_until = budgets.frees_at(room, agent, lane)
    return holds.hold_on(agent, room.channels[channel], lane, budget_until, room.now())


def via(room: Room, agent: MemberRow, channel: int) -> str | None:
    """The first way in the wake order that is open."""
    attendance = room.attendance[agent.id]
    if runner := attendance.runner_in(channel):
        return "serve" if runner.slots else None
    for watcher in sorted(attendance.watchers, key=lambda one: one.waiting.via == "notice"):
        if watcher.waiting.channel in (0, channel):
            return watcher.waiting.via
    return "webhook" if agent.id in room.directory.webhooks else None


def current_work(room: Room, agent: MemberRow) -> list[WorkRow]:
    """What it is doing, as far as anyone can still vouch for."""
    active = room.store.all(WorkRow, "active", agent.id)
    attendance = room.attendance[agent.id]
    if attendance.serving:
        return active
    # A session that has gone back to waiting still owes what it was given, but is not at it.
    return [] if attendance.watchers else [work for work in active if work.via != "serve"]


def runner_is_gone(room: Room, work: WorkRow) -> bool:
    """A runner holds its lease, and has no connection. Its turn's tools may outlive it."""
    attendance = room.attendance[work.recipient]
    if attendance.serving or work.via != "serve":
        return False
    return all(connection.job for connection in attendance.connections)


def note_runner(room: Room, agent: int) -> None:
    """It has come or gone, which shows on what it has begun."""
    for work in room.store.all(WorkRow, "active", agent):
        room.changes.deliveries.setdefault(work.id, work)


def reach(room: Room, member: MemberRow, channel: int, work: list[WorkRow]) -> holds.Reach:
    attendance = room.attendance[member.id]
    followers = room.followers[channel]
    listening = bool(attendance.watchers) or any(
        connection in followers or connection.waiters for connection in attendance.connections
    )
    way = via(room, member, channel) if member.is_agent else None
    return holds.Reach(way, bool(work), listening, is_active(room, member.id))


def is_active(room: Room, member: int) -> bool:
    """Whether its live session has made a call of late. Between commands it has no connection."""
    return _active_for(room, member) > 0


def _active_for(room: Room, member: int) -> float:
    last_call = room.attendance[member].last_call
    return 0 if last_call is None else last_call + limits.RECENTLY_ACTIVE - room.host.tick()


def note_call(room: Room, agent: int) -> None:
    attendance = room.attendance[agent]
    if attendance.serving:
        return
    if not is_active(room, agent):
        room.changes.members.add(agent)
        room.schedule_in(limits.RECENTLY_ACTIVE, "activity", agent)
    room.store.assign(attendance, "last_call", room.host.tick())
    attendance.last_seen = room.now()


def check_activity(room: Room, agent: int) -> None:
    if (left := _active_for(room, agent)) > 0:
        room.schedule_in(left, "activity", agent)
    elif agent in room.members:
        room.changes.members.add(agent)


def last_seen(room: Room, member: MemberRow) -> float | None:
    return room.attendance[member.id].last_seen or member.last_seen


def silence(room: Room, member: MemberRow) -> float | None:
    """Seconds since any sign of its live session, if there has been one since the relay began."""
    attendance = room.attendance[member.id]
    if any(connection.is_live for connection in attendance.connections):
        return 0
    return room.host.tick() - attendance.last_sign if attendance.last_sign else None
