"""The record of files that are being swapped, by which an apply undoes one that was killed."""

import fcntl
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from relay.errors import Refusal
from runner import files
from runner.changes.applying import safety
from runner.changes.git import Repository
from runner.changes.patch import folders_of, visible

VERSION = 1
_ASIDE = re.compile(rb"\.party-apply-[0-9a-f]{8}")

Stamp = tuple[int, int, int]  # stays the same through a rename, and not through an edit


class _Record(Struct):
    version: int
    aside: bytes
    paths: list[tuple[bytes, Stamp | None]]  # each with its new file's stamp


def new_aside(repository: Repository) -> bytes:
    """For the new files before their turn, and the old ones after it. It is on the same disk."""
    return os.path.join(
        os.fsencode(repository.top), b".party-apply-" + os.urandom(4).hex().encode()
    )


def old_file(aside: bytes, number: int) -> bytes:
    return os.path.join(aside, b"old-%d" % number)


@contextmanager
def alone(repository: Repository) -> Iterator[None]:
    """While this is held, any record is that of a process that has died."""
    handle = os.open(repository.git_dir, os.O_RDONLY)
    try:
        with suppress(OSError):  # a network disk may lock no folder
            fcntl.flock(handle, fcntl.LOCK_EX)
        yield
    finally:
        os.close(handle)


def note(
    repository: Repository, aside: bytes, paths: list[bytes], drafts: Mapping[bytes, bytes]
) -> None:
    """With no `paths`, there is nothing to undo but `aside` itself."""
    stamped = [(path, _stamp(drafts[path]) if path in drafts else None) for path in paths]
    record = _Record(VERSION, os.path.basename(aside), stamped)
    files.replace(_record(repository), msgspec.json.encode(record))


def clear(repository: Repository, aside: bytes) -> None:
    shutil.rmtree(aside, ignore_errors=True)
    _record(repository).unlink(missing_ok=True)


def abandon(repository: Repository, aside: bytes) -> None:
    """An old file that could not be put back stays, for the next apply to try."""
    if not (os.path.isdir(aside) and any(name.startswith(b"old-") for name in os.listdir(aside))):
        clear(repository, aside)


def undo(repository: Repository) -> bool:
    """Whether there was any to undo. A file that has been edited since is left as it is."""
    with alone(repository):
        try:
            record = msgspec.json.decode(_record(repository).read_bytes(), type=_Record)
        except (OSError, ValueError):
            return False
        files.check_format(_record(repository), record.version, VERSION)
        aside = os.path.join(os.fsencode(repository.top), record.aside)
        # A turn may have written the record.
        if not _ASIDE.fullmatch(record.aside) or os.path.islink(aside):
            return False
        for path, _ in record.paths:
            safety.check_path(path, repository)
        if edited := _put_back(os.fsencode(repository.top), aside, record):
            _record(repository).unlink()
            kept = ", ".join(f"{visible(path)} as {visible(old)}" for path, old in edited[:10])
            raise Refusal(
                "conflict",
                "An earlier apply was cut short. It is undone now, but for the files that have "
                f"been edited since. What they held before it is kept: {kept}. Take what you "
                "need, delete that folder, and apply again.",
            )
        clear(repository, aside)
        return bool(record.paths)


def _put_back(top: bytes, aside: bytes, record: _Record) -> list[tuple[bytes, bytes]]:
    """Returns the paths that are taken, each with its old file. Safe to repeat."""
    for path, stamp in record.paths:
        if stamp and _is_direct(full := os.path.join(top, path)) and _stamp(full) == stamp:
            os.unlink(full)
    for folder in sorted({up for path, _ in record.paths for up in folders_of(path)}, reverse=True):
        with suppress(OSError):
            if _is_direct(full := os.path.join(top, folder)) and not os.path.samefile(full, "."):
                os.rmdir(full)
    taken = []
    for number, (path, _) in enumerate(record.paths):
        old, full = old_file(aside, number), os.path.join(top, path)
        with suppress(OSError):
            if os.path.lexists(old) and _is_direct(full) and not os.path.lexists(full):
                os.makedirs(os.path.dirname(full), exist_ok=True)
                os.rename(old, full)
        if os.path.lexists(old):
            taken.append((path, old))
    return taken


def _is_direct(full: bytes) -> bool:
    return os.path.realpath(os.path.dirname(full)) == os.path.dirname(full)


def _stamp(path: bytes) -> Stamp | None:
    try:
        facts = os.lstat(path)
    except OSError:
        return None
    return facts.st_ino, facts.st_mtime_ns, facts.st_size


def _record(repository: Repository) -> Path:
    return Path(repository.git_dir, "party-apply.json")
