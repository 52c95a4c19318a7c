"""A change as rows to show, each coloured only when it comes into view."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from party_tui.markup.code import highlighted, language_of
from runner.changes.compare import changed_words, side_by_side
from runner.changes.patch import FileDiff, Hunk, Line

Tokens = list[tuple[str, str]]

_LONGEST_COLOURED = 400
# A line is read in the context of those above it, unless that means reading this many first.
_MOST_READ_AHEAD = 120
_MOST_IN_CONTEXT = 2000
_changed_words = lru_cache(8)(changed_words)  # asked once for each of a pair


class Part(NamedTuple):
    text: str
    tone: str
    changed: bool


class Row(NamedTuple):
    """A file's heading, a hunk's, or the one or two `lines` that stand in a row.

    `file` counts from 0. `pair` is the old and the new line that the row's lines belong to.
    """

    file: int
    hunk: Hunk | None = None
    lines: tuple[Line | None, ...] = ()
    pair: tuple[Line | None, Line | None] = (None, None)


class Diff:
    def __init__(self, files: Sequence[FileDiff]) -> None:
        self.files = files
        self._rows: dict[bool, list[Row]] = {}
        self._sides: dict[tuple[int, bool], _Side] = {}

    def rows(self, *, split: bool) -> list[Row]:
        """With `split`, old and new are side by side, in each file that has both."""
        if split not in self._rows:
            self._rows[split] = rows = []
            for index, file in enumerate(self.files):
                rows.append(Row(index))
                for hunk in file.hunks:
                    rows.append(Row(index, hunk))
                    if split and file.old_path and file.new_path:
                        rows += [Row(index, hunk, pair, pair) for pair in side_by_side(hunk)]
                    else:
                        pairs = {id(line): pair for pair in side_by_side(hunk) for line in pair}
                        rows += [Row(index, hunk, (line,), pairs[id(line)]) for line in hunk.lines]
        return self._rows[split]

    def parts(self, row: Row, line: Line) -> list[Part]:
        """One of the row's lines, cut wherever its colour or its changed words begin or end."""
        assert row.hunk
        is_old = line.kind == "-"
        if (key := (id(row.hunk), is_old)) not in self._sides:
            language = language_of(self.files[row.file].name)
            self._sides[key] = _Side(row.hunk, is_old, language)
        old, new = row.pair
        marks = _changed_words(old.text, new.text)[not is_old] if old and new and old != new else []
        return list(_cut(self._sides[key].tokens(line), marks))


class _Side:
    """A hunk's old or new text."""

    def __init__(self, hunk: Hunk, is_old: bool, language: str) -> None:
        self._language = language
        self._is_old = is_old
        self._start = hunk.old_start if is_old else hunk.new_start
        lines = (line.text for line in hunk.lines if line.kind != ("+" if is_old else "-"))
        short = (text * (len(text) <= _LONGEST_COLOURED) for text in lines)
        code = "".join(f"{text}\n" for text in islice(short, _MOST_IN_CONTEXT))
        self._unread = _by_line(highlighted(code, language))
        self._read: list[Tokens] = []

    def tokens(self, line: Line) -> Tokens:
        if len(line.text) > _LONGEST_COLOURED:
            return [(line.text, "plain")]
        index = ((line.old if self._is_old else line.new) or 0) - self._start
        if 0 < (missing := index + 1 - len(self._read)) <= _MOST_READ_AHEAD:
            self._read += islice(self._unread, missing)
        if index < len(self._read):
            found = self._read[index]
        else:
            found = next(_by_line(highlighted(f"{line.text}\n", self._language)), [])
        # What a reviewer reads never depends on a lexer giving all of it back.
        return found if "".join(text for text, _ in found) == line.text else [(line.text, "plain")]


def _by_line(tokens: Iterator[tuple[str, str]]) -> Iterator[Tokens]:
    line: Tokens = []
    for text, tone in tokens:
        *ended, rest = text.split("\n")
        for end in ended:
            yield [*line, (end, tone)]
            line = []
        line.append((rest, tone))


def _cut(tokens: Tokens, marks: list[tuple[int, int]]) -> Iterator[Part]:
    edges = sorted(edge for mark in marks for edge in mark)
    at = passed = 0
    for text, tone in tokens:
        while text:
            while passed < len(edges) and edges[passed] <= at:
                passed += 1
            size = min(edges[passed] - at, len(text)) if passed < len(edges) else len(text)
            yield Part(text[:size], tone, passed % 2 == 1)
            text, at = text[size:], at + size
