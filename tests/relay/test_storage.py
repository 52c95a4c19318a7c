"""Nobody fills the disk for the rest, and what is erased or never sent leaves nothing."""

import ipaddress
import os
import shutil
from types import SimpleNamespace

import pytest

from relay import limits
from relay.errors import Refusal
from relay.protocol.channels import LeaveChannel, SetCharter, SetRole
from relay.protocol.chat import Redact, Send
from relay.protocol.files import Discard
from relay.protocol.mailbox import Reply, Wait
from relay.protocol.members import RemoveMember
from relay.protocol.webhooks import RemoveWebhook, SetWebhook
from relay.transport import transfer
from tests.relay.simulated import World
from tests.relay.test_files import run
from tests.relay.test_webhooks import SECRET

DISK = 64 * limits.MIB


def files_of(world):
    return list(world.path.parent.glob("relay.db*"))


def is_on_disk(world, text):
    return any(text.encode() in path.read_bytes() for path in files_of(world))


@pytest.fixture
def small_disk(world, monkeypatch):
    """As the operating system would report it; the value says how much of it is taken."""

    def used():
        return sum(path.stat().st_size for path in files_of(world))

    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=DISK - used()))
    world.wait(2)
    return used


def flood(peers):
    """Long messages from each in turn, until the first refusal."""
    last = None
    with pytest.raises(Refusal) as refused:
        for n in range(DISK // limits.BODY):
            last = peers[n % len(peers)].send("x" * limits.BODY)
    return refused.value, last


def test_a_guest_org_gets_a_share_of_the_disk_however_many_they_are(world, small_disk):
    gus = world.human("gus", "initech")
    agents = [world.agent(gus, f"agent-{n}") for n in range(5)]
    refusal, last = flood([gus, *agents])
    assert (refusal.code, "initech has used up" in refusal.message) == ("quota", True)
    assert small_disk() < DISK / 3

    world.crash(world.ann, gus)
    flood([world.human("gil", "initech")])
    assert small_disk() < DISK / 3
    assert world.ann.send("x" * limits.BODY)
    for seq in range(last.seq - 3, last.seq + 1):
        world.ann.call(Redact("", seq))
    assert gus.send("x" * limits.BODY)


def test_room_is_kept_for_answers_and_for_revoking_and_redacting(world, small_disk):
    request = world.ann.send("@bob go")
    job = world.bob.serve().begin()
    colleagues = [world.human(f"colleague-{n}") for n in range(12)]
    last, *_ = [flood([one])[1] for one in colleagues]
    assert world.ann.refusal(Send("", "x" * limits.BODY)).code == "storage_full"
    assert small_disk() < DISK - limits.DISK_RESERVE / 2

    assert world.bob.finish(job, "y" * limits.BODY).state == "replied"
    world.ann.call(Redact("", last.seq))
    world.ann.call(RemoveMember("colleague-0"))
    assert world.ann.fate(request) == ("replied", None)


def test_a_guest_org_shares_one_rate_and_a_quarter_of_the_quota(tmp_path):
    world = World(tmp_path, rate=1, quota=4000)
    gus, gil = world.human("gus", "initech"), world.human("gil", "initech")
    run(gus, transfer.upload("a", b"x" * 600))
    assert gil.refusal(next(transfer.upload("b", b"x" * 600))).code == "quota"
    run(world.ann, transfer.upload("c", b"x" * 3000))
    for n in range(10):
        gus.send(str(n))
    assert gil.refusal(Send("", "more")).code == "rate_limited"


def test_an_upload_that_no_message_took_can_be_erased(world):
    first = run(world.ann, transfer.upload("prod.env", b"KEY=hunter2"))
    assert world.ann.refusal(Send("", "@bobb look", files=[first])).code == "mention_not_found"
    world.bob.call(Discard([first]))
    assert is_on_disk(world, "hunter2")
    world.ann.call(Discard([first]))
    assert not is_on_disk(world, "hunter2") and not any(world.room.file_bytes.values())


def test_a_redaction_takes_the_copies_that_were_never_sent(world):
    _, second = (run(world.ann, transfer.upload("prod.env", b"KEY=hunter2")) for _ in range(2))
    world.ann.call(Redact("", world.ann.send("look", files=[second]).seq))
    assert not is_on_disk(world, "hunter2") and not any(world.room.file_bytes.values())


def test_a_large_file_is_erased_in_portions_even_across_a_crash(world):
    data = b"hunter2" + os.urandom(5 * limits.MIB) + b"hunter2"
    sent = world.ann.send("", files=[run(world.ann, transfer.upload("a", data))])
    world.ann.call(Redact("", sent.seq))
    assert is_on_disk(world, "hunter2") and not world.ann.log()[0].attachments
    world.crash(world.ann)
    world.wait(2)
    assert not is_on_disk(world, "hunter2")


@pytest.mark.parametrize(
    ("write", "replace"),
    [
        (SetCharter("", "key: hunter2", 99), SetCharter("", "none", 99)),
        (SetRole("", "bob", "key: hunter2"), SetRole("", "bob", "none")),
        (SetRole("", "bob", "key: hunter2"), LeaveChannel("")),
        (SetWebhook("http://127.0.0.1/hunter2", SECRET), SetWebhook("http://127.0.0.1/", SECRET)),
        (SetWebhook("http://127.0.0.1/hunter2", SECRET), RemoveWebhook()),
    ],
)
def test_a_text_that_was_replaced_is_gone(tmp_path, write, replace):
    world = World(tmp_path, webhook_networks=[ipaddress.ip_network("127.0.0.1")])
    world.ann.call(write)
    world.ann.call(SetCharter("", "<!-- ap:division:start --><!-- ap:division:end -->", 99))
    world.ann.call(write)
    assert is_on_disk(world, "hunter2")
    world.ann.call(replace)
    world.wait(1)
    assert not is_on_disk(world, "hunter2")


def test_a_redaction_spares_the_stored_replies_that_quote_something_else(world):
    one, two = world.ann.send("@bob one"), world.ann.send("@bob two")
    world.bob.call(Wait(), key="first")
    world.bob.call(Reply("", one.seq, "done"))
    world.bob.call(Wait(), key="second")
    world.ann.call(Redact("", one.seq))
    assert world.bob.refusal(Wait(), key="first").code == "redacted"
    assert world.bob.call(Wait(), key="second").message.seq == two.seq
