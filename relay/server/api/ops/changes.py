from __future__ import annotations

from relay import limits
from relay.errors import Refusal
from relay.mentions import Roster
from relay.protocol.changes import DownloadChange, ListChanges, StoredChange
from relay.rules.permissions import May
from relay.server.api.call import Call
from relay.server.api.operations import Operation
from relay.server.output import changes as views
from relay.server.turns import changes
from relay.server.work import workers
from relay.store.changes import ChangeRow
from relay.store.deliveries import WorkRow
from relay.text import one_line


@Operation(May.MEMBER, in_jobs=True)
def list_changes(call: Call, op: ListChanges) -> list[StoredChange]:
    room, message = call.room, call.message(op.seq)
    if op.thread:
        rows = call.store.all(ChangeRow, "changes_in_thread", message.root)
    else:
        rows = [
            row for one in changes.of_message(room, message) for row in changes.of_work(room, one)
        ]
    if op.required and not rows:
        raise views.why_none(call.viewer, message)
    rows = [row for row in rows if call.sight.sees(call.store.get(WorkRow, row.delivery).message)]
    if op.required and not rows:
        cause = f"The change of message {op.seq} was made for a request that you cannot see."
        raise Refusal("forbidden", cause)
    if op.to and rows:
        rows = _made_by(call, rows, op.to)
    return views.listed(call.viewer, rows[-limits.LISTED :])


@Operation(May.MEMBER, in_jobs=True)
def download_change(call: Call, op: DownloadChange) -> bytes:
    row = call.store.find(ChangeRow, op.id)
    is_here = row and call.store.get(WorkRow, row.delivery).channel == call.channel.id
    file = views.patch(call.viewer, row) if row and is_here else None
    if not file or op.chunk >= file.chunks:
        raise Refusal("file_not_found", "There is no such change that you may read, or no more.")
    data: bytes = call.store.value("chunk", file.id, op.chunk)
    return data[op.offset : op.offset + op.length]


def _made_by(call: Call, rows: list[ChangeRow], name: str) -> list[ChangeRow]:
    """The agent may have left since, and a front answers for its worker."""
    room, found = call.room, []
    agents = [room.members[call.store.get(WorkRow, row.delivery).recipient] for row in rows]
    for row, agent in zip(rows, agents, strict=True):
        makers = Roster({agent.address, workers.front_of(room, agent).address})
        found += [row] if makers.matches(name.strip().lstrip("@")) else []
    if not found:
        by = ", ".join(dict.fromkeys(agent.address for agent in agents))
        raise Refusal("no_change", f"'{one_line(name, 70)}' has made no change there, only {by}.")
    return found
