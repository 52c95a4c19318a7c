"""Long calls pause for others, and come out as if they had not."""

import unicodedata

import pytest

from relay import limits
from relay.protocol.channels import Archive, RemoveFromChannel
from relay.protocol.chat import History, Observe, Send, Who
from relay.protocol.events import DeliveryChanged, MemberChanged
from relay.protocol.guards import PauseChannel, SetGuard
from relay.protocol.mailbox import Inbox, MarkRead
from relay.protocol.members import RemoveMember
from relay.protocol.work import Cancel, Work
from relay.server.api import gateway, portions
from relay.server.output import announce
from relay.text import fold
from tests.relay.simulated import Peer

LONG = "a line\n" * 2000


@pytest.fixture(autouse=True)
def small_portions(monkeypatch):
    for name in "_WORK_ENDED", "_MAIL_ENDED", "_LISTED":
        monkeypatch.setattr(portions, name, 3)
    monkeypatch.setattr(portions, "_SCAN_SECONDS", 0.0005)


def once(world, action):
    def meanwhile():
        world.meanwhile = lambda: None
        action()

    world.meanwhile = meanwhile


def test_a_long_text_names_the_same_members(world):
    sent = world.ann.send(f"@api {LONG}`@bob`\n```\n@bob\n```\n@api @api-tests")
    assert [one.to for one in sent.deliveries] == ["api@acme", "api-tests@acme"]
    assert world.ann.refusal(Send("general", f"{LONG}@nobody")).code == "mention_not_found"


def test_a_long_answer_hands_nothing_to_one_who_left_while_it_was_read(world):
    request = world.ann.send("@bob go")
    job = world.bob.serve().begin()
    once(world, lambda: world.ann.call(RemoveFromChannel("general", "api")))
    world.bob.finish(job, f"@api yours\n{LONG}")
    assert world.ann.fate(request)[0] == "replied"


def test_a_long_board_is_whole_and_comes_before_what_changed_meanwhile(world):
    seqs = [world.ann.send(f"@bob {number}").seq for number in range(8)]
    screen = Peer(world, world.ann.token)
    screen.call(Observe())
    once(world, lambda: world.ann.call(Cancel("general", seqs[-1])))
    board = screen.call(Work("general"))
    world.flush()
    assert [one.seq for one in board] == seqs
    kinds = [type(what) for what, _ in screen.received]
    assert kinds.index(Work) < kinds.index(DeliveryChanged)
    assert [one.seq for one in screen.call(Work("general", limit=6))] == seqs[1:-1]


@pytest.mark.parametrize("op", [RemoveMember("bob"), Archive("general")])
def test_a_backlog_ends_in_portions_and_none_of_it_starts(world, op):
    sent = [world.ann.send(f"@bob {number}") for number in range(9)]
    world.bob.serve().begin()
    open_at_pauses = []
    bob, channel = world.bob.welcome.me.id, world.room.directory.channel_named("general").id
    world.meanwhile = lambda: open_at_pauses.append(world.room.queued(bob, channel))
    world.ann.call(op)
    assert open_at_pauses == [5, 2]
    assert {world.ann.fate(one) for one in sent} == {("failed", "removed")}
    assert len(world.bob.tokens) == 1


def test_a_guest_with_many_agents_goes_with_them_all(world):
    gus = world.human("gus", org="globex")
    agents = [world.agent(gus, f"visitor-{number}") for number in range(10)]
    assert len(world.ann.call(Who("general"))) == 15
    world.ann.call(RemoveMember("gus"))
    assert len(world.ann.call(Who("general"))) == 4
    assert not any(one.open for one in (gus, *agents))


def test_adding_work_does_not_put_off_a_removal_for_ever(world, monkeypatch):
    monkeypatch.setattr(gateway, "_MOST_PAUSES", 4)
    world.ann.call(SetGuard("general", 0))
    numbers = iter(range(100))
    world.meanwhile = lambda: [world.bob.send(f"@api {next(numbers)}") for _ in range(3)]
    world.meanwhile()
    world.ann.call(RemoveMember("bob"))
    assert world.ann.call(Work("general")) == []


def test_a_long_inbox_leaves_out_work_that_ended_while_it_was_listed(world):
    seqs = [world.ann.send(f"@bob {number}").seq for number in range(8)]
    once(world, lambda: world.ann.call(Cancel("general", seqs.pop())))
    assert [one.seq for one in world.bob.call(Inbox())] == seqs


def test_much_mail_is_marked_read(world):
    seqs = [world.bob.send(f"@ann {number}").seq for number in range(8)]
    world.ann.call(MarkRead("general", seqs[-2]))
    assert [one.seq for one in world.ann.call(Inbox())] == seqs[-1:]


def test_a_page_ends_early_when_it_has_many_deliveries(world, monkeypatch):
    monkeypatch.setattr(limits, "PAGE_DELIVERIES", 10)
    seqs = [world.ann.send(f"@bob {number}").seq for number in range(30)]
    newest = world.ann.call(History("general"))
    rest = world.ann.call(History("general", before=newest.cursor))
    assert newest.more and not rest.more
    assert [one.seq for one in rest.messages + newest.messages] == seqs


def test_a_crowds_presence_follows_within_moments(world, monkeypatch):
    monkeypatch.setattr(announce, "_ANNOUNCED_AT_ONCE", 1)
    world.ann.call(Observe())
    world.ann.call(PauseChannel("general"))
    world.wait(0.1)
    paused = {one.member.name for one in world.ann.take(MemberChanged) if one.member.hold}
    assert paused == {"bob", "api", "api-tests"}


def test_a_long_text_folds_as_a_short_one_and_a_run_of_marks_in_linear_time():
    words = unicodedata.normalize("NFD", "Việt ＡＢ ﾊﾞｽ… ")
    assert fold(words * 100) == fold(words) * 100
    assert len(fold("\u0316\u0301" * 500_000)) == 10**6
