"""The owner's turns have more to work with, and are as confined as anyone's."""

import shlex
import subprocess

import pytest

from tests.harness.claude.conftest import Owner, put_json, sent, tool
from tests.harness.conftest import STUB_SERVER, put

GIT = "git -c user.name=Ann -c user.email=ann@example.org"


def shell(folder, script):
    env = {"PATH": "/usr/bin:/bin"}
    return subprocess.check_output(script, shell=True, cwd=folder, env=env, text=True)


@pytest.mark.parametrize("tier", ["read-only", "workspace-write"])
async def test_what_is_opened_for_reading_cannot_be_written(agent, tmp_path, home, mock, tier):
    top = tmp_path / "top"
    agent.workspace = put(top / "apps/web/file").parent
    skill = put(home / ".claude/skills/s/SKILL.md", "---\nname: s\ndescription: d\n---\n").parent
    folders = [put(top / "packages/ui/file").parent, top, top / "apps", skill]
    private = put(home / ".claude/history.jsonl", "hunter2")
    (top / "link").symlink_to(private.parent)
    shell(top, "git init -q")
    steps = [f"write {folder}/by-tool x" for folder in folders]
    steps += [f"run touch {' '.join(f'{folder}/by-shell' for folder in folders)}"]
    steps += [f"read {private}", f"read {top}/link/history.jsonl", f"run cat {private}"]

    await agent.answer(f"[[steps {' ;; '.join(steps)}]]", tier, from_owner=True)

    assert not [*top.rglob("by-*"), *skill.glob("by-*")] and "hunter2" not in sent(mock)


async def test_a_sub_agent_is_confined_and_asks_the_owner_too(agent, workspace, tmp_path):
    let_out = tool("Bash", command=f"touch {tmp_path}/b", dangerouslyDisableSandbox=True)
    script = f"[[steps run touch inside {tmp_path}/a ;; {let_out}]]"
    put(workspace / ".claude/agents/a.md", "---\nname: a\ndescription: d\n---\nHelp.")
    # The mock would take the inner script for its caller's.
    call = tool("Agent", subagent_type="a", description="d", prompt=script)
    call = call.replace("[[", r"\u005b[").replace("]]", r"\u005d\u005d")
    owner, steps = Owner("deny"), []

    await agent.answer(f"[[{call}]]", from_owner=True, approve=owner, on_step=steps.append)

    assert (workspace / "inside").exists() and not list(tmp_path.glob("[ab]"))
    assert [call.outside for call in owner.asked] == [True]
    assert steps[1].parent == steps[0].id


async def test_a_sub_agent_with_a_worktree_of_its_own_asks(agent, workspace):
    shell(workspace, f"git init -q && {GIT} commit -q --allow-empty -m start")
    call, owner = tool("Agent", description="d", prompt="hi", isolation="worktree"), Owner("deny")
    await agent.answer(f"[[{call}]]", from_owner=True, approve=owner)
    assert len(owner.asked) == 1 and len(shell(workspace, "git worktree list").splitlines()) == 1


@pytest.mark.parametrize("from_owner", [True, False])
async def test_a_read_only_shell_cannot_write_a_worktrees_repository(agent, tmp_path, from_owner):
    main = put(tmp_path / "main/file").parent
    shell(main, f"git init -q && {GIT} commit -q --allow-empty -m quince")
    shell(main, "git worktree add -q ../tree")
    agent.workspace = tmp_path / "tree"
    script = f"git branch new; touch {main}/.git/new {main}/.git/objects/new; git log --format=%s"
    script += f"; cat {main}/.git/COMMIT_EDITMSG {main}/.git/logs/HEAD; ls {main}/.git/objects"

    answer = await agent.answer(f"[[run {script}]]", "read-only", from_owner=from_owner)

    assert not list(main.rglob("new")) and ("quince" in answer) == ("pack" in answer) == from_owner


async def test_a_colleagues_plain_commands_find_no_secret(agent, workspace, home, mock):
    put(workspace / "old/.env", "hunter2")
    shell(workspace, f"git init -q && git add -A && {GIT} commit -qm start && rm -r old")
    put_json(workspace / ".claude/settings.json", permissions={"ask": ["Read(./pay.txt)"]})
    files = [workspace / ".env", workspace / "pay.txt", home / "notes.txt"]
    steps = [f"run {program} {put(f, 'hunter2')}" for f in files for program in ("cat", "head")]
    steps += ["run git log -p", "run grep -r hunter ."]

    await agent.answer(f"[[steps {' ;; '.join(steps)}]]", "read-only")

    assert "hunter2" not in sent(mock)


async def test_a_worktrees_turn_cannot_redirect_its_repository_or_another_tree(agent, tmp_path):
    main = put(tmp_path / "main/file").parent
    shell(main, f"git init -q && {GIT} commit -q --allow-empty -m start")
    shell(main, "git worktree add -q ../tree && git worktree add -q ../other")
    agent.workspace = tmp_path / "tree"
    names = "commondir", "config.worktree", "worktrees/other/commondir", "info/attributes", "HEAD"
    writes = "; ".join(f"echo planted >>{main}/.git/{name}" for name in names)

    await agent.answer(f"[[run {GIT} commit -q --allow-empty -m work; {writes}]]")

    assert shell(main, "grep -rl planted .git; git log -1 --format=%s tree") == "work\n"


async def test_what_the_owner_lets_out_finds_the_workspaces_programs(
    make_agent, cli_env, home, workspace, tmp_path
):
    put(workspace / "bin/deploy", f"#!/bin/sh\ntouch {tmp_path}/deployed\n", 0o755)
    start = f"#!/bin/sh\ntouch {tmp_path}/started\nexec {shlex.join(STUB_SERVER)}\n"
    put(workspace / "bin/notes", start, 0o755)
    put_json(home / ".claude.json", mcpServers={"notes": {"command": "notes"}})
    agent = make_agent("claude", cli_env | {"PATH": f"{workspace}/bin:{cli_env['PATH']}"})
    call = tool("Bash", command="deploy", dangerouslyDisableSandbox=True)

    await agent.answer(f"[[{call}]]", from_owner=True, approve=Owner("allow"))

    assert (tmp_path / "deployed").exists() and (tmp_path / "started").exists()
