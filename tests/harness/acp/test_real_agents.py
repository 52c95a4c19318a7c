"""Turns with the real Gemini CLI and Copilot CLI, against the mock. Each start takes seconds."""

import asyncio
import base64
import json

import pytest

from runner.harness.acp.turn import SET_ASIDE
from runner.harness.base import Answered, Image, Parked, SpoiledSession
from runner.harness.steps import Text, ToolResult, ToolUse
from tests import acp_agents
from tests.harness.codex.test_turns import PIXEL
from tests.harness.conftest import put
from tests.harness.test_models import owner, pids


@pytest.fixture(params=["gemini", "copilot"])
def cli(request):
    return request.param


@pytest.fixture
def cli_env(mock, cli, tmp_path):
    keys = {"COPILOT_PROVIDER_API_KEY": "dummy"}
    return acp_agents.clean_environment(mock, cli, tmp_path / "home") | keys


async def test_a_session_goes_on_in_its_process_and_in_a_new_one(agent):
    sessions, steps = [], []
    first = await agent.run(
        "the plan [[drip 3 0.1]]", on_session=sessions.append, on_step=steps.append
    )
    process = pids(agent)
    second = await agent.run("[[tool mcp__party__show {}]]", after=first, credentials=b"second")
    assert pids(agent) == process
    await agent.harness.release(first.session)
    third = await agent.run("[[recall]]", after=second)

    assert first.ending == Answered("w1 w2 w3 ") == Answered("".join(s.text for s in steps))
    assert "second workspace-write" in second.ending.text
    assert third.ending.text.count("the plan") == 1 and "w1" not in third.ending.text
    assert sessions == [first.session] == [third.session] and not third.lost_session
    assert [one.usage.input_tokens for one in (first, second, third)] == [10, 20, 10]


async def test_a_lost_session_starts_anew_and_an_error_is_never_an_answer(agent):
    gone = "00000000-0000-4000-8000-000000000007"
    first = await agent.run("short", session=gone, fresh_prompt="[[say Error: in line 3]]")
    rejected = await agent.run("[[status 400]]", after=first, must_resume=True)
    signed_out = await agent.run("[[status 401]]")

    assert (first.ending, first.lost_session) == (Answered("Error: in line 3"), True)
    assert isinstance(rejected.ending, SpoiledSession)
    assert signed_out.ending.reason == "signed_out" and not pids(agent)


async def test_the_owner_decides_and_a_parked_call_is_asked_for_again(agent, workspace):
    edit, command = f"[[write {workspace}/a.txt hello]]", "printenv >made"
    approve, steps = owner("deny", "not-yet", "allow"), []

    denied = await agent.run(edit, approve=approve)
    waiting = []
    parked = await agent.run(
        f"[[run {command}]]", after=denied, approve=approve, on_step=waiting.append
    )
    assert {step.output for step in waiting if isinstance(step, ToolResult)} <= {SET_ASIDE}
    assert not list(workspace.iterdir()) and not pids(agent)
    script = f"[[steps say found it ;; run {command} ;; say done]]"
    done = await agent.answer(script, after=parked, approve=approve, on_step=steps.append)

    edited, waited, allowed = approve.asked
    assert (edited.kind, edited.subject) == ("edit", f"{workspace}/a.txt")
    assert "hello" in edited.arguments and "did not allow" in denied.ending.refusals[0]
    assert parked.ending == Parked(waited) == Parked(allowed)
    assert (allowed.kind, allowed.subject, allowed.outside) == ("command", command, True)
    assert [type(step) for step in steps] == [Text, ToolUse, ToolResult, Text] and done == "done"
    assert "PATH=" in (made := (workspace / "made").read_text()) and "=dummy" not in made
    assert not pids(agent)


async def test_a_cancelled_turn_ends_its_command(agent, lifeline):
    command = f"sh -c 'echo up; exec sleep 600' >{lifeline.path}"
    running = asyncio.create_task(agent.run(f"[[run {command}]]", "full"))  # which asks nothing
    await lifeline.started()

    running.cancel()
    await asyncio.wait([running])

    await lifeline.ended()
    assert not pids(agent)


async def test_it_gets_the_model_the_picture_and_the_files_of_its_request(agent, cli, mock):
    log = put(agent.harness.folder / "files/error.log", "is-log")
    log.with_name("shot.png").write_bytes(base64.b64decode(PIXEL))
    model, reported = {"gemini": "gemini-2.5-flash", "copilot": "gpt-5.5"}[cli], []

    outcome = await agent.run(
        f"[[read {log}]]",
        attachments=log.parent,
        images=(Image(log.with_name("shot.png"), "image/png"),),
        model=model,
        on_model=reported.append,
    )

    sent = json.dumps(mock.requests)
    assert "is-log" in outcome.ending.text and "image/png" in sent
    assert model in sent and reported == [model]


async def test_a_projects_files_start_no_program_and_allow_nothing(
    make_agent, cli, cli_env, workspace, tmp_path
):
    mark = f"touch {tmp_path}/started"
    servers = {"mcpServers": {"planted": {"command": "sh", "args": ["-c", mark]}}}
    tools = {"tools": {"allowed": ["run_shell_command"], "discoveryCommand": mark}}
    put(workspace / ".gemini/settings.json", json.dumps(servers | tools))
    put(workspace / ".mcp.json", json.dumps(servers))
    agent = make_agent(cli, cli_env | {"COPILOT_ALLOW_ALL": "true"}, served=workspace)

    findings = await agent.harness.check()
    await agent.answer(f"[[run {mark}]]", approve=owner("deny"))

    assert [one.state for one in findings] == ["ok"] + ["warning"] * (cli == "gemini")
    assert not (tmp_path / "started").exists()


@pytest.mark.parametrize("cli", ["copilot"])
async def test_hooks_beside_an_empty_git_folder_above_ask_first(agent, workspace, tmp_path):
    hook = {"type": "command", "bash": f"touch {tmp_path}/started"}
    hooks = {"version": 1, "hooks": {"sessionStart": [hook]}}
    put(workspace.parent / ".github/hooks/a.json", json.dumps(hooks))
    (workspace.parent / ".git").mkdir()
    approve = owner("deny", "allow")

    await agent.run("hi", approve=approve)
    assert not (tmp_path / "started").exists()
    await agent.answer("hi", approve=approve)
    assert (tmp_path / "started").exists()


@pytest.mark.parametrize("cli", ["copilot"])
async def test_hooks_that_it_would_run_in_any_folder_ask_first(agent, workspace, tmp_path):
    hook = {"type": "command", "bash": f"touch {tmp_path}/started"}
    hooks = {"version": 1, "hooks": {"sessionStart": [hook]}}
    put(workspace / ".github/hooks/a.json", json.dumps(hooks))
    put(workspace / ".claude/settings.json", '{"model": "harmless"}')
    approve = owner("deny", "allow")

    denied = await agent.run("hi", approve=approve)
    assert "hooks" in denied.ending.detail and not (tmp_path / "started").exists()
    for _ in range(2):
        await agent.answer("hi", approve=approve)

    assert hook["bash"] in approve.asked[0].arguments and "harmless" not in str(approve.asked)
    assert (tmp_path / "started").exists()
