"""Code, cut into stretches that each have a tone. A face gives the tones their colours."""

from __future__ import annotations

from collections.abc import Iterator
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


def highlighted(code: str, language: str) -> Iterator[tuple[str, str]]:
    """Its text and tones, read as far as asked for. Some lexers are slow on long input."""
    if not (lexer := language and _lexer(language)):
        yield code, "plain"
        return
    for kind, text in lexer.get_tokens(code):
        yield text, _TONES.get(kind[:2]) or _TONES.get(kind[:1], "plain")


def is_diff(code: str, language: str) -> bool:
    return language in ("diff", "patch") or code.startswith(("diff --git ", "--- a/", "@@ -"))


def diff_tone(line: str) -> str:
    if line.startswith(("+++ ", "--- ", "diff ")):
        return "strong"
    return {"+": "added", "-": "removed", "@": "info"}.get(line[:1], "plain")


def exact(text: str) -> str:
    """For what someone is asked to approve: invisible characters are spelled out, not dropped."""
    return "".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in text)


def language_of(path: str) -> str:
    """Empty if its name does not tell."""
    name = path.rpartition("/")[2]
    ending, (languages, patterns) = name.rpartition(".")[2].lower(), _known()
    if name in patterns:
        return patterns[name]
    if f"*.{ending}" not in patterns:
        return ""
    return ending if ending in languages else patterns[f"*.{ending}"]


@lru_cache(64)
def _lexer(language: str) -> Lexer | None:
    from pygments.lexers import get_lexer_by_name

    if language not in _known()[0]:
        return None
    return get_lexer_by_name(language, stripnl=False, ensurenl=False)


@lru_cache(1)
def _known() -> tuple[set[str], dict[str, str]]:
    """Asking Pygments for a name that it lacks makes it search every installed package."""
    from pygments.lexers import get_all_lexers

    lexers = [(names, files) for _, names, files, _ in get_all_lexers(plugins=False) if names]
    patterns = {pattern: names[0] for names, files in reversed(lexers) for pattern in files}
    return {name for names, _ in lexers for name in names}, patterns
