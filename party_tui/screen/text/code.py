"""Code blocks and diffs."""

from rich.segment import Segment
from textual.strip import Strip

from party_tui.markup.code import diff_tone, highlighted, is_diff
from party_tui.screen.text.ink import Ink
from party_tui.screen.text.lines import chop, clean, indent


def code_block(code: str, language: str, width: int, ink: Ink, *, highlights: bool) -> list[Strip]:
    code = clean(code)
    if is_diff(code, language):
        lines = [([Segment(line)], ink.tones[diff_tone(line)]) for line in code.split("\n")]
    else:
        language = language if highlights else ""
        segments = (Segment(*span) for span in ink.spans(highlighted(f"{code}\n", language)))
        lines = [(line, ink.plain) for line in Segment.split_lines(segments)]
    drawn = []
    for line, style in lines:
        rows = (each.extend_cell_length(width - 1) for each in chop(line, width - 2))
        edged = indent(rows, ("▏", ink.faint), ("…", ink.quiet))
        drawn += [each.apply_style(ink.block + style) for each in edged]
    return drawn
