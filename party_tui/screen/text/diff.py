"""The rows of a change."""

from rich.segment import Segment
from textual.strip import Strip

from party_tui.markup.diff import Diff, Row
from party_tui.screen.text.ink import BOLD, ITALIC, Ink
from party_tui.screen.text.lines import Span, chop, row, wrap
from party_tui.screen.text.message import counts
from runner.changes.patch import FileDiff, Line

_LONGEST_SHOWN = 20_000
_BOTH_NUMBERS_FROM = 70


def file_sign(file: FileDiff, ink: Ink) -> Span:
    styles = {"added": ink.good, "deleted": ink.bad, "modified": ink.warn}
    return f"{file.status[0].upper()} ", styles.get(file.status, ink.info) + BOLD


def file_line(file: FileDiff, width: int, ink: Ink) -> Strip:
    """Its name comes first, since a long folder would crowd that out."""
    folder, _, name = file.name.rpartition("/")
    label = [file_sign(file, ink), (name, ink.plain), (folder and f" {folder}", ink.quiet)]
    return row(label, width, counts(file.added, file.removed, ink))


def draw_row(diff: Diff, at: Row, width: int, ink: Ink) -> list[Strip]:
    file = diff.files[at.file]
    if not at.hunk:
        return _heading(file, width, ink)
    if not at.lines:
        return [row([(at.hunk.header, ink.quiet)], width)]
    last = file.hunks[-1]
    digits = len(str(max(last.old_start + last.old_count, last.new_start + last.new_count, 10)))
    if len(at.lines) == 1 and (line := at.lines[0]):
        both = width >= _BOTH_NUMBERS_FROM and file.old_path and file.new_path
        numbers = [line.old, line.new] if both else [line.new or line.old]
        return _line(diff, at, line, _gutter(numbers, digits), width, ink)
    (old, new), half = at.lines, (width - 2) // 2
    sides = [
        _line(diff, at, old, _gutter([old.old], digits), half, ink) if old else [],
        _line(diff, at, new, _gutter([new.new], digits), half, ink) if new else [],
    ]
    height, bar = (
        max(map(len, sides)),
        Strip([Segment("│ " if width % 2 == 0 else " │ ", ink.faint)]),
    )
    for side, line in zip(sides, at.lines, strict=True):
        ground = ink.line_grounds.get(line.kind) if line else None
        side += [Strip([Segment(" " * half, ground)], half)] * (height - len(side))
    return [Strip.join([left, bar, right]) for left, right in zip(*sides, strict=True)]


def _heading(file: FileDiff, width: int, ink: Ink) -> list[Strip]:
    remarks = "".join(f" · {each}" for each in file.remarks)
    label = [(" ", ink.plain), file_sign(file, ink), (file.label, BOLD), (remarks, ink.warn)]
    right = row([*counts(file.added, file.removed, ink), (" ", ink.plain)], width)
    room = max(width - right.cell_length, 2)
    first, *rest = wrap(label, room - 1)
    lines = [Strip.join([first.extend_cell_length(room), right]), *rest]
    return [line.extend_cell_length(width).apply_style(ink.heading) for line in lines]


def _gutter(numbers: list[int | None], digits: int) -> str:
    return "".join(f"{number or '':>{digits}} " for number in numbers)


def _line(diff: Diff, at: Row, line: Line, gutter: str, width: int, ink: Ink) -> list[Strip]:
    ground = ink.line_grounds.get(line.kind, ink.plain)
    marked = ink.word_grounds.get(line.kind, ink.plain)
    code = [
        Segment(
            part.text[:_LONGEST_SHOWN].replace("\t", "    "),
            ink.tones[part.tone] + (marked if part.changed else ground),
        )
        for part in diff.parts(at, line)
    ]
    code = list(Segment.simplify(code))  # each segment costs the terminal an escape sequence
    if note := _unseen(at, line):
        code.append(Segment(f" {note}", ink.warn + ITALIC + ground))
    sign = {"+": ink.good, "-": ink.bad}.get(line.kind, ink.quiet) + ground
    first = Segment(gutter, ink.quiet + ground), Segment(f"{line.kind} ", sign)
    further = (Segment(f"{' ' * len(gutter)}… ", ink.quiet + ground),)
    return [
        Strip([*(further if index else first), *piece]).adjust_cell_length(width, ground)
        for index, piece in enumerate(chop(code, width - len(gutter) - 2))
    ]


def _unseen(at: Row, line: Line) -> str:
    """What differs, or is there, without showing."""
    old, new = at.pair
    if len(line.text) > _LONGEST_SHOWN:
        return f"and {len(line.text) - _LONGEST_SHOWN:,} more characters"
    if not line.ending:
        return "no newline at the end"
    return "CRLF" * bool(old and new and old.ending != new.ending and line.ending == "\r\n")
