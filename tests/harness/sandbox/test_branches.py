"""A turn that moves a branch other than its own is found out."""

import hashlib
import re
import shlex

import pytest

from runner.harness.base import Parked
from runner.harness.sandbox import checkout
from runner.harness.sandbox.branches import Branches
from runner.harness.sandbox.records import Untold
from tests import repositories
from tests.harness.codex.conftest import escalated
from tests.harness.conftest import put
from tests.harness.test_models import owner, unconfined


def with_worktree(top, git):
    git.commit(top, {"a": "one"})
    git.commit(top, {"a": "two"})
    git(top, "branch", "release")
    git(top, "tag", "v1")
    git(top, "worktree", "add", "-qb", "party/7", tree := top.with_name("tree"))
    return tree


async def test_the_answer_says_how_to_undo_it_also_after_a_wait_and_a_restart(
    agent, make_agent, cli, cli_env, git, tmp_path
):
    agent.workspace = with_worktree(top := tmp_path / "top", git)
    before, warnings = git(top, "show-ref", "main", "release", "v1"), []
    script = "git commit --allow-empty -m work; git update-ref refs/heads/main HEAD\n"
    script += f"tail -1 {top}/.git/logs/refs/heads/main >>{top}/.git/logs/HEAD\n"
    put(agent.workspace / "move.sh", f"{script}git tag -f v1; rm {top}/.git/refs/heads/release")
    asks = unconfined("id")[2:-2] if cli == "claude" else escalated("id")

    parked = await agent.run(
        f"[[steps run sh move.sh ;; {asks}]]", approve=owner("not-yet"), on_warning=warnings.append
    )
    restarted = make_agent(cli, cli_env)
    notes = (await restarted.run("hi", after=parked, workspace=agent.workspace)).ending.refusals

    assert isinstance(parked.ending, Parked) and list(notes) == warnings
    told = [note.partition(" during")[0] for note in notes]
    assert told == ["main was moved", "release was deleted", "v1 was moved"]
    for note in notes:
        git(top, *shlex.split(re.search("`git (.*)`", note)[1]))
    assert git(top, "show-ref", "main", "release", "v1") == before


@pytest.fixture
def plain_git(tmp_path):
    return repositories.Git({"HOME": str(tmp_path / "home"), "PATH": "/usr/bin:/bin"})


def test_a_dropped_stash_entry_is_told_of_and_one_that_came_and_went_is_not(plain_git, tmp_path):
    git, top = plain_git, tmp_path / "top"
    tree = with_worktree(top, git)
    put(top / "a", "stashed")
    git(top, "stash")
    branches = Branches(checkout.at(tree), git.env, may_rewrite=True)
    put(tree / "a", "the turn's")
    git(tree, "stash")
    assert not list(branches.moves())

    git(tree, "stash", "clear")

    [note] = branches.moves()
    git(top, *shlex.split(re.search("`git (.*)`", note)[1]))
    assert (top / "a").read_text() == "stashed"


def test_work_in_other_checkouts_is_not_told_of(plain_git, tmp_path):
    git, top = plain_git, tmp_path / "top"
    tree = with_worktree(top, git)
    git(top, "worktree", "add", "-q", other := tmp_path / "other")
    branches = Branches(checkout.at(tree), git.env, may_rewrite=False)

    for folder in top, tree, other:
        git.commit(folder, {"b": folder.name})
    git(top, "worktree", "remove", other)
    git(top, "switch", "-q", "release")
    git(top, "commit", "--amend", "-qm", "reworded")
    git(top, "worktree", "add", "-qb", "new", tmp_path / "new")

    assert list(branches.moves()) == []


@pytest.mark.parametrize("may_rewrite", [True, False])
def test_only_the_owner_drops_commits_from_its_own_branch_untold(plain_git, tmp_path, may_rewrite):
    with_worktree(top := tmp_path / "top", plain_git)
    branches = Branches(checkout.at(top), plain_git.env, may_rewrite=may_rewrite)
    plain_git(top, "reset", "-q", "--hard", "HEAD~")
    assert len(list(branches.moves())) == (not may_rewrite)


@pytest.mark.parametrize("is_owners", [True, False])
def test_branches_and_tags_that_someone_else_makes_are_told_of(plain_git, tmp_path, is_owners):
    git, top = plain_git, tmp_path / "top"
    tree = with_worktree(top, git)
    branches = Branches(checkout.at(tree), git.env, may_rewrite=is_owners)
    git(tree, "switch", "-qc", "fix")
    before = git(top, "show-ref")
    git(tree, "tag", "-am", "shadows the branch", "main")
    git(tree, "branch", "spare")
    git(tree, "replace", "HEAD", "HEAD~")

    notes = list(branches.moves())

    assert len(notes) == (0 if is_owners else 4)
    if notes:
        assert notes[0] == "refs/heads/fix was made during a turn, and is now checked out."
        for note in notes[1:]:
            git(top, *shlex.split(re.search("`git (.*)`", note)[1]))
        assert git(top, "show-ref") == before


def test_stored_warnings_are_told_once(workspace, tmp_path):
    name = hashlib.sha256(bytes(workspace)).hexdigest()[:24]
    put(tmp_path / "party/runners/warnings-1" / name, '"v0 was moved"\n"cut sh')
    untold = Untold(tmp_path / "party", workspace)
    assert untold.take() == ["v0 was moved"] and untold.take() == []


def test_branches_that_git_cannot_list_are_not_called_deleted(plain_git, tmp_path):
    with_worktree(top := tmp_path / "top", plain_git)
    branches = Branches(checkout.at(top), plain_git.env, may_rewrite=False)
    put(top / ".git/packed-refs", "damaged\n")
    (told,) = branches.moves()
    assert told.startswith("git could not list")


def test_the_list_that_a_killed_runner_of_0_2_0_left_is_read(plain_git, tmp_path):
    with_worktree(top := tmp_path / "top", plain_git)
    left = '[false, "refs/heads/main", {"/gone": ["refs/heads/a", 2]}, {"refs/tags/v0": "12ab34"}]'
    told, *_ = Branches.moves_since_kill(
        put(tmp_path / "left", left), checkout.at(top), plain_git.env
    )
    assert told.startswith("v0 was deleted") and "git update-ref refs/tags/v0 12ab34" in told
