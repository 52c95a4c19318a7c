"""The blocking client's link to a relay of this machine's: the same frames, as lines.

It spares a one-shot command the import of websockets. An empty line from the relay asks whether
the client is still there, and one back says so. The relay's first says that it is let in.
"""

from __future__ import annotations

import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

from relay import limits
from relay.errors import Refusal

# A relay that holds a reply back sends an empty line at least this often.
HEARTBEAT = 20
_SILENCE = 2.25 * HEARTBEAT


class NearbyRelay:
    """A locator that also knows where the relay's Unix socket would be."""

    def __init__(self, socket_path: Path, find_url: Callable[[], str]) -> None:
        self.socket_path = socket_path
        self._find_url = find_url

    def __call__(self) -> str:
        return self._find_url()


class UnixLink:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._socket = socket.socket(socket.AF_UNIX)
        self._unread = bytearray()

    @classmethod
    def open(cls, path: Path, timeout: float | None) -> Self | None:
        """None if no relay takes us there: it has stopped, is older, or the path is too long."""
        link = cls(path)
        link._socket.settimeout(timeout)
        try:
            link._socket.connect(str(path))
            if link._socket.recv(1) == b"\n":
                return link
        except TimeoutError:
            link.close()
            raise link._unreachable("no answer") from None
        except OSError:
            pass
        link.close()
        return None

    def send(self, call: bytes) -> None:
        with self._explaining_loss():
            self._socket.settimeout(_SILENCE)
            try:
                self._socket.sendall(call + b"\n")
            except KeyboardInterrupt:
                self.close()  # or the next call would continue half a line
                raise

    def receive(self, timeout: float | None) -> bytes:
        """Whole lines, of which some may be empty."""
        with self._explaining_loss():
            self._socket.settimeout(min(timeout or _SILENCE, _SILENCE))
            while b"\n" not in (chunk := self._socket.recv(limits.CHUNK)):
                if not chunk:
                    raise self._unreachable("it hung up")
                self._unread += chunk
        whole, _, rest = chunk.rpartition(b"\n")
        lines, self._unread = bytes(self._unread + whole), bytearray(rest)
        if b"" in lines.split(b"\n"):
            with suppress(OSError):  # a reply may be waiting behind it, from a relay that has left
                self._socket.sendall(b"\n")
        return lines

    def close(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)  # wakes a thread that is in `receive`
        self._socket.close()

    @contextmanager
    def _explaining_loss(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise self._unreachable(error.strerror or "no answer") from None

    def _unreachable(self, cause: str) -> Refusal:
        return Refusal(
            "unreachable",
            f"Cannot reach the relay at {self._path} ({cause}). Check that it is running there.",
        )
