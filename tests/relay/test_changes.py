"""What the relay keeps of a turn's change, and for whom."""

import pytest

from relay.actions import changes
from relay.errors import Refusal
from relay.protocol.changes import Captured, DownloadChange, ListChanges
from relay.protocol.chat import Redact, Send
from relay.protocol.decisions import AskOwner, Decide
from relay.protocol.guards import SetGrant
from relay.protocol.model import Counts
from relay.protocol.serving import AddWorker, AskApproval
from relay.protocol.session import new_secret
from relay.protocol.steps import ReadSteps, ReportSteer
from relay.protocol.work import Why
from relay.transport import transfer
from tests.relay.hand_runner import HandRunner

PATCH = b"a patch that is not compressed"


async def captured(agent, sealed=True):
    return Captured(1, 2, 3, await agent.run(transfer.upload("change", PATCH)), sealed)


async def entry(agent, patch):
    upload = await agent.run(transfer.upload("change", changes.pack(patch)))
    return Captured(1, 1, 1, upload, sealed=False)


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


async def worker_of(team, front):
    await front.call(AddWorker(token := new_secret()))
    agent = await team.relay.connect(token)
    return await HandRunner(agent).serve()


async def test_a_workers_change_that_comes_after_the_redaction_is_not_kept(team):
    worker, front = await worker_of(team, team.bob), await HandRunner(team.bob).serve()
    sent = await team.ann.send("general", "@bob go")
    await front.turn("@bob-worker do what was asked")
    job = await worker.begin()
    await team.ann.call(Redact("general", sent.seq))
    await worker.finish(job, outcome="failed", change=await captured(worker.agent))

    assert not await team.ann.call(ListChanges("general", sent.seq)) and not is_stored(team)


@pytest.mark.parametrize("when", ["during the turn", "after it"])
async def test_a_change_goes_with_a_steer_that_its_turn_took(team, when):
    runner = await HandRunner(team.bob).serve()
    sent = await team.ann.send("general", "@bob go")
    job = await runner.begin()
    steer = await team.ann.call(Send("general", "key", to=["bob"], reply_to=sent.seq, steer="soon"))
    await team.bob.call(ReportSteer(steer.deliveries[0].id, True))
    if when == "during the turn":
        await team.ann.call(Redact("general", steer.seq))
    await runner.finish(job, "done", change=await captured(team.bob))
    if when == "after it":
        await team.ann.call(Redact("general", steer.seq))

    assert not await team.ann.call(ListChanges("general", sent.seq)) and not is_stored(team)


async def test_a_change_goes_with_an_erased_steer_that_is_reported_late(team):
    runner = await HandRunner(team.bob).serve()
    sent = await team.ann.send("general", "@bob go")
    job = await runner.begin()
    steer = await team.ann.call(Send("general", "key", to=["bob"], reply_to=sent.seq, steer="soon"))
    await team.ann.call(Redact("general", steer.seq))
    await runner.finish(job, "done", change=await captured(team.bob))
    await team.bob.call(ReportSteer(steer.deliveries[0].id, True))

    assert not await team.ann.call(ListChanges("general", sent.seq)) and not is_stored(team)


@pytest.mark.parametrize("when", ["during the turn", "after it"])
@pytest.mark.parametrize("whose", ["its owner's", "a helper's"])
async def test_a_change_and_steps_go_with_an_answer_that_resumed_the_turn(team, whose, when):
    runner, helper = await HandRunner(team.bob).serve(), await HandRunner(team.api).serve()
    sent = await team.ann.send("general", "@bob go")
    job = await runner.begin()
    if whose == "a helper's":
        await runner.finish(job, "@api which password?")
        answer = (await helper.turn("hunter2")).request.seq + 1
    else:
        turn = await team.relay.connect(runner.tokens[job.delivery])
        asked = await turn.call(AskOwner("general", "which password?"))
        await runner.finish(job)
        await team.ann.call(Decide("general", asked.seq, "hunter2"))
        answer = asked.seq + 1
    job = await runner.begin()
    if when == "during the turn":
        await team.ann.call(Redact("general", answer))
    await runner.finish(job, "done", change=await captured(team.bob))
    if when == "after it":
        await team.ann.call(Redact("general", answer))

    assert not await team.ann.call(ListChanges("general", sent.seq)) and not is_stored(team)
    assert (await team.ann.call(ReadSteps("general", job.delivery))).erased


async def test_one_of_a_workers_two_changes_does_not_pass_for_the_whole(team):
    worker, front = await worker_of(team, team.bob), await HandRunner(team.bob).serve()
    sent = await team.ann.send("general", "@bob go")
    job = await front.begin()
    turn = await team.relay.connect(front.tokens[job.delivery])
    await turn.send("general", "@bob-worker the first half")
    first = await worker.begin()
    aside = await team.relay.connect(worker.tokens[first.delivery])
    said = await aside.send("general", "a secret")
    await worker.finish(first, "done", change=await captured(worker.agent))
    await turn.send("general", "@bob-worker the second half")
    await worker.turn("done", change=await captured(worker.agent))
    await team.ann.call(Redact("general", said.seq))

    assert not await team.ann.call(ListChanges("general", sent.seq))


async def test_erasing_a_call_to_approve_leaves_the_change_whole(team):
    runner = await HandRunner(team.bob).serve()
    sent = await team.ann.send("general", "@bob go")
    job = await runner.begin()
    asked = await team.bob.call(AskApproval(job.delivery, job.fence, "Bash", "curl -u secret"))
    await runner.finish(job, change=await captured(team.bob))
    await team.ann.call(Decide("general", asked.seq, "deny"))
    job = await runner.begin()
    for seq in asked.seq, asked.seq + 1:
        await team.ann.call(Redact("general", seq))
    await runner.finish(job, "done", change=await captured(team.bob))

    assert len(await team.ann.call(ListChanges("general", sent.seq))) == 2


async def test_the_later_half_of_an_erased_change_does_not_pass_for_the_whole(team):
    runner, helper = await HandRunner(team.bob).serve(), await HandRunner(team.api).serve()
    sent = await team.ann.send("general", "@bob go")
    await runner.turn("@api is this secret right?", change=await captured(team.bob))
    handed = await helper.turn("yes")
    job = await runner.begin()
    await team.ann.call(Redact("general", handed.request.seq))
    done = await runner.finish(job, "done", change=await captured(team.bob))

    assert not done.change and not await team.ann.call(ListChanges("general", sent.seq))


async def test_a_workers_change_is_its_fronts_entry_in_a_bakeoff(team):
    worker, front = await worker_of(team, team.bob), await HandRunner(team.bob).serve()
    rival = await HandRunner(team.api).serve()
    sent = await team.ann.send("general", "@bob @api go")
    await rival.turn("api's way", change=await entry(team.api, b"api's"))
    await front.turn("@bob-worker go")
    job = await worker.turn("bob's way", change=await entry(worker.agent, b"bob's"))

    for thread in False, True:
        with pytest.raises(Refusal, match=f"each made a change for {sent.seq}"):
            await team.ann.run(changes.fetch(None, "general", sent.seq, thread=thread))
    answer = job.request.seq + 1
    found, _ = await team.ann.run(changes.fetch(None, "general", answer, thread=True))
    assert [one.data for one in found] == [b"bob's"]
    assert [one.body for one in job.thread] == ["@bob @api go"] and not job.changes


@pytest.mark.parametrize("rival_edits_too", [True, False])
async def test_what_a_rival_handed_off_is_no_part_of_the_winners_thread(team, rival_edits_too):
    winner, rival = await HandRunner(team.bob).serve(), await HandRunner(team.api).serve()
    helper = await HandRunner(await team.relay.agent(team.ann, "helper")).serve()
    sent = await team.ann.send("general", "@bob @api go")
    await winner.turn("bob's way", change=await entry(team.bob, b"bob's"))
    own = await entry(team.api, b"api's") if rival_edits_too else None
    await rival.turn("@helper do the rest", change=own)
    handed = await helper.turn("done", change=await entry(helper.agent, b"helper's"))
    await rival.turn("api's way")

    async def thread_of(seq):
        found, _ = await team.ann.run(changes.fetch(None, "general", seq, thread=True))
        return [one.data for one in found]

    assert await thread_of(sent.seq + 1) == [b"bob's"]
    assert await thread_of(handed.request.seq + 1) == [b"api's"] * rival_edits_too + [b"helper's"]
    with pytest.raises(Refusal, match=f"each made a change for {sent.seq}"):
        await thread_of(sent.seq)


async def test_a_message_with_no_change_says_why(team):
    async def cause(seq):
        with pytest.raises(Refusal) as refused:
            await team.ann.run(changes.fetch(None, "general", seq))
        assert refused.value.code == "no_change"
        return refused.value.message

    runner = await HandRunner(team.bob).serve()
    chat = await team.ann.send("general", "hello")
    assert "no request to an agent" in await cause(chat.seq)

    looked = await team.ann.send("general", "@bob look")
    assert "has not finished" in await cause(looked.seq)
    job = await runner.claim()
    job.level = "read-only"
    done = await runner.finish(await runner.begin(job), "seen")
    assert "could only read" in await cause(done.answer_seq)

    wrote = await team.ann.send("general", "@bob go")
    done = await runner.finish(await runner.begin(), "done", change=await captured(team.bob))
    await team.ann.call(Redact("general", wrote.seq))
    assert "erased" in await cause(wrote.seq) and "erased" in await cause(done.answer_seq)


async def test_a_reader_who_joined_in_mid_thread_is_told_so(team):
    runner = await HandRunner(team.bob).serve()
    first = await team.ann.send("general", "@bob go")
    await runner.turn("done", change=await entry(team.bob, b"one"))
    guest = await team.relay.human("gil", org="other")
    then = await team.ann.send("general", "@bob more", reply_to=first.seq)
    await runner.turn("done", change=await entry(team.bob, b"two"))

    for reader, late in (team.ann, [False, False]), (guest, [True]):
        listed = await reader.call(ListChanges("general", then.seq, thread=True))
        assert [one.joined_late for one in listed] == late
