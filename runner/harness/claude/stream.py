"""Reads a turn's steps out of claude's events."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from runner.harness.process.cli import Json
from runner.harness.steps import Status, Step, Text, Todo, TodoList, ToolResult, ToolUse

SUBJECT_FIELDS = ("command", "file_path", "pattern", "url", "query", "skill", "description")


class StepParser:
    def __init__(self, workspace: Path) -> None:
        self._workspace = workspace
        self._message = ""  # the one that is streaming
        self._streamed: set[str] = set()

    def steps_in(self, event: Json) -> Iterator[Step]:
        parent = event.get("parent_tool_use_id")
        match event:
            case {"type": "stream_event", "event": dict(part)} if not parent:
                yield from self._in_part(part)
            case {"type": "assistant", "message": {"content": list(blocks), "id": str(message)}}:
                # A whole message follows its parts, but claude does not always stream.
                unseen = not (parent or "error" in event or message in self._streamed)
                for block in blocks:
                    if block.get("type") == "tool_use":
                        yield from self._in_call(block, parent)
                    elif block.get("type") == "text" and unseen:
                        yield Text(str(event.get("uuid", message)), block["text"])
            case {"type": "user", "message": {"content": list(blocks)}}:
                for block in blocks:
                    if block.get("type") == "tool_result":
                        output = _text_of(block.get("content", ""))
                        yield ToolResult(block["tool_use_id"], output, bool(block.get("is_error")))
            case {"type": "system", "subtype": "api_retry"}:
                yield Status("retrying after a provider error")
            case {"type": "system", "subtype": "status", "status": "compacting"}:
                yield Status("compacting its context")

    def _in_part(self, part: Json) -> Iterator[Step]:
        match part:
            case {"type": "message_start", "message": {"id": str(message)}}:
                self._message = message
            case {"index": index, "delta": {"type": "text_delta", "text": str(text)}}:
                self._streamed.add(self._message)
                yield Text(f"{self._message}.{index}", text)

    def _in_call(self, block: Json, parent: str | None) -> Iterator[Step]:
        fields = block.get("input", {})
        field = next((name for name in SUBJECT_FIELDS if name in fields), None)
        subject = str(fields.get(field, "")).removeprefix(f"{self._workspace}/")
        says_more = fields.keys() - {field, "description"}
        arguments = msgspec.json.encode(fields).decode() if says_more else ""
        yield ToolUse(block["id"], block["name"].removeprefix("mcp__"), subject, arguments, parent)
        if block["name"] == "TodoWrite" and not parent:
            with suppress(KeyError, TypeError, msgspec.ValidationError):  # claude refuses it too
                items = [
                    {"text": one["content"], "state": one["status"]} for one in fields["todos"]
                ]
                yield TodoList(msgspec.convert(items, tuple[Todo, ...]))


def _text_of(content: str | list[Json]) -> str:
    if isinstance(content, str):
        return content
    return "\n".join(block.get("text", f"({block.get('type')})") for block in content)
