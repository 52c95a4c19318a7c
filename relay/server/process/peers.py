"""A client's end of each transport, as the listener sees it."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Callable
from typing import Protocol

from websockets.asyncio.server import ServerConnection, broadcast
from websockets.exceptions import ConnectionClosed

from relay import limits
from relay.transport.keepalive import PatientConnection

# What `receive` raises once there is nothing more to take from a peer.
GONE = ConnectionClosed, EOFError, OSError, asyncio.LimitOverrunError


class Peer(Protocol):
    @property
    def transport(self) -> asyncio.WriteTransport: ...

    async def receive(self) -> bytes:
        """One call."""

    def write(self, frames: bytes) -> None: ...

    def allow_large_calls(self) -> None: ...

    async def hang_up(self) -> None:
        """After what has been written."""


class Socket(PatientConnection, ServerConnection):
    async def receive(self) -> bytes:
        return await self.recv(decode=False)

    def write(self, frames: bytes) -> None:
        broadcast([self], frames)

    def allow_large_calls(self) -> None:
        self.protocol.max_message_size = limits.FRAME

    async def hang_up(self) -> None:
        with contextlib.suppress(ConnectionClosed):
            await self.close()


class LinePeer:
    """The other end of `relay.transport.unix`."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.transport = writer.transport
        self._reader = reader
        self._longest = limits.FRAME_BEFORE_SIGN_IN
        self._heard = True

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
