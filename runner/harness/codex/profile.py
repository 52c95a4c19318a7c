"""Turns a reach into one of codex's permission profiles."""

import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from runner.harness.process.cli import Json
from runner.harness.sandbox import globs, toolchains
from runner.harness.sandbox.globs import PATTERN_CHARACTERS
from runner.harness.sandbox.reach import Reach
from runner.harness.sandbox.secrets import find_secrets, in_any_case, is_secret

NAME = "party"
GUARDED = (".agents", ".aws")  # by codex, beside those that we name
# On macOS each glob becomes a regular expression in Seatbelt, whose strings end at 1,025 bytes.
MAX_PATTERN_BYTES = 900


def filesystem(reach: Reach, readable: Iterable[Path], read_only: Iterable[Path]) -> Json:
    """`readable` and `read_only` are what codex needs, or is told by its owner, beyond `reach`."""
    # `:minimal` is all the system's folders on Linux, but on macOS has no git and no Python.
    system = filter(os.path.exists, toolchains.SYSTEM if sys.platform == "darwin" else ())
    denied = [Path(glob) for glob in reach.denied if not PATTERN_CHARACTERS.search(glob)]
    access = {
        **dict.fromkeys([*system, *readable, *reach.shared, *reach.toolchains], "read"),
        reach.workspace: "read",
        **dict.fromkeys(reach.writable, "write"),
        **dict.fromkeys([*reach.protected, *read_only], "read"),
    }
    # In codex the narrower entry wins, which would open what lies inside a denied folder.
    shown = {path: mode for path, mode in access.items() if not globs.covers(reach.denied, path)}
    hidden = toolchains.outermost([*reach.hidden, *filter(os.path.exists, denied)])
    secrets = reach.secrets
    if secrets and _would_mask_twice(reach.top, hidden):
        found = list(find_secrets(reach.top, skipping=hidden))
        shown = {path: mode for path, mode in shown.items() if not toolchains.within(path, found)}
        hidden, secrets = toolchains.outermost([*hidden, *found]), ()
    # In this form a path is never taken for a pattern.
    table = {str(path): {".": mode} for path, mode in shown.items()}
    table |= {os.path.realpath(path): {".": "deny"} for path in hidden}
    for start, pattern in _patterns(reach, secrets):
        table.setdefault(str(start), {}).update({pattern: "deny", f"{pattern}/**": "deny"})
    return {":minimal": "read", **table}


def network(reach: Reach, denied_hosts: Iterable[str]) -> Json:
    """Its proxy, even with no hosts, lets a command use sockets of its own: without that a test
    cannot listen, and asyncio hangs."""
    domains = dict.fromkeys(reach.hosts, "allow") | dict.fromkeys(denied_hosts, "deny")
    enabled = reach.binds_ports or bool(reach.writable)
    return {"enabled": enabled, "domains": domains, "allow_local_binding": reach.binds_ports}


def _would_mask_twice(top: Path, hidden: Sequence[Path]) -> bool:
    """On Linux codex mounts over each file that a pattern finds, and fails in a hidden folder."""
    folders = (path for path in hidden if top in path.parents and path.is_dir())
    return sys.platform == "linux" and any(
        is_secret(str(folder.relative_to(top))) or any(find_secrets(folder)) for folder in folders
    )


def _patterns(reach: Reach, secrets: Sequence[str]) -> Iterator[tuple[Path, str]]:
    for glob in filter(PATTERN_CHARACTERS.search, reach.denied):
        start = next(up for up in Path(glob).parents if not PATTERN_CHARACTERS.search(str(up)))
        yield start, str(Path(glob).relative_to(start))
    room = MAX_PATTERN_BYTES - len(os.fsencode(re.escape(str(reach.top))))
    group: list[str] = []
    for name in map(in_any_case, secrets):
        if group and _as_expression_size([*group, name]) > room:
            yield reach.top, "**/{" + ",".join(group) + "}"
            group = []
        group.append(name)
    if group:
        yield reach.top, "**/{" + ",".join(group) + "}"


def _as_expression_size(names: list[str]) -> int:
    text = "|".join(names)
    return len(text) + len("[^/]") * text.count("*") + len(re.findall(r"[.-]", text))
