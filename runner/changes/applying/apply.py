"""Putting changes into a checkout or on a branch: a plan to show, then all of it or none."""

from __future__ import annotations

import os
import shlex
import time
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from relay import wording
from relay.errors import Refusal
from relay.protocol.model import Counts
from runner import files as private
from runner.changes import git, patch
from runner.changes.applying import parts, safety, unfinished
from runner.changes.applying.branch import Branch, check_name
from runner.changes.applying.checkout import Checkout
from runner.changes.applying.line_ends import merge_across
from runner.changes.applying.merge import Files, Step, clashes, merge
from runner.changes.change import Change, Commit, count
from runner.changes.git import Scratch
from runner.changes.patch import LINK, FileDiff, visible

if TYPE_CHECKING:
    from runner.changes.applying.conflicts import Unsettled

NAMES_SHOWN = 10
TAKEN_OUT = "party-taken-out"  # in git's folder


class Conflict(Refusal):
    """It has no next step: `taking` works that out."""

    paths: list[bytes]
    origin = ""  # a sentence on what it was made from, if that keeps it off any branch


class Plan:
    """`files` is worked out from the files as they would be written, not from what was sent."""

    def __init__(self, changes: Sequence[Change], folder: Path, reverse: bool) -> None:
        self.files: list[FileDiff] = []
        self.omitted = [one for change in changes for one in change.origin.omitted]
        self.merged = False
        self.unsettled: list[Unsettled] = []
        self.way_back: str | None = None
        self._undid_another = False
        self.top = (repository := git.checkout_at(folder)).top
        self._changes = changes
        self._reverse = reverse
        self._temporary = TemporaryDirectory(prefix="party-")
        self._scratch = Scratch(Path(self._temporary.name), repository)
        self._target: Checkout | Branch = Checkout(self._scratch)
        self._old: Files = {}
        self._new: Files = {}
        self._patches: Sequence[Step] = []
        self._undos: Sequence[Step] = []  # of earlier parts; the first of `_patches`

    def __enter__(self) -> Plan:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._temporary.cleanup()

    @property
    def summary(self) -> str:
        """What carrying it out would do."""
        return self._sentence("Take", "Apply")

    @property
    def warning(self) -> str:
        """Why the user must be asked, even about their own agent's work. Empty if they need not."""
        if not self._removes_work:
            return ""
        mixed = "Its turn ran in no worktree, so it has whatever you edited there meanwhile. "
        saved = f"What is taken out is first saved as a patch in .git/{TAKEN_OUT}/."
        return mixed * any(one.origin.in_place for one in self._changes) + saved

    @property
    def _removes_work(self) -> bool:
        return self._reverse and bool(self.files) and isinstance(self._target, Checkout)

    def carry_out(self, message: str = "Apply a change") -> str:
        """Says what it did. On a branch, `message` is for the files that were in no commit."""
        done = self._sentence("Took", "Applied")
        if self.files:
            self._write(message)
        if not (self._reverse or self.unsettled):
            self._remember_parts()
        return f"{done} To put it back: {self.way_back}" if self._removes_work else done

    def _write(self, message: str) -> None:
        if self._removes_work or self.unsettled:
            self.way_back = self._save_what_goes()
        if isinstance(self._target, Checkout):
            self._target.write(self._old, self._new)
        else:
            commits = [] if self._reverse else list(self._commits())
            self._check_ignored(self._target)
            self._target.write(self._old, self._new, commits, message)

    def _remember_parts(self) -> None:
        for number, change in enumerate(self._changes, len(self._undos)):
            if change.may_grow:
                before, after = (
                    merge_across(self._scratch, self._old, self._patches[:end], reverse=False)
                    for end in (number, number + 1)
                )
                if not (before.conflicts or after.conflicts):
                    undo = self._scratch.diff(after.files, before.files)
                    parts.remember(self._scratch, change, undo)

    def _check_ignored(self, branch: Branch) -> None:
        """git stops for an edited or untracked file, but replaces an ignored one without a word."""
        checkout, head = Checkout(self._scratch), self._scratch.repository.commit_id()
        paths = set(self._new)
        if head and head != branch.start:
            paths |= branch.beyond(head) - self._old.keys()
        ignored = checkout.ignored(paths)
        same = {
            path for path, entry in checkout.read(ignored).items() if entry == self._new.get(path)
        }
        if at_risk := [path for path in ignored if path not in same]:
            raise _conflict(
                at_risk,
                f"no branch was made, since git would overwrite your ignored {_some(at_risk)}, "
                "unasked, when you merge it or switch to it.",
            )

    def _save_what_goes(self) -> str:
        """The relay's copy may be erased, or out of reach. Returns the command that restores it."""
        name = f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}.patch"
        # Not in a linked worktree's own folder, which goes when the worktree does.
        path = Path(self._scratch.repository.common_dir, TAKEN_OUT, name)
        private.replace(path, self._scratch.diff(self._new, self._old))
        return shlex.join(["git", "-C", self.top, "apply", "--whitespace=nowarn", str(path)])

    def _commits(self) -> Iterator[tuple[Commit, Files]]:
        """Each with its drafts as they would be here. What a later turn edits is a draft too."""
        patches = [change.files for change in self._changes]
        for number, change in enumerate(self._changes):
            commits = change.origin.commits
            last = {path: commit for commit in commits for path in commit.paths}
            is_followed = commits and patches[number + 1 :]
            at_end = self._after(patches[: number + 1]) if is_followed else {}
            for commit in commits:
                drafts = {path: at_end[path] for path in at_end if last.get(path) is commit}
                if files := patch.parse(commit.draft) if commit.draft else []:
                    drafted = self._after([*patches[:number], files])
                    drafts |= {one.path: drafted[one.path] for one in files if one.path in drafted}
                yield commit, drafts

    def _after(self, patches: Sequence[Sequence[FileDiff]]) -> Files:
        """None of them if there is a conflict, and no link, since it has not been checked."""
        merged = merge(self._scratch, self._old, patches, reverse=False)
        files = {} if merged.conflicts else merged.files
        return {path: entry for path, entry in files.items() if entry[0] != LINK}

    def _sentence(self, take: str, apply: str) -> str:
        undone = "An earlier apply was cut short, and is undone. " * self._undid_another
        return undone + self._outcome(take, apply)

    def _outcome(self, take: str, apply: str) -> str:
        branch = self._target if isinstance(self._target, Branch) else None
        if self.unsettled:
            count_of = f"{len(self.unsettled)} conflict{'s' * (len(self.unsettled) > 1)}"
            return f"{apply} the change to {self.top}, with {count_of} for you to settle."
        if not self.files:
            where = f"in {branch.start[:12]}" if branch else f"in {self.top}"
            if not any(change.files for change in self._changes):
                return "The change carries no file, so there is nothing to do."
            if self._reverse:
                return f"The change is not {where}, so there is nothing to take out."
            return f"The change is already there, {where}."
        what = wording.change(Counts(*count([Change(self.files)])))
        where = f"the new branch {branch.name}, from {branch.start[:12]}" if branch else self.top
        how = ", merged with what has changed here" * self.merged
        if self._reverse:
            return f"{take} the change out ({what}) {'on' if branch else 'of'} {where}{how}."
        how += ", in place of the part that you had applied" * bool(self._undos)
        if left := count(Change([], one.origin) for one in self._changes)[0]:
            how += f". {left} more {'is' if left == 1 else 'are'} left out"
        return f"{apply} {what} to {where}{how}."

    def _work_out(self, branch: str | None, mark: bool) -> None:
        repository = self._scratch.repository
        git.check_version(repository)
        self._check_whole()
        for change in self._changes:
            safety.check_files(change.files, repository)
        safety.check_size(sum(file.binary_size for one in self._changes for file in one.files))
        self._scratch.create()
        self._undid_another = branch is None and unfinished.undo(repository)
        conflicts = self._try(self._target) if branch is None else self._try_branch(branch)
        if conflicts and mark:
            from runner.changes.applying.conflicts import Marking

            marking = Marking(self._scratch, self._old, self._patches)
            self._new, self.unsettled = marking.files, marking.unsettled
        elif conflicts:
            conflict = _conflict(conflicts, f"the change conflicts with {_some(conflicts)}.")
            conflict.origin = self._what_it_builds_on() if branch else ""
            raise conflict
        if isinstance(self._target, Branch) and self._old != self._new:
            self._check_ignored(self._target)
        if self._old != self._new:
            sizes = self._scratch.sizes(
                id for side in (self._old, self._new) for _, id in side.values()
            )
            old, new = (
                sum(sizes[id] for _, id in side.values()) for side in (self._old, self._new)
            )
            safety.check_size(new - old)  # a short patch can copy one file many times
            self.files = patch.parse(self._scratch.diff(self._old, self._new))
        safety.check_files(self.files, repository)
        links = {file.path: self._new[file.path][1] for file in self.files if file.new_mode == LINK}
        targets = self._scratch.contents(links.values()) if links else {}
        for path, id in links.items():
            safety.check_link(path, targets[id], repository)

    def _what_it_builds_on(self) -> str:
        """Why no branch can hold it."""
        if not (made_on := self._changes[0].origin.base):
            return "It was made on other versions of the files than your last commit has."
        if self._base():
            return "It builds on edits that were not committed where it was made."
        return f"It was made on commit {made_on[:12]}, which you have not fetched."

    def _base(self) -> str | None:
        """The commit that it was made on, if it names one that is here."""
        made_on = self._changes[0].origin.base
        return self._scratch.repository.commit_id(f"{made_on}^{{commit}}") if made_on else None

    def _check_whole(self) -> None:
        for change in self._changes:
            if large := [one.path for one in change.origin.omitted if one.why == "too_large"]:
                raise Refusal(
                    "too_large",
                    f"Nothing was changed: {_some(large)} was too large to be carried. The whole "
                    f"change lies in {change.place or 'its maker’s checkout'}; copy it from there.",
                )
            for file in change.files:
                _check_exact(file)

    def _try_branch(self, name: str) -> list[bytes]:
        """From the user's commit or, if it conflicts there, from the one that it was made on."""
        repository = self._scratch.repository
        check_name(repository, name)
        if tip := repository.commit_id(f"refs/heads/{name}"):
            if self._try(Branch(self._scratch, name, tip)) or self._old != self._new:
                raise Refusal("exists", f"There is a branch {name} already. Choose another name.")
            return []
        if not (head := repository.commit_id()):
            raise Refusal("no_repository", "This repository has no commit to start a branch from.")
        conflicts = self._try(Branch(self._scratch, name, head))
        if conflicts and not self._reverse and (base := self._base()):
            return self._try(Branch(self._scratch, name, base)) and conflicts
        return conflicts

    def _try(self, target: Checkout | Branch) -> list[bytes]:
        """Returns the files that conflict."""
        patches: list[Step] = [change.files for change in self._changes]
        self._target = target
        kept = [parts.undos(self._scratch, change) for change in reversed(self._changes)]
        paths = {path for files in chain(patches, *kept) for file in files for path in file.paths}
        target.check_submodules({folder for path in paths for folder in patch.folders_of(path)})
        start = self._old = target.read(paths)
        undos = (parts.still_to_undo(self._scratch, start, one, patches) for one in kept if one)
        self._undos = list(filter(None, undos))
        if not self._reverse:
            patches = [*self._undos, *patches]
        elif self._undos:  # a part goes out as the whole that would take its place
            whole = merge_across(self._scratch, start, [*self._undos, *patches], reverse=False)
            start = start if whole.conflicts else whole.files
        self._patches = patches
        merged = merge_across(self._scratch, start, patches, self._reverse)
        if merged.conflicts and patches[1:]:
            from runner.changes.applying import detours

            self._patches = detours.passed_over(self._scratch, start, patches, self._reverse)
            merged = merge_across(self._scratch, start, self._patches, self._reverse)
        self._new, self.merged = merged.files, merged.drifted
        return merged.conflicts or clashes(self._new) or target.in_the_way(self._old, self._new)


def plan(
    changes: Sequence[Change],
    folder: Path,
    *,
    reverse: bool = False,
    branch: str | None = None,
    mark: bool = False,
) -> Plan:
    """For the checkout that `folder` is in. Nothing is changed until it is carried out.

    With `mark`, which is only for putting it into the checkout, a conflict does not stop it.
    """
    made = Plan(changes, folder, reverse)
    try:
        made._work_out(branch, mark)
    except BaseException:
        made.close()
        raise
    return made


def _conflict(paths: list[bytes], cause: str) -> Conflict:
    conflict = Conflict("conflict", f"Nothing was changed: {cause}")
    conflict.paths = paths
    return conflict


def _check_exact(file: FileDiff) -> None:
    """git would take these without a word: for an empty file, and for lines to add at the end."""
    if file.lacks_content:
        lacks, how = "the content of", "with `git diff --binary`"
    elif any(hunk.old_start and not hunk.old_count for hunk in file.hunks):
        lacks, how = "the lines around an edit to", "without -U0"
    else:
        return
    cause = f"Nothing was changed: the patch lacks {lacks} {file.name}."
    raise Refusal("bad_patch", f"{cause} Ask for one that was made {how}.")


def _some(paths: Iterable[bytes]) -> str:
    names = list(map(visible, paths))
    more = f" and {len(names) - NAMES_SHOWN} more" * (len(names) > NAMES_SHOWN)
    return ", ".join(names[:NAMES_SHOWN]) + more
