"""What an earlier release stored must open whole. These files are never written again."""

import shutil
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import AsyncMock

import msgspec
import pytest

from relay.proofs.keys import Keys
from relay.protocol.model import Message
from relay.steps import format
from runner.changes.change import decode
from runner.changes.snapshot import Snapshot
from runner.harness.base import Options
from runner.harness.mcp_servers import Server
from runner.harness.server_pins import Candidate, Pins
from runner.identity import folder_agents
from runner.identity.home import Home
from runner.serve.state.journal import Journal
from runner.serve.state.sessions import Sessions
from runner.serve.steps import spool
from runner.serve.turn.recording import Recording, Terms
from runner.wait_keys import WaitKeys
from tests.changes.repos import git


def test_a_journal_written_in_format_1_opens_whole(tmp_path):
    folder = shutil.copytree(Path(__file__).parent / "journal-v1", tmp_path / "journal")
    with closing(Journal(folder)) as journal:
        assert journal.instances() == {"gone"}
        answered, cut_off = journal.entries("gone")
        assert (answered.seq, answered.outcome.body) == (2, "答え is 42")
        assert (cut_off.seq, cut_off.resumable, cut_off.outcome) == (3, True, None)
        assert [journal.has_run_turn(delivery, 1) for delivery in (1, 4)] == [True, False]


# A runner was killed with one answer saved, and another turn under way in /home/ann/project.
NEWER = Path(__file__).parent / "runner-0.2.0"


@pytest.fixture
def journal(tmp_path):
    with closing(Journal(shutil.copytree(NEWER / "journal", tmp_path / "journal"))) as journal:
        yield journal


def message(seq):
    return Message(channel="general", seq=seq, ts="", body="", thread=seq)


def test_a_journal_of_0_2_0_gives_its_steers_and_its_session(journal):
    answered, cut_off = journal.entries("gone")
    assert (answered.outcome.body, cut_off.seq, cut_off.outcome) == ("答え is 42", 5, None)
    assert [journal.took_steer(message(seq)) for seq in (3, 4)] == [True, False]
    assert journal.offers_of_steer(message(4)) == [("session-1", "[4e5f6a7b]")]
    memory = Sessions(journal, SimpleNamespace(id="new")).hold_for_person(message(2))
    assert (memory.cli_id, memory.worktree, memory.shown) == ("session-1", "general-2", [2, 3])
    assert (memory.runner, memory.workspace) == ("claude", b"/home/ann/project")
    assert (memory.others, memory.with_files) == (["gus@globex"], [2])


def second(name):
    """Another sample of a record that lies in that journal, with the fields that it left unset."""
    return (NEWER / "second" / name).read_bytes()


def test_a_journal_keeps_unheard_approvals_and_a_sessions_past(journal):
    journal.write("UPDATE turns SET outcome = ? WHERE id = 1", second("finish.json"), durable=False)
    journal.write("UPDATE sessions SET memory = ?", second("memory.json"), durable=False)

    assert journal.entries("gone")[0].outcome.unheard == [7]
    memory = Sessions(journal, SimpleNamespace(id="new")).hold_for_person(message(2))
    assert (memory.requests, memory.chosen_model, memory.older_thread) == ([2, 5], True, 2)


def test_a_change_under_way_keeps_its_terms_and_the_names_that_were_respelled(journal):
    terms = msgspec.json.decode(second("terms.json"), type=Terms)
    assert (terms.worktree, terms.branch) == (b"/home/ann/tree", "party/bob/general-2")
    assert (terms.own, terms.sealed, terms.after_upgrade) == (False, False, True)

    folder = journal.folder / "changes/5/snapshot"
    (folder / "snapshot.json").write_bytes(second("snapshot.json"))
    assert Snapshot.load(folder)._state.respelled == [b"Readme"]


async def test_spooled_steps_are_sent_and_open(journal):
    client = SimpleNamespace(welcome=SimpleNamespace(epoch="first"), call=AsyncMock())
    await spool.send_left(SimpleNamespace(journal=journal, client=client), "gone")

    (op,) = client.call.await_args.args
    keys = Keys.decode((NEWER / "owner.key").read_text().strip())
    ((said, call),) = format.unseal(keys, SimpleNamespace(seq=2, id=op.delivery), op.batch)
    assert (said.text, call.tool, call.text, op.batch.last) == ("見ます", "Bash", "pytest", True)


async def test_a_saved_change_opens_and_a_snapshot_still_gives_one(journal, tmp_path):
    git(tmp_path, "clone", "-b", "main", NEWER / "project.bundle", "project")
    (tmp_path / "project/README").write_text("hello\n答え\nlater\n")
    answered, cut_off = (
        journal.folder / "changes" / str(entry.id) for entry in journal.entries("gone")
    )
    (cut_off / "snapshot/refs").mkdir(exist_ok=True)  # git keeps no empty folder
    for name in "snapshot.json", "objects/info/alternates":
        path = cut_off / "snapshot" / name
        path.write_text(path.read_text().replace("/home/ann", str(tmp_path.resolve())))

    (cut_off / "terms.json").touch()  # its time is when the runner died, which git does not keep

    await Recording(SimpleNamespace(journal=journal), int(cut_off.name)).recover()

    for folder, ending in (answered, " hello\n+答え\n"), (cut_off, " 答え\n+later\n"):
        terms = msgspec.json.decode((folder / "terms.json").read_bytes(), type=Terms)
        assert (terms.own, terms.sealed, terms.trouble) == (True, True, "")
        assert decode((folder / "change.patch").read_bytes()).encode().decode().endswith(ending)


async def test_a_pinned_server_starts_without_a_question(tmp_path):
    home = shutil.copytree(NEWER / "home", tmp_path / "home")
    pins = Pins(Options(runner="claude", party_home=home, environ={}), Path("/home/ann/project"))
    turn = SimpleNamespace(workspace=tmp_path, approve=AsyncMock(return_value="deny"))
    servers = {name: Candidate(Server(f"serve-{name}"), True) for name in ("db", "new")}
    assert list(await pins.allowed(servers, turn)) == ["db"]


def test_a_folder_keeps_its_agent_and_a_wait_its_key(tmp_path, monkeypatch):
    path = shutil.copytree(NEWER / "home", tmp_path / "home")
    shutil.copytree(NEWER.parents[1] / "proofs/stored-v1/machine", path, dirs_exist_ok=True)
    monkeypatch.setattr(folder_agents.enrolment, "is_still_a_member", lambda *_: True)
    monkeypatch.delattr(folder_agents.enrolment, "add_agent")  # its relay is long gone
    home = Home(path)
    agent = folder_agents.ensure(home, home.named("box"), "command", Path("/home/ann/shop"), None)
    assert agent.name == "command-shop"

    (wait,) = WaitKeys(path, "bob", "general").left_over()
    wait.settle()
    assert wait.key == "0a1b2c3d4e5f60718293a4b5"
