"""Code blocks and diffs."""

from __future__ import annotations

from functools import lru_cache
from typing import TYPE_CHECKING

from rich.segment import Segment
from rich.style import Style
from textual.strip import Strip

from party_tui.screen.text.ink import BOLD, ITALIC, Ink
from party_tui.screen.text.lines import Span, chop, clean, indent

if TYPE_CHECKING:
    from pygments.lexer import Lexer


def code_block(code: str, language: str, width: int, ink: Ink, *, highlights: bool) -> list[Strip]:
    code = clean(code)
    if language in ("diff", "patch") or code.startswith(("diff --git ", "--- a/", "@@ -")):
        lines = [([Segment(line)], _diff_style(line, ink)) for line in code.split("\n")]
    else:
        language = language if highlights else ""
        segments = (Segment(*span) for span in _highlighted(f"{code}\n", language, ink))
        lines = [(line, ink.plain) for line in Segment.split_lines(segments)]
    drawn = []
    for line, style in lines:
        rows = (each.extend_cell_length(width - 1) for each in chop(line, width - 2))
        edged = indent(rows, ("▏", ink.faint), ("…", ink.quiet))
        drawn += [each.apply_style(ink.block + style) for each in edged]
    return drawn


def _diff_style(line: str, ink: Ink) -> Style:
    if line.startswith(("+++ ", "--- ", "diff ")):
        return BOLD
    return {"+": ink.added, "-": ink.removed, "@": ink.info}.get(line[:1], ink.plain)


def _highlighted(code: str, language: str, ink: Ink) -> list[Span]:
    lexer = _lexer(language) if language else None
    if not lexer:
        return [(code, ink.plain)]
    styles = {
        ("Comment",): ink.muted + ITALIC,
        ("Keyword",): ink.primary,
        ("Operator", "Word"): ink.primary,
        ("Literal", "String"): ink.good,
        ("Literal", "Number"): ink.warn,
        ("Name", "Function"): ink.info,
        ("Name", "Class"): ink.info,
        ("Name", "Tag"): ink.info,
        ("Name", "Builtin"): ink.accent,
        ("Name", "Decorator"): ink.accent,
        ("Generic", "Error"): ink.bad,
    }
    return [
        (text, styles.get(kind[:2]) or styles.get(kind[:1], ink.plain))
        for kind, text in lexer.get_tokens(code)
    ]


@lru_cache(64)
def _lexer(language: str) -> Lexer | None:
    from pygments.lexers import get_lexer_by_name

    if language not in _languages():
        return None
    return get_lexer_by_name(language, stripnl=False, ensurenl=False)


@lru_cache(1)
def _languages() -> set[str]:
    # Asking Pygments for a name that it lacks makes it search every installed package.
    from pygments.lexers import get_all_lexers

    return {alias for _, aliases, *_ in get_all_lexers(plugins=False) for alias in aliases}
