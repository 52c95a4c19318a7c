"""Follows one turn through an agent's updates, and answers its questions."""

import asyncio
import base64
import itertools

from runner.harness.acp import calls, failures
from runner.harness.acp.agents import Agent
from runner.harness.acp.session import Session, table
from runner.harness.base import (
    MAX_ANSWER_BYTES,
    Answered,
    Ending,
    Failed,
    Parked,
    Refused,
    ToolCall,
    Turn,
    Usage,
)
from runner.harness.process.cli import Json
from runner.harness.process.rpc import Message, RpcError
from runner.harness.steps import Text, Todo, TodoList, ToolResult

ENDED = "party/ended"
CANCEL_PATIENCE_S = 5
SET_ASIDE = "Not run yet: the turn waits for its owner's answer."
CUT_SHORT = {
    "max_tokens": "It was cut short at its limit of tokens.",
    "max_turn_requests": "It was cut short at its limit of steps.",
}
TODO_STATES = ("pending", "in_progress", "completed")


class Exchange:
    """One prompt, and all that comes back up to its result."""

    def __init__(self, agent: Agent, session: Session, turn: Turn) -> None:
        self._agent = agent
        self._session = session
        self._peer = session.peer
        self._turn = turn
        self._calls: dict[str, Json] = {}  # those that have not ended
        self._announced: set[str] = set()
        self._passages = itertools.count()
        self._passage: str | None = None  # the id of what it is saying, until a tool call
        self._message: str | None = None  # the agent's own id for that, if it gives one
        self._pieces: list[str] = []
        self._size = 0
        self._earlier = ""  # its last words before those
        self._parked: ToolCall | None = None
        self._set_aside: set[str] = set()  # the ids of calls that were cancelled to park the turn
        self._notes: list[str] = []
        self.heard = False  # the process was alive to take the prompt
        self.acted = False
        self.ran_command = False
        self.usage = Usage()

    async def play(self) -> Ending:
        """May raise Gone."""
        peer, session = self._peer, {"sessionId": self._session.id}
        peer.drop_messages()  # among them the past, which a session tells again when it is loaded
        result = peer.request("session/prompt", session | {"prompt": self._prompt()})
        result.add_done_callback(lambda _: peer.post(Message(ENDED, {"of": result})))
        try:
            async with asyncio.timeout(None) as patience:
                while (message := await peer.next_message()).params.get("of") is not result:
                    self.heard = True
                    await self._take(message)
                    if self._parked and patience.when() is None:
                        peer.notify("session/cancel", session)
                        patience.reschedule(asyncio.get_running_loop().time() + CANCEL_PATIENCE_S)
        except TimeoutError:
            if not self._parked:
                raise
        finally:
            if not result.done():
                peer.notify("session/cancel", session)
        if self._parked:
            return Parked(self._parked)
        try:
            ending = self._ending(result.result())
        except RpcError as error:
            ending = failures.of_error(error, acted=self.acted)
        self.heard = True
        return ending

    def _prompt(self) -> list[Json]:
        text = self._turn.prompt
        if text.lstrip().startswith(("/", "$")):  # it would be one of the agent's own commands
            text = f"Request:\n{text}"
        images = [
            {"type": "image", "mimeType": one.media_type, "data": _encoded(one.path.read_bytes())}
            for one in (self._turn.images if self._session.takes_images else ())
        ]
        return [*images, {"type": "text", "text": text}]

    def _ending(self, result: Json) -> Ending:
        counted = self._count(table(result, "usage"))
        text, reason = "".join(self._pieces), result.get("stopReason")
        # A model can begin with the same word, but then it has used tokens.
        if (prefix := self._agent.error_prefix) and self._pieces[-1:]:
            last = self._pieces[-1]
            if last.startswith(prefix) and (self.acted or len(self._pieces) > 1 or not counted):
                return failures.of_words(last.removeprefix(prefix).strip(), acted=self.acted)
        if reason == "refusal":
            return Refused(text.strip() or "The agent refused the request.")
        if reason in CUT_SHORT:
            self._notes.append(CUT_SHORT[reason])
        elif reason != "end_turn" and not self._notes:
            return Failed("cli_failed", f"The agent stopped by itself ({str(reason)[:40]}).")
        return Answered(text if text.strip() else self._earlier, tuple(self._notes))

    def _count(self, usage: Json) -> bool:
        match usage if self._agent.counts_tokens else None:
            case {"inputTokens": int(read), "outputTokens": int(written)}:
                before = self._session.tokens if self._agent.sums_tokens else Usage()
                self._session.tokens = Usage(read, written)
                self.usage = Usage(
                    self.usage.input_tokens + max(read - before.input_tokens, 0),
                    self.usage.output_tokens + max(written - before.output_tokens, 0),
                )
        return self.usage != Usage()

    async def _take(self, message: Message) -> None:
        if message.id is None:
            if message.method == "session/update":
                self._update(table(message.params, "update"))
        elif message.method == "session/request_permission":
            self._peer.answer(message, await self._decide(message.params))
        else:
            self._peer.refuse(message)

    def _update(self, update: Json) -> None:
        match update:
            case {"sessionUpdate": "agent_message_chunk", "content": {"text": str(text)}}:
                self._count(table(table(update, "_meta"), "usage"))
                self._say(text, update.get("messageId"))
            case {"sessionUpdate": "tool_call" | "tool_call_update"}:
                call = self._note_call(update)
                if call["status"] in ("completed", "failed"):
                    del self._calls[str(call.get("toolCallId"))]
                    result = calls.tool_result(call)
                    if result.failed and result.id in self._set_aside:
                        result = ToolResult(result.id, SET_ASIDE, failed=True)
                    self._turn.on_step(result)
            case {"sessionUpdate": "plan", "entries": list(entries)}:
                items = (
                    Todo(str(one.get("content")), one["status"])
                    for one in entries
                    if isinstance(one, dict) and one.get("status") in TODO_STATES
                )
                self._turn.on_step(TodoList(tuple(items)))

    def _say(self, text: str, message: str | None) -> None:
        notice = self._agent.notice_prefix
        if not text or (notice and text.startswith(notice)):
            return
        if self._passage and self._message and message not in (None, self._message):
            text = f"\n\n{text}"
        self._message = message or self._message
        self._passage = self._passage or f"text-{next(self._passages)}"
        self._turn.on_step(Text(self._passage, text))
        if (room := MAX_ANSWER_BYTES // 4 - self._size) > 0:  # a character has up to 4 bytes
            self._pieces.append(text[:room])
            self._size += len(text)

    def _note_call(self, update: Json, *, is_asked: bool = False) -> Json:
        """An update holds only what has changed."""
        call_id = str(update.get("toolCallId"))
        # News of an earlier call can come in the middle of the answer.
        is_known = call_id in self._calls or call_id in self._announced
        if update.get("sessionUpdate") == "tool_call" or not is_known:
            self._end_passage()
        call = self._calls.setdefault(call_id, {"status": "pending"})
        call |= {key: value for key, value in update.items() if value is not None}
        self.acted = True
        self.ran_command |= call.get("kind") == "execute"
        # Some tell of a call before the model has given its arguments.
        given = table(call, "rawInput")
        has_arguments = "command" in given if call.get("kind") == "execute" else bool(given)
        is_whole = is_asked or has_arguments or call["status"] != "pending"
        if is_whole and call_id not in self._announced:
            self._announced.add(call_id)
            self._turn.on_step(calls.tool_use(call))
        return call

    def _end_passage(self) -> None:
        if (text := "".join(self._pieces)).strip():
            self._earlier = text
        self._passage, self._pieces, self._size = None, [], 0

    async def _decide(self, request: Json) -> Json:
        asked = self._note_call(table(request, "toolCall"), is_asked=True)
        call = calls.question(asked)
        if self._parked:
            return self._put_off(asked)
        verdict = "allow" if self._turn.tier == "full" else await self._turn.approve(call)
        if verdict == "not-yet":
            self._parked = call
            return self._put_off(asked)
        if verdict == "deny":  # most agents then end their turn without a word
            self._notes = [f"Its owner did not allow a call to {call.tool}."]
        return calls.reply(request, allowed=verdict == "allow")

    def _put_off(self, call: Json) -> Json:
        self._set_aside.add(str(call.get("toolCallId")))
        return calls.CANCELLED


def _encoded(data: bytes) -> str:
    return base64.b64encode(data).decode()
