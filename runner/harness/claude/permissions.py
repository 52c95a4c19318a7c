"""Answers claude when it asks whether a call may be made."""

import asyncio
from fnmatch import fnmatchcase
from pathlib import Path
from urllib.parse import urlsplit

import msgspec

from runner.harness.base import ToolCall, Turn
from runner.harness.claude import account
from runner.harness.claude.extensions import PLUGIN
from runner.harness.claude.instructions import Nested
from runner.harness.claude.setup import Setup
from runner.harness.hooks import Judge
from runner.harness.process.cli import Json

# These say nothing of what a call does, and a model words them anew when it repeats one.
INCIDENTAL_FIELDS = ("description", "timeout", "dangerouslyDisableSandbox")
EDITING_TOOLS = ("Edit", "Write", "NotebookEdit")
PARTY_TOOLS = "mcp__party__"
DENIED = "Your owner did not allow this call. Go on without it, and say so in your answer."
# A command goes on when its host is refused, and its output then says "user denied".
UNANSWERED = (
    "Your owner has not answered yet, and has not denied anything. End your turn now: it is "
    "resumed with the answer."
)
ALLOW = {"behavior": "allow"}
WATCHED = "|".join(("Bash", "Agent", "WebFetch", "WebSearch", "mcp__.*", *EDITING_TOOLS))


def callbacks(setup: Setup) -> Json:
    """Hooks that call this process, and run no program. The owner's own go by their number."""
    ours = {"matcher": f"^({WATCHED})$", "hookCallbackIds": ["before"]}
    owners = [
        {"matcher": hook.matcher, "hookCallbackIds": [str(n)], "timeout": hook.handler.timeout + 60}
        for n, hook in enumerate(setup.hooks)
    ]
    return {
        "PreToolUse": [ours, *owners],
        "PostToolUse": [{"matcher": "Read|Bash", "hookCallbackIds": ["after"]}],
        "PostToolUseFailure": [{"matcher": "Bash", "hookCallbackIds": ["after"]}],
    }


class Permissions:
    """One turn's."""

    def __init__(
        self, turn: Turn, setup: Setup, nested: Nested | None, judge: Judge | None
    ) -> None:
        self._turn = turn
        self._setup = setup
        self._nested = nested
        self._judge = judge
        self._hooks_ask: dict[str, list[str]] = {}  # why, by the call's id
        self._folders: dict[str, Path] = {}  # where each command that may ask would run
        self._asking = asyncio.Lock()  # calls can run side by side; the owner gets one at a time
        self.parked: ToolCall | None = None
        self.widened = False  # the owner allowed something, which the process may remember

    async def on_hook(self, callback: str, event: Json) -> Json:
        name, tool, fields = event["hook_event_name"], event["tool_name"], event["tool_input"]
        output: Json = {}
        if callback.isdigit():
            output = await self._ruling_of_hook(int(callback), event)
        elif callback == "after" and tool == "Bash":
            output = {"additionalContext": UNANSWERED} if self.parked else {}
        elif callback == "after":
            if self._nested and (notes := self._nested.for_file(Path(fields["file_path"]))):
                output = {"additionalContext": notes}
        elif self._must_come_here(tool, fields):
            output = {"permissionDecision": "ask"}
        elif tool == "Agent":
            output = self._with_plugin_name(fields)
        elif tool.startswith(PARTY_TOOLS):
            masked = account.masked(fields, self._setup.private_address)
            output = {"updatedInput": masked} if masked != fields else {}
        if tool == "Bash":
            self._folders[event["tool_use_id"]] = Path(event["cwd"])
        return {"hookSpecificOutput": {"hookEventName": name, **output}} if output else {}

    async def decide(self, request: Json) -> Json:
        call = self._call_in(request)
        if reasons := self._hooks_ask.pop(request.get("tool_use_id", ""), None):
            said = ", ".join(filter(None, [call.arguments, *sorted(reasons)]))
            call = msgspec.structs.replace(call, arguments=said, by_rule=True)
        if not call.by_rule and self._is_within_tier(call):
            return ALLOW
        async with self._asking:
            if self.parked is None:
                verdict = await self._turn.approve(call)
                if verdict == "allow":
                    self.widened = True
                    return ALLOW
                if verdict == "deny":
                    return {"behavior": "deny", "message": DENIED}
                self.parked = call
        return {"behavior": "deny", "message": "Waiting for your owner.", "interrupt": True}

    async def _ruling_of_hook(self, number: int, event: Json) -> Json:
        assert self._judge
        if not (ruling := await self._judge.rule_on(self._setup.hooks[number], event)):
            return {}
        if ruling.decision == "deny":
            return {"permissionDecision": "deny", "permissionDecisionReason": ruling.reason}
        self._hooks_ask.setdefault(event["tool_use_id"], []).append(ruling.reason)
        return {"permissionDecision": "ask"}

    def _must_come_here(self, tool: str, fields: Json) -> bool:
        """claude would let some of these pass by itself: a well-known host, or for a skill."""
        if tool == "Bash":
            return _leaves_sandbox(fields)
        if tool == "Agent":
            return bool(fields.get("isolation"))
        if tool in EDITING_TOOLS:
            return self._setup.tier == "read-only"
        return not tool.startswith(PARTY_TOOLS)

    def _is_within_tier(self, call: ToolCall) -> bool:
        if (reach := self._setup.reach) is None:
            return True
        match call.kind:
            case "command":
                return not call.outside
            case "host":
                listed = any(fnmatchcase(call.subject, host.lower()) for host in reach.hosts)
                return listed and call.tool == "WebFetch"
            case "search" | "mcp":
                return self._turn.from_owner and not self._turn.mixed
        return call.tool == "Skill"

    def _call_in(self, request: Json) -> ToolCall:
        tool, fields = request["tool_name"], dict(request["input"])
        by_rule = request.get("decision_reason_type") == "rule" or "matched_ask_rule" in request
        if tool == "Bash":
            outside = _leaves_sandbox(fields)
            outside |= request.get("decision_reason_type") == "sandboxOverride"
            outside |= self._setup.reach is None
            command, folder = fields.pop("command"), self._folders.get(request["tool_use_id"])
            rest = {name: value for name, value in fields.items() if name not in INCIDENTAL_FIELDS}
            return ToolCall("command", tool, command, outside, _canonical(rest), folder, by_rule)
        if tool == "SandboxNetworkAccess":
            return ToolCall("host", "Network", fields["host"].lower(), by_rule=by_rule)
        if tool == "WebFetch" and (host := _plain_host(url := fields["url"])):
            return ToolCall("host", tool, host, arguments=url, by_rule=by_rule)
        call = ToolCall("other", tool, "", arguments=_canonical(fields), by_rule=by_rule)
        if tool == "WebSearch":
            return msgspec.structs.replace(call, kind="search", subject=fields["query"])
        if tool.startswith("mcp__"):
            return msgspec.structs.replace(call, kind="mcp", subject=tool.split("__")[1])
        if tool in EDITING_TOOLS:
            path = fields.get("file_path") or fields["notebook_path"]
            return msgspec.structs.replace(call, kind="edit", subject=path)
        return call

    def _with_plugin_name(self, fields: Json) -> Json:
        """The project's notes call a sub-agent by its own name."""
        personal, name = self._setup.personal, fields.get("subagent_type")
        if personal and name in personal.extensions.agents:
            return {"updatedInput": fields | {"subagent_type": f"{PLUGIN}:{name}"}}
        return {}


def _leaves_sandbox(fields: Json) -> bool:
    return fields.get("dangerouslyDisableSandbox", False) is not False


def _plain_host(url: str) -> str | None:
    """None where two parsers might disagree about the host."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return None
    plain = parts.netloc.isascii() and not set(parts.netloc) & set("@\\% \t")
    return parts.hostname if plain and parts.scheme in ("http", "https") else None


def _canonical(fields: Json) -> str:
    return msgspec.json.encode(fields, order="sorted").decode() if fields else ""
