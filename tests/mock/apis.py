"""Writes a reply in each provider's own form."""

import json
import time
import uuid
from collections.abc import Iterator

from tests.mock.script import Json, Reply, blocks


def new_id(prefix: str) -> str:
    return f"{prefix}_{uuid.uuid4().hex}"


# In these streams a float is a pause, in seconds.
def messages_events(reply: Reply, model: str) -> Iterator[Json | float]:
    usage = {"input_tokens": 10, "output_tokens": 5}
    message = {"id": new_id("msg"), "type": "message", "role": "assistant"}
    start = {**message, "model": model, "content": [], "usage": usage}
    yield {"type": "message_start", "message": start}
    block: Json
    if reply.pieces:
        block = {"type": "text", "text": ""}
        yield {"type": "content_block_start", "index": 0, "content_block": block}
        for piece in reply.pieces:
            delta = {"type": "text_delta", "text": piece}
            yield reply.gap
            yield {"type": "content_block_delta", "index": 0, "delta": delta}
        yield {"type": "content_block_stop", "index": 0}
    if call := reply.call:
        index = 1 if reply.pieces else 0
        block = {"type": "tool_use", "id": new_id("toolu"), "name": call.name}
        block["input"] = {}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(call.args)}
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    stop = "refusal" if reply.refused else "tool_use" if reply.call else "end_turn"
    yield {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage}
    yield {"type": "message_stop"}


def responses_events(reply: Reply) -> Iterator[Json | float]:
    response = {"id": new_id("resp")}
    yield {"type": "response.created", "response": response}
    if reply.refused:
        error = {"code": "cyber_policy", "message": "This request was flagged."}
        yield {"type": "response.failed", "response": {**response, "error": error}}
        return
    item: Json
    if reply.pieces:
        item = {"type": "message", "id": new_id("msg"), "role": "assistant"}
        if len(reply.pieces) > 1:
            empty = {**item, "content": []}
            yield {
                "type": "response.output_item.added",
                "output_index": 0,
                "item": empty,
            }
            for piece in reply.pieces:
                yield reply.gap
                yield {"type": "response.output_text.delta", "delta": piece}
        else:
            yield reply.gap
        item["content"] = [{"type": "output_text", "text": "".join(reply.pieces)}]
        yield {"type": "response.output_item.done", "output_index": 0, "item": item}
    if call := reply.call:
        index = 1 if reply.pieces else 0
        item = {"call_id": new_id("call"), "name": call.name}
        if isinstance(call.args, str):
            item |= {"type": "custom_tool_call", "input": call.args}
        else:
            item |= {"type": "function_call", "arguments": json.dumps(call.args)}
        if call.name.startswith("mcp__"):
            item["namespace"], _, item["name"] = call.name.rpartition("__")
        elif call.name in ("spawn_agent", "wait_agent"):
            item["namespace"] = "collaboration"
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    usage = {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15}
    yield {"type": "response.completed", "response": {**response, "usage": usage}}


def chat_events(reply: Reply, model: str) -> Iterator[Json | float]:
    head = {"id": new_id("chatcmpl"), "object": "chat.completion.chunk"}

    def chunk(delta: Json, finish: str | None = None) -> Json:
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        return {
            **head,
            "created": int(time.time()),
            "model": model,
            "choices": [choice],
        }

    yield chunk({"role": "assistant"})
    for piece in reply.pieces:
        yield reply.gap
        yield chunk({"content": piece})
    if call := reply.call:
        function = {"name": call.name, "arguments": json.dumps(call.args)}
        entry = {"index": 0, "id": new_id("call"), "type": "function"}
        yield chunk({"tool_calls": [{**entry, "function": function}]})
    usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
    yield chunk({}, "tool_calls" if reply.call else "stop") | {"usage": usage}


def gemini_response(parts: list[Json], last: bool) -> Json:
    candidate = {"index": 0, "content": {"role": "model", "parts": parts}}
    if not last:
        return {"candidates": [candidate]}
    usage = {"promptTokenCount": 10, "candidatesTokenCount": 5, "totalTokenCount": 15}
    return {
        "candidates": [candidate | {"finishReason": "STOP"}],
        "usageMetadata": usage,
    }


def gemini_events(reply: Reply) -> Iterator[Json | float]:
    for number, piece in enumerate(reply.pieces, 1):
        yield reply.gap
        last = number == len(reply.pieces) and not reply.call
        yield gemini_response([{"text": piece}], last)
    if call := reply.call:
        part = {"functionCall": {"name": call.name, "args": call.args}}
        yield gemini_response([part], last=True)


def whole(reply: Reply, api: str) -> Json:
    """The answer to a request that is not streamed: an agent's own side question."""
    text = "".join(reply.pieces)
    if api == "gemini":
        return gemini_response([{"text": text}], last=True)
    if api == "messages":
        usage = {"input_tokens": 10, "output_tokens": 5}
        head = {"id": new_id("msg"), "type": "message", "role": "assistant"}
        return {**head, "content": blocks(text), "usage": usage}
    message = {"role": "assistant", "content": text}
    choice = {"index": 0, "message": message, "finish_reason": "stop"}
    usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
    head = {"id": new_id("chatcmpl"), "object": "chat.completion"}
    return {**head, "choices": [choice], "usage": usage}


def sse(event: Json) -> str:
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"
