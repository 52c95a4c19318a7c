"""A guest's view of work that began without them, and what they may do to their hosts."""

import pytest

from relay.actions import changes, options
from relay.errors import Refusal
from relay.protocol import VERSION
from relay.protocol.changes import Captured
from relay.protocol.channels import (
    Archive,
    CreateChannel,
    LeaveChannel,
    NameModerator,
    OpenDm,
    RemoveFromChannel,
)
from relay.protocol.chat import History, Observe, Redact
from relay.protocol.events import DeliveryChanged
from relay.protocol.members import Invite, RemoveMember
from relay.protocol.session import Hello, new_secret
from relay.protocol.work import Work
from relay.transport import transfer
from runner.mcp.advice import LIVE_TOOLS
from tests.relay.hand_runner import HandRunner
from tests.relay.simulated import Peer


def test_a_thread_that_began_before_a_guest_came_opens_by_its_root(world):
    root, unanswered = world.ann.send("before"), world.ann.send("also before")
    earlier_reply = world.ann.send("still before", reply_to=root.seq)
    gus = world.human("gus", "initech")
    world.ann.send("since", reply_to=root.seq)

    (seen,) = gus.call(History("general", thread=root.seq)).messages

    assert (seen.body, seen.thread) == ("since", root.seq)
    for hidden in unanswered, earlier_reply:
        assert gus.refusal(History("general", thread=hidden.seq)).code == "message_not_found"


def test_neither_person_of_a_direct_conversation_overrules_the_other(world):
    carl, gus = world.human("carl"), world.human("gus", "initech")
    direct = carl.call(OpenDm("gus")).name
    agreed, own = carl.send("what we agreed", direct), gus.send("my own", direct)

    assert gus.refusal(Redact(direct, agreed.seq)).code == "forbidden"
    assert gus.refusal(RemoveFromChannel(direct, "carl")).code == "direct"
    gus.call(Redact(direct, own.seq))
    assert [one.body for one in carl.log(direct)][:2] == ["what we agreed", ""]


def test_a_person_erases_what_anothers_agent_said_to_them_directly(world):
    carl = world.human("carl")
    direct = carl.call(OpenDm("bob")).name
    echo = world.bob.send("your password is hunter2", direct)

    carl.call(Redact(direct, echo.seq))

    assert carl.log(direct)[0].redacted


@pytest.mark.parametrize(("held_by", "step"), [("gus", "decide"), ("carl", "serve")])
def test_only_an_agents_owner_is_told_to_do_what_only_an_owner_can(world, held_by, step):
    asker = world.human(held_by, "initech") if held_by == "gus" else world.human(held_by)
    world.bob.serve()
    request = asker.send("@bob go" if step == "decide" else "@api go")

    assert world.ann.why(request).next_step["op"] == step
    assert asker.why(request).next is None
    assert "ann@acme" in asker.why(request).story


def test_an_erased_request_is_not_offered_for_a_retry(world):
    request = world.ann.send("@bob oops")
    world.ann.call(Redact("general", request.seq))

    erased = world.ann.log()[0]

    assert [one.state for one in erased.deliveries] == ["cancelled"]
    assert options.retryable(erased) == []


async def test_a_change_for_a_request_from_before_a_guest_came_is_refused_for_good(team):
    runner = await HandRunner(team.bob).serve()
    await team.ann.send("general", "@bob go")
    job = await runner.begin()
    gus = await team.relay.human("gus", org="initech")
    upload = await team.bob.run(transfer.upload("change", b"a patch"))
    done = await runner.finish(job, "done", change=Captured(1, 1, 1, upload, sealed=True))

    with pytest.raises(Refusal, match="for a request that you cannot see"):
        await gus.run(changes.fetch(None, "general", done.answer_seq))


def invite(by, org="", channel="general"):
    by.call(Invite(channel, secret := new_secret(), "guest" if org else "colleague", org))
    return secret


def works(world, secret):
    try:
        world.join(secret, f"n{len(world.room.members)}")
    except Refusal as refusal:
        assert refusal.code == "invite_invalid"
        return False
    return True


@pytest.mark.parametrize("org", ["initech", ""], ids=["a guest", "a colleague"])
@pytest.mark.parametrize("everywhere", [False, True], ids=["from a channel", "from the relay"])
def test_a_removal_ends_the_invites_that_could_let_someone_back(world, org, everywhere):
    world.ann.call(CreateChannel("outage"))
    gus = world.human("gus", org)
    world.ann.call(NameModerator("general", "gus"))
    spare, own = invite(world.ann, org.upper()), invite(gus, org)
    elsewhere, others = invite(world.ann, org, "outage"), invite(world.ann, "globex")

    world.ann.call(RemoveMember("gus") if everywhere else RemoveFromChannel("general", "gus"))

    assert world.ann.log()[-1].body == (
        f"ann@acme removed gus@{org or 'acme'} from this channel. That ended 1 unused invite "
        f"for {org or 'acme'}, which could have let them back."
    )
    working = [works(world, secret) for secret in (spare, own, elsewhere, others)]
    assert working == [False, False, not everywhere, True]


def test_leaving_or_removing_an_agent_ends_no_invite_of_another(world):
    carl, spare = world.human("carl"), invite(world.ann)

    carl.call(LeaveChannel("general"))
    world.ann.call(RemoveMember("bob"))

    assert world.ann.log() == [] and works(world, spare)


@pytest.mark.parametrize("asker", ["ann", "carl"])
def test_the_cause_of_a_failure_is_for_the_owner_and_the_asker(world, asker):
    people = {"ann": world.ann, "carl": world.human("carl"), "dee": world.human("dee")}
    people["gus"] = world.human("gus", "initech")
    for one in people.values():
        one.call(Observe())
    world.bob.serve()
    request = people[asker].send("@bob go")

    world.bob.turn(outcome="failed", reason="command_failed", detail="no /home/ann/merger")

    for name, one in people.items():
        heard = one.take(DeliveryChanged)[-1]
        for view in heard, one.why(request), one.log(), one.call(Work("general", all=True)):
            assert ("merger" in repr(view)) is (name in ("ann", asker))
        assert one.fate(request) == ("failed", "command_failed")
        assert "merger" not in one.log()[-1].body


def test_no_retry_is_offered_for_work_that_ended_with_a_removal(world):
    world.ann.send("@bob go")
    world.ann.call(RemoveFromChannel("general", "bob"))

    assert options.retryable(world.ann.log()[0]) == []


@pytest.mark.parametrize(
    "since",
    [
        RemoveFromChannel("general", "bob"),
        RemoveFromChannel("general", "carl"),
        Redact("general", 1),
        Archive("general"),
    ],
    ids=["its agent left", "its asker left", "erased", "archived"],
)
def test_why_offers_no_retry_that_would_be_refused(world, since):
    carl, onlooker = world.human("carl"), world.human("dee")
    world.bob.serve()
    request = carl.send("@bob go")
    world.bob.turn(outcome="failed")
    offered = [one.why(request).next for one in (world.ann, carl, onlooker)]
    assert ["retry" in (step or "") for step in offered] == [True, True, False]

    world.ann.call(since)

    assert world.ann.why(request).next is None


def test_a_removed_guests_session_is_not_sent_to_a_tool_that_needs_the_relay(world):
    gus = world.human("gus", "initech")
    live = world.agent(gus, "live")
    world.ann.call(RemoveMember("gus"))

    told = LIVE_TOOLS.explain(Peer(world).refusal(Hello(live.token, VERSION)))

    assert "tell your user" in told and "ask_owner" not in told
