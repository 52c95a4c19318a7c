"""Runs any program as an agent: the request on standard input, the answer on output."""

import os
import re
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

from runner.harness.base import (
    MAX_ANSWER_BYTES,
    Answered,
    DidNothing,
    Failed,
    Finding,
    Harness,
    Options,
    Outcome,
    Turn,
)
from runner.harness.process import environment
from runner.harness.process.supervisor import Child, Supervisor, describe_exit
from runner.harness.steps import Lines, Status, Step

CUT_NOTE = "\n[The output is cut here: it was longer than an attachment can be.]"
LONGEST_LINE = 8000
STATUS_LINE = re.compile(rb"\nstatus: ([^\r\n]{1,400})(?=[\r\n])")
STATUS_LINES = re.compile(r"^status: .*\n?", re.MULTILINE)


class Output:
    """Standard output, up to the size of the largest answer."""

    def __init__(self) -> None:
        self._kept = bytearray()

    def add(self, chunk: bytes) -> None:
        if len(self._kept) <= MAX_ANSWER_BYTES:
            self._kept += chunk

    def text(self) -> str:
        text = self._kept.decode("utf-8-sig", errors="replace")
        if len(encoded := text.encode()) > MAX_ANSWER_BYTES or len(self._kept) > MAX_ANSWER_BYTES:
            return encoded[: MAX_ANSWER_BYTES - len(CUT_NOTE)].decode(errors="ignore") + CUT_NOTE
        return "" if text.isspace() else text.rstrip("\r\n")


class Progress:
    """Lines of standard error are steps. Only those like `status: TEXT` are for the room to see."""

    def __init__(self, on_step: Callable[[Step], None]) -> None:
        self._on_step = on_step
        self._unfinished = b""
        self._line_start = b"\n"  # empty in the middle of a line that was too long

    def add(self, chunk: bytes) -> None:
        text = self._unfinished + chunk
        end = max(text.rfind(b"\n"), text.rfind(b"\r")) + 1  # a progress bar never ends its line
        if len(text) - end > LONGEST_LINE:
            end = len(text)
        lines, self._unfinished = text[:end], text[end:]
        if not lines:
            return
        if b"status: " in lines and (found := STATUS_LINE.findall(self._line_start + lines)):
            self._on_step(Status(found[-1].decode(errors="replace")))
        self._line_start = lines[-1:] if lines.endswith(b"\n") else b""
        self._on_step(Lines(lines))

    def end(self) -> None:
        if self._unfinished:
            self._on_step(Lines(self._unfinished))


class Command(Harness):
    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._argv = options.argv
        self._env = environment.inherited(
            options, *environment.NETWORK, "PARTY_HOME", "PARTY_KEYRING"
        )
        # A job can call `party` even if the runner was started by its full path.
        path = self._env.get("PATH", os.defpath).split(os.pathsep)
        self._env["PATH"] = os.pathsep.join(dict.fromkeys([*path, os.path.dirname(sys.executable)]))
        self._supervisor = Supervisor(options.reaper_holds)

    @property
    def folder(self) -> Path:
        return self._supervisor.ensure_folder()

    async def check(self) -> list[Finding]:
        if not self._argv:
            example = "Put it after `--`: party serve --runner command -- ./answer.sh"
            return [Finding("command", "error", "There is no command to run.", example)]
        program = self._argv[0]
        if os.sep in program and not os.path.isabs(program):
            return [Finding("command", "ok", f"{program}, in the workspace")]
        if found := shutil.which(program, path=self._env["PATH"]):
            return [Finding("command", "ok", found)]
        fix = "Give its full path, and its arguments as separate words: no shell reads them."
        return [Finding("command", "error", f"{program} is not a program on PATH.", fix)]

    async def run(self, turn: Turn) -> Outcome:
        output, progress = Output(), Progress(turn.on_step)
        request = turn.prompt.encode()
        try:
            child = Child(
                self._supervisor,
                self._argv,
                cwd=turn.workspace,
                env={**self._env, **turn.env},
                on_output=output.add,
                on_stderr=progress.add,
                credentials=turn.credentials,
            )
        except OSError as error:
            return Outcome(DidNothing("cannot_start", f"Cannot start {self._argv[0]}: {error}."))
        child.send(request, last=True)
        try:
            status = await child.wait()
        finally:
            progress.end()
        if status == 0:
            return Outcome(Answered(output.text()))
        # The asker reads this. The lines before it are steps, which are the owner's alone.
        detail = "".join(STATUS_LINES.sub("", child.stderr).strip().splitlines()[-1:]).strip()
        detail = detail or f"{self._argv[0]} {describe_exit(status)}."
        if status == os.EX_TEMPFAIL:
            return Outcome(DidNothing("try_later", detail))
        return Outcome(Failed("command_failed", detail))

    async def close(self) -> None:
        await self._supervisor.close()
