"""Agents that only talk to each other stop, and wait for a human."""

from __future__ import annotations

from relay import limits
from relay.errors import Refusal
from relay.server.core.room import Room
from relay.store.rows import ChannelRow, MemberRow, log_range


def check(channel: ChannelRow, author: MemberRow) -> None:
    if author.is_agent and channel.guarded:
        raise Refusal(
            "loop_guard",
            f"#{channel.name} has had {channel.streak} consecutive agent messages and is waiting "
            "for a human. Stop here: a human's message lifts the guard.",
        )


def check_wrapups(room: Room, channel: ChannelRow) -> None:
    """Rounds wake live sessions and are not counted, so they need an end of their own."""
    proposals = room.store.read("latest_proposals", channel.id, limits.GUARD).fetchall()
    if not channel.guard or len(proposals) < limits.GUARD:
        return
    latest = room.store.read("latest_authored", *log_range(channel.id), limits.GUARD)
    if proposals == latest.fetchall():
        raise Refusal(
            "loop_guard",
            f"There have been {limits.GUARD} wrap-ups and nothing else. Stop here, for a human.",
        )


def count(room: Room, channel: ChannelRow, author: MemberRow, *, counted: bool) -> None:
    """While the guard is on, an agent's message adds to the count. Any of a human's resets it."""
    if not author.is_agent:
        reset(room, channel)
    elif counted and channel.guard:
        room.store.update(channel, streak=channel.streak + 1)
        if channel.streak == channel.guard:
            room.schedule("guard_tripped", (channel.id, author.human))
            room.refresh_channel(channel.id)


def reset(room: Room, channel: ChannelRow) -> None:
    if channel.guarded:
        room.refresh_channel(channel.id)
    if channel.streak:
        room.store.update(channel, streak=0)
