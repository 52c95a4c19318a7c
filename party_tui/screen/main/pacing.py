"""When to draw: a key at once, the room's traffic in its turn, and elapsed times as they change."""

import asyncio
import time
from collections.abc import Callable

from textual.screen import Screen

from party_tui.state.room import NOTHING, Topic

# However busy the room, it is drawn at most this often, which leaves time for keys.
_BETWEEN_FLUSHES = 0.1
_FLUSHES_IN_A_BURST = 4
_BETWEEN_STEPS = 0.025  # only their own lines are drawn, which costs less
_KEY_PAINTED = 0.03
_KEY_REPEAT = 0.05
_PAUSE_IN_A_RUN = 0.2
_SLOWEST_TICK = 32


class PacedScreen(Screen[None]):
    def __init__(self) -> None:
        super().__init__()
        self._pending = NOTHING
        self._next_flush = self._next_steps = self._run_ends = self._last_key = 0.0
        self._tick_is_slow = False
        self._calls: dict[str, asyncio.TimerHandle] = {}

    def sync(self, topics: Topic) -> None:
        raise NotImplementedError

    def redraw_times(self) -> bool:
        """Whether any changed."""
        raise NotImplementedError

    def on_unmount(self) -> None:
        for call in self._calls.values():
            call.cancel()

    def later(
        self, name: str, delay: float, call: Callable[[], object], *, postpone: bool = False
    ) -> None:
        """Make a call once, however often it is asked for meanwhile."""

        def due() -> None:
            del self._calls[name]
            self.call_next(lambda: self.app.is_running and call())

        if postpone and name in self._calls:
            self._calls.pop(name).cancel()
        if name not in self._calls:
            self._calls[name] = asyncio.get_running_loop().call_later(delay, due)

    def changed(self, topics: Topic) -> None:
        self._pending |= topics
        if topics == Topic.STEPS:
            wait = max(self._next_steps, self._run_ends) - time.monotonic()
            self.later("steps", wait, self._flush_steps)
            return
        wait = max(self._next_flush, self._run_ends) - time.monotonic()
        self.later("flush", wait, self._flush_pending)

    def key_done(self, *, in_a_run: bool) -> None:
        """Show what a key did. In a run of keys, as in typing, traffic is drawn between them.

        Just after one key is when the next is least likely to have to wait for it.
        """
        self.flush(self._pending & Topic.COMPOSER)
        now = time.monotonic()
        # A key that is held down leaves no gaps to draw in.
        in_a_run, self._last_key = in_a_run and now - self._last_key > _KEY_REPEAT, now
        self._run_ends = now + _PAUSE_IN_A_RUN if in_a_run else 0
        wait = self._next_flush - now
        if in_a_run:
            wait = _PAUSE_IN_A_RUN if wait > 0 else _KEY_PAINTED
        self.later("flush", wait, self._flush_pending, postpone=True)

    def _flush_steps(self) -> None:
        self._next_steps = time.monotonic() + _BETWEEN_STEPS
        self.flush(self._pending & Topic.STEPS)

    def _flush_pending(self) -> None:
        if self._pending:
            rested = time.monotonic() - _FLUSHES_IN_A_BURST * _BETWEEN_FLUSHES
            self._next_flush = max(self._next_flush, rested) + _BETWEEN_FLUSHES
            self.flush(self._pending)

    def flush(self, topics: Topic) -> None:
        self._pending &= ~topics
        if topics and self.app.is_running:
            self.sync(topics)
            self.later("tick", 1, lambda: self._tick(1), postpone=self._tick_is_slow)
            self._tick_is_slow = False

    def _tick(self, waited: float) -> None:
        """Each second while the times change, and ever less often while they do not."""
        wait = 1 if self.redraw_times() else min(waited * 2, _SLOWEST_TICK)
        self._tick_is_slow = wait > 1
        self.later("tick", wait, lambda: self._tick(wait))
