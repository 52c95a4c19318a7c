"""What the claude and codex harnesses have in common."""

import asyncio
import os
import re
import shutil
import sys
import tempfile
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from pathlib import Path
from typing import ClassVar

from msgspec.structs import replace

from runner.harness import mcp_servers
from runner.harness.base import (
    BadConfig,
    DidNothing,
    Failed,
    Finding,
    Harness,
    Options,
    Outcome,
    SpoiledSession,
    Turn,
    Usage,
)
from runner.harness.claude import rules as claude_rules
from runner.harness.codex import settings as codex_settings
from runner.harness.mcp_servers import Server
from runner.harness.process import environment
from runner.harness.process.cli import Cli, Launch, Scratch
from runner.harness.process.supervisor import Child, Supervisor, describe_exit
from runner.harness.sandbox.planner import Planner
from runner.harness.sandbox.reach import Reach, check_allowances

PROBE_TIMEOUT_S = 20
SESSION_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
SANDBOX_FIX = (
    "Install bubblewrap and socat (apt install bubblewrap socat), allow unprivileged user "
    "namespaces (on Ubuntu, AppArmor must let bwrap nest them), and start the runner again."
)


class StaleSession(Exception):
    """The CLI no longer has the session that it was asked to resume."""


class CannotStart(Exception):
    """The operating system refused to start the CLI."""


class ModelHarness(Harness):
    name: ClassVar[str]
    package: ClassVar[str]
    sign_in: ClassVar[str]

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self.environ = environment.of_runner(options)
        self.shell_env = environment.inherited(options)
        # claude's Linux sandbox makes sockets in the folder, and their paths end at 108 bytes.
        too_long = sys.platform == "linux" and len(os.path.realpath(tempfile.gettempdir())) > 40
        self.supervisor = Supervisor(options.reaper_holds, "/tmp" if too_long else None)
        self._planner = Planner(options, self.supervisor)
        self._programs: dict[str, str] = {}
        self._sandbox: Finding | None = None

    @property
    def folder(self) -> Path:
        return self.supervisor.ensure_folder()

    @abstractmethod
    async def signed_in(self, program: str) -> bool: ...

    @abstractmethod
    async def sandbox_trouble(self, program: str) -> str | None:
        """Why the sandbox cannot start, if it cannot."""

    @abstractmethod
    async def run_once(self, program: str, turn: Turn, reach: Reach | None) -> Outcome:
        """Run the turn once. Raise StaleSession only if nothing has happened."""

    async def check(self) -> list[Finding]:
        if not (program := self.find(self.name)):
            return [Finding(self.name, "error", *self._missing())]
        try:
            check_allowances(self.options)
            self.owners_servers(from_owner=True)
            signed_in = await self.signed_in(program)
        except BadConfig as error:
            return [Finding(f"{self.name} settings", "error", str(error))]
        status, version = await self.probe([program, "--version"], self.shell_env)
        if status != 0:
            return [Finding(self.name, "error", f"{program} fails: {version}", self._missing()[1])]
        login = f"{self.name} login"
        return [
            Finding(self.name, "ok", version),
            Finding(login, "ok", "signed in")
            if signed_in
            else Finding(login, "error", f"{self.name} is not signed in.", self.sign_in),
            await self._check_sandbox(program),
        ]

    async def run(self, turn: Turn) -> Outcome:
        if not (program := self.find(self.name)):
            return Outcome(Failed("cli_missing", " ".join(self._missing())))
        try:
            async with self.confine(turn) as reach:
                return await self._resume_or_start(program, turn, reach)
        except BadConfig as error:
            return Outcome(Failed("bad_settings", str(error)))
        except CannotStart as error:
            return Outcome(DidNothing("cannot_start", f"Cannot start {self.name}: {error}."))

    async def _resume_or_start(self, program: str, turn: Turn, reach: Reach | None) -> Outcome:
        # Either CLI would take any other word for a name, a flag or a new session.
        if turn.session is None or SESSION_ID.fullmatch(turn.session):
            with suppress(StaleSession):
                outcome = await self.run_once(program, turn, reach)
                # What the provider rejects may be in the session's past, not in this request.
                unharmed = isinstance(outcome.ending, SpoiledSession) and not outcome.ending.acted
                if not (unharmed and turn.session) or turn.must_resume:
                    return outcome
        if turn.must_resume:
            gone = f"{self.name} no longer has the interrupted turn's session."
            return Outcome(Failed("interrupted", gone))
        prompt = turn.fresh_prompt or turn.prompt
        fresh = replace(turn, prompt=prompt, session=None, fork=False, totals=Usage())
        return replace(await self.run_once(program, fresh, reach), lost_session=True)

    async def close(self) -> None:
        await self.supervisor.close()

    def find(self, name: str) -> str | None:
        """Look on PATH once, so that a turn cannot put its own program ahead."""
        if not os.path.exists(self._programs.get(name, "")):
            if not (found := shutil.which(name, path=self.shell_env.get("PATH"))):
                return None
            self._programs[name] = os.path.abspath(found)
        return self._programs[name]

    async def start(
        self,
        program: str,
        turn: Turn,
        reach: Reach | None,
        launch: Callable[[Scratch, dict[str, str]], Launch],
    ) -> Cli:
        """`launch` is also given the variables that the model's shell may see."""
        env = {**self.shell_env, **(reach.env if reach else {})}
        try:
            return Cli(self.supervisor, program, turn, lambda scratch: launch(scratch, env))
        except OSError as error:
            raise CannotStart(error) from error

    async def probe(self, argv: Sequence[str], env: Mapping[str, str]) -> tuple[int, str]:
        """Run a short command. Return its status, and its output or else its complaint."""
        output = bytearray()
        try:
            child = Child(self.supervisor, argv, cwd=self.folder, env=env, on_output=output.extend)
            child.send(b"", last=True)
            status = await asyncio.wait_for(child.wait(), PROBE_TIMEOUT_S)
        except OSError as error:  # a timeout is one too
            return 1, str(error) or "no answer"
        return status, output.decode(errors="replace").strip() or child.stderr

    async def has_shell(self, program: str) -> bool:
        return (await self._check_sandbox(program)).state == "ok"

    def confine(self, turn: Turn) -> AbstractAsyncContextManager[Reach | None]:
        """What the turn may reach, for as long as it runs. None at the full tier."""
        if turn.tier == "full":
            return nullcontext()
        place = turn.workspace.resolve(), self.environ, self.options.served
        denied = [*claude_rules.denied_paths(*place), *codex_settings.denied_paths(*place)]
        return self._planner.confine(turn, denied)

    def owners_servers(self, *, from_owner: bool) -> dict[str, Server]:
        file = self.options.mcp_config
        return mcp_servers.owners(file, self.environ) if file and from_owner else {}

    def signed_out(self, said: str) -> Failed:
        return Failed("signed_out", f"{self.name} could not sign in ({said}). {self.sign_in}")

    def crashed(self, child: Child) -> Failed:
        said = f": {child.stderr}" if child.stderr else "."
        return Failed(
            "cli_failed",
            f"{self.name} {describe_exit(child.exited.result())} before it answered{said} "
            f"If it is old, update it: npm install -g {self.package}",
        )

    def _missing(self) -> tuple[str, str]:
        return f"{self.name} is not on PATH.", f"Install it: npm install -g {self.package}"

    async def _check_sandbox(self, program: str) -> Finding:
        if self._sandbox is None:
            if trouble := await self.sandbox_trouble(program):
                detail = f"The sandbox cannot start, so turns run without a shell: {trouble}"
                self._sandbox = Finding(f"{self.name} sandbox", "warning", detail, SANDBOX_FIX)
            else:
                self._sandbox = Finding(f"{self.name} sandbox", "ok", "starts")
        return self._sandbox
