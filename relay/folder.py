"""A relay's data folder, as seen from outside the relay's process."""

from __future__ import annotations

import fcntl
import os
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import msgspec

from relay.errors import Refusal

DATABASE = "relay.db"
CERTIFICATE = "relay.pem"
SOCKET = ".socket"  # hidden, since `cp FOLDER/*` would fail on it
_LOCK = "relay.lock"
_LISTENING = "relay.running"
_ADDRESSES = "relay.json"


class Addresses(msgspec.Struct):
    """Where the relay listens, or last did. `local_url` works from this machine."""

    url: str
    local_url: str
    port: int
    pid: int


def running(folder: Path) -> Addresses | None:
    """The addresses of the relay that serves this folder right now.

    They come from a file that only a live relay holds locked, so a token is never sent to
    whatever has taken a dead relay's port.
    """
    try:
        with (folder / _LISTENING).open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return last_addresses(folder)
    except FileNotFoundError:
        pass
    return None


def last_addresses(folder: Path) -> Addresses | None:
    try:
        return msgspec.json.decode((folder / _ADDRESSES).read_bytes(), type=Addresses)
    except (FileNotFoundError, msgspec.DecodeError):
        return None


def lock(folder: Path) -> BinaryIO:
    """Make the folder this process's until the returned file is closed."""
    try:
        # systemd's state folder is a link, whose target may have been moved away.
        folder.resolve().mkdir(mode=0o700, parents=True, exist_ok=True)
        file = (folder / _LOCK).open("ab")
    except OSError as error:
        raise Refusal(
            "file", f"Cannot use {folder}: {error.strerror}. Choose another folder with --data."
        ) from None
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        raise Refusal(
            "data_in_use",
            f"Another relay is using {folder}. Stop it with `party relay stop`, "
            "or choose another folder with --data.",
        ) from None
    return file


def return_to_owner(folder: Path) -> None:
    """What root has written for a service must be that service's, or it cannot start."""
    if os.geteuid() == 0:
        owner = folder.stat()
        for name in DATABASE, CERTIFICATE, _LOCK:
            with suppress(FileNotFoundError):
                os.lchown(folder / name, owner.st_uid, owner.st_gid)


def write_addresses(folder: Path, addresses: Addresses) -> None:
    draft = folder / f"{_ADDRESSES}.new"
    draft.write_bytes(msgspec.json.encode(addresses))
    os.replace(draft, folder / _ADDRESSES)


def announce(folder: Path, addresses: Addresses) -> BinaryIO:
    """Let `running` find this relay until the returned file is closed."""
    write_addresses(folder, addresses)
    file = (folder / _LISTENING).open("ab")
    fcntl.flock(file, fcntl.LOCK_EX)
    return file


def wait_until_stopped(folder: Path) -> None:
    with (folder / _LOCK).open("ab") as file:
        fcntl.flock(file, fcntl.LOCK_SH)
