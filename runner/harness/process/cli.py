"""One process of claude or codex: its private files, and the events that it writes."""

import asyncio
import os
import re
import shutil
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec

from runner.harness.base import MAX_ANSWER_BYTES, Turn
from runner.harness.process.supervisor import Child, Supervisor

Json = dict[str, Any]

MAX_LINE_BYTES = 2 * MAX_ANSWER_BYTES  # room for JSON's escapes


class Launch(msgspec.Struct):
    """How to start a CLI."""

    args: list[str]
    env: dict[str, str]
    on_stderr: Callable[[bytes], None] | None = None


class Scratch:
    """The private files of one process of a CLI."""

    def __init__(self, supervisor: Supervisor) -> None:
        self.job_file = supervisor.new_job_file()
        number = os.path.basename(self.job_file)
        self.tmp = supervisor.folder / f"tmp{number}"  # the turn's TMPDIR
        self.private = supervisor.jobs / f"{number}.d"  # for the CLI's eyes only
        self.tmp.mkdir()
        self.private.mkdir()

    def remove(self) -> None:
        for folder in self.tmp, self.private:
            shutil.rmtree(folder, ignore_errors=True)


class Cli:
    """A running CLI that writes one JSON event a line."""

    def __init__(
        self,
        supervisor: Supervisor,
        program: str,
        turn: Turn,
        prepare: Callable[[Scratch], Launch],
    ) -> None:
        self._events: asyncio.Queue[Json | None] = asyncio.Queue()
        self._line = bytearray()
        self.scratch = scratch = Scratch(supervisor)
        try:
            launch = prepare(scratch)
            self.child = Child(
                supervisor,
                [program, *launch.args],
                cwd=turn.workspace,
                env=launch.env,
                on_output=self._split,
                on_stderr=launch.on_stderr,
                job_file=scratch.job_file,
                credentials=turn.credentials,
            )
        except BaseException:
            scratch.remove()
            raise
        self.child.exited.add_done_callback(lambda _: self._events.put_nowait(None))
        self.child.exited.add_done_callback(lambda _: scratch.remove())

    async def next_event(self) -> Json | None:
        """None once the process has ended."""
        return await self._events.get()

    def _split(self, chunk: bytes) -> None:
        *endings, rest = chunk.split(b"\n")
        for ending in endings:
            line, self._line = self._line + ending, bytearray()
            # Wrapper scripts print things too. An overlong line was cut, and ends here.
            with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
                self._events.put_nowait(_decode_event(line))
        if len(self._line) < MAX_LINE_BYTES:
            self._line += rest


def _decode_event(line: bytearray) -> Json:
    try:
        return msgspec.json.decode(line, type=Json)
    except msgspec.DecodeError:
        # JavaScript writes half of an emoji, where it cut a text, as a lone surrogate.
        return msgspec.json.decode(_ESCAPE.sub(lambda m: m[1] or b"?", line), type=Json)


_ESCAPE = re.compile(rb"(\\\\|\\ud[89ab]..\\ud[c-f]..)|\\ud[89a-f]..", re.IGNORECASE)
