"""Opening and migrating the file, and reading and writing rows in a transaction."""

from __future__ import annotations

import contextlib
import errno
import functools
import os
import re
import sqlite3
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from relay.errors import Refusal
from relay.store.rows import Row

T = TypeVar("T", bound=Row)

_HERE = Path(__file__).parent
_APPLICATION_ID = 0x50525459  # "PRTY"
MIGRATIONS = sorted((_HERE / "migrations").glob("*.sql"))
# One marked "(scans)" may read a whole table; a test holds all the others to an index.
QUERIES: dict[str, str] = {
    name: sql
    for file in (_HERE / "queries").glob("*.sql")
    for name, sql in re.findall(r"^-- name: (\w+).*?\n(.*?;)$", file.read_text(), re.M | re.S)
}


def open_database(path: Path) -> sqlite3.Connection:
    """The file at today's schema, created if need be."""
    if sqlite3.sqlite_version_info < (3, 37):  # for STRICT tables
        raise Refusal(
            "bad_data",
            f"A relay needs SQLite 3.37 or later, and this Python has {sqlite3.sqlite_version}. "
            "Install party-tui with another Python, such as one from uv or conda.",
        )
    with explaining_disk_errors(path):
        return _open(path)


@contextlib.contextmanager
def explaining_disk_errors(path: Path) -> Iterator[None]:
    """Turns a failure to read or write `path`, or a file beside it, into a refusal."""
    try:
        yield
    except (OSError, sqlite3.OperationalError) as error:
        if _disk_is_full(path.parent, error):
            raise Refusal(
                "storage_full",
                f"The disk that holds {path.parent} is full. Make room there, then try again. "
                "Nothing was lost.",
            ) from None
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_ERROR:  # a bug in our SQL
            raise
        raise Refusal(
            "file", f"Cannot use {path}: {error}. Check its disk and its folder's permissions."
        ) from None


def _disk_is_full(folder: Path, error: Exception) -> bool:
    if isinstance(error, OSError):
        return error.errno in (errno.ENOSPC, errno.EDQUOT)
    if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL:
        return True
    # SQLite reports no room for a new file, or for the log's index, as other errors.
    disk = os.statvfs(folder)
    no_inodes = disk.f_files > 0 and not disk.f_favail
    return no_inodes or disk.f_bavail * disk.f_frsize < 64 * 1024


def _open(path: Path) -> sqlite3.Connection:
    path.touch(mode=0o600)
    db = sqlite3.connect(path, isolation_level=None, cached_statements=512)
    try:
        version = schema_version(db, path)
        db.execute("PRAGMA synchronous = FULL")
        # On macOS a plain fsync stops at the drive's cache. This covers checkpoints too.
        db.execute("PRAGMA fullfsync = ON")
        db.execute("PRAGMA journal_mode = WAL")
        db.execute("PRAGMA secure_delete = ON")  # so that a redaction leaves nothing behind
        db.execute("PRAGMA temp_store = MEMORY")
        db.execute("PRAGMA journal_size_limit = 16777216")
        for number, script in enumerate(MIGRATIONS[version:], version + 1):
            db.executescript(
                f"BEGIN IMMEDIATE; {script.read_text()}; PRAGMA user_version = {number};"
                f"PRAGMA application_id = {_APPLICATION_ID}; COMMIT"
            )
    except BaseException:
        db.close()
        raise
    return db


def schema_version(db: sqlite3.Connection, path: Path) -> int:
    """Refuses a file that is not ours, or is newer than this program."""
    try:
        (version,) = db.execute("PRAGMA user_version").fetchone()
        (application,) = db.execute("PRAGMA application_id").fetchone()
        (tables,) = db.execute("SELECT count(*) FROM sqlite_schema").fetchone()
    except sqlite3.OperationalError:  # the disk's trouble, not the file's
        with explaining_disk_errors(path):
            raise
    except sqlite3.DatabaseError as error:
        raise Refusal("bad_data", f"Cannot open {path}: {error}. Restore a backup.") from None
    if tables and application != _APPLICATION_ID:
        raise Refusal("bad_data", f"{path} is not a relay's database. Check the path.")
    if version > len(MIGRATIONS):
        raise Refusal(
            "newer_data",
            f"{path} was written by a newer party-tui (format {version}; this one reads up to "
            f"{len(MIGRATIONS)}). Upgrade party-tui. The file was not changed.",
        )
    return int(version)


class Store:
    """Work is done in units, each undone alone; `commit` stores all that are left at once.

    Within a unit each row is one object, however often it is fetched. `undo` lets memory be
    rolled back together with the file.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.db = open_database(path)
        self.undo: list[Callable[[], object]] = []
        self._loaded: dict[tuple[type[Row], int], Any] = {}
        self._unit_start = 0
        self._unit_wrote = False
        self._has_savepoint = False

    def begin_unit(self) -> None:
        self._unit_start = len(self.undo)
        self._unit_wrote = self._has_savepoint = False
        self._loaded.clear()

    def keep_unit(self) -> None:
        if self._has_savepoint:
            self.db.execute("RELEASE unit")

    def undo_unit(self) -> None:
        self._undo_to(self._unit_start)
        if self._has_savepoint:
            self.db.execute("ROLLBACK TO unit")
            self.db.execute("RELEASE unit")
        elif self._unit_wrote and self.db.in_transaction:
            self.db.execute("ROLLBACK")
        self._unit_wrote = self._has_savepoint = False

    def commit(self) -> None:
        if self.db.in_transaction:
            self.db.execute("COMMIT")
        self.undo.clear()

    def rollback(self) -> None:
        self._undo_to(0)
        if self.db.in_transaction:
            self.db.execute("ROLLBACK")

    def _undo_to(self, length: int) -> None:
        while len(self.undo) > length:
            self.undo.pop()()

    @contextlib.contextmanager
    def reading(self) -> Iterator[None]:
        """For many small queries. Outside a transaction, each takes and drops a file lock."""
        if opened := not self.db.in_transaction:
            self.db.execute("BEGIN")
        try:
            yield
        finally:
            if opened and self.db.in_transaction and not self._unit_wrote:
                self.db.execute("COMMIT")

    def on_change(self, table: str, columns: str, then: Callable[[], None]) -> None:
        """Call `then` for each row that is added or deleted, or has one of these columns set."""
        self.db.create_function(f"{table}_changed", 0, then)
        for event in "INSERT", "DELETE", f"UPDATE OF {columns}":
            self.db.execute(
                f'CREATE TEMP TRIGGER IF NOT EXISTS "{table} {event}" AFTER {event} ON {table} '
                f"BEGIN SELECT {table}_changed(); END"
            )

    def assign(self, target: object, name: str, value: object) -> None:
        """`setattr`, undone if the unit is."""
        self.undo.append(functools.partial(setattr, target, name, getattr(target, name)))
        setattr(target, name, value)

    def put(self, mapping: dict[Any, Any], key: object, value: object) -> None:
        """Set a key or, with None, drop it; undone if the unit is."""
        self.undo.append(functools.partial(_put, mapping, key, mapping.get(key)))
        _put(mapping, key, value)

    def read(self, query: str, *params: object) -> sqlite3.Cursor:
        return self.db.execute(QUERIES[query], params)

    def value(self, query: str, *params: object) -> Any:
        found = self.db.execute(QUERIES[query], params).fetchone()
        return found and found[0]

    def settings(self) -> dict[str, str]:
        return dict(self.read("settings").fetchall())

    def scan(self, kind: type[T], query: str, *params: object) -> Iterator[T]:
        """Rows as they are asked for. Use `all` if you will write before the last."""
        for values in self.db.execute(QUERIES[query], params):
            yield self._row(kind, values)

    def all(self, kind: type[T], query: str, *params: object) -> list[T]:
        return [self._row(kind, values) for values in self.db.execute(QUERIES[query], params)]

    def first(self, kind: type[T], query: str, *params: object) -> T | None:
        values = self.db.execute(QUERIES[query], params).fetchone()
        return self._row(kind, values) if values else None

    def at_hand(self, kind: type[T], row_id: int) -> T | None:
        """The row, if this unit has met it already."""
        return self._loaded.get((kind, row_id))

    def find(self, kind: type[T], row_id: int | None) -> T | None:
        row = self.at_hand(kind, row_id or 0)
        if row or not row_id:
            return row
        values = self.db.execute(f"SELECT * FROM {kind.table} WHERE id = ?", (row_id,)).fetchone()
        return self._row(kind, values) if values else None

    def get(self, kind: type[T], row_id: int) -> T:
        row = self.find(kind, row_id)
        assert row, f"{kind.table} has no row {row_id}"
        return row

    def _row(self, kind: type[T], values: tuple[Any, ...]) -> T:
        row: T | None = self._loaded.get((kind, values[0]))
        if row is None:
            row = self._loaded[kind, values[0]] = msgspec.convert(values, kind, strict=False)
        return row

    def write(self, query: str, *params: object) -> int:
        """Returns how many rows changed."""
        return self._write(QUERIES[query], params).rowcount

    def insert(self, row: T) -> T:
        values = msgspec.structs.astuple(row)
        cursor = self._write(_insert_sql(type(row)), values if row.id else (None, *values[1:]))
        row.id = cursor.lastrowid or row.id
        self._loaded[type(row), row.id] = row
        return row

    def update(self, row: Row, **changes: object) -> None:
        changed = {name: value for name, value in changes.items() if getattr(row, name) != value}
        if changed:
            self._write(_update_sql(row.table, tuple(changed)), (*changed.values(), row.id))
            for name, value in changed.items():
                self.assign(row, name, value)

    def delete(self, row: Row) -> None:
        self._write(f"DELETE FROM {row.table} WHERE id = ?", (row.id,))
        self._loaded.pop((type(row), row.id), None)

    def _write(self, sql: str, params: tuple[object, ...]) -> sqlite3.Cursor:
        if not self._unit_wrote:
            # A savepoint copies each page that is changed. The first unit to write needs none.
            self._has_savepoint = self.db.in_transaction
            self.db.execute("SAVEPOINT unit" if self._has_savepoint else "BEGIN IMMEDIATE")
            self._unit_wrote = True
        return self.db.execute(sql, params)


def _put(mapping: dict[Any, Any], key: object, value: object) -> None:
    if value is None:
        mapping.pop(key, None)
    else:
        mapping[key] = value


@functools.cache
def _insert_sql(kind: type[Row]) -> str:
    return f"INSERT INTO {kind.table} VALUES ({', '.join('?' * len(kind.__struct_fields__))})"


@functools.cache
def _update_sql(table: str, columns: tuple[str, ...]) -> str:
    return f"UPDATE {table} SET {', '.join(f'{column} = ?' for column in columns)} WHERE id = ?"
