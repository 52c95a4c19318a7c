"""What this machine offers the screen: its identities, and the agents that it can start."""

import asyncio
import os
import signal
import subprocess
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from party_tui import served_page
from party_tui.state.advice import SCREEN
from party_tui.state.drafts import Drafts
from party_tui.state.store import RoomStore
from relay.client import Client
from relay.errors import NextStep, Refusal
from relay.text import one_line
from runner import files, lifeline
from runner.harness import registry
from runner.identity.home import Home, Identity
from runner.programs import PARTY


class _Report(msgspec.Struct):
    """A line of JSON from a runner: that it is awake, or why it ended."""

    serving: str = ""
    cause: str = ""
    next: NextStep | None = None


class Machine:
    """`is_new` is true when the home was set up a moment ago."""

    def __init__(
        self, home: Home, identity: Identity, *, is_new: bool = False, is_demo: bool = False
    ) -> None:
        self.home = home
        self.identity = identity
        self.is_new = is_new
        self.is_demo = is_demo
        self.checkout = Path()  # where changes are applied
        self.on_error: Callable[[str], object] = lambda text: None
        self._runners: list[subprocess.Popen[bytes]] = []
        self._in_worktrees: dict[str, subprocess.Popen[bytes]] = {}
        self._page: subprocess.Popen[bytes] | None = None

    @property
    def folder(self) -> Path:
        """Where the screen keeps this identity's drafts."""
        # A relay chooses its own id, so that is never used as a path as it stands.
        name = "".join(filter(str.isalnum, self.identity.relay))[:40]
        return self.home.path / "screen" / f"{name}-{self.identity.member}"

    def open_store(self, channel: str | None = None) -> RoomStore:
        """Not yet started. `channel` is by default the last one open."""
        login, drafts = self.home.login(self.identity), Drafts(self.folder)
        first = channel or drafts.preferences.channel or login.channel or "general"
        client = Client(login.url, login.token)
        store = RoomStore(
            client, self.identity.address, first.removeprefix("#"), drafts, is_local=login.is_local
        )
        store.channel_required = bool(channel)
        return store

    @property
    def env(self) -> dict[str, str]:
        """For a `party` command that is to act in this home."""
        return os.environ | {"PARTY_HOME": str(self.home.path)}

    @property
    def _env_of_service(self) -> dict[str, str]:
        """For a command that is to last as long as the screen."""
        return self.env | {lifeline.STARTED_BY: str(os.getpid())}

    async def party(self, *words: str) -> str:
        """What that command prints. For what concerns this machine, and not the room."""
        process = await asyncio.create_subprocess_exec(
            *PARTY,
            *words,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=self.env,
        )
        printed, cause = (
            each.decode(errors="replace").strip() for each in await process.communicate()
        )
        if process.returncode and not printed:
            with suppress(msgspec.DecodeError):
                cause = msgspec.json.decode(cause, type=_Report).cause
            raise Refusal("failed", cause.removeprefix("party: "))
        return printed or cause

    def models(self) -> list[str]:
        return [spec.name for spec in registry.installed()]

    def workspace(self) -> Path:
        here = Path.cwd().resolve()
        if files.holds_home(here):
            raise Refusal(
                "usage",
                f"An agent can change every file in its folder, so it is not started in {here}. "
                "Run party-tui in a project's folder, then /serve.",
            )
        return here

    async def serve(self, model: str, flags: Sequence[str] = ()) -> str:
        """Start a runner that lasts as long as the screen. Gives its agent's name, once awake."""
        command = [*PARTY, "serve", "--runner", model, "--as", self.identity.key, "--json"]
        if not any(flag.partition("=")[0] == "--workspace" for flag in flags):
            command += ["--workspace", str(self.workspace())]
        command += flags
        log = self.home.path / "screen" / f"serve-{model}.log"
        files.replace(log, b"")
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=self._env_of_service,
        )
        self._runners.append(process)
        loop = asyncio.get_running_loop()
        started: asyncio.Future[str] = loop.create_future()

        def heard(line: bytes, ended: bool) -> None:
            try:
                report = msgspec.json.decode(line, type=_Report)
            except (msgspec.DecodeError, UnicodeError):  # a line of its log
                report = _Report(cause=line.decode(errors="replace"))
            words = one_line(f"{report.cause} {SCREEN.sentence(report.next)}", 400)
            cause = f"{words}\n{model} is not running. /serve tries again; its log is {log}."
            if ended and started.done():
                self.on_error(cause)
            elif ended:
                started.set_exception(Refusal("cannot_start", cause))
            elif report.serving and not started.done():
                started.set_result(report.serving)

        def tell(line: bytes, ended: bool) -> None:
            with suppress(RuntimeError):  # the screen has closed
                loop.call_soon_threadsafe(heard, line, ended)

        threading.Thread(target=_keep_log, args=(process, log, tell), daemon=True).start()
        agent = await started
        if "--worktree" in flags:
            self._in_worktrees[agent.partition("@")[0]] = process
        return agent

    def serves_in_worktrees(self, name: str) -> bool:
        return name in self._in_worktrees and self._in_worktrees[name].poll() is None

    @property
    def serves_page(self) -> bool:
        return self._page is not None and self._page.poll() is None

    async def serve_page(self, flags: Sequence[str]) -> None:
        """Unless `party web` is running, start it for as long as the screen lasts.

        With `flags`, one that this screen started gives way.
        """
        if served_page.url(self.home) and not flags:
            return
        if self._page:
            self._page.terminate()
            await asyncio.to_thread(self._page.wait)
        log = self.home.path / "screen" / "web.log"
        files.replace(log, b"")
        with files.open_private(log) as errors:
            process = subprocess.Popen(
                [*PARTY, "web", "--no-pair", "--json", "--as", self.identity.key, *flags],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=errors,
                env=self._env_of_service,
            )
        self._runners.append(process)
        self._page = process
        assert process.stdout
        with process.stdout:
            if (await asyncio.to_thread(process.stdout.readline)).startswith(b"{"):
                return
        await asyncio.to_thread(process.wait)
        cause = f"The page did not start. Its log is {log}."
        with suppress(msgspec.DecodeError):
            last = log.read_bytes().strip().rpartition(b"\n")[2]
            cause = msgspec.json.decode(last, type=_Report).cause
        raise Refusal("cannot_start", cause)

    def stop_runners(self, waiting: Callable[[], object]) -> None:
        """Let each finish its turn, calling `waiting` if that takes long. Ctrl+C stops them."""
        for process in self._runners:
            # A closing terminal sends this too, and two of it do not mean "stop at once".
            process.send_signal(signal.SIGHUP)
        for process in self._runners:
            try:
                process.wait(1)
            except subprocess.TimeoutExpired:
                with suppress(OSError):  # the terminal may be gone
                    waiting()
                process.wait()


def _keep_log(
    process: subprocess.Popen[bytes], log: Path, tell: Callable[[bytes, bool], None]
) -> None:
    """Tells each line, and the last one again when the runner has ended."""
    assert process.stdout
    line = b""
    with process.stdout, files.open_private(log) as file:
        for line in process.stdout:
            file.write(line)
            file.flush()
            tell(line, False)
    process.wait()
    tell(line, True)
