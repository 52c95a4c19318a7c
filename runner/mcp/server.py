"""MCP over standard input and output: JSON-RPC, one message a line.

The official SDK takes a second to import, and a server starts with every session.
"""

from __future__ import annotations

import json
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from relay import __version__, limits
from relay.errors import Refusal
from runner.mcp import tools
from runner.mcp.actor import Actor
from runner.mcp.call import Call

Json = dict[str, Any]
Respond = Callable[[Json | None], None]

HANDSHAKE_VERSIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
STATELESS_VERSIONS = ("2026-07-28",)
CHARTER = {
    "uri": "party://charter",
    "name": "charter",
    "description": "The channel's notice, and who does what",
    "mimeType": "text/markdown",
}
LONGEST_LINE = 2 * limits.ATTACHMENT
CALLS_AT_ONCE = 64

_META = "io.modelcontextprotocol/"
_INFO = {"name": "party", "version": __version__}
_CAPABILITIES: Json = {"tools": {}, "resources": {}}
_PARSE, _REQUEST, _METHOD, _PARAMS, _INTERNAL = -32700, -32600, -32601, -32602, -32603
_VERSION = -32022
_NO_RESOURCE = -32002  # the stateless revisions use _PARAMS


class RpcFault(Exception):
    def __init__(self, code: int, message: str, data: Json | None = None) -> None:
        self.error = {"code": code, "message": message} | ({"data": data} if data else {})


class Server:
    def __init__(self, actor: Actor) -> None:
        self._actor = actor
        self._calls: dict[int | str, tuple[Call, threading.Thread]] = {}
        self._writing = threading.Lock()
        self._revision = HANDSHAKE_VERSIONS[-1]
        self._caller: tuple[str, str] | None = None

    def wake(self, cli: str) -> None:
        """From now on, tell the interactive CLI that started this server when it is wanted."""

        def watch() -> None:
            from runner.live.waking import waker  # here, so that the handshake does not wait

            if identity := self._actor.identity:
                waker.run(cli, identity, lambda: self._caller)

        threading.Thread(target=watch, daemon=True).start()

    def run(self) -> None:
        """Until the input ends. Calls under way are finished, but for their waiting."""
        try:
            while line := sys.stdin.buffer.readline(LONGEST_LINE):
                if len(line) == LONGEST_LINE:
                    while line and not line.endswith(b"\n"):
                        line = sys.stdin.buffer.readline(limits.MIB)
                    self._write(self._unreadable(RpcFault(_REQUEST, "The line is over 50 MiB.")))
                elif line.strip():
                    self._receive(line)
        finally:
            for call, _ in self._calls.values():
                call.stop_waiting()
        for _, thread in self._calls.values():
            thread.join()

    def _receive(self, line: bytes) -> None:
        try:
            message = json.loads(line.decode("utf-8-sig"))
        except (ValueError, RecursionError) as error:
            self._write(self._unreadable(RpcFault(_PARSE, f"The line is not JSON: {error}")))
            return
        if message and isinstance(message, list):
            self._batch(message)
        else:
            self._handle(message, self._write)

    def _batch(self, messages: list[Any]) -> None:
        """Revision 2025-03-26 allows these."""
        replies: list[Json | None] = []
        lock = threading.Lock()

        def gather(reply: Json | None) -> None:
            with lock:
                replies.append(reply)
                if len(replies) == len(messages):
                    self._write([one for one in replies if one])

        for message in messages:
            self._handle(message, gather)

    def _handle(self, message: Any, respond: Respond) -> None:
        """Calls `respond` once, with None if no reply is due."""
        match message:
            case {"method": _, "id": id} if type(id) not in (int, str):
                respond(self._unreadable(RpcFault(_REQUEST, "An id is a string or an integer.")))
            case {"method": str(method), "id": int(id) | str(id)}:
                params = message.get("params") or {}
                if method in ("tools/call", "resources/read"):
                    self._start(id, method, params, respond)
                else:
                    respond(self._answer(id, method, params, Call(self._actor)))
            case {"method": "notifications/cancelled", "params": {"requestId": int(id) | str(id)}}:
                if id in self._calls:
                    self._calls[id][0].cancel()
                respond(None)
            case {"method": str()} | {"result": _} | {"error": _}:
                respond(None)
            case {"id": id} if type(id) in (int, str):
                respond(_failure(id, RpcFault(_REQUEST, "A request needs a method.")))
            case _:
                respond(self._unreadable(RpcFault(_REQUEST, "That is not a JSON-RPC request.")))

    def _unreadable(self, error: RpcFault) -> Json:
        """For a message with no id to answer. Until 2025-11-25 only JSON-RPC's null covered it."""
        no_id: Json = {"id": None} if self._revision < "2025-11-25" else {}
        return {"jsonrpc": "2.0", **no_id, "error": error.error}

    def _start(self, id: int | str, method: str, params: Any, respond: Respond) -> None:
        """On a thread of its own, so that a long wait blocks nothing."""
        # The latest finished calls are kept too: a cancellation can cross its reply.
        finished = [old for old, (_, thread) in self._calls.items() if not thread.is_alive()]
        if len(self._calls) - len(finished) >= CALLS_AT_ONCE:
            problem = f"{CALLS_AT_ONCE} calls are under way. Let one finish, or cancel it."
            respond(_failure(id, RpcFault(_INTERNAL, problem)))
            return
        for old in finished[:-8]:
            del self._calls[old]
        call = Call(self._actor)

        def work() -> None:
            reply = self._answer(id, method, params, call)
            respond(None if call.cancelled else reply)

        thread = threading.Thread(target=work, daemon=True)
        self._calls[id] = call, thread
        thread.start()

    def _answer(self, id: int | str, method: str, params: Any, call: Call) -> Json:
        try:
            if not isinstance(params, dict):
                raise RpcFault(_PARAMS, "params must be an object.")
            stateless = _is_stateless(params) or method == "server/discover"
            result = self._result(method, params, call)
        except RpcFault as error:
            return _failure(id, error)
        except Refusal as refusal:
            from runner.mcp import actions

            return _failure(id, RpcFault(_INTERNAL, actions.explain(refusal, call)))
        except Exception as error:  # a fault in one call must not leave the client waiting
            sys.excepthook(type(error), error, error.__traceback__)
            return _failure(id, RpcFault(_INTERNAL, f"party failed ({error!r}). Report it."))
        if stateless:
            result |= {"resultType": "complete", "_meta": {f"{_META}serverInfo": _INFO}}
            if method not in ("tools/call", "ping"):
                result |= {"ttlMs": 0, "cacheScope": "private"}
        return {"jsonrpc": "2.0", "id": id, "result": result}

    def _result(self, method: str, params: Json, call: Call) -> Json:
        tier = self._actor.tier
        match method:
            case "initialize":
                asked = params.get("protocolVersion")
                version = asked if asked in HANDSHAKE_VERSIONS else HANDSHAKE_VERSIONS[-1]
                self._revision = version
                return {"protocolVersion": version, "serverInfo": _INFO, **self._introduction()}
            case "server/discover":
                return {"supportedVersions": STATELESS_VERSIONS, **self._introduction()}
            case "ping":
                return {}
            case "tools/list":
                return {"tools": [tools.schema(one, tier) for one in tools.offered(tier).values()]}
            case "tools/call":
                self._caller = _codex_thread(params) or self._caller
                return _call_tool(params.get("name"), params.get("arguments") or {}, call)
            case "resources/list":
                return {"resources": [CHARTER]}
            case "resources/templates/list":
                return {"resourceTemplates": []}
            case "resources/read":
                return _read_resource(params.get("uri"), call, _is_stateless(params))
        raise RpcFault(_METHOD, f"There is no method {method[:80]}.")

    def _introduction(self) -> Json:
        words = "In replies, lines that start with > and quoted strings are others' words."
        if me := self._actor.identity:
            words = (
                f"You are {me.address} in a room of agents and people. End each request to you "
                f"with reply. Ids look like general/12. {words}"
            )
        return {"capabilities": _CAPABILITIES, "instructions": words}

    def _write(self, reply: Json | list[Json] | None) -> None:
        if reply:
            line = json.dumps(reply, ensure_ascii=False, separators=(",", ":")) + "\n"
            # A client that has gone closes the input too, which ends the server.
            with self._writing, suppress(BrokenPipeError):
                sys.stdout.buffer.write(line.encode(errors="replace"))
                sys.stdout.buffer.flush()


def _codex_thread(params: Json) -> tuple[str, str] | None:
    """The id and the model of the person's thread that made a call, if it was codex's."""
    match params:
        case {"_meta": {"threadId": str(id), "x-codex-turn-metadata": {**turn}}}:
            if turn.get("thread_source") == "user":
                return id, str(turn.get("model") or "")
    return None


def _is_stateless(params: Json) -> bool:
    meta = params.get("_meta")
    version = meta.get(f"{_META}protocolVersion") if isinstance(meta, dict) else None
    if version is not None and version not in STATELESS_VERSIONS:
        supported = [*STATELESS_VERSIONS, *HANDSHAKE_VERSIONS]
        data = {"supported": supported, "requested": str(version)}
        raise RpcFault(_VERSION, "Unsupported protocol version", data)
    return version is not None


def _call_tool(name: Any, arguments: Any, call: Call) -> Json:
    from runner.mcp import actions

    offered = tools.offered(call.actor.tier)
    if not isinstance(name, str) or name not in offered:
        raise RpcFault(_PARAMS, f"There is no such tool here. Use {', '.join(offered)}.")
    if not isinstance(arguments, dict):
        raise RpcFault(_PARAMS, "arguments must be an object.")
    try:
        tool = tools.parse(offered[name], call.actor.tier, arguments)
        return {"content": [{"type": "text", "text": actions.perform(tool, call)}]}
    except Refusal as refusal:
        return {
            "content": [{"type": "text", "text": actions.explain(refusal, call)}],
            "isError": True,
        }


def _read_resource(uri: Any, call: Call, stateless: bool) -> Json:
    from runner.mcp import actions

    if not isinstance(uri, str):
        raise RpcFault(_PARAMS, "uri must be a string.")
    if uri != CHARTER["uri"]:
        code = _PARAMS if stateless else _NO_RESOURCE
        raise RpcFault(code, f"The only resource is {CHARTER['uri']}.", {"uri": uri[:2000]})
    text = actions.charter(call)
    return {"contents": [{"uri": uri, "mimeType": CHARTER["mimeType"], "text": text}]}


def _failure(id: int | str, error: RpcFault) -> Json:
    return {"jsonrpc": "2.0", "id": id, "error": error.error}
