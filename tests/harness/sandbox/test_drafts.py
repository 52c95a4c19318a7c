"""What git stores beside the project is hidden, with as little else as can be."""

import subprocess

import pytest

from runner.harness.base import Options, Turn
from runner.harness.process.supervisor import Supervisor
from runner.harness.sandbox.hiding.copies import MOST_PACKS
from runner.harness.sandbox.hiding.drafts import MOST_FILES
from runner.harness.sandbox.planner import Planner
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


def copied(git, top, unseen):
    """All that is in the copy that a reader gets."""
    assert top / ".git/objects" in unseen.in_git and not unseen.why_no_history
    env = git.env | {"GIT_OBJECT_DIRECTORY": str(unseen.copies[top / ".git"])}
    subprocess.run(["git", "log", "-p"], cwd=top, env=env, check=True, capture_output=True)
    everything = ["git", "cat-file", "--batch-all-objects", "--batch"]
    return subprocess.check_output(everything, cwd=top, env=env)


def packed_draft(git, top):
    git.commit(top, {"is-private.txt": "is-private"}, "is-private")
    git(top, "reset", "--hard", "HEAD~")
    git(top, "gc")
    return top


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
    before = hidden()
    git(top, "stash", "clear")
    assert hidden() == before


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


@pytest.mark.parametrize("packed", [False, True])
def test_a_large_or_packed_stash_is_left_out_of_a_copy(git, top, packed):
    for n in range(1 if packed else MOST_FILES):
        put(top / f"{n}/is-private-{n}.txt", "is-private")
    git(top, "stash", "--include-untracked", "--message", "is-private")
    if packed:
        git(top, "gc")
    git(top, "add", put(top / "b", "is-staged"))
    everything = copied(git, top, reader(top, git)())
    assert b"is-private" not in everything and b"is-staged" in everything


def test_a_copy_follows_the_history_and_stays_small(git, top):
    look = reader(packed_draft(git, top), git)
    folder = look().copies[top / ".git"] / "pack"
    first = {file: file.stat().st_ino for file in folder.iterdir()}
    git.commit(top, {"a": "is-regretted"})
    assert b"is-regretted" in copied(git, top, look())
    git(top, "reset", "--hard", "HEAD~")
    assert b"is-regretted" not in copied(git, top, look())
    assert {file: file.stat().st_ino for file in folder.iterdir()} == first

    for n in range(MOST_PACKS):
        git.commit(top, {"a": f"is-new-{n}"})
        look()
    [pack] = folder.glob("*.pack")
    pack.unlink()  # as a cleaner of /tmp would
    assert b"is-new-0" in copied(git, top, look())


def test_what_only_a_backup_ref_reaches_is_left_out(git, top):
    git.commit(top, {"a": "is-private"})
    git(top, "update-ref", "refs/original/refs/heads/main", "HEAD")
    git(top, "reset", "--hard", "HEAD~")
    git(top, "worktree", "add", "--detach", tree := top.with_name("tree"))
    git.commit(tree, {"a": "is-detached"})
    git(top, "gc")
    unseen = reader(top, git)()
    everything = copied(git, top, unseen)
    assert b"is-private" not in everything and b"is-detached" in everything
    assert top / ".git/worktrees/tree/logs" in unseen.in_git


@pytest.mark.parametrize("by", ["alternates", "link"])
def test_nothing_is_copied_from_outside_the_repository(git, top, tmp_path, by):
    outside = git.commit(tmp_path / "outside", {"a": "elsewhere"}) / ".git/objects"
    packed_draft(git, top)
    if by == "link":
        (top / ".git/objects/pack/more").symlink_to(outside)
    else:
        put(top / ".git/objects/info/alternates", str(outside))
    unseen = reader(top, git)()
    assert top / ".git/objects" in unseen.in_git and not unseen.copies
    assert "no copy" in unseen.why_no_history


def test_the_owner_and_a_history_with_a_secret_get_no_copy(git, top):
    assert not reader(packed_draft(git, top), git, from_owner=True)().copies
    git.commit(top, {".env": "hunter2"})
    unseen = reader(top, git)()
    assert "'.env'" in unseen.why_no_history and not unseen.copies


@pytest.mark.parametrize(("folder", "copies"), [("notes", 1), (".secrets/a", 0), ("payroll", 0)])
async def test_no_copy_brings_out_a_hidden_repository(git, top, tmp_path, folder, copies):
    packed_draft(git, git.commit(top / folder, {"a": "one"}))
    supervisor = Supervisor(())
    options = Options(runner="codex", party_home=tmp_path / "party", environ=git.env)
    turn = Turn(prompt="", workspace=top, tier="read-only", from_owner=False)
    try:
        async with Planner(options, supervisor).confine(turn, [f"{top}/payroll/.git"]) as reach:
            assert sum(path.name.startswith("objects-") for path in reach.toolchains) == copies
    finally:
        await supervisor.close()


def test_half_a_pack_is_hidden(top, hidden):
    put(top / ".git/objects/pack/tmp_pack_1", "draft")
    assert hidden() == {".git/objects/pack/tmp_pack_1"}


def test_a_deleted_branch_is_hidden_though_no_object_has_changed(git, top, hidden):
    git(top, "switch", "-c", "side")
    git.commit(top, {"a": "aside"})
    drafts = {loose(git, top, name) for name in ("HEAD", "HEAD^{tree}", "HEAD:a")}
    git(top, "switch", "-")
    assert hidden() == set()
    git(top, "branch", "-D", "side")
    assert hidden() == drafts


def test_a_draft_that_is_packed_with_the_history_needs_a_copy_until_a_gc(git, top, hidden):
    git(top, "add", put(top / "a", "draft"))
    git(top, "gc")
    git(top, "reset", "--hard")
    assert hidden() == {".git/objects"}
    git(top, "gc", "--prune=now")
    assert hidden() == set()


def test_too_many_drafts_are_hidden_as_one(git, top, hidden):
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
