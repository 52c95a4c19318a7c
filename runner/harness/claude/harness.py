"""Runs turns with Claude Code, keeping a few processes warm for follow-ups."""

import functools
import sys

from runner.harness.base import Answered, Failed, Options, Outcome, Turn
from runner.harness.claude import instructions, launch
from runner.harness.claude.launch import Setup
from runner.harness.claude.turn import Exchange
from runner.harness.model import ModelHarness
from runner.harness.process.cli import Cli
from runner.harness.process.kept import Keeper

BWRAP_TRIAL = ("--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev", "true")


class Claude(ModelHarness):
    name = "claude"
    package = "@anthropic-ai/claude-code"
    sign_in = "Run `claude auth login` on the runner's machine, or set ANTHROPIC_API_KEY."

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._keeper: Keeper[Cli] = Keeper()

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
        cli = await self._keeper.take(turn, setup)
        if cli is not None:
            outcome = await self._play(cli, setup, turn)
            if outcome.session:  # or else it had died, and never saw the prompt
                return outcome
        start = functools.partial(launch.launch, setup, turn, self.options)
        return await self._play(await self.start(program, turn, start), setup, turn)

    async def release(self, session: str) -> None:
        await self._keeper.release(session)

    async def close(self) -> None:
        await self._keeper.close()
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
                kept = self._keeper.keep(exchange.session, cli, setup)
            usage, totals = exchange.usage(result)
            return Outcome(ending, exchange.session, usage=usage, totals=totals)
        finally:
            if not kept:
                await cli.child.stop()
