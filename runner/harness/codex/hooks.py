"""Makes the PreToolUse hooks that hold for codex by hand forbid in a served turn.

codex would run a hook unconfined. So for each it is given a stand-in with the same matcher, which
puts the call to this process over a socket. Unless it then hears a yes, it forbids the call.
"""

import asyncio
import os
import shlex
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, closing, suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from runner.harness.base import BadConfig, ToolCall
from runner.harness.codex import settings
from runner.harness.codex.settings import Settings
from runner.harness.hooks import BLOCKS, Hook, Hooks, Judge, projects_files, users_files
from runner.harness.process.cli import Json
from runner.harness.sandbox import checkout
from runner.harness.sandbox.reach import Reach, home_of, safe_path

YES = "yes"
NOT_ALLOWED = "Your owner did not allow this call."
STAND_IN = f"""import socket, sys
runner = socket.socket(socket.AF_UNIX)
runner.connect(sys.argv[1])
runner.sendall(sys.argv[2].encode() + b" " + sys.stdin.buffer.read())
runner.shutdown(socket.SHUT_WR)
said = runner.makefile("rb").read()
if said != b"{YES}":
    sys.stderr.buffer.write(said or b"A hook could not be asked about this call.")
    sys.exit(1)
"""
STAND_IN_TIMEOUT_S = 365 * 86_400  # it may wait for the owner, and a timeout lets the call run


class File(Struct):
    hooks: Hooks = msgspec.field(default_factory=Hooks)


def find(user: Settings, served: Path, env: Mapping[str, str]) -> tuple[Hook, ...]:
    """One that still awaits review in codex counts too: here it can only forbid."""
    own, found = user.folders[0], []
    for folder in dict.fromkeys([own, *settings.hook_folders(user, served, env)]):
        for file in folder / "hooks.json", folder / "config.toml":
            for matcher, handler, position in _load(file).that_can_forbid():
                if not settings.hook_is_off(user, f"{file}:pre_tool_use:{position}"):
                    files = (
                        users_files(file, handler, env) if folder == own else projects_files(file)
                    )
                    found.append(Hook(matcher, handler, served, tuple(files)))
    return tuple(dict.fromkeys(found))


def stand_ins(hooks: Sequence[Hook], socket: Path) -> list[Json]:
    """For codex's `hooks.PreToolUse`. Isolated, Python imports nothing from the workspace."""
    program = shlex.join([sys.executable, "-I", "-S", "-c", STAND_IN, str(socket)])
    handler = {"type": "command", "timeout": STAND_IN_TIMEOUT_S}
    handlers = (handler | {"command": f"{program} {n} || exit {BLOCKS}"} for n in range(len(hooks)))
    return [
        {"matcher": hook.matcher, "hooks": [one]} for hook, one in zip(hooks, handlers, strict=True)
    ]


def trust_in_stand_ins(listing: Json) -> Json:
    """For `hooks.state`, from codex's answer to `hooks/list`."""
    listed = [hook for entry in listing["data"] for hook in entry["hooks"]]
    fix = "Turn your PreToolUse hooks off and forbid the same in ~/.codex/rules."
    if managed := next((hook for hook in listed if hook["isManaged"]), None):
        cause = f"codex would also run those in {managed['sourcePath']}, outside any sandbox"
        raise BadConfig(f"Your hooks cannot hold in a served turn: {cause}. {fix}")
    if not (ours := [hook for hook in listed if hook["source"] == "sessionFlags"]):
        raise BadConfig(f"codex did not take your hooks for a served turn. {fix}")
    return {hook["key"]: {"trusted_hash": hook["currentHash"]} for hook in ours}


def reach_at_full(workspace: Path, env: Mapping[str, str]) -> Reach:
    """A full turn has no sandbox, but its hooks keep theirs: another turn may have edited them."""
    workspace = workspace.resolve()
    found = checkout.around(workspace, home_of(env))
    top = found.top if found else workspace
    return Reach(
        workspace=workspace,
        top=top,
        shared=(top,),
        toolchains=(found.common,) if found else (),
        writable=(workspace,),
        protected=(),
        hidden=(),
        denied=(),
        secrets=(),
        hosts=(),
        binds_ports=False,
        safe_path=safe_path(env, workspace),
        env={},
    )


@asynccontextmanager
async def answering(
    socket: Path, hooks: Sequence[Hook], judge: Judge, may: Callable[[ToolCall], Awaitable[bool]]
) -> AsyncIterator[None]:
    """Answers the stand-ins, for the length of one turn."""
    tasks: list[asyncio.Task[None]] = []

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(ConnectionError):
            number, _, text = (await reader.read()).partition(b" ")
            event, said = msgspec.json.decode(text), YES
            if ruling := await judge.rule_on(hooks[int(number)], event):
                if ruling.decision == "deny":
                    said = ruling.reason
                elif not await may(_question(event, ruling.reason)):
                    said = NOT_ALLOWED
            writer.write(said.encode(errors="replace"))

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        tasks.append(asyncio.create_task(answer(reader, writer)))

    with closing(await asyncio.start_unix_server(accept, socket)):
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


def _question(event: Json, why: str) -> ToolCall:
    match event["tool_name"], event["tool_input"]:
        case "Bash", {"command": str(command)}:
            return ToolCall("command", "Bash", command, arguments=why, by_rule=True)
    shown = msgspec.json.encode(event["tool_input"], order="sorted").decode()
    return ToolCall("other", event["tool_name"], "", arguments=f"{shown}, {why}", by_rule=True)


def _load(file: Path) -> Hooks:
    try:
        if file.suffix == ".json" and os.path.isfile(file):
            return msgspec.json.decode(file.read_text("utf-8-sig"), type=File).hooks
        return msgspec.convert(settings.load(file), File).hooks
    except (OSError, ValueError, RecursionError, msgspec.DecodeError) as error:
        raise BadConfig(f"Cannot read {file}: {error}. Mend it, then try again.") from None
