"""A client's end of each transport, as the listener sees it."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Callable
from typing import Protocol

from websockets.asyncio.server import ServerConnection, broadcast
from websockets.exceptions import ConnectionClosed

from relay import limits
from relay.transport import compression
from relay.transport.keepalive import PatientConnection

# What `receive` raises once there is nothing more to take from a peer.
GONE = ConnectionClosed, EOFError, OSError, asyncio.LimitOverrunError


class Peer(Protocol):
    @property
    def transport(self) -> asyncio.WriteTransport: ...

    @property
    def unsent(self) -> int:
        """How many bytes of what was written have not left."""

    async def receive(self) -> bytes:
        """One call."""

    def write(self, frames: bytes) -> None: ...

    def allow_large_calls(self) -> None: ...

    async def hang_up(self) -> None:
        """After what has been written."""


class Socket(PatientConnection, ServerConnection):
    """A reply is compressed on a thread, and what is written meanwhile waits behind it."""

    compresses = False
    _packing: asyncio.Task[None] | None = None
    _behind: list[bytes]
    _held = 0  # bytes

    @property
    def unsent(self) -> int:
        return self.transport.get_write_buffer_size() + self._held

    async def receive(self) -> bytes:
        return await self.recv(decode=False)

    def write(self, frames: bytes) -> None:
        if not self._packing:
            if not (self.compresses and compression.would_pack(frames)):
                broadcast([self], frames)
                return
            self._behind, self._packing = [], self.loop.create_task(self._pack())
        self._behind.append(frames)
        self._held += len(frames)

    async def _pack(self) -> None:
        try:
            while self._behind and not self.transport.is_closing():
                taken, self._behind = self._behind, []
                for message in await asyncio.to_thread(compression.pack, b"\n".join(taken)):
                    broadcast([self], message)
                self._held -= sum(map(len, taken))
        except BaseException:  # the client asks again, which is better than a gap
            self.transport.abort()
            raise
        finally:
            self._packing = None

    def allow_large_calls(self) -> None:
        self.protocol.max_message_size = limits.FRAME

    async def hang_up(self) -> None:
        if self._packing:
            await asyncio.wait([self._packing])
        with contextlib.suppress(ConnectionClosed):
            await self.close()


class LinePeer:
    """The other end of `relay.transport.unix`."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.transport = writer.transport
        self._reader = reader
        self._longest = limits.FRAME_BEFORE_SIGN_IN
        self._heard = True

    @property
    def unsent(self) -> int:
        return self.transport.get_write_buffer_size()

    async def receive(self) -> bytes:
        while True:
            call = (await self._reader.readuntil(b"\n"))[:-1]
            self._heard = True
            if len(call) > self._longest:
                raise EOFError
            if call:
                return call

    def write(self, frames: bytes) -> None:
        self.transport.write(frames + b"\n")

    def allow_large_calls(self) -> None:
        self._longest = limits.FRAME

    async def hang_up(self) -> None:
        self.transport.close()
        asyncio.get_running_loop().call_later(1, self.transport.abort)  # if it does not read

    async def keep_alive(self, interval: float, is_waiting: Callable[[], bool]) -> None:
        """Drop one that is frozen in a wait. Between calls a client does not read, nor answer."""
        while not self.transport.is_closing():
            if not is_waiting():
                self._heard = True
            elif self._heard:
                self._heard = False
                self.write(b"")
            else:
                self.transport.abort()
            await asyncio.sleep(interval)
