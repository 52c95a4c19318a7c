"""One worktree in a party home, and the note beside it that outlasts it."""

from __future__ import annotations

import fcntl
import os
import shutil
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from relay.errors import Refusal
from runner import files, locks
from runner.changes import git
from runner.harness.sandbox import checkout

VERSION = 1


class Note(Struct):
    """Where its thread's work stands."""

    version: int = VERSION
    whole: bool = True  # false while it is being made or removed: it then holds nobody's work
    branch: str | None = None
    commit: str | None = None


class Worktree:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._note = path.with_name(f".{path.name}.json")

    @property
    def record(self) -> Path | None:
        """Its folder in the repository. None once that repository is gone, or was made anew."""
        found = checkout.at(self.path)
        return found.own if found and found.is_linked else None

    @property
    def was_made(self) -> bool:
        """Even if it has been removed since."""
        note = self.read_note()
        return bool(note.branch or note.commit)

    def read_note(self) -> Note:
        try:
            note = msgspec.json.decode(self._note.read_bytes(), type=Note)
        except (FileNotFoundError, ValueError):
            return Note()
        files.check_format(self._note, note.version, VERSION)
        return note

    def write_note(self, note: Note) -> None:
        files.replace(self._note, msgspec.json.encode(note))

    def branch(self) -> str | None:
        with suppress(Refusal):
            return self._git("branch", "--show-current") or None
        return None

    def remember(self, *, whole: bool = True) -> str | None:
        """Note the branch that it is on now, which a turn may have changed, and return it."""
        branch = self.branch()
        note = Note(VERSION, whole, branch, None if branch else self._git("rev-parse", "HEAD"))
        if note != self.read_note():
            self.write_note(note)
        return branch

    def original(self) -> Path | None:
        """The repository's main checkout."""
        return self.record and self.record.parents[2]

    def holds(self) -> list[str]:
        """What would be lost with it."""
        if not self.read_note().whole:
            return []
        if not (original := self.original()):
            return ["all its files: its repository is gone"]
        from runner.worktrees import contents

        try:
            return contents.unsaved(self.path, original)
        except (Refusal, OSError) as error:
            return [f"files that cannot be checked ({error})"]

    def is_in_use(self) -> bool:
        try:
            with locks.holding(self.path, fcntl.LOCK_EX | fcntl.LOCK_NB):
                return bool(self.record and self.read_note().whole and self._is_locked())
        except BlockingIOError:
            return True

    def repository_locked(self) -> AbstractContextManager[object]:
        """While it is, no worktree of that repository is being made."""
        record = self.record
        return locks.holding(record.parents[1], fcntl.LOCK_EX) if record else nullcontext()

    def remove(self, *, force: bool = False) -> bool:
        """Unless it is in use or, without `force`, holds something. Its branch stays."""
        with suppress(BlockingIOError), locks.holding(self.path, fcntl.LOCK_EX | fcntl.LOCK_NB):
            record, whole = self.record, self.read_note().whole
            if whole and not force and (self._is_locked() or self.holds()):
                return False
            if record and whole:
                self.remember(whole=False)
            shutil.rmtree(self.path)
            if record:
                shutil.rmtree(record)
            return True
        return False

    def _is_locked(self) -> bool:
        """With `git worktree lock`."""
        return bool(self.record and (self.record / "locked").exists())

    def _git(self, *words: str) -> str:
        if not (record := self.record):
            raise Refusal("worktree", f"{self.path} no longer belongs to a repository.")
        return git.text(git.run(self.path, *git.UNHOOKED, f"--git-dir={record}", *words))


def in_folder(folder: Path) -> list[Worktree]:
    """The last used first."""
    paths = [path for path in folder.glob("[!.]*") if path.is_dir() and not path.is_symlink()]
    return [Worktree(path) for path in sorted(paths, key=os.path.getmtime, reverse=True)]


def in_home(party_home: Path) -> list[Worktree]:
    folders = sorted((party_home.resolve() / "worktrees").glob("*"))
    return [one for folder in folders for one in in_folder(folder)]
