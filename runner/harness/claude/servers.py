"""The MCP servers that the owner has added to claude, or said yes to, in the served folder."""

import subprocess
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from runner.harness import mcp_servers
from runner.harness.base import BadConfig, Finding
from runner.harness.claude import settings
from runner.harness.claude.settings import Json, ServerChoices
from runner.harness.sandbox.reach import safe_path
from runner.harness.server_pins import Candidate


class _Project(ServerChoices, rename="camel"):
    mcp_servers: Json = {}
    disabled_mcp_servers: list[str] = []
    has_trust_dialog_accepted: bool = False


class _State(Struct, rename="camel"):
    mcp_servers: Json = {}
    projects: dict[str, _Project] = {}


def approved(served: Path, env: Mapping[str, str]) -> dict[str, Candidate]:
    state, folders = (
        settings.read(settings.state_file(env), _State),
        settings.project_folders(served),
    )
    projects = [state.projects[str(one)] for one in folders if str(one) in state.projects]
    files = settings.of_project(served)
    # A repository can ship settings that say yes to its own servers: those need the owner's trust.
    trusted = any(
        state.projects.get(str(folder), _Project()).has_trust_dialog_accepted
        for folder in (served, *served.parents)
    )
    owners: list[ServerChoices] = [settings.of_user(env).known, *projects]
    everyones = [*owners, *(file.known for file in files)]
    own_files = (file.known for file in files if _is_owners(file.path, env))
    deciders = everyones if trusted else [*owners, *own_files]

    found = {name: (definition, False) for name, definition in state.mcp_servers.items()}
    for folder in folders:
        for name, definition in _of_project(folder).items():
            if _says_yes(deciders, name) and not _says_no(everyones, name):
                found[name] = definition, True
    for project in projects:
        found |= {name: (definition, False) for name, definition in project.mcp_servers.items()}
    off = {"party", *(name for project in projects for name in project.disabled_mcp_servers)}
    candidates = {}
    for name, (definition, from_project) in found.items():
        with suppress(BadConfig):  # by hand too, one that cannot start is only left out
            if name not in off:
                candidates[name] = Candidate(mcp_servers.parse(definition, env), from_project)
    return candidates


def unreadable(served: Path) -> Iterator[Finding]:
    for folder in settings.project_folders(served):
        try:
            settings.read(folder / ".mcp.json", _State)
        except BadConfig as error:
            yield Finding("claude servers", "warning", str(error), "Its servers are left out.")


def _of_project(folder: Path) -> Json:
    try:
        return settings.read(folder / ".mcp.json", _State).mcp_servers
    except BadConfig:  # it forbids nothing, and by hand claude goes on without it too
        return {}


def _is_owners(file: Path, env: Mapping[str, str]) -> bool:
    """Where claude notes a person's answers, unless the file came with the repository."""
    if file.name != "settings.local.json":
        return False
    query = ["git", "-c", "core.fsmonitor=", "ls-files", "--", f":(icase){file.name}"]
    path = safe_path(env, settings.project_folders(file.parent)[0])
    try:
        done = subprocess.run(
            query, cwd=file.parent, env={"PATH": path}, capture_output=True, timeout=10
        )
    except (OSError, subprocess.TimeoutExpired):
        return False
    return not done.stdout


def _says_yes(choices: list[ServerChoices], name: str) -> bool:
    return any(
        c.enable_all_project_mcp_servers or name in c.enabled_mcpjson_servers for c in choices
    )


def _says_no(choices: list[ServerChoices], name: str) -> bool:
    return any(name in choice.disabled_mcpjson_servers for choice in choices)
