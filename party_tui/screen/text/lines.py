"""Fitting styled text into cells. Nothing here is ever read as markup."""

import re
from collections.abc import Iterable, Sequence

from rich.cells import cell_len, chop_cells
from rich.segment import Segment
from rich.style import Style
from textual.strip import Strip

from relay.text import printable

Span = tuple[str, Style]

BLANK = Strip([], 0)
# A line may break at a space, or before any character of a script that has no spaces.
_WIDE = "\u2e80-\u9fff\uf900-\ufaff\uff00-\uff60"
_WORD = re.compile(rf"\n| +|[{_WIDE}][、。，．！？：；）」』]*|[^ \n{_WIDE}]+")
_LONGEST_ROW = 1000


def clean(text: str) -> str:
    return printable(text).replace("\t", "    ").replace("\u2028", "\n").replace("\u2029", "\n")


def row(spans: Iterable[Span], width: int, right: Sequence[Span] = ()) -> Strip:
    """One line, cut with an ellipsis. `right` sits at its far end."""
    end = _strip(right) if right else BLANK
    line = _strip(spans)
    room = max(width - end.cell_length - bool(right), 1)
    if line.cell_length > room:
        line = line.crop(0, room - 1)
        last = next(reversed(line), Segment(""))
        line = Strip([*line, Segment("…", last.style)], room)
    if not right:
        return line
    return Strip.join([line.extend_cell_length(width - end.cell_length), end])


def _strip(spans: Iterable[Span]) -> Strip:
    return Strip(
        Segment(clean(text[:_LONGEST_ROW]).replace("\n", " "), style) for text, style in spans
    )


def wrap(spans: Iterable[Span], width: int) -> list[Strip]:
    """Lines of at most `width` cells, in time linear in the text."""
    width = max(width, 2)
    lines: list[list[Segment]] = [[]]
    used = 0
    for text, style in spans:
        run = ""
        for word in _WORD.findall(clean(text)):
            size = len(word) if word.isascii() else cell_len(word)
            if word != "\n" and used + size <= width:
                run, used = run + word, used + size
                continue
            for piece in [""] if word[0] in " \n" else chop_cells(word, width):
                if used or not piece:
                    lines[-1].append(Segment(run, style))
                    lines.append([])
                run, used = piece, cell_len(piece)
        lines[-1].append(Segment(run, style))
    return [Strip(line) for line in lines]


def chop(line: Iterable[Segment], width: int) -> list[Strip]:
    """One line of code in rows, broken after a space near the edge. Nothing is dropped."""
    whole, width = Strip(line), max(width, 2)
    if whole.cell_length <= width:
        return [whole]
    text, at, cuts = whole.text, 0, [0]
    while at < len(text):
        head = chop_cells(text[at : at + 4 * width], width)[0]
        if at + len(head) < len(text):
            head = head[: head.rfind(" ", len(head) * 2 // 3) + 1] or head
        at += len(head)
        cuts.append(cuts[-1] + cell_len(head))
    return [Strip(each) for each in Segment.divide(whole, cuts[1:])]


def indent(lines: Iterable[Strip], first: Span, rest: Span | None = None) -> list[Strip]:
    """Put `first` before the first line, and `rest` (by default as many spaces) before others."""
    head = Segment(*first)
    hang = Segment(*rest) if rest else Segment(" " * head.cell_length)
    return [Strip([hang if index else head, *line]) for index, line in enumerate(lines)]


def inset(lines: Iterable[Strip], cells: int = 1) -> list[Strip]:
    return indent(lines, (" " * cells, Style()))


def band(span: Span, width: int) -> list[Strip]:
    """A few lines of text on a ground of their own, from edge to edge."""
    margin = " ", span[1]
    lines = indent(wrap([span], width - 2)[:6], margin, margin)
    return [line.extend_cell_length(width, span[1]) for line in lines]


def joined(parts: Iterable[Span], between: Span) -> list[Span]:
    return [span for part in parts if part[0] for span in (between, part)][1:]


def rule(label: str, width: int, line: Style, words: Style) -> Strip:
    label = f" {label} "
    side = max(width - cell_len(label), 2)
    return row([("─" * (side // 2), line), (label, words), ("─" * -(-side // 2), line)], width)


def cells(spans: Iterable[Span]) -> int:
    return sum(cell_len(text) for text, _ in spans)


def padded(text: str, width: int) -> str:
    """Exactly `width` cells."""
    return row([(text, Style())], width).extend_cell_length(width).text
