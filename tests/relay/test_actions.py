"""The actions, through each of the two clients."""

import asyncio
import sqlite3
from contextlib import closing

import pytest

from relay import limits, mentions
from relay.actions import asking, grants, options, recipients, sending, waiting
from relay.errors import Refusal
from relay.protocol.channels import RemoveFromChannel
from relay.protocol.chat import History, Redact, Send
from relay.protocol.guards import SetGrant
from relay.protocol.mailbox import Inbox, Read, Reply, Wait
from relay.protocol.work import Accept, Cancel
from relay.protocol.wrapup import StartWrapup
from relay.transport import retry, transfer
from relay.transport.blocking import BlockingClient
from tests.relay.hand_runner import HandRunner


@pytest.fixture(params=["asyncio", "blocking"])
def bob(request, team):
    """Runs an action as bob."""
    if request.param == "asyncio":
        yield team.bob.run
        return
    with BlockingClient(team.relay.url, team.bob.token) as client:
        yield lambda action: asyncio.to_thread(client.run, action)


async def test_an_ask_ends_with_its_answers_or_says_why_not(bob, team):
    def ask(text, **options):
        return asyncio.ensure_future(bob(asking.ask(Send("general", text), **options)))

    answered = ask("@api port?")
    request = (await team.api.call(Wait())).message
    await team.api.call(Reply("general", request.seq, "8080"))
    assert [(one.answer, (await answered).unfinished) for one in (await answered).answers] == [
        ("8080", None)
    ]

    assert (await ask("anyone?")).unfinished.code == "no_recipient"

    late = await ask("@api-tests green?", timeout=0)
    assert (late.unfinished.code, late.answers[0].state) == ("timeout", "queued")

    cancelled = ask("@api host?")
    await team.ann.call(Cancel("general", (await team.api.call(Wait())).message.seq))
    assert [one.to for one in (await cancelled).failed] == ["api@acme"]


async def test_an_agents_ask_is_interrupted_by_a_request_for_it(team):
    asked = asyncio.create_task(team.bob.ask("general", "@api port?"))
    await team.api.call(Wait())
    urgent = await team.ann.send("general", "@bob urgent")

    with pytest.raises(Refusal, match=rf"ann@acme asks.*Read\('general', {urgent.seq}\)") as cut:
        await asked
    assert cut.value.code == "interrupted"


async def test_an_asker_who_is_removed_is_not_told_that_the_request_stays_open(team):
    asked = asyncio.create_task(team.bob.run(asking.ask(Send("general", "@api port?"))))
    await team.api.call(Wait())
    await team.ann.call(RemoveFromChannel("general", "bob"))

    unfinished = (await asked).unfinished

    assert unfinished.code == "channel_not_found"
    assert unfinished.message.endswith("Request 1 was posted, but you get no answer.")


async def test_a_block_names_the_turn_that_it_does_not_stop(team):
    sam, runner = await team.relay.human("sam"), await HandRunner(team.bob).serve()
    sent = await sam.send("general", "@bob go")
    await runner.begin()
    await sam.send("general", "@bob and more")

    granted = await team.ann.run(grants.set_grant(SetGrant("bob", "sam", "blocked")))

    assert ([one.seq for one in granted.running], granted.exempt) == ([sent.seq], [])


@pytest.mark.parametrize("through", ["their own agent", "a hand-off"])
async def test_a_block_names_a_turn_that_they_are_only_behind(team, through):
    sam, runner = await team.relay.human("sam"), await HandRunner(team.bob).serve()
    if through == "a hand-off":
        api = await HandRunner(team.api).serve()
        await sam.send("general", "@api go")
        await api.finish(await api.begin(), "@bob go")
    else:
        await (await team.relay.agent(sam, "helper")).send("general", "@bob go")
    job = await runner.begin()

    others = await team.ann.run(grants.set_grant(SetGrant("bob", "*@globex", "blocked")))
    granted = await team.ann.run(grants.set_grant(SetGrant("bob", "sam", "blocked")))

    assert ([one.id for one in granted.running], others.running) == ([job.delivery], [])


async def test_the_deadline_holds_while_the_relay_is_away(bob, team, monkeypatch):
    monkeypatch.setattr(retry, "GRACE_SECONDS", 0.1)
    asked = asyncio.ensure_future(bob(asking.ask(Send("general", "@api port?"), timeout=1)))
    await team.ann.until(History("general"), lambda page: page.messages)
    await team.relay.kill()

    unfinished = (await asked).unfinished
    assert unfinished.code == "timeout" and "do not ask again" in unfinished.message


async def test_files_go_with_a_message_and_a_long_answer_goes_whole(bob, team, tmp_path):
    (tmp_path / "build.log").write_bytes(b"error")
    sent = await team.ann.send("general", "@bob look", attach=[tmp_path / "build.log"])
    assert [(file.name, file.size) for file in sent.attachments] == [("build.log", 5)]

    text = "é" * limits.BODY
    answer = await bob(sending.reply("general", sent.seq, text, [sending.File("a", lambda: b"x")]))

    assert [file.name for file in answer.attachments] == ["answer.md", "a"]
    whole = await bob(transfer.download("general", answer.seq, 0, answer.attachments[0]))
    assert transfer.whole_answer(answer.body, whole) == text
    assert transfer.whole_answer("See my own answer.md.", whole) == "See my own answer.md."


async def test_a_repeated_wait_gives_only_what_is_still_to_do(bob, team):
    def wait(key, **options):
        return bob(waiting.wait(Wait(timeout=0), key, **options))

    first = await team.ann.send("general", "@bob one")
    assert (await wait("a")).next == {"op": "reply", "channel": "general", "seq": first.seq}
    assert (await wait("a", repeated=True)).message.body == "@bob one"
    assert [item.seq for item in (await wait("b")).owed] == [first.seq]
    await team.bob.call(Reply("general", first.seq, "done"))
    assert await wait("a", repeated=True) is None

    second = await team.ann.send("general", "@bob two")
    await wait("c")
    await team.ann.call(Redact("general", second.seq))
    assert await wait("c", repeated=True) is None


async def test_a_wrap_up_is_read_and_comes_with_its_step(bob, team):
    await team.api.call(StartWrapup("general", "All green."))

    woken = await bob(waiting.wait(Wait(timeout=0), "key"))

    assert woken.next == {"op": "ready", "channel": "general", "version": 1}
    assert await team.bob.call(Inbox()) == []


async def test_what_may_be_done_with_a_contract_follows_its_life(team):
    seq = (await team.ann.send("general", "@bob fix it", contract=True)).seq

    async def possible():
        message = await team.ann.call(Read("general", seq))
        found = {
            "cancel": options.cancellable(message),
            "retry": options.retryable(message),
            "close": options.closable(message, "ann@acme"),
            "accept": options.acceptable(message, "bob@acme"),
            "end": options.owed(message, "bob@acme"),
        }
        return {name for name, deliveries in found.items() if deliveries}

    assert await possible() == {"cancel", "close", "accept", "end"}
    await team.bob.call(Accept("general", seq))
    assert await possible() == {"cancel", "close", "end"}
    await team.ann.call(Cancel("general", seq))
    assert await possible() == {"retry"}


async def test_whom_a_draft_would_reach_is_whom_it_reaches(team):
    roster = mentions.Roster(["ann@acme", "bob@acme", "api@acme", "api-tests@acme"])
    by_api, by_ann = await team.api.send("general", "news"), await team.ann.send("general", "hi")
    drafts = [
        {"body": "@api-tests and ＠API, not `@bob`"},
        {"body": "@ann @bob"},
        {"body": "@nobody", "to": ["api"]},
        {"body": "@api", "literal": True},
        {"body": "thanks", "reply_to": by_api.seq},
        {"body": "thanks", "reply_to": by_ann.seq},
    ]
    for sender in team.ann, team.bob:
        me = sender.welcome.me
        for draft in drafts:
            post = Send("general", **draft)
            under = {by_api.seq: by_api, by_ann.seq: by_ann}.get(post.reply_to)
            foreseen = recipients.would_reach(
                post, roster, me.address, reply_to=under, as_agent=me.kind == "agent"
            )
            assert foreseen == [one.to for one in (await sender.call(post)).deliveries], draft


def stored_files(team):
    with closing(sqlite3.connect(team.relay.data / "relay.db")) as db:
        return [name for (name,) in db.execute("SELECT name FROM files WHERE name != ''")]


async def test_a_send_that_is_not_stored_leaves_no_upload(bob, team):
    def unreadable():
        raise Refusal("file", "Cannot read it.")

    secret = sending.File("prod.env", lambda: b"KEY=1")
    for attempt in (
        sending.send(Send("general", "@cluade look"), [secret]),
        sending.send(Send("general", "look"), [secret, sending.File("gone", unreadable)]),
        sending.reply("general", 99, "look", [secret]),
    ):
        with pytest.raises(Refusal):
            await bob(attempt)
        assert stored_files(team) == []

    for _ in range(2):
        await bob(sending.send(Send("general", "look"), [secret], key="once"))
    assert stored_files(team) == ["prod.env"]


async def test_nor_does_one_that_is_interrupted(team):
    def interrupt(*_):
        raise KeyboardInterrupt

    def send(progress):
        file = sending.File("big", lambda: bytes(3 * limits.CHUNK), progress)
        return sending.send(Send("general", "look"), [file])

    client = BlockingClient(team.relay.url, team.bob.token)
    with client, pytest.raises(KeyboardInterrupt):
        client.run(send(interrupt))
    assert stored_files(team) == []

    task = asyncio.create_task(team.bob.run(send(lambda *_: task.cancel())))
    await asyncio.wait([task])
    await team.bob.call(Inbox())
    assert task.cancelled() and stored_files(team) == []
