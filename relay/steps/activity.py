"""The one line that says what a turn is at. A command's arguments travel in it sealed."""

from __future__ import annotations

from contextlib import suppress

from msgspec import Struct

from relay.errors import Refusal
from relay.proofs import sealing
from relay.proofs.keys import Keys
from relay.protocol.model import Delivery, Member
from relay.text import one_line

_CONTEXT = "activity"


def seal(keys: Keys, line: str) -> bytes:
    return sealing.seal_steps(keys, line.encode(), _CONTEXT)


def reveal(keys: Keys | None, value: object) -> None:
    """Put the whole line in place of the tool's name, wherever a reply or an event has one."""
    if isinstance(value, Delivery | Member):
        box, value.sealed_activity = value.sealed_activity, None
        with suppress(Refusal):
            if box:
                line = sealing.open_steps(keys, box, _CONTEXT).decode(errors="replace")
                value.activity = one_line(line, 200)
    elif isinstance(value, Struct):
        for field in value.__struct_fields__:
            reveal(keys, getattr(value, field))
    elif isinstance(value, list):
        for item in value:
            reveal(keys, item)
