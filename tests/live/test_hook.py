"""The hook's commands as `party setup` writes them, with the test in the place of claude."""

import asyncio
import json
import signal
import sys

import pytest

from relay.protocol.work import Why
from tests.mcp.support import until_wakeable
from tests.support import PATIENCE


class Hooks:
    def __init__(self, machine):
        self.machine = machine
        self.settings = json.loads((machine.project / ".claude/settings.local.json").read_text())
        self.started = []

    async def fire(self, event, turn="", env=None, parent=(), prompt="hi", **fields):
        command = self.settings["hooks"][event][0]["hooks"][0]["command"]
        process = await asyncio.create_subprocess_exec(
            *(*parent, "/bin/sh", "-c", command),
            stdin=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
            env=self.machine.env | (env or {}),
        )
        self.started.append(process)
        fields |= {"hook_event_name": event, "session_id": "s", "prompt_id": turn}
        if event == "UserPromptSubmit":
            fields["prompt"] = prompt
        process.stdin.write(json.dumps(fields).encode())
        process.stdin.close()
        return process

    async def run(self, *args, **fields):
        return await ended(await self.fire(*args, **fields))


async def ended(process):
    async with asyncio.timeout(PATIENCE):
        said = await process.stderr.read()
        return await process.wait(), said.decode()


@pytest.fixture
async def hooks(machine, team):
    machine.keep(team.relay, team.bob)
    machine.setup("claude")
    hooks = Hooks(machine)
    yield hooks
    for process in hooks.started:
        if process.returncode is None:
            process.kill()
        await process.wait()


async def test_one_waiter_makes_the_session_wakeable_from_its_start(hooks, team):
    waiter = await hooks.fire("SessionStart")
    assert (await until_wakeable(team.ann, "bob")).via == "hook"
    assert await hooks.run("Notification") == (0, "")

    sent = await team.ann.send("general", "@bob hello")

    status, said = await ended(waiter)
    assert status == 2 and f"> @bob hello\nEnd it with reply id=general/{sent.seq}." in said


@pytest.mark.parametrize("sign", ["UserPromptSubmit", "PreToolUse"])
async def test_a_request_in_mid_turn_stays_queued_until_the_turn_ends(hooks, team, sign):
    waiter = await hooks.fire("SessionStart")
    await until_wakeable(team.ann, "bob")
    assert await hooks.run(sign, "one") == (0, "")
    assert await ended(waiter) == (0, "")
    await until_wakeable(team.ann, "bob", False)

    sent = await team.ann.send("general", "@bob later")

    assert (await team.ann.call(Why("general", sent.seq)))[0].state == "queued"
    assert "> @bob later" in (await hooks.run("Stop", "one"))[1]


@pytest.mark.parametrize("times", [1, 5000], ids=["short", "long"])
async def test_a_prompt_starts_no_python_and_its_text_is_not_kept(hooks, team, times):
    waiter = await hooks.fire("SessionStart")
    await until_wakeable(team.ann, "bob")
    no_python, text = {"PYTHONHOME": "/nowhere"}, 'secret $(exit 2) `x` \\ "prompt_id": "zero" %n'

    assert await hooks.run("UserPromptSubmit", "one", env=no_python, prompt=text * times) == (0, "")

    assert await ended(waiter) == (0, "")
    assert await hooks.run("PreToolUse", "one", env=no_python) == (0, "")
    kept = [path for path in (hooks.machine.home / "sessions").iterdir() if path.is_file()]
    assert kept and not any(b"secret" in path.read_bytes() for path in kept)


async def test_a_request_that_crosses_a_prompt_is_shown_after_that_turn(hooks, team):
    waiter = await hooks.fire("SessionStart")
    await until_wakeable(team.ann, "bob")
    waiter.send_signal(signal.SIGSTOP)
    sent = await team.ann.send("general", "@bob hello")
    await team.ann.until_state(sent.seq, "running")

    assert await hooks.run("UserPromptSubmit", "one") == (0, "")
    waiter.send_signal(signal.SIGCONT)

    assert await ended(waiter) == (0, "")
    assert "> @bob hello" in (await hooks.run("Stop", "one"))[1]


async def test_the_prompt_line_of_the_first_release_still_ends_the_waiter(hooks, team):
    ((stop,),) = (group["hooks"] for group in hooks.settings["hooks"]["Stop"])
    hooks.settings["hooks"]["UserPromptSubmit"] = [{"hooks": [stop]}]  # it was the same command
    waiter = await hooks.fire("SessionStart")
    await until_wakeable(team.ann, "bob")

    assert await hooks.run("UserPromptSubmit", "one") == (0, "")

    assert await ended(waiter) == (0, "")


async def test_a_subagent_in_the_background_leaves_the_session_wakeable(hooks, team):
    waiter = await hooks.fire("Stop", "one")
    await until_wakeable(team.ann, "bob")
    await hooks.run("PreToolUse", "one", agent_id="helper")

    await team.ann.send("general", "@bob hello")

    assert (await ended(waiter))[0] == 2


async def test_no_waiter_starts_when_another_turn_has_begun_or_is_due(hooks, team):
    await team.ann.send("general", "@bob hello")
    await hooks.run("UserPromptSubmit", "one")
    assert await hooks.run("SessionStart") == (0, "")
    await hooks.run("UserPromptSubmit", "two")
    assert await hooks.run("Stop", "one") == (0, "")
    await hooks.run("UserPromptSubmit", "two")  # typed ahead, and no tool call follows
    assert await hooks.run("Stop", "two") == (0, "")
    await hooks.run("UserPromptSubmit", "three")  # typed ahead, and taken in at a tool call
    await hooks.run("PostToolUse", "three")

    assert (await hooks.run("Stop", "three"))[0] == 2


async def test_a_wake_up_that_was_taken_but_never_shown_comes_again(hooks, team):
    waiter = await hooks.fire("Stop", "one")
    await until_wakeable(team.ann, "bob")
    waiter.send_signal(signal.SIGSTOP)
    sent = await team.ann.send("general", "@bob hello")
    await team.ann.until_state(sent.seq, "running")
    waiter.kill()
    await waiter.wait()

    assert "> @bob hello" in (await hooks.run("Stop", "two"))[1]


async def test_the_waiter_dies_with_its_session(hooks, team):
    parent = (sys.executable, "-c", "import subprocess, sys; subprocess.run(sys.argv[1:])")
    session = await hooks.fire("Stop", parent=parent)
    await until_wakeable(team.ann, "bob")

    session.kill()

    await until_wakeable(team.ann, "bob", False)
    assert (await ended(session))[1] == ""


async def test_the_waiter_outlasts_a_relay_that_is_down(hooks, team):
    await team.relay.kill()
    waiter = await hooks.fire("Stop")
    await team.relay.start()
    await until_wakeable(team.ann, "bob")
    await team.relay.restart()

    await team.ann.send("general", "@bob back")

    assert "> @bob back" in (await ended(waiter))[1]


async def test_it_takes_nothing_in_a_served_turn_or_a_headless_run(hooks, team):
    await team.ann.send("general", "@bob hello")
    for env in {"PARTY_JOB": "job"}, {"CLAUDE_CODE_ENTRYPOINT": "sdk-cli"}:
        assert await hooks.run("Stop", env=env) == (0, "")


async def test_a_fault_never_wakes_the_model(hooks, machine):
    (machine.home / "identities.json").unlink()
    status, said = await hooks.run("Stop")

    assert status == 1 and "No identity" in said
    assert machine.run("hook", stdin="nonsense").status == 1
