"""Keys, links, boxes and a checker's store, as format 1 wrote them. These are never written again.

The owner, on `laptop`, has replaced her key and linked `machine` since. `idle` has the old key,
for an agent that she renamed from builder to maker.
"""

import shutil
from contextlib import closing
from pathlib import Path

import pytest

from relay.proofs import claims, sealing
from relay.proofs.keys import unwrap
from relay.protocol.model import Message
from relay.transport import links
from runner.identity.clients import ShownFile
from runner.identity.home import Home
from runner.trust.checker import Checker


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(Path(__file__).with_name("stored-v1"), tmp_path / "stored")


def keys_in(folder, name):
    home = Home(folder)
    return home.keys(home.named(name))


def test_a_homes_keys_open_whole(stored):
    root, idle = keys_in(stored / "laptop", "anna"), keys_in(stored / "idle", "builder")
    (former,) = root.former

    assert (root.public, root.org, root.colleagues) == ("f81a27b8a0c81274/", "acme", True)
    assert keys_in(stored / "laptop", "local").secret == root.for_agent("local", 2).secret
    assert idle.public == "fbcceb5a09af4463/agent:builder#4"
    assert (idle.secret, idle.shared) == (former.secret_at(idle.path), former.shared)


def test_a_machines_link_opens_and_still_makes_its_agents_keys(stored):
    machine = keys_in(stored / "machine", "box")
    agent = keys_in(stored / "machine", "command-shop")
    secret = links.key_secret((stored / "link.txt").read_text())

    assert unwrap(secret, (stored / "link.box").read_bytes()) == machine
    assert (Home(stored / "machine").named("box").kind, machine.machine) == ("machine", "box")
    assert agent.secret == machine.for_agent("command-shop", 7).secret
    assert agent.secret == keys_in(stored / "laptop", "anna").secret_at(agent.path)


def test_what_was_sealed_opens(stored):
    root = keys_in(stored / "laptop", "anna")
    steps, change = ((stored / f"{name}.box").read_bytes() for name in ("steps", "change"))

    assert sealing.open_steps(root, steps, "general/3").decode() == "cat 答え"
    assert sealing.open_change(root, change, "general/3/1/1") == (b"diff", True)


def test_a_checker_knows_its_rules_and_what_it_has_run(stored):
    proof = (stored / "request.proof").read_text()
    request = Message(channel="general", seq=42, ts="", body="echo renamed", proof=proof)

    with closing(Checker(stored / "idle", keys_in(stored / "idle", "builder"))) as checker:
        assert checker.rules.name == "maker"
        assert checker.rules.outsiders("read-only") == {
            "*@acme": "read-only",
            "5": "workspace-write",
        }
        proved = checker.verifier.request(request, claims.message_digest(request), worker=False)
        assert proved.claim.by_owner and checker.store.is_spent(proved.id)
        run = checker.store.run(proved.id)
        assert (run.seq, run.phase, run.contributors) == (42, "done", [("own",)])


def test_the_decisions_that_were_shown_are_remembered(stored):
    (file,) = (stored / "laptop/proofs").iterdir()

    assert ShownFile(file).marks()["general/7"] == "628f17b1b0c65295b218b51358281742271d9ae8"
