"""Serving an agent through the Agent Client Protocol, from the mention to the change."""

import asyncio

from relay.protocol.machines import SetSetting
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
    assert "with no sandbox" in decision.question and "the sandbox" not in decision.question
    assert (done.change.files, done.change.added, done.tokens) == (1, 1, 30)
    assert "quince" in follow_up.answer and "no sandbox" in served.log

    stranger = await relay.human("cy")
    await ann.until_state(await request(stranger, "hi"), "waiting_owner")


async def test_unsetting_its_model_gives_a_follow_up_its_own_again(
    ann, machines, team, mock, tmp_path
):
    env = await asyncio.to_thread(acp_agents.clean_environment, mock, "copilot", tmp_path / "home")
    served = await (await machines(team.bob, **env)).serve("--runner", "copilot")
    await ann.call(SetSetting("bob", "model", "gpt-5.5"))
    await served.logs("is set to model gpt-5.5")
    first = await ask(ann, "the word is quince")
    assert mock.requests[-1]["body"]["model"] == "gpt-5.5"

    await ann.call(SetSetting("bob", "model", "default"))
    await served.logs("is set to model default")
    follow_up = await ask(ann, "and now?", reply_to=first.answer_seq)

    sent = mock.requests[-1]["body"]
    assert sent["model"] == "mock" and "quince" in str(sent)
    assert "began a new session" in follow_up.answer
