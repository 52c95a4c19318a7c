"""What several edits to one file come to. It needs only the patches, and not the files."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from runner.changes import patch
from runner.changes.patch import EXECUTABLE, FILE, FileDiff

CONTEXT = 3
_MOST_COMPARED = 1_000_000  # pairs of lines: matching is quadratic
_NO_NEWLINE = b"\n\\ No newline at end of file\n"

Marked = tuple[bytes, bytes]  # a sign, and a line with its end


def net(files: Iterable[FileDiff]) -> list[FileDiff]:
    """Edits stay apart if the file is binary, or if someone else edited it between them."""
    runs: list[list[FileDiff]] = []
    latest: dict[bytes, list[FileDiff]] = {}
    for file in files:
        run = latest.get(file.old_path or file.path)
        takes_anothers_name = file.status == "renamed" and latest.get(file.path, run) is not run
        if run is None or takes_anothers_name or not _follows(run[-1], file):
            runs.append(run := [])
        run.append(file)
        latest |= dict.fromkeys(file.paths, run)
    return [file for run in runs for file in (_whole(run) if run[1:] else run)]


def _follows(first: FileDiff, then: FileDiff) -> bool:
    modes = {first.old_mode, first.new_mode, then.old_mode, then.new_mode}
    return (
        first.path == (then.old_path or then.path)
        and first.new_path == then.old_path
        and bool(first.new_id and first.new_id == then.old_id)
        and not (first.binary or then.binary or first.copied or then.copied)
        and modes <= {None, FILE, EXECUTABLE}
    )


def _whole(run: Sequence[FileDiff]) -> list[FileDiff]:
    first, last = run[0], run[-1]
    was = first.old_path, first.old_mode, first.old_id
    now = last.new_path, last.new_mode, last.new_id
    if was == now:
        return []
    body = b"".join(_encode(_composed(run)))
    file = FileDiff(was[0], now[0], was[1], now[1], was[2], now[2], body=body)
    if body:
        file.hunks = [patch.Hunk(0, 0, 0, 0, "", [])]  # so that its names are written
    return patch.parse(file.encode())


class _Edits:
    """The lines that a patch shows, in stretches, each with the count of lines above it."""

    def __init__(self, stretches: Iterable[tuple[int, int, list[Marked]]]) -> None:
        self.stretches = list(stretches)

    def by_line(self, sign: bytes) -> tuple[dict[int, Marked], dict[int, list[Marked]]]:
        """The lines of the side that has `sign`, and the other side's that stand before each."""
        own: dict[int, Marked] = {}
        other: dict[int, list[Marked]] = defaultdict(list)
        for old, new, lines in self.stretches:
            at = new if sign == b"+" else old
            for line in lines:
                if line[0] in (b" ", sign):
                    own[at], at = line, at + 1
                else:
                    other[at].append(line)
        return own, other


def _composed(run: Sequence[FileDiff]) -> _Edits:
    if len(run) == 1:
        return _Edits(_stretches(run[0]))
    middle = len(run) // 2
    return _Edits(_through(_composed(run[:middle]), _composed(run[middle:])))


def _stretches(file: FileDiff) -> Iterator[tuple[int, int, list[Marked]]]:
    """From its body, since a hunk's own lines are spelled for showing."""
    raw = (line for line in file.body.split(b"\n") if not line.startswith((b"@@", b"\\")))
    for hunk in file.hunks:
        lines = [
            (line.kind.encode(), next(raw)[1:] + b"\n" * bool(line.ending)) for line in hunk.lines
        ]
        yield hunk.old_start - bool(hunk.old_count), hunk.new_start - bool(hunk.new_count), lines


def _through(first: _Edits, then: _Edits) -> Iterator[tuple[int, int, list[Marked]]]:
    """Both speak of the file as it was between them, so its line numbers join them."""
    (made, removed), (found, added) = first.by_line(b"+"), then.by_line(b"-")
    stretch: tuple[int, int, list[Marked]] | None = None
    old_shift = new_shift = end = 0
    for at in sorted({*made, *removed, *found, *added}):
        if stretch is None or at != end:
            if stretch:
                yield stretch
            stretch = at + old_shift, at + new_shift, []
        stretch[2].extend([*removed.get(at, ()), *added.get(at, ())])
        is_new, is_gone = made.get(at, (b"",))[0] == b"+", found.get(at, (b"",))[0] == b"-"
        line = made.get(at) or found.get(at)
        if line and not (is_new and is_gone):
            stretch[2].append((b"+" if is_new else b"-" if is_gone else b" ", line[1]))
        old_shift += len(removed.get(at, ())) - is_new
        new_shift += len(added.get(at, ())) - is_gone
        end = at + bool(line)
    if stretch:
        yield stretch


def _encode(edits: _Edits) -> Iterator[bytes]:
    for old, new, stretch in edits.stretches:
        lines = list(_compared_anew(stretch))
        changed = (at for at, (sign, _) in enumerate(lines) if sign != b" ")
        near = {at + step for at in changed for step in range(-CONTEXT, CONTEXT + 1)}
        marked = [(at in near, line) for at, line in enumerate(lines)]
        for is_shown, group in groupby(marked, lambda one: one[0]):
            hunk = [line for _, line in group]
            olds, news = (sum(sign != other for sign, _ in hunk) for other in (b"+", b"-"))
            if is_shown:
                yield b"@@ -%d,%d +%d,%d @@\n" % (old + bool(olds), olds, new + bool(news), news)
                for sign, text in hunk:
                    yield sign + text + _NO_NEWLINE * (not text.endswith(b"\n"))
            old, new = old + olds, new + news


def _compared_anew(lines: list[Marked]) -> Iterator[Marked]:
    """A line that one edit removed and another put back has not changed."""
    from difflib import SequenceMatcher

    for is_context, group in groupby(lines, lambda line: line[0] == b" "):
        part = list(group)
        if is_context:
            yield from part
            continue
        old, new = ([text for sign, text in part if sign == side] for side in (b"-", b"+"))
        blocks = [(len(old), len(new), 0)]
        if len(old) * len(new) <= _MOST_COMPARED:
            blocks = list(SequenceMatcher(None, old, new).get_matching_blocks())
        left = right = 0
        for old_at, new_at, size in blocks:
            yield from ((b"-", text) for text in old[left:old_at])
            yield from ((b"+", text) for text in new[right:new_at])
            yield from ((b" ", text) for text in old[old_at : old_at + size])
            left, right = old_at + size, new_at + size
