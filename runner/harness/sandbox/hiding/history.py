"""Finds out whether git's objects hold a file that a read-only turn may not see."""

import os
import subprocess
from pathlib import Path

from msgspec import Struct

from runner.harness.sandbox import globs
from runner.harness.sandbox.repositories import TIMEOUT_S, Repository
from runner.harness.sandbox.secrets import is_secret

# Made to be committed. To count them would hide the history of most repositories.
TEMPLATE_ENDINGS = (".example", ".sample", ".template", ".dist")
UNREADABLE = f"git could not search it for secrets, or took over {TIMEOUT_S} seconds"
NAMES = (
    *("log", "--stdin", "--format=", "--name-only", "-z", "-c", "--root"),
    *("--no-renames", "--no-show-signature", "--no-ext-diff", "--no-textconv", "--no-notes"),
)


class _Scan(Struct):
    state: object = None
    clean: frozenset[bytes] = frozenset()  # commits
    leak: str = ""


class Histories:
    """Remembers what it has read, so that a turn pays only for new commits."""

    def __init__(self) -> None:
        self._scans: dict[tuple[Path, tuple[str, ...]], _Scan] = {}

    def leak(self, repository: Repository, denied: tuple[str, ...]) -> str:
        """Why its objects would give a secret away, if they would. It blocks."""
        key, tips = (repository.own, denied), repository.tips
        last, state = self._scans.get(key, _Scan()), (repository.stamp, tips)
        if state == last.state:
            return last.leak
        names = {name for name, _ in repository.staged}
        try:
            if new := tips - last.clean:
                revisions = b"\n".join([*new, *(b"^" + tip for tip in last.clean & tips)])
                names.update(os.fsdecode(repository.git(*NAMES, stdin=revisions)).split("\0"))
            leak = _leak(names - {""}, repository.top, denied)
        except subprocess.TimeoutExpired:  # not to be waited for at every turn
            leak = UNREADABLE
        # Only clean commits are skipped next time, so a history that is rewritten shows again.
        self._scans[key] = _Scan(state, last.clean if leak else tips, leak)
        return leak


def _leak(names: set[str], top: Path, denied: tuple[str, ...]) -> str:
    if any(globs.covers(denied, top / name) for name in names):
        return "it holds a path that the owner has denied to agents"
    secrets = (name for name in names if is_secret(name) and not name.endswith(TEMPLATE_ENDINGS))
    name = min(secrets, default="")
    return name and f"it holds {name[-100:]!r}, which is named like a secret"
