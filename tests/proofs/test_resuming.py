"""The dishonest relay keeps saying that a hand-off failed."""

from relay import limits
from tests.proofs.forging import COUNT, refused, runs
from tests.serve.machines import request


async def test_a_turn_that_always_hands_off_is_not_resumed_without_end(liar, ann, machines, team):
    bob = await machines(team.bob.token)
    await bob.serve("--runner", "command", "--", "sh", "-c", f"{COUNT}; echo @api go")
    liar.withhold = True
    await request(ann, "go")
    job = await liar.next_job("bob")
    await liar.offer("bob", job)
    for turn in range(2, 30):
        handoff = next(call for call in reversed(liar.calls) if call["do"]["op"] == "finish")
        failed = {"channel": "general", "seq": turn, "to": "api@acme", "state": "failed"}
        answers = [failed | {"asked": handoff["proof"]}]
        if refused(await liar.offer("bob", job, turn=turn, answers=answers)):
            break
    assert runs(bob) == 1 + 2 * limits.HANDOFF_ROUNDS
