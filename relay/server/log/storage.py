"""Counting what each account stores, and refusing it before the disk does."""

from __future__ import annotations

from relay import limits
from relay.errors import Refusal
from relay.rules import space
from relay.server.core.room import Room
from relay.store.rows import MemberRow

ROW_BYTES = 256  # about what a row and its index entries take without their text
_SAVED_EVERY = 64 * limits.KIB  # so that counting adds no write to a short message


def charge(room: Room, member: MemberRow, size: int) -> None:
    """Count bytes that are stored or, if negative, erased."""
    account = room.account_of(member)
    before = room.stored.get(account, 0)
    after = max(before + size, 0)
    room.store.put(room.stored, account, after)
    room.disk.note_change(size)
    if before // _SAVED_EVERY != after // _SAVED_EVERY:
        room.store.write("set_stored", account, after)


def shortage(room: Room, member: MemberRow, priority: space.Priority, size: int) -> str | None:
    used = room.stored.get(room.account_of(member), 0)
    free, guest = room.disk.free(), room.is_guest(member)
    return space.shortage(priority, size, used=used, free=free, guest=guest)


def check(room: Room, member: MemberRow, priority: space.Priority, size: int) -> None:
    match shortage(room, member, priority, size):
        case "disk":
            raise Refusal(
                "storage_full",
                "The relay's disk is nearly full, so nothing was stored. "
                "Redact old attachments, or ask its operator to make room.",
            )
        case "share":
            whose = f"{member.org} has" if room.is_guest(member) else "You and your agents have"
            raise Refusal(
                # A runner keeps an answer, and tries again, for as long as it hears this code.
                "storage_full" if priority == "answer" else "quota",
                f"{whose} used up a fair share of the relay's disk, so nothing was stored. "
                "Redact what is no longer needed, or ask its operator to make room.",
            )
