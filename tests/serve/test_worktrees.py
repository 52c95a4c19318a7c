"""Worktrees lose no work, mix none, and can always be made."""

import asyncio
import json
import shutil
from pathlib import Path

import pytest

from relay.protocol.guards import SetGrant
from relay.protocol.members import Rename
from relay.protocol.model import Counts
from relay.protocol.work import Why
from runner.worktrees import pool
from runner.worktrees.pool import Worktrees
from tests.changes.repos import commit, git, repository, tree, write
from tests.serve.machines import SHELL, ask, request
from tests.serve.test_recovery import Backup

BRANCH = "party/bob/general-1-abc"


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    files = {"README": "hello\n", "apps/web/page": "x\n", ".gitignore": "out/\n.env\n*.pyc\n"}
    return repository(tmp_path / "project", files)


@pytest.fixture
def worktrees(project, tmp_path):
    return Worktrees(project, tmp_path / "party", "journal")


def hide(path, flag):
    git(path, "update-index", flag, "README")
    write(path, {"README": "edited\n"})


def stage_only(path):
    write(path, {"README": "staged\n"})
    git(path, "add", "README")
    write(path, {"README": "hello\n"})


def detach(path):
    git(path, "checkout", "-q", "--detach")
    commit(path)


@pytest.mark.parametrize(
    ("work", "held"),
    [
        (lambda path: write(path, {"out/report.txt": "x"}), "out/report.txt"),
        (lambda path: write(path, {"draft": "x"}), "draft"),
        (lambda path: write(path, {"README": "x"}), "README"),
        (lambda path: hide(path, "--assume-unchanged"), "README"),
        (lambda path: hide(path, "--skip-worktree"), "README"),
        (stage_only, "README"),
        (detach, "commits on no branch"),
        (lambda path: repository(path / "out/inner", {}), "out/inner/.git"),
    ],
)
def test_what_is_in_no_commit_is_never_removed(project, worktrees, work, held):
    git(project, "config", "status.showUntrackedFiles", "no")
    worktree = worktrees.open(BRANCH).worktree
    work(worktree.path)
    assert worktree.holds() == [held]
    assert not worktree.remove() and worktree.path.exists()


def test_the_oldest_go_with_their_caches_and_come_back(worktrees, monkeypatch):
    monkeypatch.setattr(pool, "WORKTREES_KEPT", 2)
    first, second = (worktrees.open(f"party/bob/t-{n}").folder for n in range(2))
    git(first, "checkout", "-qb", "fix")
    commit(first, files={"fixed": "x"})
    write(first, {"a/__pycache__/m.pyc": "", "node_modules/x": "x", "target/CACHEDIR.TAG": ""})
    write(second, {"out/report.txt": "x"})
    for n in 2, 3:
        worktrees.open(f"party/bob/t-{n}")
    assert not first.exists() and (second / "out/report.txt").exists()
    assert worktrees.open("party/bob/t-0").branch == "fix"
    assert (first / "fixed").exists()


@pytest.mark.parametrize("how", ["rm", "git", "rm all", "checked out"])
def test_a_follow_up_goes_on_from_the_branch_that_a_turn_made(project, worktrees, how):
    opened = worktrees.open(BRANCH)
    git(opened.folder, "checkout", "-qb", "fix")
    commit(opened.folder, files={"fixed": "x"})
    opened.worktree.remember()
    if how.startswith("rm"):
        shutil.rmtree(opened.folder.parent if how == "rm all" else opened.folder)
    else:
        git(project, "worktree", "remove", opened.folder)
    if how == "checked out":
        git(project, "checkout", "-q", "fix")
        commit(project, files={"fixed": "x"})
    assert (worktrees.open(BRANCH).folder / "fixed").exists()


@pytest.mark.parametrize("taken", ["party", "party/bob"])
def test_a_branch_named_party_is_no_obstacle(project, worktrees, taken):
    git(project, "branch", taken)
    opened = worktrees.open(BRANCH)
    commit(opened.folder, files={"kept": "x"})
    assert opened.worktree.remove()
    assert (worktrees.open(BRANCH).folder / "kept").exists()
    assert len(git(project, "branch").splitlines()) == 3


def test_a_repository_made_anew_gets_a_new_worktree_and_the_old_is_kept(project, worktrees):
    write(worktrees.open(BRANCH).folder, {"draft": "x"})
    shutil.rmtree(project)
    repository(project, {"new": "y"})
    opened = worktrees.open(BRANCH)
    assert tree(opened.folder) == {"new": b"y"} and "made anew" in opened.notes[0]
    assert len(list(opened.folder.parent.glob("*/draft"))) == 1


def test_a_checkout_that_an_earlier_release_left_half_made_is_completed(project, worktrees):
    opened = worktrees.open(BRANCH)
    (opened.worktree.record / "index").unlink()
    write(opened.folder, {"README": None, "apps/web/page": "edited"})
    assert tree(worktrees.open(BRANCH).folder) == {**tree(project), "apps/web/page": b"edited"}


def test_submodules_are_there_and_their_work_is_kept(project, worktrees, tmp_path):
    inner, library = (repository(tmp_path / name, {name: "x"}) for name in ("inner", "library"))
    allow = "-c", "protocol.file.allow=always", "submodule", "-q"
    for outer, added in (library, inner), (project, library):
        git(outer, *allow, "add", added, "vendor")
        commit(outer)
    git(project, *allow, "update", "--init", "--recursive")
    shutil.rmtree(library)  # as with no network
    opened = worktrees.open(BRANCH)
    assert tree(opened.folder) == tree(project)
    assert not git(opened.folder, "status", "--porcelain") and not opened.worktree.holds()
    assert (opened.folder / "vendor/.git").is_file()
    commit(opened.folder / "vendor", files={"fix": "x"})
    commit(opened.folder)
    assert opened.worktree.holds() == ["commits in vendor"]


def test_lfs_files_are_checked_out_and_are_not_taken_for_work(project, worktrees, tmp_path):
    if not shutil.which("git-lfs"):
        pytest.skip("needs git-lfs")
    (tmp_path / "home").mkdir()
    git(project, "lfs", "install", "--skip-repo")
    commit(project, files={".gitattributes": "*.bin filter=lfs -text", "a.bin": bytes(5000)})
    opened = worktrees.open(BRANCH)
    assert tree(opened.folder) == tree(project) and not opened.worktree.holds()


def test_a_worktree_is_given_the_ignored_files_that_the_project_names(project, worktrees):
    write(project, {".worktreeinclude": ".env\ndraft\n", "draft": "x", "out/big": "x"})
    write(project, {".env": "A=1", "apps/web/.env": "B=2"})
    opened = worktrees.open(BRANCH)
    assert set(tree(project)) - set(tree(opened.folder)) == {".worktreeinclude", "draft", "out/big"}
    assert not opened.worktree.holds()
    write(opened.folder, {".env": "A=changed"})
    assert opened.worktree.holds() == [".env"]


async def test_a_runner_killed_while_checking_out_makes_it_whole_first(ann, machine, gate):
    machine.make_repository()
    files = {f"f{n}": "x" for n in range(5)}
    commit(machine.workspace, files={**files, ".gitattributes": "f2 filter=slow\n"})
    machine.git("config", "filter.slow.smudge", f"{gate.script}; exit 1")
    machine.git("config", "filter.slow.required", "true")
    served = await machine.serve("--worktree", *SHELL)
    first = await request(ann, "ls | wc -l")
    await gate.reached()
    await served.kill()
    machine.git("config", "--remove-section", "filter.slow")
    await machine.serve("--worktree", *SHELL)
    gate.open()

    assert (await ask(ann, "ls | wc -l", reply_to=first)).answer.split()[0] == "6"


async def test_a_package_is_served_from_its_worktree_and_pruned(ann, machine):
    machine.make_repository()
    commit(machine.workspace, files={"apps/web/page": "x"})
    await machine.serve("--worktree", *SHELL, cwd=machine.workspace / "apps/web")
    first = await ask(ann, "touch kept; git add .; git commit -qm x; pwd")
    draft = await ask(ann, "touch draft; pwd")
    kept, held = (Path(one.answer.split()[0]).parents[1] for one in (first, draft))
    await ann.call(Rename("rob", "bob"))

    def party(*words):
        return asyncio.to_thread(machine.party, "worktree", *words, "--json")

    rows = map(json.loads, (await party("prune")).splitlines())
    assert {row["name"]: (row["removed"], row["holds"]) for row in rows} == {
        kept.name: (True, []),
        held.name: (False, ["apps/web/draft"]),
    }
    await party("prune", held.name, "--force")
    assert not await party("list")
    assert "kept" in (await ask(ann, "ls", "rob", reply_to=first.seq)).answer


@pytest.mark.parametrize("pruned", [False, True])
async def test_a_thread_stays_in_its_worktree_when_the_flag_is_forgotten(ann, machine, pruned):
    machine.make_repository()
    served = await machine.serve("--worktree", *SHELL)
    first = await ask(ann, "touch begun; git add .; git commit -qm x")
    served.signal()
    await served.exited()
    if pruned:
        await asyncio.to_thread(machine.party, "worktree", "prune")
    await machine.serve(*SHELL)

    revised = await ask(ann, "touch more; ls", reply_to=first.seq)
    assert {"begun", "more"} < set(revised.answer.split()) and revised.branch == first.branch
    assert ("only what was committed" in revised.answer) == pruned
    assert (await ask(ann, "ls")).answer == "README"


async def test_a_colleague_is_not_told_where_a_note_of_a_later_release_lies(ann, relay, machine):
    machine.make_repository()
    served = await machine.serve("--worktree", *SHELL)
    first = await ask(ann, "echo begun")
    served.signal()
    await served.exited()
    [note] = machine.home.glob("worktrees/*/.*.json")
    note.write_text('{"version": 99}')
    await machine.serve(*SHELL)
    sam = await relay.human("sam")
    await ann.call(SetGrant("bob", "sam", "workspace-write"))

    seq = await request(sam, "echo more", reply_to=first.seq)
    [story] = await sam.until(Why("general", seq), lambda stories: stories[0].detail)

    assert note.name not in story.story


async def test_after_a_restore_a_new_thread_opens_nobodys_worktree(ann, machine, relay):
    machine.make_repository()
    await machine.serve("--worktree", *SHELL)
    backup = await Backup(relay, machine).make()
    await ask(ann, "touch theirs")
    await backup.restore()
    assert (await ask(ann, "ls")).answer == "README"


@pytest.mark.parametrize("cli", ["claude", "codex"])
async def test_a_model_commits_in_a_package_of_its_worktree(ann, machines, team, cli_env, cli):
    machine = await machines(team.bob, **cli_env)
    machine.make_repository()
    commit(machine.workspace, files={"apps/web/page": "x\n"})
    await machine.serve("--worktree", "--runner", cli, cwd=machine.workspace / "apps/web")
    done = await ask(ann, "[[run echo y >> page; git add -A; git commit -qm Edit]]")
    assert done.change == Counts(1, 1, 0), done.answer
    assert machine.git("show", "--format=%s", "--name-only", done.branch).split() == [
        "Edit",
        "apps/web/page",
    ]
    (pruned,) = await asyncio.to_thread(machine.party.all, "worktree", "prune")
    assert not list(machine.home.glob("worktrees/*/[!.]*")), pruned


async def test_a_models_new_thread_never_starts_on_anothers_work(ann, machines, team, cli_env):
    machine = await machines(team.bob, **cli_env)
    machine.make_repository()
    await machine.serve("--worktree", "--runner", "claude")
    await ask(ann, "hello")
    await ask(ann, "hello")
    assert len(machine.git("branch", "--list", "party/*").splitlines()) == 2
