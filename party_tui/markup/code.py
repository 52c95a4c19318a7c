"""Code, cut into stretches that each have a tone. A face gives the tones their colours."""

from __future__ import annotations

from functools import lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pygments.lexer import Lexer

_TONES: dict[tuple[str, ...], str] = {
    ("Comment",): "comment",
    ("Keyword",): "primary",
    ("Operator", "Word"): "primary",
    ("Literal", "String"): "good",
    ("Literal", "Number"): "warn",
    ("Name", "Function"): "info",
    ("Name", "Class"): "info",
    ("Name", "Tag"): "info",
    ("Name", "Builtin"): "accent",
    ("Name", "Decorator"): "accent",
    ("Generic", "Error"): "bad",
}


def highlighted(code: str, language: str) -> list[tuple[str, str]]:
    """Its text and tones. Some lexers are slow on long input, so pass it in parts."""
    if not (lexer := language and _lexer(language)):
        return [(code, "plain")]
    return [
        (text, _TONES.get(kind[:2]) or _TONES.get(kind[:1], "plain"))
        for kind, text in lexer.get_tokens(code)
    ]


def is_diff(code: str, language: str) -> bool:
    return language in ("diff", "patch") or code.startswith(("diff --git ", "--- a/", "@@ -"))


def diff_tone(line: str) -> str:
    if line.startswith(("+++ ", "--- ", "diff ")):
        return "strong"
    return {"+": "added", "-": "removed", "@": "info"}.get(line[:1], "plain")


def exact(text: str) -> str:
    """For what someone is asked to approve: invisible characters are spelled out, not dropped."""
    return "".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in text)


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
