"""Which lines of a hunk stand side by side, and which of their words differ."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import accumulate, groupby, zip_longest

from runner.changes.patch import Hunk, Line

Span = tuple[int, int]

LONGEST_COMPARED = 500  # matching is quadratic
LEAST_ALIKE = 0.4
_WORD = re.compile(r"\w+|\s+|.")


def side_by_side(hunk: Hunk) -> Iterator[tuple[Line | None, Line | None]]:
    """Rows of the old line and the new one. A line of context is both."""
    for unchanged, group in groupby(hunk.lines, lambda line: line.kind == " "):
        lines = list(group)
        if unchanged:
            yield from zip(lines, lines, strict=True)
        else:
            removed = (line for line in lines if line.kind == "-")
            yield from zip_longest(removed, (line for line in lines if line.kind == "+"))


def changed_words(old: str, new: str) -> tuple[list[Span], list[Span]]:
    """Where each line differs from the other. Lines with little in common have no marks."""
    if max(len(old), len(new)) > LONGEST_COMPARED:
        return [], []
    before, after = _WORD.findall(old), _WORD.findall(new)
    matcher = SequenceMatcher(None, before, after, autojunk=False)
    if matcher.ratio() < LEAST_ALIKE:
        return [], []
    left, right = ([0, *accumulate(map(len, words))] for words in (before, after))
    edits = [edit[1:] for edit in matcher.get_opcodes() if edit[0] != "equal"]
    return (
        [(left[start], left[end]) for start, end, _, _ in edits if start < end],
        [(right[start], right[end]) for _, _, start, end in edits if start < end],
    )
