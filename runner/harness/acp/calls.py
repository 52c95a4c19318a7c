"""Reads an agent's tool calls as steps, and as questions for its owner."""

import msgspec

from runner.harness.acp.session import table
from runner.harness.base import ToolCall
from runner.harness.process.cli import Json
from runner.harness.steps import ToolResult, ToolUse

# Others than the owner see these names, so none comes from the agent's own words.
TOOLS = {
    "execute": "Bash",
    "read": "Read",
    "edit": "Edit",
    "delete": "Delete",
    "move": "Move",
    "search": "Search",
    "fetch": "Fetch",
    "think": "Think",
}
# These say nothing of what a call does, and a model words them anew when it repeats one.
INCIDENTAL_FIELDS = ("description", "timeout", "initial_wait")
CANCELLED = {"outcome": {"outcome": "cancelled"}}


def tool_use(call: Json) -> ToolUse:
    return ToolUse(str(call.get("toolCallId")), _tool(call), _subject(call), _arguments(call))


def tool_result(call: Json) -> ToolResult:
    texts = (table(part, "content").get("text") for part in _listed(call, "content"))
    output = "\n".join(text for text in texts if isinstance(text, str))
    return ToolResult(str(call.get("toolCallId")), output, call.get("status") == "failed")


def question(call: Json) -> ToolCall:
    """It names no folder, so it is never kept: with no sandbox, a turn can write anything."""
    tool, subject, arguments = _tool(call), _subject(call), _arguments(call)
    if tool == "Bash":
        return ToolCall("command", tool, subject, True, arguments)
    whole, edits = f"{subject} {arguments}".strip(), tool in ("Edit", "Delete", "Move")
    return ToolCall("edit" if edits else "other", tool, subject, True, whole)


def reply(request: Json, *, allowed: bool) -> Json:
    """Only ever for this once. Ids differ between agents, and kinds do not."""
    kind = "allow_once" if allowed else "reject_once"
    for option in _listed(request, "options"):
        if option.get("kind") == kind:
            return {"outcome": {"outcome": "selected", "optionId": option.get("optionId")}}
    return CANCELLED


def _tool(call: Json) -> str:
    return TOOLS.get(str(call.get("kind")), "Tool")


def _subject(call: Json) -> str:
    """A title may be the model's own wording, so it comes last."""
    command = table(call, "rawInput").get("command")
    if call.get("kind") == "execute" and isinstance(command, str):
        return command
    places = [*_listed(call, "locations"), *_listed(call, "content")]
    paths = dict.fromkeys(str(one["path"]) for one in places if "path" in one)
    return ", ".join(paths) if paths and _tool(call) != "Bash" else str(call.get("title", ""))


def _arguments(call: Json) -> str:
    if not isinstance(raw := call.get("rawInput", {}), dict):  # it may be any JSON
        return msgspec.json.encode(raw, order="sorted").decode()
    given = {key: value for key, value in raw.items() if key not in INCIDENTAL_FIELDS}
    if call.get("kind") == "execute":
        command = _subject(call)
        given = {key: value for key, value in given.items() if value not in (command, [command])}
    diffs = [part for part in _listed(call, "content") if part.get("type") == "diff"]
    shown = given or [{key: one.get(key) for key in ("oldText", "newText")} for one in diffs]
    return msgspec.json.encode(shown, order="sorted").decode() if shown else ""


def _listed(fields: Json, key: str) -> list[Json]:
    value = fields.get(key)
    return [one for one in value if isinstance(one, dict)] if isinstance(value, list) else []
