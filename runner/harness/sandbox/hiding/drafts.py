"""What git stores beside the project: stashed, staged, amended and discarded versions of files.

The project is the files as they are now, and the history of its branches and tags.
"""

import os
from pathlib import Path

from msgspec import Struct

from runner.harness.sandbox.repositories import Repository, is_blob

# On Linux each is a mount, made anew for every command. Beyond this, all objects go as one.
MOST_FILES = 100
# Nearly every repository has some of these, so they never cost it its history.
MOST_AMENDED = 40
# The commits and trees of the stash, about four to an entry. Nor do these cost the history.
MOST_LABELS = 40
OBJECTS = ("rev-list", "--objects", "--no-object-names", "--missing=allow-any")
PROJECT = ("--exclude=refs/stash", "--all")
STASH = ("rev-list", "--walk-reflogs", "--ignore-missing", "refs/stash", "--")
FACTS = ("cat-file", "--batch-check=%(objectname) %(objecttype) %(objectsize)")
# LFS keeps every version that was ever staged, and `commit -v` leaves its diff in the message.
BESIDE_THE_OBJECTS = ("lfs", "logs", "COMMIT_EDITMSG", "rr-cache", "lost-found")
MIXED_IN = (
    "git stores it together with stashed, staged or discarded work. To show it, the owner commits "
    "or pops that work, and runs `git gc --prune=now`"
)


class _Scan(Struct):
    state: object
    holders: dict[Path, set[bytes]]  # with the drafts in each, which were never committed
    amended: list[Path]  # the loose files that only a reflog leads to, the latest first
    labels: list[Path]  # the loose files with the messages and file names of the stash


class Drafts:
    """Looks again only at a repository that has changed."""

    def __init__(self) -> None:
        self._scans: dict[Path, _Scan] = {}

    def to_hide(self, repository: Repository) -> list[Path]:
        """The parts of it that hold such a file, which may be all its objects. It blocks."""
        heads = repository.git("rev-list", "--no-walk", *PROJECT)
        state = repository.stamp, repository.tips, heads
        if not (scan := self._scans.get(repository.own)) or scan.state != state:
            scan = self._scans[repository.own] = _scan(repository, state)
        drafts = set().union(*scan.holders.values())
        as_on_disk = {
            id
            for name, id in repository.staged
            if id in drafts and is_blob(repository.top / name, id.decode())
        }
        files = [holder for holder, ids in scan.holders.items() if ids - as_on_disk]
        if len(files) > MOST_FILES:
            return [repository.objects]
        return [*files, *scan.amended, *scan.labels]


def _scan(repository: Repository, state: object) -> _Scan:
    git, objects = repository.git, repository.objects
    project = set(git(*OBJECTS, *PROJECT).split())
    staged = {id for _, id in repository.staged}
    entries = git(*STASH).split()
    logged = b"\n".join(repository.tips.difference(entries))
    amended = git(*OBJECTS, "--stdin", "--not", *PROJECT, stdin=logged).split()
    amended = [id for id in amended if id not in project and id not in staged]
    committed = project.union(amended)

    loose = {os.fsencode(file.parent.name + file.name): file for file in objects.glob("??/*")}
    holders = {loose[id]: {id} for id in _blobs(repository, sorted(loose.keys() - committed))}
    for index in sorted(objects.glob("pack/*.idx")):
        listed = git("show-index", stdin=index.read_bytes()).splitlines()
        packed = {line.split()[1] for line in listed}
        if drafts := _blobs(repository, list(packed - committed)):
            is_needed = not (packed.isdisjoint(project) and packed.isdisjoint(staged))
            holder = objects if is_needed else index.with_suffix(".pack")
            holders.setdefault(holder, set()).update(drafts)
    latest = _blobs(repository, [id for id in amended if id in loose])[:MOST_AMENDED]
    labels = [loose[id] for id in _labels(repository, entries) if id in loose and id not in project]
    return _Scan(state, holders, [loose[id] for id in latest], labels[:MOST_LABELS])


def _labels(repository: Repository, entries: list[bytes]) -> list[bytes]:
    """Their commits, the latest first, and then their trees. `git log --all` would show these."""
    if not entries:
        return []
    only_theirs = ("--filter=blob:none", "--stdin", "--not", *PROJECT)
    return repository.git(*OBJECTS, *only_theirs, stdin=b"\n".join(entries)).split()


def _blobs(repository: Repository, ids: list[bytes]) -> list[bytes]:
    """Those with content. Trees are left: they hold only names, and the index may lead to one."""
    rows = repository.git(*FACTS, stdin=b"\n".join(ids)).splitlines() if ids else []
    return [id for id, kind, *size in map(bytes.split, rows) if kind == b"blob" and size != [b"0"]]
