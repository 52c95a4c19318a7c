"""The facts that holds and presence are derived from."""

from __future__ import annotations

import time

from relay.limits import DAY, HOUR
from relay.rules import holds
from relay.server.core.room import Room
from relay.store.rows import BY_OWNER, DeliveryRow, MemberRow


def day_of(moment: float) -> str:
    return time.strftime("%Y-%m-%d", time.gmtime(moment))


def _budget_frees_at(room: Room, agent: MemberRow, lane: int) -> float | None:
    """None while it is not spent. What its owner asks directly is held only for dollars."""
    now, turns = room.now(), agent.budget_turns
    if agent.budget_usd and dollars_today(room, agent) >= agent.budget_usd:
        return now - now % DAY + DAY
    if not turns or lane == BY_OWNER:
        return None
    began = room.store.value("nth_newest_budgeted_turn", agent.id, now - HOUR, turns - 1)
    return began + HOUR if began else None


def dollars_today(room: Room, agent: MemberRow) -> float:
    return float(room.store.value("dollars_spent", day_of(room.now()), agent.id))


def hold(room: Room, agent: MemberRow, channel: int, lane: int) -> holds.Hold | None:
    budget_until = _budget_frees_at(room, agent, lane)
    return holds.hold_on(agent, room.channels[channel], lane, budget_until, room.now())


def via(room: Room, agent: MemberRow, channel: int) -> str | None:
    """The first way in the wake order that is open."""
    attendance = room.attendance[agent.id]
    if runner := attendance.runner_in(channel):
        return "serve" if runner.slots else None
    for watcher in attendance.watchers:
        if watcher.waiting.channel in (0, channel):
            return watcher.waiting.via
    return "webhook" if agent.id in room.directory.webhooks else None


def current_work(room: Room, agent: MemberRow) -> list[DeliveryRow]:
    """What it is doing, as far as anyone can still vouch for."""
    active = room.store.all(DeliveryRow, "active", agent.id)
    attendance = room.attendance[agent.id]
    if attendance.serving:
        return active
    # A session that has gone back to waiting still owes what it was given, but is not at it.
    return [] if attendance.watchers else [work for work in active if work.via != "serve"]


def reach(room: Room, member: MemberRow, channel: int, work: list[DeliveryRow]) -> holds.Reach:
    attendance = room.attendance[member.id]
    followers = room.followers[channel]
    listening = bool(attendance.watchers) or any(
        session in followers or session.waiters for session in attendance.sessions
    )
    return holds.Reach(
        via(room, member, channel) if member.is_agent else None, bool(work), listening
    )


def last_seen(room: Room, member: MemberRow) -> float | None:
    return room.attendance[member.id].last_seen or member.last_seen


def silence(room: Room, member: MemberRow) -> float | None:
    """Seconds since any sign of its live session, if there has been one since the relay began."""
    attendance = room.attendance[member.id]
    if any(session.is_live for session in attendance.sessions):
        return 0
    return room.host.tick() - attendance.last_sign if attendance.last_sign else None
