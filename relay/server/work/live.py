"""Whom a live session speaks for. It has no job token, so it may be anyone who has reached it."""

from __future__ import annotations

from relay.server.core.room import Room
from relay.store.deliveries import WorkRow
from relay.store.rows import MemberRow, pack, unpack


def origin(room: Room, agent: MemberRow) -> set[int]:
    """Everyone behind the work that it has taken or read."""
    return {id for behind in room.live_work[agent.id].values() for id in behind} - {agent.id}


def note_read(room: Room, work: WorkRow) -> None:
    """What it says next may be on this asker's behalf."""
    room.store.update(work, via="inbox")
    room.note_delivery(work)


def note_input(room: Room, agent: int, authors: set[int]) -> None:
    for work in list(room.live_work[agent]):
        add_origin(room, room.store.get(WorkRow, work), authors)


def add_origin(room: Room, work: WorkRow, authors: set[int]) -> None:
    if new := authors - work.contributors:
        room.store.update(work, live_origin=pack(unpack(work.live_origin) | new))
        room.note_delivery(work)
