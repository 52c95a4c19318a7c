"""The one table of commands, which the modules of `commands` fill.

Keys, slash commands, the palette, a message's menu, the footer, the help and the manual's
table of keys are all read from it.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from party_tui.screen.text.keys import key_name
from relay import names
from relay.errors import Refusal
from relay.protocol.model import Message
from relay.text import fold

# The first argument is the main screen, which stands on this table.
Handler = Callable[[Any, Any], Awaitable[None]]
H = TypeVar("H", bound=Handler)

_SLASH = re.compile(r"[/／]([\w-]+)(?:\s+(.*))?", re.DOTALL)


class Reserved(NamedTuple):
    """`who` may use a command on the messages that it `fits`, to tell anyone else who tries."""

    fits: Callable[[Message], object]
    who: str


@dataclass(frozen=True)
class Command:
    """Its handler is given the words typed after its name, with two exceptions.

    One that is not `slash` is given the key pressed. One that `applies` to some messages is
    given a message: the one numbered, else the selected one, else the newest that will do.

    A key with Ctrl or Alt works anywhere, and any other outside the composer, unless `only`
    lists the panes. `args` in brackets may be left out.
    """

    name: str
    summary: str
    group: str
    run: Handler
    keys: tuple[str, ...] = ()
    args: str = ""
    label: str = ""
    only: tuple[str, ...] = ()
    slash: bool = True
    writes: bool = True
    applies: Callable[[Any, Message], object] | None = None
    reserved: Reserved | None = None

    def refusal(self, message: Message) -> Refusal:
        """For a message that it does not apply to."""
        if self.reserved and self.reserved.fits(message):
            cause = f"Only {self.reserved.who} may /{self.name} #{message.seq}."
            return Refusal("forbidden", cause)
        cause = f"/{self.name} does not apply to #{message.seq}. Enter on it lists what does."
        return Refusal("usage", cause)

    @property
    def usage(self) -> str:
        return f"/{self.name} {'[SEQ]' if self.applies else self.args}".rstrip()

    @property
    def key_names(self) -> list[str]:
        return [key_name(key) for key in self.keys]


TABLE: dict[str, Command] = {}


def command(name: str, *keys: str, summary: str = "", **fields: Any) -> Callable[[H], H]:
    """The summary is the handler's docstring, and the group that of its module."""

    def add(run: H) -> H:
        group = (sys.modules[run.__module__].__doc__ or "").rstrip(".")
        words = summary or (run.__doc__ or "").rstrip(".")
        fields.setdefault("label", name)
        TABLE[name] = Command(name, words, group, run, keys, **fields)
        return run

    return add


def named(name: str) -> Command | None:
    return TABLE.get(fold(name))


def require(name: str) -> Command:
    if found := named(name):
        return found
    near = names.suggestion(name, (each.name for each in starting_with("")), "/")
    raise Refusal("usage", f"There is no /{name}.{near} To send this as text, start with //.")


def first_key(name: str) -> str:
    return TABLE[name].keys[0]


def split_slash(text: str) -> tuple[str, str] | None:
    """A slash command's name and what follows. A path such as /etc/hosts is just text."""
    match = _SLASH.fullmatch(text)
    return (match[1], (match[2] or "").strip()) if match else None


def starting_with(typed: str) -> list[Command]:
    start = fold(typed)
    found = (each for each in TABLE.values() if each.slash and each.name.startswith(start))
    return sorted(found, key=lambda each: each.name != start)


def for_key(key: str, pane: str) -> Command | None:
    typing = pane == "compose"
    # Esc and then a letter, if they arrive together, read as Alt and that letter.
    if key.startswith("alt+") and len(key) == 5:
        key, typing = key[-1], False
    bound = [each for each in TABLE.values() if key in each.keys]
    general = [each for each in bound if not each.only and (not typing or _is_chord(key))]
    return next(iter([each for each in bound if pane in each.only] or general), None)


def _is_chord(key: str) -> bool:
    return "+" in key or key in ("escape", "tab", "pageup", "pagedown")
