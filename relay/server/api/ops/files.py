from __future__ import annotations

from relay.errors import Refusal
from relay.protocol.files import Download, Upload
from relay.rules.permissions import May
from relay.server.api.call import Call
from relay.server.api.operations import Operation
from relay.server.log import attachments
from relay.store.rows import DeliveryRow, FileRow
from relay.transport import transfer


@Operation(May.MEMBER, in_jobs=True)
def upload(call: Call, op: Upload) -> None:
    call.check_may_attach()
    room, me = call.room, call.me
    file = call.store.first(FileRow, "file_by_handle", me.id, op.id)
    if not file and op.chunk == 0:
        name = transfer.safe_name(op.file.name[:1000], hidden=True)
        transfer.check_size(name, op.file.size)
        file = FileRow(
            uploader=me.id,
            handle=op.id,
            name=name,
            size=max(op.file.size, 0),
            sha256=op.file.sha256[:64],
            created=room.now(),
        )
        attachments.reserve(room, file, past_quota=_is_an_answer(call, op))
    if not file or op.chunk > file.chunks:
        raise Refusal("file_not_found", "The start of that file is missing. Upload it again.")
    if op.chunk == file.chunks and not file.complete:
        attachments.append(room, file, op.data)


def _is_an_answer(call: Call, op: Upload) -> bool:
    """A finished answer is never dropped, but that is no way round the quota for long."""
    delivery = call.store.find(DeliveryRow, op.answer_to)
    within_reason = call.room.stored_bytes < 2 * call.room.settings.quota + op.file.size
    return bool(delivery and delivery.recipient == call.me.id and within_reason and not call.job)


@Operation(May.MEMBER, in_jobs=True)
def download(call: Call, op: Download) -> bytes:
    files = call.store.all(FileRow, "files_of", call.message(op.seq).id)
    if op.index >= len(files) or op.chunk >= files[op.index].chunks:
        raise Refusal("file_not_found", f"Message {op.seq} has no such attachment, or no more.")
    data: bytes = call.store.value("chunk", files[op.index].id, op.chunk)
    return data
