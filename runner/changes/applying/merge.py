"""Working out what changes make of some files, in a scratch repository."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from tempfile import TemporaryDirectory

from msgspec import Struct
from msgspec.structs import replace

from relay.errors import Refusal
from runner.changes import patch
from runner.changes.git import Entry, Scratch
from runner.changes.patch import FILE, FileDiff

Files = dict[bytes, Entry]
Step = Sequence[FileDiff]
# What one side of a patch says of its paths: no file, or as much as it gives of mode and id.
Expected = dict[bytes, tuple[str | None, str | None] | None]

STEPS = 1000
_NO_SUCH_ID = "?"


class Merged(Struct):
    files: Files
    conflicts: list[bytes] = []
    drifted: bool = False  # a file was not as the change had found it


def merge(scratch: Scratch, files: Files, patches: Sequence[Step], *, reverse: bool) -> Merged:
    """Whatever part of `patches` is there already is passed over."""
    steps = [step for one in patches for step in _steps(one)]
    if len(steps) > STEPS:
        raise Refusal(
            "too_large", f"That is a series of over {STEPS} patches. Ask for it as one change."
        )
    forth, back = _Merger(scratch, reverse), _Merger(scratch, not reverse)
    merged = forth.all(files, steps)
    if not merged.conflicts:
        return merged
    _Merger(scratch, reverse=False).learn_results(steps)
    merged = forth.all(files, steps)
    if merged.conflicts and len(steps) > 1:
        # A later step hides that an earlier one is there. So take them out, and put them in.
        without = back.all(files, steps)
        if not without.conflicts and not (again := forth.all(without.files, steps)).conflicts:
            return again
    return merged


def histories(patches: Sequence[Step]) -> list[Step]:
    return list(_histories([step for one in patches for step in _steps(one)]))


def clashes(files: Files) -> list[bytes]:
    """The names that would be both a file's and a folder's."""
    return sorted({folder for path in files for folder in patch.folders_of(path)} & files.keys())


def _steps(files: Step) -> list[list[FileDiff]]:
    """In each, a path occurs once. A series has it more often, as does a file made a link."""
    steps: list[list[FileDiff]] = []
    free_from: dict[bytes, int] = {}
    for file in files:
        number = max(free_from.get(path, 0) for path in file.paths)
        if number == len(steps):
            steps.append([])
        steps[number].append(file)
        free_from |= dict.fromkeys([file.path] if file.copied else file.paths, number + 1)
    return steps


class _Merger:
    def __init__(self, scratch: Scratch, reverse: bool) -> None:
        self._scratch = scratch
        self._reverse = reverse

    def all(self, files: Files, steps: Sequence[Step]) -> Merged:
        merged = Merged(files)
        steps = steps[::-1] if self._reverse else steps
        done = {id(file) for history in _histories(steps) for file in self._done(history, files)}
        for step in steps:
            self._one(merged, [file for file in step if id(file) not in done])
            if merged.conflicts:
                break
        return merged

    def learn_results(self, steps: Sequence[Step]) -> None:
        """What a step made of a known file is the base for undoing it, and for the next step."""
        for step in steps:
            known = self._scratch.sizes(file.old_id for file in step if file.old_id)
            bases = {
                file.old_path: (file.old_mode or FILE, file.old_id)
                for file in step
                if file.old_path and file.old_id and file.old_id in known
            }
            if usable := [file for file in step if not file.old_path or file.old_path in bases]:
                self._apply(bases, usable, reverse=False)

    def _done(self, history: Step, files: Files) -> Step:
        """The longest start of `history` whose result is exactly these files."""
        state: Expected = {}
        for file in reversed(history):
            state |= _side(file, new=self._reverse)
        length = 0
        for number, file in enumerate(history, 1):
            state |= _side(file, new=not self._reverse)
            if _holds(files, state):
                length = number
        return history[:length]

    def _one(self, merged: Merged, step: Step) -> None:
        start = merged.files
        step = [left for file in step if (left := self._past_rename(file, start))]
        drifted = [file for file in step if not _holds(start, _side(file, new=self._reverse))]
        merged.drifted |= any(file.old_id for file in drifted)
        bases = {file.path: file.new_id if self._reverse else file.old_id for file in drifted}
        known = self._scratch.sizes(filter(None, bases.values())) if drifted else {}
        # With no base to merge from, a hunk that only adds lines could be applied twice.
        there = {
            file.path
            for file in drifted
            if file.hunks
            and bases[file.path] not in known
            and self._apply(start, [file], not self._reverse, merging=False) is not None
        }
        if step := [file for file in step if file.path not in there]:
            result = self._apply(start, step, self._reverse)
            if result is None:
                merged.conflicts = sorted(self._conflicts(start, step))
            else:
                merged.files = result

    def _past_rename(self, file: FileDiff, files: Files) -> FileDiff | None:
        """What is left to do to a file that may have its new name already."""
        source, target = file.old_path, file.new_path
        if self._reverse:
            source, target = target, source
        if file.status != "renamed" or source in files or target not in files:
            return file
        is_more = file.body or file.old_mode != file.new_mode
        return replace(file, old_path=target, new_path=target) if is_more else None

    def _conflicts(self, files: Files, step: Step) -> set[bytes]:
        """Of a step that does not apply. Halving finds a few among many quickly."""
        found: set[bytes] = set()
        middle = len(step) // 2
        for half in (step[:middle], step[middle:]) if middle else ():
            if self._apply(files, half, self._reverse) is None:
                found |= self._conflicts(files, half)
        return found or {file.path for file in step}

    def _apply(
        self, files: Files, step: Step, reverse: bool, *, merging: bool = True
    ) -> Files | None:
        # With --3way, git would write over a file that has such a name.
        if any(_arrival(file, reverse) in files for file in step):
            return None
        how = ["apply", "--cached", "--whitespace=nowarn"]
        how += ["--3way"] * merging + ["--reverse"] * reverse
        paths = {path for file in step for path in file.paths}
        # Even with --cached, --3way can check a file out.
        with suppress(Refusal), TemporaryDirectory(dir=self._scratch.folder) as nowhere:
            self._scratch.fill("merge", {path: files.get(path) for path in paths})
            self._scratch.git(*how, data=patch.encode(step), index="merge", top=nowhere)
            untouched = {path: entry for path, entry in files.items() if path not in paths}
            return untouched | self._scratch.entries("merge")
        return None


def _arrival(file: FileDiff, reverse: bool) -> bytes | None:
    """The name that a new, renamed or copied file takes."""
    if file.status in ("added", "deleted", "renamed"):
        return file.old_path if reverse else file.new_path
    return file.new_path if file.status == "copied" and not reverse else None


def _histories(steps: Sequence[Step]) -> Iterable[Step]:
    """What happens to each file, in order, under all the names that it has."""
    same_as: dict[bytes, bytes] = {}

    def first_name(path: bytes) -> bytes:
        while path in same_as:
            path = same_as[path]
        return path

    files = [file for step in steps for file in step]
    for file in files:
        one, *other = {first_name(path) for path in file.paths}
        same_as |= dict.fromkeys(other, one)
    histories = defaultdict(list)
    for file in files:
        histories[first_name(file.path)].append(file)
    return histories.values()


def _side(file: FileDiff, *, new: bool) -> Expected:
    path, mode, id = (
        (file.new_path, file.new_mode, file.new_id)
        if new
        else (file.old_path, file.old_mode, file.old_id)
    )
    side: Expected = dict.fromkeys([file.path] if file.copied else file.paths)
    if path:
        changes_mode = file.old_mode != file.new_mode
        side[path] = mode if changes_mode else None, id or (_NO_SUCH_ID if file.body else None)
    return side


def _holds(files: Files, expected: Expected) -> bool:
    for path, wanted in expected.items():
        entry = files.get(path)
        if not (entry and wanted):
            if entry or wanted:
                return False
        elif wanted[0] not in (None, entry[0]) or not entry[1].startswith(wanted[1] or ""):
            return False
    return True
