import os
import subprocess

from runner import whereabouts


def test_the_branch_is_read_from_any_kind_of_checkout_and_from_nothing_else(tmp_path):
    def git(*words):
        identity = "-c", "user.name=A", "-c", "user.email=a@example.org"
        subprocess.run(["git", *identity, *words], cwd=repo, check=True, capture_output=True)

    (repo := tmp_path / "repo").mkdir()
    (repo / "deep").mkdir()
    git("init", "-b", "fix/é")
    git("commit", "--allow-empty", "-m", "Begin")
    git("worktree", "add", "-b", "other", "../linked")
    assert whereabouts.branch(repo / "deep") == "fix/é"
    (repo / "deep/.git").mkdir()  # a sandbox's stand-in, while a turn runs
    assert whereabouts.branch(repo / "deep") == "fix/é"
    assert whereabouts.branch(tmp_path / "linked") == "other"
    git("checkout", "--detach")
    assert whereabouts.branch(repo) == ""

    (head := repo / ".git" / "HEAD").unlink()
    head.symlink_to(repo / ".git" / "worktrees" / "linked" / "HEAD")
    assert whereabouts.branch(repo) == ""
    head.unlink()
    os.mkfifo(head)
    assert whereabouts.branch(repo) == ""
