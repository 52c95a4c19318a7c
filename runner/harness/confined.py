"""What the harnesses that enforce the tiers have in common: claude's and codex's."""

import functools
import re
from abc import abstractmethod
from collections.abc import Iterable, Mapping
from contextlib import AbstractAsyncContextManager, nullcontext
from pathlib import Path

from msgspec.structs import replace

from runner.harness.base import Answered, BadConfig, Finding, Options, Outcome, Tier, Turn
from runner.harness.claude import rules as claude_rules
from runner.harness.codex import settings as codex_settings
from runner.harness.model import ModelHarness
from runner.harness.process.kept import Process
from runner.harness.sandbox.planner import Planner
from runner.harness.sandbox.reach import Reach, check_allowances
from runner.harness.sandbox.records import Untold
from runner.harness.server_pins import Candidate, Pins
from runner.harness.steps import Step, ToolUse

SANDBOX_FIX = (
    "Install bubblewrap and socat (apt install bubblewrap socat), allow unprivileged user "
    "namespaces (on Ubuntu, AppArmor must let bwrap nest them), and start the runner again."
)
GIT_COMMAND = re.compile(r"(?<![\w.-])git\s")


class ConfinedHarness(ModelHarness[Process]):
    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._planner = Planner(options, self.supervisor)
        self._sandbox: Finding | None = None
        self._pins = functools.cache(functools.partial(Pins, options))  # by served folder

    @abstractmethod
    async def signed_in(self, program: str) -> bool: ...

    @abstractmethod
    async def sandbox_trouble(self, program: str) -> str | None:
        """Why the sandbox cannot start, if it cannot."""

    @abstractmethod
    async def try_turns(self, program: str, tiers: list[Tier]) -> Finding | None:
        """Run a turn at each of these tiers, and say what is wrong, if anything."""

    def remarks(self) -> Iterable[Finding]:
        """What else the owner should hear at the start."""
        return ()

    async def check(self) -> list[Finding]:
        if not (program := self.find(self.name)):
            return [Finding(self.name, "error", *self.missing())]
        try:
            return await self._check_program(program)
        except BadConfig as error:
            return [Finding(f"{self.name} settings", "error", str(error))]

    async def _check_program(self, program: str) -> list[Finding]:
        check_allowances(self.options)
        self.owners_servers(from_owner=True)
        signed_in = await self.signed_in(program)
        status, version = await self.probe([program, "--version"], self.shell_env)
        if status != 0:
            return [Finding(self.name, "error", f"{program} fails: {version}", self.missing()[1])]
        found, login = Finding(self.name, "ok", version), f"{self.name} login"
        sandbox = await self._check_sandbox(program)
        if not signed_in:
            detail = f"{self.name} is not signed in."
            return [found, Finding(login, "error", detail, self.sign_in), sandbox]
        tiers: list[Tier] = ["read-only"]
        tiers += ["workspace-write"] if self.options.access != "read-only" else []
        sandbox = await self.try_turns(program, tiers) or sandbox
        return [found, Finding(login, "ok", "signed in"), *self.remarks(), sandbox]

    async def run(self, turn: Turn) -> Outcome:
        """Warnings also go under the answer or, if the turn gives none, under the next one."""
        untold = Untold(self.options.party_home, turn.workspace)

        def warn(warning: str) -> None:
            untold.add(warning)
            turn.on_warning(warning)

        outcome = await super().run(replace(turn, on_warning=warn))
        if isinstance(ending := outcome.ending, Answered):
            notes = (*untold.take(), *ending.refusals)
            return replace(outcome, ending=replace(ending, refusals=notes))
        return outcome

    async def resume_or_start(self, program: str, turn: Turn, reach: Reach | None) -> Outcome:
        ran_git = False

        def on_step(step: Step) -> None:
            nonlocal ran_git
            ran_git |= isinstance(step, ToolUse) and bool(GIT_COMMAND.search(step.subject))
            turn.on_step(step)

        outcome = await super().resume_or_start(program, replace(turn, on_step=on_step), reach)
        if reach and reach.why_no_history and ran_git and isinstance(outcome.ending, Answered):
            turn.on_warning(reach.why_no_history)
        if reach and outcome.session:
            await self._planner.note_made(turn, reach, outcome.session)
        return outcome

    def with_named(self, found: Mapping[str, Candidate]) -> dict[str, Candidate]:
        """Those of `--mcp-config` win over the CLI's own servers."""
        named = self.owners_servers(from_owner=True)
        return {**found, **{name: Candidate(one, False) for name, one in named.items()}}

    async def has_shell(self, program: str) -> bool:
        return (await self._check_sandbox(program)).state == "ok"

    def _served(self, turn: Turn) -> Path:
        return (self.options.served or turn.workspace).resolve()

    def confine(
        self, turn: Turn, *, dry: bool = False
    ) -> AbstractAsyncContextManager[Reach | None]:
        """What the turn may reach, for as long as it runs. None at the full tier.

        A `dry` one is only planned, to see whether it would be refused.
        """
        if turn.tier == "full":
            return nullcontext()
        place = turn.workspace.resolve(), self.environ, self.options.served
        denied = [*claude_rules.denied_paths(*place), *codex_settings.denied_paths(*place)]
        return self._planner.confine(turn, denied, dry=dry)

    async def _check_sandbox(self, program: str) -> Finding:
        if self._sandbox is None:
            if trouble := await self.sandbox_trouble(program):
                detail = f"The sandbox cannot start, so turns run without a shell: {trouble}"
                self._sandbox = Finding(f"{self.name} sandbox", "warning", detail, SANDBOX_FIX)
            else:
                self._sandbox = Finding(f"{self.name} sandbox", "ok", "starts")
        return self._sandbox
