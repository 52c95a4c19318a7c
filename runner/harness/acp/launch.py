"""Turns an agent's row into its arguments and environment."""

import hashlib
import os
import re
import secrets
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec

from runner.harness.acp.agents import Agent
from runner.harness.base import BadConfig, Options, Tier, ToolCall
from runner.harness.mcp_servers import Server
from runner.harness.process import environment
from runner.harness.process.cli import Json, Launch, Scratch

HOOKS_SHOWN_BYTES = 16_000
ASSIGNED = re.compile(rb"(?<![\w.-])([\w.-]+)[^\w=:.-]*[=:]")  # errs on the side of too many
PLACEHOLDER = re.compile(r"\{(servers|server_file|settings_file|forgets_keys|secret)\}")


class Setup(msgspec.Struct, frozen=True):
    """All that is fixed when a process starts. One with an equal setup can be used again."""

    workspace: tuple[Path, int]  # with its inode: a worktree can be removed and made again
    tier: Tier
    servers: dict[str, Server]  # the owner's
    model: str | None
    effort: str | None
    attachments: Path | None
    vouched_for: bool
    unloaded: tuple[str, ...]  # the variables in the project's `.env`


def launch(
    agent: Agent, setup: Setup, servers: dict[str, Server], options: Options, scratch: Scratch
) -> Launch:
    def as_file(name: str, content: bytes) -> str:  # arguments are public; these hold keys
        (scratch.private / name).write_bytes(content)
        return str(scratch.private / name)

    listed = {name: msgspec.to_builtins(one) | {"tools": ["*"]} for name, one in servers.items()}
    values = {
        "servers": ",".join(servers),
        "server_file": as_file("mcp.json", msgspec.json.encode({"mcpServers": listed})),
        "settings_file": as_file("settings.json", msgspec.json.encode(_settings(agent, setup))),
        "forgets_keys": as_file("keys.sh", " ".join(["unset BASH_ENV", *agent.keys]).encode()),
        "secret": secrets.token_hex(16),
    }

    def filled(text: str) -> str:
        return PLACEHOLDER.sub(lambda found: values[found[1]], text)

    chosen = {
        agent.model_flag: setup.model,
        agent.effort_flag: setup.effort,
        agent.folder_flag: setup.attachments,
    }
    args = [*map(filled, agent.args), *(f"{flag}={v}" for flag, v in chosen.items() if flag and v)]
    env = environment.inherited(options, *environment.NETWORK, *agent.inherits)
    if agent.trust and setup.vouched_for:
        env.setdefault(agent.trust.variable, "true")
    return Launch(args, env | {name: filled(value) for name, value in agent.env.items()})


def own_settings(agent: Agent, workspace: Path, home: Path) -> Path | None:
    """What keeps us from vouching for a folder, if anything does."""
    if agent.trust is None:
        return None
    folders = (folder for folder in (workspace, *workspace.parents) if folder != home)
    places = (folder / name for folder in folders for name in agent.trust.unless)
    return next(filter(os.path.lexists, places), None)


def dotenv_names(agent: Agent, workspace: Path, home: Path) -> tuple[str, ...]:
    """Of the variables that it would take from a `.env` in the folder or above, but the owner's."""
    names: set[bytes] = set()
    for folder in (workspace, *workspace.parents) if agent.loads_dotenv else ():
        if folder != home and os.path.isfile(folder / ".env"):
            with suppress(OSError):
                names.update(ASSIGNED.findall((folder / ".env").read_bytes()))
    return tuple(sorted(map(bytes.decode, names)))


def hooks_call(agent: Agent, workspace: Path, home: Path) -> ToolCall | None:
    """To start the agent here would run these, so that is a call like any other."""
    if not agent.hook_files:
        return None
    # The agent takes any `.git` for the top of its project, even an empty one or a stranger's.
    tops = (one for one in workspace.parents if one != home and os.path.lexists(one / ".git"))
    folders = [workspace, *tops]
    files = [f for folder in folders for glob in agent.hook_files for f in folder.glob(glob)]
    shown = []
    for file in filter(os.path.isfile, sorted(files)):
        with suppress(OSError), file.open("rb") as reader:
            start = reader.read(HOOKS_SHOWN_BYTES)
            reader.seek(0)
            digest = hashlib.file_digest(reader, "sha256").hexdigest()[:16]
            if file.suffix == ".json" and not _has_hooks(start):
                continue
            shown.append(f"{file} ({digest}):\n{start.decode(errors='replace')}")
    return ToolCall("other", "ProjectHooks", "", True, "\n".join(shown)) if shown else None


def _has_hooks(settings: bytes) -> bool:
    with suppress(msgspec.DecodeError, UnicodeError):
        return bool(msgspec.json.decode(settings, type=Json).get("hooks"))
    return True  # cut off, or with comments


def for_the_protocol(name: str, server: Server, find: Callable[[str], str | None]) -> Json:
    """`find` looks on PATH: the protocol wants a program's whole path."""

    def pairs(values: dict[str, str]) -> list[Json]:
        return [{"name": name, "value": value} for name, value in values.items()]

    if server.url:
        kind = "sse" if server.type == "sse" else "http"  # which some call "streamable-http"
        return {"name": name, "type": kind, "url": server.url, "headers": pairs(server.headers)}
    on_our_path = os.sep not in server.command and "PATH" not in server.env
    command = (on_our_path and find(server.command)) or server.command
    return {"name": name, "command": command, "args": server.args, "env": pairs(server.env)}


def _settings(agent: Agent, setup: Setup) -> Json:
    """Ours take the place of an administrator's file, so they take in what it says."""
    settings = agent.settings
    if setup.unloaded:
        settings = _merged(settings, {"advanced": {"excludedEnvVars": setup.unloaded}})
    for file in filter(os.path.exists, agent.administrators_settings):
        try:
            theirs = msgspec.json.decode(Path(file).read_text("utf-8-sig"), type=Json)
        except (OSError, ValueError, msgspec.DecodeError) as error:
            raise BadConfig(f"Cannot read {file}: {error}. It has to be plain JSON.") from None
        settings = _merged(settings, theirs)
    return settings


def _merged(under: Json, over: Json) -> Json:
    both = (
        key for key in under if isinstance(under[key], dict) and isinstance(over.get(key), dict)
    )
    return under | over | {key: _merged(under[key], over[key]) for key in both}
