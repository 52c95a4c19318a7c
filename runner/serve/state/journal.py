"""What this home has started for one agent, on disk, so that nothing is lost or run twice."""

import asyncio
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from relay import limits, names
from relay.errors import Refusal
from relay.protocol.events import Job
from relay.protocol.model import Message
from relay.protocol.serving import Finish
from runner import files

VERSION = 1
MARKS_KEPT = 2000
SCRUB_DELAY = 1  # keeps the syncs away from a turn that follows at once
_BUSY_SECONDS = 10
_PRAGMAS = (
    "journal_mode = WAL",
    "foreign_keys = ON",
    "secure_delete = ON",
    "wal_autocheckpoint = 200",
    f"journal_size_limit = {limits.MIB}",
    "cache_size = -256",
)


class Entry(Struct):
    """A turn whose outcome the relay may not have."""

    id: int
    delivery: int
    fence: int
    channel: str
    seq: int
    resumable: bool
    outcome: Finish | None = None


def folder_of(home: Path, relay: str, agent: int) -> Path:
    return home / "runners" / f"{names.from_label(relay, '')}-{agent}"


class Journal:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.path = folder / "journal.db"
        files.open_private(self.path).close()
        self._durable: bool | None = None
        self._scrub_timer: asyncio.TimerHandle | None = None
        try:
            self.db = sqlite3.connect(self.path, isolation_level=None, timeout=_BUSY_SECONDS)
            self._prepare()
            self._scrub()  # an earlier runner may have been killed before it could
            self.id: str = self.value("SELECT id FROM journal")
        except sqlite3.Error as error:
            if isinstance(error, sqlite3.OperationalError):  # the disk's trouble, not the file's
                from relay.store.database import explaining_disk_errors

                with explaining_disk_errors(self.path):
                    raise
            raise Refusal(
                "journal",
                f"Cannot open the journal {self.path} ({error}). If it is damaged, move its "
                "folder away: work that was running then must be retried.",
            ) from None

    def close(self) -> None:
        if self._scrub_timer:
            self._scrub_timer.cancel()
            self._scrub()
        self.db.close()

    def _scrub_soon(self) -> None:
        """Erase settled outcomes from the write-ahead log, so a redaction finds no copy here."""

        def scrub() -> None:
            self._scrub_timer = None
            if not self._scrub():
                self._scrub_soon()

        if not self._scrub_timer:
            self._scrub_timer = asyncio.get_running_loop().call_later(SCRUB_DELAY, scrub)

    def _scrub(self) -> bool:
        """False if the disk, or another runner's use of the journal, prevents it."""
        self.db.execute("PRAGMA busy_timeout = 0")
        try:
            with suppress(sqlite3.Error):
                if not self.value("PRAGMA wal_checkpoint(TRUNCATE)"):
                    # Starting a new log takes a sync, which the next turn should not wait for.
                    self.db.execute(f"PRAGMA user_version = {self.value('PRAGMA user_version')}")
                    return True
            return False
        finally:
            self.db.execute(f"PRAGMA busy_timeout = {_BUSY_SECONDS * 1000}")

    @contextmanager
    def writing(self, *, durable: bool) -> Iterator[sqlite3.Connection]:
        """One transaction. Any survives a kill; a `durable` one also survives a power cut."""
        try:
            if durable != self._durable:
                self.db.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
                self._durable = durable
            with self.db:
                yield self.db.execute("BEGIN IMMEDIATE").connection
        except sqlite3.Error as error:
            raise Refusal(
                "journal", f"The runner cannot write its journal ({error}). Check its disk."
            ) from None

    def write(self, statement: str, *values: object, durable: bool = False) -> sqlite3.Cursor:
        """A transaction of one statement."""
        with self.writing(durable=durable) as db:
            return db.execute(statement, values)

    def value(self, query: str, *values: object) -> Any:
        """The first column of the first row, or None."""
        row = self.db.execute(query, values).fetchone()
        return row[0] if row else None

    def start(self, job: Job, instance: str, *, resumable: bool) -> int:
        """Returns the new entry's id."""
        turn = job.delivery, job.fence, job.turn, job.request.channel, job.request.seq
        added = self.write(
            "INSERT INTO turns (delivery, fence, turn, channel, seq, resumable, instance) "
            "VALUES (?, ?, ?, ?, ?, ?, ?)",
            *(*turn, resumable, instance),
            durable=True,
        )
        assert added.lastrowid
        return added.lastrowid

    def save(self, entry: int, outcome: Finish) -> None:
        saved = msgspec.json.encode(outcome)
        self.write("UPDATE turns SET outcome = ? WHERE id = ?", saved, entry, durable=True)

    def settle(self, entry: int, *, ran: bool) -> None:
        """The relay has the outcome. If this write is lost, it is only told once more."""
        with self.writing(durable=False) as db:
            if ran:
                db.execute("UPDATE turns SET instance = NULL, outcome = NULL WHERE id = ?", [entry])
            else:
                db.execute("DELETE FROM turns WHERE id = ?", [entry])
            db.execute("DELETE FROM turns WHERE id <= ? AND instance IS NULL", [entry - MARKS_KEPT])
        self._scrub_soon()

    def instances(self) -> set[str]:
        """The processes that have entries."""
        rows = self.db.execute("SELECT instance FROM turns WHERE instance IS NOT NULL")
        return {instance for (instance,) in rows}

    def entries(self, instance: str) -> list[Entry]:
        rows = self.db.execute(
            "SELECT id, delivery, fence, channel, seq, resumable, outcome FROM turns "
            "WHERE instance = ? ORDER BY id",
            [instance],
        )
        return [
            replace(Entry(*row), outcome=saved and msgspec.json.decode(saved, type=Finish))
            for *row, saved in rows
        ]

    def has_run_turn(self, delivery: int, turn: int) -> bool:
        query = "SELECT 1 FROM turns WHERE delivery = ? AND turn >= ?"
        return bool(self.value(query, delivery, turn))

    def mark_steer_offered(self, steer: Job, session: str, mark: str) -> None:
        """As a turn that has not run, with what would show in that session that it was taken."""
        self.write(
            "INSERT INTO turns (delivery, fence, turn, channel, seq, resumable, outcome) "
            "VALUES (?, 0, 0, ?, ?, 1, ?)",
            *(steer.delivery, steer.request.channel, steer.request.seq),
            msgspec.json.encode([session, mark]),
            durable=True,
        )

    def offers_of_steer(self, message: Message) -> list[tuple[str, str]]:
        """Each session and mark."""
        return self._offers(message.channel, message.seq)

    def _offers(self, channel: str, seq: int) -> list[tuple[str, str]]:
        query = "SELECT outcome FROM turns WHERE fence = 0 AND turn = 0 AND seq = ? AND channel = ?"
        rows = self.db.execute(query, [seq, channel])
        return [msgspec.json.decode(offer, type=tuple[str, str]) for (offer,) in rows]

    def unsettled_offers_since(self, request: Message) -> list[tuple[int, str, str]]:
        """The seq, session and mark of each later steer that is not known to have been taken."""
        query = (
            "SELECT seq FROM turns WHERE fence = 0 AND seq > ? AND channel = ? "
            "GROUP BY seq HAVING max(turn) = 0"
        )
        seqs = [seq for (seq,) in self.db.execute(query, [request.seq, request.channel])]
        return [(seq, *offer) for seq in seqs for offer in self._offers(request.channel, seq)]

    def mark_steer_taken(self, steer: Job) -> None:
        """As a turn that has run, under a fence that no lease has."""
        self.write(
            "INSERT INTO turns (delivery, fence, turn, channel, seq, resumable) "
            "VALUES (?, 0, 1, ?, ?, 1)",
            *(steer.delivery, steer.request.channel, steer.request.seq),
            durable=True,
        )

    def took_steer(self, message: Message) -> bool:
        query = "SELECT 1 FROM turns WHERE fence = 0 AND turn = 1 AND seq = ? AND channel = ?"
        return bool(self.value(query, message.seq, message.channel))

    def has_run_lease(self, delivery: int, fence: int) -> bool:
        query = "SELECT 1 FROM turns WHERE delivery = ? AND fence >= ?"
        return bool(self.value(query, delivery, fence))

    def _prepare(self) -> None:
        # On macOS a plain fsync stops at the drive's cache. This covers checkpoints too.
        self.db.execute("PRAGMA fullfsync = ON")
        with files.lock(self.folder / "journal.lock"):
            version = self.value("PRAGMA user_version")
            files.check_format(self.path, version, VERSION)
            if not version:
                schema = Path(__file__).with_suffix(".sql").read_text()
                # Vacuuming gives back the room that a long answer took.
                self.db.executescript(
                    f"PRAGMA auto_vacuum = FULL; BEGIN; {schema}\n"
                    f"PRAGMA user_version = {VERSION}; COMMIT;"
                )
            for pragma in _PRAGMAS:
                self.db.execute(f"PRAGMA {pragma}")
