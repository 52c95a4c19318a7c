"""Finds out whether git's objects hold a file that a read-only turn may not see."""

import os
import subprocess
from pathlib import Path

from msgspec import Struct

from runner.harness.sandbox import globs
from runner.harness.sandbox.repositories import Repository
from runner.harness.sandbox.secrets import is_secret

# Made to be committed. To count them would hide the history of most repositories.
TEMPLATE_ENDINGS = (".example", ".sample", ".template", ".dist")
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

    def leaks(self, repository: Repository, denied: tuple[str, ...]) -> bool:
        """Whether its objects would give a secret away. It blocks."""
        key = repository.own, denied
        last, now = self._scans.get(key, _Scan()), repository.stamp
        if now == last.stamp:
            return last.leaks
        try:
            tips = repository.tips
            names = {name for name, _ in repository.staged}
            if new := tips - last.tips:
                revisions = b"\n".join([*new, *(b"^" + tip for tip in last.tips & tips)])
                names.update(os.fsdecode(repository.git(*NAMES, stdin=revisions)).split("\0"))
            leaks = any(
                (is_secret(name) and not name.endswith(TEMPLATE_ENDINGS))
                or globs.covers(denied, repository.top / name)
                for name in names - {""}
            )
        except (OSError, subprocess.SubprocessError):  # what cannot be read may hold anything
            leaks = True
        # Only clean commits are skipped next time, so a history that is rewritten shows again.
        self._scans[key] = _Scan(now, last.tips if leaks else tips, leaks)
        return leaks
