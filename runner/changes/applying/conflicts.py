"""Taking a change that conflicts. Both sides are kept, for the user to choose between."""

from __future__ import annotations

import itertools
import os
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal, NamedTuple

from msgspec.structs import replace

from relay.errors import Refusal
from runner.changes import patch
from runner.changes.applying.checkout import Checkout
from runner.changes.applying.line_ends import ending_like, merge_across
from runner.changes.applying.merge import Files, Step, clashes, histories, merge
from runner.changes.git import Entry, Scratch
from runner.changes.net import net
from runner.changes.patch import FILE, LINK, visible

_YOURS, _THEIRS = "yours", "the change"
_MARK = f"<<<<<<< {_YOURS}".encode()
_WHAT_TO_DO = {
    "marked": "{path}: choose between the lines from <<<<<<< to >>>>>>>.",
    "beside": "{path}: it is as you had it. The change's version is {other}.",
    "rejected": "{path}: make the edits that are in {other} by hand, and delete that file.",
    "kept": "{path}: the change deletes it, but yours differs, so it is still there.",
}


class Unsettled(NamedTuple):
    """A file about which the user has yet to decide. `other` holds the change's side."""

    path: bytes
    how: Literal["marked", "beside", "rejected", "kept"]
    other: bytes = b""

    @property
    def sentence(self) -> str:
        return _WHAT_TO_DO[self.how].format(path=visible(self.path), other=visible(self.other))


class Marking:
    """`files` is what `patches` make of `old`."""

    def __init__(self, scratch: Scratch, old: Files, patches: Sequence[Step]) -> None:
        self._scratch, self._old, self._checkout = scratch, old, Checkout(scratch)
        self.unsettled: list[Unsettled] = []
        fitting, apart = histories(patches), []
        while True:
            steps = [[file for history in fitting for file in history]]
            merged = merge_across(scratch, old, steps, reverse=False)
            if not (stuck := set(merged.conflicts)):
                break
            apart += [one for one in fitting if any(file.path in stuck for file in one)]
            fitting = [one for one in fitting if not any(file.path in stuck for file in one)]
        self.files = dict(merged.files)
        self._ignored = self._checkout.ignored({file.path for one in apart for file in one})
        for history in apart:
            self._take(history)
        for blocked in {*clashes(self.files), *self._checkout.in_the_way(old, self.files)}:
            self._step_aside(blocked)
        self.unsettled.sort()

    def _take(self, history: Step) -> None:
        source, target = history[0].old_path, history[-1].new_path
        names = source, target, *(file.new_path for file in history)
        here = next((path for path in names if path in self._old), None)
        ours = self._old[here] if here else None
        if here and _MARK in self._content(ours).splitlines():
            raise Refusal(
                "conflict",
                f"Nothing was changed: {visible(here)} still has the marks of a conflict. Choose "
                "between the lines from <<<<<<< to >>>>>>> there first.",
            )
        versions = self._versions(history)
        if not target and here and _is_one_file(history):
            self.unsettled.append(Unsettled(here, "kept"))
        elif not (versions and target and (theirs := versions[-1])):
            self._reject(history, here)
        elif here and ours and (result := self._three_way(here, ours, versions[:-1], theirs)):
            # It stays under its old name if the new one is taken.
            path = here if target in self._old else target
            del self.files[here]
            self.files[path] = result
            if _MARK in self._content(result).splitlines():
                self.unsettled.append(Unsettled(path, "marked"))
            if path != target:
                self._put_beside(target, theirs)
        elif not source and target not in self._old:  # only a name that it had on the way is taken
            self.files[target] = theirs
        else:
            self._put_beside(target if target in self._old else here or target, theirs)

    def _versions(self, history: Step) -> list[Entry | None]:
        """The file before each edit, and after the last. Empty if the first is not to be had."""
        first, files = history[0], {}
        if not _is_one_file(history):
            return []
        if first.old_path:
            if not (known := self._scratch.sizes([first.old_id]) if first.old_id else {}):
                return []
            files[first.old_path] = first.old_mode or FILE, next(iter(known))
        found = [files.get(first.old_path or b"")]
        for file in history:
            merged = merge(self._scratch, files, [[file]], reverse=False)
            if merged.conflicts:
                return []
            files = merged.files
            found.append(files.get(file.path))
        return found

    def _three_way(
        self, path: bytes, ours: Entry, earlier: list[Entry | None], theirs: Entry
    ) -> Entry | None:
        """From the version that is most like the user's, who may have taken some edits already."""
        mine = self._content(ours)
        lines = Counter(mine.splitlines())

        def distance(version: Entry | None) -> int:
            other = Counter(self._content(version).splitlines())
            return (lines - other).total() + (other - lines).total()

        base = min(earlier, key=distance)
        # git has no copy of an ignored file, so that is never edited.
        if not base or path in self._ignored or LINK in (ours[0], base[0], theirs[0]):
            return None
        sides = [mine, *(ending_like(mine, self._content(one)) for one in (base, theirs))]
        if any(b"\0" in side for side in sides):
            return None
        with TemporaryDirectory(dir=self._scratch.folder) as folder:
            names = [Path(folder, str(number)) for number in range(3)]
            for name, side in zip(names, sides, strict=True):
                name.write_bytes(side)
            labels = "-L", _YOURS, "-L", "", "-L", _THEIRS
            try:
                self._scratch.git("merge-file", *labels, *map(str, names))
            except Refusal:  # its status is the number of conflicts
                if names[0].read_bytes() == mine:
                    return None
            mode = ours[0] if theirs[0] == base[0] else theirs[0]
            return mode, self._scratch.store(names[0].read_bytes())

    def _reject(self, history: Step, here: bytes | None) -> None:
        """With no version to merge from, it takes the edits that fit, and writes out the others."""
        files, path = net(history) or history, here or history[-1].path
        rest = patch.encode(files)
        if here and [file.status for file in files] == ["modified"] and here not in self._ignored:
            rest = self._take_what_fits(here, files[0], rest)
        if rest:
            other = self._free_name(path, b".rej")
            self.files[other] = FILE, self._scratch.store(rest)
            self.unsettled.append(Unsettled(path, "rejected", other))

    def _take_what_fits(self, path: bytes, file: patch.FileDiff, whole: bytes) -> bytes:
        """Returns the rest, as a patch."""
        mode, mine = self._old[path][0], self._content(self._old[path])
        if mode == LINK or not file.hunks or file.old_mode != file.new_mode:
            return whole
        edit = patch.FileDiff(b"file", b"file", hunks=file.hunks, body=file.body)
        with TemporaryDirectory(dir=self._scratch.folder) as folder:
            copy, rejects = Path(folder, "file"), Path(folder, "file.rej")
            copy.write_bytes(mine)
            with suppress(Refusal):
                how = "apply", "--reject", "--whitespace=nowarn"
                self._scratch.git(*how, data=edit.encode(), top=folder)
            if not rejects.exists():
                return whole
            self.files[path] = mode, self._scratch.store(copy.read_bytes())
            return replace(
                file, old_id=None, body=rejects.read_bytes().partition(b"\n")[2]
            ).encode()

    def _put_beside(self, path: bytes, theirs: Entry) -> None:
        other = self._free_name(path, b".theirs")
        self.files[other] = theirs
        self.unsettled.append(Unsettled(path, "beside", other))

    def _step_aside(self, blocked: bytes) -> None:
        """One side has a file there, and the other a folder."""
        other = self._free_name(blocked, b".theirs")
        for path in self.files.keys() - self._old.keys():
            if blocked in (path, *patch.folders_of(path)):
                self.files[other + path[len(blocked) :]] = self.files.pop(path)
        self.unsettled.append(Unsettled(blocked, "beside", other))

    def _free_name(self, path: bytes, ending: bytes) -> bytes:
        top = os.fsencode(self._scratch.repository.top)
        taken = {name for path in self.files for name in (path, *patch.folders_of(path))}
        numbered = (b"%s%s-%d" % (path, ending, number) for number in itertools.count(2))
        return next(
            name
            for name in itertools.chain([path + ending], numbered)
            if name not in taken and not os.path.lexists(os.path.join(top, name))
        )

    def _content(self, entry: Entry | None) -> bytes:
        return self._scratch.contents([entry[1]])[entry[1]] if entry else b""


def _is_one_file(history: Step) -> bool:
    """Not a copy, nor several files that have had one name."""
    follows = all(one.new_path == then.old_path for one, then in itertools.pairwise(history))
    return follows and not any(file.copied for file in history)
