"""What others' turns do not see of a workspace: what git ignores, and uncommitted secrets.

Secrets have all kinds of names, but people do keep them out of git.
"""

import os
import stat
import subprocess
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from runner import files
from runner.harness.base import BadConfig
from runner.harness.sandbox import checkout, records, repositories
from runner.harness.sandbox.checkout import Checkout
from runner.harness.sandbox.hiding.layout import is_dependency, nested_checkouts
from runner.harness.sandbox.repositories import with_submodules
from runner.harness.sandbox.secrets import is_secret, is_template
from runner.harness.sandbox.toolchains import outermost, within

FORMAT = "hidden-1"
# On Linux each hidden path is a mount, made anew for every command.
MOST_PATHS = 400
# For a writing turn so is each folder above one, or it could be renamed. In codex that is five.
MOST_FOLDERS = 40
SESSIONS_KEPT = 100
# Made from the files beside them, and often by the thousand.
COMPILED = (
    *("__pycache__", ".pyc", ".egg-info", ".o", ".lo", ".obj", ".a", ".so", ".dylib", ".class"),
    *(".d.ts", ".js.map", ".tsbuildinfo", ".DS_Store"),
)
NOTES = {"CLAUDE.md", "AGENTS.md"}
AGENTS_FOLDERS = {".claude", ".codex"}
NEEDED_IN_THOSE = {"hooks", "rules"}
# A build has to write these. A bundler may have put keys in them, so readers go without.
FOR_WRITERS = {
    *("build", "_build", ".build", "dist", "out", "target", "obj", "coverage", ".coverage"),
    *(".next", ".nuxt", ".svelte-kit", ".turbo", ".gradle", ".dart_tool", ".pytest_cache"),
    *(".mypy_cache", ".ruff_cache", ".hypothesis", ".eslintcache", ".husky", "party-files"),
    "CLAUDE.local.md",
}
PLACEHOLDERS = {".gitkeep", ".keep", ".gitignore", "README", "README.md"}
IGNORED = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")


class Unshared:
    """Keeps a list of what it hid from writing turns, since those can edit `.gitignore`.

    The list is on disk, so that it holds after a restart and for the folder's other agents.
    """

    def __init__(self, home: Path, party_home: Path) -> None:
        self._home = home
        self._party_home = party_home
        self._from_writer: dict[Path, set[Path]] = {}  # by workspace, which has one at a time
        self._made: dict[str, dict[Path, int]] = {}  # by session, each with its stamp

    def to_hide(
        self,
        workspace: Path,
        env: Mapping[str, str],
        *,
        writes: bool,
        allowed: Sequence[Path] = (),
        session: str | None = None,
    ) -> Sequence[Path]:
        """`allowed` are folders that the owner has opened. It blocks."""
        checkouts, found = self._ignored_in(workspace, env, writes=writes)
        made = self._made.get(session or "", {})
        its_own = {path for path, stamp in made.items() if _stamp(path) == stamp}
        found -= its_own
        kept = records.file(self._party_home, FORMAT, workspace)
        before = _read_list(kept, workspace)
        doubtful = before - found - its_own
        if writes:  # a read-only turn has every secret name hidden, by pattern
            doubtful |= set(_named_as_secrets(workspace, skipping=found))
        found |= doubtful - _committed(doubtful, checkouts, env)
        opened = [folder for folder in allowed if workspace in folder.parents]
        hidden = outermost(p for p in found if _has_content(p) and not within(p, opened))
        if len(hidden) > MOST_PATHS:
            hidden = _by_folder(hidden, workspace)
        if writes:
            above = {up for path in hidden for up in path.parents if workspace in up.parents}
            if len(above) > MOST_FOLDERS:
                raise BadConfig(
                    f"Ignored or secret files lie in {len(above)} folders of {workspace}, and from "
                    f"a writing turn they can be hidden in {MOST_FOLDERS}. Serve with --worktree."
                )
            self._from_writer[workspace] = set(hidden)
            if set(hidden) != before:
                names = (f"{path.relative_to(workspace)}\0" for path in hidden)
                files.replace(kept, os.fsencode("".join(names)))
        return hidden

    def note_made(self, workspace: Path, session: str, env: Mapping[str, str]) -> None:
        """What a writing turn could read at its end, its session may read until that changes."""
        hidden = self._from_writer[workspace]
        self._made.pop(session, None)
        with suppress(BadConfig):
            _, now = self._ignored_in(workspace, env, writes=True)
            above = {up for path in hidden for up in path.parents}
            new = (path for path in now - above if hidden.isdisjoint([path, *path.parents]))
            self._made[session] = {path: _stamp(path) for path in new}
        for oldest in list(self._made)[:-SESSIONS_KEPT]:
            self._made.pop(oldest, None)

    def _ignored_in(
        self, workspace: Path, env: Mapping[str, str], *, writes: bool
    ) -> tuple[list[Path], set[Path]]:
        """The top of each checkout with files in the workspace, and what they keep private."""
        tops: list[Path] = []
        found: set[Path] = set()

        def add(more: Iterable[Path]) -> None:
            for top in sorted(set(more).difference(tops)):  # the outer ones first
                is_related = top.is_relative_to(workspace) or top in workspace.parents
                is_shown = found.isdisjoint([top, *top.parents])
                if is_related and is_shown and os.path.exists(top / ".git"):
                    tops.append(top)
                    found.update(_unneeded(_ignored(top, workspace, env), writes=writes))

        add(one.top for one in with_submodules([checkout.around(workspace, self._home)]))
        if os.path.isfile(pointer := workspace / ".git") and _has_content(pointer):
            add([workspace])  # its repository need not point back
        add(one.top for one in with_submodules(nested_checkouts(workspace, skipping=found)))
        return tops, found


def stray_copies(hidden: Sequence[Path], found: Checkout, env: Mapping[str, str]) -> list[Path]:
    """What git has kept of a hidden file that was once added by mistake, and never committed."""
    ids = (repositories.blob_id(path, kind) for path in hidden for kind in ("sha1", "sha256"))
    loose = {id: found.common / "objects" / id[:2] / id[2:] for id in ids if id}
    if loose := {id: file for id, file in loose.items() if os.path.exists(file)}:
        for entry in _git(found.top, env, "ls-files", "-z", "--stage"):
            loose.pop(entry.split()[1], None)  # an untouched copy of a template, say
    return list(loose.values())


def _read_list(file: Path, workspace: Path) -> set[Path]:
    try:
        return {workspace / name for name in os.fsdecode(file.read_bytes()).split("\0")[:-1]}
    except FileNotFoundError:
        return set()


def _git(top: Path, env: Mapping[str, str], *words: str) -> list[str]:
    try:
        listed = repositories.git(top / ".git", env, "--literal-pathspecs", *words, top=top)
    except (OSError, subprocess.SubprocessError):
        raise BadConfig(
            f"git cannot list the files in {top}, so those that it ignores cannot be hidden. "
            "Run `git status` there, mend what it reports, then retry."
        ) from None
    return os.fsdecode(listed).split("\0")[:-1]


def _ignored(top: Path, workspace: Path, env: Mapping[str, str]) -> list[Path]:
    # To be told of a folder inside an ignored one, git must be asked about the outer one.
    part = workspace.relative_to(top).parts[:1] if top in workspace.parents else ()
    listed = {top / name for name in _git(top, env, *IGNORED, "--", *part)}
    # git also names a folder that merely holds nothing else.
    listed -= {path.parent for path in listed}
    return [path for path in listed if workspace in path.parents]


def _unneeded(ignored: Iterable[Path], *, writes: bool) -> Iterator[Path]:
    for path in ignored:
        name, folder = path.name, path.parent.name
        if name in AGENTS_FOLDERS and os.path.isdir(path) and not os.path.islink(path):
            yield from _unneeded(path.glob("*"), writes=writes)
        elif not (
            name in NOTES
            or name.endswith(COMPILED)
            or is_dependency(path)
            or (folder in ("vendor", ".yarn") and os.path.isdir(path))
            or (folder in AGENTS_FOLDERS and name in NEEDED_IN_THOSE)
            or (writes and not FOR_WRITERS.isdisjoint((name, folder)))
        ):
            yield path


def _named_as_secrets(workspace: Path, skipping: set[Path]) -> Iterator[Path]:
    """But for those of dependencies, such as a bundle of certificates."""
    for folder, folders, names in os.walk(workspace):
        here = Path(folder)
        folders[:] = (
            name
            for name in folders
            if not (name == ".git" or here / name in skipping or is_dependency(here / name))
        )
        in_secret_folder = is_secret(str(here.relative_to(workspace)))
        for name in names:
            if (in_secret_folder or is_secret(name)) and not is_template(name):
                yield here / name


def _committed(paths: set[Path], checkouts: list[Path], env: Mapping[str, str]) -> set[Path]:
    """Those that git's objects hold just as they are, so that to hide them would only break git."""
    staged = {}
    for top in (one for one in checkouts if any(one in path.parents for path in paths)):
        for entry in _git(top, env, "ls-files", "-z", "--stage"):
            facts, _, name = entry.partition("\t")
            staged[f"{top}/{name}"] = facts.split()[1]

    def is_in_git(path: Path) -> bool:
        if id := staged.get(str(path)):
            return repositories.is_blob(path, id)
        with suppress(OSError):  # also for a file
            return all(map(is_in_git, filter(_has_content, path.iterdir())))
        return False

    return set(filter(is_in_git, paths))


def _stamp(path: Path) -> int:
    """Changes with the file, or with anything in the folder."""
    facts = []
    inside = () if os.path.islink(path) else os.walk(path)
    for one in path, *(Path(folder, n) for folder, ds, fs in inside for n in ds + fs):
        with suppress(OSError):
            status = one.lstat()
            facts.append((one, status.st_ctime_ns, status.st_size))
    return hash(frozenset(facts))


def _has_content(path: Path) -> bool:
    """A link has none: what it leads to is hidden or not in its own right."""
    with suppress(OSError):
        status = path.lstat()
        if stat.S_ISDIR(status.st_mode):
            with os.scandir(path) as entries:
                return any(entries)
        return stat.S_ISREG(status.st_mode) and status.st_size > 0
    return False


def _by_folder(hidden: Sequence[Path], workspace: Path) -> tuple[Path, ...]:
    """A folder such as `logs`, with no more in git than a `.gitkeep`, is hidden as one."""
    inside: dict[Path, set[str]] = {}
    for path in hidden:
        inside.setdefault(path.parent, set()).add(path.name)
    whole = [
        folder
        for folder, names in inside.items()
        if folder != workspace
        and not any(_has_content(folder / n) for n in {*os.listdir(folder)} - names - PLACEHOLDERS)
    ]
    if len(hidden := outermost([*hidden, *whole])) > MOST_PATHS:
        fullest = max(inside.keys() - whole or inside, key=lambda folder: len(inside[folder]))
        raise BadConfig(
            f"{len(hidden)} ignored or secret files would have to be hidden from this request, and "
            f"the limit is {MOST_PATHS}. {fullest} has the most. Move them into a folder that git "
            "ignores as a whole, then retry."
        )
    return hidden
