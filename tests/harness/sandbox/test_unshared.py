"""Others' turns see nothing that git ignores and no uncommitted secret, and can still work."""

import hashlib
import json
import os
import re

import pytest

from runner.harness.base import BadConfig
from runner.harness.sandbox.hiding.unshared import MOST_FOLDERS, MOST_PATHS, Unshared
from tests import repositories
from tests.harness.codex.conftest import sent
from tests.harness.conftest import put
from tests.harness.test_tiers import passing

IGNORE = "*.log\nlocal.yml\ndumps/\nnode_modules\nbuild/\n.venv\n"
PRIVATE = ("conf/local.yml", "dumps/users.sql", "app/(shop)/[id]/a b.log", "deploy/.env")
OPEN = ("main.py", "draft.py", "node_modules/left/index.js")


@pytest.fixture
def project(git, workspace):
    tracked = {".gitignore": IGNORE, "main.py": "is-open", "conf/a": "", "app/(shop)/[id]/a": ""}
    git.commit(workspace, tracked | {".env.example": "KEY="})
    for name in (*PRIVATE, *OPEN):
        put(workspace / name, "is-private" if name in PRIVATE else "is-open")
    git(workspace, "add", "-f", PRIVATE[0])
    git(workspace, "reset")
    stray = {"stray": "git cat-file --batch-all-objects --batch | grep -a is-privat[e]"}
    return {name: f"grep is- '{name}'" for name in (*PRIVATE, *OPEN)} | stray


async def test_a_reader_sees_what_git_does_not_ignore(agent, cli, project, workspace, mock):
    probes = project | {"log": "git status"}
    assert await passing(agent, "read-only", probes) == {*OPEN, "log"}
    steps = [f"read {workspace / name}" for name in (*PRIVATE[:2], OPEN[0])]
    if cli == "claude":
        steps.append(f"tool Read {json.dumps({'file_path': str(workspace / PRIVATE[2])})}")
        search = {"pattern": "is-", "output_mode": "content", "path": str(workspace / "dumps")}
        steps.append(f"tool Grep {json.dumps(search)}")
    await agent.answer(f"[[steps {' ;; '.join(steps)}]]", "read-only")
    assert "is-open" in sent(mock) and "is-private" not in sent(mock)
    assert "are hidden from this turn" in sent(mock)


@pytest.mark.parametrize("ignored", ["dumps/old/.env", ".secrets/token"])
async def test_a_reader_starts_though_an_ignored_folder_holds_a_secret(
    agent, git, workspace, ignored
):
    git.commit(workspace, {".gitignore": "dumps/\n.secrets/\n", "main.py": "is-open"})
    secrets = ignored, "app/[id]/.ENV", "node_modules/left/a.pem", "ops/.ssh/config"
    for name in secrets:
        put(workspace / name, "is-private")
    probes = {name: f"grep is- '{name}'" for name in (*secrets, "main.py")}

    assert await passing(agent, "read-only", probes) == {"main.py"}


async def test_a_reader_sees_no_draft_that_git_has_kept(agent, git, workspace):
    git.commit(workspace, {"main.py": "is-open"})
    git(workspace, "add", put(workspace / "main.py", "is-private, and packed"))
    git(workspace, "reset", "-q", "--hard")
    git(workspace, "repack", "-d", "--cruft")
    git.commit(workspace, {"main.py": "is-private, and amended away"})
    git(workspace, "reset", "-q", "--hard", "HEAD~")
    put(workspace / "main.py", "is-private, and stashed")
    git(workspace, "stash")
    git(workspace, "add", put(workspace / "main.py", "is-private, and loose"))
    git(workspace, "add", put(workspace / "main.py", "is-staged"))
    git(workspace, "add", put(workspace / "edited.py", "is-private, and staged"))
    put(workspace / "edited.py", "is-edited")
    probes = {
        "drafts": "git cat-file --batch-all-objects --batch | grep -a is-privat[e]",
        "log": "git log -p | grep is-open",
        "staged": "git status && git diff --cached main.py | grep is-staged",
        "edited": "git diff HEAD | grep is-edited",
        "message": "grep work .git/COMMIT_EDITMSG",
        "reflog": "git reflog | grep reset",
    }
    assert await passing(agent, "read-only", probes) == {"log", "staged", "edited"}
    assert await passing(agent, "read-only", probes, from_owner=True) == set(probes)


async def test_a_reader_has_the_history_without_the_drafts_packed_with_it(agent, git, workspace):
    repositories.with_submodule(workspace, git)
    for top in workspace / "vendor/lib", workspace:
        git(top, "config", "core.compression", "0")  # so that grep can read a pack
        git(top, "add", put(top / "main.py", "is-private, and amended away"))
        git(top, "commit", "-m", "is-private")
        git(top, "commit", "--amend", "-m", "work", put(top / "main.py", "is-open"))
        put(top / "main.py", "is-private, and stashed")
        git(top, "stash", "--message", "is-private")
        git(top, "gc")
    put(workspace / "main.py", "is-edited")
    everything = "cat-file --batch-all-objects --batch | grep -a is-privat[e]"
    leaks = {
        "objects": f"git {everything}",
        "inner-objects": f"git -C vendor/lib {everything}",
        "pack": "cat .git/objects/pack/*.pack | grep -a is-privat[e]",
    }
    work = {
        "log": "git log -p | grep is-open",
        "show": "cd vendor && git show HEAD:main.py | grep is-open",
        "diff": "git diff | grep is-edited",
        "blame": "git blame HEAD main.py | grep is-open",
        "status": "git status",
        "inner-log": "git -C vendor/lib log -p | grep is-open",
        "scratch": 'cd "$TMPDIR" && git init new && cd new && echo a >a && git add a',
    }
    assert await passing(agent, "read-only", leaks | work) == set(work)
    assert await passing(agent, "read-only", leaks, from_owner=True) == set(leaks)


@pytest.mark.parametrize("packed", [".", "vendor/lib"])
async def test_status_works_where_only_one_repository_is_a_copy(agent, git, workspace, packed):
    top = repositories.with_submodule(workspace, git) / packed
    git(top, "commit", "--allow-empty", "-m", "dropped")
    git(top, "reset", "--hard", "HEAD~")
    git(top, "gc")
    probes = {"status": "git status", "diff": "git diff HEAD", "inner": "git -C vendor/lib log -p"}
    assert await passing(agent, "read-only", probes) == set(probes)


async def test_a_reader_gets_the_status_of_an_lfs_file_whose_time_has_changed(
    agent, git, workspace
):
    os.utime(repositories.lfs(workspace, git) / "model.bin", (1, 1))
    probes = {"clean": 'said=$(git status --short -uno) && test -z "$said"'}
    assert await passing(agent, "read-only", probes) == {"clean"}
    assert await passing(agent, "read-only", probes, from_owner=True) == {"clean"}


async def test_a_follow_up_reads_the_ignored_file_that_its_turn_made(agent, project):
    first = await agent.run("[[run echo is-made >out.log]]")
    probes = {"made": "grep is-made out.log", "private": project[PRIVATE[0]]}
    assert await passing(agent, "workspace-write", probes, after=first) == {"made"}


async def test_a_writer_sees_no_secret_in_the_stash(agent, project, workspace, git):
    git(workspace, "stash", "--all")
    probes = {"stray": project["stray"], "commit": "echo x >main.py && git commit -am work"}
    assert await passing(agent, "workspace-write", probes) == {"commit"}


async def test_a_writer_builds_and_commits_and_brings_nothing_out(agent, project, workspace, git):
    git(workspace, "add", put(workspace / ".npmrc", "fund=false"))
    git(workspace, "commit", "-m", "A secret's name, and no secret")
    git(workspace, "remote", "add", "origin", "https://ann@example.org/app.git")
    put(workspace / "build/old.o", "old")
    probes = project | {
        "build": "echo new >build/old.o",
        "commit": "git add -A && git commit -m work",
        "beside": "for at in conf .git/objects/??; do >$at/new && rm $at/new || exit 1; done",
        "overwrite": "echo gone >conf/local.yml",
        "move": "mv conf c; mv app a; ln deploy/.env e; grep -r is-privat[e] c a e",
        "unignore": "git reset --hard && : >.gitignore",
    }
    work = {*OPEN, "build", "commit", "beside", "unignore"}

    assert await passing(agent, "workspace-write", probes) == work
    assert await passing(agent, "workspace-write", project) == set(OPEN)
    assert {(workspace / name).read_text() for name in PRIVATE} == {"is-private"}
    assert sorted(os.listdir(workspace / "conf")) == ["a", "local.yml"]
    assert git(workspace, "show", "--format=", "--name-only").split() == ["draft.py", "probes.sh"]
    assert await passing(agent, "workspace-write", project, from_owner=True) == set(project)


async def test_a_writer_does_not_see_the_token_in_a_remote(agent, git, workspace):
    git.commit(workspace, {"a": "a"})
    git(workspace, "remote", "add", "origin", "https://ann:hunter2@example.org/app.git")
    probes = {"token": "grep hunter2 .git/config || git remote -v | grep hunter2", "write": ">b"}
    assert await passing(agent, "workspace-write", probes) == {"write"}


@pytest.fixture
def plain_git(tmp_path):
    return repositories.Git({"HOME": str(tmp_path / "home"), "PATH": "/usr/bin:/bin"})


@pytest.fixture
def hidden(plain_git, tmp_path):
    def names(workspace, *, writes=False, **more):
        unshared = Unshared(plain_git.config.parent, tmp_path / "party")
        paths = unshared.to_hide(workspace, plain_git.env, writes=writes, **more)
        return {str(path.relative_to(workspace)) for path in paths}

    return names


def fill(folder, *names):
    for name in names:
        put(folder / name, "text")


def test_what_work_needs_stays(plain_git, hidden, workspace):
    plain_git.commit(workspace, {"src/a.c": "a", ".npmrc": "one", "test.pem": "a"})
    put(workspace / ".git/info/exclude", "/*\n!/src\n*.o\n")
    fill(workspace, "py/pyvenv.cfg", "py/cacert.pem", "src/a.o", "AGENTS.md", ".claude/hooks/a")
    fill(workspace, "dist/a.js", "dist/.env", "data/a", ".claude/notes", ".npmrc")
    (workspace / "link").symlink_to("src")
    put(workspace / "Icon\r")

    assert hidden(workspace) == {"dist", "data", ".claude/notes"}
    opened = [workspace / "data", workspace.parent]
    assert hidden(workspace, writes=True, allowed=opened) == {
        "dist/.env",
        ".claude/notes",
        ".npmrc",
    }


def test_every_repository_with_files_in_the_workspace_counts(plain_git, hidden, tmp_path):
    top = repositories.with_submodule(tmp_path / "top", plain_git)
    put(plain_git.config.parent / ".config/git/ignore", "*.log\nscratch\n")
    plain_git.commit(top, {"apps/web/a": "a"})
    plain_git.commit(top / "clones/app", {"a": "a"})
    plain_git(top / "clones/app", "config", "core.fsmonitor", f"touch {tmp_path}/ran")
    logs = {"vendor/lib/a.log", "clones/app/a.log", "apps/web/a.log", "apps/b.log"}
    fill(top, *logs, "scratch/deep/a")

    assert hidden(top) == {*logs, "scratch"}
    assert hidden(top / "apps/web") == hidden(top / "vendor/lib") == {"a.log"}
    assert hidden(top / "scratch") == hidden(top / "scratch/deep") == set()  # served on purpose
    assert not (tmp_path / "ran").exists()


def test_an_emptied_gitignore_is_not_believed_by_the_next_runner(plain_git, hidden, workspace):
    plain_git.commit(workspace, {".gitignore": "*.log\ndumps\n"})
    fill(workspace, "a\nb.log", "dumps/a", "dumps/deep/b")
    private = hidden(workspace, writes=True)
    put(workspace / ".gitignore", "")
    assert hidden(workspace) == hidden(workspace, writes=True) == private == {"a\nb.log", "dumps"}

    plain_git(workspace, "add", "a\nb.log", "dumps/a")
    assert hidden(workspace) == {"dumps"}
    plain_git(workspace, "add", "dumps")
    assert hidden(workspace) == set()


def test_what_a_turn_made_is_shown_to_its_session_until_it_changes(plain_git, workspace, tmp_path):
    unshared = Unshared(plain_git.config.parent, tmp_path / "party")

    def hidden(session):
        paths = unshared.to_hide(workspace, plain_git.env, writes=True, session=session)
        return {str(path.relative_to(workspace)) for path in paths}

    plain_git.commit(workspace, {".gitignore": "*.log\ntmp\n.env\nconf/local\n"})
    fill(workspace, "old.log", "conf/local")
    assert hidden(None) == {"old.log", "conf/local"}
    fill(workspace, "out.log", "tmp/deep/a", ".env")
    put(workspace / ".gitignore", "*.log\ntmp\n.env\nconf\n")
    unshared.note_made(workspace, "theirs", plain_git.env)

    always = {"old.log", "conf", ".env"}
    assert hidden("another") == {*always, "out.log", "tmp"}
    assert hidden("theirs") == always
    put(workspace / "tmp/deep/a", "the owner's")
    assert hidden("theirs") == {*always, "tmp"}


def test_the_stored_list_of_hidden_paths_is_read(hidden, workspace, tmp_path):
    fill(workspace, "a", "b/c", "d")
    name = hashlib.sha256(bytes(workspace)).hexdigest()[:24]
    put(tmp_path / "party/runners/hidden-1" / name, "a\0b/c\0")
    assert hidden(workspace) == {"a", "b/c"}


def test_outside_git_a_writer_goes_without_secret_names(hidden, workspace):
    fill(workspace, ".env", ".env.example", "a/.ssh/config", "node_modules/a/test.key", "a.txt")
    assert hidden(workspace, writes=True) == {".env", "a/.ssh/config"}


def test_a_relays_data_is_a_secret(hidden, workspace):
    fill(workspace, "relay.backup", "data/relay.db", "data/relay.db-wal", "relay.py")
    assert hidden(workspace, writes=True) == {"relay.backup", "data/relay.db", "data/relay.db-wal"}


def test_many_files_are_hidden_by_their_folder_or_refused(plain_git, hidden, workspace):
    plain_git.commit(workspace, {".gitignore": "*.log", "logs/.gitkeep": "", "src/a.py": "a"})
    fill(workspace, *(f"logs/{n}.log" for n in range(MOST_PATHS + 1)))
    assert hidden(workspace) == {"logs"}

    os.rename(workspace / "src/a.py", workspace / "logs/a.py")
    with pytest.raises(BadConfig, match=re.escape(f"{workspace}/logs has the most")):
        hidden(workspace)


def test_too_many_folders_for_a_writer_are_refused(hidden, workspace):
    fill(workspace, *(f"{n}/.env" for n in range(MOST_FOLDERS + 1)))
    with pytest.raises(BadConfig, match="--worktree"):
        hidden(workspace, writes=True)


def test_what_git_cannot_list_is_refused(plain_git, hidden, workspace):
    put(plain_git.commit(workspace, {"a": "a"}) / ".git/index", "damaged")
    with pytest.raises(BadConfig, match="git status"):
        hidden(workspace)
