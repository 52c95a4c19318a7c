"""Moving a file in pieces: enough at once to fill the link, and too few to queue up before chat."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from relay import limits
from relay.actions import Action, Ahead
from relay.protocol.frames import Op

T = TypeVar("T")
Progress = Callable[[int, int], object]  # bytes done, bytes in all

_FIRST_WINDOW = 32 * limits.KIB  # a third of a second at 1 Mbit/s
_SMALLEST_PIECE = 2 * limits.KIB
_FASTEST_GROWTH = 8


class _Sent(NamedTuple):
    size: int
    under_way: int  # bytes, with itself
    at: float


class Window:
    """How many bytes may be under way, judged by how long pieces take to be answered."""

    def __init__(self) -> None:
        self.size = 0  # the first piece goes alone, to time the empty link
        self._round_trip = float("inf")  # of the link when it is empty
        self._has_filled_link = False

    @property
    def piece(self) -> int:
        return max(self.size // 4, _SMALLEST_PIECE)

    def note(self, under_way: int, seconds: float) -> None:
        """A piece was answered after `seconds`. It was the last of `under_way` bytes."""
        self.size = self.size or _FIRST_WINDOW
        if under_way <= _SMALLEST_PIECE or seconds < self._round_trip:
            self._round_trip = seconds
        allowed = self._round_trip / 2 + 0.02
        queued = seconds - self._round_trip
        growth = (self._round_trip + allowed) / seconds if seconds else _FASTEST_GROWTH
        if queued > allowed:
            self._has_filled_link = True
            self.size = min(self.size, int(under_way * growth) + 1)
            return
        if not self._has_filled_link:
            growth = allowed / max(queued, allowed / _FASTEST_GROWTH)
        self.size = max(self.size, int(under_way * growth))


def in_pieces(
    size: int, op_for: Callable[[int, int, int], Op[T]], progress: Progress | None = None
) -> Action[list[T]]:
    """The replies to `op_for(chunk, offset in it, length)`, for pieces that add up to `size`."""
    if size <= limits.CHUNK:
        reply = yield op_for(0, 0, size)
        if progress:
            progress(size, size)
        return [reply]
    window, replies = Window(), []
    flight: deque[tuple[Op[T], _Sent]] = deque()
    sent = done = 0
    while done < size:
        while sent < size:
            chunk, offset = divmod(sent, limits.CHUNK)
            length = min(window.piece, limits.CHUNK - offset, size - sent)
            if flight and sent + length - done > window.size:
                break
            op = op_for(chunk, offset, length)
            has_left = yield Ahead(op)
            if has_left or not flight:
                sent += length
                flight.append((op, _Sent(length, sent - done, time.monotonic())))
            if not has_left:
                break
        op, piece = flight.popleft()
        replies.append((yield op))
        window.note(piece.under_way, time.monotonic() - piece.at)
        done += piece.size
        if progress:
            progress(done, size)
    return replies
