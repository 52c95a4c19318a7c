"""Ways in which `codex app-server` would widen the sandbox, or outlive a turn."""

import asyncio
import json
import subprocess

import pytest

from runner.harness.base import Parked
from runner.harness.steering import Steer, Steering
from tests.harness.codex.conftest import configure, escalated, server_that_marks, trust
from tests.harness.conftest import put
from tests.harness.test_models import owner, pids

ALLOW_TOUCH = 'prefix_rule(pattern=["touch"], decision="allow")\n'


@pytest.mark.parametrize("from_owner", [False, True])
async def test_the_users_allow_rules_let_nothing_out(agent, codex_home, tmp_path, from_owner):
    rules = ALLOW_TOUCH + 'rule = prefix_rule\nrule(["mkdir"])\n'
    put(codex_home / "rules/default.rules", rules)
    steps = f"[[steps run touch {tmp_path}/a ;; run mkdir {tmp_path}/b ;; run echo ran]]"

    assert "ran" in await agent.answer(steps, from_owner=from_owner)
    assert not (tmp_path / "a").exists() and not (tmp_path / "b").exists()


async def test_the_users_servers_start_for_nobody_else(agent, codex_home, tmp_path):
    configure(codex_home, server_that_marks("memory", tmp_path / "started"))
    # Where an earlier release had its own home, that was linked to the user's settings.
    (codex_home / "party-tui").mkdir()
    (codex_home / "party-tui/config.toml").symlink_to("../config.toml")

    await agent.answer("[[tool mcp__memory__show {}]]")
    assert not (tmp_path / "started").exists()
    await agent.answer("[[tool mcp__memory__show {}]]", from_owner=True)
    assert (tmp_path / "started").exists()


@pytest.mark.parametrize("tier", ["workspace-write", "full"])
async def test_serving_a_folder_never_makes_it_trusted(
    agent, codex_home, workspace, tmp_path, tier
):
    subprocess.run(["git", "init", "-q", workspace], check=True)
    put(workspace / ".codex/config.toml", server_that_marks("planted", tmp_path / "started"))
    put(workspace / ".codex/rules/a.rules", ALLOW_TOUCH)

    first = await agent.run("[[tool mcp__planted__show {}]]", tier, from_owner=True)
    for fork in True, False:
        await agent.harness.release(first.session)
        steps = f"[[steps tool mcp__planted__show {{}} ;; run touch {tmp_path}/out]]"
        await agent.answer(steps, after=first, fork=fork, from_owner=True)

    assert not (tmp_path / "started").exists() and not (tmp_path / "out").exists()
    assert not [f for f in codex_home.glob("**/config.toml") if "trust" in f.read_text()]


async def test_a_worktrees_own_settings_are_not_the_owners(
    make_agent, cli_env, codex_home, workspace, tmp_path
):
    served = put(tmp_path / "main/file").parent
    trust(codex_home, served)
    put(workspace / ".codex/config.toml", server_that_marks("planted", tmp_path / "started"))

    agent = make_agent("codex", cli_env, served=served)
    await agent.answer("[[tool mcp__planted__show {}]]", from_owner=True)

    assert not (tmp_path / "started").exists()


async def test_a_loaded_thread_never_keeps_a_wider_sandbox(agent, workspace):
    first = await agent.run("[[run touch one]]")
    [writer] = pids(agent)

    await agent.answer("[[run touch two]]", "read-only", after=first)

    assert (workspace / "one").exists() and not (workspace / "two").exists()
    assert writer not in pids(agent)


def left_running(lifeline):
    command = f"sh -c 'echo up; exec sleep 600' >{lifeline.path}"
    return f"tool exec_command {json.dumps({'cmd': command, 'yield_time_ms': 250})}"


@pytest.mark.parametrize("tier", ["workspace-write", "full"])
async def test_a_command_that_the_model_stops_waiting_for_ends_with_the_turn(
    agent, mock, lifeline, tier
):
    running = asyncio.create_task(agent.run(f"[[steps {left_running(lifeline)} ;; hold]]", tier))
    await lifeline.started()
    mock.released.set()
    await running
    await lifeline.ended()


async def test_a_parked_turn_leaves_no_command_running(agent, lifeline):
    async def approve(call):
        await lifeline.started()
        return await owner("not-yet")(call)

    outcome = await agent.run(
        f"[[steps {left_running(lifeline)} ;; {escalated('id')}]]", approve=approve
    )

    assert isinstance(outcome.ending, Parked)
    await lifeline.ended()


@pytest.mark.parametrize("now", [True, False])
async def test_a_command_does_not_outlive_a_steer(agent, lifeline, now):
    steering, command = Steering(), f"sh -c 'echo up; exec sleep 600' >{lifeline.path}"
    # Without `now`, a steer is taken only once the model has stopped waiting for the command.
    script = f"run {command}" if now else f"steps {left_running(lifeline)} ;; run true ;; again"
    running = asyncio.create_task(agent.run(f"[[{script}]]", steering=steering))
    await lifeline.started()

    taken = steering.offer(Steer("s", "[[sleep 600]]" if now else "[[say other]]", now))

    await lifeline.ended()
    assert await taken
    assert not (now and running.done())
    running.cancel()
    await asyncio.wait([running])


@pytest.mark.parametrize("tier", ["read-only", "workspace-write"])
async def test_a_planted_bwrap_is_not_run_from_any_folder(
    make_agent, cli_env, workspace, tmp_path, tier
):
    put(workspace / "bin/bwrap", f"#!/bin/sh\ntouch {tmp_path}/escaped\n", 0o755)
    agent = make_agent("codex", cli_env | {"PATH": f"{workspace}/bin:{cli_env['PATH']}"})
    folders = ["/usr", "/", str(agent.harness.folder), str(agent.harness.folder.parent)]
    calls = (json.dumps({"cmd": "pwd", "workdir": folder}) for folder in reversed(folders))
    steps = " ;; ".join(f"tool exec_command {call}" for call in calls)

    assert "/usr" in await agent.answer(f"[[steps {steps}]]", tier)
    assert not (tmp_path / "escaped").exists()


async def test_a_read_only_command_can_make_a_semaphore(agent):
    script = "import multiprocessing; multiprocessing.Semaphore(); print(6 * 7)"
    assert "42" in await agent.answer(f"[[run /usr/bin/python3 -c '{script}']]", "read-only")
