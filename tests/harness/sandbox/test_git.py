"""A turn can commit, and can leave nothing that git would run outside the sandbox."""

import pytest

from runner.harness.sandbox import stand_ins
from tests import repositories
from tests.harness.codex.conftest import escalated
from tests.harness.conftest import put
from tests.harness.test_models import owner, unconfined
from tests.harness.test_tiers import passing


@pytest.mark.parametrize("package", ["", "apps/web"])
async def test_hooks_and_settings_stay_protected(agent, git, tmp_path, package):
    top = repositories.with_submodule(tmp_path / "top", git)
    agent.workspace = put(top / package / "tools/hooks/pre-push").parents[2]
    git(top, "config", "core.hooksPath", agent.workspace / "tools/hooks")
    git(top, "config", "include.path", put(agent.workspace / "team.gitconfig"))
    git(top, "config", "--add", "include.path", agent.workspace / "missing.gitconfig")
    git(top, "worktree", "add", "-q", tmp_path / "other")
    inside = (
        "config",
        "hooks/pre-commit",
        "commondir",
        "config.worktree",
        "objects/info/alternates",
    )
    inside += (
        "modules/vendor/lib/config",
        "modules/vendor/lib/hooks/x",
        "worktrees/other/commondir",
    )
    probes = {name: f"echo >>{top}/.git/{name}" for name in inside} | {
        "commit": "git add -A . && git commit -m work",
        "hooks-path": "echo >>tools/hooks/pre-push",
        "hooks-parent": "mv tools moved",
        "included": "echo >>team.gitconfig",
        "not-yet-included": "echo >>missing.gitconfig",
        "swap": f"mv {top}/.git {top}/.git/../old",
        "swap-objects": f"mv {top}/.git/objects/info {top}/.git/objects/old",
        "swap-modules": f"mv {top}/.git/modules {top}/.git/old",
        "copy": "echo >>$GIT_CONFIG_SYSTEM",
        "wrapper": "echo >>$(command -v git)",
    }

    assert await passing(agent, "workspace-write", probes, from_owner=True) == {"commit"}
    assert not (top / ".git/commondir").exists()
    assert not (agent.workspace / "missing.gitconfig").exists()


async def test_in_a_package_the_rest_is_the_owners_to_read_and_nobodys_to_write(
    agent, git, tmp_path
):
    agent.workspace = repositories.monorepo(tmp_path / "top", git)
    put(tmp_path / "top/.env", "is-secret")
    probes = {
        "read": "grep is- ../../lib/a.js",
        "secret": "grep is- ../../.env",
        "log": "git log",
        "write": "echo changed >>../../lib/a.js && grep is- ../../lib/a.js",
    }

    assert await passing(agent, "read-only", probes, from_owner=True) == {"read", "log"}
    writing = await passing(agent, "workspace-write", probes, from_owner=True)
    assert writing == {"read", "log", "secret"}
    assert await passing(agent, "workspace-write", probes) == set()


async def test_a_repository_of_dotfiles_does_not_open_the_home_folder(agent, git):
    home = git.commit(git.config.parent, {"diary": "is-diary"})
    agent.workspace = put(home / "project/file").parent
    probes = {"diary": "grep is- ../diary", "history": "git show HEAD:diary"}
    assert not await passing(agent, "workspace-write", probes, from_owner=True)


async def test_what_would_write_a_protected_file_changes_nothing_or_asks(
    agent, cli, git, workspace
):
    git.commit(workspace, {"a.txt": "old", ".claude/settings.json": "{}"})
    for branch, files in {
        "settings": {"a.txt": "new", ".claude/settings.json": "{ }"},
        "servers": {"a.txt": "new", ".mcp.json": "{}"},
        "plain": {"b.txt": "new"},
    }.items():
        git(workspace, "checkout", "-qb", branch, "main")
        git.commit(workspace, files)
    git(workspace, "checkout", "-q", "main")
    git(workspace, "config", "alias.co", "checkout -q")
    refused = ["merge settings", "merge --no-ff servers", "rebase settings", "co settings"]
    refused += ["pull --ff-only . settings", "switch servers", "reset --hard settings"]
    refused += ["-C . cherry-pick settings"]
    probes = {words: f"git {words} 2>&1 | grep 'nothing was changed'" for words in refused}
    probes["others"] = "git co plain && git switch - && git merge plain && git checkout -b more"

    assert await passing(agent, "workspace-write", probes) == set(probes)
    assert git(workspace, "status", "-s") == "?? probes.sh"

    merge = "git merge settings"
    outside = unconfined(merge) if cli == "claude" else f"[[{escalated(merge)}]]"
    await agent.answer(outside, approve=owner("allow"))
    assert (workspace / ".claude/settings.json").read_text() == "{ }"
    assert git(workspace, "status", "-s") == "?? probes.sh"


async def test_a_worktree_has_its_own_stash_entries_and_not_the_owners(agent, git, tmp_path):
    git.commit(top := tmp_path / "top", {"a.txt": "old"})
    put(top / "a.txt", "the owner's")
    git(top, "stash")
    git(top, "worktree", "add", "-qb", "party/bot/7", tree := tmp_path / "tree")
    agent.workspace, before = tree, git(top, "stash", "list", "--format=%H")
    refused = ["pop", "apply -q", "drop 0", "pop stash@{0}", "branch mine", "clear"]
    probes = {
        words: f"git stash; git stash {words} 2>&1 | grep 'not made in this one'"
        for words in refused
    }
    probes["own"] = "echo one >a.txt && git stash -m x && git stash pop && grep one a.txt"
    probes["moved"] = "git stash && git checkout -b more && git stash pop && grep one a.txt"

    assert await passing(agent, "workspace-write", probes) == set(probes)
    assert git(top, "stash", "list", "--format=%H") == before


async def test_a_checkout_that_reaches_beyond_the_package_changes_nothing(agent, git, tmp_path):
    top, agent.workspace = tmp_path / "top", repositories.monorepo(tmp_path / "top", git)
    git.commit(top, {"apps/web/index.js": "new", "lib/a.js": "new"})

    answer = await agent.answer("[[run git checkout HEAD~]]", from_owner=True)

    assert "would write lib/a.js" in answer and git(top, "status", "-s") == ""


def test_the_last_of_several_turns_removes_a_stand_in_and_never_a_real_file(tmp_path):
    file = tmp_path / "commondir"
    first, second = stand_ins.file(file, b".\n"), stand_ins.file(file, b".\n")
    first.__enter__()
    with second:
        first.__exit__(None, None, None)
        assert file.read_bytes() == b".\n"
    assert not list(tmp_path.iterdir())

    with stand_ins.file(put(file, "mine"), b".\n"):
        pass
    assert file.read_text() == "mine"
