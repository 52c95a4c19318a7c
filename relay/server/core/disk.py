"""How much room the relay's file has left."""

from __future__ import annotations

import shutil
from collections.abc import Callable

from relay import limits
from relay.store.database import Store

_LOOK_EVERY_SECONDS = 1
_LOOK_EVERY_BYTES = 512 * limits.KIB


class Disk:
    def __init__(self, store: Store, tick: Callable[[], float]) -> None:
        self._store = store
        self._tick = tick
        self._looked_at = float("-inf")
        self._free = self._written = 0

    def free(self) -> int:
        """Bytes, counting the pages that erasing has left unused inside the file."""
        now = self._tick()
        if now - self._looked_at > _LOOK_EVERY_SECONDS or self._written > _LOOK_EVERY_BYTES:
            unused = self._store.value("unused_bytes")
            self._free = shutil.disk_usage(self._store.path).free + unused
            self._looked_at, self._written = now, 0
        return self._free

    def note_change(self, size: int) -> None:
        self._written += abs(size)
