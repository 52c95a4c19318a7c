"""Follows one turn through claude's stream of events, and answers its questions."""

import msgspec

from runner.harness.base import (
    Answered,
    Ending,
    Failed,
    Parked,
    ProviderError,
    ToolCall,
    Turn,
    Usage,
    UsageLimit,
)
from runner.harness.model import StaleSession
from runner.harness.process.cli import Cli, Json
from runner.harness.steps import Status, ToolUse

SUBJECT_FIELDS = ("command", "file_path", "pattern", "url", "query", "description")
# These say nothing of what a call does, and a model words them anew when it repeats one.
INCIDENTAL_FIELDS = ("description", "timeout")
DENIED = "Your owner did not allow this call. Go on without it, and say so in your answer."


def leaves_sandbox(request: Json) -> bool:
    asked = request["input"].get("dangerouslyDisableSandbox", False) is not False
    return asked or request.get("decision_reason_type") == "sandboxOverride"


def tool_call(request: Json) -> ToolCall:
    tool, fields = request["tool_name"], dict(request["input"])
    if tool == "SandboxNetworkAccess":
        return ToolCall("host", tool, fields["host"])
    if tool != "Bash":
        return ToolCall("other", tool, "", arguments=_canonical(fields))
    command = fields.pop("command")
    for name in (*INCIDENTAL_FIELDS, "dangerouslyDisableSandbox"):
        fields.pop(name, None)
    return ToolCall("command", tool, command, leaves_sandbox(request), _canonical(fields))


def _canonical(fields: Json) -> str:
    return msgspec.json.encode(fields, order="sorted").decode() if fields else ""


class Exchange:
    """One prompt sent to a process, and all that comes back up to its result."""

    def __init__(self, cli: Cli, turn: Turn) -> None:
        self._cli = cli
        self._turn = turn
        self._cost_before = turn.totals.cost_usd or 0.0
        self._parked: ToolCall | None = None
        self._limit: Json | None = None
        self._api_error: str | None = None
        self.session: str | None = None
        self.acted = False
        self.widened = False  # the owner allowed something, which the process may remember

    async def play(self) -> Json | None:
        """Return the `result` event, or None if the process ended without one."""
        if self._turn.fork:  # a copy starts with the cost of its source
            ask = {"subtype": "get_usage", "skip_behaviors": True}
            self._send({"type": "control_request", "request_id": "cost", "request": ask})
        message = {"role": "user", "content": self._turn.prompt}
        # Without client_composed, a leading / is a command and @path reads a file.
        self._send({"type": "user", "message": message, "client_composed": True})
        while (event := await self._cli.next_event()) is not None:
            match event:
                case {"type": "system", "subtype": "init", "session_id": str(session)}:
                    self.session = session
                    self._turn.on_session(session)
                case {"type": "assistant", "error": str(error)}:
                    self._api_error = error
                case {"type": "assistant", "message": {"content": list(blocks)}}:
                    self._note_tools(blocks)
                case {"type": "system", "subtype": "api_retry"}:
                    self._turn.on_step(Status("retrying after a provider error"))
                case {"type": "rate_limit_event", "rate_limit_info": dict(limit)}:
                    self._limit = limit if limit.get("status") == "rejected" else None
                case {"type": "control_request", "request_id": request_id, "request": request}:
                    await self._answer(request_id, request)
                case {"response": {"response": {"session": {"total_cost_usd": cost}}}}:
                    self._cost_before = cost
                case {"type": "result"}:
                    stale = "No conversation found" in str(event.get("errors"))
                    if stale and self._turn.session and self.session is None:
                        raise StaleSession
                    return event
        return None

    def ending(self, result: Json) -> Ending:
        if self._parked:
            return Parked(self._parked)
        text = result.get("result") or ""
        if not result.get("is_error"):
            return Answered(text)
        said = text or "; ".join(result.get("errors", ())) or result.get("subtype", "")
        status = result.get("api_error_status")
        if self._api_error == "authentication_failed":
            return Failed("signed_out", said)
        if self._api_error == "rate_limit" and self._limit:
            return UsageLimit(self._limit.get("resetsAt"), said, self.acted)
        if self._api_error and (status is None or status in (408, 429) or status >= 500):
            return ProviderError(said, self.acted)
        return Failed("provider_refused" if self._api_error else "cli_failed", said)

    def usage(self, result: Json) -> tuple[Usage, Usage]:
        """This turn's, and the session's so far. Only the cost comes cumulative."""
        counts, before = result.get("usage", {}), self._turn.totals
        kinds = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
        read, written = sum(counts.get(kind, 0) for kind in kinds), counts.get("output_tokens", 0)
        total = result.get("total_cost_usd", 0.0)
        # A process that was killed saves no total, and the next one counts from nothing.
        cost = total - self._cost_before if total >= self._cost_before else total
        return (
            Usage(read, written, round(cost, 9)),
            Usage(before.input_tokens + read, before.output_tokens + written, total),
        )

    def _send(self, event: Json) -> None:
        self._cli.child.send(msgspec.json.encode(event) + b"\n")

    def _note_tools(self, blocks: list[Json]) -> None:
        for block in blocks:
            if block.get("type") == "tool_use":
                self.acted = True
                fields = block.get("input", {})
                subject = next((str(fields[f]) for f in SUBJECT_FIELDS if f in fields), "")
                subject = subject.removeprefix(f"{self._turn.workspace}/")
                tool = block["name"].removeprefix("mcp__")
                self._turn.on_step(ToolUse(block["id"], tool, subject))

    async def _answer(self, request_id: str, request: Json) -> None:
        if request.get("subtype") == "can_use_tool":
            reply = {"subtype": "success", "response": await self._decide(request)}
        else:
            reply = {"subtype": "error", "error": "Nobody is here to answer this."}
        self._send({"type": "control_response", "response": {"request_id": request_id, **reply}})

    async def _decide(self, request: Json) -> Json:
        tier = self._turn.tier
        in_sandbox = request["tool_name"] == "Bash" and not leaves_sandbox(request)
        if tier == "full" or (tier == "workspace-write" and in_sandbox):
            return {"behavior": "allow"}
        if self._parked is None:
            call = tool_call(request)
            verdict = await self._turn.approve(call)
            if verdict == "allow":
                self.widened = True
                return {"behavior": "allow"}
            if verdict == "deny":
                return {"behavior": "deny", "message": DENIED}
            self._parked = call
        return {"behavior": "deny", "message": "Waiting for your owner.", "interrupt": True}
