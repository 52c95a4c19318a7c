"""What the harnesses of coding agents' CLIs have in common."""

import asyncio
import os
import re
import shutil
import signal
import sys
import tempfile
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from pathlib import Path
from typing import Generic

from msgspec.structs import replace

from runner.harness import mcp_servers
from runner.harness.base import (
    BadConfig,
    CutOff,
    DidNothing,
    Failed,
    Harness,
    Options,
    Outcome,
    SpoiledSession,
    Turn,
    Usage,
)
from runner.harness.mcp_servers import Server
from runner.harness.process import environment
from runner.harness.process.cli import Cli, Launch, Scratch
from runner.harness.process.kept import Keeper, Process
from runner.harness.process.supervisor import Child, Supervisor, describe_exit
from runner.harness.sandbox.reach import Reach, safe_path

PROBE_TIMEOUT_S = 20
# A CLI that handles the signal, or a wrapper around it, exits with 128 plus its number.
_ENDED_FROM_OUTSIDE = {
    status
    for number in (signal.SIGHUP, signal.SIGKILL, signal.SIGTERM)
    for status in (-number, 128 + number)
}
SESSION_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)


class StaleSession(Exception):
    """The CLI no longer has the session that it was asked to resume."""


class CannotStart(Exception):
    """The operating system refused to start the CLI."""


class ModelHarness(Harness, Generic[Process]):
    name: str
    package: str  # npm's; empty if we do not know where it comes from
    sign_in: str
    # claude and codex would take any other word for a name, a flag or a new session.
    session_id = SESSION_ID

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self.environ = environment.of_runner(options)
        self.shell_env = environment.inherited(options)
        # claude's Linux sandbox makes sockets in the folder, and their paths end at 108 bytes.
        too_long = sys.platform == "linux" and len(os.path.realpath(tempfile.gettempdir())) > 40
        self.supervisor = Supervisor(options.reaper_holds, "/tmp" if too_long else None)
        self.keeper: Keeper[Process] = Keeper()
        self._programs: dict[str, str] = {}

    @property
    def folder(self) -> Path:
        return self.supervisor.ensure_folder()

    @abstractmethod
    async def run_once(self, program: str, turn: Turn, reach: Reach | None) -> Outcome:
        """Run the turn once. Raise StaleSession only if nothing has happened."""

    async def run(self, turn: Turn) -> Outcome:
        if not (program := self.find(self.name)):
            return Outcome(Failed("cli_missing", " ".join(self.missing())))
        try:
            async with self.confine(turn) as reach:
                return await self.resume_or_start(program, turn, reach)
        except BadConfig as error:
            return Outcome(Failed("bad_settings", str(error)))
        except CannotStart as error:
            return Outcome(DidNothing("cannot_start", f"Cannot start {self.name}: {error}."))

    async def resume_or_start(self, program: str, turn: Turn, reach: Reach | None) -> Outcome:
        if turn.session is None or self.session_id.fullmatch(turn.session):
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

    async def release(self, session: str) -> None:
        await self.keeper.release(session)

    async def close(self) -> None:
        await self.keeper.close()
        await self.supervisor.close()

    def find(self, name: str) -> str | None:
        """Look on PATH once, and in the workspace last, so that no turn's program comes ahead."""
        if not os.path.exists(self._programs.get(name, "")):
            env = self.shell_env
            path = os.pathsep.join(
                [safe_path(env, self.options.served), env.get("PATH", os.defpath)]
            )
            if not (found := shutil.which(name, path=path)):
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
        env = {**env, "PATH": safe_path(env, self.options.served)}
        try:
            child = Child(self.supervisor, argv, cwd=self.folder, env=env, on_output=output.extend)
            child.send(b"", last=True)
            status = await asyncio.wait_for(child.wait(), PROBE_TIMEOUT_S)
        except OSError as error:  # a timeout is one too
            return 1, str(error) or "no answer"
        return status, output.decode(errors="replace").strip() or child.stderr

    def confine(self, turn: Turn) -> AbstractAsyncContextManager[Reach | None]:
        """What the turn may reach, for as long as it runs. None where nothing confines it."""
        return nullcontext()

    def owners_servers(self, *, from_owner: bool) -> dict[str, Server]:
        file = self.options.mcp_config
        return mcp_servers.owners(file, self.environ) if file and from_owner else {}

    def signed_out(self, said: str) -> Failed:
        return Failed("signed_out", f"{self.name} could not sign in ({said}). {self.sign_in}")

    def crashed(self, child: Child, *, exits_0_if_stopped: bool = False) -> Failed | CutOff:
        status = child.exited.result()
        ended = f"{self.name} {describe_exit(status)} before it answered"
        if status in _ENDED_FROM_OUTSIDE or (exits_0_if_stopped and status == 0):
            return CutOff(f"{ended}.")
        ended += f": {child.stderr}" if child.stderr else "."
        update = f" If it is old, update it: npm install -g {self.package}"
        return Failed("cli_failed", ended + (update if self.package else ""))

    def missing(self) -> tuple[str, str]:
        fix = f"Install it: npm install -g {self.package}" if self.package else "Give its path."
        return f"{self.name} is not on PATH.", fix
