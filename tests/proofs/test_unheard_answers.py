"""An owner's answer that the relay gives out, and that does not reach the turn in time."""

from relay.protocol.decisions import Decide
from tests.proofs.forging import pending
from tests.serve.machines import outcome, request
from tests.serve.test_models import outside


async def test_the_turn_is_resumed_with_it(team, ann, liar, machines, cli_env):
    liar.rewrite["await_decision"] = lambda reply: reply.update(state="pending", answer=None)
    machine = await machines(team.bob.token, **cli_env)
    await machine.serve("--runner", "claude")
    seq = await request(ann, outside("touch allowed"))
    decision = await pending(ann)

    await ann.call(Decide("general", decision.seq, "allow"))

    assert (await outcome(ann, seq)).state == "replied"
    assert (machine.workspace / "allowed").exists()
