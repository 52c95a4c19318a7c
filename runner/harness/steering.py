"""Hands a running turn more text, and finds out whether the turn took it."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from msgspec import Struct


class Steer(Struct, frozen=True):
    id: str
    text: str  # as the model is to read it
    now: bool = False  # stop the current step first


class Steering:
    """One turn's steers. Whoever runs the turn offers them, and closes this when it has ended."""

    def __init__(self) -> None:
        self._waiting: dict[str, Steer] = {}
        self._taken: dict[str, asyncio.Future[bool]] = {}
        self._send: Callable[[Steer], None] | None = None
        self._closed = False

    def offer(self, steer: Steer) -> asyncio.Future[bool]:
        """True once the model has it, False if the turn ends first. An id counts once."""
        if steer.id not in self._taken:
            self._taken[steer.id] = asyncio.get_running_loop().create_future()
            if self._closed:
                self._taken[steer.id].set_result(False)
            else:
                self._waiting[steer.id] = steer
                if self._send:
                    self._send(steer)
        return asyncio.shield(self._taken[steer.id])

    def close(self) -> None:
        self._closed = True
        while self._waiting:
            self._taken[self._waiting.popitem()[0]].set_result(False)

    @contextmanager
    def receiving(self, send: Callable[[Steer], None]) -> Iterator[None]:
        """For a harness: `send` gets each steer that is not confirmed yet, then each new one."""
        self._send = send
        try:
            for steer in list(self._waiting.values()):
                send(steer)
            yield
        finally:
            self._send = None

    def confirm(self, steer: Steer) -> None:
        """For a harness: the model has it."""
        if self._waiting.pop(steer.id, None):
            self._taken[steer.id].set_result(True)
