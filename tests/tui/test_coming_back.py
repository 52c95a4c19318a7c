"""Work, cost, search and the digest cover all my channels."""

import time

import pytest

from relay.protocol.channels import AddToChannel, CreateChannel
from relay.protocol.digest import GetDigest, MarkLooked
from tests.relay.hand_runner import HandRunner


@pytest.fixture
async def bob(team):
    await team.ann.call(CreateChannel("ops"))
    await team.ann.call(AddToChannel("ops", "bob"))
    runner = await HandRunner(team.bob).serve()
    for channel in "general", "ops":
        await team.ann.send(channel, f"@bob tidy {channel}")
        await runner.turn(f"tidied {channel}", cost_usd=0.25)
    return runner


async def test_work_in_another_channel_is_listed_and_acted_on_there(team, screen, bob):
    await team.ann.send("general", "@api wait here")
    async with screen() as ann:
        await ann.press("alt+w")
        await ann.sees("wait here", "$0.50 in all")
        await team.ann.send("ops", "@bob restart it")
        await ann.sees("─ #ops ─", "restart it", pane="work")
        await ann.press("down", "x")
        await ann.sees("Cancel #3?", "stops bob")
        await ann.press("ctrl+y")
        await team.ann.until_state(3, "cancelled", channel="ops")
        await ann.sees("wait here", gone=["restart it"], pane="work")


async def test_a_search_finds_and_goes_to_another_channel(screen, bob):
    async with screen() as ann:
        await ann.press("ctrl+f", *"tidied")
        await ann.sees("#ops #2", "#general #2")
        await ann.press("enter")
        await ann.sees("tidied ops", pane="chat")


async def test_after_a_while_away_the_digest_is_offered_once(team, screen, bob):
    await team.ann.call(MarkLooked(time.time() - 7200))
    async with screen() as ann:
        await ann.sees("2 answered")
        await ann.enter("/digest")
        await ann.sees("Answered 2", "tidy ops", "2 requests", "$0.50")
        await ann.press("end", "up", "enter")
        await ann.sees("tidied ops", gone=["2 answered"])
    assert (await team.ann.call(GetDigest())).answered == []
