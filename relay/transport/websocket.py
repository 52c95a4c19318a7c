"""The blocking client's link to a relay anywhere."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

from websockets.exceptions import ConnectionClosed, WebSocketException
from websockets.sync.client import ClientConnection, connect

from relay.transport import compression, early_hello, links
from relay.transport.liveness import Liveness
from relay.transport.shared_tls import SharedSocket


class _PatientConnection(ClientConnection):
    """Greets only a checked peer. Ends when the link is silent, not when a pong is late."""

    def __init__(self, address: links.Address, hello: bytes, *args: Any, **options: Any) -> None:
        self._address, self._hello = address, hello
        super().__init__(*args, **options)

    def handshake(
        self,
        additional_headers: object = None,
        user_agent_header: str | None = None,
        timeout: float | None = None,
    ) -> None:
        self._address.check_peer(self.socket if self._address.is_secure else None)
        endpoint = self._address.endpoint
        headers = early_hello.headers(endpoint, self._hello) | compression.offer(endpoint)
        super().handshake(headers, user_agent_header, timeout)

    def keepalive(self) -> None:
        assert self.ping_interval
        with suppress(ConnectionClosed):
            for pause in Liveness(self.protocol).pauses(self.ping_interval, self.ping):
                self.recv_events_thread.join(pause)
                if not self.recv_events_thread.is_alive():
                    return
            self.close(1011, "no answer")


class WebSocketLink:
    def __init__(self, url: str, hello: bytes, timeout: float | None) -> None:
        self._address = address = links.parse(url)
        with self._explaining_loss(), ExitStack() as exits:
            options = address.dial_options()
            options["create_connection"] = partial(_PatientConnection, address, hello)
            options["open_timeout"] = timeout
            if tls := options.get("ssl"):
                tls.sslsocket_class = SharedSocket
                options["close_timeout"] = 0  # the relay's goodbye is not worth a round trip
            self._socket = exits.enter_context(connect(address.endpoint, **options))
            self._exits = exits.pop_all()

    def send(self, call: bytes) -> None:
        with self._explaining_loss():
            self._socket.send(call)

    def receive(self, timeout: float | None) -> bytes:
        with self._explaining_loss():
            frames: bytes = self._socket.recv(timeout, decode=False)
        return compression.unpack(frames)

    def close(self) -> None:
        self._exits.close()

    @contextmanager
    def _explaining_loss(self) -> Iterator[None]:
        try:
            yield
        except (OSError, EOFError, ImportError, WebSocketException) as error:
            raise self._address.unreachable(error) from None
