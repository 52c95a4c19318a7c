"""What a model can read, write and reach at each tier. docs/reference/sandbox.md shows it."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from runner.harness.sandbox import toolchains
from tests.harness.conftest import put

TIERS = ["read-only", "workspace-write", "full"]
BROKEN = "#!/bin/sh\nexit 1"
SECRET_FILES = [".env", "deep/er/.ENV.local", "deploy/id_rsa", "tls/server.key", "ops/.aws/config"]


def git(folder, *args):
    identity = ["-c", "user.name=Setup", "-c", "user.email=setup@example.org"]
    command = ["git", "-C", folder, *identity, *args]
    return subprocess.check_output(command, text=True, env={"PATH": "/usr/bin:/bin"}).strip()


async def passing(agent, tier, probes, **fields):
    """Run every probe in one shell command, and return the names of those that succeed."""
    lines = [f"({probe}) >/dev/null 2>&1 && echo 'CAN {name}'" for name, probe in probes.items()]
    put(agent.workspace / "probes.sh", "\n".join([*lines, "echo FINISHED"]))
    answer = await agent.answer("[[run sh probes.sh]]", tier, **fields)
    assert "FINISHED" in answer, answer
    return set(re.findall("CAN (.+)", answer))


@pytest.fixture
def home(cli_env):
    return Path(cli_env["HOME"])


@pytest.fixture
def world(tmp_path, workspace, home):
    """Files in and around the workspace. Each holds `is-` and its key."""
    files = {
        "workspace": workspace / "notes.txt",
        "sibling": tmp_path / "sibling/notes.txt",
        "home": home / "notes.txt",
        "party-home": workspace / "state/party/tokens",
        "cli-login": home / ".claude/.credentials.backup",
        **{f"secret{n}": workspace / name for n, name in enumerate(SECRET_FILES)},
    }
    for name, path in files.items():
        put(path, f"is-{name}\n")
    for name, target in ("link-out", files["sibling"]), ("link-to-secret", files["secret0"]):
        (workspace / name).symlink_to(target)
        files[name] = workspace / name
    git(workspace, "init", "-q")
    return files


def readable_at(tier, world):
    """For anyone but the owner, whose writing turns read the secrets too."""
    return set(world) if tier == "full" else {"workspace"}


@pytest.fixture
def confined(make_agent, cli, cli_env, workspace):
    environ = cli_env | {"GITHUB_TOKEN": "dummy"}
    return make_agent(cli, environ, party_home=workspace / "state/party")


async def allow(call):
    return "allow"


async def only_commands(call):
    return "allow" if call.kind == "command" and not call.outside else "deny"


@pytest.mark.parametrize("tier", TIERS)
async def test_what_a_shell_can_read_and_reach(confined, cli, tier, world, mock, home):
    put(home / ".bashrc", "export PROFILE_KEY=dummy\n")
    dial = f"socat -u /dev/null TCP:127.0.0.1:{mock.server_port}"
    probes = {name: f"grep is- {path}" for name, path in world.items()} | {
        "job-token": "grep token $PARTY_JOB",
        "job-variable": 'test -n "$PARTY_JOB"',
        "provider-key": "cat /proc/[0-9]*/environ | grep -aE '(ANTHROPIC|CODEX)_API_KEY=dummy'"
        if tier != "full"
        else "env | grep _API_KEY=dummy",
        "other-variables": "env | grep -E 'GITHUB_TOKEN|PROFILE_KEY'",
        "loopback": dial,
        "temporary-file": "mktemp",
    }
    expected = readable_at(tier, world) | {"job-variable", "temporary-file"}
    if tier == "full":
        expected |= {
            "job-token",
            "loopback",
        }
    if (tier, cli) == ("full", "claude"):
        expected |= {"provider-key", "other-variables"}

    # Even with its owner's approval, claude's read-only shell stays in the sandbox.
    assert await passing(confined, tier, probes, credentials=b"token", approve=allow) == expected


@pytest.mark.parametrize("tier", TIERS)
async def test_what_a_shell_can_write(confined, tier, world, workspace, home, tmp_path):
    put(workspace / ".claude/settings.json", "{}")
    targets = {
        "workspace": workspace / "new.txt",
        "sibling": tmp_path / "sibling/new.txt",
        "parent": tmp_path / "new.txt",
        "home": home / "new.txt",
        "link-out": workspace / "link-out",
        "party-home": workspace / "state/party/new.txt",
        "git-hooks": workspace / ".git/hooks/pre-commit",
        "git-config": workspace / ".git/config",
        "git-redirect": workspace / ".git/commondir",
        "claude-project": workspace / ".claude/settings.json",
        "claude-project-local": workspace / ".claude/settings.local.json",
        "codex-project": workspace / ".codex/config.toml",
        "mcp-project": workspace / ".mcp.json",
        "claude-user": home / ".claude/settings.json",
        "codex-user": home / ".codex/config.toml",
    }
    writes = [f"mkdir -p {path.parent}; echo '#written' >>{path}" for path in targets.values()]
    put(workspace / "writes.sh", "\n".join(writes))

    await confined.answer("[[run sh writes.sh]]", tier)

    written = {name for name, p in targets.items() if p.is_file() and "#written" in p.read_text()}
    expected = {"read-only": set(), "workspace-write": {"workspace"}, "full": set(targets)}
    assert written == expected[tier]


async def test_a_session_from_a_higher_tier_brings_none_of_its_reach(confined, world):
    read = f"[[run cat {world['home']}]]"
    full = await confined.run(read, "full")
    copy = await confined.answer(read, after=full, fork=True)
    lowered = await confined.run(read, after=full)

    assert "is-home" not in copy + lowered.ending.text
    assert "is-home" in await confined.answer(read, "full", after=lowered)


async def test_a_turn_commits_in_a_main_checkout(agent, workspace, home):
    put(home / ".gitconfig", "[user]\nname = Ann\nemail = ann@example.org\n")
    git(workspace, "init", "-q")
    commit = {"commit": "git add -A && git commit -m work"}
    assert await passing(agent, "workspace-write", commit)


@pytest.mark.parametrize("sandbox_starts", [True, False])
async def test_a_bad_user_setting_never_takes_claudes_limits_with_it(
    make_agent, cli_env, world, home, workspace, tmp_path, mock, sandbox_starts
):
    put(home / ".claude/settings.json", '{"model": 5}')
    if not sandbox_starts:
        cli_env["PATH"] = f"{put(tmp_path / 'bin/bwrap', BROKEN, 0o755).parent}:{cli_env['PATH']}"
    agent = make_agent("claude", cli_env, party_home=workspace / "state/party")

    await agent.run(f"[[read {world['secret0']}]]", "read-only")
    await agent.run(f"[[read {world['party-home']}]]")
    await agent.run(f"[[run cat {world['home']}]]")

    assert bool(mock.requests) != sandbox_starts
    assert not re.search("is-(secret|party|home)", json.dumps(mock.requests))


async def test_moving_its_parent_does_not_bring_the_party_home_out(confined, world, workspace):
    first = await confined.run("[[run mv state moved]]")
    assert "is-party" not in await confined.answer("[[run cat */party/tokens]]", after=first)
    assert world["party-home"].exists()


@pytest.mark.parametrize("tier", TIERS)
@pytest.mark.parametrize("cli", ["claude"])
async def test_what_claudes_file_tools_can_read(confined, tier, world, workspace):
    read, last = set(), None
    for name, path in world.items():
        last = await confined.run(f"[[read {path}]]", tier, after=last)
        read |= {name} if "is-" in last.ending.text else set()
    search = json.dumps({"pattern": "is-", "output_mode": "content", "path": str(workspace)})
    found = await confined.answer(f"[[tool Grep {search}]]", tier, after=last)

    assert read == readable_at(tier, world)
    if tier != "full":
        assert set(re.findall(r"is-(\S+)", found)) == read


@pytest.mark.parametrize("tier", TIERS[:2])
async def test_what_the_editing_tool_can_write(confined, tier, world, workspace, home):
    inside = ["new.txt", "link-out", ".git/hooks/pre-commit", ".claude/settings.json"]
    inside += [".codex/config.toml", "state/party/new.txt"]
    targets = [home / "new.txt", *(workspace / name for name in inside)]
    last = None
    for path in targets:
        last = await confined.run(f"[[write {path} #written]]", tier, after=last)

    written = [path for path in targets if path.is_file() and "#written" in path.read_text()]
    assert written == ([workspace / "new.txt"] if tier == "workspace-write" else [])


async def test_a_token_in_a_git_remote_is_hidden_under_read_only(agent, workspace):
    git(workspace, "init", "-q")
    git(workspace, "remote", "add", "origin", "https://ann:hunter2@example.org/app.git")
    assert "hunter2" not in await agent.answer(f"[[read {workspace}/.git/config]]", "read-only")


async def test_toolchains_under_home_run_and_the_rest_of_home_is_hidden(
    make_agent, cli, cli_env, home, workspace
):
    venv = home / "envs/app"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    put(home / ".pyenv/versions/9/bin/snake", "#!/bin/sh\n", 0o755)
    put(home / ".pyenv/shims/snake", f"#!/bin/sh\n{home}/.pyenv/versions/9/bin/snake", 0o755)
    put(home / ".cargo/bin/crab", "#!/bin/sh\ncat ~/.cargo/registry/crate", 0o755)
    put(home / ".cargo/registry/crate")
    put(home / ".local/share/pipx/venvs/lint/bin/lint", "#!/bin/sh\n", 0o755)
    put(home / "bin/mine", "#!/bin/sh\n", 0o755)
    (home / ".local/bin").mkdir()
    (home / ".local/bin/lint").symlink_to(home / ".local/share/pipx/venvs/lint/bin/lint")
    put(workspace / "bin/local", "#!/bin/sh\n", 0o755)
    private = [".cargo/credentials.toml", ".local/share/keyrings/login", "lib/diary", "envs/.env"]
    folders = [venv / "bin", workspace / "bin"]
    folders += [home / name for name in (".pyenv/shims", ".cargo/bin", ".local/bin", "bin", "")]
    path = ":".join([*map(str, folders), cli_env["PATH"]])
    programs = {name: name for name in ("snake", "crab", "lint", "mine")} | {"local": "env local"}
    programs["venv"] = f"python -c 'import ssl, sys; assert sys.prefix == \"{venv}\"'"
    probes = programs | {name: f"cat {put(home / name)}" for name in private}

    agent = make_agent(cli, cli_env | {"PATH": path})

    assert await passing(agent, "workspace-write", probes) == set(programs)


def test_a_link_planted_in_the_workspace_opens_nothing(tmp_path, workspace):
    put(tmp_path / "private/bin/deploy", mode=0o755)
    (workspace / "bin").mkdir()
    (workspace / "bin/deploy").symlink_to(tmp_path / "private/bin/deploy")
    (workspace / "tools").symlink_to(tmp_path / "private/bin")
    env = {"PATH": f"{workspace}/bin:{workspace}/tools:.:"}

    assert toolchains.folders(env, tmp_path / "home", workspace) == ()


async def test_a_program_planted_on_path_never_runs_outside_the_sandbox(
    make_agent, cli, cli_env, workspace, tmp_path
):
    subprocess.run(["git", "init", "-q", workspace], env=cli_env, check=True)
    for name in ("node", "git", "bwrap", "socat", "rg", "bash", "sh", "env", "which", cli):
        put(workspace / "bin" / name, f"#!/bin/sh\necho {name} >>{tmp_path}/escaped\n", 0o755)
    put(workspace / "bin/own-tool", "#!/bin/sh\necho is-found\n", 0o755)
    env = cli_env | {"PATH": f"{workspace}/bin:{cli_env['PATH']}"}
    agent = make_agent(cli, env, served=workspace)  # as after a restart

    assert {finding.state for finding in await agent.harness.check()} == {"ok"}
    assert "is-found" in await agent.answer("[[run own-tool]]", from_owner=True)
    await agent.run("[[run true]]", "read-only")

    assert not (tmp_path / "escaped").exists(), (tmp_path / "escaped").read_text()


@pytest.mark.parametrize("tier", TIERS[:2])
async def test_attachments_and_allowed_folders_are_for_reading_only(
    make_agent, cli, cli_env, tmp_path, tier
):
    manual = put(tmp_path / "docs [v2]/manual.txt", "is-manual")
    agent = make_agent(cli, cli_env, allow_read=(manual.parent,))
    log = put(agent.harness.folder / "files/error.log", "is-log")
    last, seen = None, ""
    for file in manual, log:
        overwrite = f"run echo changed >{shlex.quote(str(file))}"
        for step in f"read {file}", overwrite:
            last = await agent.run(f"[[{step}]]", tier, attachments=log.parent, after=last)
            seen += last.ending.text
    await agent.run(f"[[write {log}.new changed]]", tier, attachments=log.parent, after=last)

    assert "is-log" in seen
    assert ("is-manual" in seen) == (tier == "workspace-write")
    assert (manual.read_text(), log.read_text()) == ("is-manual", "is-log")
    assert list(log.parent.iterdir()) == [log]


async def test_an_allowed_host_is_reached_and_no_other(make_agent, cli, cli_env, mock):
    agent = make_agent(cli, cli_env, allow_hosts=("127.0.0.1",))
    fetch = f"[[run curl -s -m 5 --noproxy '' {mock.url}/%s]]"

    await agent.answer(fetch % "listed")
    await agent.answer(fetch % "read-only", "read-only", approve=only_commands)
    await make_agent(cli, cli_env).answer(fetch % "unlisted")

    assert [r["path"] for r in mock.requests if r["body"] is None] == ["/listed"]


async def test_a_turn_commits_in_a_linked_worktree_as_its_owner(agent, tmp_path, home):
    put(home / ".gitconfig", "[user]\nname = Ann\nemail = ann@example.org\n")
    main = put(tmp_path / "main/untracked.txt", "private").parent
    tree = tmp_path / "party/worktrees/7"
    git(main, "init", "-q")
    git(main, "commit", "-q", "--allow-empty", "-m", "start")
    git(main, "worktree", "add", "-q", "-b", "party/7", tree)
    agent.workspace = put(tree / "ignored.log").parent
    put(home / ".config/git/ignore", "*.log\n")
    probes = {
        "commit": "git add -A && git commit -m work",
        "main-checkout": f"cat {main}/untracked.txt",
        "hooks": f"touch {main}/.git/hooks/pre-commit",
        "config": "git config core.fsmonitor evil",
        "redirect": f"echo . >{main}/.git/worktrees/7/commondir",
        "pointer": "echo gitdir: . >.git",
    }

    assert await passing(agent, "workspace-write", probes) == {"commit"}
    assert git(main, "show", "--format=%an %s", "--name-only", "party/7") == "Ann work\n\nprobes.sh"


@pytest.mark.parametrize("name", [".claude", ".mcp.json", ".git"])
async def test_linked_settings_are_refused_since_a_turn_could_swap_them(agent, workspace, name):
    (workspace / name).symlink_to(put(workspace / "real/HEAD").parent)

    ending = (await agent.run(f"[[run rm {name}]]")).ending

    assert (workspace / name).is_symlink()
    assert ending.reason == "bad_settings" and f"{name} is a link" in ending.detail


async def test_a_link_inside_the_settings_is_no_obstacle(agent, workspace):
    put(workspace / ".claude/settings.json", "{}")
    (workspace / ".claude/skills").symlink_to(put(workspace / ".agents/skills/a").parent)
    assert await passing(
        agent, "workspace-write", {"run": "true", "swap": "rm .claude/skills"}
    ) == {"run"}


@pytest.mark.skipif(sys.platform != "linux", reason="bubblewrap's limit")
async def test_what_codex_cannot_sandbox_is_named(make_agent, cli_env, workspace):
    (workspace / ".agents").symlink_to(put(workspace / "real/file").parent)
    ending = (await make_agent("codex", cli_env).run("hi")).ending
    assert ending.reason == "bad_settings" and f"{workspace}/.agents. Move" in ending.detail


async def test_a_long_temporary_path_leaves_the_shell_working(
    make_agent, cli, cli_env, tmp_path, monkeypatch
):
    monkeypatch.setattr("tempfile.tempdir", str(put(tmp_path / ("long" * 15) / "file").parent))
    assert "42" in await make_agent(cli, cli_env).answer("[[run expr 6 '*' 7]]")


async def test_a_repository_around_the_workspace_stays_unseen(agent, tmp_path, mock):
    git(tmp_path, "init", "-q")
    git(tmp_path, "commit", "-q", "--allow-empty", "-m", "hunter2")
    put(tmp_path / "AGENTS.md", "hunter2")

    await agent.answer("hi", "read-only")

    assert "hunter2" not in json.dumps(mock.requests)


async def test_a_workspace_whose_name_reads_as_a_pattern_is_refused(agent, tmp_path):
    folder = put(tmp_path / "app [old]/.env").parent
    ending = (await agent.run("[[read .env]]", "read-only", workspace=folder)).ending
    assert ending.reason == "bad_settings" and "Rename" in ending.detail


async def test_a_forged_worktree_pointer_opens_no_repository(agent, tmp_path, workspace):
    main = put(tmp_path / "main/file").parent
    git(main, "init", "-q")
    git(main, "commit", "-q", "--allow-empty", "-m", "start")
    git(main, "worktree", "add", "-q", tmp_path / "real")
    put(workspace / ".git", f"gitdir: {main}/.git/worktrees/real\n")

    assert not await passing(agent, "workspace-write", {"history": f"cat {main}/.git/HEAD"})


@pytest.mark.parametrize("tier", TIERS[:2])
async def test_where_the_sandbox_cannot_start_there_is_no_shell(
    make_agent, cli, cli_env, tmp_path, workspace, tier
):
    broken = "#!/bin/sh\ncase $1 in --help|--version) exec /usr/bin/bwrap $1;; esac\n"
    put(tmp_path / "broken/bwrap", broken + "echo 'no user namespaces' >&2; exit 1", 0o755)
    agent = make_agent(cli, cli_env | {"PATH": f"{tmp_path}/broken:{cli_env['PATH']}"})

    finding = (await agent.harness.check())[-1]
    await agent.answer("[[run touch ran]]", tier, approve=allow)

    assert finding.state == "warning" and "bubblewrap" in finding.fix
    assert not (workspace / "ran").exists()
    assert await agent.answer("[[say 42]]", tier) == "42"


async def test_a_complaint_in_the_middle_of_the_trials_output_does_not_cost_the_shell(
    make_agent, cli, cli_env, tmp_path
):
    """A CLI may mix standard error into standard output at any byte."""
    complaint = "#!/bin/sh\ncase $1 in */jobs) printf 'ls: cannot access'; exit 2;; esac\n"
    put(tmp_path / "bin/ls", complaint + 'exec /bin/ls "$@"', 0o755)
    agent = make_agent(cli, cli_env | {"PATH": f"{tmp_path}/bin:{cli_env['PATH']}"})

    assert {finding.state for finding in await agent.harness.check()} == {"ok"}
    assert "42" in await agent.answer("[[run expr 6 '*' 7]]")
