"""The user's working tree as the target of a change: every file is written, or none."""

import os
import signal
import stat
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from relay.errors import Refusal
from runner.changes import git, spelling
from runner.changes.applying import safety, unfinished
from runner.changes.applying.merge import Files
from runner.changes.git import Scratch
from runner.changes.patch import EXECUTABLE, LINK, SUBMODULE, folders_of, visible

_FILE_KINDS = stat.S_IFREG, stat.S_IFLNK


class Checkout:
    def __init__(self, scratch: Scratch) -> None:
        self._scratch = scratch
        self._top = os.fsencode(scratch.repository.top)

    def check_submodules(self, folders: Iterable[bytes]) -> None:
        """One that is not checked out is an empty folder, in which git would see no new file."""
        if not (empty := sorted(filter(self._is_empty_folder, folders))):
            return
        asked = "--literal-pathspecs", "ls-files", "--stage", "-z", "--"
        said = self._scratch.repository.git(*asked, *empty)
        for path, (mode, _) in git.listed(said, id_at=1).items():
            if mode == SUBMODULE and path in empty:
                raise Refusal(
                    "submodule",
                    f"Nothing was changed: it edits the submodule {visible(path)}, which is not "
                    "checked out here. Run `git submodule init` and `git submodule update`, "
                    "and apply it again.",
                )

    def read(self, paths: Iterable[bytes]) -> Files:
        """Those that are files or links, and are not reached through a link."""
        paths = set(paths)
        there = [
            path
            for path in paths - spelling.aliases(self._top, paths).keys()
            if not self._file_above(path) and stat.S_IFMT(self._mode(path)) in _FILE_KINDS
        ]
        return self._scratch.read_files(there, "checkout")

    def in_the_way(self, old: Files, new: Files) -> list[bytes]:
        """What lies where a new file or its folder must go, and is no part of the change."""
        leaving, found = old.keys() - new.keys(), set()
        arriving = new.keys() - old.keys()
        aliases = spelling.aliases(self._top, leaving | arriving)
        for path in arriving:
            if above := self._file_above(path):
                if above not in leaving and stat.S_ISLNK(self._mode(above)):
                    raise safety.unsafe(path, f"lies behind the link {visible(above)}")
                found |= {above} - leaving
            elif self._mode(path) and not self._empties(aliases.get(path, path), leaving):
                found.add(path)
        return sorted(found)

    def ignored(self, paths: set[bytes]) -> list[bytes]:
        """What git ignores, and lies where these files or their folders would go."""
        there = {self._file_above(path) or path for path in paths}
        if not (there := set(filter(self._mode, there))):
            return []
        asked = "ls-files", "--others", "--ignored", "--exclude-standard", "--directory", "-z"
        said = self._scratch.repository.git(*asked)
        ignored = {name.rstrip(b"/") for name in said.split(b"\0") if name}
        return sorted(path for path in there if ignored & {path, *folders_of(path)})

    def write(self, old: Files, new: Files) -> None:
        with unfinished.alone(self._scratch.repository):
            self._write(old, new)

    def _write(self, old: Files, new: Files) -> None:
        changed = {path for path in old.keys() | new.keys() if old.get(path) != new.get(path)}
        now = self.read(changed)
        stale = [path for path in changed if now.get(path) != old.get(path)]
        if stale := stale or self.in_the_way(old, new):
            raise Refusal(
                "conflict", f"Nothing was changed: {visible(stale[0])} was just edited. Try again."
            )
        contents = self._scratch.contents({new[path][1] for path in changed if path in new})
        repository = self._scratch.repository
        aside = unfinished.new_aside(repository)
        try:
            with _uninterrupted():
                with ExitStack() as undo:
                    self._swap(sorted(changed), old, new, contents, aside, undo)
                    unfinished.note(repository, aside, [], {})
                    undo.pop_all()
                unfinished.clear(repository, aside)
        except OSError as error:
            name = visible(os.fsencode(error.filename2 or error.filename or "the files"))
            raise Refusal(
                "file", f"Nothing was changed: cannot write {name} ({error.strerror}). Fix that."
            ) from None

    def _swap(
        self,
        paths: list[bytes],
        old: Files,
        new: Files,
        contents: dict[str, bytes],
        aside: bytes,
        undo: ExitStack,
    ) -> None:
        """All that can fill a disk comes first. After that there are only renames."""
        repository = self._scratch.repository
        unfinished.note(repository, aside, [], {})
        undo.callback(unfinished.abandon, repository, aside)
        os.mkdir(aside, 0o700)
        drafts = {}
        for number, path in enumerate(paths):
            if path in new:
                mode, id = new[path]
                drafts[path] = draft = os.path.join(aside, b"new-%d" % number)
                _create(draft, mode, contents[id], like=self._mode(path) if path in old else 0)
        unfinished.note(repository, aside, paths, drafts)
        for number, path in enumerate(paths):
            if path in old:
                _move(self._full(path), unfinished.old_file(aside, number), undo)
        needed = {folder for path in drafts for folder in folders_of(path)}
        emptied = {folder for path in paths for folder in folders_of(path)} - needed
        for folder in sorted(emptied, reverse=True):
            # The user may stand in it.
            with suppress(OSError):
                if folder in drafts or not os.path.samefile(self._full(folder), "."):
                    mode_was = stat.S_IMODE(self._mode(folder))
                    os.rmdir(self._full(folder))
                    undo.callback(os.mkdir, self._full(folder), mode_was)
        for folder in sorted(needed):
            if not stat.S_ISDIR(self._mode(folder)):
                os.mkdir(self._full(folder))
                undo.callback(os.rmdir, self._full(folder))
        for path, draft in drafts.items():
            if stat.S_ISDIR(self._mode(path)):
                os.rmdir(self._full(path))
                undo.callback(os.mkdir, self._full(path))
            if self._mode(path) or self._file_above(path):
                raise FileExistsError(
                    0, "this disk takes two of its names for one", self._full(path)
                )
            _move(draft, self._full(path), undo)

    def _full(self, path: bytes) -> bytes:
        return os.path.join(self._top, path)

    def _mode(self, path: bytes) -> int:
        try:
            return os.lstat(self._full(path)).st_mode
        except OSError:
            return 0

    def _is_empty_folder(self, path: bytes) -> bool:
        with suppress(OSError), os.scandir(self._full(path)) as inside:
            return not any(inside)
        return False

    def _file_above(self, path: bytes) -> bytes | None:
        modes = ((folder, self._mode(folder)) for folder in folders_of(path))
        return next((folder for folder, mode in modes if mode and not stat.S_ISDIR(mode)), None)

    def _empties(self, path: bytes, leaving: set[bytes]) -> bool:
        if not stat.S_ISDIR(self._mode(path)):
            return path in leaving
        inside = (os.path.join(path, name) for name in os.listdir(self._full(path)))
        return all(self._empties(one, leaving) for one in inside)


def _create(path: bytes, mode: str, content: bytes, like: int) -> None:
    """`like` is the mode of the file that it replaces: a private file stays private."""
    if mode == LINK:
        os.symlink(content, path)
        return
    wanted = 0o777 if mode == EXECUTABLE else 0o666
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, wanted), "wb") as file:
        file.write(content)
        if stat.S_ISREG(like):
            plain = like & 0o666
            runs = like & 0o111 if like & 0o100 else (plain & 0o444) >> 2
            os.fchmod(file.fileno(), plain | runs if mode == EXECUTABLE else plain)


def _move(source: bytes, target: bytes, undo: ExitStack) -> None:
    os.rename(source, target)
    undo.callback(os.rename, target, source)


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Ctrl+C, or a closed terminal, waits until the tree is whole."""
    before = signal.pthread_sigmask(
        signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}
    )
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
