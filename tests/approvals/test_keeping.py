"""Which approvals may be kept, and as what."""

import subprocess

import pytest

from relay import kept
from runner.approvals.keeping import rule_for
from runner.harness.base import ToolCall
from tests.harness.conftest import put


@pytest.fixture
def work(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PATH", f"{tmp_path}/work/.venv/bin:/usr/bin:/bin")
    put(tmp_path / "work/script.sh")
    shell(tmp_path / "work", "git init -q && git remote add origin git@example.org:ann/app.git")
    return tmp_path / "work"


def shell(folder, script):
    subprocess.run(script, shell=True, cwd=folder, check=True)


def outside(command, work, folder=None):
    return rule_for(ToolCall("command", "Bash", command, True, folder=folder or work), work, [])


def test_a_package_index_is_one_rule(work):
    rules = {rule_for(ToolCall("host", "x", h), work, []) for h in kept.hosts_in(["host pypi.org"])}
    rules.add(rule_for(ToolCall("host", "x", "files.pythonhosted.org"), work, []))
    assert list(map(kept.in_words, rules)) == ["reach pypi.org and files.pythonhosted.org"]


@pytest.mark.parametrize(
    "call",
    [
        ToolCall("host", "x", "*.example.org"),
        ToolCall("host", "x", "a.example b.example"),
        ToolCall("host", "x", "example.org", by_rule=True),
        ToolCall("command", "Bash", "ls\nrm x"),
        ToolCall("command", "Bash", "ls", True),  # nobody knows where
        ToolCall("edit", "Write", "a.txt"),
        ToolCall("search", "WebSearch", "quince"),
    ],
)
def test_other_calls_are_allowed_only_once(work, call):
    assert rule_for(call, work, []) is None


@pytest.mark.parametrize(
    "command",
    [
        "git push",
        "git push -u origin HEAD 2>&1",
        "git fetch --no-recurse-submodules",
        "gh pr checks",
        "docker ps",
        "cat ~/notes.txt",
        "echo 'a b' >> /var/log/x",
    ],
)
def test_a_command_that_runs_nothing_of_the_workspace_is_kept_exactly(work, command):
    assert outside(command, work) == f"outside {command}"


@pytest.mark.parametrize(
    "command",
    [
        *("make deploy", "npm install", "pip install x", "sh script.sh", "./script.sh"),
        *("git commit -m x", "git pull", "git fetch", "git -c a=b push", "git push ./copy"),
        *("git push copy", "git push --receive-pack=./script.sh", "git push; ./script.sh"),
        *("git push && make", 'echo "$(./script.sh)"', "echo `id`", "X=1 git push", "cat *"),
        *("cat script.sh", "cat link/x", "echo x >script.sh", "gh my-alias", "docker build ."),
    ],
)
def test_one_that_might_is_not(work, command):
    assert outside(command, work) is None


@pytest.mark.parametrize(
    "change",
    [
        "git config core.hooksPath .husky",
        "echo 'make test' >.git/hooks/pre-push",
        "git config core.sshCommand ./script.sh",
        "git config credential.helper '!sh script.sh'",
        "git config include.path ../team.gitconfig",
        "git config submodule.recurse true",
        "git remote set-url origin copy.git",
        "mkdir -p .venv/bin && touch .venv/bin/ssh",
    ],
)
def test_git_push_is_not_kept_where_it_would_run_the_workspaces_code(work, change):
    shell(work, change)
    assert outside("git push", work) is None


def test_a_command_in_another_folder_is_another_command(work):
    shell(work, "git init -q nested && git -C nested remote add origin x:y")
    assert outside("git push", work, work / "nested") is None
