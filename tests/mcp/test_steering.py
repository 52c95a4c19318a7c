from relay.protocol.events import Steered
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
