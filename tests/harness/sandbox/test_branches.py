"""A turn that moves a branch other than its own is found out."""

import re
import shlex

import pytest

from runner.harness.base import Parked
from runner.harness.sandbox import checkout
from runner.harness.sandbox.branches import Branches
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


async def test_the_answer_says_how_to_undo_it_also_after_a_wait(agent, cli, git, tmp_path):
    agent.workspace = with_worktree(top := tmp_path / "top", git)
    before, warnings = git(top, "show-ref", "main", "release", "v1"), []
    script = "git commit --allow-empty -m work; git update-ref refs/heads/main HEAD\n"
    script += f"tail -1 {top}/.git/logs/refs/heads/main >>{top}/.git/logs/HEAD\n"
    put(agent.workspace / "move.sh", f"{script}git tag -f v1; rm {top}/.git/refs/heads/release")
    asks = unconfined("id")[2:-2] if cli == "claude" else escalated("id")

    parked = await agent.run(
        f"[[steps run sh move.sh ;; {asks}]]", approve=owner("not-yet"), on_warning=warnings.append
    )
    notes = (await agent.run("hi", after=parked)).ending.refusals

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
    git(top, "branch", "new")

    assert list(branches.moves()) == []


@pytest.mark.parametrize("may_rewrite", [True, False])
def test_only_the_owner_drops_commits_from_its_own_branch_untold(plain_git, tmp_path, may_rewrite):
    with_worktree(top := tmp_path / "top", plain_git)
    branches = Branches(checkout.at(top), plain_git.env, may_rewrite=may_rewrite)
    plain_git(top, "reset", "-q", "--hard", "HEAD~")
    assert len(list(branches.moves())) == (not may_rewrite)


def test_branches_that_git_cannot_list_are_not_called_deleted(plain_git, tmp_path):
    with_worktree(top := tmp_path / "top", plain_git)
    branches = Branches(checkout.at(top), plain_git.env, may_rewrite=False)
    put(top / ".git/packed-refs", "damaged\n")
    (told,) = branches.moves()
    assert told.startswith("git could not list")


def test_the_list_that_a_killed_runner_of_0_2_0_left_is_read(plain_git, tmp_path):
    with_worktree(top := tmp_path / "top", plain_git)
    left = '[false, "refs/heads/main", {"/gone": ["refs/heads/a", 2]}, {"refs/tags/v0": "12ab34"}]'
    (told,) = Branches.moves_since_kill(
        put(tmp_path / "left", left), checkout.at(top), plain_git.env
    )
    assert told.startswith("v0 was deleted") and "git update-ref refs/tags/v0 12ab34" in told
