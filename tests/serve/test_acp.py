"""Serving an agent through the Agent Client Protocol, from the mention to the change."""

import asyncio

from tests import acp_agents
from tests.serve.machines import ask, outcome, request
from tests.serve.test_models import pending


async def test_its_question_is_a_decision_and_its_work_a_change(
    ann, machines, team, relay, mock, tmp_path
):
    env = await asyncio.to_thread(acp_agents.clean_environment, mock, "copilot", tmp_path / "home")
    machine, laptop = await machines(team.bob, **env), await machines(ann)
    machine.make_repository()
    served = await machine.serve("--runner", "copilot")

    seq = await request(ann, "the word is quince [[run echo more >>README]]")
    decision = await pending(ann)
    await asyncio.to_thread(laptop.party, "decision", "answer", str(decision.seq), "allow")
    done = await outcome(ann, seq)
    follow_up = await ask(ann, "[[recall]]", reply_to=done.answer_seq)

    assert decision.options == ["allow", "deny"] and "echo more >>README" in decision.call
    assert (done.change.files, done.change.added, done.tokens) == (1, 1, 30)
    assert "quince" in follow_up.answer and "no sandbox" in served.log

    stranger = await relay.human("cy")
    await ann.until_state(await request(stranger, "hi"), "waiting_owner")
