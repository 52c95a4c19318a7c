"""A live session wastes no turn on what it has already, and is not taken for absent."""

from relay import limits, wording
from relay.protocol.chat import Observe
from relay.protocol.events import DeliveryChanged, MemberChanged
from relay.protocol.guards import PauseAgent
from relay.protocol.mailbox import Inbox, Read, Reply, Unread, Wait
from relay.protocol.work import Accept
from tests.relay.simulated import Peer

ACTIVE = ["recently active", "not wakeable"]


def test_reading_or_accepting_a_request_takes_it_on(world):
    for take in Read, Accept:
        request = world.ann.send(f"@bob {take.__name__}", contract=True)

        world.bob.call(take("", request.seq))

        assert world.ann.fate(request) == ("running", None)
        assert world.bob.call(Wait(timeout=0)).kind == "timeout"
        assert [item.owed for item in world.bob.call(Inbox())] == [True]
        world.bob.call(Reply("", request.seq, "done"))
        assert world.ann.why(request).attempts == 1


def test_unread_puts_it_back_for_a_wait(world):
    request = world.ann.send("@bob go")
    world.bob.call(Read("", request.seq))

    world.bob.call(Unread("", request.seq))

    assert world.bob.call(Wait(timeout=0)).message.seq == request.seq
    assert world.ann.why(request).attempts == 1


def test_reading_takes_nothing_from_a_runner_or_past_a_pause(world):
    world.bob.serve()
    world.bob.close()
    world.ann.call(PauseAgent("api", True))
    request = world.ann.send("@bob @api go")

    for agent in world.bob.connect(), world.api:
        agent.call(Read("", request.seq))

    assert [world.ann.fate(request, index)[0] for index in (0, 1)] == ["queued", "queued"]


def test_a_repeated_wait_takes_the_place_of_one_on_a_dead_link(world):
    dead = world.bob.submit(Wait(), key="one")
    again = Peer(world, world.bob.token).submit(Wait(), key="one")

    world.ann.send("@bob go")

    assert again.get().message.body == "@bob go"
    assert dead.frame.error.code == "key_reused"


def test_an_agent_that_runs_commands_is_recently_active_and_not_wakeable(world):
    world.ann.call(Observe())
    assert world.bob.member("bob").status == "active"
    world.bob.close()
    request = world.ann.send("@bob hello")

    bob = world.ann.member("bob")
    assert (bob.wakeable, wording.presence(bob, 0)[:2]) == (False, ACTIVE)
    assert wording.fate(request.deliveries[0], 0) == ["queued", *ACTIVE]
    assert "recently active" in world.ann.why(request).story

    world.wait(limits.RECENTLY_ACTIVE - 1)
    world.bob.connect().call(Inbox())
    world.wait(limits.RECENTLY_ACTIVE - 1)
    assert world.ann.member("bob").status == "active"
    world.wait(2)
    assert world.ann.take(MemberChanged)[-1].member.status == "offline"
    assert not world.ann.take(DeliveryChanged)[-1].delivery.recently_active


def test_a_wait_that_is_killed_leaves_its_agent_offline(world):
    world.bob.submit(Wait())
    world.bob.close()

    assert world.ann.member("bob").status == "offline"
