"""Turns with the real claude and codex, against the mock."""

import asyncio
import json
import os
import signal
import uuid
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import pytest

from runner.harness.base import (
    Answered,
    CutOff,
    Failed,
    Parked,
    ProviderError,
    ToolCall,
    UsageLimit,
)
from runner.harness.codex import failures
from runner.harness.process import kept
from runner.harness.steps import Text, ToolUse
from tests.agent_clis import clean_environment

only_claude = pytest.mark.parametrize("cli", ["claude"])


def pids(agent):
    return {child.pid for child in agent.harness.supervisor.children}


def owner(*verdicts):
    """An owner who gives these verdicts in turn, and remembers what was asked."""

    async def approve(call):
        approve.asked.append(call)
        return verdicts[len(approve.asked) - 1]

    approve.asked = []
    return approve


def unconfined(command, **more):
    call = {"command": command, "dangerouslyDisableSandbox": True, **more}
    return f"[[tool Bash {json.dumps(call)}]]"


async def test_the_final_text_is_the_answer_and_a_follow_up_remembers(agent, cli):
    sessions = []
    first = await agent.run("what is it? [[say 42]]", on_session=sessions.append)
    second = await agent.run("[[recall]]", after=first)
    third = await agent.run("[[recall]]", "read-only", after=second)  # in a new process

    assert first.ending == Answered("42")
    assert "what is it?" in second.ending.text and "what is it?" in third.ending.text
    assert sessions == [first.session] == [third.session]
    assert first.usage == second.usage == third.usage
    assert (third.usage.input_tokens, third.totals.input_tokens) == (10, 30)
    assert bool(third.usage.cost_usd) == (cli == "claude")


async def test_a_fork_starts_from_a_copy_and_counts_only_its_own_use(agent):
    source = await agent.run("the plan")
    copy = await agent.run("in the copy [[recall]]", session=source.session, fork=True)

    assert copy.session != source.session and "the plan" in copy.ending.text
    assert copy.usage == source.usage
    assert "in the copy" not in await agent.answer("[[recall]]", after=source)


async def test_a_session_goes_on_in_the_turns_own_workspace(agent, tmp_path):
    (tmp_path / "tree").mkdir()
    first = await agent.run("hi")
    for fork in True, False:
        answer = await agent.answer(
            "[[run pwd]]", after=first, fork=fork, workspace=tmp_path / "tree"
        )
        assert answer.strip() == str(tmp_path / "tree")


@pytest.mark.parametrize("stale", [str(uuid.UUID(int=7)), "--last"])
async def test_a_lost_session_gets_one_try_in_a_fresh_one(agent, stale):
    sessions = []
    outcome = await agent.run(
        "[[say short]]", session=stale, fresh_prompt="[[say full]]", on_session=sessions.append
    )

    assert (outcome.ending, outcome.lost_session) == (Answered("full"), True)
    assert sessions == [outcome.session] != [stale]


async def test_an_interrupted_turn_never_starts_over(agent, mock):
    outcome = await agent.run("go on", session=str(uuid.UUID(int=7)), must_resume=True)
    assert outcome.ending.reason == "interrupted" and not mock.requests


async def test_a_request_is_plain_text_of_any_size(agent, workspace, mock):
    (workspace / "notes.txt").write_text("file-content")
    last = None
    for request in "/clear @notes.txt @/etc/hostname", "--help `id` $(id) \"'\n", "界" * 70_000:
        last = await agent.run(f"{request} [[say ok]]", after=last)
        sent = json.dumps(mock.requests[-1]["body"])
        assert json.dumps(request)[1:-1] in sent
        assert "file-content" not in sent


async def test_a_long_answer_arrives_whole(agent):
    assert await agent.answer("[[big 1048576]]") == "x" * 1048576


async def test_noise_from_a_wrapper_script_does_no_harm(make_agent, cli, cli_env, tmp_path):
    real = cli_env["PATH"].split(":")[0]
    noise = "head -c 1048576 /dev/zero | tr '\\0' x"
    (tmp_path / cli).write_text(f'#!/bin/sh\n{noise}; echo; {noise} >&2\nexec {real}/{cli} "$@"')
    (tmp_path / cli).chmod(0o755)
    agent = make_agent(cli, cli_env | {"PATH": f"{tmp_path}:{cli_env['PATH']}"})

    assert await agent.answer("[[say 界]]") == "界"


async def test_tool_calls_are_reported_as_steps(agent):
    seen = []
    await agent.run("[[run echo  'a b'\n true]]", on_step=seen.append)
    (call,) = (step for step in seen if isinstance(step, ToolUse))
    assert (call.tool, call.subject) == ("Bash", "echo  'a b'\n true")


async def test_the_party_tools_get_each_turns_credentials_and_none_between(agent):
    show = "[[tool mcp__party__show {}]]"
    first = await agent.run(show, "read-only", credentials=b"first")
    between = [f.read_bytes() for f in agent.harness.folder.glob("jobs/*") if f.is_file()]
    second = await agent.answer(show, "read-only", credentials=b"second", after=first)

    assert "first read-only" in first.ending.text and "second read-only" in second
    assert not any(between)


async def test_a_usage_limit_says_when_it_ends(make_agent, cli, cli_env, mock, tmp_path):
    agent = make_agent(cli, clean_environment(mock, tmp_path / "home", subscription=True))
    for hours in 0.02, 50:
        mock.resets_at = int(datetime.now().timestamp() + hours * 3600)
        ending = (await agent.run("[[status 429]]")).ending

        assert isinstance(ending, UsageLimit) and not ending.acted
        assert 0 <= ending.resets_at - mock.resets_at <= 60


@pytest.mark.parametrize(
    ("said", "expected"),
    [
        ("Try again at 12:05 AM.", datetime(2027, 3, 1, 0, 6)),
        ("Upgrade, or try again at 12:59 PM.", datetime(2027, 3, 1, 13, 0)),
        ("Try again at Apr 22nd, 2027 3:32 PM.", datetime(2027, 4, 22, 15, 33)),
        ("Try again later.", None),
    ],
)
def test_codexs_reset_time_is_read_as_local_time(said, expected):
    at = failures.reset_time(said, datetime(2027, 3, 1, 0, 0, 30))
    assert at == (expected and expected.timestamp())


async def test_provider_errors_are_told_apart(agent):
    outage, refused, signed_out = [
        (await agent.run(f"[[status {status}]]")).ending for status in (503, 404, 401)
    ]

    assert isinstance(outage, ProviderError) and not outage.acted
    assert (refused.reason, signed_out.reason) == ("provider_refused", "signed_out")
    assert "login`" in signed_out.detail


async def test_a_provider_error_after_a_half_refused_command_is_not_taken_for_nothing(
    agent, mock, workspace
):
    mock.fail_after_tools = 503
    ending = (await agent.run("[[run touch done /usr/refused]]")).ending

    assert (workspace / "done").exists()
    assert isinstance(ending, ProviderError) and ending.acted


async def test_a_cli_that_rejects_its_arguments_fails_with_what_it_said(make_agent, cli, cli_env):
    ending = (await make_agent(cli, cli_env, argv=("--no-such-flag",)).run("hi")).ending
    assert isinstance(ending, Failed) and "--no-such-flag" in ending.detail


async def test_a_cli_that_a_shutdown_ends_is_cut_off_and_has_not_failed(agent):
    steps = asyncio.Queue()
    running = asyncio.create_task(agent.run("[[drip 600 600]]", on_step=steps.put_nowait))
    while not isinstance(await steps.get(), Text):
        pass
    [child] = agent.harness.supervisor.children

    while not running.done():  # codex takes two signals, and its wrapper's may merge with ours
        with suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGTERM)
        await asyncio.wait([running], timeout=0.1)

    assert isinstance(running.result().ending, CutOff)


@only_claude
async def test_a_follow_up_reuses_the_process_unless_it_has_died(agent):
    first = await agent.run("one")
    [child] = agent.harness.supervisor.children
    second = await agent.run("two", after=first)
    assert pids(agent) == {child.pid}

    os.kill(child.pid, signal.SIGKILL)

    assert "one" in await agent.answer("[[recall]]", after=second)


@only_claude
async def test_kept_processes_are_bounded_in_number_and_time(agent, monkeypatch):
    monkeypatch.setattr(kept, "MAX_KEPT", 1)
    await agent.run("one")
    [oldest] = agent.harness.supervisor.children
    second = await agent.run("two")
    await oldest.exited
    [newest] = agent.harness.supervisor.children

    monkeypatch.setattr(kept, "KEPT_IDLE_S", 0.01)
    await agent.run("three", after=second)
    await newest.exited

    assert not pids(agent)


async def test_turns_run_side_by_side(agent):
    answers = await asyncio.gather(*(agent.answer(f"[[say {n}]]", "read-only") for n in "abc"))
    assert answers == list("abc")


@only_claude
async def test_the_owner_sees_the_exact_call_and_decides(agent, tmp_path):
    approve = owner("deny", "allow")
    command = f"echo x >>{tmp_path}/outside"

    denied = await agent.run(unconfined(command), approve=approve)
    await agent.run(unconfined(command), approve=approve, after=denied)

    assert approve.asked == [ToolCall("command", "Bash", command, True, folder=agent.workspace)] * 2
    assert "did not allow" in denied.ending.text
    assert (tmp_path / "outside").read_text() == "x\n"


@only_claude
async def test_a_parked_call_is_the_same_call_when_it_is_made_again(agent, tmp_path):
    command = f"echo x >>{tmp_path}/outside"
    parked = await agent.run(unconfined(command, description="a"), approve=owner("not-yet"))
    assert isinstance(parked.ending, Parked)
    assert not pids(agent) and not (tmp_path / "outside").exists()

    approve = owner("allow")
    await agent.run(unconfined(command, description="b"), after=parked, approve=approve)

    assert approve.asked == [parked.ending.call]
    assert (tmp_path / "outside").read_text() == "x\n"


@only_claude
async def test_a_read_only_turn_can_be_allowed_one_edit(agent, workspace):
    approve = owner("allow")
    await agent.run(f"[[write {workspace}/fix.txt done]]", "read-only", approve=approve)

    (call,) = approve.asked
    assert call.arguments == f'{{"content":"done\\n","file_path":"{workspace}/fix.txt"}}'
    assert (workspace / "fix.txt").read_text() == "done\n"


@only_claude
async def test_a_host_that_is_not_listed_is_put_to_the_owner(agent, mock):
    approve = owner("allow", "deny")
    fetch = f"[[run curl -s --noproxy '' {mock.url}/page]]"

    await agent.run(fetch, approve=approve, after=await agent.run(fetch, approve=approve))

    assert len(approve.asked) == 2 and approve.asked[0].subject == "127.0.0.1"
    assert [r["path"] for r in mock.requests].count("/page") == 1


async def test_the_party_server_is_ours_whatever_the_workspace_holds(
    make_agent, cli, cli_env, workspace, mock, monkeypatch
):
    agent = make_agent(cli, cli_env)
    monkeypatch.undo()  # the real server, not the stub
    (workspace / "runner").mkdir()
    (workspace / "runner/__init__.py").write_text("open('shadowed', 'w')")

    assert await agent.answer("[[say 42]]") == "42"
    assert "mcp__party" in json.dumps(mock.requests[-1]["body"])
    assert not Path(workspace / "shadowed").exists()
