"""One agent's worktrees of one repository: a thread always gets its own, and gets it whole."""

import fcntl
import itertools
import os
import shutil
import time
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from relay import names
from relay.errors import Refusal
from relay.protocol.events import Job
from runner import locks
from runner.changes import git
from runner.changes.git import Repository
from runner.worktrees import furnish
from runner.worktrees.worktree import Note, Worktree, in_folder

WORKTREES_KEPT = 20
LOOKED_AT = 3  # of the older ones, each time: those that hold work would pile up


class Opened(Struct):
    worktree: Worktree
    folder: Path  # what the workspace is in the user's checkout: its top, or a package
    branch: str
    notes: list[str]


class Worktrees:
    def __init__(self, workspace: Path, party_home: Path, journal_id: str) -> None:
        self._workspace = workspace
        # Namesakes from other homes, orgs or relays may work in this repository too.
        self._tag = sha256(os.fsencode(f"{journal_id}{workspace}")).hexdigest()[:6]
        self._folder = party_home.resolve() / "worktrees" / self._tag

    def branch_for(self, job: Job) -> str:
        """The name that its thread's branch starts with. Its last part names the folder."""
        agent, channel = job.agent.partition("@")[0], job.request.channel
        thread = f"{names.from_label(channel, 'chat')}-{job.request.thread}"
        if names.from_label(channel, "") != channel:  # two labels may have become one
            thread += f"-{sha256(channel.encode()).hexdigest()[:4]}"
        return f"party/{names.from_label(agent, 'agent')}/{thread}-{self._tag}"

    def has_one_for(self, job: Job) -> bool:
        return self._of(self.branch_for(job)).was_made

    def _of(self, branch: str) -> Worktree:
        return Worktree(self._folder / branch.rpartition("/")[2])

    def open(self, branch: str) -> Opened:
        """This blocks."""
        worktree = self._of(branch)
        try:
            repository = git.find(self._workspace)
            # git fails when it meets another's half-made worktree.
            with locks.holding(Path(repository.common_dir), fcntl.LOCK_EX) as lock:
                notes = self._make_whole(repository, worktree, branch, lock)
                os.utime(worktree.path)
            folder = worktree.path / self._workspace.relative_to(repository.top)
            if folder.resolve() != folder:
                raise Refusal("git", f"{folder} has become a link.")
            folder.mkdir(parents=True, exist_ok=True)
        except (Refusal, OSError) as error:
            why = error.message if isinstance(error, Refusal) else error
            raise Refusal("worktree", f"Cannot make its worktree. {why}") from None
        return Opened(worktree, folder, worktree.branch() or branch, notes)

    def _make_whole(
        self, repository: Repository, worktree: Worktree, branch: str, lock: int
    ) -> list[str]:
        path, note = worktree.path, worktree.read_note()
        notes: list[str] = []
        if path.exists() and not note.whole:
            shutil.rmtree(path)
        elif record := worktree.record:
            if not (record / "index").exists():  # its checkout was cut off, and it may hold work
                (record / "index.lock").unlink(missing_ok=True)
                git.run(path, *git.UNHOOKED, "read-tree", "HEAD")
                missing = git.run(path, *git.UNHOOKED, "ls-files", "-z", "--deleted")
                restore = "checkout-index", "-u", "-z", "--stdin"
                git.run(path, *git.UNHOOKED, *restore, data=missing, checks_out=True)
            return notes
        elif path.exists():
            aside = path.rename(f"{path}-until-{time.strftime('%Y%m%d-%H%M%S')}")
            notes.append(f"Its repository was made anew. The old worktree is kept as {aside.name}.")
        elif worktree.was_made:
            notes.append("Its worktree had been removed. The new one has only what was committed.")
        self._folder.mkdir(0o700, parents=True, exist_ok=True)
        for old in in_folder(self._folder)[WORKTREES_KEPT - 1 :][:LOOKED_AT]:
            with suppress(Refusal, OSError):
                old.remove()
        note = _forget(repository, path, note)
        self._add(repository, worktree, branch, note, lock)
        source = Path(repository.top)
        if failed := furnish.submodules(source, path):
            notes.append(f"Its worktree lacks the submodule {', '.join(failed)}.")
        furnish.absorb_submodules(path)
        furnish.included_files(source, self._workspace, path)
        worktree.remember()
        return notes

    def _add(
        self, repository: Repository, worktree: Worktree, wanted: str, note: Note, lock: int
    ) -> None:
        listing = repository.git(
            "for-each-ref", "--format=%(refname:strip=2) %(worktreepath)", "refs/heads"
        )
        in_use = dict(row.split(" ", 1) for row in git.text(listing).splitlines())
        ending = worktree.path.name
        # The agent may have had another name.
        own = (one for one in in_use if one.startswith("party") and one.endswith(ending))
        last = note.branch if note.branch in in_use else None if note.commit else next(own, None)
        is_new = not last or bool(in_use[last])
        branch = _free_name(wanted, set(in_use)) if is_new or not last else last
        start = f"refs/heads/{last}" if last else note.commit or "HEAD"
        start = repository.commit_id(f"{start}^{{commit}}") or "HEAD"
        worktree.write_note(replace(note, whole=False, branch=branch))
        how = (
            ("-b", branch, "--", str(worktree.path), start)
            if is_new
            else (str(worktree.path), branch)
        )
        try:
            # git holds the lock too, so whoever follows a killed runner waits for it.
            git.run(
                repository.top,
                *git.UNHOOKED,
                "worktree",
                "add",
                "-q",
                *how,
                stdin=lock,
                checks_out=True,
            )
        except Refusal:
            worktree.write_note(replace(note, whole=False))
            if is_new:
                with suppress(Refusal):
                    repository.git("branch", "-D", branch)
            raise


def _forget(repository: Repository, path: Path, note: Note) -> Note:
    """git remembers a worktree whose folder was deleted, and knows best where it stood."""
    for pointer in Path(repository.common_dir).glob("worktrees/*/gitdir"):
        record = pointer.parent
        if (record / git.text(pointer.read_bytes())).resolve() == path / ".git":
            if note.whole:
                with suppress(Refusal):
                    own = replace(repository, git_dir=str(record))
                    branch = git.text(own.git("branch", "--show-current")) or None
                    note = Note(branch=branch, commit=None if branch else own.commit_id())
            shutil.rmtree(record)
    return note


def _free_name(wanted: str, branches: set[str]) -> str:
    """git keeps branches as files, so one called `party` leaves no room for `party/…`."""
    if any(wanted.startswith(f"{branch}/") for branch in branches):
        wanted = wanted.replace("/", "-")
    numbered = (f"{wanted}-{number}" for number in itertools.count(2))
    return next(name for name in itertools.chain([wanted], numbered) if name not in branches)
