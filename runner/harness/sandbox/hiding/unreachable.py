"""What git still stores though nothing leads to it, such as a draft that was once staged.

Other people's read-only turns do not see it.
"""

import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

from runner.harness.sandbox.repositories import Repository

# On Linux each is a mount, made anew for every command. Beyond this, all objects go as one.
MOST_FILES = 100
REACHABLE = (
    "rev-list",
    "--objects",
    "--no-object-names",
    "--missing=allow-any",
    "--all",
    "--reflog",
)
TYPES = ("cat-file", "--batch-check=%(objectname) %(objecttype)")


class Unreachable:
    """Looks again only at a repository that has changed."""

    def __init__(self) -> None:
        self._found: dict[Path, tuple[object, list[Path]]] = {}

    def to_hide(self, repository: Repository) -> list[Path]:
        """The parts of it that hold such a file. It blocks."""
        objects, state = repository.objects, None
        try:
            state = repository.stamp, repository.tips
            last_state, files = self._found.get(repository.own, (None, []))
            if state != last_state:
                files = list(_holders(repository))
        except (OSError, subprocess.SubprocessError):  # what cannot be read may hold anything
            files = [objects]
        self._found[repository.own] = state, files
        # LFS keeps every version that was ever staged, even after a `git gc`.
        return [*(files if len(files) <= MOST_FILES else [objects]), objects.with_name("lfs")]


def _holders(repository: Repository) -> Iterator[Path]:
    ask, objects = repository.git, repository.objects
    needed = {*ask(*REACHABLE).split(), *(id for _, id in repository.staged)}

    def blobs(ids: set[bytes]) -> list[bytes]:
        """Trees are left: they hold only names, and git's index may lead to one."""
        listed = ask(*TYPES, stdin=b"\n".join(ids)).splitlines() if ids else []
        return [line.split()[0] for line in listed if line.endswith(b" blob")]

    loose = {os.fsencode(file.parent.name + file.name): file for file in objects.glob("??/*")}
    yield from (loose[id] for id in sorted(blobs(loose.keys() - needed)))
    for index in sorted(objects.glob("pack/*.idx")):
        listed = ask("show-index", stdin=index.read_bytes()).splitlines()
        packed = {line.split()[1] for line in listed}
        if blobs(packed - needed):
            yield index.with_suffix(".pack") if packed.isdisjoint(needed) else objects
