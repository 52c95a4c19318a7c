"""Results to stdout and everything else to stderr, with users' text kept harmless."""

from __future__ import annotations

import os
import re
import sys
from argparse import Namespace
from collections.abc import Callable, Iterable
from typing import Any, Self
from unicodedata import combining, east_asian_width

import msgspec

from relay.errors import NextStep, Refusal
from relay.text import encodable, one_line, printable

BROKEN_PIPE = 141  # the status of a program that SIGPIPE has ended

# Words for a reply: a function, or a format in which `{0}` is the reply and names are arguments.
Wording = Callable[[Any], str] | str


def say(text: str) -> None:
    """A result for people."""
    print(printable(text))


def note(text: str) -> None:
    """A remark or a hint, which a script that reads the result does not get."""
    sys.stdout.flush()
    print(printable(text), file=sys.stderr, flush=True)


def advise(args: Namespace, text: str, step: NextStep | None = None) -> None:
    """A hint for people, and then the next step."""
    if not args.json:
        from party_tui.cli.framework import advice

        note(f"{text} {advice.sentence(step, args)}".strip())


def advise_after_text(args: Namespace, step: NextStep | None) -> None:
    """Set apart from the message above it, for an agent that reads both streams as one."""
    if step and not args.json:
        note("")
        advise(args, "", step)


def command(args: Namespace, words: str) -> str:
    """For a hint of the CLI's own: `party WORDS`, with the typed -c and --as."""
    import shlex

    typed = {"-c": getattr(args, "channel", ""), "--as": getattr(args, "as_name", "")}
    options = (f" {option} {shlex.quote(value)}" for option, value in typed.items() if value)
    return f"`party {words}{''.join(options)}`"


def as_json(value: object) -> str:
    """One line that decodes to exactly `value`, and that a terminal can only display."""
    line = msgspec.json.encode(value).decode()
    if line.isprintable():
        return line
    # JSON itself escapes only the C0 controls.
    unsafe = "[\x7f-\x9f\u2028-\u202e\u2066-\u2069]"
    return re.sub(unsafe, lambda found: f"\\u{ord(found[0]):04x}", line)


def emit(value: object) -> None:
    """A result for programs."""
    print(as_json(value))


def report(args: Namespace, reply: Any, show: Wording, empty: str = "") -> None:
    """Print a reply as JSON or in words. `empty` is the hint for when there is nothing to show."""
    if empty and not reply:
        advise(args, empty)
    elif args.json:
        for one in reply if isinstance(reply, list) else [reply]:
            emit({"ok": True} if one is None else one)
    else:
        say(show.format(reply, **vars(args)) if isinstance(show, str) else show(reply))


def each(words: Callable[[Any], str]) -> Callable[[Iterable[Any]], str]:
    return lambda items: "\n".join(map(words, items))


def complain(refusal: Refusal, *, json: bool) -> None:
    from party_tui.cli.framework import advice

    message = encodable(advice.explain(refusal))
    error: dict[str, object] = {"error": refusal.code, "message": message}
    error |= {"cause": encodable(refusal.message), "next": refusal.next}
    line = as_json(error) if json else f"party: {message}"
    print(printable(line), file=sys.stderr, flush=True)


def columns(rows: Iterable[Iterable[object]]) -> str:
    """Rows of cells, lined up. A cell stays on its line, and a column with nothing in it goes."""
    cells = [[one_line(str(cell or ""), 400) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join(
            cell + " " * (width - _width(cell))
            for cell, width in zip(row, widths, strict=True)
            if width
        ).rstrip()
        for row in cells
    )


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(2 if east_asian_width(c) in "WF" else 0 if combining(c) else 1 for c in text)


class StatusLine:
    """One line on a terminal's stderr that is redrawn in place, and gone afterwards."""

    def __init__(self) -> None:
        self.visible = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        self._shown = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc: object) -> None:
        if self._shown:
            self.show("")

    def show(self, text: str) -> None:
        if self.visible:
            self._shown = True
            # Wrapping is off meanwhile, since a carriage return goes back one row only.
            sys.stderr.write(f"\r\x1b[?7l{one_line(text, 400)}\x1b[K\x1b[?7h")
            sys.stderr.flush()
