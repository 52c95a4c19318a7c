"""Keys: how the table spells them, and how they are shown."""

from functools import lru_cache

from rich.style import Style
from textual import events

from party_tui.screen.text.ink import Ink
from party_tui.screen.text.lines import Span

_KEY_NAMES = {
    "escape": "Esc",
    "pageup": "PgUp",
    "pagedown": "PgDn",
    "up": "↑",
    "down": "↓",
    "right": "→",
}


@lru_cache(256)
def button(key: str) -> Style:
    """Makes a click on the text that has it the same as pressing `key`."""
    return Style(meta={"key": key})


def types_text(event: events.Key) -> bool:
    """Unlike `is_printable`, true of wide spaces, joiners and characters newer than Python."""
    return bool(event.character and event.character >= " " and event.character != "\x7f")


def pressed(event: events.Key) -> str:
    """A key as the table spells it: the character itself, if it types one."""
    if not (event.character and event.is_printable) or event.key == "space":
        return event.key
    return f"alt+{event.character}" if event.key.startswith("alt+") else event.character


def key_name(key: str) -> str:
    if len(key) == 1:
        return key
    return "+".join(_KEY_NAMES.get(part, part.capitalize()) for part in key.split("+"))


def underlined(name: str, key: str, style: Style) -> list[Span]:
    """A pane's name, with the letter that goes to it underlined."""
    label, at = name.capitalize(), name.index(key)
    marked = style + Style(underline=True)
    return [(label[:at], style), (label[at], marked), (label[at + 1 :], style)]


def key_hint(key: str, label: str, ink: Ink) -> list[Span]:
    return [(key_name(key), ink.key + button(key)), (f" {label}", ink.muted + button(key))]
