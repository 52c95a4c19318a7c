"""What would be lost with a worktree, whatever git is set to ignore or to show."""

import filecmp
import os
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from tempfile import TemporaryDirectory

from relay.errors import Refusal
from runner.changes import git
from runner.changes.git import Repository
from runner.changes.snapshot import Snapshot
from runner.harness.sandbox.git_settings import is_stand_in
from runner.worktrees import furnish

# Tools make these again. So they do a folder with a CACHEDIR.TAG, such as Cargo's `target`.
CACHES = (
    *("__pycache__", "*.pyc", "*.egg-info", ".venv", ".tox", ".nox", ".hypothesis"),
    *(".pytest_cache", ".mypy_cache", ".ruff_cache", "node_modules", ".next", ".turbo"),
    *(".parcel-cache", ".eslintcache", "*.tsbuildinfo", ".gradle", ".DS_Store"),
)


def unsaved(worktree: Path, original: Path) -> list[str]:
    """Its files that are in no commit, and any commits that are on no branch.

    A file that `original`, the user's checkout, has too is not lost.
    """
    repository = git.find(worktree)
    found = set(_in_checkout(repository, original))
    if not _reads(repository, "for-each-ref", "--count=1", "--contains=HEAD", "refs/heads"):
        found.add("commits on no branch")
    return sorted(found)


def _in_checkout(repository: Repository, original: Path) -> Iterator[str]:
    top = Path(repository.top)
    with TemporaryDirectory(prefix="party-") as folder:
        edited, tracked = Snapshot.survey(repository, Path(folder))
    yield from map(os.fsdecode, edited)
    inner = [path for path in furnish.pinned(top) if (top / path / ".git").exists()]
    yield from _untracked(top, original, "", {*map(os.fsdecode, tracked), ".git"}, set(inner))
    for path in inner:
        submodule = git.find(top / path)
        yield from (f"{path}/{one}" for one in _in_checkout(submodule, original / path))
        tips = _reads(submodule, "rev-parse", "HEAD", "--all")
        if not (tips and _has_all(original / path, tips)):
            yield f"commits in {path}"


def _has_all(checkout: Path, ids: bytes) -> bool:
    check = *git.UNHOOKED, "cat-file", "--batch-check=%(objecttype)"
    return (checkout / ".git").exists() and b"missing" not in git.run(checkout, *check, data=ids)


def _untracked(
    top: Path, original: Path, folder: str, tracked: set[str], submodules: set[str]
) -> Iterator[str]:
    for entry in os.scandir(top / folder):
        path, is_folder = folder + entry.name, entry.is_dir(follow_symlinks=False)
        if path == ".git" or path in submodules or (path in tracked and not is_folder):
            continue
        if any(fnmatchcase(entry.name, cache) for cache in CACHES):
            continue
        if entry.name == ".git":
            yield path
        elif is_folder:
            if not os.path.exists(os.path.join(entry.path, "CACHEDIR.TAG")):
                yield from _untracked(top, original, f"{path}/", tracked, submodules)
        elif not _is_same(top / path, original / path) and (
            not is_stand_in(path) or entry.stat(follow_symlinks=False).st_size
        ):
            yield path


def _is_same(one: Path, other: Path) -> bool:
    if one.is_symlink():
        return other.is_symlink() and one.readlink() == other.readlink()
    return other.is_file() and filecmp.cmp(one, other, shallow=False)


def _reads(repository: Repository, *words: str) -> bytes:
    try:
        return repository.git(*words)
    except Refusal:
        return b""
