"""Building HTML. A `str` is always text: only `Html` is markup."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache
from html import escape

import msgspec

from party_tui.state.phrases import Part
from relay.text import printable

_VOID = frozenset({"img", "input", "link", "meta"})


class Html(str):
    __slots__ = ()


# Text, a number, `Html`, or any iterable of those. Whatever is false is left out, so that
# `condition and tag(...)` reads well.
Child = object
Attribute = str | int | msgspec.Struct | None
Item = tuple[str, Html]  # a part of a region that is replaced by itself, with its key


def tag(spec: str, /, *children: Child, **attributes: Attribute) -> Html:
    """`spec` is the tag's name and its classes, as in "p.note.warn"."""
    name, opening = _opening(spec)
    for key, value in attributes.items():
        if value is not None and value is not False:
            opening += f" {key.rstrip('_').replace('_', '-')}{_value(value)}"
    return Html(f"{opening}>" if name in _VOID else f"{opening}>{join(children)}</{name}>")


def join(children: Child) -> Html:
    if isinstance(children, Html):
        return children
    if not children:
        return Html()
    if isinstance(children, str | int):
        return Html(escape(printable(str(children)), quote=False))
    assert isinstance(children, Iterable)
    return Html("".join(map(join, children)))


@lru_cache(64)
def icon(name: str) -> Html:
    return tag("svg.icon", tag("use", href=f"#i-{name}"), aria_hidden="true")


def toned(parts: Iterable[Part]) -> Html:
    return join(text if tone == "plain" else tag(f"span.{tone}", text) for text, tone in parts)


def empty(picture: str, title: str, text: Child, action: Child = None) -> Item:
    """What stands in for a list with nothing in it."""
    return "empty", tag("div.empty", icon(picture), tag("h2", title), tag("p", text), action)


@lru_cache(512)
def _opening(spec: str) -> tuple[str, str]:
    name, *classes = filter(None, spec.split("."))
    return name, f'<{name} class="{escape(" ".join(classes))}"' if classes else f"<{name}"


def _value(value: str | int | msgspec.Struct) -> str:
    if value is True:
        return ""
    if isinstance(value, msgspec.Struct):
        # JSON keeps every character, and so a command says exactly what it was made with.
        text = escape(msgspec.json.encode(value).decode(), quote=False).replace("'", "&#39;")
        return f"='{text}'"
    return f'="{escape(printable(str(value)))}"'
