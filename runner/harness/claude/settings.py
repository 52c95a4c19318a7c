"""Reads the settings files that claude would load by hand, and leaves out when it is confined."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from runner import repository
from runner.harness.base import BadConfig
from runner.harness.hooks import Hooks

Json = dict[str, Any]
Shape = TypeVar("Shape")

MANAGED = Path(
    "/Library/Application Support/ClaudeCode" if sys.platform == "darwin" else "/etc/claude-code"
)


class Permissions(Struct):
    deny: list[str] = []
    ask: list[str] = []


class Filesystem(Struct, rename="camel"):
    deny_read: list[str] = []
    deny_write: list[str] = []


class Network(Struct, rename="camel"):
    denied_domains: list[str] = []


class Sandbox(Struct):
    filesystem: Filesystem = msgspec.field(default_factory=Filesystem)
    network: Network = msgspec.field(default_factory=Network)


class ServerChoices(Struct, rename="camel"):
    """Which of a project's `.mcp.json` servers a person has said yes or no to."""

    enable_all_project_mcp_servers: bool = False
    enabled_mcpjson_servers: list[str] = []
    disabled_mcpjson_servers: list[str] = []


class Known(ServerChoices, rename="camel"):
    hooks: Hooks = msgspec.field(default_factory=Hooks)
    disable_all_hooks: bool = False
    env: Json = {}
    permissions: Permissions | None = None
    sandbox: Sandbox | None = None


class SettingsFile(Struct):
    path: Path
    root: Path  # what a rule's `/path` starts from
    content: Json
    known: Known


def home(env: Mapping[str, str]) -> Path:
    return Path(env.get("HOME") or Path.home()).resolve()


def config_folder(env: Mapping[str, str]) -> Path:
    return Path(env.get("CLAUDE_CONFIG_DIR") or home(env) / ".claude")


def state_file(env: Mapping[str, str]) -> Path:
    """Where claude keeps the account, and the MCP servers that a person has added."""
    return Path(env.get("CLAUDE_CONFIG_DIR") or home(env)) / ".claude.json"


def project_folders(workspace: Path) -> list[Path]:
    """From the top of the repository down to the workspace."""
    upward = [workspace, *workspace.parents]
    return upward[upward.index(repository.top_of(workspace) or workspace) :: -1]


def of_user(env: Mapping[str, str]) -> SettingsFile:
    return _load(config_folder(env) / "settings.json", config_folder(env))


def of_project(workspace: Path) -> list[SettingsFile]:
    """A later file wins over an earlier one."""
    return [
        _load(folder / ".claude" / name, folder)
        for name in ("settings.json", "settings.local.json")
        for folder in project_folders(workspace)
        if os.path.isfile(folder / ".claude" / name)
    ]


def of_administrator() -> list[SettingsFile]:
    files = [MANAGED / "managed-settings.json", *MANAGED.glob("managed-settings.d/*.json")]
    return [_load(file, MANAGED) for file in files if os.access(file, os.R_OK)]


def read(file: Path, shape: type[Shape]) -> Shape:
    """A missing file is an empty one. A broken one is refused: it may forbid something."""
    try:
        text = file.read_text("utf-8-sig").strip() if os.path.isfile(file) else ""
        return msgspec.json.decode(text or "{}", type=shape)
    except (OSError, ValueError, RecursionError, msgspec.DecodeError) as error:
        raise BadConfig(f"Cannot read {file}: {error}. `claude doctor` helps to mend it.") from None


def _load(file: Path, root: Path) -> SettingsFile:
    return SettingsFile(file, root, read(file, Json), read(file, Known))
