"""A change made where files end their lines otherwise, as when one side has `core.autocrlf`."""

from collections import defaultdict
from collections.abc import Sequence

from runner.changes.applying.merge import Files, Merged, Step, merge
from runner.changes.git import Entry, Scratch

_OTHER = {b"\n": b"\r\n", b"\r\n": b"\n"}


def merge_across(scratch: Scratch, files: Files, patches: Sequence[Step], reverse: bool) -> Merged:
    """As `merge`. A file whose lines all end otherwise than the change's keeps its own ends."""
    merged = merge(scratch, files, patches, reverse=reverse)
    if not merged.conflicts:
        return merged
    ours: dict[bytes, bytes] = {}
    converted, contents = dict(files), scratch.contents({id for _, id in files.values()})
    for path, theirs in _ends_in(patches).items():
        if path in files and _all_end_in(contents[files[path][1]], _OTHER[theirs]):
            ours[path] = _OTHER[theirs]
            converted[path] = _with_ends(scratch, files[path], theirs)
    if not ours:
        return merged
    for file in (file for one in patches for file in one if file.status == "renamed"):
        if known := file.paths & ours.keys():
            ours |= dict.fromkeys(file.paths, ours[known.pop()])
    merged = merge(scratch, converted, patches, reverse=reverse)
    for path in ours.keys() & merged.files.keys():
        merged.files[path] = _with_ends(scratch, merged.files[path], ours[path])
    return merged


def ending_like(ours: bytes, content: bytes) -> bytes:
    """With the line ends of `ours`, if all of its own are of the other kind."""
    for end, other in _OTHER.items():
        if _all_end_in(ours, end) and _all_end_in(content, other):
            return content.replace(other, end)
    return content


def _ends_in(patches: Sequence[Step]) -> dict[bytes, bytes]:
    """Of the files whose lines all end alike, which a change of line ends does not."""
    found: dict[bytes, set[str]] = defaultdict(set)
    for file in (file for one in patches for file in one):
        for path in file.paths:
            found[path] |= {line.ending for hunk in file.hunks for line in hunk.lines} - {""}
    return {path: ends.pop().encode() for path, ends in found.items() if len(ends) == 1}


def _all_end_in(content: bytes, end: bytes) -> bool:
    lines = content.count(b"\n")
    return lines > 0 and content.count(b"\r\n") == (lines if end == b"\r\n" else 0)


def _with_ends(scratch: Scratch, entry: Entry, end: bytes) -> Entry:
    mode, id = entry
    return mode, scratch.store(scratch.contents([id])[id].replace(_OTHER[end], end))
