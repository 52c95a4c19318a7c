"""Runs turns with Claude Code, keeping a few processes warm for follow-ups."""

import asyncio
import functools
import sys
from contextlib import suppress

import msgspec

from runner.harness.base import Answered, Failed, Options, Outcome, Turn
from runner.harness.claude import instructions, launch
from runner.harness.claude.launch import Setup
from runner.harness.claude.turn import Exchange
from runner.harness.model import ModelHarness
from runner.harness.process.cli import Cli
from runner.harness.process.supervisor import bind_job

MAX_KEPT = 3
KEPT_IDLE_S = 600.0
BWRAP_TRIAL = ("--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev", "true")


class Kept(msgspec.Struct):
    cli: Cli
    setup: Setup
    expiry: asyncio.TimerHandle


def _rebind(cli: Cli, credentials: bytes) -> bool:
    """Whether the process can serve on, which it cannot if it or its files are gone."""
    with suppress(OSError):
        if not cli.child.exited.done():
            bind_job(cli.child.job_file, credentials)
            return True
    return False


class Claude(ModelHarness):
    name = "claude"
    package = "@anthropic-ai/claude-code"
    sign_in = "Run `claude auth login` on the runner's machine, or set ANTHROPIC_API_KEY."

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._kept: dict[str, Kept] = {}  # by session, least recently used first
        self._stopping: dict[str, asyncio.Task[None]] = {}

    async def signed_in(self, program: str) -> bool:
        launch.user_settings(self.environ)
        env = launch.cli_environment(self.options)
        status, _ = await self.probe([program, "auth", "status"], env)
        return status == 0

    async def sandbox_trouble(self, program: str) -> str | None:
        if sys.platform == "darwin":
            return None  # Seatbelt is part of the system
        if missing := [name for name in ("bwrap", "socat") if not self.find(name)]:
            return f"{' and '.join(missing)} not found on PATH."
        status, said = await self.probe(["bwrap", *BWRAP_TRIAL], self.shell_env)
        return (said or "bwrap fails.") if status else None

    async def run_once(self, program: str, turn: Turn) -> Outcome:
        setup = await self._setup(program, turn)
        cli = await self._take_kept(turn, setup)
        if cli is not None:
            outcome = await self._play(cli, setup, turn)
            if outcome.session:  # or else it had died, and never saw the prompt
                return outcome
        start = functools.partial(launch.launch, setup, turn, self.options)
        return await self._play(await self.start(program, turn, start), setup, turn)

    async def close(self) -> None:
        for session in list(self._kept):
            self._retire(session)
        await asyncio.gather(*self._stopping.values())
        await super().close()

    async def _setup(self, program: str, turn: Turn) -> Setup:
        servers = self.owners_servers(from_owner=turn.from_owner)
        workspace = turn.workspace, turn.workspace.stat().st_ino if turn.workspace.exists() else 0
        if turn.tier == "full":
            return Setup(workspace, turn.tier, servers)
        reach = self.reach(turn)
        return Setup(
            workspace,
            turn.tier,
            servers,
            reach,
            shell=await self.has_shell(program),
            user_settings=launch.user_settings(self.environ),
            instructions=instructions.read(reach, personal=turn.tier != "read-only"),
        )

    async def _play(self, cli: Cli, setup: Setup, turn: Turn) -> Outcome:
        exchange = Exchange(cli, turn)
        kept = False
        try:
            if (result := await exchange.play()) is None:
                return Outcome(self.crashed(cli.child), exchange.session, totals=turn.totals)
            ending = exchange.ending(result)
            if isinstance(ending, Failed) and ending.reason == "signed_out":
                ending = self.signed_out(ending.detail)
            # With no sandbox, only the end of the process ends what its tools started.
            clean = not (exchange.widened or (turn.tier == "full" and exchange.acted))
            if clean and exchange.session and isinstance(ending, Answered):
                kept = self._keep(exchange.session, cli, setup)
            usage, totals = exchange.usage(result)
            return Outcome(ending, exchange.session, usage=usage, totals=totals)
        finally:
            if not kept:
                await cli.child.stop()

    def _keep(self, session: str, cli: Cli, setup: Setup) -> bool:
        if not _rebind(cli, b""):
            return False
        expiry = asyncio.get_running_loop().call_later(KEPT_IDLE_S, self._retire, session)
        self._kept[session] = Kept(cli, setup, expiry)
        if len(self._kept) > MAX_KEPT:
            self._retire(next(iter(self._kept)))
        return True

    async def _take_kept(self, turn: Turn, setup: Setup) -> Cli | None:
        if turn.session is None:
            return None
        if kept := self._kept.get(turn.session):
            if kept.setup == setup and not turn.fork and _rebind(kept.cli, turn.credentials):
                self._kept.pop(turn.session).expiry.cancel()
                return kept.cli
            self._retire(turn.session)
        # Two processes in one session would lose a turn.
        if stopping := self._stopping.get(turn.session):
            await asyncio.shield(stopping)
        return None

    def _retire(self, session: str) -> None:
        kept = self._kept.pop(session)
        kept.expiry.cancel()
        stopping = self._stopping[session] = asyncio.create_task(kept.cli.child.stop())
        stopping.add_done_callback(lambda _: self._stopping.pop(session))
