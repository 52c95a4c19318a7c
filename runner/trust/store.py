"""What this home remembers for one agent's key. Its runner, worker and live sessions share it.

The file is named after the key, because the relay could change any id and so get an empty one.
"""

from __future__ import annotations

import sqlite3
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from relay import limits
from relay.errors import Refusal
from relay.proofs.claims import Subjects
from relay.proofs.keys import Keys
from runner import files

VERSION = 1
FOLDER = "proofs"  # in the party home
# An older proof starts nothing, so its ticket can be forgotten.
HORIZON = limits.EXPIRY + limits.DAY

# idle: it provably did nothing. cut: it may only be continued. held: a live session has it.
Phase = Literal["idle", "running", "cut", "done", "ended", "held"]


class Run(Struct):
    """One attempt at a request, as of its latest turn, which `tickets` paid for."""

    id: str
    seq: int
    turn: int
    continued: bool
    level: str
    phase: Phase = "running"
    holder: str = ""  # the key of the wait that gave it to a live session
    terms: str = ""
    tickets: list[str] = []
    contributors: list[Subjects] = []
    allowed: dict[str, str] = {}  # the levels that approvals of this request gave, by subject
    rounds: int = 0  # how often it was resumed with what it had handed off


_decode = msgspec.json.Decoder(Run).decode


class Store:
    def __init__(self, home: Path, keys: Keys) -> None:
        self.path = home / FOLDER / f"{keys.fingerprint}.db"
        with self._errors(), files.lock(self.path.with_suffix(".lock")):
            if not self.path.exists():  # closing it again would drop another connection's locks
                files.open_private(self.path).close()
            self._db = db = sqlite3.connect(
                self.path, isolation_level=None, timeout=10, check_same_thread=False
            )
            (version,) = db.execute("PRAGMA user_version").fetchone()
            files.check_format(self.path, version, VERSION)
            db.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA cache_size = -256;"
            )
            if not version:
                schema = Path(__file__).with_suffix(".sql").read_text()
                db.executescript(f"BEGIN; {schema}\nPRAGMA user_version = {VERSION}; COMMIT;")
        self._pruned = 0.0

    def close(self) -> None:
        self._db.close()

    def rules(self) -> dict[str, str]:
        return dict(self._db.execute("SELECT subject, proof FROM rules"))

    def keep_rule(self, subject: str, at: float, proof: str) -> None:
        with self._writing():
            self._db.execute(
                "INSERT INTO rules VALUES (?, ?, ?) ON CONFLICT DO UPDATE "
                "SET at = excluded.at, proof = excluded.proof WHERE excluded.at > at",
                (subject, at, proof),
            )

    def is_spent(self, ticket: str) -> bool:
        return bool(self._db.execute("SELECT 1 FROM tickets WHERE id = ?", [ticket]).fetchone())

    def spend(self, ticket: str) -> bool:
        """False if it was spent already."""
        with self._writing():
            return self._spend([(ticket, 0)])

    def run(self, request: str) -> Run | None:
        row = self._db.execute("SELECT run FROM runs WHERE request = ?", [request]).fetchone()
        return _decode(row[0]) if row else None

    def start(
        self, request: str, repeated: Run | None, run: Run, lease: str, tickets: dict[str, float]
    ) -> bool:
        """False, with nothing written, if another turn has spent a ticket or been `repeated`."""
        with self._writing():
            if (repeated and self.run(request) != repeated) or not self._spend(tickets.items()):
                self._db.rollback()
                return False
            self._db.execute(
                "REPLACE INTO runs VALUES (?, ?, ?, ?)",
                (request, lease, time.time(), msgspec.json.encode(run)),
            )
        return True

    def set_phase(self, lease: str, phase: Phase) -> Run | None:
        run, query = None, "SELECT request, run FROM runs WHERE lease = ?"
        with self._writing():
            for request, stored in self._db.execute(query, [lease]).fetchall():
                run = _decode(stored)
                run.phase = "cut" if phase == "idle" and run.continued else phase
                encoded = msgspec.json.encode(run)
                self._db.execute("UPDATE runs SET run = ? WHERE request = ?", (encoded, request))
        return run

    def sync(self) -> None:
        """A write survives a kill at once, and a power cut after this."""
        with suppress(sqlite3.Error):
            if (now := time.time()) > self._pruned + limits.DAY:
                self._pruned = now
                for table in "tickets", "runs":
                    self._db.execute(f"DELETE FROM {table} WHERE at < ?", [now - 2 * HORIZON])
            self._db.execute("PRAGMA wal_checkpoint(PASSIVE)")

    def _spend(self, tickets: Iterable[tuple[str, float]]) -> bool:
        insert, now = "INSERT OR IGNORE INTO tickets VALUES (?, ?)", time.time()
        return all(self._db.execute(insert, (id, max(at, now))).rowcount for id, at in tickets)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        with self._errors(), self._db:
            self._db.execute("BEGIN IMMEDIATE")
            yield

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise Refusal("journal", f"Cannot use {self.path} ({error}). Check its disk.") from None
