import asyncio

import pytest

from relay.protocol.channels import Archive, CreateChannel, ListChannels
from relay.protocol.chat import Redact
from relay.protocol.guards import PauseChannel
from relay.protocol.work import Work
from tests.relay.hand_runner import HandRunner
from tests.tui.seat import bodies, log_of


async def test_what_is_typed_is_sent_as_it_stands(team, screen):
    async with screen() as ann:
        await ann.press(*"one", "ctrl+j", *"你好 twoo", "backspace", "ctrl+j")
        await ann.paste("\tthree\r\nfour")
        await ann.press("enter")

        assert await bodies(team.ann, 1) == ["one\n你好 two\n\tthree\nfour"]
        await ann.sees("你好 two", pane="chat", gone=["sending"])
        assert ann.ui.composer.text == ""


async def test_at_completes_a_name_and_says_who_would_really_wake(team, screen):
    await HandRunner(team.bob).serve()
    async with screen() as ann:
        await ann.press(*"@api-")
        await ann.sees("▌○ api-tests")
        await ann.press("tab", *"and @b", "enter")

        assert ann.ui.composer.text == "@api-tests and @bob "
        await ann.sees("waits for api-tests: ", "wakes bob")


async def test_an_unknown_name_stays_in_the_box_with_the_cause(team, screen):
    async with screen() as ann:
        await ann.enter("@api-typo hi")

        await ann.sees("✗ Nobody in this channel is called @api-typo", "@api-tests")
        assert ann.ui.composer.text == "@api-typo hi"
        await ann.press("ctrl+u")
        await ann.enter("fixed")
        await ann.sees(gone=["Nobody"])
        assert await bodies(team.ann, 1) == ["fixed"]


async def test_a_message_that_the_relay_refuses_comes_back(team, screen):
    await team.ann.call(Archive("general"))
    async with screen() as ann:
        await ann.enter("too late")

        await ann.until(lambda: "✗" in ann.text and ann.ui.composer.text == "too late")
        await ann.sees("is archived", "Ctrl+K.", gone=["-c"])
        assert not ann.ui.store.drafts.outbox


async def test_a_message_over_the_limit_comes_back_whole(screen):
    async with screen() as ann:
        await ann.paste(text := "0123456789 abcde\n" * 17_000)
        await ann.press("enter")

        await ann.sees("256 KiB")
        assert ann.ui.composer.text == text


async def test_each_channel_keeps_its_draft_even_over_a_restart(team, screen):
    await team.ann.call(CreateChannel("ops"))
    async with screen() as ann:
        await ann.press(*"for general", "ctrl+k", *"op", "enter", *"for ops")
        assert (ann.ui.room.here.name, ann.ui.composer.text) == ("ops", "for ops")

    async with screen() as ann:
        assert (ann.ui.room.here.name, ann.ui.composer.text) == ("ops", "for ops")
        await ann.press("ctrl+k", "enter")
        assert ann.ui.composer.text == "for general"


async def test_up_recalls_what_was_sent(team, screen):
    await team.ann.send("general", "from another day")
    async with screen() as ann:
        await ann.enter("just now")
        await ann.press("up")
        assert ann.ui.composer.text == "just now"
        await ann.press("up")
        assert ann.ui.composer.text == "from another day"
        await ann.press("down", "down")
        assert ann.ui.composer.text == ""


@pytest.mark.parametrize(
    ("typed", "sent"),
    [("/etc/hosts is wrong", "/etc/hosts is wrong"), ("//help", "/help"), ("/literal @x", "@x")],
)
async def test_text_that_looks_like_a_command_can_be_sent(team, screen, typed, sent):
    async with screen() as ann:
        await ann.enter(typed)
        assert await bodies(team.ann, 1) == [sent]


async def test_a_mistyped_command_is_not_sent(screen):
    async with screen() as ann:
        await ann.enter("/serach x")

        await ann.sees("There is no /serach. Did you mean /search")
        assert ann.ui.composer.text == "/serach x"


async def test_a_reply_to_an_agent_wakes_it_without_a_mention(team, screen):
    await HandRunner(team.bob).serve()
    await team.bob.send("general", "the build is red")
    async with screen() as ann:
        await ann.press("escape", "r", *"why?")
        await ann.sees("↳ bob the build is red", "wakes bob")
        await ann.press("enter")

        reply = (await log_of(team.ann, lambda found: len(found) == 2))[1]
        assert (reply.reply_to, [each.to for each in reply.deliveries]) == (1, ["bob@acme"])


async def test_due_sends_a_contract_and_a_verdict_closes_it(team, screen):
    bob = await HandRunner(team.bob).serve()
    async with screen() as ann:
        await ann.enter("/due 2h @bob fix the build")
        await ann.sees("§ contract · due ")
        await bob.turn("fixed")
        await ann.sees("needs a verdict")
        await ann.enter("/verdict")
        await ann.sees("it is done")
        await ann.press("enter")

        await ann.sees("verdict: accepted")
        assert await team.ann.call(Work("general")) == []


async def test_a_command_from_the_palette_leaves_the_draft_alone(team, screen):
    async with screen() as ann:
        await ann.press(*"half a thought", "ctrl+p", *"fyi", "enter", *"@bob note", "enter")

        (sent,) = await log_of(team.ann, len)
        assert (sent.body, sent.deliveries[0].wakes) == ("@bob note", False)
        assert ann.ui.composer.text == "half a thought"


async def test_an_erased_message_leaves_the_reply_that_is_being_written(team, screen):
    await team.ann.send("general", "the key is hunter2")
    async with screen() as ann:
        await ann.press("escape", "r")
        await ann.sees("↳ ann the key is hunter2")
        await team.ann.call(Redact("general", 1))

        await ann.sees("This message was erased.", gone=["hunter2"])


async def test_who_would_wake_follows_a_pause_made_elsewhere(team, screen):
    await HandRunner(team.bob).serve()
    async with screen() as ann:
        await ann.press(*"@bob go")
        await ann.sees("wakes bob")
        await team.ann.call(PauseChannel("general"))

        await ann.sees("waits for bob: the channel is paused", "#general · paused")


async def test_an_agent_joins_the_channel_that_it_was_started_in(team, screen, machine):
    async def slow_start(model, name):
        await started.wait()
        return "bob"

    started, machine.serve = asyncio.Event(), slow_start
    for name in "ops", "secrets":
        await team.ann.call(CreateChannel(name))
    async with screen(channel="ops") as ann:
        await ann.enter("/serve claude")
        await ann.enter("/switch secrets")
        started.set()
        await ann.app.workers.wait_for_complete()

        assert [each.name for each in await team.bob.call(ListChannels())] == ["general", "ops"]
        assert ann.ui.composer.text == ""


async def test_mentioning_a_cli_that_is_not_served_says_how_to_start_it(screen):
    async with screen() as ann:
        await ann.enter("@Codex hi")
        await ann.sees("✗ codex is not here yet. To serve it: /serve codex.")
