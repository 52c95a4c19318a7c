"""The owner's PreToolUse hooks, which a served claude or codex may not run for itself.

A hook can run what a turn wrote, so we run it where it can only look, and it can only take away.
"""

import asyncio
import os
import re
import tempfile
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec
from msgspec import Struct

from relay.text import one_line
from runner.harness.process.cli import Json
from runner.harness.process.supervisor import Child, Supervisor, describe_exit
from runner.harness.sandbox import look_only, toolchains
from runner.harness.sandbox.globs import PATTERN_CHARACTERS
from runner.harness.sandbox.reach import Reach, home_of

BLOCKS = 2  # the exit status
MAX_OUTPUT_BYTES = 1_000_000
FORBIDDEN = "A hook of your owner's forbids this call."
# A path in a command line, unless output goes there.
NAMED_PATH = re.compile(r"""(>\s*)?["']?((?:~|\$HOME"?|\$\{HOME\}"?)?/[^\s"';|&<>()]+)""")


class Handler(Struct, frozen=True, rename="camel"):
    type: str = "command"
    command: str = ""
    args: tuple[str, ...] | None = None  # with these, no shell reads the command
    timeout: float = 600
    only_if: str | None = msgspec.field(default=None, name="if")
    in_background: bool = msgspec.field(default=False, name="async")
    async_rewake: bool = False


class HookGroup(Struct):
    matcher: str | None = None
    hooks: list[Handler] = []


class Hooks(Struct, rename="pascal"):
    pre_tool_use: list[HookGroup] = []

    def that_can_forbid(self) -> Iterator[tuple[str, Handler, str]]:
        """Each with its matcher, and its position as `group:handler`."""
        for n, group in enumerate(self.pre_tool_use):
            for m, handler in enumerate(group.hooks):
                if not (handler.in_background or handler.async_rewake):
                    yield group.matcher or "", handler, f"{n}:{m}"


class Hook(Struct, frozen=True):
    matcher: str
    handler: Handler
    project: Path  # its CLAUDE_PROJECT_DIR
    files: tuple[Path, ...]  # what it reads beside the turn's own reach


class Ruling(NamedTuple):
    decision: Literal["deny", "ask"]
    reason: str  # of a denial for the model, of a question for the owner


class Judge:
    """Runs hooks for one turn."""

    def __init__(self, supervisor: Supervisor, reach: Reach, env: Mapping[str, str]) -> None:
        self._supervisor = supervisor
        self._reach = reach
        self._env = {**env, "PATH": reach.safe_path}

    async def rule_on(self, hook: Hook, event: Json) -> Ruling | None:
        handler = hook.handler
        if not _may_apply(handler.only_if, event):
            return None
        if handler.type != "command":
            return Ruling("ask", f"your {handler.type} hook cannot run in a served turn")
        name = f"your hook `{one_line(handler.command, 120)}`"
        try:
            async with asyncio.timeout(handler.timeout):
                status, output, complaint = await self._run(hook, event)
        except OSError as error:  # a timeout is one too
            return Ruling("ask", f"{name} could not run: {str(error) or 'it took too long'}")
        decision, reason = ("deny", complaint) if status == BLOCKS else _decision_in(output)
        if decision == "deny":
            return Ruling("deny", f"{FORBIDDEN} {reason}" if self._may_quote() else FORBIDDEN)
        if status:  # by hand it might have worked, and said no
            return Ruling("ask", f"{name} {describe_exit(status)} in its sandbox")
        return Ruling("ask", f"{name} asks") if decision == "ask" else None

    async def _run(self, hook: Hook, event: Json) -> tuple[int, bytes, str]:
        handler, output, home = hook.handler, bytearray(), home_of(self._env)
        command = ["bash", "-c", handler.command]
        if handler.args is not None:
            words = handler.command, *handler.args
            command = [word.replace("${CLAUDE_PROJECT_DIR}", str(hook.project)) for word in words]
        with tempfile.TemporaryDirectory(dir=self._supervisor.ensure_folder()) as scratch:
            before = look_only.wrapper(self._view(hook), Path(scratch), home, self._env["PATH"])
            child = Child(
                self._supervisor,
                [*before, *command],
                cwd=self._reach.workspace,
                env=self._env | {"CLAUDE_PROJECT_DIR": str(hook.project), "TMPDIR": scratch},
                on_output=lambda chunk: output.extend(chunk[: MAX_OUTPUT_BYTES - len(output)]),
            )
            child.send(msgspec.json.encode(event) + b"\n", last=True)
            return await child.wait(), bytes(output), child.stderr

    def _view(self, hook: Hook) -> look_only.View:
        reach = self._reach
        tools = toolchains.folders(self._env, home_of(self._env), reach.workspace)
        shown = [*toolchains.SYSTEM, *tools, *reach.toolchains, *reach.shared, reach.workspace]
        denied = [Path(glob) for glob in reach.denied if not PATTERN_CHARACTERS.search(glob)]
        # A turn could make one of these a link to anywhere.
        own = [file for file in hook.files if not toolchains.within(file, reach.writable)]
        return look_only.View(
            toolchains.outermost(shown), toolchains.outermost([*reach.hidden, *denied]), own
        )

    def _may_quote(self) -> bool:
        """A hook can read the files that only a pattern hides from the turn."""
        return not (self._reach.secrets or any(map(PATTERN_CHARACTERS.search, self._reach.denied)))


def users_files(settings_file: Path, handler: Handler, env: Mapping[str, str]) -> Iterator[Path]:
    yield (folder := settings_file.with_name("hooks"))
    for redirect, word in NAMED_PATH.findall(" ".join([handler.command, *(handler.args or ())])):
        path = Path(word) if word[0] == "/" else home_of(env) / word.partition("/")[2]
        if not redirect and os.path.isfile(path):
            # One that is already there may be a link, which cannot be mounted over.
            yield path.resolve() if toolchains.within(path, [folder, *toolchains.SYSTEM]) else path


def projects_files(settings_file: Path) -> list[Path]:
    """Anyone may have written a project's settings, so they choose nothing to be read."""
    folder = settings_file.with_name("hooks")
    return [folder] if folder.resolve() == folder else []


def _may_apply(rule: str | None, event: Json) -> bool:
    """A hook's `if` is a permission rule. This errs towards running the hook."""
    if not rule:
        return True
    tool, _, pattern = rule.removesuffix(")").partition("(")
    name = "Edit" if tool == "Edit" and "Write" in event["tool_name"] else event["tool_name"]
    core = re.sub(r"^(domain:|[~.]?/+)|[: ]\*$", "", pattern).replace("**/", "")
    values = [str(value) for value in event["tool_input"].values()] or [""]
    return fnmatchcase(name, f"{tool}*") and any(fnmatchcase(one, f"*{core}*") for one in values)


def _decision_in(output: bytes) -> tuple[str, str]:
    try:
        said = msgspec.json.decode(output)
    except (msgspec.DecodeError, ValueError, RecursionError):
        return "", ""
    match said:
        case {"continue": False} | {"decision": "block"}:
            return "deny", str(said.get("reason") or said.get("stopReason") or "")
        case {"hookSpecificOutput": {"permissionDecision": str(decision), **rest}}:
            return decision, str(rest.get("permissionDecisionReason") or "")
    return "", ""
