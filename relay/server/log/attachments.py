"""Files live in the database, so they share its commits, its backups and its secure deletion."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence

from relay import limits
from relay.errors import Refusal, next_step
from relay.server.core.room import Room
from relay.server.log import erasure, storage
from relay.store.rows import FileRow, MemberRow
from relay.transport import transfer

_HASHES_KEPT = 256
# Erasing writes as many zeros to the write-ahead log, so a large file goes in portions.
_CHUNKS_ERASED_AT_ONCE = 16


def reserve(room: Room, file: FileRow, *, is_answer: bool) -> FileRow:
    """A finished answer is never dropped, so answers may take as much again as the quota."""
    uploader = room.members[file.uploader]
    limits_here = [("The relay's", sum(room.file_bytes.values()), room.settings.quota)]
    if room.is_guest(uploader):
        used = room.file_bytes[room.account_of(uploader)]
        limits_here.append((f"{uploader.org}'s", used, room.settings.quota // 4))
    for whose, used, quota in limits_here:
        if used + file.size > quota and not (is_answer and used < 2 * quota + file.size):
            raise Refusal(
                "quota",
                f"{whose} {quota // limits.MIB} MiB for attachments are used up. "
                "Redact old ones, or ask the relay's operator to raise its quota.",
                next_step("relay_quota"),
            )
    storage.check(room, uploader, "answer" if is_answer else "ordinary", file.size)
    _count(room, file, +1)
    return room.store.insert(file)


def append(room: Room, file: FileRow, offset: int, piece: bytes) -> None:
    """To the file's first chunk that is not whole. Only whole ones count in `file.chunks`."""
    store = room.store
    left = file.size - file.chunks * limits.CHUNK
    begun = store.value("chunk", file.id, file.chunks) or b""
    if offset > len(begun):
        raise start_is_missing()
    if offset + len(piece) > min(left, limits.CHUNK):
        raise Refusal("bad_request", f"A chunk ends after {limits.CHUNK} bytes, or with the file.")
    data = begun + piece[len(begun) - offset :]
    if len(data) < min(left, limits.CHUNK):
        if len(data) > len(begun):
            store.write("put_chunk", file.id, file.chunks, data)
        return
    hashed, digest = room.upload_hashes.pop(file.id, (0, hashlib.sha256()))
    if hashed != file.chunks:  # after a restart, or a unit that was undone
        digest = hashlib.sha256()
        for number in range(file.chunks):
            digest.update(store.value("chunk", file.id, number))
    digest.update(data)
    complete = left == len(data)
    if complete and digest.hexdigest() != file.sha256:
        raise Refusal("checksum", f"{file.name} arrived damaged. Attach it again.")
    store.write("put_chunk", file.id, file.chunks, data)
    store.update(file, chunks=file.chunks + 1, complete=complete)
    room.disk.note_change(len(data))
    if not complete:
        room.upload_hashes[file.id] = file.chunks, digest
        if len(room.upload_hashes) > _HASHES_KEPT:
            del room.upload_hashes[next(iter(room.upload_hashes))]


def start_is_missing() -> Refusal:
    return Refusal("file_not_found", "The start of that file is missing. Upload it again.")


def uploaded(room: Room, author: MemberRow, handles: Sequence[str]) -> list[FileRow]:
    """The whole uploads that a new message names."""
    transfer.check_count(len(handles))
    found = []
    for handle in dict.fromkeys(handles):
        file = room.store.first(FileRow, "file_by_handle", author.id, handle)
        if not file or not file.complete or file.message:
            raise Refusal("file_not_found", "An attachment is not on the relay. Upload it again.")
        found.append(file)
    return found


def drop(room: Room, file: FileRow) -> None:
    """Nobody can read it from now on, and its bytes follow within moments."""
    room.store.delete(file)
    room.store.write("mark_dropped", file.id)
    room.schedule("erase_chunks", 0)
    _count(room, file, -1)


def erase_chunks(room: Room, _: int) -> None:
    left = _CHUNKS_ERASED_AT_ONCE
    while left > 0 and (file := room.store.value("next_dropped")):
        left -= room.store.write("drop_chunks", file, left)
        if left:
            room.store.write("unmark_dropped", file)
    if not left:
        room.schedule_in(0.001, "erase_chunks", 0)
    if left < _CHUNKS_ERASED_AT_ONCE:
        erasure.scrub(room, at_once=True)


def _count(room: Room, file: FileRow, sign: int) -> None:
    uploader = room.members[file.uploader]
    account = room.account_of(uploader)
    room.store.put(room.file_bytes, account, room.file_bytes[account] + sign * file.size)
    storage.charge(room, uploader, sign * (file.size + storage.ROW_BYTES))
