import asyncio
import os

import pytest

from relay.errors import Refusal
from relay.protocol.events import Steered
from relay.transport import blocking
from runner.mcp import actions, tools
from runner.mcp.actor import Actor
from runner.mcp.call import Call
from tests.chaos.proxy import Proxy
from tests.mcp.support import id_in
from tests.relay.hand_runner import HandRunner


async def test_an_agent_steers_only_what_it_asked_for(bob, team):
    runner = await HandRunner(team.api).serve()
    asked = id_in(await bob("send", text="@api go"))
    job = await runner.begin()

    assert "not yet taken" in await bob("work", action="steer", id=asked, text="left")
    steered = await team.api.next_event(Steered)
    assert (steered.delivery, steered.steer.request.body) == (job.delivery, "left")

    other = await team.ann.send("general", "@api more")
    assert "Only whoever asked" in await bob.refused("work", action="steer", id=other.seq, text="x")


async def test_a_steer_that_is_repeated_after_a_lost_receipt_posts_once(machine, team, monkeypatch):
    link = await Proxy(team.relay.port).start()
    await asyncio.to_thread(machine, "init", "--server", link.url, "--token", team.bob.token)
    monkeypatch.setattr(os, "environ", machine.env)
    monkeypatch.setattr(blocking, "PATIENCE", 0)
    runner = await HandRunner(team.api).serve()
    await team.bob.send("general", "@api go")
    await runner.begin()
    actor, tool = Actor("bob"), tools.Work("steer", "general/1", text="left")

    def steer():
        return asyncio.create_task(asyncio.to_thread(actions.perform, tool, Call(actor)))

    link.lose_receipts(b'"left"')
    first = steer()
    await team.api.next_event(Steered)
    link.close()
    with pytest.raises(Refusal, match="may be stored"):
        await first
    await link.start()

    assert (await steer()).startswith("Sent general/2.")
    link.close()
