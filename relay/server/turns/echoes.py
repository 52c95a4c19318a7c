"""Whose turns may repeat a message, so that what is kept of them is erased with it."""

from __future__ import annotations

from collections.abc import Container, Iterator

from relay.server.core.room import Room
from relay.server.work import workers
from relay.store.deliveries import WorkRow
from relay.store.rows import DecisionRow, MessageRow, message_id


def of(room: Room, message: MessageRow, steer_states: Container[str | None]) -> list[WorkRow]:
    """The work that it asks for, steers or resumes, or that its author replies to.

    A front's and its worker's are one piece of work, so they go together.
    """
    found = room.store.all(WorkRow, "work_of", message.id)
    steered = {one.steers for one in found if one.steer_state in steer_states}
    if message.reply_to:
        request = message_id(message.channel, message.reply_to)
        for work in room.store.all(WorkRow, "work_of", request):
            if work.recipient == message.author or work.id in steered:
                found += work, *_callers_given(room, work, message)
        asked = room.store.find(DecisionRow, request)
        if asked and asked.kind == "question" and asked.answer == message.id and asked.delivery:
            found.append(room.store.get(WorkRow, asked.delivery))
    fronts = {front.id: front for front in (workers.done_for(room, work) for work in found)}
    return [one for front in fronts.values() for one in (front, *workers.handed_on(room, front))]


def _callers_given(room: Room, work: WorkRow, answer: MessageRow) -> Iterator[WorkRow]:
    """A caller that says nothing more passes the same answer on to its own."""
    while work.parent and work.answer == answer.id and work.reported_in is not None:
        work = room.store.get(WorkRow, work.parent)
        yield work
