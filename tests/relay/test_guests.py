"""A guest's view of work that began without them, and what they may do to their hosts."""

import pytest

from relay.actions import changes, options
from relay.errors import Refusal
from relay.protocol.changes import Captured
from relay.protocol.channels import OpenDm, RemoveFromChannel
from relay.protocol.chat import History, Redact
from relay.transport import transfer
from tests.relay.hand_runner import HandRunner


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
