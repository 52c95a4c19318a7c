"""Users' text: compared, cut and shown without surprises."""

import re
import unicodedata

_UNSAFE = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
_ESCAPE_SEQUENCE = r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\))"
# Normalizing takes quadratic time over a run of combining marks, which is no word of any script.
_LONGEST_RUN = 256
_RUN_OF_MARKS = r"((?:[^\w\0-\x7f]|[\uff9e\uff9f]){32})"


def fold(text: str) -> str:
    """The form in which names and search words are compared."""
    if text.isascii():
        return text.lower()
    if len(text) > _LONGEST_RUN:
        return "".join(map(_folded, re.split(_RUN_OF_MARKS, text)))
    return _folded(text)


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())


def printable(text: str) -> str:
    """Drop whatever could drive a terminal: escapes, controls and bidi overrides."""
    if text.replace("\n", "").isprintable():
        return text
    return re.sub(f"{_ESCAPE_SEQUENCE}|{_UNSAFE}", "", unix_lines(text))


def one_line(text: str, width: int = 120) -> str:
    """Printable, on one line, and at most `width` characters."""
    line = " ".join(printable(text[: width * 8]).split())
    return line if len(line) <= width else line[: width - 1] + "…"


def unix_lines(text: str) -> str:
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def encodable(text: str) -> str:
    """Replace the lone surrogates that argv and `json` can yield."""
    return text if text.isascii() else re.sub("[\ud800-\udfff]", "\ufffd", text)


def clip(text: str, size: int) -> str:
    """At most `size` bytes of UTF-8, cut between characters."""
    return text[:size].encode()[:size].decode(errors="ignore")
