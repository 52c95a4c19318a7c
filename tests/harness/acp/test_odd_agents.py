"""Whatever an agent does, its turn ends with a stated reason and leaves no process."""

import asyncio
import os
import sys
from pathlib import Path

import pytest

from runner.harness.acp import harness
from runner.harness.base import Answered, Refused
from runner.harness.steps import Todo, TodoList
from tests.harness.test_models import pids


@pytest.fixture
def odd(make_agent):
    script = str(Path(__file__).with_name("odd_agent.py"))
    return lambda how: make_agent(
        "acp", {"PATH": "/usr/bin:/bin"}, argv=(sys.executable, script, how)
    )


async def test_a_crash_is_told_with_its_last_words(odd, lifeline):
    running = asyncio.create_task(odd("crashes").run(f"{lifeline.held_by()} read go <go"))
    go = lifeline.path.with_name("go")
    os.mkfifo(go)
    await lifeline.started()
    await asyncio.to_thread(go.write_text, "go\n")

    ending = (await running).ending

    assert "status 1 before it answered: out of memory" in ending.detail
    await lifeline.ended()


async def test_a_turn_that_hangs_can_be_cancelled(odd, lifeline):
    agent = odd("hangs")
    running = asyncio.create_task(agent.run(lifeline.held_by()))
    await lifeline.started()

    running.cancel()
    await asyncio.wait([running])

    await lifeline.ended()
    assert not pids(agent)


@pytest.mark.parametrize(
    ("how", "said"),
    [
        ("is no agent", "opened no session in 1 s"),
        ("is newer", "speaks version 2"),
        ("is signed out", "could not sign in (Authentication required)"),
    ],
)
async def test_one_that_cannot_start_says_why_in_the_check_and_in_a_turn(
    odd, monkeypatch, how, said
):
    if how == "is no agent":
        monkeypatch.setattr(harness, "START_TIMEOUT_S", 1)
    agent = odd(how)

    [finding] = await agent.harness.check()

    assert finding.state == "error" and said in finding.detail
    assert said in (await agent.run("hi")).ending.detail and not pids(agent)


async def test_garbage_is_passed_over(odd):
    steps = []
    assert await odd("babbles").answer("hi", on_step=steps.append) == "hi"
    assert TodoList((Todo("a", "pending"),)) in steps


async def test_an_unknown_request_is_refused_before_and_during_a_turn(odd):
    assert await odd("asks").answer("hi") == "-32601"


async def test_a_turn_that_did_not_end_well_is_no_answer(odd):
    assert (await odd("refuses").run("no")).ending == Refused("no")
    assert "stopped by itself" in (await odd("stops").run("hi")).ending.detail


async def test_one_that_cannot_load_a_session_goes_on_only_while_it_is_kept(odd):
    agent = odd("echoes")
    first = await agent.run("/clear")
    second = await agent.run("short", after=first, fresh_prompt="full")
    await agent.harness.release(first.session)
    third = await agent.run("short", after=second, fresh_prompt="full")

    assert first.ending == Answered("Request:\n/clear")
    assert (second.ending.text, third.ending.text, third.lost_session) == ("short", "full", True)


async def test_a_model_that_it_cannot_choose_is_never_passed_over(odd):
    assert "cannot use the model big" in (await odd("echoes").run("hi", model="big")).ending.detail


@pytest.mark.parametrize(("argv", "said"), [((), "after `--`"), (("absent",), "not on PATH")])
async def test_an_agent_that_is_not_there_is_reported(make_agent, argv, said):
    [finding] = await make_agent("acp", {"PATH": "/usr/bin"}, argv=argv).harness.check()
    assert finding.state == "error" and said in finding.detail + finding.fix
