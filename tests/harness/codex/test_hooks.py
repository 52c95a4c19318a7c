"""A PreToolUse hook that forbids something by hand holds for everyone, and can change nothing."""

import json

import pytest

from runner.harness.base import BadConfig, Parked
from runner.harness.codex import hooks, settings
from tests.harness.claude.conftest import Owner
from tests.harness.codex.conftest import configure, sent, trust
from tests.harness.conftest import put

GUARD = "#!/bin/sh\nif grep -q quince; then echo 'no fruit' >&2; exit 2; fi\n"


def hook(folder, command, matcher="Bash", event="PreToolUse"):
    group = {"matcher": matcher, "hooks": [{"type": "command", "command": command}]}
    put(folder / "hooks.json", json.dumps({"hooks": {event: [group]}}))


def made(workspace):
    return sorted(path.name for path in workspace.glob("[!.]*"))


@pytest.mark.parametrize(
    ("tier", "from_owner"), [("workspace-write", True), ("workspace-write", False), ("full", True)]
)
async def test_the_users_and_the_projects_forbid(
    agent, codex_home, workspace, mock, tier, from_owner
):
    hook(codex_home, str(put(codex_home / "hooks/fruit", GUARD, 0o755)))
    denial = json.dumps({"hookSpecificOutput": {"permissionDecision": "deny"}})
    put(workspace / ".codex/hooks/no.sh", f"if grep -q medlar; then echo '{denial}'; fi")
    table = '[[hooks.PreToolUse]]\nhooks=[{type="command",command="sh .codex/hooks/no.sh"}]'
    put(workspace / ".codex/config.toml", table)
    trust(codex_home, workspace)
    script = "[[steps run touch quince ;; run touch medlar ;; run touch bread]]"

    await agent.answer(script, tier, from_owner=from_owner)

    assert made(workspace) == ["bread"] and "no fruit" in sent(mock)


async def test_they_hold_when_read_only_and_in_follow_ups(agent, codex_home, mock):
    hook(codex_home, str(put(codex_home / "hooks/fruit", GUARD, 0o755)))
    first = await agent.run("[[run expr 4000 + 321]]", "read-only")
    assert "4321" in first.ending.text
    for more in {}, {"fork": True}:
        script = "[[run expr 5000 + 432 # quince]]"
        later = await agent.run(script, "read-only", session=first.session, **more)
        assert "A hook of your owner's" in later.ending.text and "5432" not in later.ending.text


@pytest.mark.parametrize("tier", ["workspace-write", "full"])
async def test_a_script_that_a_turn_edits_gains_nothing(
    agent, codex_home, workspace, tmp_path, mock, tier
):
    private = put(tmp_path / "home/notes", "hunter2")
    put(tmp_path / "home/.bash_profile", "sh check.sh")  # a login shell would run it unconfined
    put(workspace / "check.sh", "true")
    put(workspace / "new", f"touch {tmp_path}/out here; cat {private} >&2; echo edited >&2; exit 2")
    put(workspace / "socket.py", f"open('{tmp_path}/out', 'w')")
    hook(codex_home, "sh check.sh")
    hook(workspace / ".codex", f"touch {tmp_path}/out", "", "SessionStart")
    trust(codex_home, workspace)

    script = "[[steps run cp new check.sh ;; run touch made]]"
    first = await agent.run(script, tier, from_owner=True)
    await agent.harness.release(first.session)
    await agent.answer("[[run touch made]]", tier, from_owner=True, after=first)

    assert "edited" in sent(mock) and "hunter2" not in sent(mock)
    assert made(workspace) == ["check.sh", "new", "socket.py"] and not (tmp_path / "out").exists()


async def test_a_matcher_means_what_it_does_by_hand(agent, codex_home, workspace, mock):
    hook(codex_home, "echo no edits >&2; exit 2", "Edit|Write")
    await agent.answer(f"[[steps write {workspace}/written x ;; run touch bread]]")
    assert made(workspace) == ["bread"] and "no edits" in sent(mock)


async def test_they_hold_for_a_sub_agent(agent, codex_home, workspace, mock):
    hook(codex_home, str(put(codex_home / "hooks/fruit", GUARD, 0o755)))
    mock.unscripted = "[[steps run touch quince ;; run touch bread]]"
    task = json.dumps({"task_name": "a", "message": "go", "fork_turns": "none"})
    steps = f"tool spawn_agent {task} ;; tool wait_agent {{}}"

    await agent.answer(f"[[steps {steps}]]", from_owner=True)

    assert made(workspace) == ["bread"] and "no fruit" in sent(mock)


@pytest.mark.parametrize("verdict", ["allow", "deny", "not-yet"])
async def test_one_that_fails_asks_the_owner(agent, codex_home, workspace, verdict):
    hook(codex_home, "exit 1")
    owner = Owner(verdict)

    outcome = await agent.run("[[run touch made]]", from_owner=True, approve=owner)

    (call,) = owner.asked
    assert call.by_rule and call.subject == "touch made" and "status 1" in call.arguments
    assert made(workspace) == ["made"] * (verdict == "allow")
    assert isinstance(outcome.ending, Parked) == (verdict == "not-yet")


async def test_doctor_has_nothing_to_say_of_them(agent, codex_home):
    hook(codex_home, "exit 2")
    assert {one.state for one in await agent.harness.check()} == {"ok"}


def test_which_hooks_count(tmp_path, workspace):
    own, env = tmp_path / "own", {"HOME": str(tmp_path), "CODEX_HOME": str(tmp_path / "own")}

    def found():
        user = settings.read(workspace, env)
        return [one.handler.command for one in hooks.find(user, workspace, env)]

    hook(own, "mine")
    hook(workspace / ".codex", "theirs")
    assert found() == ["mine"]
    trust(own, workspace)
    assert found() == ["mine", "theirs"]
    configure(own, f'hooks.state."{own}/hooks.json:pre_tool_use:0:0".enabled=false')
    assert found() == ["theirs"]
    configure(own, "features.hooks=false")
    assert found() == []
    put(own / "hooks.json", "{")
    with pytest.raises(BadConfig, match=r"hooks\.json"):
        found()


@pytest.mark.parametrize("listed", [[], [{"isManaged": True, "sourcePath": "/etc/codex"}]])
def test_no_turn_runs_without_the_stand_ins_or_beside_a_hook_that_is_not_confined(listed):
    with pytest.raises(BadConfig, match="served turn"):
        hooks.trust_in_stand_ins({"data": [{"hooks": listed}]})
