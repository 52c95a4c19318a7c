"""What git stores beside the project is hidden, with as little else as can be."""

import pytest

from runner.harness.sandbox.hiding.drafts import MOST_AMENDED, MOST_FILES, MOST_LABELS
from tests import repositories
from tests.harness.conftest import put
from tests.harness.sandbox.hiding import reader

ALWAYS = ("logs", "COMMIT_EDITMSG")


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
        return {
            str(path.relative_to(top))
            for path in paths
            if path.exists() and path.name not in ALWAYS
        }

    return names


def loose(git, top, name):
    id = git(top, "rev-parse", name)
    return f".git/objects/{id[:2]}/{id[2:]}"


def test_branches_tags_and_what_is_staged_as_it_lies_stay(git, top, hidden):
    git.commit(top, {"a": "tagged"})
    git(top, "tag", "v1")
    git(top, "reset", "--hard", "HEAD~")
    git(top, "switch", "-c", "side")
    git.commit(top, {"a": "aside"})
    git(top, "switch", "-")
    (top / "link").symlink_to("a")
    git(top, "add", "link", put(top / "b", "staged"))
    git(top, "add", "-N", put(top / "c", "meant to be added"))
    assert hidden() == set()
    git(top, "gc")
    assert hidden() == set()


def test_a_repository_with_no_commit_hides_nothing(git, tmp_path):
    git(tmp_path, "init", "new")
    assert not reader(tmp_path / "new", git)().why_no_history


def test_a_staged_version_is_hidden_while_the_file_differs(git, top, hidden):
    git(top, "add", put(top / "b", "draft"))
    assert hidden() == set()
    put(top / "b", "second thoughts")
    assert hidden() == {loose(git, top, ":b")}
    (top / "b").unlink()
    assert hidden() == {loose(git, top, ":b")}


def test_the_stash_is_hidden_and_so_is_an_entry_that_was_dropped(git, top, hidden):
    for text in "draft", "another":
        put(top / "a", text)
        git(top, "stash")
    drafts = {loose(git, top, "stash@{0}:a"), loose(git, top, "stash@{1}:a")}
    assert drafts < hidden()
    git(top, "stash", "clear")
    assert hidden() == drafts


def test_the_stash_gives_away_no_message_and_no_file_name(git, top, hidden):
    put(top / "a", "draft")
    put(top / "plans/layoffs.txt", "draft")
    git(top, "stash", "--include-untracked", "--message", "drop the contract")
    commits = "stash", "stash^2", "stash^3"
    trees = "stash^{tree}", "stash^3^{tree}", "stash^3:plans"
    assert hidden() == {loose(git, top, name) for name in (*commits, *trees, "stash:a")}

    for name in hidden():
        (top / name).unlink()
    assert git(top, "status", "--short") == ""
    assert "+one" in git(top, "log", "--branches", "--tags", "--decorate", "--patch")


def test_the_names_in_a_large_stash_never_cost_the_history(git, top, hidden):
    for n in range(MOST_FILES + 1):
        put(top / f"{n}/{n}.txt", "draft")
    git(top, "stash", "--include-untracked")
    assert loose(git, top, "stash") in hidden() and len(hidden()) == MOST_LABELS + 1


def test_a_packed_stash_hides_all_until_the_advice_is_followed(git, top):
    look = reader(top, git)
    put(top / "a", "draft")
    git(top, "stash")
    git(top, "gc")
    assert top / ".git/objects" in look().in_git
    assert "`git gc --prune=now`" in look().why_no_history
    git(top, "stash", "pop")
    git(top, "gc", "--prune=now")
    assert top / ".git/objects" not in look().in_git and not look().why_no_history


def test_a_deleted_branch_is_hidden_though_no_object_has_changed(git, top, hidden):
    git(top, "switch", "-c", "side")
    draft = loose(git, git.commit(top, {"a": "aside"}), "HEAD:a")
    git(top, "switch", "-")
    assert hidden() == set()
    git(top, "branch", "-D", "side")
    assert hidden() == {draft}


def test_what_was_amended_away_never_costs_the_history(git, top, hidden):
    git.commit(top, {f"{n}.txt": str(n) for n in range(MOST_FILES + 1)})
    git(top, "reset", "--hard", "HEAD~")
    assert len(hidden()) == MOST_AMENDED
    git(top, "gc")
    assert hidden() == set()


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


def test_a_repository_counts_however_deep_it_lies(git, top):
    inner = git.commit(top / "src/example.org/team/app", {".gitignore": "*.log", "tls.key": "key"})
    git(inner, "remote", "add", "origin", "https://ann:hunter2@example.org/app.git")
    log = put(inner / "a.log", "private")

    hidden = reader(top, git)()

    assert log in hidden.files and {inner / ".git/config", inner / ".git/objects"} < {
        *hidden.in_git
    }
    assert hidden.why_no_history.startswith("The history of 'src/example.org/team/app' is hidden")


def test_a_repository_in_a_hidden_folder_is_not_looked_at(git, top):
    git.commit(top, {".gitignore": "tmp"})
    put(git.commit(top / "tmp/a/b", {"tls.key": "key"}) / ".git/index", "damaged")
    hidden = reader(top, git)()
    assert list(hidden.files) == [top / "tmp"] and not hidden.why_no_history


def test_what_git_cannot_read_is_hidden(top, hidden):
    put(top / ".git/refs/heads/broken", "1" * 40)
    assert hidden() == {".git/objects"}
