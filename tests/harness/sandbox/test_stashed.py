"""Secret and ignored files stay hidden from other people when they are in the stash."""

import pytest

from runner.harness.sandbox import checkout
from runner.harness.sandbox.hiding import stashed
from tests import repositories
from tests.harness.conftest import put


@pytest.fixture
def git(tmp_path):
    return repositories.Git({"HOME": str(tmp_path / "home"), "PATH": "/usr/bin:/bin"})


@pytest.fixture
def top(git, tmp_path):
    return git.commit(tmp_path / "top", {"a": "one", ".npmrc": "", ".gitignore": "*.log\ndumps/\n"})


def hidden(git, top):
    return set(stashed.to_hide(checkout.at(top), git.env))


def loose(git, top, *names):
    return {top / ".git/objects" / id[:2] / id[2:] for id in git(top, "rev-parse", *names).split()}


def test_ordinary_work_stays(git, top):
    assert hidden(git, top) == set()
    for name in ("a", "notes", ".env.example"):
        put(top / name, f"in {name}")
    git(top, "stash", "-u")
    assert hidden(git, top) == set()


def test_every_entry_counts_also_from_a_worktree(git, top, tmp_path):
    put(top / ".npmrc", "token")
    git(top, "stash")
    for name in ("deploy/.env", "dumps/é.sql", "notes"):
        put(top / name, f"in {name}")
    put(top / "copy.log", "one")  # as is a tracked file, which git needs
    put(top / "empty.log", "")
    git(top, "stash", "--all")
    private = loose(git, top, "stash@{1}:.npmrc", "stash^3:deploy/.env", "stash^3:dumps/é.sql")
    git(top, "worktree", "add", tmp_path / "other")
    put(tmp_path / "other/.gitignore", "")

    assert hidden(git, top) == private
    assert hidden(git, tmp_path / "other") == private


def test_once_packed_it_takes_nothing_that_a_commit_needs(git, top):
    put(top / "a.log", "private")
    git(top, "stash", "--all")
    git(top, "gc")
    assert hidden(git, top) == set()
