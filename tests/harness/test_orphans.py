"""Nothing that a turn started outlives the turn, or its runner."""

import asyncio
import os
import sys
from pathlib import Path

import pytest

from runner.harness.process.supervisor import Supervisor
from tests.harness.conftest import STUB_SERVER
from tests.serve.machines import gone
from tests.support import eventually

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc and setsid")

RUNNER = f"""
import asyncio, sys
from pathlib import Path
from runner.harness import load, mcp_servers
from runner.harness.base import Options, Turn

async def main(runner, tier, shell):
    mcp_servers.PARTY_SERVER = {STUB_SERVER!r}
    argv = ("sh",) if runner == "command" else ()
    harness = load(Options(runner=runner, party_home=Path("/nowhere"), argv=argv))
    print(harness.folder, flush=True)
    prompt = shell if argv else f"[[run {{shell}}]]"
    await harness.run(Turn(prompt=prompt, workspace=Path.cwd(), tier=tier))

asyncio.run(main(*sys.argv[1:]))
"""
TIERS = ["workspace-write", "full"]


def processes():
    """The arguments and environment of every process that we may look at."""
    for folder in Path("/proc").glob("[0-9]*"):
        try:
            yield (folder / "cmdline").read_bytes(), (folder / "environ").read_bytes()
        except OSError:
            continue


async def kill_a_runner_mid_turn(runner, tier, env, workspace, lifeline):
    shell = f"{lifeline.held_by('setsid')} sleep 600"
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-c", RUNNER, runner, tier, shell),
        cwd=workspace,
        env=env,
        stdout=asyncio.subprocess.PIPE,
    )
    try:
        folder = (await process.stdout.readline()).strip()
        await lifeline.started()
        children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
    finally:
        process.kill()
        await process.wait()
    await lifeline.ended()
    for pid in children:  # the turn's process, and the reaper
        await gone(int(pid))
    assert not os.path.exists(folder)
    # The reaper does not wait for those that it had to kill.
    eventually(lambda: not any(folder in environ for _, environ in processes()))


async def test_a_command_and_its_children_die_with_a_killed_runner(workspace, lifeline):
    await kill_a_runner_mid_turn("command", "full", {"PATH": os.defpath}, workspace, lifeline)


@pytest.mark.parametrize("tier", TIERS)
async def test_a_cli_and_its_shell_die_with_a_killed_runner(
    cli, tier, cli_env, workspace, lifeline
):
    await kill_a_runner_mid_turn(cli, tier, cli_env, workspace, lifeline)
    assert [path.name for path in workspace.rglob("*") if path.is_file()] == []


@pytest.mark.parametrize("tier", TIERS)
async def test_a_cancelled_turn_ends_its_shell_and_can_be_continued(
    agent, tier, workspace, lifeline
):
    sessions = []
    prompt = f"the first request [[run {lifeline.held_by()} sleep 600]]"
    turn = asyncio.create_task(
        agent.run(prompt, tier, credentials=b"job-token-1", on_session=sessions.append)
    )
    await lifeline.started()
    ours = [a for a, environ in processes() if os.fsencode(agent.harness.folder) in environ]
    turn.cancel()
    await asyncio.wait([turn])
    await lifeline.ended()

    assert ours
    assert not [args for args in ours if b"job-token-1" in args or b"first request" in args]
    assert [path.name for path in workspace.rglob("*") if path.is_file()] == []
    assert "the first request" in await agent.answer("[[recall]]", tier, session=sessions[0])


@pytest.mark.parametrize("tier", TIERS)
async def test_a_background_process_ends_with_a_models_turn(agent, tier, workspace, lifeline):
    os.mkfifo(workspace / "go")
    prompt = f"[[run {lifeline.held_by('setsid')} cat go]]"
    turn = asyncio.create_task(agent.answer(prompt, tier))
    await lifeline.started()
    await asyncio.to_thread((workspace / "go").write_text, "done")

    assert "done" in await turn
    await lifeline.ended()


async def test_a_sandbox_that_hung_while_starting_ends_with_its_runner_and_no_other_does():
    supervisor = Supervisor(())
    ours, other = [
        await asyncio.create_subprocess_exec(
            *("bwrap", "-c", "echo; read _", f"{folder}/tmp1"),
            executable="/bin/sh",
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            env={},
            start_new_session=True,
        )
        for folder in (supervisor.folder, "/another-runner")
    ]
    for process in ours, other:  # a spawn returns before /proc has its arguments
        await process.stdout.readline()
    await supervisor.close()
    assert await ours.wait() == -9
    await other.communicate(b"\n")
    assert other.returncode == 0
