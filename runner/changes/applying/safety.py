"""What a patch from another machine may not do to a checkout."""

import os
import re
from collections.abc import Iterable

from relay import limits
from relay.errors import Refusal
from runner.changes.git import Repository
from runner.changes.patch import EXECUTABLE, FILE, LINK, SUBMODULE, FileDiff, visible

MOST_WRITTEN = 10 * limits.ATTACHMENT
LONGEST_NAME, LONGEST_PATH = 255, 4000
# macOS passes over these characters in a name, and Windows over a dot or a space at its end.
_UNSEEN = re.compile("[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]")
_GIT_FOLDER = re.compile(r"(\.git|git~1)[. ]*([:\\].*)?", re.IGNORECASE | re.DOTALL)


def check_files(files: Iterable[FileDiff], repository: Repository) -> None:
    for file in files:
        for path in file.paths:
            check_path(path, repository)
        modes = {file.old_mode, file.new_mode}
        if SUBMODULE in modes:
            raise unsafe(file.path, "is a submodule")
        if modes - {None, FILE, EXECUTABLE, LINK}:
            raise unsafe(file.path, "has a mode that git does not give to files")


def check_path(path: bytes, repository: Repository) -> None:
    names = path.split(b"/")
    if b"\0" in path or {b"", b".", b".."}.intersection(names):
        raise unsafe(path, "is not a plain path inside the repository")
    if len(path) > LONGEST_PATH or max(map(len, names)) > LONGEST_NAME:
        raise unsafe(path[:80], "begins a name that is too long for a file")
    if _enters_git(os.path.join(os.fsencode(repository.top), path), repository):
        raise unsafe(path, "is inside git's own folder")


def check_size(written: int) -> None:
    if written > MOST_WRITTEN:
        raise Refusal(
            "too_large",
            f"Nothing was changed: it would unpack to over {MOST_WRITTEN // limits.MIB} MiB. "
            "Ask for the large files another way.",
        )


def check_link(path: bytes, target: bytes, repository: Repository) -> None:
    """A `..` after a name could climb out through another link, so it may only lead."""
    top = os.fsencode(repository.top)
    names = [name for name in target.split(b"/") if name not in (b"", b".")]
    climbs = names.count(b"..")
    if (
        not target
        or b"\0" in target
        or target.startswith(b"/")
        or b".." in names[climbs:]
        or climbs > path.count(b"/")
        or os.path.commonpath([top, real := _resolved(top, path, target)]) != top
    ):
        raise unsafe(path, f"is a link to {visible(target)}, which may lead out of the repository")
    if _enters_git(real, repository):
        raise unsafe(path, "is a link into git's own folder")


def unsafe(path: bytes, why: str) -> Refusal:
    return Refusal(
        "unsafe_patch",
        f"Nothing was changed: {visible(path)} {why}. Read the change, and ask for one without it.",
    )


def _resolved(top: bytes, path: bytes, target: bytes) -> bytes:
    return os.path.realpath(os.path.join(top, os.path.dirname(path), target))


def _enters_git(full: bytes, repository: Repository) -> bool:
    path = os.fsdecode(full)
    names = _UNSEEN.sub("", path.removeprefix(repository.top)).split("/")
    folders = repository.git_dir + "/", repository.common_dir + "/"
    inner = tuple(folder for folder in folders if folder.startswith(repository.top + "/"))
    return f"{path}/".startswith(inner) or any(map(_GIT_FOLDER.fullmatch, names))
