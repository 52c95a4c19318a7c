"""What the screen keeps on disk: drafts, the outbox of unsent messages, and preferences.

Each is a small file of its own, since two screens may be open on one home. If both hold a draft
for one channel as they close, the two are joined.
"""

import fcntl
import hashlib
import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import asdict, replace

from relay.errors import Refusal
from relay.protocol.chat import Send
from relay.protocol.model import Decision
from runner import files, locks

VERSION = 1


class Stored(Struct, kw_only=True):
    version: int = VERSION


class Draft(Stored):
    """`files` maps upload ids to names.

    A charter's draft was begun from `revision`. A review's has a new one each time it is saved.
    """

    text: str = ""
    reply_to: int | None = None
    files: dict[str, str] = {}
    revision: int | None = None


class _Left(Draft):
    """`left` says that its screen has closed, so this is the only copy."""

    left: bool = False


class Unsent(Stored):
    """`key` makes the relay store it once, however often it is sent. Keys sort by time."""

    key: str
    send: Send
    draft: Draft


class Preferences(Stored):
    theme: str = "dark"
    channel: str = ""
    alerts: bool = True


S = TypeVar("S", bound=Stored)


class Drafts:
    """One identity's. A disk that fails is reported, and typing goes on from memory.

    Files are written in order by one thread, which also calls `on_error`, so that no key
    waits for the disk.
    """

    def __init__(self, folder: Path) -> None:
        self.on_error: Callable[[str], object] = lambda text: None
        self._folder = folder
        self._writer = ThreadPoolExecutor(1)
        self._drafts: dict[str, Draft] = {}
        self._changed: set[str] = set()
        self._typed_here: set[str] = set()
        self._seen: dict[str, Draft] = {}  # as each was last read or written here
        self._covered: dict[str, Draft] = {}  # left by another screen, and written over
        self._preferences_path = path = folder / "preferences.json"
        # Every screen writes this file, so its version stands for the folder's.
        files.check_format(path, (_read(path, Stored) or Stored()).version, VERSION)
        self.preferences = _read(path, Preferences) or Preferences()
        self._preferences_saved = asdict(self.preferences)
        found = (_read(path, Unsent) for path in sorted(folder.glob("unsent-*.json")))
        self.outbox = {unsent.key: unsent for unsent in found if unsent}

    def get(self, name: str) -> Draft:
        if name not in self._drafts:
            self._drafts[name] = self._seen[name] = _read(self._draft_path(name), Draft) or Draft()
        return self._drafts[name]

    def put(self, name: str, draft: Draft) -> None:
        """Held in memory until `save`."""
        self._drafts[name] = draft
        self._changed.add(name)
        self._typed_here.add(name)

    def drop(self, name: str) -> None:
        if self.get(name).text:
            self.put(name, Draft())
            self.save()

    def save(self, *, leaving: bool = False) -> None:
        while self._changed:
            draft = self._drafts[name := self._changed.pop()]
            self._writer.submit(self._write_draft, name, draft, self._seen.get(name), leaving)
            self._seen[name] = draft

    def _write_draft(self, name: str, draft: Draft, seen: Draft | None, leaving: bool) -> None:
        """One that another screen has left comes back when this box is empty again."""
        path, covered = self._draft_path(name), self._covered
        with ExitStack() as stack:
            if leaving:  # a terminal that is closed ends all of its screens at once
                with suppress(OSError):
                    stack.enter_context(locks.holding(self._folder, fcntl.LOCK_EX))
            if (there := _read(path, _Left)) and there.left and _read(path, Draft) != seen:
                covered[name] = _joined(covered.get(name, Draft()), there)
            kept: Draft | None = draft
            if draft == Draft():
                kept = covered.pop(name, None)
            elif leaving:
                kept = _joined(covered.pop(name, Draft()), draft)
            self._write_now(path, msgspec.json.encode(kept) if kept else b"")

    def save_preferences(self) -> None:
        """Only what was changed here, over whatever another screen has saved."""
        path, saved = self._preferences_path, self._preferences_saved
        self._preferences_saved = now = asdict(self.preferences)
        changes = {name: value for name, value in now.items() if value != saved[name]}

        def merge() -> None:
            merged = replace(_read(path, Preferences) or Preferences(), **changes)
            self._write_now(path, msgspec.json.encode(merged))

        self._writer.submit(merge)

    def close(self) -> None:
        """Returns when everything is on disk."""
        self._changed.update(name for name in self._typed_here if self._drafts[name] != Draft())
        self.save(leaving=True)
        self.save_preferences()
        self._writer.submit(lambda: None).result()

    def queue(self, send: Send, draft: Draft) -> Unsent:
        unsent = Unsent(f"{time.time_ns():016x}{os.urandom(6).hex()}", send, draft)
        self.outbox[unsent.key] = unsent
        self._write(self._unsent_path(unsent), unsent)
        return unsent

    def settle(self, unsent: Unsent) -> None:
        self.outbox.pop(unsent.key, None)
        self._write(self._unsent_path(unsent), None)

    def take_back(self, unsent: Unsent) -> None:
        """Put a refused message back in its box, ahead of whatever was typed since."""
        name, old = unsent.send.channel, unsent.draft
        new = self.get(name)
        text = "\n".join(filter(None, [old.text, new.text]))
        self.put(
            name, replace(old if old.reply_to else new, text=text, files=old.files | new.files)
        )
        self.save()
        self.settle(unsent)

    def _draft_path(self, name: str) -> Path:
        return self._folder / f"draft-{hashlib.sha256(name.encode()).hexdigest()[:16]}.json"

    def _unsent_path(self, unsent: Unsent) -> Path:
        return self._folder / f"unsent-{unsent.key}.json"

    def _write(self, path: Path, stored: Stored | None) -> None:
        self._writer.submit(self._write_now, path, msgspec.json.encode(stored) if stored else b"")

    def _write_now(self, path: Path, data: bytes) -> None:
        try:
            if data:
                files.replace(path, data)
            else:
                path.unlink(missing_ok=True)
        except (OSError, Refusal) as error:
            self.on_error(f"What you type will be lost if you quit. {error}")


def answer_name(decision: Decision) -> str:
    return f"answer {decision.channel} {decision.seq}"


def _joined(earlier: Draft, later: Draft) -> _Left:
    """Both screens may have begun from one draft, so a text that the other only adds to goes."""
    if later.text.startswith(earlier.text):
        text = later.text
    elif earlier.text.startswith(later.text) or earlier.text.endswith(f"\n{later.text}"):
        text = earlier.text
    else:
        text = f"{earlier.text}\n{later.text}"
    # With the older one, saving a charter notices every edit that either has missed.
    known = [one.revision for one in (earlier, later) if one.revision is not None]
    reply_to = later.reply_to or earlier.reply_to
    return _Left(text, reply_to, earlier.files | later.files, min(known, default=None), left=True)


def _read(path: Path, kind: type[S]) -> S | None:
    """None for a file that is missing or damaged."""
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except (OSError, msgspec.DecodeError):
        return None
