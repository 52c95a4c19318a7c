"""What git stores though nothing leads to it is hidden, with as little else as can be."""

import pytest

from runner.harness.sandbox.hiding.unreachable import MOST_FILES
from tests import repositories
from tests.harness.conftest import put
from tests.harness.sandbox.hiding import reader


@pytest.fixture
def git(tmp_path):
    return repositories.Git({"HOME": str(tmp_path / "home"), "PATH": "/usr/bin:/bin"})


@pytest.fixture
def top(git, tmp_path):
    return git.commit(tmp_path / "top", {"a": "one"})


@pytest.fixture
def hidden(git, top):
    look = reader(top, git)

    def names():
        paths = look().in_git
        return {str(path.relative_to(top)) for path in paths if path.exists()}

    return names


def loose(git, top, name):
    id = git(top, "rev-parse", name)
    return f".git/objects/{id[:2]}/{id[2:]}"


def test_history_and_work_under_way_stay(git, top, hidden):
    git(top, "add", put(top / "a", "two"))
    git(top, "commit", "--amend", "-m", "again")
    put(top / "a", "stashed")
    git(top, "stash")
    git(top, "add", put(top / "b", "staged"))
    assert hidden() == set()
    git(top, "gc")
    assert hidden() == set()


def test_a_dropped_stash_is_hidden_though_no_object_has_changed(git, top, hidden):
    put(top / "a", "draft")
    git(top, "stash")
    draft = loose(git, top, "stash:a")
    assert hidden() == set()
    git(top, "stash", "drop")
    assert hidden() == {draft}


def test_a_draft_that_is_packed_with_the_history_hides_all_until_a_gc(git, top, hidden):
    git(top, "add", put(top / "a", "draft"))
    git(top, "gc")
    git(top, "reset", "--hard")
    assert hidden() == {".git/objects"}
    git(top, "gc", "--prune=now")
    assert hidden() == set()


def test_too_many_drafts_hide_all(git, top, hidden):
    git(top, "add", *(put(top / f"{n}.txt", str(n)) for n in range(MOST_FILES + 1)))
    git(top, "reset")
    assert hidden() == {".git/objects"}


def test_a_nested_repository_and_the_store_of_lfs_count(git, top, hidden):
    inner = git.commit(top / "clones/app", {"a": "one"})
    git(inner, "add", put(inner / "a", "draft"))
    draft = loose(git, inner, ":a")
    git(inner, "reset")
    put(top / ".git/lfs/objects/draft")
    assert hidden() == {f"clones/app/{draft}", ".git/lfs"}


def test_what_git_cannot_read_is_hidden(top, hidden):
    put(top / ".git/refs/heads/broken", "1" * 40)
    assert hidden() == {".git/objects"}
