"""Reads a request's conversation, and turns its directives into tool calls."""

import json
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

Json = dict[str, Any]

TOOL_VERBS = ("run", "read", "write", "tool")
VERBS = (
    *TOOL_VERBS,
    "say",
    "recall",
    "sleep",
    "hold",
    "status",
    "big",
    "drip",
    "refuse",
    "broke",
    "silence",
)
LAST_DIRECTIVE = re.compile(rf".*\[\[({'|'.join(VERBS)}|steps)(?:\s+(.*?))?\]\](?!\])", re.DOTALL)
# Context that the CLIs themselves send in the user role. A hook's wake-up is kept.
INJECTED = re.compile(
    r"\s*(<system-reminder>(?!.*<task-notification>)|<environment_context>"
    r"|<skill>|<turn_aborted>|# AGENTS\.md instructions|\[Request interrupted"
    r"|<session_context>|\[Image: source: |Image file at path )",
    re.DOTALL,
)
# What the codex harness says once the owner has answered. A model does as it is told.
OWNER_ANSWERED = ("The sandbox stopped a command", "Your owner allowed that command")
# How Claude passes on a user message that came in mid-turn, in the system role.
STEERED = re.compile(r"new message while you were working:\n(.*?)\n\nThis is how", re.DOTALL)
# The ACP agents' tools, with the names of their arguments: gemini and qwen first,
# then opencode, then copilot.
ACP_TOOLS: dict[str, dict[str, tuple[str, ...]]] = {
    "run": {"run_shell_command": ("command",), "bash": ("command", "description")},
    "read": {"read_file": ("file_path",), "read": ("filePath",), "view": ("path",)},
    "write": {
        "write_file": ("file_path", "content"),
        "write": ("filePath", "content"),
        "create": ("path", "file_text"),
    },
}
# Unless told, Codex goes on after 10 s without a command's result. It allows no more than this.
PATIENT = {"yield_time_ms": 30_000}
PATIENT_SCRIPT = '// @exec: {"yield_time_ms": 120000}'
MCP_SPELLINGS = ("mcp__{}__{}", "mcp_{}_{}", "{}_{}", "{}-{}")


@dataclass
class Call:
    """A tool call; a str argument is the input of a Codex free-form tool."""

    name: str
    args: Json | str


@dataclass
class Reply:
    """One response: text in pieces that come `gap` seconds apart, then maybe a call."""

    pieces: list[str]
    gap: float = 0
    call: Call | None = None
    refused: bool = False


def blocks(content: str | list[Json]) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def flatten(content: str | list[Json]) -> str:
    return "\n".join(block.get("text", "") for block in blocks(content))


def conversation(items: list[Json]) -> tuple[list[str], list[str]]:
    """Return the user texts, and the tool results that follow the newest."""
    texts: list[str] = []
    results: list[str] = []
    for item in items:
        if item.get("type", "").endswith("_call_output"):
            # Codex puts a timing header before the output proper.
            output = flatten(item["output"])
            results.append(output.split("Output:\n", 1)[-1].lstrip("\n"))
        elif item.get("role") == "tool":
            results.append(flatten(item["content"]))
        elif item.get("role") == "system":
            if steered := STEERED.findall(flatten(item["content"])):
                texts += steered
                results = []
        elif item.get("role") == "user":
            for block in blocks(item["content"]):
                text = block.get("text", "")
                if block["type"] == "tool_result":
                    results.append(flatten(block.get("content", "")))
                elif text.startswith("<user_shell_command>"):  # in place of the call that ended
                    results[-1:] = [text.split("Output:\n", 1)[-1].partition("\n</result>")[0]]
                elif text.startswith(OWNER_ANSWERED):
                    results = results[:-1] if "run the command again" in text else results
                elif text and not INJECTED.match(text):
                    texts.append(text)
                    results = []
    return texts, results


def gemini_items(contents: list[Json]) -> Iterator[Json]:
    """Gemini's conversation, in the shape of Chat Completions."""
    for content in contents:
        for part in content["parts"]:
            if "functionResponse" in part:
                response = part["functionResponse"]["response"]
                output = response.get("output", response.get("error", response))
                yield {"role": "tool", "content": str(output)}
            else:
                yield {"role": content.get("role"), "content": part.get("text", "")}


def steps_left(text: str, calls_made: int) -> list[tuple[str, str]]:
    """The verbs and arguments of a user text that follow its first tool calls."""
    found = LAST_DIRECTIVE.match(text)
    verb, arg = found.groups("") if found else ("say", "ok")
    if verb != "steps":
        return [] if calls_made else [(verb, arg)]
    played, left = [], []
    for step in arg.split(";;"):
        verb, arg = [*step.strip().split(maxsplit=1), "", ""][:2]
        if verb == "again":
            return [*left, *played[-1:]]
        if verb not in VERBS:
            raise ValueError(f"no such step: {verb!r}")
        if calls_made:
            calls_made -= verb in TOOL_VERBS
            played.append((verb, arg))
        else:
            left.append((verb, arg))
    return left


def claude_call(verb: str, arg: str) -> Call:
    head, _, rest = arg.partition(" ")
    if verb == "run":
        return Call("Bash", {"command": arg})
    if verb == "read":
        return Call("Read", {"file_path": arg})
    if verb == "write":
        return Call("Write", {"file_path": head, "content": rest + "\n"})
    return Call(head, json.loads(rest or "{}"))


def codex_call(verb: str, arg: str, offered: set[str]) -> Call:
    head, _, rest = arg.partition(" ")
    if verb == "run":
        call = Call("exec_command", {"cmd": arg, **PATIENT})
    elif verb == "read":
        call = Call("exec_command", {"cmd": f"cat -- {shlex.quote(arg)}", **PATIENT})
    elif verb == "write":
        added = "".join(f"+{line}\n" for line in rest.split("\n"))
        patch = f"*** Begin Patch\n*** Add File: {head}\n{added}*** End Patch"
        call = Call("apply_patch", patch)
    else:
        call = Call(head, json.loads(rest or "{}"))
    if call.name in offered or "exec" not in offered:
        return call
    # Current Codex models reach their tools through one JavaScript tool.
    invoke = f"await tools.{call.name}({json.dumps(call.args)})"
    return Call("exec", f"{PATIENT_SCRIPT}\nconst r = {invoke}; text(r?.output ?? r);")


def offered_tools(body: Json) -> set[str]:
    """The names of the tools that Codex lets the model call directly."""
    tools = list(body.get("tools") or [])
    for item in body["input"]:
        tools += item.get("tools", [])
    names = set()
    for tool in tools:
        name = tool.get("name", "")
        prefix = f"{name}__" if name.startswith("mcp__") else ""
        names |= {prefix + inner["name"] for inner in tool.get("tools", ())} or {name}
    return names


def acp_call(verb: str, arg: str, body: Json) -> Call | None:
    """None for a request without tools: agents ask for titles and summaries too."""
    offered = {
        function["name"]
        for tool in body.get("tools") or []
        for function in tool.get("functionDeclarations") or [tool.get("function")]
        if function
    }
    if not offered:
        return None
    head, _, rest = arg.partition(" ")
    if verb == "tool":
        mcp = re.fullmatch(r"mcp__(.+?)__(.+)", head)
        names = [form.format(*mcp.groups()) for form in MCP_SPELLINGS] if mcp else []
        name = next((name for name in names if name in offered), head)
        return Call(name, json.loads(rest or "{}"))
    tools = ACP_TOOLS[verb]
    name = next((name for name in tools if name in offered), next(iter(tools)))
    values = (head, rest + "\n") if verb == "write" else (arg, "scripted")
    return Call(name, dict(zip(tools[name], values, strict=False)))
