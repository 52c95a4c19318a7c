"""Finds out whether git's objects hold a file that a read-only turn may not see."""

import functools
import os
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from runner.harness.sandbox import checkout, globs
from runner.harness.sandbox.checkout import Checkout
from runner.harness.sandbox.secrets import is_secret

TIMEOUT_S = 20
# Made to be committed. To count them would hide the history of most repositories.
TEMPLATE_ENDINGS = (".example", ".sample", ".template", ".dist")
NESTED_REPOSITORIES = ("*/.git", "*/*/.git")
# A turn may have written a nested repository's settings: run nothing that they name.
SAFELY = ("--no-pager", "--no-replace-objects", "-c", "core.fsmonitor=")
TIPS = ("rev-list", "--no-walk", "--all", "--reflog")
NAMES = (
    *("log", "--stdin", "--format=", "--name-only", "-z", "-c", "--root"),
    *("--no-renames", "--no-show-signature", "--no-ext-diff", "--no-textconv", "--no-notes"),
)


class _Scan(Struct):
    stamp: object = None
    tips: frozenset[bytes] = frozenset()
    leaks: bool = False


class Histories:
    """Remembers what it has read, so that a turn pays only for new commits."""

    def __init__(self) -> None:
        self._scans: dict[tuple[Path, tuple[str, ...]], _Scan] = {}

    def to_hide(
        self, top: Path, found: Checkout | None, denied: tuple[str, ...], env: Mapping[str, str]
    ) -> list[Path]:
        """The parts of each repository under `top` that would give a secret away. It blocks."""
        every = dict.fromkeys(repositories(top, found))
        leaking = [one.common for one in every if self._leaks(one, denied, env)]
        return [store / name for store in leaking for name in ("objects", "lfs")]

    def _leaks(self, repository: Checkout, denied: tuple[str, ...], env: Mapping[str, str]) -> bool:
        ask = functools.partial(git, repository.own, env)
        key = repository.own, denied
        last, now = self._scans.get(key, _Scan()), stamp(repository)
        if now == last.stamp:
            return last.leaks
        try:
            tips = frozenset(ask(*TIPS).split())
            names = ask("ls-files", "-z").split(b"\0")
            if new := tips - last.tips:
                revisions = b"\n".join([*new, *(b"^" + tip for tip in last.tips & tips)])
                names += ask(*NAMES, stdin=revisions).split(b"\0")
            leaks = any(
                (is_secret(name) and not name.endswith(TEMPLATE_ENDINGS))
                or globs.covers(denied, repository.top / name)
                for name in map(os.fsdecode, set(names) - {b""})
            )
        except (OSError, subprocess.SubprocessError):  # what cannot be read may hold anything
            leaks = True
        # Only clean commits are skipped next time, so a history that is rewritten shows again.
        self._scans[key] = _Scan(now, last.tips if leaks else tips, leaks)
        return leaks


def git(
    record: Path, env: Mapping[str, str], *args: str, stdin: bytes = b"", top: Path | None = None
) -> bytes:
    """Ask about a repository. `record` is its git folder, or the file that leads there."""
    place = [f"--git-dir={record}", *([f"--work-tree={top}"] if top else [])]
    return subprocess.run(
        ["git", *SAFELY, *place, *args],
        input=stdin,
        cwd=top or record,
        env={**env, "GIT_ALLOW_PROTOCOL": "none"},  # a partial clone would fetch
        capture_output=True,
        timeout=TIMEOUT_S,
        check=True,
    ).stdout


def settings_with_credentials(top: Path, found: Checkout | None) -> list[Path]:
    files = (repository.common / "config" for repository in repositories(top, found))
    return list(filter(checkout.holds_credentials, files))


def repositories(top: Path, found: Checkout | None) -> Iterator[Checkout]:
    nested = (entry.parent for pattern in NESTED_REPOSITORIES for entry in _entries(top, pattern))
    for repository in filter(None, [found, *map(checkout.at, nested)]):
        yield repository
        for module in checkout.submodule_folders(repository.own):
            yield Checkout(checkout.files_of(module) or repository.top, module, module)


def _entries(top: Path, pattern: str) -> list[Path]:
    with suppress(OSError):
        return list(top.glob(pattern))
    return []


def stamp(repository: Checkout) -> object:
    """Changes whenever an object is added or removed, or a file is staged."""
    places = [repository.own / "index", *_entries(repository.common, "objects/*")]
    times = []
    for place in places:
        with suppress(OSError):
            times.append(place.stat().st_mtime_ns)
    return times
