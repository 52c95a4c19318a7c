"""Reads codex's items as steps, and its requests as calls for the owner to allow."""

import os
import shlex
from contextlib import suppress
from pathlib import Path

import msgspec

from runner.harness.base import ToolCall
from runner.harness.process.cli import Json
from runner.harness.process.rpc import Message
from runner.harness.steps import Todo, TodoList, ToolResult, ToolUse

NO_TOOLS = (
    *("userMessage", "agentMessage", "reasoning", "plan", "hookPrompt", "contextCompaction"),
    "subAgentActivity",
)
SHELL_FOLDERS = ("/bin", "/usr/bin", "/usr/local/bin", "/opt/homebrew/bin")
MAX_UNWRAPPED = 100_000  # shlex takes quadratic time


def tool_use(item: Json, workspace: Path, parent: str | None) -> ToolUse:
    tool, subject, arguments = item["type"], "", ""
    match item:
        case {"type": "commandExecution", "command": str(command)}:
            tool, subject = "Bash", unwrapped(command)
        case {"type": "fileChange"}:
            paths = (path.removeprefix(f"{workspace}/") for path in _paths(item))
            tool, subject, arguments = "Edit", ", ".join(paths), _patch(item)
        case {"type": "mcpToolCall", "server": server, "tool": name}:
            tool, arguments = f"{server}__{name}", _canonical(item.get("arguments"))
        case {"type": "webSearch"}:
            tool, subject = "WebSearch", item.get("query") or ""
        case {"type": "imageView", "path": str(path)}:
            tool, subject = "Read", path.removeprefix(f"{workspace}/")
        case {"type": "collabAgentToolCall"}:
            tool, subject = "Agent", item.get("prompt") or item.get("tool", "")
    return ToolUse(item["id"], tool, subject, arguments, parent)


def tool_result(item: Json) -> ToolResult:
    parts = (item.get("result") or {}).get("content", ()) if item["type"] == "mcpToolCall" else ()
    output = item.get("aggregatedOutput") or "\n".join(part.get("text", "") for part in parts)
    output = output or (item.get("error") or {}).get("message", "")
    return ToolResult(item["id"], output, item.get("status") in ("failed", "declined"))


def todo_list(plan: list[Json]) -> TodoList:
    return TodoList(tuple(Todo(one["step"], one["status"].replace("inP", "in_p")) for one in plan))


def call_in(
    request: Message, started: dict[str, Json], workspace: Path, variables: dict[str, str]
) -> ToolCall | None:
    """None for a request that is no question for the owner. `started` has the open items.

    `variables` are those that the project gives every command. They can change what any program
    runs, so the owner is shown them, and such a call is never kept.
    """
    fields = request.params
    match request.method, fields:
        # Only where an administrator has it ask.
        case _, {"networkApprovalContext": {"host": str(host)}}:
            return host_call(host.lower())
        case "item/commandExecution/requestApproval", {"command": str(command)}:
            more = {key: fields.get(key) for key in ("additionalPermissions", "kind")}
            more = {key: value for key, value in more.items() if value not in (None, "command")}
            more |= {"variables": variables} if variables else {}
            # It offers to keep the command unless one of the owner's rules is what asks.
            by_rule = not fields.get("proposedExecpolicyAmendment")
            folder = Path(fields.get("cwd") or workspace)
            return ToolCall(
                "command", "Bash", unwrapped(command), True, _canonical(more), folder, by_rule
            )
        case "item/fileChange/requestApproval", {"itemId": str(item_id)} if item_id in started:
            paths, root = _paths(started[item_id]), workspace.resolve()
            outside = not all(Path(os.path.realpath(p)).is_relative_to(root) for p in paths)
            return ToolCall("edit", "Edit", ", ".join(paths), outside, _patch(started[item_id]))
        case "mcpServer/elicitation/request", {
            "serverName": str(server),
            "_meta": {"codex_approval_kind": "mcp_tool_call", **meta},
        }:
            tool = f"mcp__{server}__{meta.get('tool_name', '')}"
            return ToolCall("mcp", tool, server, arguments=_canonical(meta.get("tool_params")))
    return None


def host_call(host: str) -> ToolCall:
    return ToolCall("host", "Network", host)


def reply_to(request: Message, *, allowed: bool) -> Json:
    key = "action" if request.method == "mcpServer/elicitation/request" else "decision"
    return {key: "accept" if allowed else "decline"}


def unwrapped(command: str) -> str:
    """It comes as `/bin/bash -c 'pytest'`. A shell of the model's own choosing stays in view."""
    with suppress(ValueError):
        match shlex.split(command) if len(command) < MAX_UNWRAPPED else ():
            case [shell, "-c", script] if os.path.dirname(shell) in SHELL_FOLDERS:
                if os.path.basename(shell) in ("sh", "bash", "zsh"):
                    return script
    return command


def _paths(item: Json) -> list[str]:
    ends = ((one["path"], one["kind"].get("move_path")) for one in item["changes"])
    return [path for pair in ends for path in pair if path]


def _patch(item: Json) -> str:
    return "\n".join(
        " ".join(filter(None, [one["kind"]["type"], one["path"], one["kind"].get("move_path")]))
        + f"\n{one['diff']}"
        for one in item["changes"]
    )


def _canonical(fields: object) -> str:
    return msgspec.json.encode(fields, order="sorted").decode() if fields else ""
