"""What someone with the data folder can do, whether or not the relay is running."""

from __future__ import annotations

import os
import signal
import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path

from relay import folder, limits
from relay.errors import Refusal
from relay.protocol.session import hash_secret, new_secret
from relay.server.process import tls
from relay.store.database import Store, schema_version
from relay.store.rows import InviteRow
from relay.transport import links

_NUMBERS_SKIPPED = 1_000_000
_NUMBERS_PER_SECOND = limits.WRITES_PER_SECOND


def name_relay(store: Store, org: str, now: float) -> None:
    """Give a new database its identity. One that has it keeps it."""
    if not store.settings():
        store.begin_unit()
        identity = {"id": os.urandom(8).hex(), "org": org, "epoch": os.urandom(4).hex()}
        for setting in (identity | {"created": str(now)}).items():
            store.write("set_setting", *setting)
        store.commit()


def admin_secret(store: Store, now: float) -> str:
    """A new invite that makes its user an admin. It ends any earlier one."""
    secret, org = new_secret(), store.settings()["org"]
    store.begin_unit()
    for earlier in store.all(InviteRow, "unused_invites", 0):
        if earlier.kind == "admin":
            store.delete(earlier)
    expires = now + limits.INVITE_LIFETIME
    store.insert(InviteRow(hash=hash_secret(secret), kind="admin", org=org, expires=expires))
    store.commit()
    return secret


def invite(data: Path) -> str:
    """An admin's link. Joining under an existing human's name signs in as that member."""
    database, addresses = _database(data), folder.last_addresses(data)
    if not addresses:
        raise Refusal("not_running", "This relay has no address yet. Start `party relay` once.")
    store = Store(database)
    with closing(store.db):
        return links.invite_link(addresses.url, admin_secret(store, time.time()))


def stop(data: Path) -> None:
    addresses = folder.running(data)
    if not addresses:
        raise Refusal("not_running", f"No relay is running on {data}. Nothing was stopped.")
    os.kill(addresses.pid, signal.SIGTERM)
    folder.wait_until_stopped(data)


def agents_folders(data: Path) -> list[str]:
    """Where each agent last said that it works, on whichever machine. `~` is its home there."""
    source = f"{_database(data).absolute().as_uri()}?mode=ro"
    # A relay of the first release has no such table. Other trouble is for `backup` to report.
    with suppress(sqlite3.Error), closing(sqlite3.connect(source, uri=True)) as db:
        return [one for (one,) in db.execute("SELECT folder FROM profiles WHERE folder != ''")]
    return []


def backup(data: Path, file: Path) -> None:
    """One SQLite file with everything, the certificate included, as of one moment."""
    source = f"{_database(data).absolute().as_uri()}?mode=ro"
    if os.path.lexists(file):
        raise Refusal("file_exists", f"{file} exists, and is never replaced. Choose a new name.")
    draft = file.with_name(f"{file.name}.{os.getpid()}.part")
    try:
        draft.touch(mode=0o600, exist_ok=False)
        with closing(sqlite3.connect(source, uri=True)) as db, closing(_plain(draft)) as copy:
            db.backup(copy)
            copy.execute("PRAGMA journal_mode = DELETE")
            if (certificate := data / folder.CERTIFICATE).exists():
                copy.execute(
                    "INSERT INTO settings VALUES ('certificate', ?)", [certificate.read_text()]
                )
        draft.rename(file)
    except (OSError, sqlite3.Error) as error:
        raise Refusal("file", f"Cannot write {file}: {error}. Choose another place.") from None
    finally:
        draft.unlink(missing_ok=True)


def restore(data: Path, file: Path) -> None:
    """Fill a folder that holds no relay yet."""
    with folder.lock(data):
        target = data / folder.DATABASE
        if target.exists():
            raise Refusal(
                "data_exists",
                f"{data} holds a relay already, and is never overwritten. "
                "Move the files out of it, or restore into another --data folder.",
            )
        draft = data / "restoring.db"
        try:
            _copy_backup(file, draft)
            store = Store(draft)
            with closing(store.db):
                begin_new_epoch(store, data, time.time())
            for stale in "-wal", "-shm":
                Path(f"{target}{stale}").unlink(missing_ok=True)
            draft.rename(target)
        finally:
            draft.unlink(missing_ok=True)
            folder.return_to_owner(data)


def _copy_backup(file: Path, draft: Path) -> None:
    draft.unlink(missing_ok=True)
    draft.touch(mode=0o600)
    try:
        source = sqlite3.connect(f"{file.absolute().as_uri()}?mode=ro", uri=True)
        with closing(source), closing(_plain(draft)) as copy:
            sound = schema_version(source, file) and source.execute("PRAGMA quick_check").fetchone()
            if sound != ("ok",):
                raise sqlite3.DatabaseError("it is empty or damaged")
            source.backup(copy)
    except sqlite3.Error as error:
        raise Refusal("bad_data", f"Cannot restore {file}: {error}. Try another backup.") from None


def begin_new_epoch(store: Store, data: Path, now: float) -> None:
    """Numbers that were given out after the backup live on elsewhere, so none may come again.

    The backup cannot say how many there were. Counting from the relay's first day gives every
    restore, from whichever backup, a floor above the one before.
    """
    store.begin_unit()
    if certificate := store.settings().get("certificate"):
        tls.write_private(data / folder.CERTIFICATE, certificate.encode())
        store.write("drop_setting", "certificate")
    store.write("set_setting", "epoch", os.urandom(4).hex())
    age = max(now - float(store.settings()["created"]), 0)
    highest = max(store.value("highest_seq") or 0, int(store.settings().get("floor", 0)))
    floor = _NUMBERS_SKIPPED + max(int(age * _NUMBERS_PER_SECOND), highest)
    store.write("set_setting", "floor", str(floor))
    by_clock = int(now * _NUMBERS_PER_SECOND)
    delivery_floor = max(store.value("last_delivery") + _NUMBERS_SKIPPED, by_clock)
    store.write("set_setting", "delivery_floor", str(delivery_floor))
    store.write("skip_member_ids", by_clock)
    store.write("mark_restored_work")
    store.write("drop_pushed_mail")
    for invite in store.all(InviteRow, "unused_invites", 0):  # it may be used or revoked by now
        store.delete(invite)
    store.commit()


def _database(data: Path) -> Path:
    if not (data / folder.DATABASE).exists():
        raise Refusal("not_found", f"{data} holds no relay. Name its folder with --data.")
    return data / folder.DATABASE


def _plain(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(path, isolation_level=None)
