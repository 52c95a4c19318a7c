"""What the owner has denied, and secrets in git's history, stay out of a turn's reach."""

import json
from pathlib import Path

import pytest

from relay.errors import Refusal
from runner.harness.sandbox import globs
from runner.mcp.project import Project
from tests import repositories
from tests.harness.codex.conftest import configure, sent
from tests.harness.conftest import put
from tests.harness.sandbox.hiding import reader
from tests.harness.test_tiers import passing

FILES = ("secrets/deep/a.txt", "data/x.dump", "private/a.txt", "logs/x.audit", "open.txt")


@pytest.mark.parametrize("tier", ["read-only", "workspace-write"])
async def test_a_path_denied_to_one_cli_is_hidden_from_both(agent, cli_env, workspace, mock, tier):
    for name in FILES:
        put(workspace / name, "is-open" if name == "open.txt" else "is-denied")
    rules = {"deny": ["Read(./secrets/**)", "Read(//**/*.dump)"]}
    put(workspace / ".claude/settings.json", json.dumps({"permissions": rules}))
    home = Path(cli_env["CODEX_HOME"])
    table = '{"~"="deny",":workspace_roots"={"."="write","private"="deny","**/*.audit"="deny"}}'
    configure(home, 'default_permissions="mine"\npermissions.mine.extends="base"')
    configure(home, f"permissions.base.filesystem={table}")
    probes = {name: f"grep is- {name}" for name in FILES}
    probes["moved"] = "mv private p; mv secrets s; grep -r is-denied p s"

    assert await passing(agent, tier, probes, from_owner=True) == {"open.txt"}
    await agent.answer(f"[[steps {' ;; '.join(f'read {workspace / n}' for n in FILES)}]]", tier)
    assert "is-open" in sent(mock) and "is-denied" not in sent(mock)


async def test_a_rule_that_denies_the_whole_workspace_is_named(agent, cli_env, workspace):
    rules = {"permissions": {"deny": [f"Read(/{workspace.parent}/**)"]}}
    put(Path(cli_env["HOME"], ".claude/settings.json"), json.dumps(rules))
    ending = (await agent.run("hi")).ending
    assert ending.reason == "bad_settings" and "Narrow that rule" in ending.detail


async def test_history_is_hidden_once_it_holds_a_secret(agent, git, workspace):
    git.commit(workspace, {"a.txt": "a", ".env.example": "KEY="}, "is-subject")
    put(workspace / "look.sh", "git log -p; cat .git/objects/*/* | wc -c")
    prompt = "[[run sh look.sh]]"
    first = await agent.run(prompt, "read-only")
    git.commit(workspace, {"deploy/.env": "hunter2"})
    git.commit(workspace, {"deploy/.env": None})

    answer = await agent.answer(prompt, "read-only", after=first)

    assert "is-subject" in first.ending.text
    assert "hunter2" not in answer and "0" in answer.splitlines()


@pytest.mark.parametrize("from_owner", [False, True])
async def test_a_hidden_history_is_explained_to_the_model_and_under_the_answer(
    agent, git, workspace, mock, from_owner
):
    git.commit(workspace, {"a.txt": "a", "test.key": "hunter2"})

    asked = await agent.run("[[run git log]]", "read-only", from_owner=from_owner)
    without_git = await agent.run("[[run ls]]", "read-only", from_owner=from_owner, after=asked)

    answer, (note, *_) = asked.ending.text, asked.ending.refusals
    assert "history is hidden" in note and "'test.key'" in note
    assert not without_git.ending.refusals
    [words] = [words for words in ("bad object", "not a git repository") if words in answer]
    assert f'\\"{words}\\"' in sent(mock)


def renamed(top, git):
    git.commit(top, {".env": "hunter2"})
    git.commit(top, {".env": None, ".env.example": "hunter2"})


def amended_away(top, git):
    git.commit(top, {"ID_RSA": "hunter2"})
    git(top, "reset", "-q", "--hard", "HEAD~")


def staged(top, git):
    git(top, "add", put(top / "a.pem"))


def stashed(top, git):
    put(top / ".aws/config")
    git(top, "stash", "-u")


def denied(top, git):
    git.commit(top, {"payroll/2026.csv": "hunter2"})


def unreadable(top, git):
    put(top / ".git/refs/heads/broken", "1" * 40)
    git(top, "add", put(top / "b.txt"))


@pytest.fixture
def plain_git(tmp_path):
    return repositories.Git({"HOME": str(tmp_path / "home"), "PATH": "/usr/bin:/bin"})


@pytest.mark.parametrize("leak", [renamed, amended_away, staged, stashed, denied, unreadable])
def test_a_secret_is_found_wherever_git_keeps_it(plain_git, workspace, leak):
    top = plain_git.commit(workspace, {"a.txt": "a"})
    hidden = reader(top, plain_git, from_owner=True, denied=(f"{top}/payroll",))

    assert hidden().in_git == []
    leak(top, plain_git)
    assert top / ".git/objects" in hidden().in_git


def test_history_is_back_once_the_stash_with_the_secret_is_dropped(plain_git, workspace):
    hidden = reader(plain_git.commit(workspace, {"a": "a"}), plain_git, from_owner=True)
    stashed(workspace, plain_git)
    assert "'.aws/config'" in hidden().why_no_history
    plain_git(workspace, "stash", "drop")
    assert hidden().in_git == []


def test_submodules_and_nested_repositories_are_looked_at_too(plain_git, tmp_path):
    top = repositories.with_submodule(tmp_path / "top", plain_git)
    plain_git.commit(top / "vendor/lib", {".env": "hunter2"})
    plain_git.commit(top / "clones/app", {"tls.key": "hunter2"})
    plain_git(top / "clones/app", "config", "core.fsmonitor", f"touch {tmp_path}/ran")

    hidden = reader(top, plain_git, from_owner=True)().in_git

    stores = {path.parent.relative_to(top).as_posix() for path in hidden}
    assert stores == {".git/modules/vendor/lib", "clones/app/.git"}
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("glob", "inside"),
    [
        ("/**/*.pem", ["/a/b/**/*.pem"]),
        ("/a/*/c/**", ["/a/b/c"]),
        ("/a/**/b/c", ["/a/b/**/b/c", "/a/b/c"]),
        ("/a", ["/a/b"]),
        ("/x/**", []),
    ],
)
def test_a_glob_is_cut_down_to_a_folder(glob, inside):
    assert globs.inside(glob, Path("/a/b")) == inside


def test_the_party_tools_attach_no_denied_file(workspace, tmp_path, monkeypatch):
    monkeypatch.setenv("PARTY_HOME", str(tmp_path / "party"))
    monkeypatch.setenv("PARTY_DENIED", json.dumps([f"{workspace}/**/Payroll"]))
    monkeypatch.chdir(workspace)
    put(workspace / "hr/payroll/2026.csv")
    put(workspace / "open.txt", "open")

    assert Project(None).read("open.txt") == b"open"
    with pytest.raises(Refusal, match="may hold secrets"):
        Project(None).read("hr/payroll/2026.csv")
