"""Runs turns with an agent that speaks the Agent Client Protocol. Nothing confines it."""

import asyncio
import itertools
import re
import tempfile
from pathlib import Path

from runner.harness import mcp_servers
from runner.harness.acp import failures, launch
from runner.harness.acp.agents import AGENTS
from runner.harness.acp.launch import Setup
from runner.harness.acp.session import Session
from runner.harness.acp.turn import Exchange
from runner.harness.base import (
    Answered,
    BadConfig,
    Ending,
    Failed,
    Finding,
    Options,
    Outcome,
    Parked,
    ToolCall,
    Turn,
)
from runner.harness.mcp_servers import Server
from runner.harness.model import CannotStart, ModelHarness
from runner.harness.process.cli import Json, Launch, Scratch
from runner.harness.process.rpc import Gone, Peer, RpcError
from runner.harness.sandbox.reach import Reach, home_of

START_TIMEOUT_S = 90.0


class Acp(ModelHarness[Session]):
    session_id = re.compile(".+")  # it travels as JSON, never as an argument

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._agent = AGENTS[options.runner]
        self._allowed_hooks: set[ToolCall] = set()
        named = [self.spec.program] if self.spec.program else []
        self.name, *self._argv = [*named, *options.argv] or [""]
        self.package, self.sign_in = self._agent.package, self._agent.sign_in

    async def check(self) -> list[Finding]:
        """Opens a session in an empty folder, which asks the model nothing."""
        if not self.name:
            example = "party serve --runner acp -- my-agent --acp"
            return [Finding("acp", "error", "No agent was named.", f"Put it after `--`: {example}")]
        if not (program := self.find(self.name)):
            return [Finding(self.name, "error", *self.missing())]
        folder = Path(tempfile.mkdtemp(prefix="trial", dir=self.folder))
        turn = Turn(prompt="", workspace=folder, tier="workspace-write")
        try:
            servers = self._to_offer(self.owners_servers(from_owner=True))
            session = await self._start(program, self._setup(turn), turn)
            try:
                ending = await self._open(session, turn)
            finally:
                await session.child.stop()
        except (BadConfig, CannotStart) as error:
            return [Finding(self.name, "error", str(error))]
        if ending:
            said = self._worded(ending)
            is_login = isinstance(said, Failed) and said.reason == "signed_out"
            return [Finding(self.name + " login" * is_login, "error", getattr(said, "detail", ""))]
        findings = [Finding(self.name, "ok", session.version or program)]
        for one in itertools.filterfalse(session.can_use, servers):
            detail = f"{self.name} takes no {one['type']} MCP server, so it lacks {one['name']}."
            findings.append(Finding(self.name, "warning", detail, 'Give that server a "command".'))
        if self.options.served and (found := self._own_settings(self.options.served)):
            detail = f"{found} can start programs, so {self.name} has the party tools there only "
            fix = f"If you have not, run `{self.name}` there once and trust it."
            findings.append(Finding(self.name, "warning", f"{detail}if you trust the folder.", fix))
        return findings

    async def run_once(self, program: str, turn: Turn, reach: Reach | None) -> Outcome:
        setup = self._setup(turn)
        if outcome := await self.keeper.reuse(turn, setup, self._play):
            return outcome
        if stopped := await self._ask_about_hooks(turn):
            return Outcome(stopped, totals=turn.totals)
        return await self._play(await self._start(program, setup, turn), setup, turn)

    def _setup(self, turn: Turn) -> Setup:
        folder = turn.workspace
        return Setup(
            (folder, folder.stat().st_ino if folder.exists() else 0),
            turn.tier,
            # Nothing makes every agent ask before it uses a server.
            self.owners_servers(from_owner=turn.from_owner and not turn.mixed),
            turn.model or self.options.model,
            turn.effort,
            turn.attachments if self._agent.folder_flag else None,
            not self._own_settings(folder),
            launch.dotenv_names(self._agent, folder.resolve(), home_of(self.environ)),
        )

    async def _ask_about_hooks(self, turn: Turn) -> Ending | None:
        call = launch.hooks_call(self._agent, turn.workspace.resolve(), home_of(self.environ))
        if call is None or call in self._allowed_hooks or turn.tier == "full":
            return None
        if (verdict := await turn.approve(call)) == "not-yet":
            return Parked(call)
        if verdict == "deny":
            cause = f"{self.name} would run this project's hooks, which its owner did not allow."
            return Failed("bad_settings", f"{cause} Remove them, or serve another agent here.")
        self._allowed_hooks.add(call)
        return None

    def _own_settings(self, folder: Path) -> Path | None:
        return launch.own_settings(self._agent, folder.resolve(), home_of(self.environ))

    def _to_offer(self, servers: dict[str, Server]) -> list[Json]:
        if not self._agent.takes_servers:
            return []
        return [launch.for_the_protocol(name, one, self.find) for name, one in servers.items()]

    async def _start(self, program: str, setup: Setup, turn: Turn) -> Session:
        offered: list[Json] = []

        def prepare(scratch: Scratch, _: dict[str, str]) -> Launch:
            party = mcp_servers.party(scratch.job_file, setup.tier, None, self.options.party_home)
            servers = {**setup.servers, "party": party}
            offered.extend(self._to_offer(servers))
            started = launch.launch(self._agent, setup, servers, self.options, scratch)
            return Launch([*started.args, *self._argv], started.env)

        return Session(Peer(await self.start(program, turn, None, prepare)), offered)

    async def _open(self, session: Session, turn: Turn) -> Ending | None:
        """What went wrong, if anything did."""
        model = None if self._agent.model_flag else turn.model or self.options.model
        try:
            async with asyncio.timeout(START_TIMEOUT_S):
                await session.open(turn, model)
        except TimeoutError:
            silent = f"{self.name} opened no session in {START_TIMEOUT_S:g} s."
            advice = "Check that it speaks the Agent Client Protocol on its standard output."
            return Failed("cli_failed", f"{silent} {advice} {session.child.stderr}".strip())
        except Gone:
            return self.crashed(session.child)
        except RpcError as error:
            return failures.of_error(error, acted=False)
        return None

    async def _play(self, session: Session, setup: Setup, turn: Turn) -> Outcome:
        was_kept, kept = bool(session.id), False
        try:
            if not was_kept and (trouble := await self._open(session, turn)):
                return Outcome(self._worded(trouble), totals=turn.totals)
            turn.on_session(session.id)
            if model := setup.model or session.model:
                turn.on_model(model)
            exchange = Exchange(self._agent, session, turn)
            try:
                ending = await exchange.play()
            except Gone:
                ending = self.crashed(session.child)
                if was_kept and not exchange.heard:
                    return Outcome(ending, totals=turn.totals)
            # With no sandbox, only the end of the process ends what its commands started.
            if isinstance(ending, Answered) and not exchange.ran_command:
                kept = self.keeper.keep(session.id, session, setup)
            usage, totals = exchange.usage, turn.totals.plus_tokens(exchange.usage)
            return Outcome(self._worded(ending), session.id, usage=usage, totals=totals)
        finally:
            if not kept:
                await session.child.stop()

    def _worded(self, ending: Ending) -> Ending:
        if isinstance(ending, Failed) and ending.reason == "signed_out":
            return self.signed_out(ending.detail)
        return ending
