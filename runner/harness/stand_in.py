"""A stand-in for a provider, with which a start-up check runs a real turn at no cost."""

import asyncio
import re
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager, suppress

import msgspec

from runner.harness.process.cli import Json


@asynccontextmanager
async def provider(reply: Callable[[bytes], Iterable[Json]]) -> AsyncIterator[str]:
    """Streams `reply`'s events for each request's body, on loopback. Gives its URL."""

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError, EOFError, asyncio.LimitOverrunError):
            head = await reader.readuntil(b"\r\n\r\n")
            length = re.search(rb"(?i)\ncontent-length: *(\d{1,8})\r", head)
            request = await reader.readexactly(int(length[1]) if length else 0)
            writer.write(b"HTTP/1.0 200 OK\r\nContent-Type: text/event-stream\r\n\r\n")
            for event in reply(request):
                name, data = event["type"].encode(), msgspec.json.encode(event)
                writer.write(b"event: %s\ndata: %s\n\n" % (name, data))
        writer.close()

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
