"""A TLS socket that one thread may read while another writes.

websockets' threading client does just that, and OpenSSL does not allow it: a session ticket that
is read during the first write loses that write, on about one connection in a hundred.
"""

from __future__ import annotations

import select
import ssl
import threading
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")


class SharedSocket(ssl.SSLSocket):
    """Each call into OpenSSL is made under a lock and never blocks; the waiting is outside it."""

    def do_handshake(self, block: bool = False) -> None:
        super().do_handshake(block)
        self._certificates = super().getpeercert(False), super().getpeercert(True)
        self._lock = threading.Lock()
        self._patience = self.gettimeout()
        self.setblocking(False)

    def getpeercert(self, binary_form: bool = False) -> Any:
        """As it was at the handshake. While a session ticket is read, OpenSSL would refuse."""
        return self._certificates[binary_form]

    def settimeout(self, value: float | None) -> None:
        if hasattr(self, "_lock"):
            self._patience = value
        else:
            super().settimeout(value)

    def recv(self, buflen: int = 1024, flags: int = 0) -> bytes:
        return self._patiently(super().recv, buflen, flags)

    def send(self, data: Any, flags: int = 0) -> int:
        return self._patiently(super().send, data, flags)

    def _patiently(self, attempt: Callable[..., T], *args: object) -> T:
        while True:
            try:
                with self._lock:
                    return attempt(*args)
            except (ssl.SSLWantReadError, BlockingIOError):
                awaited = select.POLLIN
            except ssl.SSLWantWriteError:
                awaited = select.POLLOUT
            if (descriptor := self.fileno()) < 0:
                raise ConnectionAbortedError
            waiter = select.poll()
            waiter.register(descriptor, awaited)
            if not waiter.poll(None if self._patience is None else self._patience * 1000):
                raise TimeoutError("timed out")
