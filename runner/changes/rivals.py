"""Other agents' changes for the same request, which whoever keeps one may have taken before."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from relay.actions import Action, call
from relay.errors import Refusal
from relay.proofs.keys import Keys
from relay.protocol.changes import ListChanges
from runner.changes import apply, exchange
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
    kept = [file for change in chosen.shown for file in change.files]
    found: dict[str | None, Fetched] = {}
    for rival in rivals:
        adds = any(file not in kept for change in rival.shown for file in change.files)
        if adds and rival.asked.to not in found:
            with suppress(Refusal), apply.plan(rival.changes, folder) as plan:
                if not plan.files:
                    found[rival.asked.to] = rival
    return list(found.values())


def is_there(rival: Fetched) -> str:
    authors, seq = ", ".join(rival.authors), rival.asked.seq
    return f"The change of {authors} for the same request ({seq}) is in this checkout."
