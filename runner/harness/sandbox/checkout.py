"""Where a workspace's repository lies, and which parts of it a commit has to write."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

# Some hosts put the user's name alone in the address that they offer. A long one may be a token.
CREDENTIAL = re.compile(r"(?i)https?://([^/\s]*:[^/\s]*|[^/\s]{20,})@|extraheader|password")
WORKTREE_SETTING = re.compile(r"^\s*worktree\s*=\s*(.+)$", re.MULTILINE)


class Checkout(Struct, frozen=True):
    top: Path
    own: Path  # holds its HEAD and index
    common: Path  # holds the objects and refs; the same, but for a linked worktree

    @property
    def is_linked(self) -> bool:
        return self.own != self.common

    def writable(self) -> list[Path]:
        if not self.is_linked:
            return [self.own]
        shared = (self.common / name for name in ("objects", "refs", "reftable", "logs", "lfs"))
        return [self.own, *filter(_is_real, shared)]

    def protected(self) -> list[Path]:
        """What git would later obey or run, outside any sandbox."""
        if self.is_linked:
            paths = [self.own / name for name in ("commondir", "gitdir")]
            paths += filter(_is_real, [self.common / "logs/HEAD"])  # it tells who moved a branch
        else:
            paths = [self.own / name for name in ("config", "hooks", "worktrees")]
        for module in submodule_folders(self.own):
            paths += filter(_is_real, (module / "config", module / "hooks"))
        return list(dict.fromkeys([*paths, *self.inert_files()]))

    def inert_files(self) -> dict[Path, bytes]:
        """git would take settings or objects from wherever these say. Thus they say nothing."""
        files = {self.own / "config.worktree": b"", self.common / "objects/info/alternates": b""}
        return files if self.is_linked else files | {self.own / "commondir": b".\n"}


def at(top: Path) -> Checkout | None:
    """A turn might have written a `.git` file, so the repository has to point back."""
    entry = top / ".git"
    with suppress(OSError, ValueError):
        if os.path.isfile(entry / "HEAD"):
            return Checkout(top, entry, entry)
        own = (top / entry.read_text().removeprefix("gitdir:").strip()).resolve()
        if own.is_relative_to(top):
            return None
        if own.parent.name == "worktrees":
            back = (own / (own / "gitdir").read_text().strip()).resolve()
            return Checkout(top, own, own.parent.parent) if back == entry else None
        if files_of(own) == top:  # a submodule
            return Checkout(top, own, own)
    return None


def files_of(submodule: Path) -> Path | None:
    """Where a submodule's git folder says that its files are."""
    with suppress(OSError, ValueError):
        if setting := WORKTREE_SETTING.search((submodule / "config").read_text()):
            return (submodule / setting[1].strip().strip('"')).resolve()
    return None


def around(workspace: Path, home: Path) -> Checkout | None:
    """The checkout that the workspace is in. One of dotfiles would be the whole home folder."""
    for folder in workspace, *workspace.parents:
        if folder != workspace and home.is_relative_to(folder):
            break
        if found := at(folder):
            return found if folder == workspace or found.own.stat().st_uid == os.getuid() else None
    return None


def submodule_folders(git_folder: Path) -> Iterator[Path]:
    for folder, subfolders, files in os.walk(git_folder / "modules"):
        if "HEAD" in files:
            subfolders.clear()
            yield Path(folder)
            yield from submodule_folders(Path(folder))


def holds_credentials(config: Path) -> bool:
    with suppress(OSError):
        return config.is_file() and bool(CREDENTIAL.search(config.read_text(errors="replace")))
    return False


def _is_real(path: Path) -> bool:
    return os.path.exists(path) and os.path.realpath(path) == str(path)
