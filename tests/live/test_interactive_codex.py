"""A real interactive codex in tmux, against the mock."""

import asyncio
import json
import os
import shlex
import signal
from contextlib import suppress
from pathlib import Path

import pytest

from relay.protocol.work import Why
from runner.live.waking.waker import NOTICE
from tests.agent_clis import OFF_SHARED_TMP
from tests.live.test_interactive_claude import tmux, typed, until_shown
from tests.mcp.support import until_wakeable

__all__ = ["tmux"]

TAKE = '[[tool mcp__party__wait {"seconds": 0}]]'


@pytest.fixture
def open_codex(machine, team, cli_env, tmux):
    machine.keep(team.relay, team.ann)
    machine.setup("codex", "--name", "live")
    config = Path(cli_env["CODEX_HOME"]) / "config.toml"
    config.write_text(config.read_text() + f"features.daemon_updates=false\n{OFF_SHARED_TMP}\n")
    (daemon := config.parent / "app-server-daemon").mkdir()
    (daemon / "settings.json").write_text(json.dumps({"updater": {"autoUpdateEnabled": False}}))
    machine.trust(cli_env)

    def start(*words):
        command = shlex.join(["codex", *words])
        tmux("new-session", "-d", "-x", 120, "-y", 40, "-c", machine.project, command)

    yield start
    tmux("kill-server", check=False)
    with suppress(FileNotFoundError, ProcessLookupError):
        os.killpg(json.loads((daemon / "daemon.pid").read_text())["pid"], signal.SIGKILL)


def notices(mock):
    """How many the model had been given by its last request."""
    return max((json.dumps(one["body"]).count(NOTICE) for one in mock.requests), default=0)


async def test_it_is_woken_by_a_notice_only_while_it_is_open_and_idle(
    team, mock, tmux, open_codex, machine
):
    mock.unscripted = TAKE
    open_codex()
    member = await until_wakeable(team.ann, "live")
    assert (member.via, member.runner) == ("notice", "codex")
    first = await team.ann.send("general", "@live the secret word is quince")
    await team.ann.until_state(first.seq, "running")
    await asyncio.to_thread(until_shown, tmux, "Worked for")
    await until_wakeable(team.ann, "live")
    inputs = [item for one in mock.requests for item in one["body"].get("input", ())]
    with_text = {item["type"] for item in inputs if "quince" in json.dumps(item)}
    assert with_text == {"function_call_output"}

    # A turn of the user's own, which lasts until the test says so.
    os.mkfifo(gate := machine.project / "gate")
    typed(tmux, "[[run cat gate]]")
    await until_wakeable(team.ann, "live", False)
    second = await team.ann.send("general", "@live afterwards")
    assert (await team.ann.call(Why("general", second.seq)))[0].state == "queued"
    gate.write_text("the turn ends")
    await team.ann.until_state(second.seq, "running")

    # Its daemon lives on, with the thread and the MCP server.
    await until_wakeable(team.ann, "live")
    tmux("kill-server")
    await until_wakeable(team.ann, "live", False)
    third = await team.ann.send("general", "@live while it was closed")
    assert (await team.ann.call(Why("general", third.seq)))[0].state == "queued"
    assert notices(mock) == 2
    open_codex()
    await team.ann.until_state(third.seq, "running")


async def test_a_notice_that_is_ignored_is_not_repeated(team, mock, tmux, open_codex):
    open_codex()
    await until_wakeable(team.ann, "live")
    sent = await team.ann.send("general", "@live hello")
    await until_wakeable(team.ann, "live", False)
    await asyncio.to_thread(until_shown, tmux, "Worked for")
    assert (await team.ann.call(Why("general", sent.seq)))[0].state == "queued"
    typed(tmux, TAKE)
    await team.ann.until_state(sent.seq, "running")
    assert notices(mock) == 1


async def test_without_a_daemon_it_is_woken_once_it_has_called_a_tool(team, mock, tmux, open_codex):
    mock.unscripted = TAKE
    open_codex("--no-daemon", "[[tool mcp__party__inbox {}]]")
    await until_wakeable(team.ann, "live")
    sent = await team.ann.send("general", "@live hello")
    await team.ann.until_state(sent.seq, "running")
    tmux("kill-server")
    await until_wakeable(team.ann, "live", False)
