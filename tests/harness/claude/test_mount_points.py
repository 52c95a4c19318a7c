"""The files that claude's sandbox puts in the workspace never reach the owner's git."""

import asyncio
import os
import signal
import subprocess
import sys

import pytest

from runner.harness.process import reaper
from runner.harness.sandbox import stand_ins
from tests.changes import repos
from tests.harness.conftest import put
from tests.repositories import Git

OWN_RULES = "*.log\n"


@pytest.fixture
def cli():
    return "claude"


@pytest.fixture
def git(cli_env):
    return Git(cli_env)


@pytest.fixture
def exclude(git, workspace):
    git.commit(workspace, {"web/a": "a", "api/a": "a"})
    put(workspace / ".vscode/settings.json", "the owner's, not yet added")
    return put(workspace / ".git/info/exclude", OWN_RULES)


def mount_points(top):
    return [path for path in top.rglob("*") if reaper.is_mount_point(bytes(path))]


@pytest.mark.parametrize(
    ("tier", "folder"), [("read-only", ""), ("workspace-write", ""), ("workspace-write", "web")]
)
async def test_git_does_not_see_them_and_a_killed_claude_leaves_none(
    agent, git, workspace, exclude, lifeline, tier, folder
):
    agent.workspace = workspace / folder
    before = git(agent.workspace, "status", "--short", "-uall")
    turn = asyncio.create_task(
        agent.run(f"[[run {lifeline.held_by()} wait]]", tier, from_owner=True)
    )
    await lifeline.started()
    assert mount_points(workspace)
    assert git(agent.workspace, "status", "--short", "-uall") == before

    [child] = agent.harness.supervisor.children
    os.killpg(child.pid, signal.SIGKILL)
    await turn

    assert mount_points(workspace) == [] and exclude.read_text() == OWN_RULES
    assert git(agent.workspace, "status", "--short", "-uall") == before
    assert not (workspace / "web/.git").exists()


async def test_a_package_is_left_with_no_git_folder(agent, workspace, exclude):
    await agent.answer("[[run true]]", workspace=workspace / "web", from_owner=True)
    assert not (workspace / "web/.git").exists() and exclude.read_text() == OWN_RULES


async def test_a_repository_made_in_a_stand_in_keeps_its_empty_folders(agent, git, workspace):
    with stand_ins.folders(agent.harness.supervisor, [workspace / ".git"]):
        git(workspace, "init")
    assert (workspace / ".git/refs/heads").is_dir()


async def test_the_next_turn_clears_up_after_a_power_cut(agent, workspace, exclude):
    no_such_process = 10**9 - 1
    exclude.write_bytes(OWN_RULES.encode() + reaper.BLOCK % (no_such_process, b"/.bashrc\n"))
    for name in ".bashrc", ".claude/agents", ".git/config.lock":
        put(workspace / name, mode=0o444)
    own = put(workspace / ".profile"), put(workspace / ".zshrc", "the owner's", 0o444)

    await agent.answer("hi")

    assert mount_points(workspace) == [] and exclude.read_text() == OWN_RULES
    assert all(path.exists() for path in own)


def test_the_reaper_clears_up_after_a_killed_runner(workspace, exclude, tmp_path):
    mine, anothers = (reaper.BLOCK % (os.getpid(), line) for line in (b"/.idea\n", b"/.codex\n"))
    for block in mine, anothers:
        reaper.edit_excludes(str(exclude), add=block)
    exclude.write_text(exclude.read_text() + "added-meanwhile\n")
    record = tmp_path / "runner/jobs/1.d"
    put(record / reaper.MOUNT_POINTS, str(put(workspace / ".idea", mode=0o444)))
    put(record / reaper.EXCLUDES, f"{exclude}\0{mine.decode()}")

    subprocess.run([sys.executable, "-IS", reaper.__file__, tmp_path / "runner"], check=True)

    assert mount_points(workspace) == []
    assert exclude.read_text() == f"{OWN_RULES}{anothers.decode()}added-meanwhile\n"


@pytest.mark.parametrize("linked", ["info", "info/exclude"])
def test_a_link_in_the_place_of_the_rules_is_not_followed(tmp_path, linked):
    outside = put(tmp_path / "outside/info/exclude", "as it was")
    (link := tmp_path / "git" / linked).parent.mkdir(parents=True)
    link.symlink_to(tmp_path / "outside" / linked)
    reaper.edit_excludes(str(tmp_path / "git/info/exclude"), add=b"more\n")
    assert outside.read_text() == "as it was"


def test_no_change_carries_them(git, workspace):
    git.commit(workspace, {"a": "a"})
    files = {".bashrc": "", ".claude/agents": "", ".claude/settings.local.json": "", "agents": ""}
    change = repos.turn(workspace, files)
    assert set(change.paths) == {b"agents"} and not change.origin.omitted


@pytest.mark.parametrize("killed", [False, True], ids=["ends", "is killed"])
async def test_a_writers_command_stays_confined_when_a_reader_beside_it(
    agent, make_agent, cli_env, workspace, exclude, killed
):
    """The reader comes first, so the files that the writer's sandbox stands on are its own."""
    names = ".mcp.json .claude/settings.json .git/config.lock"
    reads, writes = Gate(workspace / "reads"), Gate(workspace / "writes")
    reader = make_agent("claude", cli_env)
    reading = asyncio.create_task(reader.run("[[run cat reads]]", "read-only"))
    await reads.reached()
    planting = f"cat writes; for name in {names}; do echo planted > $name; done"
    writing = asyncio.create_task(agent.answer(f"[[run {planting}]]"))
    await writes.reached()

    if killed:
        [child] = reader.harness.supervisor.children
        os.killpg(child.pid, signal.SIGKILL)
    reads.open()
    await reading
    writes.open()
    await writing

    found = (workspace / name for name in names.split())
    assert [path.name for path in found if path.exists() and path.read_text()] == []


class Gate:
    """A named pipe, where a command that reads it stands until it is opened."""

    def __init__(self, path):
        os.mkfifo(path)
        self._path = path

    async def reached(self):
        opening = asyncio.to_thread(os.open, self._path, os.O_WRONLY)
        try:
            self._pipe = await asyncio.wait_for(opening, 60)
        except TimeoutError:
            os.close(os.open(self._path, os.O_RDONLY | os.O_NONBLOCK))  # frees that thread
            raise

    def open(self):
        os.close(self._pipe)
