"""Follows one turn through codex's messages, and answers its questions."""

import asyncio
from contextlib import ExitStack

from runner.harness.base import Answered, CutOff, Ending, Parked, ToolCall, Turn, Verdict
from runner.harness.codex import failures, items
from runner.harness.codex.rollout import Record
from runner.harness.codex.server import HOST_REFUSED, AppServer
from runner.harness.process.cli import Json
from runner.harness.process.rpc import Message
from runner.harness.steering import Steer
from runner.harness.steps import Status, SteerTaken, Text

CANCELLED_GRACE_S = 1.0
ANSWER_PHASES = ("partial_answer", "final_answer")
STOPPED = "The sandbox stopped a command that tried to reach {host}."
HOST_ALLOWED = f"{STOPPED} Your owner has allowed that host: run the command again, and go on."
RAN_OUTSIDE = (
    "Your owner allowed that command. Your call was ended so that it could run outside the "
    "sandbox, and its result is above. Do not run it again: go on."
)
HOST_DENIED = f"{STOPPED} Your owner did not allow it. Go on without, and say so in your answer."


class Exchange:
    """One turn of ours. To let a host in or a command out, or to steer at once, codex's turn is
    interrupted and another is started, so there may be several of those."""

    def __init__(self, server: AppServer, turn: Turn, variables: dict[str, str]) -> None:
        self._variables = variables
        self._server = server
        self._peer = server.peer
        self._turn = turn
        self._running: str | None = None  # codex's id for its turn
        self._open: dict[str, Json] = {}  # tools that have started and not ended
        self._said: list[str] = []
        self._latest_is_passing = False
        self._streamed: set[str] = set()
        self._steers: dict[str, Steer] = {}  # those that the model does not have yet
        self._hosts: dict[str, bool] = {}  # refused by the sandbox; true once the owner was asked
        self._parents: dict[str, str] = {}  # the call that started each sub-agent's thread
        self._parked: ToolCall | None = None
        self._outside: list[ToolCall] = []  # allowed, and to be run once codex's turn has ended
        self._asking = asyncio.Lock()
        self._question: asyncio.Future[Verdict] | None = None  # the latest to the owner
        self._used_tools = False
        self._was_steered = False
        self.record = Record(server.record, turn.tier)
        self.began = False  # codex has taken the prompt
        self.compacted = False
        self.spent = False  # the process has been widened, or may have left something running

    @property
    def acted(self) -> bool:
        return self._used_tools or self.record.acted

    async def play(self) -> Ending:
        """May raise Gone or RpcError."""
        self._peer.drop_messages()
        images = [{"type": "localImage", "path": image.path} for image in self._turn.images]
        parameters: Json | None = {"input": [*images, _text(self._turn.prompt)]}
        with ExitStack() as cleanup:
            cleanup.callback(self._abandon)
            if self._turn.steering:
                cleanup.enter_context(self._turn.steering.receiving(self._steer))
            while parameters:
                ended = await self._follow(parameters)
                self._catch_up()
                if self.acted or ended["status"] == "interrupted":
                    # A steer can cut in before a command is told of, or can be ended.
                    self.spent |= bool(self._open) or self._was_steered
                    await self._server.end_commands()
                parameters = await self._next_input(ended)
        if self._parked:
            return Parked(self._parked)
        if ended["status"] == "completed":
            return Answered("\n\n".join(self._said), tuple(self.record.refusals))
        if error := ended.get("error"):
            return failures.ending(error, acted=self.acted)
        return CutOff("codex interrupted the turn by itself.")

    async def may_pass_hook(self, call: ToolCall) -> bool:
        allowed = await self._may(call)
        if self._parked:
            self._interrupt()
            await asyncio.Future()  # until the turn ends, or the model would hear that it was no
        return bool(allowed)

    async def _follow(self, parameters: Json) -> Json:
        thread = self._server.thread
        started = await self._peer.request("turn/start", {"threadId": thread, **parameters})
        self._running = started["turn"]["id"]
        if not self.began:
            self.began = True
            self._turn.on_session(thread)
            self._turn.on_model(self._server.model)
        for steer in list(self._steers.values()):
            if steer.id != parameters.get("clientUserMessageId"):
                self._send(steer)  # nothing has begun that it could stop
        return await self._until_its_end()

    async def _until_its_end(self) -> Json:
        while True:
            message = await self._peer.next_message()
            if message.id is not None:
                await self._answer(message)
            elif message.method == "turn/started" and self._running is None:
                if message.params.get("threadId") == self._server.thread:
                    self._running = message.params["turn"]["id"]
            elif message.method != "turn/completed":
                self._note(message)
            elif (ended := message.params["turn"])["id"] == self._running:
                self._running = None
                return dict(ended)

    async def _next_input(self, ended: Json) -> Json | None:
        if ended["status"] == "failed":
            return None
        notes, was_interrupted = [], ended["status"] == "interrupted"
        while self._outside:
            call = self._outside.pop(0)
            await self._server.run_outside(call.subject, call.folder or self._turn.workspace)
            await self._until_its_end()
            notes = [RAN_OUTSIDE]
        for host in [host for host, asked in self._hosts.items() if not asked]:
            self._hosts[host] = True
            if (allowed := await self._may(items.host_call(host))) is None:
                self._hosts = {one: True for one in self._hosts if self._hosts[one] and one != host}
                was_interrupted = True
                break
            if allowed:
                await self._server.allow_host(host)
            notes.append((HOST_ALLOWED if allowed else HOST_DENIED).format(host=host))
        if self._parked:
            return None
        if notes:
            self._said.clear()  # at most that the command failed
            return {"input": [_text("\n".join(notes))]}
        if was_interrupted and self._steers:
            return _as_input(next(iter(self._steers.values())))
        return None

    def _note(self, message: Message) -> None:
        fields, report = message.params, self._turn.on_step
        is_ours = fields.get("threadId") == self._server.thread
        match message.method, fields:
            case "item/agentMessage/delta", {"itemId": item_id, "delta": text} if is_ours:
                self._streamed.add(item_id)
                report(Text(item_id, text))
            case "item/started", {"item": item}:
                self._catch_up()
                if item["type"] not in items.NO_TOOLS:
                    self._used_tools, self._open[item["id"]] = True, item
                    parent = self._parents.get(fields["threadId"])
                    report(items.tool_use(item, self._turn.workspace, parent))
            case "item/completed", {"item": item}:
                self._completed(item, is_ours)
            case "turn/plan/updated", {"plan": plan} if is_ours:
                report(items.todo_list(plan))
            case "turn/started", _ if not is_ours:
                self.spent = True  # a sub-agent may work on after the answer
            case "error", {"willRetry": True}:
                report(Status("retrying after a provider error"))
            case method, {"host": host} if method == HOST_REFUSED and host not in self._hosts:
                if self._turn.tier == "workspace-write":
                    self._hosts[host] = False
                    self._interrupt()

    def _completed(self, item: Json, is_ours: bool) -> None:
        for thread in filter(None, [item.get("agentThreadId"), *item.get("receiverThreadIds", ())]):
            self._parents.setdefault(thread, item["id"])
        if self._open.pop(item["id"], None):
            self._turn.on_step(items.tool_result(item))
        match item if is_ours else None:
            case {"type": "agentMessage", "text": str(text)} if text.strip():
                if item["id"] not in self._streamed:
                    self._turn.on_step(Text(item["id"], text))
                # The answer is its last words, after any that it addressed to the user before.
                if self._said and self._latest_is_passing:
                    self._said.pop()
                self._said.append(text)
                self._latest_is_passing = item.get("phase") not in ANSWER_PHASES
            case {"type": "userMessage", "clientId": str(steer_id)} if steer_id in self._steers:
                steer = self._steers.pop(steer_id)
                assert self._turn.steering
                self._turn.steering.confirm(steer)
                self._turn.on_step(SteerTaken(steer.id, steer.text))
            case {"type": "contextCompaction"}:
                self.compacted = True

    def _catch_up(self) -> None:
        for step in self.record.read_on():
            if not self._open:  # or else it is a command that is known, and still runs
                self._turn.on_step(step)

    async def _answer(self, request: Message) -> None:
        if call := items.call_in(request, self._open, self._turn.workspace, self._variables):
            allowed = await self._may(call)
            if self._parked or allowed is None:
                self._interrupt()  # with no answer, or the model would be told that it was no
            elif allowed and self._cannot_let_out(request, call):
                self._outside.append(call)
                self._interrupt()
            else:
                self._peer.answer(request, items.reply_to(request, allowed=allowed))
        else:
            self._peer.refuse(request)

    def _cannot_let_out(self, request: Message, call: ToolCall) -> bool:
        """What a rule asks about may be meant for the sandbox, so that is left to codex."""
        fields = request.params
        is_plain = fields.get("kind") == "command" and not fields.get("additionalPermissions")
        is_ours = fields.get("threadId") == self._server.thread
        leaves = call.kind == "command" and is_plain and not call.by_rule
        return leaves and is_ours and self._server.hides_paths

    async def _may(self, call: ToolCall) -> bool | None:
        """None if a steer has stopped the question."""
        async with self._asking:
            verdict = "not-yet" if self._parked else await self._ask(call)
        if verdict is None:
            return None
        if verdict == "not-yet":
            self._parked = self._parked or call
        self.spent |= verdict == "allow" and call.kind != "mcp"
        return verdict == "allow"

    async def _ask(self, call: ToolCall) -> Verdict | None:
        question = self._question = asyncio.ensure_future(self._turn.approve(call))
        try:
            await asyncio.wait([question])
        finally:
            question.cancel()
        return None if question.cancelled() else question.result()

    def _steer(self, steer: Steer) -> None:
        self._steers[steer.id], self._was_steered = steer, True
        if steer.now:
            self._interrupt()
            if self._question:
                self._question.cancel()
        else:
            self._send(steer)

    def _send(self, steer: Steer) -> None:
        """One that comes too late is refused, and so is never confirmed."""
        if self._running:
            where = {"threadId": self._server.thread, "expectedTurnId": self._running}
            self._peer.request("turn/steer", where | _as_input(steer))

    def _abandon(self) -> None:
        """If it is cancelled midway, codex needs time to end its commands and save the turn."""
        if self._running:
            self._interrupt()
            self._server.end_commands()
            self._server.child.grace_s = CANCELLED_GRACE_S

    def _interrupt(self) -> None:
        if self._running:
            where = {"threadId": self._server.thread, "turnId": self._running}
            self._peer.request("turn/interrupt", where)


def _text(text: str) -> Json:
    return {"type": "text", "text": text}


def _as_input(steer: Steer) -> Json:
    return {"input": [_text(steer.text)], "clientUserMessageId": steer.id}
