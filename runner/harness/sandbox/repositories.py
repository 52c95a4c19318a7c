"""How to ask git about a repository that a turn may have written."""

import hashlib
import os
import subprocess
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from runner.harness.sandbox import checkout
from runner.harness.sandbox.checkout import Checkout

TIMEOUT_S = 20
LARGEST_HASHED_BYTES = 1 << 20
# A turn may have written a nested repository's settings: run nothing that they name.
SAFELY = ("--no-pager", "--no-replace-objects", "-c", "core.fsmonitor=")


class Repository:
    """For the planning of one turn, in which git is asked each thing once. All of it blocks."""

    def __init__(self, found: Checkout, env: Mapping[str, str]) -> None:
        self.top, self.own, self.common = found.top, found.own, found.common
        self.objects = found.common / "objects"
        self._env = env

    def git(self, *args: str, stdin: bytes = b"", objects: Path | None = None) -> bytes:
        moved = {"GIT_OBJECT_DIRECTORY": str(objects)} if objects else {}
        return git(self.own, {**self._env, **moved}, *args, stdin=stdin)

    @cached_property
    def stamp(self) -> object:
        """Changes whenever an object is added or removed, or a file is staged."""
        times = []
        for place in self.own / "index", *self.objects.glob("*"):
            with suppress(OSError):
                times.append(place.stat().st_mtime_ns)
        return times

    @cached_property
    def tips(self) -> frozenset[bytes]:
        """The commits that a ref or a reflog names."""
        return frozenset(self.git("rev-list", "--no-walk", "--all", "--reflog").split())

    @cached_property
    def staged(self) -> list[tuple[str, bytes]]:
        """The name and id of each file in the index."""
        entries = self.git("ls-files", "-z", "--stage").split(b"\0")[:-1]
        rows = (entry.split(b"\t", 1) for entry in entries)
        return [(os.fsdecode(name), facts.split()[1]) for facts, name in rows]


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


def blob_id(path: Path, kind: str) -> str | None:
    """Without git, which would run the filters that the repository names."""
    with suppress(OSError):
        if os.path.islink(path):
            content = os.fsencode(os.readlink(path))
        elif os.path.isfile(path) and os.path.getsize(path) <= LARGEST_HASHED_BYTES:
            content = path.read_bytes()
        else:
            return None
        return hashlib.new(kind, b"blob %d\0%b" % (len(content), content)).hexdigest()
    return None


def is_blob(path: Path, id: str) -> bool:
    return id == blob_id(path, "sha1" if len(id) == 40 else "sha256")


def with_submodules(checkouts: Iterable[Checkout | None]) -> list[Checkout]:
    every = []
    for one in filter(None, checkouts):
        every.append(one)
        for module in checkout.submodule_folders(one.own):
            every.append(Checkout(checkout.files_of(module) or one.top, module, module))
    return list(dict.fromkeys(every))
