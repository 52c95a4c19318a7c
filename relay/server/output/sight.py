"""What a turn, or a session that is being woken, may see of the log."""

from __future__ import annotations

from relay.protocol.model import Message
from relay.rules import trust
from relay.server.core.room import Room
from relay.server.output.views import Views
from relay.server.work import admission
from relay.store.rows import (
    DeliveryRow,
    MessageRow,
    SeatRow,
    unpack,
)


class Sight:
    """A turn's own thread, and other messages only from those trusted at its chain's level.

    It starts where the latest guest in the chain came in, so that nobody can have an agent
    read out history that they may not read themselves.
    """

    def __init__(self, room: Room, job: DeliveryRow) -> None:
        self._thread = job.thread
        self._trust = admission.Trust(room, job)
        self._needed = trust.lowest([job.level or "full", "workspace-write"])
        self._trusted: dict[tuple[int | None, str], bool] = {}
        self._request, self._members = job.message, room.members
        self._seats = seats = room.directory.seats_in[job.channel]
        # Someone who has no seat here may be behind a live session's request.
        humans = {room.members[id].human for id in unpack(job.origin) | {job.recipient}}
        self.first_seq = max(seats[id].first_seq if id in seats else job.seq for id in humans)

    def shows(self, message: MessageRow) -> bool:
        if message.seq < self.first_seq:
            return message.id == self._request
        return message.root == self._thread or self.trusts(message)

    def trusts(self, message: MessageRow) -> bool:
        voices = message.author, message.origin
        if voices not in self._trusted:
            self._trusted[voices] = self._trust.vouches_for(message, self._needed)
        return self._trusted[voices]

    def role(self, seat: SeatRow) -> str:
        """Left out if it was worded by someone who neither moderates nor may ask for a turn."""
        if not seat.role_by:
            return seat.role
        moderates = seat.role_by in self._seats and self._seats[seat.role_by].moderator
        level = self._trust.of(self._members[seat.role_by])
        return seat.role if trust.reaches(level, "ask" if moderates else "read-only") else ""


def waking_message(room: Room, delivery: DeliveryRow) -> Message:
    """What a live session or a webhook is woken with. Anyone may propose a wrap-up, unapproved."""
    row = room.store.get(MessageRow, delivery.message)
    message = Views(room).message(row)
    if delivery.kind == "wrapup" and row.author and room.members[delivery.recipient].is_agent:
        needed = trust.needed_level(sandboxed=False)
        if not admission.Trust(room, delivery).vouches_for(row, needed):
            message.body = "(The text is left out: your owner has not allowed its author.)"
    return message
