"""The files that a model may attach, and where it saves attachments.

This server runs outside the model's sandbox. So a path is opened one name at a time, following
no link, and a link swapped in after the check leads nowhere.
"""

from __future__ import annotations

import json
import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from fnmatch import fnmatchcase
from pathlib import Path

from relay import limits
from relay.errors import Refusal
from relay.protocol.model import Attachment
from relay.transport import transfer
from runner.files import holds_home
from runner.harness.sandbox import globs
from runner.harness.sandbox.secrets import SECRET_NAMES
from runner.identity.home import Home
from runner.job import JobFile

SAVED = "party-files"
_NEVER = (*SECRET_NAMES, ".git")


class Project:
    """A turn's workspace, or the folder in which a live session was started."""

    def __init__(self, turn: JobFile | None) -> None:
        if turn and turn.tier == "read-only":
            raise Refusal("forbidden", "A read-only turn cannot attach or save files.")
        self.root = Path(os.path.realpath(turn.workspace if turn else os.curdir))
        home = Home().path.resolve()
        hidden = [home, *json.loads(os.environ.get("PARTY_HIDDEN") or "[]")]
        # Known by inode, since some disks take a name in any letter case.
        self._hidden = [os.stat(path) for path in hidden if os.path.exists(path)]
        self._denied = json.loads(os.environ.get("PARTY_DENIED", "[]").lower())
        if not turn and (holds_home(self.root) or self.root.is_relative_to(home)):
            raise Refusal(
                "forbidden",
                f"This session was started in {self.root}, which is no project, so it cannot "
                "attach or save files. Ask your owner to start it in the project's folder.",
            )

    def read(self, name: str) -> bytes:
        try:
            real = Path(os.path.realpath(self.root / name))
            if not real.is_relative_to(self.root):
                raise Refusal(
                    "forbidden", f"{name} is outside the project. Attach files in {self.root}."
                )
            parts = real.relative_to(self.root).parts
            if any(fnmatchcase(part.lower(), never) for part in parts for never in _NEVER):
                raise _secret(name)
            if globs.covers(self._denied, Path(str(real).lower())):
                raise _secret(name)
            with self._opened(parts) as descriptor:
                if not stat.S_ISREG(os.fstat(descriptor).st_mode):
                    raise Refusal("file", f"{name} is not a file. Attach files one by one.")
                with open(descriptor, "rb", closefd=False) as file:
                    data = file.read(limits.ATTACHMENT + 1)
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", error)
            raise Refusal(
                "file", f"Cannot read {name}: {cause}. Give a path in {self.root}."
            ) from None
        transfer.check_size(name, len(data))
        return data

    def save(self, file: Attachment, data: bytes) -> str:
        """The path in the project. No file is replaced, and git ignores the folder."""
        # With a prefix, no tool takes it for its own CLAUDE.md or conftest.py.
        name = f"{file.sha256[:8]}-{transfer.safe_name(file.name)}"
        try:
            with suppress(FileExistsError):
                (self.root / SAVED).mkdir()
            with self._opened([SAVED]) as folder:
                _create(folder, ".gitignore", b"*\n")
                is_new = _create(folder, name, data)
        except OSError as error:
            raise Refusal(
                "file", f"Cannot save in {SAVED}: {error.strerror}. It must be a plain folder."
            ) from None
        if not is_new and self.read(f"{SAVED}/{name}") != data:
            raise Refusal("file", f"{SAVED}/{name} was changed. Move it away, then save again.")
        return f"{SAVED}/{name}"

    @contextmanager
    def _opened(self, parts: Sequence[str]) -> Iterator[int]:
        with ExitStack() as opened:
            descriptor = os.open(self.root, os.O_RDONLY | os.O_DIRECTORY)
            opened.callback(os.close, descriptor)
            for part in parts:
                # Without O_NONBLOCK, opening a named pipe would wait for a writer.
                flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
                descriptor = os.open(part, flags, dir_fd=descriptor)
                opened.callback(os.close, descriptor)
                if any(os.path.samestat(os.fstat(descriptor), one) for one in self._hidden):
                    raise _secret("/".join(parts))
            yield descriptor


def _create(folder: int, name: str, data: bytes) -> bool:
    try:
        descriptor = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666, dir_fd=folder)
    except FileExistsError:
        return False
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
    except OSError:
        os.unlink(name, dir_fd=folder)
        raise
    return True


def _secret(name: str) -> Refusal:
    return Refusal("forbidden", f"{name} may hold secrets, so only your owner can send it.")
