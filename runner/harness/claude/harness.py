"""Runs turns with Claude Code, keeping a few processes warm for follow-ups."""

import asyncio
import functools
import sys
import tempfile
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec.structs import replace

from relay.text import one_line
from runner.harness import server_pins, session_file
from runner.harness.base import (
    Answered,
    Failed,
    Finding,
    Options,
    Outcome,
    Parked,
    Tier,
    ToolCall,
    Turn,
    Verdict,
)
from runner.harness.claude import (
    account,
    hooks,
    instructions,
    launch,
    mount_points,
    rules,
    servers,
    settings,
    trial,
)
from runner.harness.claude.permissions import Permissions, callbacks
from runner.harness.claude.setup import (
    PROVIDER_ENV,
    Setup,
    cli_environment,
    personal,
    provider_settings,
)
from runner.harness.claude.turn import Exchange, control
from runner.harness.confined import SANDBOX_FIX, ConfinedHarness
from runner.harness.hooks import Judge
from runner.harness.mcp_servers import Server
from runner.harness.model import PROBE_TIMEOUT_S
from runner.harness.process import environment
from runner.harness.process.cli import Cli
from runner.harness.process.supervisor import Child
from runner.harness.sandbox import checkout, trial_command
from runner.harness.sandbox.reach import Reach
from runner.harness.steps import Step, ToolResult

OLDEST = "2.1.336"
BWRAP_TRIAL = ("--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev", "true")
# Those of the provider's settings that a trial can keep, since they lead to no provider.
TRIED_SETTINGS = ("model", "effortLevel", "alwaysThinkingEnabled")


class Process(NamedTuple):
    cli: Cli
    nested: instructions.Nested | None

    @property
    def child(self) -> Child:
        return self.cli.child


class Trouble(NamedTuple):
    said: str
    in_shell: bool = False  # the turn itself went well


class Claude(ConfinedHarness[Process]):
    name = "claude"
    package = "@anthropic-ai/claude-code"
    sign_in = "Run `claude auth login` on the runner's machine, or set ANTHROPIC_API_KEY."

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._shell_works = True  # until a trial shows otherwise

    async def signed_in(self, program: str) -> bool:
        provider_settings(self.environ)
        status, _ = await self.probe([program, "auth", "status"], cli_environment(self.options))
        return status == 0

    async def sandbox_trouble(self, program: str) -> str | None:
        if sys.platform == "darwin":
            return None  # Seatbelt is part of the system
        if missing := [name for name in ("bwrap", "socat") if not self.find(name)]:
            return f"{' and '.join(missing)} not found on PATH."
        status, said = await self.probe(["bwrap", *BWRAP_TRIAL], self.shell_env)
        return (said or "bwrap fails.") if status else None

    def remarks(self) -> Iterable[Finding]:
        return servers.unreadable(self.options.served) if self.options.served else ()

    async def run_once(self, program: str, turn: Turn, reach: Reach | None) -> Outcome:
        try:
            setup = await self._setup(program, turn, reach, await self._servers(turn))
        except server_pins.NotYet as waiting:
            return Outcome(Parked(waiting.call), totals=turn.totals)
        if outcome := await self.keeper.reuse(turn, setup, self._play):
            return outcome
        return await self._play(await self._start(program, setup, turn, self.options), setup, turn)

    def has_heard(self, session: str, words: str) -> bool:
        found = settings.config_folder(self.environ).glob(f"projects/*/{session}.jsonl")
        return session_file.has(found, words, ("user", "attachment"))  # not those only queued

    async def _servers(self, turn: Turn) -> dict[str, Server]:
        if not turn.from_owner:
            return {}
        served = self._served(turn)
        return await self._pins(served).allowed(self._candidates(served), turn)

    def _candidates(self, served: Path) -> dict[str, server_pins.Candidate]:
        return self.with_named(servers.approved(served, self.environ))

    async def _setup(
        self, program: str, turn: Turn, reach: Reach | None, mcp: dict[str, Server]
    ) -> Setup:
        folder, served, env = turn.workspace, self._served(turn), self.environ
        setup = Setup(
            workspace=(folder, folder.stat().st_ino if folder.exists() else 0),
            tier=turn.tier,
            from_owner=turn.from_owner,
            model=turn.model or self.options.model,
            effort=turn.effort,
            servers=mcp,
            private_address=None if turn.from_owner and not turn.mixed else account.address(env),
            rules=rules.read(folder.resolve(), env, served),
        )
        if reach is None:
            return setup
        found = checkout.around(reach.workspace, settings.home(env))
        return replace(
            setup,
            reach=reach,
            repository=found.common if found and found.is_linked else None,
            shell=self._shell_works and await self.has_shell(program),
            provider=provider_settings(env),
            hooks=hooks.find(reach.workspace, env, served),
            instructions=instructions.of_owner(reach, env)
            if turn.from_owner
            else instructions.of_workspace(reach, personal=turn.tier != "read-only"),
            personal=personal(reach, served, env) if turn.from_owner else None,
        )

    async def _start(self, program: str, setup: Setup, turn: Turn, options: Options) -> Process:
        start = functools.partial(launch.launch, setup, turn, options)
        cli = await self.start(program, turn, setup.reach, start)
        control(cli, "initialize", hooks=callbacks(setup))
        nested = instructions.Nested(setup.reach) if setup.reach and setup.personal else None
        return Process(cli, nested)

    def _mount_points_aside(self, cli: Cli, setup: Setup) -> AbstractContextManager[None]:
        if not ((reach := setup.reach) and setup.shell and sys.platform == "linux"):
            return nullcontext()
        found = checkout.around(reach.workspace, settings.home(self.environ))
        points = mount_points.paths(setup, reach, found)
        # A thread's worktree shares git's rules with the owner's checkout, which has none of them.
        is_threads = reach.workspace.is_relative_to(self.options.party_home.resolve())
        return mount_points.kept_aside(self.supervisor, cli, points, None if is_threads else found)

    async def _play(
        self, process: Process, setup: Setup, turn: Turn, *, may_keep: bool = True
    ) -> Outcome:
        with self._mount_points_aside(process.cli, setup):
            return await self._exchange(process, setup, turn, may_keep=may_keep)

    async def _exchange(
        self, process: Process, setup: Setup, turn: Turn, *, may_keep: bool
    ) -> Outcome:
        judge = Judge(self.supervisor, setup.reach, self.shell_env) if setup.reach else None
        permissions = Permissions(turn, setup, process.nested, judge)
        exchange = Exchange(process.cli, turn, permissions)
        kept = False
        try:
            if (ending := await exchange.play()) is None:
                return Outcome(self.crashed(process.child), exchange.session, totals=turn.totals)
            if isinstance(ending, Failed) and ending.reason == "signed_out":
                ending = self.signed_out(ending.detail)
            if isinstance(ending, Answered):
                ending = Answered(account.masked(ending.text, setup.private_address))
            # With no sandbox, only the end of the process ends what its tools started.
            clean = not (permissions.widened or (turn.tier == "full" and exchange.acted))
            # Once compacted, it has to be told the nested notes again.
            if may_keep and clean and exchange.session and isinstance(ending, Answered):
                kept = not exchange.compacted and self.keeper.keep(exchange.session, process, setup)
            usage, totals = exchange.usage()
            return Outcome(
                ending, exchange.session, compacted=exchange.compacted, usage=usage, totals=totals
            )
        finally:
            if not kept:
                await process.child.stop()

    async def try_turns(self, program: str, tiers: list[Tier]) -> Finding | None:
        if served := self.options.served:
            self._pins(served).begin(self._candidates(served))
            for tier in tiers:  # for what they refuse
                turn = Turn(prompt="", workspace=served, tier=tier, from_owner=True)
                async with self.confine(turn, dry=True) as reach:
                    await self._setup(program, turn, reach, {})
        troubles = await asyncio.gather(*(self._try_turn(program, tier) for tier in tiers))
        if not (trouble := next(filter(None, troubles), None)):
            return None
        subject = "claude sandbox"
        update = f"claude {OLDEST} or later is needed: npm install -g {self.package}"
        if trouble.in_shell:
            self._shell_works = False
            detail = f"Commands fail in the sandbox, so turns run without a shell: {trouble.said}"
            return Finding(subject, "warning", detail, f"{SANDBOX_FIX} Also, {update}")
        # An administrator's settings can insist on the real provider, which a trial lacks.
        state: Literal["warning", "error"] = "warning" if settings.of_administrator() else "error"
        fix = f"`claude doctor` checks your settings and the sandbox. Also, {update}"
        return Finding(subject, state, f"A trial turn failed: {trouble.said}", fix)

    async def _try_turn(self, program: str, tier: Tier) -> Trouble | None:
        steps: list[Step] = []
        folder = Path(tempfile.mkdtemp(prefix="trial", dir=self.folder))
        turn = Turn(
            prompt="Say ok.",
            workspace=folder,
            tier=tier,
            from_owner=True,
            on_step=steps.append,
            approve=_allow_in_sandbox,
        )
        async with self.confine(turn) as reach:  # an empty folder needs no stand-in
            setup = await self._setup(program, turn, reach, {})
        async with trial.provider(trial_command.looking_into(self.supervisor.jobs)) as variables:
            real = environment.pick(self.environ, (*PROVIDER_ENV, *environment.NETWORK))
            real.pop("CLAUDE_CONFIG_DIR", None)
            env = {name: value for name, value in self.environ.items() if name not in real}
            argv = (*self.options.argv, "--no-session-persistence")
            options = replace(self.options, environ=env | variables, argv=argv)
            tried = {key: value for key, value in setup.provider.items() if key in TRIED_SETTINGS}
            setup = replace(setup, provider=tried, hooks=())
            try:
                async with asyncio.timeout(3 * PROBE_TIMEOUT_S):
                    process = await self._start(program, setup, turn, options)
                    ending = (await self._play(process, setup, turn, may_keep=False)).ending
            except TimeoutError:
                return Trouble("claude gave no answer.")
        if not isinstance(ending, Answered):
            return Trouble(one_line(getattr(ending, "detail", "it stopped."), 400))
        output = "".join(step.output for step in steps if isinstance(step, ToolResult))
        if setup.shell and not trial_command.went_as_promised(output, folder, tier):
            return Trouble(one_line(output, 400) or "it ran no command.", in_shell=True)
        return None


async def _allow_in_sandbox(call: ToolCall) -> Verdict:
    return "allow" if call.kind == "command" and not call.outside else "deny"
