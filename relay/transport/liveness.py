"""Telling a slow link from a dead one.

A ping or its pong can wait minutes behind a large frame. So any byte counts as a sign of life, and
whoever is part-way through receiving a frame says so, with a pong that nobody asked for.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator

from websockets.frames import Frame, Opcode
from websockets.protocol import Protocol, State

_RECEIVING = b"receiving"
_REPORT_GAP = 0.25


class Liveness:
    """`on_transfer` is called now and then while a frame is on its way, in either direction."""

    def __init__(self, protocol: Protocol) -> None:
        self.on_transfer: Callable[[], object] = lambda: None
        self._protocol = protocol
        self._heard = False
        self._next_report = 0.0
        # The one point that both of websockets' connections pass each chunk through.
        self._parse = protocol.receive_data
        protocol.receive_data = self._receive  # type: ignore[method-assign]

    def pauses(self, interval: float, ping: Callable[[], object]) -> Iterator[float]:
        """Sleep for each of these. It pings in between, and ends when the link is dead."""
        yield interval
        while self._protocol.state is State.OPEN:
            self._heard = False
            ping()
            yield interval
            if not self._heard:  # the peer's own ping, on the same interval, may be about due
                yield interval / 4
            if not self._heard:
                return

    def _receive(self, data: bytes | bytearray) -> None:
        self._heard = True
        protocol = self._protocol
        self._parse(data)
        if protocol.state is not State.OPEN or (now := time.monotonic()) < self._next_report:
            return
        if not protocol.events:
            protocol.send_pong(_RECEIVING)
        elif not any(map(_says_receiving, protocol.events)):
            return
        self._next_report = now + _REPORT_GAP
        self.on_transfer()


def _says_receiving(event: object) -> bool:
    return type(event) is Frame and event.opcode is Opcode.PONG and event.data == _RECEIVING
