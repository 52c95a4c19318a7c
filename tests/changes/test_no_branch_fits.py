"""A change that conflicts even on a branch says why, and gives a step that works."""

import pytest

from relay.errors import Refusal, next_step
from runner.changes import apply
from tests.changes.repos import applied, commit, git, lines, tree, turn, write


def refusal(change, folder):
    before = tree(folder)
    with pytest.raises(Refusal) as caught:
        applied(change, folder, branch="fix")
    assert tree(folder) == before and not git(folder, "branch", "--list", "fix")
    assert caught.value.next == next_step("apply_what_fits")
    return caught.value.message


def test_uncommitted_edits_under_a_change_are_not_taken_for_a_missing_commit(theirs, mine):
    write(theirs, {"a.txt": lines(l10="unsaved")})
    change = turn(theirs, {"a.txt": lines(l10="fixed")})
    message = refusal(change, mine)
    assert "not committed" in message and "fetch" not in message.lower()

    change.origin.base = None  # as for a patch that git made
    message = refusal(change, mine)
    assert "other versions" in message and "fetch" not in message.lower()


def test_a_missing_commit_is_named_and_fetching_it_helps(theirs, mine):
    commit(theirs, "Unpushed", {"a.txt": lines(l10="unpushed")})
    change = turn(theirs, {"a.txt": lines(l10="fixed")})
    assert git(theirs, "rev-parse", "--short=12", "HEAD") in refusal(change, mine)

    git(mine, "fetch", "-q")
    applied(change, mine, branch="fix")
    assert git(mine, "show", "fix:a.txt") == lines(l10="fixed").decode().strip()


def test_the_step_for_a_thread_takes_all_of_it(theirs, mine):
    write(theirs, {"a.txt": lines(l10="unsaved")})
    changes = [turn(theirs, {"a.txt": lines(l10="fixed")}), turn(theirs, {"new": "file\n"})]
    with pytest.raises(Refusal) as caught:
        apply.plan(changes, mine, branch="fix")
    assert caught.value.next == next_step("apply_what_fits_of_thread")
