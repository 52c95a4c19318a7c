"""A stand-in for the provider, with which a start-up check runs a real turn at no cost."""

import asyncio
import re
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, suppress

import msgspec

from runner.harness.process.cli import Json


@asynccontextmanager
async def provider(command: str) -> AsyncIterator[dict[str, str]]:
    """Has the model run `command`, if it has a shell. Gives the variables that select it."""

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError, EOFError, asyncio.LimitOverrunError):
            head = await reader.readuntil(b"\r\n\r\n")
            length = re.search(rb"(?i)\ncontent-length: *(\d{1,8})\r", head)
            request = await reader.readexactly(int(length[1]) if length else 0)
            events = _reply(None if b'"tool_use_id"' in request else command)
            writer.write(b"HTTP/1.0 200 OK\r\nContent-Type: text/event-stream\r\n\r\n")
            for event in events:
                name, data = event["type"].encode(), msgspec.json.encode(event)
                writer.write(b"event: %s\ndata: %s\n\n" % (name, data))
        writer.close()

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        yield {
            "ANTHROPIC_BASE_URL": f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}",
            "ANTHROPIC_API_KEY": "trial",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_MAX_RETRIES": "0",
        }


def _reply(command: str | None) -> Iterator[Json]:
    usage = {"input_tokens": 0, "output_tokens": 0}
    message = {"id": f"msg_{bool(command)}", "role": "assistant", "content": [], "usage": usage}
    block: Json = {"type": "text", "text": ""}
    delta = {"type": "text_delta", "text": "ok"}
    if command:
        block = {"type": "tool_use", "id": "toolu_trial", "name": "Bash", "input": {}}
        arguments = msgspec.json.encode({"command": command}).decode()
        delta = {"type": "input_json_delta", "partial_json": arguments}
    yield {"type": "message_start", "message": {"type": "message", "model": "trial", **message}}
    yield {"type": "content_block_start", "index": 0, "content_block": block}
    yield {"type": "content_block_delta", "index": 0, "delta": delta}
    yield {"type": "content_block_stop", "index": 0}
    stop = {"stop_reason": "tool_use" if command else "end_turn"}
    yield {"type": "message_delta", "delta": stop, "usage": usage}
    yield {"type": "message_stop"}
