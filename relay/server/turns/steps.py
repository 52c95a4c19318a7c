"""Keeping turns' steps: in memory for whoever watches, on disk every few seconds, and not for ever.

A runner repeats on disk what it has shown, in larger batches. So streaming costs no sync, and
what is in memory is stored only if that runner falls silent.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator

from relay import limits
from relay.errors import Refusal
from relay.protocol.frames import encode
from relay.protocol.steps import StepBatch
from relay.server.core.room import Room
from relay.server.log import erasure, storage
from relay.server.turns import echoes
from relay.store.deliveries import WorkRow
from relay.store.rows import MessageRow
from relay.store.steps import StepBatchRow, StepLogRow

_UNKEPT_SECONDS = 15
_UNKEPT_BATCHES = 500
_UNKEPT_BYTES = limits.MIB
_ERASED_AT_ONCE = 256 * limits.KIB
_LAST_BATCH_SECONDS = 3  # an answer goes ahead of the steps that were still to be sent


def topic(work_id: int) -> Hashable:
    return "steps", work_id


def add(room: Room, work: WorkRow, batch: StepBatch, *, keep: bool) -> int:
    """Returns the number of the first piece that is lacking."""
    store = room.store
    log = store.find(StepLogRow, work.id)
    if log and log.erased:
        raise Refusal("redacted", "This request's steps were erased, and no more are kept.")
    row = StepBatchRow(
        delivery=work.id,
        fence=batch.fence,
        start=batch.start,
        stop=batch.end,
        last=batch.last,
        tools=encode(batch.tools) if batch.tools else b"",
        box=batch.box,
    )
    if (log.size if log else 0) + _size(row) > limits.STEPS:
        raise Refusal("quota", f"A request keeps {limits.STEPS // limits.MIB} MiB of steps.")
    unkept = room.unkept_steps.get(work.id, ())
    if unkept and (unkept[0].fence != row.fence or (not keep and _is_full(unkept))):
        keep_unkept(room, work.id)
        unkept = ()
    stored: int = store.value("pieces_stored", work.id, row.fence) or 0
    have = unkept[-1].stop if unkept else stored
    if keep and row.stop > stored:
        _store(room, work, row)
        _set_unkept(room, work.id, tuple(one for one in unkept if one.stop > row.stop))
    elif not keep and row.start <= have < row.stop:
        _set_unkept(room, work.id, (*unkept, row))
    else:
        if row.start > have:  # so that readers wait for them, should the answer come first
            _log_of(room, work)
        return have
    if row.stop > have:
        room.notify(topic(work.id))
    return max(have, row.stop)


def keep_unkept(room: Room, work_id: int) -> None:
    for row in room.unkept_steps.get(work_id, ()):
        _store(room, room.store.get(WorkRow, work_id), row)
    _set_unkept(room, work_id, ())


def _set_unkept(room: Room, work_id: int, rows: tuple[StepBatchRow, ...]) -> None:
    if bool(rows) != (work_id in room.unkept_steps):
        room.schedule_in(_UNKEPT_SECONDS if rows else None, "unkept_steps", work_id)
    room.store.put(room.unkept_steps, work_id, rows or None)


def _is_full(unkept: tuple[StepBatchRow, ...]) -> bool:
    return len(unkept) >= _UNKEPT_BATCHES or sum(map(_size, unkept)) >= _UNKEPT_BYTES


def _size(row: StepBatchRow) -> int:
    return len(row.tools) + len(row.box) + storage.ROW_BYTES


def _store(room: Room, work: WorkRow, row: StepBatchRow) -> None:
    log = _log_of(room, work)
    room.store.assign(row, "id", 0)  # an insert that is undone must not leave its id behind
    room.store.insert(row)
    room.store.update(log, size=log.size + _size(row), updated=room.now())
    storage.charge(room, room.members[log.agent], _size(row))


def _log_of(room: Room, work: WorkRow) -> StepLogRow:
    return room.store.find(StepLogRow, work.id) or room.store.insert(
        StepLogRow(id=work.id, agent=work.recipient, updated=room.now())
    )


# Reading


def is_erased(room: Room, work: WorkRow) -> bool:
    log = room.store.find(StepLogRow, work.id)
    return bool(log and log.erased)


def after(room: Room, work: WorkRow, place: tuple[int, int]) -> Iterator[StepBatchRow]:
    """The batches that reach beyond a fence and a piece, in order."""
    unkept = room.unkept_steps.get(work.id, ())
    if not (unkept and (unkept[0].fence, unkept[0].start) <= place):
        yield from room.store.scan(StepBatchRow, "step_batches_after", work.id, *place)
    yield from (row for row in unkept if row.place > place)


def start_of_tail(room: Room, work: WorkRow) -> tuple[int, int]:
    latest = room.store.read("latest_step_places", work.id).fetchall()
    return (latest[-1][0], latest[-1][1]) if latest else (0, 0)


def have_ended(room: Room, work: WorkRow) -> bool:
    """Whether no more will come. If that is only a matter of time, readers are told then."""
    if work.open:
        return False
    log = room.store.find(StepLogRow, work.id)
    if unkept := room.unkept_steps.get(work.id):
        complete = unkept[-1].last
    elif latest := room.store.read("latest_step_places", work.id).fetchone():
        fence, _, _, last = latest
        complete = bool(last) and fence == work.fence
    else:
        complete = not log
    left = max(work.since, log.updated if log else 0) + _LAST_BATCH_SECONDS - room.now()
    if complete or not 0 < left <= _LAST_BATCH_SECONDS:
        return True
    room.schedule_in(left + 0.001, "topic", topic(work.id))
    return False


# Erasing


def erase_with(room: Room, message: MessageRow) -> None:
    """Steps repeat their request, their steers and whatever their agent posted about it."""
    for work in echoes.of(room, message, ("waiting", "taken")):
        if work.fence:
            _erase(room, _log_of(room, work))


def erase_old(room: Room) -> int:
    """Some of them. Returns how many."""
    old = room.store.all(StepLogRow, "old_step_logs", room.now() - limits.STEPS_KEPT)
    for log in old:
        _erase(room, log)
    return len(old)


def _erase(room: Room, log: StepLogRow) -> None:
    """Nobody can read them from now on, and their bytes follow within moments."""
    room.store.update(log, erased=True)
    _set_unkept(room, log.id, ())
    room.notify(topic(log.id))
    room.schedule("erase_steps", 0)


def erase_portion(room: Room, _: int) -> None:
    store, left = room.store, _ERASED_AT_ONCE
    while left > 0 and (log := store.first(StepLogRow, "step_log_to_erase")):
        sizes, freed = store.read("step_batch_sizes", log.id).fetchall(), 0
        for batch, size in sizes:
            store.write("drop_step_batch", batch)
            if (freed := freed + size + storage.ROW_BYTES) >= left:
                break
        store.update(log, size=log.size - freed if sizes else 0)
        storage.charge(room, room.members[log.agent], -freed)
        left -= freed
    if left <= 0:
        room.schedule_in(0.001, "erase_steps", 0)
    if left < _ERASED_AT_ONCE:
        erasure.scrub(room)
