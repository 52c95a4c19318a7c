"""Opening what the relay passes on sealed, as it arrives at either client."""

from __future__ import annotations

from typing import TypeVar

from msgspec import Raw

from relay.proofs.keys import Keys

T = TypeVar("T")


def revealed(value: T, raw: Raw, keys: Keys | None) -> T:
    """A reply or an event, with its activity lines opened. Most have none, and cost no import."""
    if b'"sealed_activity":"' in bytes(raw):
        from relay.steps.activity import reveal

        reveal(keys, value)
    return value
