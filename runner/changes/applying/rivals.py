"""Other agents' changes for the same request, which whoever keeps one may have taken before."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from relay.actions import Action, call
from relay.errors import Refusal
from relay.proofs.keys import Keys
from relay.protocol.changes import ListChanges
from runner.changes import exchange
from runner.changes.applying import apply
from runner.changes.applying.since import edits_since
from runner.changes.exchange import Fetched
from runner.changes.patch import FileDiff


class Kept(NamedTuple):
    rival: Fetched
    is_whole: bool  # otherwise it was edited since, and taking it out would likely conflict

    @property
    def sentence(self) -> str:
        authors, seq = ", ".join(self.rival.authors), self.rival.asked.seq
        named = f"The change of {authors} for the same request ({seq})"
        if self.is_whole:
            return f"{named} is in this checkout."
        advice = "To keep only one, undo that by hand, or as was printed with its conflict marks."
        return f"{named} seems to be in this checkout, marked or edited since. {advice}"


def fetch(keys: Keys | None, chosen: Fetched) -> Action[list[Fetched]]:
    """Those that the reader may have. One that was revised comes whole first, and then alone."""
    if not chosen.requests:  # an attachment that was opened by itself
        return []
    channel = chosen.asked.channel
    thread = yield from call(ListChanges(channel, chosen.asked.seq, thread=True))
    requests = {*chosen.earlier, *chosen.requests}
    taken = [one for one in thread if one.seq in requests and one.to in chosen.authors]
    entered = {entry for one in taken for entry in one.entries}
    contests = {request for request, _ in entered}
    entries = {entry for one in thread for entry in one.entries if entry[0] in contests}
    found: list[Fetched] = []
    for request, agent in sorted(entries - entered):
        try:
            rival = yield from exchange.fetch(keys, channel, request, agent)
            if rival.later:
                found.append((yield from exchange.fetch(keys, *rival.all_of_it[:3], thread=True)))
            found.append(rival)
        except Refusal as refusal:
            if refusal.is_temporary:
                raise
    return found


def in_checkout(rivals: Sequence[Fetched], chosen: Fetched, folder: Path) -> list[Kept]:
    """One for each agent at most. This blocks."""
    found: dict[str | None, Kept] = {}
    for rival in rivals:
        adds = _edits(_files(rival)) - _edits(_files(chosen))
        if adds and rival.asked.to not in found and is_applied(rival, folder):
            found[rival.asked.to] = Kept(rival, is_whole=True)
    return _outermost(list(found.values())) or _edited(rivals, chosen, folder)


def _outermost(there: Sequence[Kept]) -> list[Kept]:
    """Without those that are just a part of another: taking one out would break that other."""
    edits = [_edits(_files(kept.rival)) for kept in there]
    return [
        kept
        for kept, own in zip(there, edits, strict=True)
        if not any(own < other for other in edits)
    ]


def _edited(rivals: Sequence[Fetched], chosen: Fetched, folder: Path) -> list[Kept]:
    """The likeliest, if over half of the edits that set it apart from the chosen one are there."""
    shared = _edits(_files(chosen))
    likeliest, most = [], 0.5
    for rival in rivals:
        if own := _edits(_files(rival)) - shared:
            with suppress(Refusal):
                there = own & (_edits(edits_since(_files(rival), folder)) - shared)
                if (part := there.total() / own.total()) > most:
                    likeliest, most = [Kept(rival, is_whole=False)], part
    return likeliest


def is_applied(fetched: Fetched, folder: Path) -> bool:
    """All of it. This blocks."""
    with suppress(Refusal), apply.plan(fetched.changes, folder) as plan:
        return not plan.files
    return False


def _files(fetched: Fetched) -> list[FileDiff]:
    return [file for change in fetched.shown for file in change.files]


def _edits(files: Sequence[FileDiff]) -> Counter[object]:
    """Line by line, since one agent may have done just a part of what another did to a file."""
    edits: Counter[object] = Counter()
    for file in files:
        lines = (line for hunk in file.hunks for line in hunk.lines if line.kind != " ")
        edits.update((file.path, line.kind, line.text, line.ending) for line in lines)
        if file.status != "modified" or file.old_mode != file.new_mode or file.binary:
            edits[file.old_path, file.new_path, file.new_mode, file.binary and file.new_id] += 1
    return edits


def lost_edits(rival: Fetched) -> str:
    return f"Some of those edits were in the change of {', '.join(rival.authors)} too."
