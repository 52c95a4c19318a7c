"""A real interactive claude in tmux, against the mock."""

import asyncio
import json
import os
import shlex
import shutil
import subprocess
import uuid

import pytest

from relay.protocol.events import Posted
from relay.protocol.mailbox import Read
from relay.protocol.work import Why
from tests.mcp.support import until_wakeable
from tests.party import PARTY
from tests.support import PATIENCE, eventually


@pytest.fixture
def tmux(cli_env):
    if not (program := shutil.which("tmux")):
        give_up = pytest.fail if os.environ.get("PARTY_TESTS_NO_SKIP") == "1" else pytest.skip
        give_up("tmux is not installed")
    socket = f"party-test-{uuid.uuid4().hex}"

    def run(*words, check=True, **more):
        argv = [program, "-f", os.devnull, "-L", socket, *map(str, words)]
        return subprocess.run(argv, env=cli_env, check=check, timeout=PATIENCE, **more)

    yield run
    run("capture-pane", "-p", check=False)  # shown when the test fails
    run("kill-server", check=False)


def until_shown(tmux, *texts):
    """Any of them, however it is wrapped."""

    def screen():
        return tmux("capture-pane", "-p", capture_output=True, text=True).stdout

    def is_shown():
        shown = "".join(screen().split())
        return any("".join(text.split()) in shown for text in texts)

    eventually(is_shown, screen)


def typed(tmux, text):
    until_shown(tmux, "❯", "›")  # claude's prompt, or codex's
    tmux("set-buffer", text)
    tmux("paste-buffer", "-p")
    until_shown(tmux, text)
    tmux("send-keys", "Enter")


async def until_its_hook_waits(team):
    """A hook that is slow to start leaves the session wakeable by a notice meanwhile."""
    await until_wakeable(team.ann, "live", via="hook")


async def request_to_answer(team, text):
    """The mock does what the request says, so the request has to name its own id."""
    seq = (await team.ann.send("general", "next:")).seq + 1
    call = json.dumps({"id": f"general/{seq}", "text": text})
    return await team.ann.send("general", f"@live [[tool mcp__party__reply {call}]]")


async def answer_to(team, sent):
    story = await team.ann.until_state(sent.seq, "replied")
    return (await team.ann.call(Read("general", story.answer_seq))).body


async def test_it_is_woken_when_idle_and_gets_a_mid_turn_mention_afterwards(
    machine, team, cli_env, mock, tmux
):
    machine.keep(team.relay, team.ann)
    machine.setup("claude", "--name", "live")
    machine.trust(cli_env)
    claude = ["claude", "--permission-mode", "default", "--allowed-tools=Bash"]
    tmux("new-session", "-d", "-x", 120, "-y", 40, "-c", machine.project, *claude)

    await until_its_hook_waits(team)
    assert await answer_to(team, await request_to_answer(team, "awake")) == "awake"

    # The user starts a turn, which says in the room that it is under way and stays so.
    await until_its_hook_waits(team)
    os.mkfifo(gate := machine.project / "gate")
    typed(tmux, f"[[run {shlex.join(PARTY)} send busy && cat gate]]")
    busy = await team.ann.next_event(Posted, lambda event: event.message.body == "busy")
    assert busy.message.sender == "live@acme"
    second = await request_to_answer(team, "afterwards")
    assert (await team.ann.call(Why("general", second.seq)))[0].state == "queued"

    gate.write_text("the turn ends")
    assert await answer_to(team, second) == "afterwards"
    heard = [json.dumps(one["body"]) for one in mock.requests]
    end_of_turn = next(body for body in heard if "the turn ends" in body)
    assert "afterwards" not in end_of_turn

    await until_wakeable(team.ann, "live")
    tmux("kill-server")
    await until_wakeable(team.ann, "live", False)


async def test_after_esc_it_is_woken_by_a_notice(machine, team, cli_env, mock, tmux):
    machine.keep(team.relay, team.ann)
    machine.setup("claude", "--name", "live")
    machine.trust(cli_env)
    claude = "claude --permission-mode default"
    tmux("new-session", "-d", "-x", 120, "-y", 40, "-c", machine.project, claude)
    await until_its_hook_waits(team)
    typed(tmux, "[[drip 600 60]]")
    await until_wakeable(team.ann, "live", False)
    await asyncio.to_thread(until_shown, tmux, "w1 w2")
    tmux("send-keys", "Escape")
    member = await until_wakeable(team.ann, "live")
    assert (member.via, member.runner) == ("notice", "claude")

    mock.unscripted = '[[tool mcp__party__wait {"seconds": 0}]]'
    sent = await team.ann.send("general", "@live the secret word is quince")
    await team.ann.until_state(sent.seq, "running")
    await until_its_hook_waits(team)
    last = next(one["body"] for one in mock.requests if "quince" in json.dumps(one["body"]))
    blocks = [one for said in last["messages"] for one in said["content"] if "quince" in str(one)]
    assert [block["type"] for block in blocks] == ["tool_result"]
