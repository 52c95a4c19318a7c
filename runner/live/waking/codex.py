"""Whether someone has codex open in this folder, on which thread, and whether it is idle.

The MCP server that asks is a child of the terminal's codex or, by default, of codex's daemon.
The daemon keeps a thread and its servers for a minute after the terminal has closed, and would
run a turn that nobody sees. So being alive proves nothing, and the terminal is looked for.
"""

from __future__ import annotations

import asyncio
import itertools
import json
import os
import subprocess
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
from websockets.asyncio.client import ClientConnection, unix_connect

from relay import __version__
from relay.errors import Refusal
from runner.live.waking.session import LOOK_EVERY, Idle

Json = dict[str, Any]

_QUEUE_SECONDS = 30
_HEADLESS = frozenset({"exec", "e", "review", "app-server", "mcp-server", "queue", "sandbox"})
_CHANGES = ("thread/started", "thread/status/changed", "thread/closed")


class Codex:
    def __init__(self, folder: Path, caller: Callable[[], Idle | None] | None) -> None:
        self._folder = folder
        self._caller = caller  # none under a daemon

    @classmethod
    def find(cls, folder: Path, caller: Callable[[], Idle | None]) -> Codex | None:
        """Without a daemon, all that is known is the thread of the `caller` of a tool."""
        parent = psutil.Process(os.getppid())
        if _is_terminal(parent):
            return cls(folder, caller)
        return cls(folder, None) if {"app-server", "unix://"} <= set(parent.cmdline()) else None

    def states(self) -> AsyncIterator[Idle | None]:
        return _repeat(self._caller) if self._caller else _from_daemon(self._folder)

    def tell(self, idle: Idle, text: str) -> bool:
        if not (self._caller or _terminal_in(self._folder)):
            return False
        argv = "codex", "queue", f"--thread={idle.thread}", f"--message={text}"
        done = subprocess.run(
            argv, stdin=subprocess.DEVNULL, capture_output=True, timeout=_QUEUE_SECONDS
        )
        if done.returncode:
            raise Refusal("cli_failed", f"codex queue: {done.stderr.decode(errors='replace')}")
        return True


async def _repeat(own: Callable[[], Idle | None]) -> AsyncIterator[Idle | None]:
    while True:
        yield own()
        await asyncio.sleep(LOOK_EVERY)


async def _from_daemon(folder: Path) -> AsyncIterator[Idle | None]:
    home = Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex")
    socket = (home / "app-server-control" / "app-server-control.sock").resolve()
    async with unix_connect(str(socket), compression=None, ping_interval=None) as connection:
        daemon, terminal, thread = _Daemon(connection), None, None
        await daemon.introduce()
        while True:
            if daemon.has_changed:
                thread = _latest(await daemon.threads(), folder, home)
            if not (terminal and _is_alive(terminal)):
                terminal = _terminal_in(folder)
            if terminal and thread and thread["status"]["type"] in ("idle", "systemError"):
                yield Idle(thread["id"], thread.get("model") or "")
            else:
                yield None
            await daemon.listen(LOOK_EVERY)


def _latest(threads: list[Json], folder: Path, home: Path) -> Json | None:
    """Of a person's threads here, the last to be opened or used. `/new` leaves others loaded."""

    def last_touched(thread: Json) -> float:
        opened = 0.0
        with suppress(OSError):
            opened = (home / "thread-writer-locks" / f"{thread['id']}.lock").stat().st_mtime
        return max(opened, float(thread.get("recencyAt") or 0))

    typed_in = (one for one in threads if not (one.get("ephemeral") or one.get("parentThreadId")))
    here = (one for one in typed_in if Path(one["cwd"]).resolve() == folder)
    return max(here, key=last_touched, default=None)


def _terminal_in(folder: Path) -> psutil.Process | None:
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if _is_terminal(process) and Path(process.cwd()) == folder:
                return process
    return None


def _is_terminal(process: psutil.Process) -> bool:
    is_codex = process.name().startswith("codex")
    return is_codex and bool(process.terminal()) and _HEADLESS.isdisjoint(process.cmdline())


def _is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


class _Daemon:
    """It only reads, and subscribes to no thread, which would keep that thread loaded."""

    def __init__(self, connection: ClientConnection) -> None:
        self._connection = connection
        self._ids = itertools.count(1)
        self.has_changed = True

    async def introduce(self) -> None:
        await self._ask("initialize", {"clientInfo": {"name": "party-tui", "version": __version__}})
        await self._connection.send(json.dumps({"method": "initialized"}))

    async def threads(self) -> list[Json]:
        self.has_changed = False
        loaded = (await self._ask("thread/loaded/list", {})).get("data", ())
        replies = [await self._ask("thread/read", {"threadId": id}) for id in loaded]
        return [reply["thread"] for reply in replies if reply]

    async def listen(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not self.has_changed:
                    await self._next()

    async def _ask(self, method: str, parameters: Json) -> Json:
        """Empty if it is refused, as for a thread that has just closed."""
        id = next(self._ids)
        await self._connection.send(json.dumps({"id": id, "method": method, "params": parameters}))
        while (message := await self._next()).get("id") != id or "method" in message:
            pass
        return message.get("result") or {}

    async def _next(self) -> Json:
        message: Json = json.loads(await self._connection.recv())
        self.has_changed |= message.get("method") in _CHANGES
        return message
