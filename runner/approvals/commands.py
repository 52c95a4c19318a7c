"""Tells the few commands that run nothing which a turn could have written.

Almost any program reads a script, a plug-in or a setting from its folder. So this is a list of
those that are known not to, and whatever is not understood is not on it.
"""

import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

WORD = r"""(?:[\w@%+=:,./~-]|'[^'\n]*'|"[^"$`\\!\n]*")+"""
PLAIN = re.compile(rf"({WORD}(?: +{WORD})*)(?: *>>? *({WORD}))?(?: 2>&1)?")
INERT = (
    *("cat", "date", "df", "du", "echo", "head", "hostname", "id", "ls", "mkdir", "printenv"),
    *("ps", "stat", "tail", "touch", "true", "uname", "uptime", "wc", "whoami"),
)
DOCKER = re.compile(r"ps|images|logs|inspect|version")
GH = re.compile(r"(pr|issue|run|release|repo) (list|view|status|checks|diff)")
GIT_OPTIONS = (
    *("-u", "--set-upstream", "-q", "--quiet", "-v", "--verbose", "--tags", "--follow-tags"),
    *("-f", "--force", "--force-with-lease", "--no-verify", "-n", "--dry-run", "-p", "--prune"),
    *("--heads", "--no-recurse-submodules"),
)
# What those programs look for on PATH in their turn.
HELPERS = ("git", "git-*", "ssh*", "gh", "gpg*", "sh", "bash", "env", "less", "more", "docker*")
GIT_PROGRAMS = re.compile(r"(command|helper|askpass|fsmonitor|pack|proxy|program|pager)$")
GIT_HOOKS = ("pre-push", "reference-transaction", "pre-auto-gc")
LFS_HOOK = re.compile(r'#!/bin/sh\ncommand -v git-lfs [^\n]*\ngit lfs pre-push "\$@"\n?')


def is_fixed(command: str, writable: Sequence[Path]) -> bool:
    """`writable` starts with the workspace, where the command would run."""
    if not (plain := PLAIN.fullmatch(command)):
        return False
    (program, *args), output = shlex.split(plain[1]), shlex.split(plain[2] or "")
    places = _Places(writable)
    if places.shadow(program, *HELPERS) or any(map(places.holds, output)):
        return False
    if program == "git":
        return _git_is_fixed(args, places)
    if any(places.holds(arg.rpartition("=")[2]) for arg in args):
        return False  # it could be a link, to anywhere
    if program == "gh":
        return bool(GH.fullmatch(" ".join(args[:2]))) and _git_settings(places) is not None
    if program == "docker":
        return bool(args and DOCKER.fullmatch(args[0]))
    return program in INERT


class _Places:
    """Where a turn can leave files."""

    def __init__(self, folders: Sequence[Path]) -> None:
        self.workspace = folders[0]
        self._folders = folders
        entries = os.environ.get("PATH", os.defpath).split(os.pathsep)
        self._on_path = [self.workspace / entry for entry in entries if self.covers(entry)]
        self.safe_path = os.pathsep.join(entry for entry in entries if not self.covers(entry))

    def covers(self, word: str) -> bool:
        path = self.workspace / os.path.expanduser(word)
        names = (
            Path(os.path.normpath(path)),
            *(Path(os.path.realpath(p)) for p in (path, path.parent)),
        )
        return any(name.is_relative_to(folder) for name in names for folder in self._folders)

    def holds(self, word: str) -> bool:
        """Whether this names something that is there now."""
        there = os.path.lexists(self.workspace / os.path.expanduser(word))
        return bool(word) and self.covers(word) and (there or os.sep in word)

    def shadow(self, *patterns: str) -> bool:
        names = (path.name.lower() for folder in self._on_path for path in folder.glob("*"))
        return any(fnmatchcase(name, pattern) for name in names for pattern in patterns)


def _git_is_fixed(args: list[str], places: _Places) -> bool:
    options = [arg for arg in args if arg.startswith("-")]
    verb, remote, *_ = [*(arg for arg in args if arg not in options), "origin", "origin"]
    if args[:1] != [verb] or not set(options) <= set(GIT_OPTIONS):
        return False
    if verb not in ("push", "ls-remote", "fetch") or (settings := _git_settings(places)) is None:
        return False
    # A submodule has settings of its own, and a turn can make one.
    recurses = verb == "fetch" or {"submodule.recurse", "push.recursesubmodules"} & settings
    if recurses and "--no-recurse-submodules" not in options:
        return False
    return f"remote.{remote}.url" in settings  # any other word would be taken for a folder


def _git_settings(places: _Places) -> set[str] | None:
    """The names of the repository's settings, or None if a turn has a say in what git runs."""
    paths = _git(places, "rev-parse", "--absolute-git-dir", "--git-path", "hooks").splitlines()
    if len(paths) != 2 or os.path.lexists(places.workspace / ".lfsconfig"):
        return None
    own = places.workspace / ".git"  # whose settings and hooks no turn can write
    git_dir, hooks = (Path(os.path.realpath(places.workspace / path)) for path in paths)
    if git_dir != own and places.covers(str(git_dir)):
        return None
    if hooks != own / "hooks" and places.covers(str(hooks)):
        return None
    # A hook of the owner's own is there to run the project's checks.
    for hook in filter(os.path.lexists, (hooks / name for name in GIT_HOOKS)):
        if os.path.islink(hook) or not LFS_HOOK.fullmatch(hook.read_text(errors="replace")):
            return None
    names = set()
    for entry in filter(None, _git(places, "config", "--list", "--null").split("\0")):
        name, _, value = entry.partition("\n")
        names.add(name)
        if name.startswith("include"):
            included = os.path.normpath(git_dir / os.path.expanduser(value))
            if places.covers(included):
                return None
        elif name.endswith("url"):
            local = value.removeprefix("file://")
            if "::" in value or (":" not in local.partition("/")[0] and places.covers(local)):
                return None
        elif GIT_PROGRAMS.search(name):
            words = re.findall(r"[\w./~-]+", value)
            if places.shadow(*words) or any(map(places.holds, words)):
                return None
    return names


def _git(places: _Places, *args: str) -> str:
    if not (git := shutil.which("git", path=places.safe_path)):
        return ""
    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    try:
        done = subprocess.run(
            [git, *args], cwd=places.workspace, env=env, capture_output=True, timeout=10, check=True
        )
    except (OSError, subprocess.SubprocessError):
        return ""
    return os.fsdecode(done.stdout)
