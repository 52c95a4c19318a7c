"""The floor for sockets: websockets alone. `/echo` echoes, and `/all` broadcasts."""

import asyncio
import contextlib

from websockets.asyncio.server import broadcast, serve
from websockets.exceptions import ConnectionClosed

listeners = set()


def settle_allocator():
    """asyncio reads into 256 KiB, which glibc maps anew each time until it has freed a larger one.

    That would halve the floor, and only for the first rows.
    """
    bytes(1 << 20)


async def attend(socket):
    with contextlib.suppress(ConnectionClosed):
        if socket.request.path == "/echo":
            async for message in socket:
                await socket.send(message)
        else:
            listeners.add(socket)
            async for message in socket:
                broadcast(listeners, message)


async def main():
    settle_allocator()
    async with serve(attend, "127.0.0.1", 0, compression=None) as server:
        print(f"ws://127.0.0.1:{server.sockets[0].getsockname()[1]}", flush=True)
        await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main())
