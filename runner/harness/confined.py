"""What the harnesses that enforce the tiers have in common: claude's and codex's."""

import functools
from abc import abstractmethod
from contextlib import AbstractAsyncContextManager, nullcontext
from pathlib import Path

from runner.harness.base import BadConfig, Finding, Options, Turn
from runner.harness.claude import rules as claude_rules
from runner.harness.codex import settings as codex_settings
from runner.harness.model import ModelHarness
from runner.harness.sandbox.planner import Planner
from runner.harness.sandbox.reach import Reach, check_allowances
from runner.harness.server_pins import Pins

SANDBOX_FIX = (
    "Install bubblewrap and socat (apt install bubblewrap socat), allow unprivileged user "
    "namespaces (on Ubuntu, AppArmor must let bwrap nest them), and start the runner again."
)


class ConfinedHarness(ModelHarness):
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

    async def check(self) -> list[Finding]:
        if not (program := self.find(self.name)):
            return [Finding(self.name, "error", *self.missing())]
        try:
            check_allowances(self.options)
            self.owners_servers(from_owner=True)
            signed_in = await self.signed_in(program)
        except BadConfig as error:
            return [Finding(f"{self.name} settings", "error", str(error))]
        status, version = await self.probe([program, "--version"], self.shell_env)
        if status != 0:
            return [Finding(self.name, "error", f"{program} fails: {version}", self.missing()[1])]
        login = f"{self.name} login"
        return [
            Finding(self.name, "ok", version),
            Finding(login, "ok", "signed in")
            if signed_in
            else Finding(login, "error", f"{self.name} is not signed in.", self.sign_in),
            await self._check_sandbox(program),
        ]

    async def has_shell(self, program: str) -> bool:
        return (await self._check_sandbox(program)).state == "ok"

    def _served(self, turn: Turn) -> Path:
        return (self.options.served or turn.workspace).resolve()

    def confine(self, turn: Turn) -> AbstractAsyncContextManager[Reach | None]:
        """What the turn may reach, for as long as it runs. None at the full tier."""
        if turn.tier == "full":
            return nullcontext()
        place = turn.workspace.resolve(), self.environ, self.options.served
        denied = [*claude_rules.denied_paths(*place), *codex_settings.denied_paths(*place)]
        return self._planner.confine(turn, denied)

    async def _check_sandbox(self, program: str) -> Finding:
        if self._sandbox is None:
            if trouble := await self.sandbox_trouble(program):
                detail = f"The sandbox cannot start, so turns run without a shell: {trouble}"
                self._sandbox = Finding(f"{self.name} sandbox", "warning", detail, SANDBOX_FIX)
            else:
                self._sandbox = Finding(f"{self.name} sandbox", "ok", "starts")
        return self._sandbox
