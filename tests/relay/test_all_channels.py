"""Work, spending and search, over all of a member's channels."""

import pytest

from relay.protocol.channels import AddToChannel, CreateChannel, LeaveChannel
from relay.protocol.chat import Search
from relay.protocol.work import Usage, Work


@pytest.fixture
def world(world):
    world.ann.call(CreateChannel("ops"))
    world.ann.call(AddToChannel("ops", "bob"))
    return world


def ask_in_turn(world, count):
    sent = []
    for number in range(count):
        world.wait(1)
        sent.append(world.ann.send(f"@bob task {number}", ("general", "ops")[number % 2]))
    return [(one.channel, one.seq) for one in sent]


def places(items):
    return [(one.channel, one.seq) for one in items]


def test_work_is_listed_and_paged_across_channels(world):
    asked = ask_in_turn(world, 5)

    newest = world.ann.call(Work("", limit=3, all_channels=True))
    older = world.ann.call(Work("", before=newest[0].id, all_channels=True))

    assert places(older + newest) == asked
    assert places(world.ann.call(Work(""))) == asked[::2]
    assert places(world.ann.call(Work("ops", all_channels=True))) == asked[1::2]


def test_search_is_in_order_of_time_and_paged_across_channels(world):
    asked = ask_in_turn(world, 5)

    newest = world.ann.call(Search("", "task", limit=3, all_channels=True))
    older = world.ann.call(Search("", "task", newest.cursor, all_channels=True))

    assert (newest.more, older.more) == (True, False)
    assert places(older.messages + newest.messages) == asked
    assert places(world.ann.call(Search("", "task")).messages) == asked[::2]


def test_spending_in_another_channel_is_counted(world):
    world.ann.send("@bob go", "ops")
    world.bob.serve().turn("done", tokens=7)

    (spent,) = world.ann.call(Usage("", all_channels=True))

    assert (spent.channel, spent.agent, spent.tokens) == ("ops", "bob@acme", 7)
    assert world.ann.call(Usage("")) == []


def test_nobody_gets_more_than_they_could_channel_by_channel(world):
    ask_in_turn(world, 4)
    guest = world.human("sam", org="globex", channel="ops")
    late = world.ann.send("@bob task for all to see", "ops")
    job = world.bob.serve().begin()

    for reader, visible in (guest, {"ops"}), (world.bob.inside(job), {"general"}):
        found = reader.call(Search("", "task", all_channels=True)).messages
        listed = reader.call(Work("", all=True, all_channels=True))
        assert {one.channel for one in found + listed} == visible
    assert places(guest.call(Search("", "task", all_channels=True)).messages) == places([late])


def test_it_needs_no_first_channel(world):
    carl = world.human("carl")
    world.ann.call(AddToChannel("ops", "carl"))
    carl.call(LeaveChannel("general"))
    asked = ask_in_turn(world, 2)

    assert places(carl.call(Work("", all_channels=True))) == asked[1:]
