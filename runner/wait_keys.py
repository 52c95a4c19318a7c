"""The keys of waits whose result nobody saw, kept so that the next command can collect it.

The relay hands a request over once. If the link or the process dies just then, only a wait under
the same key gets it again. A key is an empty file, locked while its wait is under way.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from relay.errors import Refusal
from runner import files


class WaitKey:
    """It is left for a later command, unless `settle` is called."""

    def __init__(self, key: str, path: Path, lock: BinaryIO | None) -> None:
        self.key = key
        self._path = path
        self._lock = lock

    def settle(self) -> None:
        with suppress(OSError):
            self._path.unlink()
        if self._lock:
            self._lock.close()


class WaitKeys:
    """Those of one identity. An empty `channel` means all of them."""

    def __init__(self, home: Path, identity: str, channel: str) -> None:
        self._folder = home / "waits" / identity
        self._channel = channel.encode(errors="replace").hex()[:200]

    def left_over(self) -> Iterator[WaitKey]:
        for path in sorted(self._folder.glob(f"*.{self._channel or '*'}.key")):
            with suppress(OSError):
                file = path.open("rb")
                if files.try_lock(file) and path.exists():
                    yield WaitKey(path.name.partition(".")[0], path, file)
                else:
                    file.close()

    def new(self) -> WaitKey:
        """A home that is full or read-only does not stop the wait."""
        key = os.urandom(12).hex()
        path = self._folder / f"{key}.{self._channel}.key"
        try:
            return WaitKey(key, path, files.lock(path))
        except Refusal:
            return WaitKey(key, path, None)
