"""Child processes that cost no more than a bare spawn and never outlive their runner."""

from __future__ import annotations

import asyncio
import itertools
import os
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from runner.harness.process import reaper

CHUNK = 1 << 16
PIPE_CAPACITY = 1 << 20  # the most that a process can have left in a pipe
STDERR_KEPT = 2000


class Supervisor:
    """Owns the runner's private folder and its one reaper."""

    def __init__(self, reaper_holds: Sequence[int], parent: str | None = None) -> None:
        self._reaper_holds = reaper_holds
        self.folder = Path(tempfile.mkdtemp(prefix="party-", dir=parent)).resolve()
        self.jobs = self.folder / "jobs"
        self.children: set[Child] = set()
        self._numbers = itertools.count(1)
        self._unswept: list[str] = []  # job files
        self._start_reaper()

    def add(self, child: Child) -> None:
        self.children.add(child)
        self._tell_reaper()

    def remove(self, child: Child) -> None:
        self.children.discard(child)
        self._tell_reaper()
        if not self._unswept:
            asyncio.get_running_loop().call_later(reaper.SWEEP_DELAY_S, self._sweep)
        self._unswept.append(child.job_file)

    def _sweep(self) -> None:
        ended, self._unswept = self._unswept, []
        threading.Thread(target=reaper.sweep, args=[ended], daemon=True).start()

    def _start_reaper(self) -> None:
        source, self._pipe = os.pipe()
        # By descriptor, and outside any venv: party-tui may be upgraded or removed meanwhile.
        with open(reaper.__file__, "rb") as script:
            python = os.path.realpath(sys.executable), "-I", "-S", f"/dev/fd/{script.fileno()}"
            self._reaper = subprocess.Popen(
                ["/bin/sh", "-c", reaper.WAITING, "party-reaper", *python, self.folder],
                stdin=source,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd="/",
                env={},
                pass_fds=[*self._reaper_holds, script.fileno()],
                start_new_session=True,
            )
        os.close(source)

    def _tell_reaper(self) -> None:
        groups = " ".join(str(child.pid) for child in self.children)
        try:
            os.write(self._pipe, f"{groups}\n".encode())
        except BrokenPipeError:
            os.close(self._pipe)
            self._reaper.wait()
            self._start_reaper()
            self._tell_reaper()

    def ensure_folder(self) -> Path:
        present = self.jobs.is_dir()  # not at first, nor after a cleaner of /tmp has been by
        if not present:
            self.folder.mkdir(0o700, exist_ok=True)
        if self.folder.lstat().st_uid != os.getuid():
            raise PermissionError(f"{self.folder} now belongs to another user")
        if not present:
            self.jobs.mkdir(0o700)
        return self.folder

    def new_job_file(self) -> str:
        self.ensure_folder()
        return f"{self.jobs}/{next(self._numbers)}"

    async def close(self) -> None:
        if self._reaper.returncode is None:
            await asyncio.gather(*(child.stop() for child in self.children))
            os.close(self._pipe)
            await asyncio.to_thread(self._reaper.wait)


def bind_job(job_file: str, credentials: bytes) -> None:
    """Put a turn's credentials where its tools look for them, or take them away."""
    with open(os.open(job_file, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
        file.write(credentials)


class Child:
    """A process in a group of its own. When it ends, so does the rest of the group.

    asyncio's subprocesses take a thread each on Python 3.11, and wait for pipes that a
    grandchild may hold open for ever.
    """

    def __init__(
        self,
        supervisor: Supervisor,
        argv: Sequence[str],
        *,
        cwd: Path,
        env: Mapping[str, str],
        on_output: Callable[[bytes], None],
        on_stderr: Callable[[bytes], None] | None = None,
        job_file: str | None = None,
        credentials: bytes = b"",
    ) -> None:
        self.job_file = job_file or supervisor.new_job_file()
        bind_job(self.job_file, credentials)
        try:
            self._process = subprocess.Popen(
                argv,
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                cwd=cwd,
                env={**env, "PWD": str(cwd), "PARTY_JOB": self.job_file},
                start_new_session=True,
            )
        except BaseException:
            os.unlink(self.job_file)
            raise
        self.pid = self._process.pid
        self.grace_s = reaper.GRACE_S  # between SIGTERM and SIGKILL
        self._supervisor = supervisor
        supervisor.add(self)

        self._loop = asyncio.get_running_loop()
        self.exited: asyncio.Future[int] = self._loop.create_future()
        self._stderr_tail = b""
        self._on_stderr = on_stderr
        self._unsent = bytearray()
        self._last_input = False
        stdin, stdout, stderr = self._process.stdin, self._process.stdout, self._process.stderr
        assert stdin and stdout and stderr
        self._stdin = stdin
        self._outputs = {stdout: on_output, stderr: self._keep_stderr}
        os.set_blocking(stdin.fileno(), False)
        for pipe, consume in self._outputs.items():
            os.set_blocking(pipe.fileno(), False)
            self._loop.add_reader(pipe.fileno(), self._read, pipe.fileno(), consume, CHUNK)
        self._watch_for_exit()

    @property
    def stderr(self) -> str:
        """The end of standard error, from a whole character on."""
        continuation_bytes = bytes(range(0x80, 0xC0))
        return self._stderr_tail.lstrip(continuation_bytes).decode(errors="replace").strip()

    def send(self, data: bytes, *, last: bool = False) -> None:
        self._unsent += data
        self._last_input = last
        if not self._stdin.closed:
            self._write()

    async def wait(self) -> int:
        """Wait for the exit status. If cancelled, stop the process first."""
        try:
            return await asyncio.shield(self.exited)
        finally:
            await self.stop()

    async def stop(self, grace_s: float | None = None) -> None:
        if self.exited.done():
            return
        self._signal(signal.SIGTERM)
        self._signal(signal.SIGCONT)
        try:
            await asyncio.wait([self.exited], timeout=grace_s or self.grace_s)
        finally:
            if not self.exited.done():
                self._signal(signal.SIGKILL)
        await asyncio.wait([self.exited])

    def _signal(self, number: int) -> None:
        reaper.send([-self.pid], number)

    def _keep_stderr(self, chunk: bytes) -> None:
        self._stderr_tail = (self._stderr_tail + chunk)[-STDERR_KEPT:]
        if self._on_stderr:
            self._on_stderr(chunk)

    def _read(self, pipe: int, consume: Callable[[bytes], None], size: int) -> None:
        with suppress(BlockingIOError):
            if chunk := os.read(pipe, size):
                consume(chunk)
            else:
                self._loop.remove_reader(pipe)

    def _write(self) -> None:
        pipe = self._stdin.fileno()
        try:
            del self._unsent[: os.write(pipe, self._unsent)]
        except BlockingIOError:
            pass
        except BrokenPipeError:  # it is free not to read its input
            self._unsent.clear()
        if self._unsent:
            self._loop.add_writer(pipe, self._write)
            return
        self._loop.remove_writer(pipe)
        if self._last_input:
            self._stdin.close()

    def _watch_for_exit(self) -> None:
        try:
            handle = os.pidfd_open(self.pid)
        except (AttributeError, OSError):  # macOS, or Linux before 5.3
            threading.Thread(target=self._wait_in_thread, daemon=True).start()
        else:
            self._loop.add_reader(handle, self._on_pidfd, handle)

    def _wait_in_thread(self) -> None:
        self._process.wait()
        self._loop.call_soon_threadsafe(self._finish)

    def _on_pidfd(self, handle: int) -> None:
        self._loop.remove_reader(handle)
        os.close(handle)
        self._finish()

    def _finish(self) -> None:
        # Before the leader is collected, so that the group's id cannot have been reused.
        self._signal(signal.SIGKILL)
        for pipe, consume in self._outputs.items():
            self._read(pipe.fileno(), consume, PIPE_CAPACITY)
            self._loop.remove_reader(pipe.fileno())
            pipe.close()
        self._outputs.clear()
        if not self._stdin.closed:
            self._loop.remove_writer(self._stdin.fileno())
            self._stdin.close()
        with suppress(FileNotFoundError):
            os.unlink(self.job_file)
        self.exited.set_result(self._process.wait())
        self._supervisor.remove(self)


def describe_exit(status: int) -> str:
    if status < 0:
        return f"was ended by signal {-status} ({signal.strsignal(-status)})"
    return f"exited with status {status}"
