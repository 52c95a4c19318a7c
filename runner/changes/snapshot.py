"""The files of a checkout before a turn, and what is different about them afterwards.

A snapshot is a copy of git's index, and the content of each file that differs from it. So it
costs what `git status` does, and the user's index, branch and stash are only ever read.
"""

from __future__ import annotations

import os
import re
import shutil
import stat
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
from msgspec import Struct

from relay.errors import Refusal
from runner.changes import assemble, git, spelling
from runner.changes.change import LARGEST, Change
from runner.changes.git import Entry, Repository, Scratch
from runner.changes.patch import FILE, LINK, SUBMODULE

_STATE = "snapshot.json"
_LFS_POINTER = re.compile(rb"version https://git-lfs\S+\n(?:.*\n)*?oid sha256:([0-9a-f]{64})\n")
_STAT_SIZE = re.compile(rb"([^\0]+)\0(?:  .*\n){4}  size: (\d+)\t.*\n")
_PATHS_AS_ARGUMENTS = 100


class _Checkout(Struct):
    """The repository, or one of its submodules."""

    repository: Repository
    prefix: bytes  # its path in the outermost one, with a slash
    within: str  # the folder of it that is watched
    settings: list[str]
    index: str  # the name of its index's copy


class _State(Struct):
    checkouts: list[_Checkout]
    taken: float
    head: str | None = None
    dirty: list[tuple[bytes, Entry | None]] = []
    respelled: list[bytes] = []


class Snapshot:
    """It lives in a folder of its own, so it outlasts the process that took it."""

    def __init__(self, folder: Path, state: _State) -> None:
        self._state = state
        self._repository = state.checkouts[0].repository
        self._scratch = Scratch(folder, self._repository)

    @classmethod
    def take(cls, workspace: Path, folder: Path) -> Snapshot:
        """Of `workspace` alone: the rest of its repository may be another agent's."""
        snapshot = cls._begin(workspace, folder)
        with ThreadPoolExecutor(2) as pool:
            head = pool.submit(snapshot._repository.commit_id)
            respelled = pool.submit(snapshot._respelled) if snapshot._ignoring_case else None
            snapshot._state.dirty = list(snapshot._read(snapshot._differing()).items())
        snapshot._state.head = head.result()
        snapshot._state.respelled = list(respelled.result()) if respelled else []
        (folder / _STATE).write_bytes(msgspec.json.encode(snapshot._state))
        return snapshot

    @classmethod
    def load(cls, folder: Path) -> Snapshot | None:
        """None if it was never completed, or has been discarded."""
        if not (folder / _STATE).exists():
            return None
        return cls(folder, msgspec.json.decode((folder / _STATE).read_bytes(), type=_State))

    def discard(self) -> None:
        (self._scratch.folder / _STATE).unlink()
        shutil.rmtree(self._scratch.folder, ignore_errors=True)

    @classmethod
    def _begin(cls, workspace: Path, folder: Path) -> Snapshot:
        with ThreadPoolExecutor(1) as pool:
            settings = pool.submit(git.borrowed_settings, workspace)
            repository = git.checkout_at(workspace)
        within = os.path.relpath(workspace.resolve(), repository.top)
        outermost = _Checkout(repository, b"", within, settings.result(), "index-0")
        snapshot = cls(folder, _State([outermost], time.time()))
        snapshot._scratch.create()
        for checkout in snapshot._state.checkouts:  # which grows
            snapshot._watch(checkout)
        return snapshot

    def change(self, until: float | None = None) -> Change:
        """A file that may have been edited, moved or deleted after `until` is only listed."""
        state = self._state
        with ThreadPoolExecutor(1) as pool:
            asked = pool.submit(self._repository.commit_id)
            indexed = self._differing()
        commits = assemble.commits(self._scratch, state.head, asked.result())
        # git ignores no file that was committed, whatever its name.
        forced = {path for one in commits for path in one.paths if self._is_watched(path)}
        dirty = dict(state.dirty)
        indexed = dict.fromkeys(forced and forced - self._tracked()) | indexed
        respelled = self._respelled()
        for new in respelled.keys() - state.respelled:
            old, entry = respelled[new]
            indexed |= {old: entry, new: None}
        after = self._read(indexed.keys() | dirty.keys())
        for old, new in spelling.aliases(os.fsencode(self._repository.top), after).items():
            if not (indexed.get(new) or dirty.get(new)):  # or else git tracks both for one file
                after[old] = None
        clean = {path: entry for path, entry in indexed.items() if path not in dirty}
        before = {**self._as_on_disk(clean, after), **dirty}
        self._drop_unignored(before, after)
        if until:
            self._mark_later(before, after, until)
        change = assemble.change(self._scratch, before, after, commits)
        change.origin.base = state.head
        return change

    @classmethod
    def since(cls, workspace: Path, folder: Path, base: str | None) -> Change:
        """All that differs from the commit `base`."""
        return cls._begin(workspace, folder)._since(base)

    @classmethod
    def survey(cls, repository: Repository, folder: Path) -> tuple[set[bytes], set[bytes]]:
        """The tracked files that are staged or edited, even if git is told not to look; and all."""
        checkout = _Checkout(repository, b"", ".", git.borrowed_settings(repository), "index-0")
        snapshot = cls(folder, _State([checkout], time.time()))
        snapshot._scratch.create()
        snapshot._watch(checkout)
        del snapshot._state.checkouts[1:]
        return snapshot._survey(checkout)

    def _survey(self, checkout: _Checkout) -> tuple[set[bytes], set[bytes]]:
        staged = self._scratch.entries(checkout.index)
        head = self._repository.commit_id()
        committed = git.listed(self._scratch.git("ls-tree", "-rz", head), id_at=2) if head else {}
        tagged = git.split(self._git(checkout, "ls-files", "-z", "-v"))
        unwatched = {row[2:] for row in tagged if not row.startswith(b"H")}
        doubted = {path: staged.get(path) for path in unwatched | self._differing().keys()}
        doubted = {path: was for path, was in doubted.items() if was and was[0] != SUBMODULE}
        now = self._read(doubted)
        edited = {
            path
            for path, was in self._as_on_disk(doubted, now).items()
            if was != now[path] and (now[path] or path not in unwatched)
        }
        either = staged.keys() | committed.keys()
        edited |= {path for path in either if staged.get(path) != committed.get(path)}
        return edited, set(staged)

    def _since(self, base: str | None) -> Change:
        scratch, repository = self._scratch, self._repository
        indexed = self._differing()
        staged = scratch.entries(self._state.checkouts[0].index)
        committed = git.listed(scratch.git("ls-tree", "-rz", base), id_at=2) if base else {}
        moved_on = {
            path: committed.get(path)
            for path in staged.keys() | committed.keys()
            if committed.get(path) != staged.get(path)
            and SUBMODULE not in (*committed.get(path, ()), *staged.get(path, ()))
        }
        after = self._read(indexed.keys() | moved_on.keys())
        clean = {path: entry for path, entry in indexed.items() if path not in moved_on}
        before = self._as_on_disk(clean, after) | moved_on
        for path, was in moved_on.items():
            if was and was[0] != LINK and staged.get(path) != after[path]:  # it may be converted
                before[path] = was[0], scratch.store(repository.checked_out(path, was[1]))
        commits = assemble.commits(scratch, base, repository.commit_id())
        change = assemble.change(scratch, before, after, commits)
        change.origin.base = base
        return change

    def _watch(self, checkout: _Checkout) -> None:
        repository, folder = checkout.repository, self._scratch.folder
        with suppress(FileNotFoundError):  # its time tells git which entries to doubt
            shutil.copy2(Path(repository.git_dir, "index"), folder / checkout.index)
        for shared in Path(repository.git_dir).glob("sharedindex.*"):
            shutil.copy2(shared, folder)
        exclude = Path(repository.common_dir, "info/exclude")
        ignored = exclude.read_bytes() if exclude.is_file() else b""
        (folder / f"{checkout.index}.exclude").write_bytes(ignored)
        if not os.path.exists(os.path.join(repository.top, ".gitmodules")):
            return
        said = self._git(checkout, "ls-files", "--stage", "-z", "--", checkout.within)
        for path, (mode, _) in git.listed(said, id_at=1).items():
            top = os.path.join(repository.top, os.fsdecode(path)) if mode == SUBMODULE else ""
            with suppress(Refusal):
                if top and _is_part_of(inner := git.find(Path(top)), top, repository):
                    index = f"index-{len(self._state.checkouts)}"
                    prefix = checkout.prefix + path + b"/"
                    settings = git.borrowed_settings(inner)
                    self._state.checkouts.append(_Checkout(inner, prefix, ".", settings, index))
                    self._scratch.borrow_objects(inner)

    def _git(self, checkout: _Checkout, *words: str | bytes) -> bytes:
        top = checkout.repository.top
        return self._scratch.git(*checkout.settings, *words, index=checkout.index, top=top)

    def _differing(self) -> dict[bytes, Entry | None]:
        """The files that may not be as the index has them, with what it has."""
        found: dict[bytes, Entry | None] = {}
        for checkout in self._state.checkouts:
            changed = "diff-files", "-z", "--ignore-submodules=all"
            with ThreadPoolExecutor(1) as pool:
                untracked = pool.submit(self._untracked, checkout)
                rows = git.split(self._git(checkout, *changed, "--", checkout.within))
            found |= {checkout.prefix + path: None for path in untracked.result()}
            for facts, path in zip(rows[::2], rows[1::2], strict=True):
                mode, _, id, *_ = facts[1:].decode().split()
                found[checkout.prefix + path] = (mode, id) if int(mode) else None
        return found

    def _untracked(self, checkout: _Checkout, *settings: str) -> list[bytes]:
        exclude = f"--exclude-from={self._scratch.folder / checkout.index}.exclude"
        others = "ls-files", "-z", "--others", "--exclude-standard", exclude
        return git.split(self._git(checkout, *settings, *others, "--", checkout.within))

    @property
    def _ignoring_case(self) -> list[_Checkout]:
        return [one for one in self._state.checkouts if "core.ignorecase=true" in one.settings]

    def _respelled(self) -> dict[bytes, tuple[bytes, Entry]]:
        """The files that git takes for tracked ones in another letter case, with those."""
        found = {}
        for checkout in self._ignoring_case:
            if paths := self._untracked(checkout, "-c", "core.ignorecase=false"):
                staged = git.listed(self._git(checkout, "ls-files", "--stage", "-z"), id_at=1)
                tracked = {spelling.folded(path): path for path in staged}
                for path in paths:
                    if old := tracked.get(spelling.folded(path)):
                        found[checkout.prefix + path] = checkout.prefix + old, staged[old]
        return found

    def _tracked(self) -> set[bytes]:
        return set(git.split(self._git(self._state.checkouts[0], "ls-files", "-z")))

    def _is_watched(self, path: bytes) -> bool:
        outermost, *inner = self._state.checkouts
        inside = outermost.within == "." or path.startswith(os.fsencode(outermost.within) + b"/")
        return inside and not any(one.prefix == path + b"/" for one in inner)

    def _read(self, paths: Iterable[bytes]) -> dict[bytes, Entry | None]:
        found: dict[bytes, Entry | None] = dict.fromkeys(paths)
        top = os.fsencode(self._repository.top)
        real_folders: dict[bytes, bool] = {}
        readable = []
        for path in found:
            full = os.path.join(top, path.rstrip(b"/"))
            if (folder := os.path.dirname(full)) not in real_folders:
                real_folders[folder] = os.path.realpath(folder) == folder
            try:
                facts = os.lstat(full)
            except (FileNotFoundError, NotADirectoryError):
                continue
            is_file = stat.S_ISREG(facts.st_mode)
            if not real_folders[folder]:
                continue
            if path.endswith(b"/"):
                found[path] = assemble.REPOSITORY, ""
            elif is_file and (facts.st_size > LARGEST or not os.access(full, os.R_OK)):
                why = assemble.TOO_LARGE if facts.st_size > LARGEST else assemble.UNREADABLE
                found[path] = why, f"{facts.st_size} {facts.st_mtime_ns}"
            elif is_file or stat.S_ISLNK(facts.st_mode):
                readable.append(path)
        return found | self._scratch.read_files(readable, "read", self._state.checkouts[0].settings)

    def _as_on_disk(
        self, indexed: dict[bytes, Entry | None], after: dict[bytes, Entry | None]
    ) -> dict[bytes, Entry | None]:
        """The index has a file as git stores it: with LF, in UTF-8, or as an LFS pointer.

        It also has the size that the file had on disk, which tells how it lay there.
        """
        if "core.filemode=false" in self._state.checkouts[0].settings:
            for path, was in indexed.items():
                if was and (now := after[path]) and now[0] == FILE and was[0] != LINK:
                    after[path] = was[0], now[1]
        changed = {path: was for path, was in indexed.items() if was and was != after[path]}
        if not changed:
            return indexed
        stored = self._scratch.sizes(id for _, id in changed.values())
        found = dict(indexed)
        for checkout in self._state.checkouts:
            for path, size in self._sizes_on_disk(checkout, changed):
                mode, id = changed[path]
                if size > LARGEST:
                    found[path] = assemble.TOO_LARGE, ""
                elif size and size != stored.get(id, size):
                    forms = self._forms(checkout.repository, path, id)
                    if form := next((one for one in forms if len(one) == size), None):
                        found[path] = mode, self._scratch.store(form)
        return found

    def _sizes_on_disk(
        self, checkout: _Checkout, paths: dict[bytes, Entry]
    ) -> Iterator[tuple[bytes, int]]:
        prefix = checkout.prefix
        if own := [path.removeprefix(prefix) for path in paths if path.startswith(prefix)]:
            only = own if len(own) <= _PATHS_AS_ARGUMENTS else []
            said = self._git(checkout, "ls-files", "-z", "--debug", "--", *only)
            for path, size in _STAT_SIZE.findall(said):
                if prefix + path in paths:
                    yield prefix + path, int(size)

    def _forms(self, repository: Repository, path: bytes, id: str) -> Iterator[bytes]:
        content = self._scratch.contents([id])[id]
        if pointer := _LFS_POINTER.match(content):
            name = pointer[1].decode()
            kept = Path(repository.common_dir, "lfs/objects", name[:2], name[2:4], name)
            if kept.is_file() and kept.resolve() == kept:
                yield kept.read_bytes()
        yield self._scratch.checked_out(path, id)
        yield re.sub(rb"\r?\n", b"\r\n", content)

    def _mark_later(
        self, before: dict[bytes, Entry | None], after: dict[bytes, Entry | None], until: float
    ) -> None:
        top = os.fsencode(self._repository.top)
        for path, now in after.items():
            if now != before[path] and _last_touched(top + b"/" + path) > until:
                after[path] = assemble.LATER, ""

    def _drop_unignored(
        self, before: dict[bytes, Entry | None], after: dict[bytes, Entry | None]
    ) -> None:
        """A file that git has only now stopped ignoring is not the turn's work."""
        differ = [path for path in after if before[path] != after[path]]
        if any(os.path.basename(path) == b".gitignore" for path in differ):
            moved = {before[path] for path in differ if not after[path]}
            top = os.fsencode(self._repository.top)
            for path in differ:
                is_new = not before[path] and after[path] not in moved
                # A file's time comes from a coarser clock.
                if is_new and os.lstat(os.path.join(top, path)).st_ctime < self._state.taken - 0.01:
                    after[path] = None


def _last_touched(path: bytes) -> float:
    """Edited or moved. Of a file that is gone, only the nearest folder can tell: by then."""
    try:
        facts = os.lstat(path)
    except OSError:
        return _last_touched(os.path.dirname(path))
    return max(facts.st_mtime, facts.st_ctime)


def _is_part_of(inner: Repository, path: str, outer: Repository) -> bool:
    """A turn may have pointed the index, or a `.git` file, at some other repository."""
    homes = f"{outer.top}/", f"{outer.common_dir}/"
    return inner.top == path and path.startswith(homes[0]) and inner.common_dir.startswith(homes)


def uncommitted(workspace: Path, since: str | None = None) -> Change:
    """All in the user's checkout that differs from `since`, or else from its last commit."""
    repository = git.checkout_at(workspace)
    base = repository.commit_id(f"{since or 'HEAD'}^{{commit}}")
    if since and not base:
        raise Refusal("usage", f"This repository has no commit '{since}'. `git log` lists them.")
    with TemporaryDirectory(prefix="party-") as folder:
        return Snapshot.since(Path(repository.top), Path(folder), base)
