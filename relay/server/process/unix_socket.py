"""The socket in the data folder. It lets in nobody who could not have used the port."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import os
import socket
import struct
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path

from relay import limits
from relay.server.process.peers import LinePeer

log = logging.getLogger("relay")

_CREDENTIALS = struct.Struct("iII")  # pid, uid, gid


@contextlib.asynccontextmanager
async def serve(path: Path, attend: Callable[[LinePeer], Awaitable[None]]) -> AsyncIterator[None]:
    """Call with the folder's lock held. Where there can be no socket, clients use the port."""
    attending: dict[LinePeer, asyncio.Task[None] | None] = {}

    async def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer):
            if _shares_our_network(writer.get_extra_info("socket")):
                peer = LinePeer(reader, writer)
                peer.write(b"")
                attending[peer] = asyncio.current_task()
                try:
                    await attend(peer)
                finally:
                    del attending[peer]

    if not (sock := _bind(path)):
        yield
        return
    server = await asyncio.start_unix_server(accept, sock=sock, limit=limits.FRAME)
    try:
        yield
    finally:
        server.close()
        with contextlib.suppress(OSError):
            path.unlink()
        tasks = list(filter(None, attending.values()))
        await asyncio.gather(*(peer.hang_up() for peer in attending), *tasks)


def _bind(path: Path) -> socket.socket | None:
    with contextlib.ExitStack() as exits:
        try:
            path.unlink(missing_ok=True)  # a killed relay's
            sock = exits.enter_context(socket.socket(socket.AF_UNIX))
            sock.bind(str(path))
            path.chmod(0o600)  # nobody can connect before it listens
        except OSError as error:
            log.info("commands will use the port, since %s cannot be made: %s", path, error)
            return None
        exits.pop_all()
        return sock


def _shares_our_network(sock: socket.socket) -> bool:
    """A sandbox on Linux takes the network away, and may leave a socket file in view."""
    if sys.platform != "linux":
        return True
    credentials = sock.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
    pid, _, _ = _CREDENTIALS.unpack(credentials)
    try:
        return os.readlink(f"/proc/{pid}/ns/net") == os.readlink("/proc/self/ns/net")
    except OSError:
        return False
