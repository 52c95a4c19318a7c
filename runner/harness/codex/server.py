"""One `codex app-server`, with the one thread that it serves."""

import asyncio
import re
import shlex
from contextlib import suppress
from pathlib import Path

import msgspec

from relay import __version__
from runner.harness.base import Turn
from runner.harness.codex import hooks, profile
from runner.harness.model import StaleSession
from runner.harness.process.cli import Json
from runner.harness.process.rpc import Message, Peer, RpcError
from runner.harness.process.supervisor import Child

HOST_REFUSED = "party/hostRefused"
PLAIN_HOST = re.compile(r"[a-z0-9._:-]{1,253}")  # codex would read anything else as a pattern
UNWANTED = (
    *("item/commandExecution/outputDelta", "item/reasoning/summaryTextDelta", "turn/diff/updated"),
    *("item/reasoning/textDelta", "thread/tokenUsage/updated", "thread/status/changed"),
)
IDLE_GRACE_S = 0.1  # between turns all is saved, and it would wait 2 s more for MCP servers
OUTSIDE_TIMEOUT_MS = 600_000
MAX_LOG_LINE = 1 << 16


class Log:
    """Its standard error: JSON once it has started, and plain text if it cannot."""

    def __init__(self) -> None:
        self.peer: Peer | None = None
        self._rest = b""

    def feed(self, chunk: bytes) -> None:
        *lines, rest = (self._rest + chunk).split(b"\n")
        self._rest = rest[:MAX_LOG_LINE]
        for line in lines:
            with suppress(msgspec.DecodeError, UnicodeError):
                match msgspec.json.decode(line):
                    case {
                        "fields": {
                            "event.name": "codex.network_proxy.policy_decision",
                            "network.policy.decision": "deny",
                            "network.policy.reason": "not_allowed" | "not_allowed_local",
                            "server.address": str(host),
                        }
                    } if self.peer and PLAIN_HOST.fullmatch(host.lower()):
                        self.peer.post(Message(HOST_REFUSED, {"host": host.lower()}))


class AppServer:
    def __init__(self, peer: Peer, thread_parameters: Json, hook_socket: Path | None) -> None:
        self.hook_socket = hook_socket
        self.peer = peer
        self.thread = ""
        self.model = ""
        self.record: Path | None = None  # the thread's file, which may not be there yet
        self._parameters = thread_parameters
        self.child.grace_s = IDLE_GRACE_S

    @property
    def child(self) -> Child:
        return self.peer.child

    async def open(self, turn: Turn, api_key: str | None, *, ephemeral: bool = False) -> None:
        client = {"name": "party-tui", "version": __version__}
        capabilities = {"experimentalApi": True, "optOutNotificationMethods": UNWANTED}
        await self.peer.request("initialize", {"clientInfo": client, "capabilities": capabilities})
        self.peer.notify("initialized", {})
        if api_key:
            await self.peer.request("account/login/start", {"type": "apiKey", "apiKey": api_key})
        if self.hook_socket:
            listing = await self.peer.request("hooks/list", {})
            self._parameters["config"]["hooks.state"] = hooks.trust_in_stand_ins(listing)
        if not turn.session:
            # Told its folder, codex would save it as trusted, and obey the settings in it.
            return await self._load("thread/start", {"ephemeral": ephemeral})
        # Unless it is told a provider, a thread goes on with the model that it last had.
        chosen = (await self.peer.request("config/read", {}))["config"].get("model_provider")
        self._parameters |= {"modelProvider": chosen or "openai", "cwd": turn.workspace}
        try:
            await self._go_on("thread/fork" if turn.fork else "thread/resume", turn.session)
        except RpcError as error:
            if "no rollout found" in str(error):  # its code is that of any bad request
                raise StaleSession from None
            raise

    async def allow_host(self, host: str) -> None:
        """Between turns. A thread that is still loaded would ignore the new settings."""
        network = self._parameters["config"]["permissions"][profile.NAME]["network"]
        wider = network | {"domains": {host: "allow"} | network["domains"]}
        self._parameters["config"]["permissions"][profile.NAME]["network"] = wider
        await self.peer.request("thread/unsubscribe", {"threadId": self.thread})
        await self._go_on("thread/resume", self.thread)

    @property
    def hides_paths(self) -> bool:
        """Then it keeps even an allowed command in a sandbox, behind its proxy."""
        profiles = self._parameters["config"].get("permissions", {}).values()
        entries = (entry for one in profiles for entry in one["filesystem"].values())
        return any("deny" in entry.values() for entry in entries if isinstance(entry, dict))

    async def run_outside(self, command: str, folder: Path) -> None:
        """Between turns, as a turn of its own. The model is shown the output."""
        script = f"cd {shlex.quote(str(folder))} || exit\n{command}"
        parameters = {"threadId": self.thread, "command": script, "timeoutMs": OUTSIDE_TIMEOUT_MS}
        await self.peer.request("thread/shellCommand", parameters)

    def end_commands(self) -> asyncio.Future[Json]:
        """They outlive both an interrupt and the turn that started them."""
        return self.peer.request("thread/backgroundTerminals/clean", {"threadId": self.thread})

    async def _go_on(self, method: str, session: str) -> None:
        await self._load(method, {"threadId": session, "excludeTurns": True})

    async def _load(self, method: str, parameters: Json) -> None:
        loaded = await self.peer.request(method, self._parameters | parameters)
        thread, self.model = loaded["thread"], loaded.get("model") or ""
        self.thread = thread["id"]
        self.record = Path(thread["path"]) if thread.get("path") else None
