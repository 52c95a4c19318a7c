"""The sockets, the one timer and the threads: the thin shell around the gateway."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Callable
from http import HTTPStatus
from typing import Any

from websockets.asyncio.server import ServerConnection
from websockets.http11 import Request, Response

from relay import limits
from relay.server.api.gateway import Gateway
from relay.server.core.connection import Connection
from relay.server.core.room import Room, Settings
from relay.server.process.peers import GONE, LinePeer, Peer, Socket
from relay.server.process.threads import FairPool
from relay.server.work import transitions
from relay.store.database import Store
from relay.store.deliveries import WorkRow
from relay.store.rows import MemberRow
from relay.transport import compression, early_hello

log = logging.getLogger("relay")

# A connection with many frames waiting lets the others in after this many.
_FRAMES_PER_TURN = 16
_PAUSE = 0.001  # another's call takes several turns of the loop, and should get them all


class Listener:
    now = staticmethod(time.time)
    tick = staticmethod(time.monotonic)

    def __init__(self, store: Store, settings: Settings) -> None:
        self._loop = asyncio.get_running_loop()
        self._pools = {
            "read": FairPool(per_org=4, per_owner=2),
            "push": FairPool(per_org=16, per_owner=4),
        }
        self._flush_due = False
        self._timer: asyncio.TimerHandle | None = None
        self._closing: set[asyncio.Task[None]] = set()
        self._closed = False
        self.connections = 0
        self.on_count_change: Callable[[], object] = lambda: None
        self.gateway = Gateway(Room(store, self, settings))
        self._flush_soon()

    def answer_http(self, socket: ServerConnection, request: Request) -> Response | None:
        # `curl --http2` asks for an upgrade too, to h2c.
        if any("websocket" in value.lower() for value in request.headers.get_all("Upgrade")):
            return None
        if request.path.partition("?")[0].rstrip("/").endswith("/health"):
            if self.gateway.room.batch.storage_failing:
                return socket.respond(HTTPStatus.SERVICE_UNAVAILABLE, "cannot write to disk\n")
            return socket.respond(HTTPStatus.OK, "ok\n")
        text = "This is a party-tui relay. To use an invite, run: party join LINK\n"
        return socket.respond(HTTPStatus.UPGRADE_REQUIRED, text)

    async def attend(self, socket: ServerConnection) -> None:
        assert isinstance(socket, Socket)
        connection = self._connection(socket)
        socket.liveness.on_transfer = lambda: self._extend_leases(connection)
        assert socket.request
        headers = socket.request.headers
        socket.compresses = compression.ZLIB in headers.get_all(compression.HEADER)
        hello = early_hello.read(headers.get_all(early_hello.HEADER))
        await self._attend(socket, connection, hello)

    async def attend_lines(self, peer: LinePeer, heartbeat: float) -> None:
        connection = self._connection(peer)
        beating = self._loop.create_task(
            peer.keep_alive(heartbeat, lambda: bool(connection.waiters or connection.in_background))
        )
        try:
            await self._attend(peer, connection)
        finally:
            beating.cancel()

    def _connection(self, peer: Peer) -> Connection:
        return Connection(lambda data: self._write(peer, data), lambda: self._hang_up(peer))

    async def _attend(self, peer: Peer, connection: Connection, hello: bytes | None = None) -> None:
        unsigned: asyncio.TimerHandle | None
        unsigned = self._loop.call_later(limits.SIGN_IN, peer.transport.abort)
        self._count(+1)
        frames = 0
        try:
            if hello:
                self.gateway.greet(connection, hello)
                self._flush_soon()
                if connection.member:
                    peer.allow_large_calls()
            while True:
                call = await peer.receive()
                if frames or call != hello or not connection.member:
                    self.gateway.receive(connection, call)
                if connection.paused:
                    for _ in self.gateway.finish(connection):
                        self._flush_soon()
                        await asyncio.sleep(_PAUSE)
                self._flush_soon()
                if unsigned and connection.member:
                    unsigned.cancel()
                    unsigned = None
                    peer.allow_large_calls()
                frames += 1
                if frames % _FRAMES_PER_TURN == 0:
                    await asyncio.sleep(0)
        except GONE:
            pass
        finally:
            if unsigned:
                unsigned.cancel()
            self.gateway.disconnect(connection)
            self._flush_soon()
            self._count(-1)

    def in_thread(
        self, pool: str, member: MemberRow, work: Callable[[], Any], then: Callable[[Any], None]
    ) -> None:
        def done(result: Any) -> None:
            then(result)
            self._flush_soon()

        self._pools[pool].submit(member.org, member.human, work, done)

    def close(self) -> None:
        self._flush()
        self._closed = True
        if self._timer:
            self._timer.cancel()
        for pool in self._pools.values():
            pool.close()

    def _extend_leases(self, connection: Connection) -> None:
        """A runner can neither begin nor renew while a large frame fills its link."""
        room, member, runner = self.gateway.room, connection.member, connection.runner
        if not (member and runner) or connection.closed:
            return

        def extend() -> None:
            for work in room.store.all(WorkRow, "active", member.id):
                if work.home == runner.home:
                    transitions.set_deadline(room, work)

        self.gateway.run_unit(extend)
        self._flush_soon()

    def _count(self, change: int) -> None:
        self.connections += change
        self.on_count_change()

    def _flush_soon(self) -> None:
        """After everything that is ready now has been handled: that is the group to commit."""
        if not self._flush_due:
            self._flush_due = True
            self._loop.call_soon(self._flush)

    def _flush(self) -> None:
        self._flush_due = False
        if self._closed:
            return
        self.gateway.flush()
        deadline = self.gateway.room.timers.next_deadline()
        if deadline is not None and (not self._timer or deadline < self._timer.when()):
            if self._timer:
                self._timer.cancel()
            self._timer = self._loop.call_at(deadline, self._fire)

    def _fire(self) -> None:
        self._timer = None
        self.gateway.fire_timers()
        self._flush()

    def _write(self, peer: Peer, data: bytes) -> None:
        transport = peer.transport
        if transport.is_closing():
            return
        if peer.unsent > limits.SEND_QUEUE:
            log.info("dropped a slow reader; it will catch up when it reconnects")
            transport.abort()
        else:
            peer.write(data)

    def _hang_up(self, peer: Peer) -> None:
        task = self._loop.create_task(peer.hang_up())
        self._closing.add(task)
        task.add_done_callback(self._closing.discard)
