"""Things done a second time, or undone, in a room that lives long."""

from relay.protocol.channels import (
    AddToChannel,
    Archive,
    CreateChannel,
    LeaveChannel,
    ListChannels,
    OpenDm,
)
from relay.protocol.chat import Redact, Send
from relay.protocol.decisions import AskOwner, Decide, ListDecisions
from relay.protocol.guards import ListGrants, SetGrant
from relay.protocol.mailbox import Ack, Inbox, Read, Reply, Wait
from relay.protocol.members import Invite, RemoveMember
from relay.protocol.session import Join, new_secret
from relay.protocol.work import Cancel
from relay.protocol.wrapup import CancelWrapup, StartWrapup
from tests.relay.simulated import VERSION, Peer


def test_the_default_channel_never_drifts_to_one_of_several(world):
    carl = world.human("carl")
    for name in "guests", "other":
        world.ann.call(CreateChannel(name))
        world.ann.call(AddToChannel(name, "carl"))
    carl.call(OpenDm("ann"))
    carl.call(LeaveChannel("general"))
    assert carl.refusal(Send("", "internal")).next == {"op": "name_channel"}
    carl.call(LeaveChannel("other"))
    assert carl.send("the only one left", "").channel == "guests"
    world.human("gus", "initech", "guests")
    assert carl.refusal(Send("", "internal")).code == "channel_not_found"
    world.ann.call(AddToChannel("general", "carl"))
    assert carl.send("internal", "").channel == "general"


def test_a_guest_is_announced_however_they_come_in(world):
    world.human("gus", "initech").call(LeaveChannel(""))
    world.ann.call(AddToChannel("", "gus"))
    assert ["joined as a guest" in message.body for message in world.ann.log()] == [True, True]


def test_a_guest_who_cancels_a_wrapup_from_before_them_is_not_shown_its_text(world):
    world.ann.call(StartWrapup("", "secret result"))
    assert world.human("gus", "initech").call(CancelWrapup("")).result == ""


def test_an_invite_to_a_channel_that_was_archived_is_refused(world):
    world.ann.call(Invite("", secret := new_secret()))
    world.ann.call(Archive(""))
    assert "archived" in Peer(world).refusal(Join(secret, new_secret(), VERSION, "eve")).message


def test_a_removed_members_grants_go_with_them(world):
    world.human("gus", "initech")
    world.ann.call(SetGrant("bob", "gus", "full"))
    world.ann.call(RemoveMember("gus"))
    world.crash(world.ann)
    assert world.ann.call(ListGrants("bob")) == []


def test_a_direct_conversation_cannot_be_ended_for_good_or_talk_to_nobody(world):
    carl = world.human("carl")
    direct = world.ann.call(OpenDm("carl")).name
    assert carl.refusal(Archive(direct)).code == "direct"
    carl.call(LeaveChannel(direct))
    assert world.ann.refusal(Send(direct, "there?")).code == "peer_gone"
    world.ann.call(OpenDm("carl"))
    assert [one.to for one in world.ann.send("there?", direct).deliveries] == ["carl@acme"]
    world.ann.call(RemoveMember("carl"))
    assert world.ann.call(ListChannels())[-1].peer is None


def test_an_agent_withdraws_its_question_even_once_it_was_read(world):
    asked = world.bob.call(AskOwner("", "moot?"))
    world.ann.call(Read("", asked.seq))
    assert [one.state for one in world.bob.call(Cancel("", asked.seq))] == ["cancelled"]
    assert [one.state for one in world.ann.call(ListDecisions(all=True))] == ["withdrawn"]


def test_a_turn_whose_question_is_withdrawn_goes_on(world):
    bob = world.bob.serve()
    world.ann.send("@bob go")
    job = bob.begin()
    asked = bob.inside(job).call(AskOwner("", "moot?"))
    bob.finish(job)
    world.ann.call(Cancel("", asked.seq))
    assert [one.state for one in bob.claim().decisions] == ["withdrawn"]


def test_only_an_answer_settles_an_approval(world):
    world.human("gus", "initech").send("@bob go")
    (asked,) = world.ann.call(ListDecisions())
    for op in Reply("", asked.seq, "yes"), Ack("", asked.seq), Cancel("", asked.seq):
        assert world.ann.refusal(op).next == {"op": "decide", "seq": asked.seq}
    assert [item.seq for item in world.ann.call(Inbox())] == [asked.seq]
    assert world.ann.call(Decide("", asked.seq, "once")).state == "answered"


def test_an_asker_is_told_when_someone_else_erases_its_request(world):
    world.ann.call(Redact("", world.bob.send("@api use key 123").seq))
    assert world.bob.call(Wait(timeout=0)).kind == "failure"
