"""Whom a claim names. The sender lists names as they were typed, and each agent looks for its own.

So neither end needs the relay's roster, and the relay cannot say who was meant.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import TYPE_CHECKING

from relay import names
from relay.text import fold

if TYPE_CHECKING:
    from relay.mentions import Roster

_MOST = 100


def mentioned(text: str, *, opening_lines: bool = False) -> list[str]:
    if "@" not in text and "＠" not in text:
        return []
    if name := names.sole_opening_mention(text):
        return [name]
    from relay import mentions

    found = mentions.find(text, _anyone())
    typed = (one.typed for one in found if one.opens_line or not opening_lines)
    return list(dict.fromkeys(typed))[:_MOST]


@functools.cache
def _anyone() -> Roster:
    from relay.mentions import Roster

    class Anyone(Roster):
        def matches(self, typed: str) -> tuple[str, ...]:
            return (typed,)

    return Anyone([])


def includes(typed: Iterable[str], name: str, org: str) -> bool:
    """`name` and `org` are folded."""
    words = [fold(one).strip().removeprefix("@") for one in typed]
    if name in words or f"{name}@{org}" in words:
        return True
    if not (near := [word for word in words if name in word]):
        return False
    from relay import mentions

    # In a script without spaces, one word can run on past a name, and into the next mention.
    roster = mentions.Roster([f"{name}@{org}"])
    readings = (text for word in near for text in (f"@{word}", word))
    return any(one.addresses for text in readings for one in mentions.find(text, roster))
