"""Turns' changes as one reader may have them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from relay import limits
from relay.errors import Refusal, next_step
from relay.protocol.changes import Caller, StoredChange
from relay.rules.states import STOPPED
from relay.server.core.room import Room
from relay.server.output.viewer import Viewer
from relay.server.turns import changes
from relay.server.work import workers
from relay.store.changes import ChangeRow
from relay.store.deliveries import WorkRow
from relay.store.rows import FileRow, MessageRow

_GIVEN = 20, 2 * limits.ATTACHMENT  # to one turn: the latest, up to so many and so large


def listed(viewer: Viewer, rows: Iterable[ChangeRow]) -> list[StoredChange]:
    room, sight, found = viewer.room, viewer.sight, []
    for row in rows:
        work = room.store.get(WorkRow, row.delivery)
        if sight.sees(work.message):
            agent, file = room.members[work.recipient], patch(viewer, row)
            view = StoredChange(
                id=row.id,
                channel=room.channels[work.channel].name,
                seq=work.seq,
                to=agent.address,
                delivery=work.id,
                fence=row.fence,
                sealed=row.sealed,
                owner=room.members[agent.human].address,
                yours=agent.human == sight.member.human,
                readable=sight.reads_change(work, sealed=row.sealed),
                size=file.size if file else None,
                sha256=file.sha256 if file else "",
                state=work.state,
                callers=list(_callers(viewer, work)),
                joined_late=not sight.sees(work.thread),
            )
            found.append(view)
    return found


def why_none(viewer: Viewer, message: MessageRow) -> Refusal:
    room, seq = viewer.room, message.seq
    asked = room.store.all(WorkRow, "work_of", message.id)
    works = changes.answered_by(room, message) or asked
    if message.redacted:
        cause = "it was erased"
    elif not works:
        cause = "it is no request to an agent, nor an agent's answer, and has no patch attached"
    else:
        cause = "; ".join(dict.fromkeys(_why_unchanged(room, work) for work in works))
    channel = room.channels[message.channel].name
    step = next((next_step("why", channel=channel, seq=one.seq) for one in works if one.open), None)
    return Refusal("no_change", f"Message {seq} has no change: {cause}.", step)


def _why_unchanged(room: Room, work: WorkRow) -> str:
    agent = room.members[work.recipient].address
    if changes.repeats_what_was_erased(room, work):
        return f"what {agent} may have changed was erased with a message in its thread"
    if work.tier == "read-only":
        return f"{agent} could only read"
    if work.open:
        return f"{agent} has not finished"
    if not work.via:
        return f"no runner of {agent} ran a turn for it"
    if work.via != "serve":
        return f"{agent} answered without a runner, and only a runner records changes"
    awaited = ". One that was cut off sends them once it is back" * (work.state in STOPPED)
    return (
        f"none was recorded for {agent}. A runner, from 0.2.0 on, records edits to files that "
        f"git does not ignore in a repository{awaited}"
    )


def _callers(viewer: Viewer, work: WorkRow) -> Iterator[Caller]:
    while work.parent:
        work = viewer.room.store.get(WorkRow, work.parent)
        if viewer.sight.sees(work.message):
            yield Caller(work.seq, viewer.room.members[work.recipient].address)


def patch(viewer: Viewer, row: ChangeRow) -> FileRow | None:
    store = viewer.room.store
    may = viewer.sight.reads_change(store.get(WorkRow, row.delivery), sealed=row.sealed)
    return store.find(FileRow, row.file) if may else None


def for_job(viewer: Viewer, work: WorkRow, shown: set[int]) -> list[StoredChange]:
    """Other agents', for the requests that its turn is `shown`. So never a rival's."""
    store = viewer.room.store
    rows = store.all(ChangeRow, "changes_in_thread", work.thread)
    made = ((row, store.get(WorkRow, row.delivery)) for row in rows)
    asked = workers.done_for(viewer.room, work)
    theirs = [
        row
        for row, by in made
        if by.recipient != work.recipient
        and by.message in shown
        and (by.message != asked.message or by.id == asked.id)
    ]
    count, room = _GIVEN
    given = []
    for one in reversed(listed(viewer, theirs[-count:])):
        if one.size is not None and (room := room - one.size) >= 0:
            given.append(one)
    return given[::-1]
