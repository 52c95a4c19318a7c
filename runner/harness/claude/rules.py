"""What the owner has told claude never to do, or to ask about first.

Rules only take away, so they count from every settings file, whoever wrote it and whoever asks.
"""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from msgspec import Struct

from runner.harness.claude import settings
from runner.harness.claude.settings import Permissions, Sandbox

PATH_RULE = re.compile(r"(Read|Edit|Write|NotebookEdit|MultiEdit|Glob|Grep)\((.+)\)", re.DOTALL)


class Rules(Struct, frozen=True):
    """With absolute paths, so that they mean the same in a settings file of ours."""

    deny: tuple[str, ...] = ()
    ask: tuple[str, ...] = ()
    unreadable: tuple[str, ...] = ()  # globs: what those rules, and its own sandbox, cover
    unwritable: tuple[str, ...] = ()
    denied_hosts: tuple[str, ...] = ()


def denied_paths(
    workspace: Path, env: Mapping[str, str], served: Path | None = None
) -> tuple[str, ...]:
    """Absolute globs that claude may not read unasked. A match covers all below it."""
    return read(workspace, env, served).unreadable


def read(workspace: Path, env: Mapping[str, str], served: Path | None = None) -> Rules:
    """`served` is the folder that `workspace` is a worktree of, whose own rules count too."""
    home, files = settings.home(env), [*settings.of_administrator(), settings.of_user(env)]
    sources = [(file, file.root, [workspace]) for file in files]
    sources += [
        (file, file.root, [workspace, file.root]) for file in settings.of_project(workspace)
    ]
    if served and served != workspace:
        twins = dict(zip([served, *served.parents], [workspace, *workspace.parents], strict=False))
        for file in settings.of_project(served):
            twin = twins.get(file.root, workspace)
            sources += [(file, root, [workspace, root]) for root in (file.root, twin)]
    deny: list[str] = []
    ask: list[str] = []
    unreadable: list[str] = []
    unwritable: list[str] = []
    hosts: list[str] = []
    for file, root, folders in sources:
        permissions, own = file.known.permissions or Permissions(), file.known.sandbox or Sandbox()
        deny += _anchored(permissions.deny, root, folders, home)
        ask += _anchored(permissions.ask, root, folders, home)
        unreadable += _sandbox_paths(own.filesystem.deny_read, root, home, workspace)
        unwritable += _sandbox_paths(own.filesystem.deny_write, root, home, workspace)
        hosts += own.network.denied_domains
    unreadable += _globs([*deny, *ask], "Read", workspace)
    unwritable += _globs([*deny, *ask], "Edit", workspace)
    lists = deny, ask, unreadable, unwritable, hosts
    return Rules(*(tuple(dict.fromkeys(one)) for one in lists))


def literal(path: Path) -> str:
    return re.sub(r"[\\*?\[\]()]", r"\\\g<0>", str(path))


def _anchored(rules: Iterable[str], root: Path, folders: list[Path], home: Path) -> Iterator[str]:
    for rule in rules:
        if not (found := PATH_RULE.fullmatch(rule.strip())):
            yield rule
            continue
        tool, pattern = found.groups()
        if pattern.startswith("!"):
            continue  # an exception, which we do without
        if pattern.startswith("//"):
            yield rule.strip()
        elif pattern.startswith(("~/", "/")):
            start = home if pattern[0] == "~" else root
            yield f"{tool}(/{literal(start)}/{pattern.partition('/')[2]})"
        else:
            # As in .gitignore, and a folder's name with /** after it is found at any depth too.
            name = pattern.removeprefix("./")
            depth = "" if "/" in name.removesuffix("/**").rstrip("/") else "**/"
            yield from (f"{tool}(/{literal(folder)}/{depth}{name})" for folder in folders)


def _globs(rules: Iterable[str], tool: str, workspace: Path) -> Iterator[str]:
    for rule in rules:
        if rule == tool:
            yield f"{workspace}/*"
        elif (found := PATH_RULE.fullmatch(rule)) and found[1] == tool:
            glob = re.sub(r"\\([()])", r"\1", found[2][1:])
            yield glob.removesuffix("/**").rstrip("/") or "/"


def _sandbox_paths(paths: Iterable[str], root: Path, home: Path, workspace: Path) -> Iterator[str]:
    """Unlike a rule's, a path here that starts with one slash is absolute."""
    for path in paths:
        whole = home / path[2:] if path.startswith("~") else root / re.sub("^//", "/", path)
        whole = Path(os.path.normpath(whole))
        # "Nothing in my home but the project" is what a confined turn has anyway.
        if not workspace.is_relative_to(whole):
            yield str(whole)
