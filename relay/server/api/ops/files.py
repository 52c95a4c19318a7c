from __future__ import annotations

from relay.errors import Refusal
from relay.protocol.files import Discard, Download, Upload
from relay.rules.permissions import May
from relay.server.api.call import Call
from relay.server.api.operations import Operation
from relay.server.log import attachments
from relay.store.deliveries import WorkRow
from relay.store.rows import (
    FileRow,
)
from relay.transport import transfer


# `reserve` judges the whole file by what it is for. After that only a full disk stops it.
@Operation(May.MEMBER, in_jobs=True, stores=True, priority="answer")
def upload(call: Call, op: Upload) -> None:
    call.check_may_attach()
    room, me = call.room, call.me
    file = call.store.first(FileRow, "file_by_handle", me.id, op.id)
    if not file and op.chunk == op.offset == 0:
        name = transfer.stored_name(op.file.name)
        transfer.check_size(name, op.file.size)
        file = FileRow(
            uploader=me.id,
            handle=op.id,
            name=name,
            size=max(op.file.size, 0),
            sha256=op.file.sha256[:64],
            created=room.now(),
        )
        attachments.reserve(room, file, is_answer=_is_an_answer(call, op))
    if not file or op.chunk > file.chunks:
        raise attachments.start_is_missing()
    if op.chunk == file.chunks and not file.complete:
        attachments.append(room, file, op.offset, op.data)


def _is_an_answer(call: Call, op: Upload) -> bool:
    work = call.store.find(WorkRow, op.answer_to)
    return bool(work and work.recipient == call.me.id and not call.job)


@Operation(May.MEMBER, in_jobs=True)
def discard(call: Call, op: Discard) -> None:
    for handle in op.ids:
        file = call.store.first(FileRow, "file_by_handle", call.me.id, handle)
        if file and not file.message:
            attachments.drop(call.room, file)


@Operation(May.MEMBER, in_jobs=True)
def download(call: Call, op: Download) -> bytes:
    files = call.viewer.files(call.message(op.seq))
    if op.index >= len(files) or op.chunk >= files[op.index].chunks:
        raise Refusal("file_not_found", f"Message {op.seq} has no such attachment, or no more.")
    data: bytes = call.store.value("chunk", files[op.index].id, op.chunk)
    return data[op.offset : op.offset + op.length]
