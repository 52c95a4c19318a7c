"""What the waker needs of a CLI that someone has open."""

from __future__ import annotations

from collections.abc import AsyncIterator
from typing import NamedTuple, Protocol

LOOK_EVERY = 1  # seconds


class Idle(NamedTuple):
    thread: str
    model: str = ""


class Session(Protocol):
    def states(self) -> AsyncIterator[Idle | None]:
        """None while it is busy or closed. At each change, and every `LOOK_EVERY`."""

    def tell(self, idle: Idle, text: str) -> bool:
        """Start a turn. False if, on a last look, it is closed or busy after all. It blocks."""
