"""A call, as its owner is asked about it."""

from pathlib import Path

from relay.text import one_line
from runner.approvals.keeping import hosts_with
from runner.harness.base import ToolCall

_UNCONFINED = "with no sandbox"


def spell_out(call: ToolCall, workspace: Path, *, sandboxed: bool) -> str:
    """The whole call. An approval that is good once is matched by this."""
    if call.kind == "host" and not call.arguments:
        return f"{call.tool}: {' '.join(hosts_with(call.subject))}"
    if call.kind != "command":
        return f"{call.tool}: {call.arguments or call.subject}"
    elsewhere = call.folder and call.folder.resolve() != workspace.resolve()
    notes = [_where(call, sandboxed) * call.outside, f"in {call.folder}" * bool(elsewhere)]
    said = ", ".join(filter(None, [*notes, call.arguments]))
    return f"{call.tool} ({said}): {call.subject}" if said else f"{call.tool}: {call.subject}"


def summary(call: ToolCall, workspace: Path, *, sandboxed: bool) -> str:
    """What follows "wants to"."""
    subject = one_line(call.subject.removeprefix(f"{workspace}/"), 120)
    match call.kind:
        case "host":
            return f"reach {' and '.join(hosts_with(subject))}"
        case "command":
            return f"run a command {_where(call, sandboxed)}"
        case "edit":
            return f"change {subject or 'files'}"
        case "search":
            return "search the web"
        case "mcp":
            return f"use your MCP server {subject}"
        case "server":
            where = "outside the sandbox" if sandboxed else _UNCONFINED
            return f"start the MCP server {subject}, which is new or changed, {where}"
    return f"use {one_line(call.tool, 120)}"


def _where(call: ToolCall, sandboxed: bool) -> str:
    if not sandboxed:
        return _UNCONFINED
    return "outside the sandbox" if call.outside else "in the sandbox"
