"""Running git on a repository that a turn may have tampered with.

Hooks, filters, diff drivers and monitors all come from a repository's own folder or from
configuration. So files are read and compared from a *scratch* repository that has neither, and
only borrows the real one's objects.
"""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from relay.errors import Refusal

PATIENCE = 120  # a pipe in the place of .gitignore would make git wait for ever
OLDEST = 2, 32  # the first to merge a patch without a working tree
# For the few commands that need the real repository. Before 2.36, "false" would name a monitor.
UNHOOKED = ("-c", f"core.hooksPath={os.devnull}", "-c", "core.fsmonitor=")
_BORROWED = r"^core\.(excludesfile|filemode|symlinks|ignorecase|precomposeunicode|trustctime)$"
_AS_THEY_ARE = "* -text -filter -ident -working-tree-encoding !eol !diff !merge\n"
_KEPT_VARIABLES = ("GIT_CONFIG", "GIT_AUTHOR", "GIT_COMMITTER", "GIT_EXEC_PATH", "GIT_SSH")

Entry = tuple[str, str]  # a file's mode and the id of its content
Entries = Mapping[bytes, Entry | None]


class Repository(Struct, frozen=True):
    top: str
    git_dir: str
    common_dir: str  # differs from `git_dir` in a linked worktree
    object_format: str

    def git(
        self, *words: str | bytes, data: bytes = b"", env: Mapping[str, str] | None = None
    ) -> bytes:
        """With the user's own settings, but for hooks."""
        place = f"--git-dir={self.git_dir}", f"--work-tree={self.top}"
        return run(self.top, *UNHOOKED, *place, *words, data=data, env=env)

    def commit_id(self, revision: str = "HEAD") -> str | None:
        with suppress(Refusal):
            return text(self.git("rev-parse", "-q", "--verify", "--end-of-options", revision))
        return None

    def checked_out(self, path: bytes, id: str) -> bytes:
        """A stored file as a checkout would have it. This runs the user's filters, such as LFS."""
        return self.git("cat-file", "--filters", b"--path=" + path, id)


def find(folder: Path) -> Repository:
    asked = "--show-toplevel", "--git-dir", "--git-common-dir", "--show-object-format"
    said = text(run(folder, "rev-parse", *asked)).split("\n")
    if len(said) != len(asked):
        raise Refusal("git", f"The path of {folder} has a line break in it. Rename that folder.")
    top, git_dir, common_dir = (os.path.realpath(folder / path) for path in said[:3])
    return Repository(top, git_dir, common_dir, said[3])


def checkout_at(folder: Path) -> Repository:
    """The repository that a user stands in."""
    try:
        return find(folder)
    except Refusal as refusal:
        raise Refusal(
            "no_repository",
            f"{folder} is not in a git checkout that can be used. Change to the project's folder. "
            f"({refusal.message})",
        ) from None


def check_version(repository: Repository) -> None:
    """With an older git, every change would seem to conflict."""
    found = re.search(r"(\d+)\.(\d+)", text(repository.git("version")))
    if found and (int(found[1]), int(found[2])) < OLDEST:
        oldest = ".".join(map(str, OLDEST))
        raise Refusal(
            "git", f"This needs git {oldest} or later, and yours is {found[0]}. Update it."
        )


class Scratch:
    """A repository in `folder`, in which a file's content is its bytes, whatever the attributes."""

    def __init__(self, folder: Path, repository: Repository) -> None:
        self.folder = folder
        self.repository = repository

    def create(self) -> None:
        for name in "objects/info", "refs", "info":
            (self.folder / name).mkdir(0o700, parents=True)
        self._write("HEAD", "ref: refs/heads/none\n")
        self._write(
            "config",
            "[core]\nrepositoryformatversion = 1\ncompression = 0\nfsync = none\n"
            f"[extensions]\nobjectformat = {self.repository.object_format}\n",
        )
        self._write("info/attributes", _AS_THEY_ARE)
        self.borrow_objects(self.repository)
        with suppress(FileNotFoundError):
            shutil.copyfile(Path(self.repository.common_dir, "shallow"), self.folder / "shallow")

    def borrow_objects(self, repository: Repository) -> None:
        with open(self.folder / "objects/info/alternates", "ab") as file:
            file.write(os.fsencode(repository.common_dir) + b"/objects\n")

    def git(
        self, *words: str | bytes, data: bytes = b"", index: str = "index", top: str | None = None
    ) -> bytes:
        top = top or self.repository.top
        env = {
            "GIT_DIR": str(self.folder),
            "GIT_WORK_TREE": top,
            "GIT_INDEX_FILE": str(self.folder / index),
            "GIT_CONFIG_GLOBAL": os.devnull,
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_CONFIG_COUNT": "0",
            "GIT_CONFIG_PARAMETERS": "",
            "GIT_LITERAL_PATHSPECS": "1",
        }
        return run(top, *words, data=data, env=env)

    def read_files(
        self, paths: Iterable[bytes], index: str, settings: Iterable[str] = ()
    ) -> dict[bytes, Entry]:
        """Store these files of the working tree. `index` remembers which need no second look."""
        wanted = set(paths)
        if not wanted:
            return {}
        add = "update-index", "--add", "--remove", "--replace", "-z", "--stdin"
        self.git(*settings, *add, data=b"\0".join([*sorted(wanted), b""]), index=index)
        return {path: entry for path, entry in self.entries(index).items() if path in wanted}

    def entries(self, index: str) -> dict[bytes, Entry]:
        return listed(self.git("ls-files", "--stage", "-z", index=index), id_at=1)

    def fill(self, index: str, entries: Entries) -> None:
        """Make `index` hold these files alone."""
        (self.folder / index).unlink(missing_ok=True)
        self.git("update-index", "-z", "--index-info", data=index_info(entries), index=index)

    def tree(self, entries: Entries) -> str:
        self.fill("tree", entries)
        return text(self.git("write-tree", index="tree"))

    def diff(self, old: Entries, new: Entries) -> bytes:
        how = "-c", "core.compression=6", "diff-tree", "-r", "-M", "--binary", "--full-index"
        return self.git(*how, self.tree(old), self.tree(new))

    def store(self, content: bytes) -> str:
        return text(self.git("hash-object", "-w", "--no-filters", "--stdin", data=content))

    def contents(self, ids: Iterable[str]) -> dict[str, bytes]:
        """Of those that are known."""
        said = self.git("cat-file", "--batch", data="".join(f"{id}\n" for id in ids).encode())
        found, at = {}, 0
        while at < len(said):
            end = said.index(b"\n", at)
            id, *facts = said[at:end].decode().split()
            at = end + 1
            if len(facts) == 2:
                found[id] = said[at : at + int(facts[1])]
                at += int(facts[1]) + 1
        return found

    def sizes(self, ids: Iterable[str]) -> dict[str, int]:
        """Of those that are known."""
        asked = "".join(f"{id}\n" for id in ids).encode()
        rows = map(str.split, text(self.git("cat-file", "--batch-check", data=asked)).splitlines())
        return {row[0]: int(row[2]) for row in rows if len(row) == 3}

    def checked_out(self, path: bytes, id: str) -> bytes:
        """With git's built-in conversions, such as line ends. No filter is defined here."""
        self._write("info/attributes", "")
        try:
            return self.git("cat-file", "--filters", b"--path=" + path, id)
        finally:
            self._write("info/attributes", _AS_THEY_ARE)

    def _write(self, name: str, content: str) -> None:
        (self.folder / name).write_text(content)


def borrowed_settings(of: Repository | Path) -> list[str]:
    """As options: those of the user's settings that say what counts as changed, and run nothing."""
    asked = "config", "-z", "--get-regexp", _BORROWED
    try:
        said = of.git(*asked) if isinstance(of, Repository) else run(of, *asked)
    except Refusal:  # none is set
        return []
    # The repository's own come last, and overrule the user's.
    last = {one.partition(b"\n")[0]: os.fsdecode(one).replace("\n", "=", 1) for one in split(said)}
    return [word for setting in last.values() for word in ("-c", setting)]


def run(
    folder: str | Path,
    *words: str | bytes,
    data: bytes = b"",
    env: Mapping[str, str] | None = None,
    checks_out: bool = False,
    stdin: int | None = None,
) -> bytes:
    """Only a command that `checks_out` may fetch what it lacks, and take as long as it needs."""
    # Inside a hook or a rebase, git's variables would point it at another repository.
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("GIT_") or name.startswith(_KEPT_VARIABLES)
    }
    inherited["PATH"] = _path_outside(folder)
    if not checks_out:  # to fetch, git would run a program that the repository's settings name
        inherited["GIT_ALLOW_PROTOCOL"] = ""
    try:
        done = subprocess.run(
            ["git", "-C", folder, *words],
            input=data if stdin is None else None,
            stdin=stdin,
            capture_output=True,
            env={**inherited, "GIT_TERMINAL_PROMPT": "0", **(env or {})},
            timeout=None if checks_out else PATIENCE,
            start_new_session=True,  # Ctrl+C drains a runner, and must not cut git short
        )
    except OSError as error:
        raise Refusal("git", f"Cannot run git: {error.strerror}. Install it.") from None
    except subprocess.TimeoutExpired:
        raise Refusal("git", f"git did not end within {PATIENCE} seconds.") from None
    if done.returncode:
        raise Refusal("git", f"git says: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout


def text(said: bytes) -> str:
    return os.fsdecode(said).rstrip("\n")


def split(said: bytes) -> list[bytes]:
    return said.split(b"\0")[:-1]


def listed(said: bytes, *, id_at: int) -> dict[bytes, Entry]:
    """From the output of `ls-files --stage -z` or `ls-tree -z`."""
    rows = (row.split(b"\t", 1) for row in split(said))
    return {path: (facts[:6].decode(), facts.split()[id_at].decode()) for facts, path in rows}


def index_info(entries: Entries) -> bytes:
    return b"".join(
        b"%s\t%s\0" % (" ".join(entry).encode(), path) for path, entry in entries.items() if entry
    )


def _path_outside(folder: str | Path) -> str:
    """A project's own bin folder may hold a `git` that a turn wrote."""
    entries = [os.path.normpath(entry) for entry in os.get_exec_path() if os.path.isabs(entry)]
    for place in Path(folder), *Path(folder).parents:
        is_project = place == Path(folder) or os.path.lexists(f"{place}/.git")
        if is_project and not Path.home().is_relative_to(place):
            entries = [entry for entry in entries if not f"{entry}/".startswith(f"{place}/")]
    return os.pathsep.join(entries)
