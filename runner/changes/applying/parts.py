"""Work that was applied before it was finished. Its next version takes its place.

What undoes it is worked out from the files as they were written, never from what was sent. So a
change cannot remove the user's own lines by claiming that it once added them.
"""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from pathlib import Path

from runner import files as private
from runner.changes import patch
from runner.changes.applying import safety
from runner.changes.applying.detours import was_taken
from runner.changes.applying.line_ends import merge_across
from runner.changes.applying.merge import Files, Step
from runner.changes.change import Change
from runner.changes.git import Scratch

FOLDER = "party-parts"  # in git's folder


def outdated(scratch: Scratch, changes: Sequence[Change]) -> list[Step]:
    """What undoes each part that one of `changes` is another version of, newest first."""
    paths = [path for one in reversed(changes) for path in _kept(scratch, one, same=False)]
    undos: list[Step] = [patch.parse(path.read_bytes()) for path in paths]
    for undo in undos:  # a turn may have written there
        safety.check_files(undo, scratch.repository)
    return undos


def still_to_undo(scratch: Scratch, files: Files, undos: Sequence[Step]) -> list[Step]:
    """Without the edits that the user has undone by hand."""
    return [
        [
            edit
            for edit in undo
            if not was_taken(scratch, files, edit)
            or not merge_across(scratch, files, [[edit]], reverse=False).conflicts
        ]
        for undo in undos
    ]


def remember(scratch: Scratch, change: Change, undo: bytes) -> None:
    """`change` is in the checkout now, in place of any other version."""
    if undo and not _kept(scratch, change, same=True):
        private.replace(_path(scratch, change), undo)
    for path in _kept(scratch, change, same=False):
        path.unlink()


def _kept(scratch: Scratch, change: Change, *, same: bool) -> list[Path]:
    if not change.work:
        return []
    found = sorted(Path(scratch.repository.git_dir, FOLDER).glob(f"{_digest(change.work)}-*"))
    return [path for path in found if (path == _path(scratch, change)) == same]


def _path(scratch: Scratch, change: Change) -> Path:
    name = f"{_digest(change.work)}-{_digest(patch.encode(change.files))}.patch"
    return Path(scratch.repository.git_dir, FOLDER, name)


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]
