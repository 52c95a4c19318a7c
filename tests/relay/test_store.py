import re
import sqlite3
from pathlib import Path

import pytest

from relay.errors import Refusal
from relay.store import database, deliveries, rows


def test_every_row_has_its_tables_columns_in_order(world):
    kinds = {*rows.Row.__subclasses__(), *deliveries.DeliveryRow.__subclasses__()}
    for kind in kinds - {deliveries.DeliveryRow}:
        columns = world.store.db.execute(f"PRAGMA table_info({kind.table})")
        assert tuple(column[1] for column in columns) == kind.__struct_fields__


def hot_queries():
    text = "".join(
        map(Path.read_text, sorted(Path(database.__file__).parent.glob("queries/*.sql")))
    )
    return re.findall(r"^-- name: (\w+)$", text, re.M)


@pytest.mark.parametrize("name", hot_queries())
def test_a_hot_query_never_scans_a_table(world, name):
    sql = database.QUERIES[name]
    numbered = re.findall(r"\?(\d)", sql)
    count = int(max(numbered)) if numbered else sql.count("?")
    plan = [step[3] for step in world.store.db.execute(f"EXPLAIN QUERY PLAN {sql}", [1] * count)]
    tables = "|".join(
        name for (name,) in world.store.db.execute("SELECT tbl_name FROM sqlite_schema")
    )
    assert not [step for step in plan if re.match(rf"SCAN ({tables}|child)\b", step)], plan
    assert not [step for step in plan if "TEMP B-TREE" in step], plan


def test_every_query_is_used():
    folder = database.MIGRATIONS[0].parent.parent.parent
    source = "".join(path.read_text() for path in folder.rglob("*.py"))
    unused = {name for name in database.QUERIES if f'"{name}"' not in source}
    assert unused <= {
        "envelopes_forward",
        "envelopes_backward",
        "thread_forward",
    }  # their names are put together


def test_a_newer_file_is_refused_untouched(world):
    world.store.db.execute("PRAGMA user_version = 99")
    world.store.db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    before = world.path.read_bytes()
    with pytest.raises(Refusal, match="newer party-tui"):
        database.Store(world.path)
    assert world.path.read_bytes() == before


def test_someone_elses_file_is_refused(tmp_path):
    sqlite3.connect(tmp_path / "other.db").execute("CREATE TABLE t (x)").connection.close()
    (tmp_path / "text.db").write_text("not a database, " * 100)
    for name in "other.db", "text.db":
        with pytest.raises(Refusal) as refused:
            database.Store(tmp_path / name)
        assert refused.value.code == "bad_data"


def test_a_failed_migration_changes_nothing_and_a_good_one_keeps_the_rows(
    world, tmp_path, monkeypatch
):
    world.ann.send("kept")
    script = tmp_path / "0002.sql"
    monkeypatch.setattr(database, "MIGRATIONS", [*database.MIGRATIONS, script])
    script.write_text("CREATE TABLE added (x); SELECT no_such_function();")
    with pytest.raises(sqlite3.OperationalError):
        database.Store(world.path)
    script.write_text("CREATE TABLE added (x);")
    world.crash(world.ann)
    assert [m.body for m in world.ann.log()] == ["kept"]


def test_every_commit_is_synced(tmp_path):
    db = database.open_database(tmp_path / "relay.db")
    assert db.execute("PRAGMA synchronous").fetchone() == (2,)
    assert (tmp_path / "relay.db").stat().st_mode & 0o777 == 0o600
    db.close()


def test_an_old_sqlite_is_named_and_the_file_is_not_blamed(world, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 36, 0))
    with pytest.raises(Refusal, match=r"needs SQLite 3\.37"):
        database.Store(world.path)


def test_a_commit_is_flushed_through_the_drives_cache(tmp_path):
    db = database.open_database(tmp_path / "relay.db")
    settings = [db.execute(f"PRAGMA {name}").fetchone() for name in ("synchronous", "fullfsync")]
    db.close()
    assert settings == [(2,), (1,)]


@pytest.mark.parametrize(
    "change",
    [
        "state = 'resting'",
        "state = 'replied'",
        "state = 'replied', open = 0",
        "state = 'failed', open = 0",
        "state = 'claimed'",
        "state = 'running'",
        "origin = ''",
        "parent = id",
        "verdict = 'accepted'",
    ],
)
def test_the_schema_refuses_work_that_makes_no_sense(world, change):
    world.ann.send("@bob go")
    with pytest.raises(sqlite3.IntegrityError):
        world.store.db.execute(f"UPDATE work SET {change}")


def test_only_the_transitions_change_a_state():
    server = Path(database.__file__).parent.parent / "server"
    setters = {
        path.name
        for path in server.rglob("*.py")
        if re.search(r"update\(\s*(?!decision|round)\w+,[^)]*\b(state|open)=", path.read_text())
    }
    assert setters == {"transitions.py", "mail.py"}


@pytest.mark.parametrize("undone", ["a", "b", "c", "ab", "abc"])
def test_a_unit_is_undone_alone_wherever_it_comes_in_its_group(tmp_path, undone):
    store = database.Store(tmp_path / "relay.db")
    for name in "abc":
        store.begin_unit()
        store.write("set_setting", name, "written")
        store.undo_unit() if name in undone else store.keep_unit()
    store.commit()
    assert set(store.settings()) == set("abc") - set(undone)
    store.db.close()


def test_what_is_written_among_many_reads_waits_for_the_commit(tmp_path):
    store = database.Store(tmp_path / "relay.db")
    store.begin_unit()
    with store.reading():
        assert not store.settings()
    assert not store.db.in_transaction
    with store.reading():
        store.write("set_setting", "a", "written")
    store.rollback()
    assert not store.settings()
    store.db.close()
