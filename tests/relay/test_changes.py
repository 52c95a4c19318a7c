"""What the relay keeps of a turn's change, and for whom."""

import pytest

from relay.actions import changes
from relay.errors import Refusal
from relay.protocol.changes import Captured, DownloadChange, ListChanges
from relay.protocol.chat import Redact
from relay.protocol.guards import SetGrant
from relay.protocol.model import Counts
from relay.protocol.work import Why
from relay.transport import transfer
from tests.relay.hand_runner import HandRunner

PATCH = b"a patch that is not compressed"


async def captured(agent, sealed=True):
    return Captured(1, 2, 3, await agent.run(transfer.upload("change", PATCH)), sealed)


def is_stored(team):
    return any(PATCH in path.read_bytes() for path in team.relay.data.glob("relay.db*"))


async def test_a_repeated_finish_counts_once_and_its_change_is_no_attachment(team):
    runner = await HandRunner(team.bob).serve()
    file = await team.ann.run(transfer.upload("notes", b"x"))
    sent = await team.ann.send("general", "@bob go", files=[file])
    job = await runner.begin()
    for _ in range(2):
        done = await runner.finish(job, "done", change=await captured(team.bob))

    assert done.change == Counts(1, 2, 3)
    assert len(await team.ann.call(ListChanges("general", sent.seq))) == 1
    with pytest.raises(Refusal, match="no such attachment"):
        await team.ann.run(transfer.download("general", sent.seq, 1, sent.attachments[0]))
    await team.ann.call(Redact("general", sent.seq))
    assert not is_stored(team)


async def test_a_change_that_comes_after_the_redaction_is_not_kept(team):
    runner = await HandRunner(team.bob).serve()
    sent = await team.ann.send("general", "@bob go")
    job = await runner.begin()
    await team.ann.call(Redact("general", sent.seq))
    await runner.finish(job, outcome="failed", change=await captured(team.bob), branch="b")

    [story] = await team.ann.call(Why("general", sent.seq))
    assert (story.change, story.branch) == (None, None) and not is_stored(team)


async def test_a_turn_reads_only_what_all_of_its_chain_may(team):
    writer, reader = await HandRunner(team.bob).serve(), await HandRunner(team.api).serve()
    carl = await team.relay.human("carl")
    sent = await team.ann.send("general", "@bob go")
    await writer.turn("done", change=await captured(team.bob, sealed=False))

    for asker, may in (team.ann, True), (carl, False):
        await asker.send("general", "@api look", reply_to=sent.seq)
        job = await reader.begin()
        turn = await team.relay.connect(reader.tokens[job.delivery])
        [change] = await turn.call(ListChanges("general", sent.seq))
        assert (bool(job.changes), change.readable, job.for_another) == (may, may, not may)
        if not may:
            with pytest.raises(Refusal, match="no such change"):
                await turn.call(DownloadChange("general", change.id, 0))
        await reader.finish(job)


async def test_a_rival_is_not_given_the_others_entry(team):
    first = await HandRunner(team.bob).serve()
    opening = await team.ann.send("general", "a bakeoff follows")
    await team.ann.send("general", "@bob @api go", reply_to=opening.seq)
    await first.turn("done", change=await captured(team.bob))
    assert not (await (await HandRunner(team.api).serve()).begin()).changes


async def test_an_agent_that_only_helped_does_not_get_the_change(team):
    carl = await team.relay.human("carl")
    helper = await HandRunner(await team.relay.agent(carl, "helper")).serve()
    await team.ann.call(SetGrant("bob", "carl", "workspace-write"))
    runner = await HandRunner(team.bob).serve()
    sent = await team.ann.send("general", "@bob go")
    await runner.turn("@helper what now?")
    await helper.turn("this")
    job = await runner.turn("done", change=await captured(team.bob, sealed=False))

    assert not job.for_another
    with pytest.raises(Refusal, match="private"):
        await carl.run(changes.fetch(None, "general", sent.seq))
