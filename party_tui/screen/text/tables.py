"""A table of a message, fitted to the width."""

from rich.segment import Segment
from textual.strip import Strip

from party_tui.screen.text.ink import Ink
from party_tui.screen.text.lines import BLANK, Span, cells, wrap

Grid = list[list[list[Span]]]

_NARROWEST_COLUMN = 6


def table(grid: Grid, to_right: tuple[bool, ...], width: int, ink: Ink) -> list[Strip]:
    wanted = [max(2, *map(cells, column)) for column in zip(*grid, strict=True)]
    widths = _share(wanted, width - 3 * (len(wanted) - 1))
    if any(got < min(want, _NARROWEST_COLUMN) for got, want in zip(widths, wanted, strict=True)):
        return _records(grid, width, ink)
    bar = Strip([Segment(" │ ", ink.faint)])
    lines: list[Strip] = []
    for row in grid:
        wrapped = [wrap(cell, size) for cell, size in zip(row, widths, strict=True)]
        for y in range(max(map(len, wrapped))):
            parts = []
            for cell, size, right in zip(wrapped, widths, to_right, strict=True):
                text = cell[y] if y < len(cell) else BLANK
                gap = Strip.blank(size - text.cell_length)
                parts += [bar, gap, text] if right else [bar, text, gap]
            lines.append(Strip.join(parts[1:]))
        if row is grid[0]:
            lines.append(Strip([Segment("─┼─".join("─" * size for size in widths), ink.faint)]))
    return lines


def _share(wanted: list[int], room: int) -> list[int]:
    """Narrow columns get what they want, and wide ones split the rest."""
    widths = [0] * len(wanted)
    for done, index in enumerate(sorted(range(len(wanted)), key=wanted.__getitem__)):
        widths[index] = min(wanted[index], room // (len(wanted) - done))
        room -= widths[index]
    return widths


def _records(grid: Grid, width: int, ink: Ink) -> list[Strip]:
    """A table too wide for the screen, as one list of fields for each row."""
    headings, *rows = grid
    lines: list[Strip] = []
    for row in rows:
        for heading, cell in zip(headings, row, strict=True):
            lines += wrap([*heading, (": ", ink.muted), *cell], width)
        lines.append(BLANK)
    return lines[:-1]
