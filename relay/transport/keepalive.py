"""asyncio connections that end when the link is silent, not when a pong is late."""

from __future__ import annotations

import asyncio
from typing import Any

from websockets.asyncio.client import ClientConnection
from websockets.asyncio.connection import Connection

from relay import limits
from relay.transport import compression, early_hello
from relay.transport.links import Address
from relay.transport.liveness import Liveness


class PatientConnection(Connection):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.liveness = Liveness(self.protocol)
        # asyncio's own 256 KiB is so large that glibc may map and unmap it for every read.
        transport.max_size = 96 * limits.KIB  # type: ignore[attr-defined]
        super().connection_made(transport)

    async def keepalive(self) -> None:
        assert self.ping_interval
        for pause in self.liveness.pauses(self.ping_interval, self._ping_now):
            await asyncio.sleep(pause)
        self.transport.abort()

    def _ping_now(self) -> None:
        """`ping` would wait for a full buffer to drain."""
        self.protocol.send_ping(b"")
        self.send_data()


class PatientClientConnection(PatientConnection, ClientConnection):
    """It checks its peer, and only then says `hello` in its handshake."""

    def __init__(self, address: Address, hello: bytes, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self._address, self._hello = address, hello

    async def handshake(
        self, additional_headers: object = None, user_agent_header: str | None = None
    ) -> None:
        self._address.check_peer(self.transport.get_extra_info("ssl_object"))
        endpoint = self._address.endpoint
        headers = early_hello.headers(endpoint, self._hello) | compression.offer(endpoint)
        await super().handshake(headers, user_agent_header)
