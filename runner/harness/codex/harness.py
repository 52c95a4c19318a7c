"""Runs turns with `codex app-server`, keeping a few processes warm for follow-ups."""

import asyncio
import functools
import os
import re
import shlex
import tempfile
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager, ExitStack, nullcontext
from pathlib import Path

from msgspec.structs import replace

from relay.text import one_line
from runner.harness import server_pins, session_file, stand_in
from runner.harness.base import (
    Answered,
    BadConfig,
    DidNothing,
    Ending,
    Failed,
    Finding,
    Options,
    Outcome,
    Parked,
    Tier,
    Turn,
)
from runner.harness.codex import home, hooks, launch, personal, profile, provider, settings, trial
from runner.harness.codex.launch import Installation, Setup
from runner.harness.codex.server import AppServer, Log
from runner.harness.codex.settings import Settings
from runner.harness.codex.turn import Exchange
from runner.harness.confined import SANDBOX_FIX, ConfinedHarness
from runner.harness.hooks import Judge
from runner.harness.mcp_servers import Server
from runner.harness.model import PROBE_TIMEOUT_S
from runner.harness.process.cli import Json, Launch, Scratch
from runner.harness.process.rpc import Gone, Peer, RpcError
from runner.harness.sandbox import stand_ins, trial_command
from runner.harness.sandbox.reach import Reach, safe_path
from runner.harness.server_pins import Candidate
from runner.harness.steps import Step, ToolResult

UNFIT_WORKSPACE = re.compile(r"bubblewrap command: Fatal error: (.+?)(?: \(code -\d+\))?$", re.M)
# In its sandbox the first process is codex's own program, whatever script or shim started it.
WHERE_IT_IS = 'readlink /proc/1/exe; echo "${PATH%%:*}"'


class Codex(ConfinedHarness[AppServer]):
    name = "codex"
    package = "@openai/codex"
    sign_in = "Run `codex login` on the runner's machine, or set CODEX_API_KEY."

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._installation: Installation | None = None

    async def signed_in(self, program: str) -> bool:
        user = self._settings(self.options.served or self.folder)
        source = provider.read(user, self.options)
        if key := source.chosen.get("env_key"):
            # codex loads that file itself
            if not (source.env.get(key) or (user.folders[0] / ".env").exists()):
                raise BadConfig(f"codex's provider needs {key}. Set it, and retry.")
            return True
        if source.api_key or not source.needs_openai_login:
            return True
        store = source.settings.get("cli_auth_credentials_store", "file")
        status = [
            program,
            "-c",
            f"cli_auth_credentials_store={launch.toml(store)}",
            "login",
            "status",
        ]
        if (await self.probe(status, source.env))[0]:
            return False
        for own in {home.choose(user, from_owner=whose) for whose in (True, False)}:
            env = launch.environment_for(own, source)
            if store != "file" and (await self.probe(status, env))[0]:
                raise BadConfig(f"codex's login is in the keyring. {_keyring_fix(own.path, store)}")
        return True

    async def sandbox_trouble(self, program: str) -> str | None:
        return (await self._inspect(program, self.folder)).trouble

    async def run_once(self, program: str, turn: Turn, reach: Reach | None) -> Outcome:
        user = self._settings(turn.workspace)
        try:
            servers = await self._servers(turn, user)
        except server_pins.NotYet as waiting:
            return Outcome(Parked(waiting.call), totals=turn.totals)
        installation = await self._inspect(program, turn.workspace)
        with launch.blaming_tables_of(user):
            setup = launch.setup(turn, reach, self.options, user, installation, servers)
        with self._standing_in(reach):
            if outcome := await self.keeper.reuse(turn, setup, self._play):
                return outcome
            return await self._play(await self._start(program, setup, turn), setup, turn)

    def has_heard(self, session: str, words: str) -> bool:
        folder = settings.codex_home(self.environ)
        found = folder.glob(f"sessions/*/*/*/rollout-*-{session}.jsonl")
        return session_file.has(found, words, ("response_item",))

    def _settings(self, workspace: Path) -> Settings:
        return settings.read(workspace, self.environ, self.options.served)

    def _candidates(self, user: Settings) -> dict[str, Candidate]:
        with launch.blaming_tables_of(user):
            return self.with_named(personal.candidates(user))

    async def _servers(self, turn: Turn, user: Settings) -> Mapping[str, Server | Json]:
        if not turn.from_owner:
            return {}
        named = self.owners_servers(from_owner=True)
        allowed = await self._pins(self._served(turn)).allowed(self._candidates(user), turn)
        tables = personal.servers(user)
        return {
            name: server if name in named else personal.with_bytecode_of(server, tables[name])
            for name, server in allowed.items()
        }

    def _standing_in(self, reach: Reach | None) -> ExitStack:
        """Left to make these itself, codex's helpers race each other and the turn fails."""
        cleanup = ExitStack()
        if reach and reach.writable:
            guarded = [*reach.protected, *(reach.workspace / name for name in profile.GUARDED)]
            # It guards the same names in each folder that is writable in its own right.
            inner = (one for one in reach.writable if reach.workspace in one.parents)
            for folder in (one for one in inner if ".git" not in one.parts):
                guarded += (folder / name for name in (".git", ".codex", *profile.GUARDED))
            cleanup.enter_context(stand_ins.folders(self.supervisor, guarded))
        return cleanup

    async def _inspect(self, program: str, workspace: Path) -> Installation:
        """Again after an update, which may have moved its program."""
        if not (self._installation and all(map(os.path.exists, self._installation.readable))):
            empty = tempfile.mkdtemp(prefix="home", dir=self.folder)
            argv = [program, "sandbox", "-P", ":read-only", "/bin/sh", "-c", WHERE_IT_IS]
            path = safe_path(self.shell_env, workspace)
            env = self.shell_env | {"CODEX_HOME": empty, "PATH": path}
            status, said = await self.probe(argv, env)
            lines = said.splitlines() or ["it fails."]
            found = [Path(line) for line in lines if not status and line.startswith("/")]
            readable = [
                path.parent if path.name == "codex-path" else path  # in its package
                for path in (Path(program).resolve(), *found)
                if path.name.startswith("codex") and os.path.exists(path)
            ]
            self._installation = Installation(tuple(readable), lines[-1] if status else None)
        return self._installation

    async def _start(self, program: str, setup: Setup, turn: Turn) -> AppServer:
        log = Log()
        started: launch.Started | None = None

        def prepare(scratch: Scratch, shell_env: dict[str, str]) -> Launch:
            nonlocal started
            started = launch.start(setup, self.options, scratch, shell_env)
            return replace(started.launch, on_stderr=log.feed)

        log.peer = Peer(await self.start(program, turn, setup.reach, prepare))
        assert started
        return AppServer(log.peer, started.thread, started.hook_socket)

    def _hooks_holding(
        self, socket: Path | None, setup: Setup, exchange: Exchange
    ) -> AbstractAsyncContextManager[None]:
        if not socket:
            return nullcontext()
        reach = setup.reach or hooks.reach_at_full(setup.workspace[0], self.shell_env)
        judge = Judge(self.supervisor, reach, self.shell_env)
        return hooks.answering(socket, setup.hooks, judge, exchange.may_pass_hook)

    async def _play(
        self, server: AppServer, setup: Setup, turn: Turn, *, is_trial: bool = False
    ) -> Outcome:
        exchange, kept = None, False
        try:
            try:
                if not server.thread:
                    await server.open(turn, setup.provider.api_key, ephemeral=is_trial)
                exchange = Exchange(server, turn, setup.projects_variables)
                async with self._hooks_holding(server.hook_socket, setup, exchange):
                    ending = await exchange.play()
            except Gone:
                ending = self.crashed(server.child, exits_0_if_stopped=bool(exchange))
            except RpcError as error:
                ending = self._refused(str(error))
            if not (exchange and exchange.began):
                return Outcome(ending, totals=turn.totals)
            if isinstance(ending, Failed) and ending.reason == "signed_out":
                ending = self._signed_out(ending.detail, setup)
            # With no sandbox, only the end of the process ends what its tools started.
            clean = not (is_trial or exchange.spent or (turn.tier == "full" and exchange.acted))
            if clean and isinstance(ending, Answered):
                kept = self.keeper.keep(server.thread, server, setup)
            usage = exchange.record.usage
            totals = turn.totals.plus_tokens(usage)
            return Outcome(
                ending, server.thread, compacted=exchange.compacted, usage=usage, totals=totals
            )
        finally:
            if not kept:
                await server.child.stop()

    def _refused(self, said: str) -> Ending:
        """Every refusal of a request has the same code."""
        if unfit := UNFIT_WORKSPACE.search(said):  # a folder that it cannot list, say
            fix = "Move that path out of it, or serve with --runner claude."
            return Failed("bad_settings", f"codex cannot sandbox this workspace: {unfit[1]}. {fix}")
        if "already has an active writer" in said:
            return DidNothing("try_later", "Its session is open in another codex.")
        update = f"If it is old, update it: npm install -g {self.package}"
        return Failed("cli_failed", f"codex refused the turn: {said.rstrip('.')}. {update}")

    def _signed_out(self, said: str, setup: Setup) -> Failed:
        failed = self.signed_out(said)
        store = setup.provider.settings.get("cli_auth_credentials_store")
        if store in ("keyring", "auto"):
            return Failed(failed.reason, f"{failed.detail} {_keyring_fix(setup.home.path, store)}")
        return failed

    async def try_turns(self, program: str, tiers: list[Tier]) -> Finding | None:
        folder = self.options.served or self.folder
        hooks.find(self._settings(folder), folder, self.environ)  # for what it refuses
        if served := self.options.served:
            self._pins(served.resolve()).begin(self._candidates(self._settings(served)))
            for tier in tiers:  # for what they refuse
                turn = Turn(prompt="", workspace=served, tier=tier, from_owner=True)
                async with self.confine(turn, dry=True):
                    pass
        if not (trouble := await self._first_trouble(program, tiers)):
            return None
        fix = f"{SANDBOX_FIX} Also, update codex: npm install -g {self.package}"
        self._installation = replace(await self._inspect(program, self.folder), trouble=trouble)
        if await self._first_trouble(program, tiers[-1:]):
            self._installation = None
            return Finding("codex sandbox", "error", f"A trial turn failed: {trouble}", fix)
        detail = f"Commands fail in the sandbox, so turns run without a shell: {trouble}"
        return Finding("codex sandbox", "warning", detail, fix)

    async def _first_trouble(self, program: str, tiers: list[Tier]) -> str | None:
        troubles = await asyncio.gather(*(self._try_turn(program, tier) for tier in tiers))
        return next(filter(None, troubles), None)

    async def _try_turn(self, program: str, tier: Tier) -> str | None:
        steps: list[Step] = []
        folder = Path(tempfile.mkdtemp(prefix="trial", dir=self.folder))
        turn = Turn(
            prompt="Hi.", workspace=folder, tier=tier, from_owner=True, on_step=steps.append
        )
        installation = await self._inspect(program, self.folder)
        reply = functools.partial(trial.reply, trial_command.looking_into(self.supervisor.jobs))
        async with self.confine(turn) as reach, stand_in.provider(reply) as url:
            with launch.blaming_tables_of(user := self._settings(folder)):
                setup = launch.setup(turn, reach, self.options, user, installation, {})
            source = trial.provider(setup.provider, url)
            setup = replace(setup, provider=source, config=setup.config | source.settings, hooks=())
            try:
                async with asyncio.timeout(3 * PROBE_TIMEOUT_S):
                    with self._standing_in(reach):
                        server = await self._start(program, setup, turn)
                        ending = (await self._play(server, setup, turn, is_trial=True)).ending
            except TimeoutError:
                return "codex gave no answer."
        if not isinstance(ending, Answered):
            return one_line(getattr(ending, "detail", "it stopped."), 400)
        output = "".join(step.output for step in steps if isinstance(step, ToolResult))
        if not (installation.trouble or trial_command.went_as_promised(output, folder, tier)):
            return one_line(output, 400) or "it ran no command."
        return None


def _keyring_fix(own: Path, store: str) -> str:
    """A login in the keyring is filed under its home's path, so no link can share it."""
    login = f"codex login -c cli_auth_credentials_store={store}"
    return f"Sign in once more for served turns: `CODEX_HOME={shlex.quote(str(own))} {login}`."
