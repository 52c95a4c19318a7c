"""Locks between processes. The system releases them when their holder dies."""

from __future__ import annotations

import fcntl
import os
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from runner import files

if TYPE_CHECKING:
    from concurrent.futures import Future


async def acquire(
    path: str | Path, mode: int, stack: ExitStack, on_wait: Callable[[], object] = lambda: None
) -> int:
    """Lock a file or a folder until `stack` is closed. Returns the descriptor."""
    handle = os.open(path, os.O_RDONLY)
    stack.callback(os.close, handle)
    try:
        fcntl.flock(handle, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        import asyncio  # here, since commands with no event loop use this module too
        from concurrent.futures import Future

        on_wait()
        locked: Future[None] = Future()
        locked.set_running_or_notify_cancel()
        threading.Thread(target=_wait, args=(os.dup(handle), mode, locked), daemon=True).start()
        await asyncio.wrap_future(locked)
    return handle


@contextmanager
def holding(path: Path, mode: int) -> Iterator[int]:
    """For a thread that may block, or a mode that does not."""
    handle = os.open(path, os.O_RDONLY)
    try:
        fcntl.flock(handle, mode)
        yield handle
    finally:
        os.close(handle)


def _wait(copy: int, mode: int, locked: Future[None]) -> None:
    # Nothing interrupts flock. If the waiter gave up, closing the last copy lets go again.
    try:
        with suppress(OSError):
            fcntl.flock(copy, mode)
    finally:
        os.close(copy)
        locked.set_result(None)


def instances_in(home: Path) -> Path:
    return home / "runners" / "instances"


class Instance:
    """This process. Its file stays locked until it, and every turn that it began, has ended."""

    def __init__(self, folder: Path) -> None:
        self.id = os.urandom(8).hex()
        self._folder = folder
        self._sender, self._receiver = socket.socketpair(type=socket.SOCK_DGRAM)
        self._prolonged: set[int] = set()
        self._queued = 0
        # Under its real name it must never be seen unlocked.
        draft = folder / f".{self.id}"
        self._file = files.open_private(draft)
        fcntl.flock(self._file, fcntl.LOCK_EX)
        draft.rename(folder / self.id)
        for other in self._others():
            with suppress(OSError), holding(folder / other, fcntl.LOCK_SH | fcntl.LOCK_NB):
                os.unlink(folder / other)

    @property
    def lock(self) -> int:
        return self._file.fileno()

    def publish(self, address: Path) -> None:
        """Where the other processes of this home can reach it."""
        os.write(self.lock, os.fsencode(address))

    def published(self) -> Iterator[str]:
        for other in self._others():
            with suppress(FileNotFoundError):
                if address := (self._folder / other).read_bytes():
                    yield os.fsdecode(address)

    def for_reaper(self) -> tuple[int, ...]:
        """The descriptors that the reaper must keep until every turn's processes have ended."""
        return self._file.fileno(), self._receiver.fileno()

    def prolong(self, handles: list[int], stack: ExitStack) -> None:
        """Should this process die before `stack` is closed, keep these locks as long as its own.

        A descriptor that waits unread in a socket stays open, and the reaper has that socket.
        """
        self._queue(self._prolonged.union(handles))
        stack.callback(lambda: self._queue(self._prolonged.difference(handles)))

    def _queue(self, handles: set[int]) -> None:
        stale, self._queued, self._prolonged = self._queued, 0, handles
        if handles:
            with suppress(OSError):  # too many in flight: they then end with this process
                socket.send_fds(self._sender, [b"."], list(handles))
                self._queued = len(handles)
        if stale:
            for copy in socket.recv_fds(self._receiver, 1, stale)[1]:
                os.close(copy)

    def _others(self) -> set[str]:
        return {name for name in os.listdir(self._folder) if name[0] != "."} - {self.id}

    def is_alive(self, other: str) -> bool:
        try:
            with holding(self._folder / other, fcntl.LOCK_SH | fcntl.LOCK_NB):
                return False
        except OSError as error:
            return isinstance(error, BlockingIOError)

    async def outlive(self, other: str, on_wait: Callable[[], object] = lambda: None) -> None:
        """Return once that process is gone."""
        if other in self._others():  # a relay's word alone never becomes a path
            with suppress(FileNotFoundError), ExitStack() as stack:
                await acquire(self._folder / other, fcntl.LOCK_SH, stack, on_wait)

    def close(self) -> None:
        (self._folder / self.id).unlink(missing_ok=True)
        for one in self._file, self._sender, self._receiver:
            one.close()
