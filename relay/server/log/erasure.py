"""The copies of a text that outlive its row: stored replies, and the write-ahead log.

A stored reply, or receipt, answers a repeated write. Each is kept with the ids of the texts that
it quotes: messages by their own id, and others as below.
"""

from __future__ import annotations

import sqlite3
from collections.abc import Iterable

from relay.server.core.room import Room
from relay.server.log import storage
from relay.store.rows import MemberRow, SeatRow, message_id

_ANY_TEXT = 0  # for the receipts of format 1, which did not say
_SCRUB_GAP = 1


def charter_id(channel: int) -> int:
    return message_id(channel, 0)


def role_id(seat: SeatRow) -> int:
    return -seat.id


def keep_receipt(
    room: Room, member: MemberRow, key: str, op: str, reply: bytes, quoted: Iterable[int]
) -> None:
    room.store.write("keep_receipt", member.id, key, room.now(), op, reply)
    for text in quoted:
        room.store.write("keep_quote", text, member.id, key)
    storage.charge(room, member, len(reply))


def drop_receipts(room: Room, older_than: float) -> int:
    """Some of them. Returns how many."""
    found = room.store.read("old_receipts", older_than).fetchall()
    _remove(room, "drop_receipt", found)
    return len(found)


def forget(room: Room, text: int, *, at_once: bool = False) -> None:
    """Call when a text is erased or replaced."""
    found = room.store.read("receipts_quoting", text, _ANY_TEXT).fetchall()
    _remove(room, "erase_receipt", list(dict.fromkeys(found)))
    scrub(room, at_once=at_once)


def _remove(room: Room, how: str, receipts: list[tuple[int, str, int | None]]) -> None:
    for member, key, size in receipts:
        room.store.write(how, member, key)
        room.store.write("drop_quotes", member, key)
        storage.charge(room, room.members[member], -(size or 0))


def scrub(room: Room, *, at_once: bool = False) -> None:
    """Empty the write-ahead log after the commit. It costs syncs, so in a burst it waits."""
    room.batch.after_commit(lambda: _checkpoint(room, at_once))


def _checkpoint(room: Room, at_once: bool) -> None:
    db, now = room.store.db, room.host.tick()
    if at_once or now >= room.scrubbed_at + _SCRUB_GAP:
        room.scrubbed_at = now
        try:
            db.execute("PRAGMA busy_timeout = 0")
            if not db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                return
        except sqlite3.OperationalError:
            pass
        finally:
            db.execute("PRAGMA busy_timeout = 5000")
    room.timers.set(("scrub", 0), room.scrubbed_at + _SCRUB_GAP)
