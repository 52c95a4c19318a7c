"""What 0.2.0 stored must open whole. Its folder is never written again."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from relay.proofs import sealing
from relay.proofs.keys import Keys
from runner.trust.store import Store
from runner.worktrees.worktree import Worktree
from tests.party import Party

STORED = Path(__file__).parent / "stored" / "0.2.0"
OWNERS_KEYS, AGENTS_KEYS = "af8838fa42bfd70e", "5990d2333d42efd1"
REQUEST = "c8fe4a1cd93867fe829d1174a488380a1429ab22"


def keys(slot):
    return Keys.decode((STORED / "home" / "keys" / slot).read_text().strip())


@pytest.fixture
def ann(tmp_path):
    with Party(tmp_path) as ann:
        shutil.copytree(STORED / "home", ann.home)
        yield ann


def test_a_home_and_its_backup_give_the_messages_the_grant_and_the_encrypted_change(ann):
    ann("relay", "restore", STORED / "relay.backup")
    assert [one["body"].strip() for one in ann.all("history")[:2]] == ["@fixer fix it", "fixed"]
    assert ann("grants", "fixer").split() == ["*@local", "workspace-write"]
    assert ann("diff", 1).endswith(" A shop.\n+答え\n")


def test_steps_open_with_the_owners_key():
    """Not through a relay, which would find them over 30 days old."""
    address = f"{(STORED / 'relay.backup').as_uri()}?immutable=1"
    with closing(sqlite3.connect(address, uri=True)) as db:
        (box,) = db.execute("SELECT box FROM step_batches").fetchone()
    assert b"looking" in sealing.open_steps(keys(OWNERS_KEYS), box, "1/1/1/0")


def test_an_agent_remembers_its_grants_and_what_it_has_run(ann):
    with closing(Store(ann.home, keys(AGENTS_KEYS))) as store:
        assert list(store.rules()) == ["*@local"]
        assert store.is_spent(REQUEST)
        assert store.run(REQUEST).phase == "done"


def test_a_worktrees_note_gives_its_branch():
    assert Worktree(STORED / "worktree").read_note().branch == "party/fixer/general-1-450d12"
