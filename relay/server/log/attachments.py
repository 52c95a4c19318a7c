"""Files live in the database, so they share its commits, its backups and its secure deletion."""

from __future__ import annotations

import hashlib

from relay import limits
from relay.errors import Refusal
from relay.server.core.room import Room
from relay.store.rows import FileRow

_HASHES_KEPT = 256


def reserve(room: Room, file: FileRow, *, past_quota: bool) -> FileRow:
    if not past_quota and room.stored_bytes + file.size > room.settings.quota:
        raise Refusal(
            "quota",
            f"The relay's {room.settings.quota // limits.MIB} MiB for attachments are used up. "
            "Redact old ones, or ask its operator to raise --quota.",
        )
    room.store.assign(room, "stored_bytes", room.stored_bytes + file.size)
    return room.store.insert(file)


def append(room: Room, file: FileRow, data: bytes) -> None:
    store = room.store
    left = file.size - file.chunks * limits.CHUNK
    if len(data) != min(left, limits.CHUNK):
        raise Refusal("bad_request", f"Every chunk but the last is {limits.CHUNK} bytes.")
    hashed, digest = room.upload_hashes.pop(file.id, (0, hashlib.sha256()))
    if hashed != file.chunks:  # after a restart, or a step that was undone
        digest = hashlib.sha256()
        for number in range(file.chunks):
            digest.update(store.value("chunk", file.id, number))
    digest.update(data)
    complete = left == len(data)
    if complete and digest.hexdigest() != file.sha256:
        raise Refusal("checksum", f"{file.name} arrived damaged. Attach it again.")
    store.write("add_chunk", file.id, file.chunks, data)
    store.update(file, chunks=file.chunks + 1, complete=complete)
    if not complete:
        room.upload_hashes[file.id] = file.chunks, digest
        if len(room.upload_hashes) > _HASHES_KEPT:
            del room.upload_hashes[next(iter(room.upload_hashes))]


def drop(room: Room, file: FileRow) -> None:
    room.store.write("drop_chunks", file.id)
    room.store.delete(file)
    room.store.assign(room, "stored_bytes", room.stored_bytes - file.size)
