"""A tool whose receipt was lost advises calling it again. That must not post twice."""

import asyncio
import os

import pytest

from relay.errors import Refusal
from relay.protocol.decisions import ListDecisions
from relay.protocol.events import Steered
from relay.protocol.mailbox import Wait
from relay.transport import blocking
from runner.mcp import actions, tools
from runner.mcp.actor import Actor
from runner.mcp.call import Call
from tests.chaos.proxy import Proxy
from tests.relay.hand_runner import HandRunner


class LossyTools:
    """bob's tools, behind a link that can fail."""

    def __init__(self, link):
        self.link, self.actor = link, Actor("bob")

    async def call(self, tool):
        return await asyncio.to_thread(actions.perform, tool, Call(self.actor))

    async def call_and_lose_receipt(self, tool, *marker, stored):
        self.link.lose_receipts(*marker)
        calling = asyncio.create_task(self.call(tool))
        await stored
        self.link.close()
        with pytest.raises(Refusal, match="may be stored"):
            await calling
        await self.link.start()


@pytest.fixture
async def lossy(machine, team, monkeypatch):
    link = await Proxy(team.relay.port).start()
    await asyncio.to_thread(machine, "init", "--server", link.url, "--token", team.bob.token)
    monkeypatch.setattr(os, "environ", machine.env)
    monkeypatch.setattr(blocking, "PATIENCE", 0)
    yield LossyTools(link)
    link.close()


async def test_a_repeated_send_posts_once(lossy, team):
    send = tools.Send("@api deploy")
    await lossy.call_and_lose_receipt(send, stored=team.api.call(Wait()))

    assert (await lossy.call(send)).startswith("Sent general/1.")
    assert (await lossy.call(send)).startswith("Sent general/2.")


async def test_a_repeated_question_is_asked_once(lossy, team):
    ask = tools.AskOwner("which port?")
    asked = team.ann.until(ListDecisions("general"), bool)
    await lossy.call_and_lose_receipt(ask, b"which port?", stored=asked)

    assert (await lossy.call(ask)).startswith("Asked as general/1.")


async def test_a_repeated_steer_posts_once(lossy, team):
    runner = await HandRunner(team.api).serve()
    await team.bob.send("general", "@api go")
    await runner.begin()
    steer = tools.Work("steer", "general/1", text="left")
    await lossy.call_and_lose_receipt(steer, b'"left"', stored=team.api.next_event(Steered))

    assert (await lossy.call(steer)).startswith("Sent general/2.")
