"""Reads the owner's configuration of codex, which a served codex never loads for itself."""

import os
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from msgspec import Struct

from runner.harness.base import BadConfig
from runner.harness.sandbox import checkout
from runner.harness.sandbox.reach import home_of

Table = dict[str, Any]

REQUIREMENTS = Path("/etc/codex/requirements.toml")
PROJECT_ROOTS = (":workspace_roots", ":project_roots")


class Settings(Struct):
    user: Table
    projects: list[Table]  # from the repository's top down; anyone may have written these
    approved: list[Table]  # those in the owner's own checkout, if the owner trusts it in codex
    folders: list[Path]  # each `.codex` that counts here, the user's first


def codex_home(env: Mapping[str, str]) -> Path:
    return Path(env.get("CODEX_HOME") or home_of(env) / ".codex")


def read(workspace: Path, env: Mapping[str, str], served: Path | None = None) -> Settings:
    """`served` is the folder that `workspace` is a worktree of. A turn can commit settings to
    a branch, so those of a worktree are never approved."""
    home = codex_home(env)
    user = load(home / "config.toml")
    owners = _from_the_top(served or workspace, env)
    folders = [folder / ".codex" for folder in {*owners, *_from_the_top(workspace, env)}]
    tables = {one: load(one / "config.toml") for one in sorted(folders) if one != home}
    trusted = _trusts(user, owners)
    approved = [table for one, table in tables.items() if trusted and one.parent in owners]
    return Settings(user, list(tables.values()), approved, [home, *tables])


def load(file: Path) -> Table:
    try:
        return tomllib.loads(file.read_text("utf-8-sig")) if os.path.isfile(file) else {}
    except (OSError, ValueError, RecursionError) as error:
        raise BadConfig(f"Cannot read {file}: {error}. Mend it, then try again.") from None


def hook_folders(settings: Settings, served: Path, env: Mapping[str, str]) -> list[Path]:
    """Each `.codex` of a trusted project. In a linked worktree, codex takes the main checkout's."""
    folders = _from_the_top(served, env)
    found = checkout.around(folders[-1], home_of(env))
    if found and found.common.name == ".git" and (main := found.common.parent) != found.top:
        folders = [*(main / one.relative_to(found.top) for one in folders), *folders]
    return [one / ".codex" for one in folders] if _trusts(settings.user, folders) else []


def hook_is_off(settings: Settings, key: str) -> bool:
    """Only the user's own settings can turn one off."""
    state = _table(_table(_table(settings.user, "hooks"), "state"), key)
    return False in (_table(settings.user, "features").get("hooks"), state.get("enabled"))


def denied_paths(
    workspace: Path, env: Mapping[str, str], served: Path | None = None
) -> tuple[str, ...]:
    """Absolute globs that codex may not read by hand. A match covers all below it."""
    required = _table(_table(load(REQUIREMENTS), "permissions"), "filesystem").get("deny_read", [])
    found = [_absolute(path, REQUIREMENTS.parent, env) for path in required]
    found += paths_with(read(workspace, env, served), ("deny", "none"), workspace, env)
    # In codex the narrower entry wins, so "my home, but for the project" leaves the project.
    return tuple(glob for glob in dict.fromkeys(found) if not workspace.is_relative_to(glob))


def paths_with(
    settings: Settings, modes: tuple[str, ...], workspace: Path, env: Mapping[str, str]
) -> Iterator[str]:
    """The entries with one of these modes, in the permission profile that is used by hand."""
    for filesystem in profile_parts(settings, "filesystem"):
        for key, entry in filesystem.items():
            if key.startswith(":") and key not in PROJECT_ROOTS:
                continue
            start = str(workspace) if key in PROJECT_ROOTS else _absolute(key, workspace, env)
            for rest, mode in (entry if isinstance(entry, dict) else {".": entry}).items():
                if mode in modes:
                    yield os.path.normpath(os.path.join(start, rest))


def profile_parts(settings: Settings, part: str) -> Iterator[Table]:
    """That table of each chosen profile, and of those that it extends. Only what takes away
    is ever used, so it counts whoever wrote it."""
    layers = [settings.user, *settings.projects]
    names = [layer.get("default_permissions") for layer in layers]
    for name in names:
        for layer in layers if isinstance(name, str) else ():
            profile = _table(_table(layer, "permissions"), str(name))
            if profile.get("extends") not in names:
                names.append(profile.get("extends"))
            yield _table(profile, part)


def _trusts(user: Table, folders: list[Path]) -> bool:
    """The last folder with a word on it decides."""
    levels = (_table(_table(user, "projects"), str(one)).get("trust_level") for one in folders)
    return [None, *filter(None, levels)][-1] == "trusted"


def _from_the_top(folder: Path, env: Mapping[str, str]) -> list[Path]:
    folder = folder.resolve()
    found = checkout.around(folder, home_of(env))
    above = [up for up in folder.parents if found and up.is_relative_to(found.top)]
    return [*reversed(above), folder]


def _absolute(path: str, start: Path, env: Mapping[str, str]) -> str:
    return str(home_of(env) / path[2:] if path.startswith("~") else start / path)


def _table(table: Table, key: str) -> Table:
    value = table.get(key)
    return value if isinstance(value, dict) else {}
