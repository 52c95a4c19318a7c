"""Telling a paste from keys, so that its line ends never press Enter."""

import re

_START, _END = "\x1b[200~", "\x1b[201~"
_BRACKETED = re.compile(rf"{re.escape(_START)}(.*?){re.escape(_END)}", re.DOTALL)
# A terminal or multiplexer with extended keys may spell a pasted control as a key.
_SPELLED = re.compile(r"\x1b\[(?:(\d+)(?:;[15])?u|27;[15];(\d+)~)")
_CONTROLS = {"9": "\t", "105": "\t", "10": "\n", "106": "\n", "13": "\r", "109": "\r"}
_KEY = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]")
_LINES = re.compile(r"[^\r\n][\r\n]+[^\r\n]")
_BURST_GAP, _PASTE_GAP = 0.008, 0.05


class Pasted(str):
    """Text to insert as it is."""


def patience(text: str) -> float | None:
    """How long to wait for the rest of what has been read: None for as long as it takes."""
    if text.rfind(_START) > text.rfind(_END):
        return None
    if text.endswith((_START[:3], _START[:4], _START[:5])):
        return _PASTE_GAP
    if len(plain := _unspelled(text)) < 2 or _KEY.search(plain):
        return 0
    return _PASTE_GAP if _LINES.search(plain) else _BURST_GAP


def split(text: str) -> list[str]:
    """One burst of input as keys and `Pasted` text.

    Without brackets, several lines at once are a paste. One line and Enter is fast typing.
    """
    parts = []
    for index, part in enumerate(_BRACKETED.split(text)):
        plain = _unspelled(part)
        is_paste = index % 2 or (_LINES.search(plain) and not _KEY.search(plain))
        parts.append(Pasted(plain) if is_paste else part)
    return [part for part in parts if part]


def _unspelled(text: str) -> str:
    return _SPELLED.sub(lambda key: _CONTROLS.get(key[1] or key[2], key[0]), text)
