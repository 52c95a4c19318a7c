"""What git stores beside the project: stashed, staged, amended and discarded work.

The project is the files as they are now, and the history of its branches and tags.
"""

import hashlib
import os
import re
from pathlib import Path

from msgspec import Struct

from runner.harness.sandbox.repositories import Repository, is_blob

# On Linux each is a mount, made anew for every command. Beyond this, all objects go as one.
MOST_FILES = 40
OBJECTS = ("rev-list", "--objects", "--no-object-names", "--missing=allow-any")
PROJECT = (
    *("--exclude=refs/*", "--all"),  # the HEAD of each worktree
    *("--branches", "--tags", "--remotes"),
    *("--glob=refs/notes", "--glob=refs/replace"),  # a plain `git log` reads these
)
# LFS keeps every version that was ever staged, and `commit -v` leaves its diff in the message.
BESIDE_THE_OBJECTS = ("lfs", "logs", "COMMIT_EDITMSG", "rr-cache", "lost-found")
LOOSE = re.compile(r"[0-9a-f]{2}/[0-9a-f]{38,62}")
NO_CONTENT = re.compile(r"info/.*|pack/(multi-pack-index.*|.*\.(rev|bitmap|keep|promisor|mtimes))")
EMPTY = {
    hashlib.new(hash, b"%b 0\0" % kind).hexdigest().encode()
    for hash in ("sha1", "sha256")
    for kind in (b"blob", b"tree")
}


class Parting(Struct):
    files: list[Path]  # to hide, which may be the whole folder of objects
    shared: set[bytes]  # the objects that a reader may have


class _Scan(Struct):
    state: object
    project: set[bytes]
    loose: dict[bytes, Path] = {}
    packed: set[bytes] = set()
    unknown: list[Path] = []  # such as half a pack, from a git that was killed


class Drafts:
    """Looks again only at a repository that has changed."""

    def __init__(self) -> None:
        self._scans: dict[Path, _Scan] = {}

    def part(self, repository: Repository) -> Parting:
        """It blocks."""
        heads = repository.git("rev-list", "--no-walk", *PROJECT)
        state = repository.stamp, heads, repository.git("for-each-ref", "--format=%(objectname)")
        if not (scan := self._scans.get(repository.own)) or scan.state != state:
            scan = self._scans[repository.own] = _scan(repository, state)
        held = scan.packed.union(scan.loose)
        drafts = held - scan.project - EMPTY
        drafts -= {
            id
            for name, id in repository.staged
            if id in drafts and is_blob(repository.top / name, id.decode())
        }
        if len(drafts) + len(scan.unknown) > MOST_FILES or not drafts.isdisjoint(scan.packed):
            return Parting([repository.objects], held - drafts)
        return Parting([*(scan.loose[id] for id in sorted(drafts)), *scan.unknown], held - drafts)


def beside_the_objects(common: Path) -> list[Path]:
    records = common, *sorted(common.glob("worktrees/*"))
    return [record / name for record in records for name in BESIDE_THE_OBJECTS]


def _scan(repository: Repository, state: object) -> _Scan:
    scan = _Scan(state, set(repository.git(*OBJECTS, *PROJECT).split()))
    objects = repository.objects
    files = [Path(folder, name) for folder, _, names in os.walk(objects) for name in names]
    for file in sorted(files, key=str):
        name = str(file).removeprefix(f"{objects}/")
        if LOOSE.fullmatch(name):
            scan.loose[name.replace("/", "").encode()] = file
        elif file.suffix == ".pack" and (index := file.with_suffix(".idx")).is_file():
            listed = repository.git("show-index", stdin=index.read_bytes()).splitlines()
            scan.packed.update(line.split()[1] for line in listed)
        elif file.suffix != ".idx" and not NO_CONTENT.fullmatch(name):
            scan.unknown.append(file)
    return scan
