"""Other agents' changes for the same request, which whoever keeps one may have taken before."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from relay.actions import Action, call
from relay.errors import Refusal
from relay.proofs.keys import Keys
from relay.protocol.changes import ListChanges
from runner.changes import exchange
from runner.changes.applying import apply
from runner.changes.exchange import Fetched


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


def in_checkout(rivals: Sequence[Fetched], chosen: Fetched, folder: Path) -> list[Fetched]:
    """One for each agent at most. This blocks."""
    found: dict[str | None, Fetched] = {}
    for rival in rivals:
        adds = _edits(rival) - _edits(chosen)
        if adds and rival.asked.to not in found and is_applied(rival, folder):
            found[rival.asked.to] = rival
    return list(found.values())


def is_applied(fetched: Fetched, folder: Path) -> bool:
    """All of it. This blocks."""
    with suppress(Refusal), apply.plan(fetched.changes, folder) as plan:
        return not plan.files
    return False


def _edits(fetched: Fetched) -> Counter[object]:
    """Line by line, since one agent may have done just a part of what another did to a file."""
    edits: Counter[object] = Counter()
    for file in (file for change in fetched.shown for file in change.files):
        lines = (line for hunk in file.hunks for line in hunk.lines if line.kind != " ")
        edits.update((file.path, line.kind, line.text, line.ending) for line in lines)
        if file.status != "modified" or file.old_mode != file.new_mode or file.binary:
            edits[file.old_path, file.new_path, file.new_mode, file.binary and file.new_id] += 1
    return edits


def is_there(rival: Fetched) -> str:
    authors, seq = ", ".join(rival.authors), rival.asked.seq
    return f"The change of {authors} for the same request ({seq}) is in this checkout."


def lost_edits(rival: Fetched) -> str:
    return f"Some of those edits were in the change of {', '.join(rival.authors)} too."
