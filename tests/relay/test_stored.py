"""What an earlier release stored must open whole. These folders are never written again."""

import json
import shutil
from pathlib import Path

import msgspec
import pytest

from relay.protocol.channels import GetCharter
from relay.protocol.chat import History, Who
from relay.protocol.decisions import Decide, ListDecisions
from relay.protocol.guards import ListGrants
from relay.protocol.mailbox import Inbox
from relay.protocol.webhooks import ListWebhooks
from relay.protocol.work import Usage, Work
from relay.protocol.wrapup import WrapupStatus
from relay.transport import transfer
from tests.relay.simulated import Peer, World
from tests.relay.test_files import run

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
    ann.call(Decide("general", ann.call(ListDecisions())[0].seq, "1"))
    assert [decision.answer for decision in bob.serve().turn("done").decisions] == ["Postgres"]
    world.store.db.close()
