"""Whose turns may repeat a message, so that what is kept of them is erased with it."""

from __future__ import annotations

from collections.abc import Container

from relay.server.core.room import Room
from relay.server.work import workers
from relay.store.deliveries import WorkRow
from relay.store.rows import MessageRow, message_id


def of(room: Room, message: MessageRow, steer_states: Container[str | None]) -> list[WorkRow]:
    """The work that it asks for, that it steers, or that its author replies to, and workers'."""
    found = room.store.all(WorkRow, "work_of", message.id)
    steered = {one.steers for one in found if one.steer_state in steer_states}
    if message.reply_to:
        request = message_id(message.channel, message.reply_to)
        for work in room.store.all(WorkRow, "work_of", request):
            if work.recipient == message.author or work.id in steered:
                found.append(work)
    return [one for work in found for one in (work, *workers.handed_on(room, work))]
