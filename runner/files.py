"""This machine's files: kept private, written whole, and locked between commands."""

from __future__ import annotations

import fcntl
import os
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO, TypeVar

import msgspec

from relay.errors import Refusal

Form = TypeVar("Form")


def replace(path: Path, data: bytes) -> None:
    """Write a whole file that only the user can read."""
    try:
        write_whole(path, data, open_private)
    except OSError as error:
        raise unusable(path, error) from None


def write_whole(path: Path, data: bytes, create: Callable[[Path], BinaryIO]) -> None:
    """Readers, and a crash, find the old content or the new."""
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    try:
        with create(draft) as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, path)
    except OSError:
        draft.unlink(missing_ok=True)
        raise
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def lock(path: Path) -> BinaryIO:
    """Wait for the lock, and hold it until the returned file is closed."""
    file = open_private(path)
    fcntl.flock(file, fcntl.LOCK_EX)
    return file


def try_lock(file: BinaryIO) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def open_private(path: Path) -> BinaryIO:
    """For appending; made with mode 0600 in a folder with mode 0700."""
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        return open(path, "ab", opener=lambda name, flags: os.open(name, flags, 0o600))
    except OSError as error:
        raise unusable(path, error) from None


def load(path: Path, form: type[Form], known: int, if_damaged: str) -> Form:
    """A JSON file with a `version`. One that is not there is `form`'s defaults."""
    try:
        document = msgspec.json.decode(path.read_text("utf-8-sig"))
        version = document.get("version") if isinstance(document, dict) else None
        if isinstance(version, int):  # first, since a later format may not fit the form
            check_format(path, version, known)
        return msgspec.convert(document, form)
    except FileNotFoundError:
        return form()
    except OSError as error:
        raise unusable(path, error) from None
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise Refusal("file", f"{path} is damaged ({error}). {if_damaged}") from None


def check_format(path: Path, version: int, known: int) -> None:
    if version > known:
        raise Refusal(
            "incompatible",
            f"{path} has format {version}, and this party-tui knows up to {known}. "
            "Upgrade party-tui.",
        )


def holds_home(folder: Path) -> bool:
    """Such a folder is no project: an agent in it could read all that the user has."""
    return Path.home().resolve().is_relative_to(folder.resolve())


def unusable(path: Path, error: OSError) -> Refusal:
    return Refusal(
        "file",
        f"Cannot use {path}: {error.strerror}. Fix that, or set PARTY_HOME to another folder.",
    )
