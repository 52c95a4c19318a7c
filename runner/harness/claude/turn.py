"""Follows one turn through claude's stream of events, and answers its questions."""

import asyncio
import base64
import uuid
from contextlib import nullcontext

import msgspec

from runner.harness.base import (
    Answered,
    Ending,
    Failed,
    Image,
    NoCredit,
    Parked,
    ProviderError,
    Refused,
    SpoiledSession,
    Turn,
    Usage,
    UsageLimit,
)
from runner.harness.claude.permissions import Permissions
from runner.harness.claude.stream import StepParser
from runner.harness.model import StaleSession
from runner.harness.process.cli import Cli, Json
from runner.harness.steering import Steer
from runner.harness.steps import SteerTaken, ToolResult, ToolUse

INPUT_KINDS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
GO_ON = "Go on, as the last message says."
NO_CREDIT_FIX = "Add credit to the account that claude is signed in to."


def send(cli: Cli, event: Json) -> None:
    cli.child.send(msgspec.json.encode(event) + b"\n")


def control(cli: Cli, subtype: str, **fields: object) -> None:
    request = {"subtype": subtype, **fields}
    send(cli, {"type": "control_request", "request_id": str(uuid.uuid4()), "request": request})


class Exchange:
    """One prompt and its steers, sent to a process, and all that comes back.

    A steer that claude cannot fit into the running turn gets a `result` of its own, so the
    exchange ends only when a result has named every message.
    """

    def __init__(self, cli: Cli, turn: Turn, permissions: Permissions) -> None:
        self._cli = cli
        self._turn = turn
        self._permissions = permissions
        self._reader = StepParser(turn.workspace)
        self._cost_before = turn.totals.cost_usd or 0.0
        self._steers: dict[str, Steer] = {}  # sent and not yet taken, by their message's uuid
        self._unanswered: set[str] = set()
        self._interrupted = False
        self._questions: dict[str, asyncio.Task[None]] = {}
        self._limit: Json | None = None
        self._api_error: str | None = None
        self._last_said = ""
        self._answers: list[str] = []
        self._results: list[Json] = []
        self.session: str | None = None
        self.acted = False
        self.compacted = False

    async def play(self) -> Ending | None:
        """None if the process ended first."""
        turn = self._turn
        # A copy starts with the cost of its source, and a person may have added to a session's.
        if turn.fork or (turn.session and turn.totals.cost_usd is None):
            control(self._cli, "get_usage", skip_behaviors=True)
        self._say([*map(_image_block, turn.images), {"type": "text", "text": turn.prompt}])
        try:
            with turn.steering.receiving(self._steer) if turn.steering else nullcontext():
                while (event := await self._cli.next_event()) is not None:
                    self._take(event)
                    if event.get("type") == "result" and self._is_last(event):
                        return self._ending(event)
            return None
        finally:
            for question in self._questions.values():
                question.cancel()
            await asyncio.gather(*self._questions.values(), return_exceptions=True)

    def usage(self) -> tuple[Usage, Usage]:
        """This turn's, and the session's so far. Only the cost comes cumulative."""
        counts, before = [result.get("usage", {}) for result in self._results], self._turn.totals
        read = sum(count.get(kind, 0) for count in counts for kind in INPUT_KINDS)
        written = sum(count.get("output_tokens", 0) for count in counts)
        total = self._results[-1].get("total_cost_usd", 0.0)
        # A process that was killed saves no total, and the next one counts from nothing.
        cost = total - self._cost_before if total >= self._cost_before else total
        return (
            Usage(read, written, round(cost, 9)),
            Usage(before.input_tokens + read, before.output_tokens + written, total),
        )

    def _say(self, content: str | list[Json]) -> str:
        name, message = str(uuid.uuid4()), {"role": "user", "content": content}
        self._unanswered.add(name)
        # Without client_composed, a leading / is a command and @path reads a file.
        send(self._cli, {"type": "user", "uuid": name, "message": message, "client_composed": True})
        return name

    def _steer(self, steer: Steer) -> None:
        if steer.now:  # first, or it might stop the very turn that the steer begins
            self._interrupted = True
            control(self._cli, "interrupt")
        self._steers[self._say(steer.text)] = steer

    def _confirm(self, message: str) -> None:
        if (steer := self._steers.pop(message, None)) and self._turn.steering:
            self._turn.steering.confirm(steer)
            self._turn.on_step(SteerTaken(steer.id, steer.text))

    def _take(self, event: Json) -> None:
        for step in self._reader.steps_in(event):
            self.acted |= isinstance(step, ToolUse)
            if self._permissions.parked and isinstance(step, ToolResult):
                # To end the turn, the question was denied. It is still open.
                output = step.output.replace("(user denied)", "(waits for its owner's answer)")
                step = msgspec.structs.replace(step, output=output)
            self._turn.on_step(step)
        match event:
            case {"type": "system", "subtype": "init", "session_id": str(session)}:
                if session != self.session:
                    self.session = session
                    self._turn.on_session(session)
                if isinstance(model := event.get("model"), str):
                    self._turn.on_model(model)
            case {"type": "system", "subtype": "compact_boundary"}:
                self.compacted = True
            case {"type": "command_lifecycle", "state": "started", "command_uuid": str(message)}:
                self._confirm(message)
            case {"type": "assistant", "parent_tool_use_id": str()}:
                pass  # a sub-agent's words and errors are its caller's business
            case {"type": "assistant", "error": str(error)}:
                self._api_error = error
            case {"type": "assistant", "message": {"content": list(blocks)}}:
                said = "\n\n".join(block["text"] for block in blocks if "text" in block)
                self._last_said = said if said.strip() else self._last_said
            case {"type": "rate_limit_event", "rate_limit_info": dict(limit)}:
                self._limit = limit if limit.get("status") == "rejected" else None
            case {"type": "control_request", "request_id": str(name), "request": dict(request)}:
                self._questions[name] = task = asyncio.create_task(self._answer(name, request))
                task.add_done_callback(lambda _: self._questions.pop(name, None))
            case {"type": "control_cancel_request", "request_id": name} if name in self._questions:
                self._questions[name].cancel()
            case {"response": {"response": {"session": {"total_cost_usd": cost}}}}:
                self._cost_before = cost

    def _is_last(self, result: Json) -> bool:
        stale = "No conversation found" in str(result.get("errors"))
        if stale and self._turn.session and self.session is None:
            raise StaleSession
        self._results.append(result)
        # One that names no message is a failure to start, after which nothing more comes.
        for message in result.get("user_message_uuids") or list(self._unanswered):
            self._unanswered.discard(message)
            if "user_message_uuids" in result:
                self._confirm(message)
        stopped = str(result.get("terminal_reason")).startswith("aborted")
        if not (result.get("is_error") or stopped):
            # A model that has said its findings, and then used a tool, may add nothing.
            self._answers.append(result.get("result") or self._last_said)
        self._last_said = ""
        if stopped and self._interrupted and not (self._unanswered or self._permissions.parked):
            self._interrupted = False
            self._say(GO_ON)  # the steer was taken in just before the interruption landed
        return not self._unanswered

    def _ending(self, result: Json) -> Ending:
        if self._permissions.parked:
            return Parked(self._permissions.parked)
        if not result.get("is_error"):
            return Answered("\n\n".join(filter(None, self._answers)))
        said = result.get("result") or "; ".join(result.get("errors", ())) or result["subtype"]
        status = result.get("api_error_status")
        if result.get("stop_reason") == "refusal":
            return Refused(said)
        if self._api_error == "authentication_failed":
            return Failed("signed_out", said)
        if self._api_error == "billing_error":
            return NoCredit(f"{said.rstrip('.')}. {NO_CREDIT_FIX}", self.acted)
        if self._api_error == "rate_limit" and self._limit:
            return UsageLimit(self._limit.get("resetsAt"), said, self.acted)
        # With no status, claude has refused by itself: the session is too long, say.
        if status in (400, 413, 422) or (self._api_error == "invalid_request" and not status):
            return SpoiledSession(said, self.acted)
        if self._api_error and (status is None or status in (408, 429) or status >= 500):
            return ProviderError(said, self.acted)
        return Failed("provider_refused" if self._api_error else "cli_failed", said)

    async def _answer(self, request_id: str, request: Json) -> None:
        reply: Json = {"subtype": "error", "error": "Nobody is here to answer this."}
        try:
            if request.get("subtype") == "can_use_tool":
                reply = {"subtype": "success", "response": await self._permissions.decide(request)}
            elif request.get("subtype") == "hook_callback":
                output = await self._permissions.on_hook(request["callback_id"], request["input"])
                reply = {"subtype": "success", "response": output}
        except (KeyError, TypeError, ValueError, AttributeError, OSError) as error:
            reply["error"] = f"The runner could not read this request: {error!r}"
        finally:  # or claude would wait for ever
            response = {"request_id": request_id, **reply}
            send(self._cli, {"type": "control_response", "response": response})


def _image_block(image: Image) -> Json:
    data = base64.b64encode(image.path.read_bytes()).decode()
    source = {"type": "base64", "media_type": image.media_type, "data": data}
    return {"type": "image", "source": source}
