"""Real `party serve` processes, and ways to hold a turn at a known point."""

import asyncio
import ctypes
import os
import select
import signal
import subprocess
from contextlib import closing, suppress

import pytest

from relay.protocol.chat import History
from relay.protocol.mailbox import AwaitAnswers
from tests.party import PARTY, Party
from tests.support import PATIENCE

# With this as its command, a request is the script that its own turn runs.
SHELL = ("--runner", "command", "--", "sh")
short_lease = pytest.mark.parametrize("relay", [("--lease", "1")], indirect=True, ids=["1 s"])


class Served:
    """One `party serve` process and its log."""

    def __init__(self, process):
        self.process = process
        self.log = ""
        self._grew = asyncio.Event()
        self._reader = asyncio.create_task(self._read())

    async def _read(self):
        while line := await self.process.stderr.readline():
            self.log += line.decode()
            self._grew.set()
        self._grew.set()

    async def logs(self, text, times=1):
        async with asyncio.timeout(PATIENCE):
            while self.log.count(text) < times:
                assert not self._reader.done(), self.log
                self._grew.clear()
                await self._grew.wait()

    def signal(self, number=signal.SIGTERM):
        with suppress(ProcessLookupError):
            os.kill(self.process.pid, number)

    async def exited(self):
        async with asyncio.timeout(PATIENCE):
            await self._reader
            return await self.process.wait()

    async def kill(self):
        if self.process.returncode is None:
            self.signal(signal.SIGKILL)
        await self.exited()


class Machine:
    """A party home and a project folder, signed in to a relay."""

    def __init__(self, root, **env):
        self.party = Party(root, **env)
        self.home = self.party.home
        self.workspace = root / "project"
        self.workspace.mkdir()
        self.runners = []

    async def sign_in(self, url, token):
        await asyncio.to_thread(self.party, "init", "--server", url, "--token", "-", stdin=token)
        return self

    async def launch(self, *words, cwd=None):
        process = await asyncio.create_subprocess_exec(
            *(*PARTY, "serve", *map(str, words)),
            stdin=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            env=self.party.env,
            cwd=cwd or self.workspace,
        )
        self.runners.append(Served(process))
        return self.runners[-1]

    async def serve(self, *words, cwd=None):
        """Returns once the agent is wakeable."""
        served = await self.launch(*(words or SHELL), cwd=cwd)
        await served.logs(" is serving ", 2 if "--workers" in words else 1)
        return served

    async def refusal(self, *words, cwd=None):
        """The exit status and the message of a runner that must not start."""
        served = await self.launch(*words, cwd=cwd)
        return await served.exited(), served.log

    def git(self, *words):
        command = ["git", "-C", self.workspace, *words]
        done = subprocess.run(command, env=self.party.env, capture_output=True, check=True)
        return done.stdout.decode().strip()

    def make_repository(self):
        self.git("init", "-b", "main")
        self.git("config", "user.name", "Ann")
        self.git("config", "user.email", "ann@example.org")
        (self.workspace / "README").write_text("hello\n")
        self.git("add", "README")
        self.git("commit", "-m", "Begin")

    async def close(self):
        await asyncio.gather(*(served.kill() for served in self.runners))
        self.party.__exit__()


class Gate:
    """A point in a shell script that tells the test when it is reached, and waits there."""

    def __init__(self, folder):
        folder.mkdir()
        self._pipes = []
        for name in "arrived", "open":
            os.mkfifo(folder / name)
            self._pipes.append(os.open(folder / name, os.O_RDWR))
        self.arrive = f"echo $$ > {folder}/arrived"
        self.script = f"{self.arrive}; read _ < {folder}/open"

    async def reached(self):
        """The id of the process that arrived."""
        line = b""
        while not line.endswith(b"\n"):
            await readable(self._pipes[0])
            line += os.read(self._pipes[0], 1)
        return int(line)

    def open(self):
        os.write(self._pipes[1], b"\n")

    def close(self):
        for pipe in self._pipes:
            os.close(pipe)


async def readable(handle):
    loop = asyncio.get_running_loop()
    ready = asyncio.Event()
    loop.add_reader(handle, ready.set)
    try:
        await asyncio.wait_for(ready.wait(), PATIENCE)
    finally:
        loop.remove_reader(handle)


def pidfd_open(pid):
    """The system call itself, since conda's Python is built without `os.pidfd_open`."""
    if (handle := ctypes.CDLL(None, use_errno=True).syscall(434, pid, 0)) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return handle


async def gone(pid):
    """Wait until a process that is not our child has ended."""
    with suppress(ProcessLookupError):
        if hasattr(select, "kqueue"):  # macOS has no pidfd
            with closing(select.kqueue()) as queue:
                ended = select.kevent(pid, select.KQ_FILTER_PROC, fflags=select.KQ_NOTE_EXIT)
                queue.control([ended], 0)
                await readable(queue.fileno())
            return
        handle = pidfd_open(pid)
        try:
            await readable(handle)
        finally:
            os.close(handle)


async def request(person, text, to="bob", **options):
    """The seq of a request whose text is not scanned for mentions."""
    return (await person.send("general", text, to=[to], **options)).seq


async def outcome(person, seq):
    reply = await asyncio.wait_for(person.call(AwaitAnswers("general", seq)), PATIENCE)
    (answer,) = reply.answers
    return answer


async def ask(person, text, to="bob", **options):
    return await outcome(person, await request(person, text, to, **options))


async def messages(person, kind=None):
    page = await person.call(History("general", since=0, limit=1000))
    return [message for message in page.messages if kind in (None, message.kind)]
