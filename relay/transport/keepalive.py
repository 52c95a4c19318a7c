"""asyncio connections that end when the link is silent, not when a pong is late."""

from __future__ import annotations

import asyncio

from websockets.asyncio.client import ClientConnection
from websockets.asyncio.connection import Connection

from relay.transport.liveness import Liveness


class PatientConnection(Connection):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.liveness = Liveness(self.protocol)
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
    pass
