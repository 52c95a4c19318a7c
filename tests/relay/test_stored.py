"""What an earlier release stored must open whole. These folders are never written again."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import msgspec
import pytest

from relay import actions
from relay.actions import changes
from relay.proofs import claims
from relay.proofs.keys import Keys, introduce, unwrap
from relay.protocol import VERSION
from relay.protocol.changes import ListChanges
from relay.protocol.channels import GetCharter
from relay.protocol.chat import History, Who
from relay.protocol.decisions import Decide, ListDecisions
from relay.protocol.guards import ListGrants
from relay.protocol.machines import EnrolAgent, ListMachines
from relay.protocol.mailbox import Inbox
from relay.protocol.proofs import Checking, ListHolders, ListRules
from relay.protocol.session import Hello, Join, new_secret
from relay.protocol.webhooks import ListWebhooks
from relay.protocol.work import Usage, Work
from relay.protocol.wrapup import WrapupStatus
from relay.steps.reader import StepReader
from relay.store.database import MIGRATIONS
from relay.transport import transfer
from runner.trust.checker import Checker
from tests.relay.simulated import Peer, World

STORED = sorted((Path(__file__).parent / "stored").iterdir())
READS = [
    History("general"),
    Who("general"),
    Work("general", all=True),
    Inbox(),
    ListDecisions(all=True),
    GetCharter("general"),
    ListGrants("bob"),
    ListWebhooks(),
    Usage("general"),
    WrapupStatus("general"),
]
READS_SINCE_9 = [ListChanges("general", 1), ListMachines(), ListHolders(), ListRules("bob")]


def run(peer, action):
    def perform(request):
        return not isinstance(request, actions.Ahead) and peer.call(*actions.op_and_key(request))

    return actions.run(action, perform)


def holds(found, expected):
    """A later version may add fields, and nothing else."""
    if isinstance(expected, dict):
        return all(name in found and holds(found[name], value) for name, value in expected.items())
    if isinstance(expected, list):
        return len(found) == len(expected) and all(map(holds, found, expected))
    return found == expected


@pytest.mark.parametrize("stored", STORED, ids=lambda folder: folder.name)
def test_a_stored_relay_opens_whole_and_goes_on_working(stored, tmp_path):
    shutil.copytree(stored, tmp_path / "data")
    expected = json.loads((stored / "expected.json").read_text())
    world = World(tmp_path / "data", empty=False)
    ann, bob = (Peer(world, expected["tokens"][name]) for name in ("ann", "bob"))
    for op in READS:
        found = msgspec.to_builtins(ann.call(op))
        assert holds(found, expected[type(op).__name__]), found

    file = ann.log()[0].attachments[0]
    assert run(ann, transfer.download("general", 1, 0, file)) == b"line one\n"
    bob.call(Checking(False, "box"))  # these peers prove nothing
    ann.call(Decide("general", ann.call(ListDecisions())[0].seq, "1"))
    assert [decision.answer for decision in bob.serve().turn("done").decisions] == ["Postgres"]
    world.store.db.close()


def test_the_format_that_is_written_today_has_a_stored_relay():
    file = Path(__file__).parent / f"stored/v{len(MIGRATIONS)}/relay.db"
    with closing(sqlite3.connect(f"{file.as_uri()}?immutable=1", uri=True)) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (len(MIGRATIONS),)


@pytest.mark.parametrize(
    ("version", "served"), [("v9", (False, False, 0)), ("v11", (True, True, 2))]
)
def test_how_an_agent_was_served_is_known_since_version_11(version, served, tmp_path):
    stored = shutil.copytree(Path(__file__).parent / "stored" / version, tmp_path / "data")
    world = World(stored, empty=False)
    ann = Peer(world, json.loads((stored / "expected.json").read_text())["tokens"]["ann"])
    (bob,) = (one for one in ann.call(Who("general")) if one.name == "bob")
    assert (bob.worktree, bob.read_only, bob.workers) == served
    world.store.db.close()


def test_version_9_gives_its_change_steps_steer_approval_proofs_and_machine(tmp_path):
    stored = shutil.copytree(Path(__file__).parent / "stored/v9", tmp_path / "data")
    expected = json.loads((stored / "expected.json").read_text())
    tokens, world = expected["tokens"], World(stored, empty=False)
    owners, agents = (Keys.decode(expected["keys"][name]) for name in ("ann", "bob"))
    ann, bob = Peer(world), Peer(world)
    ann.call(Hello(tokens["ann"], VERSION, *introduce(owners)))
    bob.call(Hello(tokens["bob"], VERSION, *introduce(agents)))
    for op in READS_SINCE_9:
        found = msgspec.to_builtins(ann.call(op))
        assert found and holds(found, expected[type(op).__name__]), found

    request = bob.log()[0]
    (patch,) = run(ann, changes.fetch(owners, "general", 1)).found
    assert patch.own and patch.data.decode().endswith(" hello\n+答え\n")
    reader = StepReader(owners, ann.why(request))
    said, call, result, todo, steer, lines = reader.take(ann.call(reader.request()))
    assert (said.text, call.tool, result.failed) == ("見ます", "Bash", True)
    assert (todo.todos[0].state, lines.text) == ("completed", "one\ntwo")
    assert ann.log()[steer.seq - 1].deliveries[0].steer == "taken"

    with closing(Checker(tmp_path, agents)) as checker:
        checker.rules.learn(rule.proof for rule in bob.call(Checking(True, "box")) if rule.proof)
        assert checker.rules.value(f"{claims.SETTING}effort") == "high"
        proved = checker.verifier.request(request, claims.message_digest(request), worker=False)
        assert proved.claim.by_owner
    ann.send("@bob once more")
    assert bob.serve().claim().kept == ["host pypi.org"]

    assert Peer(world, tokens["box"]).call(EnrolAgent("site", new_secret())).name == "site"
    invited = Peer(world).call(Join(tokens["open"], new_secret(), VERSION))
    assert unwrap(expected["keys"]["link"], invited.box).machine == "spare"
    world.store.db.close()
