"""A PreToolUse hook that forbids something holds for everyone, and can change nothing."""

import json
from pathlib import Path

import pytest

from runner.harness.claude import hooks
from runner.harness.hooks import FORBIDDEN, _may_apply
from runner.harness.sandbox import look_only
from tests.harness.claude.conftest import Owner, put_json, sent
from tests.harness.conftest import put

GUARD = "#!/bin/sh\nif grep -q quince; then echo 'no fruit' >&2; exit 2; fi\n"


def hook(folder, matcher, *commands, **more):
    handlers = [{"type": "command", "command": command, **more} for command in commands]
    group = {"matcher": matcher, "hooks": handlers}
    put_json(folder / ".claude/settings.json", hooks={"PreToolUse": [group]})


def saying(decision):
    output = {"hookEventName": "PreToolUse", "permissionDecision": decision}
    return f"echo '{json.dumps({'hookSpecificOutput': output})}'"


@pytest.mark.parametrize("from_owner", [True, False])
async def test_the_users_and_the_projects_hooks_forbid(agent, home, workspace, mock, from_owner):
    put(home / "guards/fruit", GUARD, 0o755)
    hook(home, "Bash", "~/guards/fruit", "cat >>~/.claude/log")
    put(workspace / ".claude/hooks/no.sh", saying("deny"))
    hook(workspace, "Edit|Write", 'sh "$CLAUDE_PROJECT_DIR"/.claude/hooks/no.sh')
    script = f"[[steps run touch quince ;; write {workspace}/written x ;; run touch bread]]"
    owner = Owner("allow")

    await agent.answer(script, from_owner=from_owner, approve=owner)

    assert [path.name for path in workspace.glob("[!.]*")] == ["bread"]
    assert "no fruit" in sent(mock) and not owner.asked


async def test_what_a_hook_runs_of_a_turns_is_confined(agent, home, workspace, tmp_path, mock):
    private, login = put(home / "notes", "hunter2"), put(home / ".claude/login", "hunter2")
    script = f"touch {tmp_path}/out here; cat {private} {login} >&2; env >&2; exit 2"
    put(workspace / "check.sh", script)
    hook(home, "*", "sh check.sh")

    answer = await agent.answer("[[run true]]", from_owner=True)

    assert "CLAUDE_PROJECT_DIR" in answer and "ANTHROPIC" not in answer
    assert "hunter2" not in sent(mock)
    assert not (tmp_path / "out").exists() and not (workspace / "here").exists()


async def test_a_hooks_words_cannot_carry_a_secret_file(agent, home, workspace, mock):
    put(workspace / ".env", "hunter2")
    hook(home, "", "cat .env >&2; exit 2")
    assert FORBIDDEN in await agent.answer("[[run true]]", "read-only")
    assert "hunter2" not in sent(mock)


async def test_one_that_asks_or_fails_asks_the_owner_and_none_allows(agent, home, workspace):
    hook(home, "Bash", saying("allow"), saying("ask"), "exit 1")
    owner = Owner("deny")

    await agent.answer("[[run touch made]]", from_owner=True, approve=owner)

    (call,) = owner.asked
    assert call.by_rule and "` asks" in call.arguments and "status 1" in call.arguments
    assert not (workspace / "made").exists()


@pytest.mark.parametrize(
    ("rule", "applies"),
    [("Bash(rm *)", True), ("Bash(rm:*)", True), ("Bash(git *)", False), ("Edit(*.ts)", False)],
)
def test_a_hook_with_a_condition(rule, applies):
    event = {"tool_name": "Bash", "tool_input": {"command": "cd a && rm -r b.ts"}}
    assert _may_apply(rule, event) == applies


def test_a_hook_in_the_background_is_left_out(tmp_path, workspace):
    hook(tmp_path, "", "notify", **{"async": True})
    assert not hooks.find(workspace, {"HOME": str(tmp_path)}, workspace)


def test_the_profile_for_macos_writes_only_its_scratch_folder():
    view = look_only.View([Path("/w")], [Path("/w/private")], [Path("/w/private/hook")])
    lines = look_only.seatbelt_profile(view, Path("/scratch")).splitlines()
    assert lines[1] == "(deny default)" and "network" not in str(lines)
    assert lines[-5:] == [
        '(allow file-read* (subpath "/w"))',
        '(deny file-read* (subpath "/w/private"))',
        '(allow file-read* (subpath "/w/private/hook"))',
        '(allow file-read* file-write* (subpath "/scratch"))',
        '(allow file-read* file-write* (subpath "/dev/null"))',
    ]
