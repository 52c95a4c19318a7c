"""A turn's steps."""

from functools import lru_cache

from textual.strip import Strip

from party_tui.screen.text.code import code_block
from party_tui.screen.text.ink import BOLD, ITALIC, Ink
from party_tui.screen.text.lines import Span, indent, inset, row, rule, wrap
from party_tui.screen.text.prose import Piece, Prose, pieces
from party_tui.screen.text.status import Status
from relay import wording
from relay.steps.format import Todo
from relay.steps.transcript import Entry
from relay.text import one_line

_SHELLS = ("Bash", "Shell")
_ROOMY = 60


def brief(entry: Entry, status: Status, width: int, *, is_live: bool = True) -> Strip:
    """One line. A call of a turn that is no longer live never got its result."""
    ink = status.ink
    if entry.kind == "steer":
        return row([("» ", ink.accent), (entry.headline, ink.accent)], width)
    if entry.kind != "tool":
        return row([("  ", ink.plain), (entry.headline, ink.muted + ITALIC)], width)
    seconds = entry.seconds
    if entry.output is not None:
        sign = ("✗ ", ink.bad) if entry.failed else ("✓ ", ink.good)
    elif is_live:
        sign, seconds = ("► ", ink.info), int(max(status.now - entry.at, 0)) or None
    else:
        sign = "· ", ink.muted
    spans = [("  " * entry.nested, ink.plain), sign, (entry.tool, ink.info)]
    spans.append((f" {one_line(entry.text, 200)}", ink.plain))
    if width >= _ROOMY and (result := _result(entry)):
        spans = [
            *_spans(row(spans, width * 3 // 5)),
            (f"  {result}", ink.bad if entry.failed else ink.muted),
        ]
    return row(spans, width, [] if seconds is None else [(wording.span(seconds), ink.quiet)])


def _spans(line: Strip) -> list[Span]:
    return [(each.text, each.style) for each in line if each.style is not None]


def _result(entry: Entry) -> str:
    """A command sums up in its last line. The last line of a file says nothing."""
    lines = (entry.output or "").strip().count("\n") + 1
    return (
        entry.outcome if lines == 1 or entry.failed or entry.tool in _SHELLS else f"{lines:,} lines"
    )


def in_full(entry: Entry, status: Status, prose: Prose, width: int) -> list[Strip]:
    """Anything but a call."""
    ink = status.ink
    match entry.kind:
        case "text":
            return [line for piece in pieces(entry.text) for line in _drawn(piece, prose, width)]
        case "steer":
            said = [status.name(entry.sender), (f" {entry.text}", ink.accent)]
            return indent(wrap(said, width - 2), ("» ", ink.accent + BOLD))
        case "turn" | "gap":
            return [rule(entry.headline, width, ink.faint, ink.muted)]
    return wrap([(entry.text, ink.plain)], width)


@lru_cache(128)
def _drawn(piece: Piece, prose: Prose, width: int) -> list[Strip]:
    """A passage that grows has only its last piece drawn anew."""
    return prose.lines(piece, width)


@lru_cache(32)
def details(call: str, output: str | None, ink: Ink, width: int) -> list[Strip]:
    """What a folded call leaves out."""
    lines = wrap([(call, ink.muted)], width - 2) if call else []
    if output and output.strip():
        lines += code_block(output.strip("\n"), "", width - 2, ink, highlights=False)
    elif output is not None:
        lines += wrap([("It printed nothing.", ink.muted + ITALIC)], width - 2)
    return inset(lines, 2)


def todo(item: Todo, ink: Ink, width: int) -> list[Strip]:
    sign, style = {
        "completed": (("✓ ", ink.good), ink.muted),
        "in_progress": (("► ", ink.info), BOLD),
    }.get(item.state, (("○ ", ink.muted), ink.plain))
    return indent(wrap([(one_line(item.text, 200), style)], width - 2), sign)
