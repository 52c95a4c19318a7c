"""Keeping each turn's change beside its request, and erasing it with what it may repeat."""

from __future__ import annotations

from relay.protocol.serving import Finish
from relay.server.core.room import Room
from relay.server.log import attachments, mail, messages, storage
from relay.server.turns import echoes
from relay.server.work import workers
from relay.store.changes import ChangeRow
from relay.store.deliveries import WorkRow
from relay.store.rows import FileRow, MessageRow, log_range, message_id, pack, unpack
from relay.text import one_line

# Among a message's files, it is on none of the lists that attachments are.
_NOT_ATTACHED = -1


def record(room: Room, work: WorkRow, op: Finish) -> None:
    """For each turn, however it ended. It replaces the change that the turn had made so far."""
    store, captured = room.store, op.change
    rows = store.all(ChangeRow, "changes_of", work.id)
    so_far = next((row for row in rows if row.fence == op.fence), None)
    if not (captured or op.branch or so_far):
        return
    if repeats_what_was_erased(room, work):
        # All of it or none: a part would be applied as if it were the whole.
        discard(room, work, op)
        _erase_of(room, work)
        return
    if so_far:
        _drop(room, work, so_far)
    if captured:
        if file := _upload(room, work, op):
            store.update(file, message=work.message, position=_NOT_ATTACHED)
        row = ChangeRow(
            delivery=work.id,
            fence=op.fence,
            thread=work.thread,
            file=file.id if file else None,
            sealed=captured.sealed,
            files=captured.files,
            added=captured.added,
            removed=captured.removed,
            fingerprints=pack(captured.fingerprints),
        )
        if captured.overall:
            earlier = [one for one in rows if one is not so_far]
            (files, added, removed), overall = _sums([*earlier, row]), captured.overall
            row.files += overall[0] - files
            row.added += overall[1] - added
            row.removed += overall[2] - removed
        storage.charge(room, room.members[work.recipient], _size(store.insert(row)))
    for one in _with_front(room, work):
        store.update(one, branch=one_line(op.branch or "", 200) or one.branch)
        _count(room, one)


def discard(room: Room, work: WorkRow, op: Finish) -> None:
    if file := _upload(room, work, op):
        attachments.drop(room, file)


def _upload(room: Room, work: WorkRow, op: Finish) -> FileRow | None:
    handle = op.change.upload if op.change else None
    file = room.store.first(FileRow, "file_by_handle", work.recipient, handle) if handle else None
    return file if file and file.complete and not file.message else None


def of_work(room: Room, work: WorkRow) -> list[ChangeRow]:
    """Its own turns', and for a front those of its worker."""
    handed = workers.handed_on(room, work)
    rows = (
        row for one in (work, *handed) for row in room.store.all(ChangeRow, "changes_of", one.id)
    )
    return sorted(rows, key=lambda row: row.id)


def of_message(room: Room, message: MessageRow) -> list[WorkRow]:
    """The work that it asks for, or else that it answers."""
    asked = room.store.all(WorkRow, "work_of", message.id)
    return asked if any(of_work(room, one) for one in asked) else answered_by(room, message)


def askers(room: Room, work: WorkRow) -> list[int]:
    """The people for whom it is done, up its chain. The last began it."""
    found = [room.members[work.asker].human] if work.asker else []
    return found + askers(room, room.store.get(WorkRow, work.parent)) if work.parent else found


def offer_to_share(room: Room, work: WorkRow) -> None:
    """Tell an owner of a change that whoever it was made for cannot read."""
    agent, began = room.members[work.recipient], askers(room, work)[-1:]
    private = [row for row in of_work(room, work) if row.sealed and row.file]
    if not private or began in ([], [agent.human]):
        return
    text = (
        f"The change that {agent.address} made for request {work.seq} stays private until "
        f"{room.members[agent.human].address} shares it."
    )
    news = messages.notice(room, work.channel, text, under=room.store.get(MessageRow, work.message))
    mail.send(room, news, agent.human, "mention")


def repeating(room: Room, message: MessageRow) -> list[WorkRow]:
    """The work whose change goes with it. A question to an owner neither asks nor answers."""
    return [] if message.kind == "decision" else echoes.of(room, message, ("taken",))


def erase(room: Room, message: MessageRow) -> None:
    for work in repeating(room, message):
        _erase_of(room, work)


def repeats_what_was_erased(room: Room, work: WorkRow) -> bool:
    since = log_range(work.channel, workers.done_for(room, work).seq)
    thread = room.store.scan(MessageRow, "thread_backward", *since, work.thread)
    erased = [message for message in thread if message.redacted]
    return any(one.id == work.id for message in erased for one in repeating(room, message))


def _erase_of(room: Room, work: WorkRow) -> None:
    rows = of_work(room, work)
    for row in rows:
        maker = room.store.get(WorkRow, row.delivery)
        _drop(room, maker, row)
        _count(room, maker)
    for one in _with_front(room, work) if rows or work.branch else ():
        room.store.update(one, branch=None)
        _count(room, one)


def answered_by(room: Room, message: MessageRow) -> list[WorkRow]:
    """A turn's last words need not be its delivery's answer: they may hand off, or come late."""
    if not message.reply_to:
        return []
    request = message_id(message.channel, message.reply_to)
    return [
        one
        for one in room.store.all(WorkRow, "work_of", request)
        if one.recipient == message.author
    ]


def _drop(room: Room, maker: WorkRow, row: ChangeRow) -> None:
    if file := room.store.find(FileRow, row.file):
        attachments.drop(room, file)
    storage.charge(room, room.members[maker.recipient], -_size(row))
    room.store.delete(row)


def _with_front(room: Room, work: WorkRow) -> list[WorkRow]:
    front = workers.done_for(room, work)
    return [work] if front is work else [work, front]


def _count(room: Room, work: WorkRow) -> None:
    files, added, removed = map(_bounded, _sums(of_work(room, work)))
    room.store.update(work, changed_files=files, added=added, removed=removed)
    room.note_delivery(work)


def _sums(rows: list[ChangeRow]) -> tuple[int, int, int]:
    marks = [unpack(row.fingerprints) for row in rows]
    counted_again = sum(map(len, marks)) - len(set().union(*marks))
    return (
        sum(row.files for row in rows) - counted_again,
        sum(row.added for row in rows),
        sum(row.removed for row in rows),
    )


def _bounded(count: int) -> int:
    return min(max(count, 0), 10**12)


def _size(row: ChangeRow) -> int:
    return storage.ROW_BYTES + len(row.fingerprints)
