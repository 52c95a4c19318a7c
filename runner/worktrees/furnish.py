"""What a new worktree lacks that the user's checkout has: submodules, and some ignored files."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from relay.errors import Refusal
from runner.changes import git
from runner.changes.patch import SUBMODULE

INCLUDE = ".worktreeinclude"


def submodules(source: Path, worktree: Path) -> list[str]:
    """Clone them from the user's own, with no network or sign-in. Returns those that failed."""
    failed = []
    for path, commit in pinned(worktree).items():
        original, copy = source / path, worktree / path
        if not (original / ".git").exists():
            continue
        try:
            local = "-c", "protocol.file.allow=always"
            _git(worktree, *local, "clone", "-q", "--no-checkout", "--", str(original), str(copy))
            _git(copy, "checkout", "-q", "--detach", commit)
        except Refusal:
            shutil.rmtree(copy, ignore_errors=True)
            copy.mkdir()
            failed.append(path)
            continue
        with suppress(Refusal):
            url = git.text(_git(original, "config", "remote.origin.url"))
            _git(copy, "config", "remote.origin.url", url)
        failed += [f"{path}/{inner}" for inner in submodules(original, copy)]
    return failed


def absorb_submodules(worktree: Path) -> None:
    """Their settings then lie where git keeps them, and where a sandbox protects them."""
    if pinned(worktree):
        with suppress(Refusal):  # one that .gitmodules does not name works as it is
            _git(worktree, "submodule", "-q", "absorbgitdirs")


def pinned(checkout: Path) -> dict[str, str]:
    """The commit of each submodule, by its path."""
    if not (checkout / ".gitmodules").exists():
        return {}
    entries = git.listed(git.run(checkout, *git.UNHOOKED, "ls-files", "--stage", "-z"), id_at=1)
    return {os.fsdecode(path): id for path, (mode, id) in entries.items() if mode == SUBMODULE}


def included_files(source: Path, workspace: Path, worktree: Path) -> None:
    """Copy the ignored files that a `.worktreeinclude` names, at the top or in the workspace."""
    if not any((folder / INCLUDE).is_file() for folder in (source, workspace)):
        return
    others = "ls-files", "-z", "--others", "--ignored"
    named = _git(source, *others, f"--exclude-per-directory={INCLUDE}")
    ignored = b""
    with suppress(Refusal):  # none is
        ignored = git.run(source, *git.UNHOOKED, "check-ignore", "-z", "--stdin", data=named)
    for path in map(os.fsdecode, git.split(ignored)):
        copy = worktree / path
        # The branch may have a link where the user has a folder.
        if not (path.endswith("/") or os.path.lexists(copy)) and copy.resolve() == copy:
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(source / path, copy, follow_symlinks=False)


def _git(folder: Path, *words: str) -> bytes:
    return git.run(folder, *git.UNHOOKED, *words, checks_out=True)
