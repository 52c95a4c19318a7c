"""What a start-up check has the model do, in the form of OpenAI's Responses API."""

from collections.abc import Iterator

import msgspec

from runner.harness.codex.provider import Provider
from runner.harness.process import environment
from runner.harness.process.cli import Json


def reply(command: str, request: bytes) -> Iterator[Json]:
    item: Json = {"type": "function_call", "call_id": "trial", "name": "exec_command"}
    item["arguments"] = msgspec.json.encode({"cmd": command}).decode()
    if b'"function_call_output"' in request:
        content = [{"type": "output_text", "text": "ok"}]
        item = {"type": "message", "id": "msg_trial", "role": "assistant", "content": content}
    yield {"type": "response.output_item.done", "item": item}
    yield {"type": "response.completed", "response": {"id": "trial"}}


def provider(real: Provider, url: str) -> Provider:
    env = {name: value for name, value in real.env.items() if name not in environment.NETWORK}
    table = {"name": "trial", "base_url": url, "request_max_retries": 0, "stream_max_retries": 0}
    return Provider({"model_provider": "trial", "model_providers": {"trial": table}}, env)
