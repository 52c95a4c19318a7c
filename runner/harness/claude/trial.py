"""What a start-up check has the model do, in the form of Anthropic's Messages API."""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager

import msgspec

from runner.harness import stand_in
from runner.harness.process.cli import Json


@asynccontextmanager
async def provider(command: str) -> AsyncIterator[dict[str, str]]:
    """Has the model run `command`, if it has a shell. Gives the variables that select it."""

    def reply(request: bytes) -> Iterator[Json]:
        return _reply(None if b'"tool_use_id"' in request else command)

    async with stand_in.provider(reply) as url:
        yield {
            "ANTHROPIC_BASE_URL": url,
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
