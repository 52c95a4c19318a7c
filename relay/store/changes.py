"""One turn's change to a repository."""

from __future__ import annotations

from relay.store.rows import Row


class ChangeRow(Row, kw_only=True):
    table = "changes"
    delivery: int
    fence: int
    thread: int
    file: int | None  # none if there was no room for the patch
    sealed: bool
    # What it adds to its delivery's counts: less than nothing, if it undoes an earlier turn.
    files: int
    added: int
    removed: int
    fingerprints: str  # of its paths: numbers and commas
