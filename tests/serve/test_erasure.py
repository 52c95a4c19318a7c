"""A runner keeps no copy of an answer that the relay has, so a redaction leaves none."""

import asyncio
from contextlib import closing, suppress

import pytest

from relay.protocol.chat import Redact
from relay.store.database import open_database
from runner.serve.state.journal import Journal
from tests.serve.machines import ask
from tests.support import PATIENCE


def copies(home):
    for path in home.rglob("*"):
        with suppress(FileNotFoundError):  # the runner is tidying up
            if path.is_file() and b"hunter2" in path.read_bytes():
                yield path.name


@pytest.mark.parametrize("killed", [False, True], ids=["running", "killed"])
async def test_a_redacted_answer_is_in_none_of_the_runners_files(ann, machine, killed):
    served = await machine.serve()
    answer = await ask(ann, "yes hunter$((1 + 1)) | head -n 5000")
    assert "hunter2" in answer.answer
    if killed:
        await served.kill()
        await machine.serve()
    await ann.call(Redact("general", answer.answer_seq))
    async with asyncio.timeout(PATIENCE):
        while any(copies(machine.home)):
            await asyncio.sleep(0.1)


def test_both_databases_ask_macos_for_a_full_sync(tmp_path):
    with closing(open_database(tmp_path / "relay.db")) as db, closing(Journal(tmp_path)) as journal:
        assert db.execute("PRAGMA fullfsync").fetchone() == (1,)
        assert journal.value("PRAGMA fullfsync") == 1
