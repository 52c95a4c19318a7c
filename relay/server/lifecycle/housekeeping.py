"""Restarting the clocks after the relay was down, and clearing out what has aged."""

from __future__ import annotations

from relay import limits
from relay.server.core.room import Room
from relay.server.log import attachments, erasure
from relay.server.turns import steps
from relay.server.work import endings, ledger, transitions
from relay.store.deliveries import WorkRow
from relay.store.rows import FileRow, MessageRow, message_id
from relay.wording import span

_RECEIPTS_KEPT = 7 * limits.DAY


def restart_clocks(room: Room) -> None:
    """Every lease gets its full time again: nobody could renew one while the relay was down."""
    store = room.store

    def left(of: float, since: float) -> float:
        """A local relay is up for minutes at a time, so a long wait cannot start over with it."""
        return min(max(of - (room.now() - since), room.settings.lease), of)

    for channel in room.channels:
        for work in store.all(WorkRow, "started_work", channel):
            transitions.set_deadline(room, work)
            if work.state == "uncertain":
                room.schedule_in(left(limits.UNCERTAIN, work.since), "deadline", work.id)
        for contract in ledger.open_contracts(room, channel):
            if contract.due and not contract.overdue:
                room.schedule_at(contract.due, "due", contract.id)
    for channel in room.wrapups:
        latest = store.get(MessageRow, message_id(channel, room.directory.last_seq[channel]))
        room.schedule_in(left(limits.WRAPUP_QUIET, latest.ts), "wrapup_quiet", channel)
    for (member,) in store.read("members_with_pushes"):
        room.schedule_in(0, "push", member)
    for member in room.directory.webhooks:
        if room.members[member].is_agent:
            # Its runner, if it has one, comes first in the wake order and needs time to return.
            room.schedule_in(min(room.settings.lease, 10), "agent", member)
    room.schedule_in(limits.MINUTE, "sweep", 0)
    # It may have died while it was erasing.
    room.schedule_in(1, "erase_chunks", 0)
    room.schedule_in(1, "erase_steps", 0)
    room.schedule_in(1, "scrub", 0)


def sweep(room: Room, _: int) -> None:
    """Hourly, and in small portions so that nobody waits on it."""
    store, now = room.store, room.now()
    done = erasure.drop_receipts(room, now - _RECEIPTS_KEPT) + steps.erase_old(room)
    store.write("drop_old_invites", now - limits.EXPIRY)
    for file in store.all(FileRow, "abandoned_files", now - limits.DAY):
        attachments.drop(room, file)
        done += 1
    for channel in room.channels:
        for work in store.all(WorkRow, "expired_work", channel, now - limits.EXPIRY):
            if work.open:
                endings.abort(room, work, "expired", f"It was open for {span(limits.EXPIRY)}.")
                done += 1
    if not done:
        _note_runners(room)
    room.schedule_in(0.1 if done else limits.HOUR, "sweep", 0)


def _note_runners(room: Room) -> None:
    """A relay that is killed notes no leaving, and would count them as gone since they came."""
    for member, attendance in room.attendance.items():
        if attendance.serving:
            room.store.update(room.members[member], last_seen=room.now())
