"""What users hand to a command: numbers, text, secrets and files, typed or piped."""

from __future__ import annotations

import sys
from argparse import ArgumentTypeError, Namespace
from collections.abc import Callable
from typing import BinaryIO

from msgspec import Struct

from party_tui.cli.framework.table import Argument, arg
from relay import limits
from relay.errors import Refusal
from relay.text import encodable, fold, one_line

LARGEST = 2**40 - 1
_LONGEST_WAIT = 10**8 - 10
_SECRET_BYTES = 4 * limits.KIB


def count(text: str) -> int:
    digits = fold(text).strip().removeprefix("#")
    if not digits.isdecimal() or len(digits) > 13 or int(digits) > LARGEST:
        raise ArgumentTypeError(f"'{one_line(text, 40)}' is not a whole number from 0 up")
    return int(digits)


def positive(text: str) -> int:
    if not (number := count(text)):
        raise ArgumentTypeError("it must be at least 1")
    return number


def count_or_off(text: str) -> int:
    return 0 if fold(text) == "off" else count(text)


def dollars(text: str) -> float:
    amount = float(fold(text).removeprefix("$"))
    if not 0 <= amount <= 10**6:
        raise ValueError(text)
    return amount


def seconds(text: str) -> float:
    """A number of seconds, or a length of time with its unit."""
    length: float | None
    try:
        length = float(text)
    except ValueError:
        from runner.due import duration

        length = duration(text)
    if length is None or not 0 <= length <= _LONGEST_WAIT:
        raise ArgumentTypeError(f"'{one_line(text, 40)}' is not a length of time like 90, 5m or 2h")
    return length


def due(text: str) -> float:
    from runner.due import parse

    return parse(text)


class Piped(Struct):
    """An argument of `-`. It is read once the others are known to be right."""

    read: Callable[[], str]


def file_text(name: str, limit: int) -> str:
    data = file_bytes(name, limit)
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise Refusal(
            "not_utf8",
            f"{_called(name)} is not UTF-8 text (line {line}). "
            "Save it as UTF-8, or convert it with iconv.",
        ) from None


def file_bytes(name: str, limit: int) -> bytes:
    try:
        with _stdin() if name == "-" else open(name, "rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise Refusal(
            "file", f"Cannot read {_called(name)}: {error.strerror}. Check the path."
        ) from None
    if len(data) > limit:
        from relay.wording import size

        raise Refusal(
            "too_large",
            f"{_called(name)} is over the limit of {size(limit)}. "
            + ("Send it as a file with --attach." if limit == limits.BODY else "Make it smaller."),
        )
    return data


def secret(typed: str) -> str:
    """A token, link or URL, without what pasting or an editor puts around it."""
    from relay.proofs import keys

    if typed == "-" and at_terminal():
        from getpass import getpass

        typed = getpass("Paste it (it is not shown): ")
    whole = file_text(typed, _SECRET_BYTES) if typed == "-" else encodable(typed)
    clean = whole.strip().strip("\ufeff\u200b\"'`<> ")
    words = clean.split()
    if len(words) == 2 and words[1].startswith(keys.PREFIX):
        return " ".join(words)
    if len(words) != 1:
        # The value stays out of the message, which may be logged.
        found = f"{len(words)} words" if clean else "nothing"
        raise Refusal("usage", f"Expected one token or link, and got {found}. Give only that.")
    return clean


def at_terminal() -> bool:
    return bool(sys.stdin and sys.stdin.isatty())


def says_yes() -> bool:
    """Reads the answer to a question that ended in [y/N]."""
    return fold(sys.stdin.readline()).strip() in ("y", "yes")


def read_piped(args: Namespace) -> None:
    for name, value in vars(args).items():
        if isinstance(value, Piped):
            setattr(args, name, value.read())


def _called(name: str) -> str:
    return "Standard input" if name == "-" else name


def _stdin() -> BinaryIO:
    global _stdin_taken
    if _stdin_taken:
        raise Refusal("usage", "Only one argument can be `-`. Put the other in a file.")
    _stdin_taken = True
    return open(0, "rb", closefd=False)


_stdin_taken = False


def text(name: str, help: str, limit: int = limits.BODY, **options: object) -> Argument:
    """A TEXT argument. A handler finds the text itself under `name`, also when it was piped."""

    def typed(value: str) -> str | Piped:
        return Piped(lambda: file_text("-", limit)) if value == "-" else encodable(value)

    options = {"metavar": "TEXT", **options}
    return arg(name, type=typed, help=f"{help}; - reads standard input", **options)


SEQ = arg("seq", metavar="SEQ", type=count, help="the message's number")
TO = arg("--to", metavar="NAME", help="only this recipient")
TIMEOUT = arg("--timeout", metavar="S", type=seconds, help="stop waiting after this long: 90, 5m")
ATTACH = arg("--attach", metavar="FILE", action="append", default=[], help="up to 25 MiB each")
DIFF = arg(
    "--diff",
    metavar="REV",
    nargs="?",
    const="",
    help="attach your uncommitted work in this checkout, or all since REV",
)
