"""Work that was applied before it was finished. Its next version takes its place.

What undoes it is worked out from the files as they were written, never from what was sent. So a
change cannot remove the user's own lines by claiming that it once added them. It is kept for good,
since the part may be on another branch too.
"""

from __future__ import annotations

import hashlib
from collections.abc import Container, Sequence
from pathlib import Path

from runner import files as private
from runner.changes import patch
from runner.changes.applying import safety
from runner.changes.applying.detours import was_taken
from runner.changes.applying.line_ends import merge_across
from runner.changes.applying.merge import Files, Step
from runner.changes.change import Change
from runner.changes.git import Scratch
from runner.changes.patch import FileDiff, visible

FOLDER = "party-parts"  # in git's folder


def remember(scratch: Scratch, change: Change, undo: bytes) -> None:
    if undo and not (path := _path(scratch, change)).exists():
        private.replace(path, undo)


def undos(scratch: Scratch, change: Change) -> list[Step]:
    """One for each other version of it that was applied, the latest first."""
    if not (change.work and (kept := set(_folder(scratch).glob(f"{_digest(change.work)}-*")))):
        return []
    paths = sorted(kept - {_path(scratch, change)}, key=lambda one: -one.stat().st_mtime)
    found: list[Step] = [patch.parse(path.read_bytes()) for path in paths]
    for undo in found:  # a turn may have written there
        safety.check_files(undo, scratch.repository)
    return found


def still_to_undo(
    scratch: Scratch, files: Files, versions: Sequence[Step], patches: Sequence[Step]
) -> Step:
    """Of the version that is there, without the edits that the user has undone by hand."""
    unedited = {(file.old_path, file.old_id) for step in patches for file in step}
    edited: list[Step] = []
    for undo in versions:
        without = merge_across(scratch, files, [undo], reverse=False)
        if without.conflicts:
            edited.append(undo)
        elif without.files != files:
            return undo
    return [
        edit
        for undo in edited[:1]
        for edit in undo
        if not merge_across(scratch, files, [[edit]], reverse=False).conflicts
        or _has_traces(scratch, files, edit, unedited)
    ]


def _has_traces(
    scratch: Scratch, files: Files, undo: FileDiff, unedited: Container[object]
) -> bool:
    """Whether a file that cannot be undone has some of the part, rather than none."""
    path = undo.old_path or undo.path
    if was_taken(scratch, files, undo) or path not in files:
        return False
    if (path, id := files[path][1]) in unedited:
        return False
    added = {line.text for hunk in undo.hunks for line in hunk.lines if line.kind == "-"}
    return not added or not added.isdisjoint(map(visible, scratch.contents([id])[id].splitlines()))


def _folder(scratch: Scratch) -> Path:
    return Path(scratch.repository.common_dir, FOLDER)


def _path(scratch: Scratch, change: Change) -> Path:
    return _folder(scratch) / f"{_digest(change.work)}-{_digest(patch.encode(change.files))}.patch"


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]
