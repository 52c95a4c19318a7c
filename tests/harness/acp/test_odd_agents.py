"""Whatever an agent does, its turn ends with a stated reason and leaves no process."""

import asyncio
import json
import os
import sys
from pathlib import Path

import pytest
from msgspec.structs import replace

from runner.harness.acp import harness
from runner.harness.acp.agents import AGENTS
from runner.harness.base import Answered, Refused
from runner.harness.steps import Todo, TodoList, ToolUse
from tests.harness.test_models import owner, pids


@pytest.fixture
def odd(make_agent):
    script = str(Path(__file__).with_name("odd_agent.py"))
    return lambda how, **options: make_agent(
        "acp", {"PATH": "/usr/bin:/bin"}, argv=(sys.executable, script, how), **options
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


async def test_one_that_can_only_resume_keeps_its_session(odd):
    outcome = await odd("resumes").run("short", session="s/1", fresh_prompt="full")
    assert json.loads(outcome.ending.text)["method"] == "session/resume"
    assert not outcome.lost_session


async def test_it_is_offered_only_servers_that_it_can_use(odd, tmp_path):
    servers = {
        "new": {"type": "streamable-http", "url": "http://127.0.0.1/new"},
        "old": {"type": "sse", "url": "http://127.0.0.1/old"},
        "program": {"command": "cat"},
    }
    (file := tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
    agent = odd("resumes", mcp_config=file)

    _, warning = await agent.harness.check()
    opening = json.loads(await agent.answer("hi", from_owner=True))

    new, program, party = opening["params"]["mcpServers"]
    assert (new["type"], party["name"]) == ("http", "party")
    assert program["command"].endswith("/bin/cat")
    assert warning.state == "warning" and "no sse MCP server, so it lacks old" in warning.detail


async def test_news_of_a_call_takes_nothing_from_the_answer_and_messages_stay_apart(odd):
    steps = []
    assert await odd("is terse").answer("hi", on_step=steps.append) == "It is built.\n\nAlso: hi"
    assert steps[0] == ToolUse("1", "Bash", "make")


async def test_the_owner_is_shown_a_calls_input_whatever_its_form(odd):
    approve = owner("deny")
    await odd("takes a string").run("hi", tier="workspace-write", approve=approve)
    assert [call.arguments for call in approve.asked] == ['"rm -r src"']


async def test_a_model_that_it_cannot_choose_is_never_passed_over(odd):
    assert "cannot use the model big" in (await odd("echoes").run("hi", model="big")).ending.detail


@pytest.mark.parametrize(("argv", "said"), [((), "after `--`"), (("absent",), "not on PATH")])
async def test_an_agent_that_is_not_there_is_reported(make_agent, argv, said):
    [finding] = await make_agent("acp", {"PATH": "/usr/bin"}, argv=argv).harness.check()
    assert finding.state == "error" and said in finding.detail + finding.fix


@pytest.mark.parametrize(("row", "tokens"), [("acp", 10), ("opencode", 0)])
async def test_a_count_that_may_be_partial_is_not_given(odd, monkeypatch, row, tokens):
    monkeypatch.setitem(AGENTS, "acp", replace(AGENTS[row], args=()))

    assert (await odd("counts").run("hi")).usage.input_tokens == tokens
