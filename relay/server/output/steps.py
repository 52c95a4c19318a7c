"""A delivery's steps as one reader may have them."""

from __future__ import annotations

import msgspec

from relay import limits
from relay.protocol.steps import StepBatch, StepPage, ToolMark
from relay.server.output.viewer import Viewer
from relay.server.turns import steps
from relay.store.deliveries import WorkRow
from relay.text import one_line

_PAGE = 128 * limits.KIB  # small, since everyone waits while one is read
_BATCHES = 200

_decode_tools = msgspec.json.Decoder(list[ToolMark]).decode


def page(viewer: Viewer, work: WorkRow, place: tuple[int, int]) -> StepPage:
    room, sight = viewer.room, viewer.sight
    private = sight.is_confidant(room.members[work.recipient], work.id)
    found = StepPage([], *place, private=private)
    if not sight.reads(work) or steps.is_erased(room, work):
        found.erased = found.ended = True
        return found
    left = _PAGE
    for count, row in enumerate(steps.after(room, work, place)):
        if left <= 0 or count == _BATCHES:
            found.more = True
            return found
        left -= len(row.box) + len(row.tools)
        found.fence, found.piece = row.place
        if private or row.tools:
            marks = _decode_tools(row.tools) if row.tools else []
            tools = [ToolMark(one.piece, one.at, one_line(one.tool)) for one in marks]
            box = row.box if private else b""
            found.batches.append(StepBatch(row.fence, row.start, row.stop, box, tools, row.last))
    found.ended = steps.have_ended(room, work)
    return found
