"""Everyday work in real repositories comes out the same by hand and served, with either CLI."""

import asyncio
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests import repositories
from tests.harness.conftest import put
from tests.harness.test_models import owner

# A person who says yes to every command.
BY_HAND = {
    "claude": ("claude", "-p", "--allowed-tools=Bash"),
    "codex": ("codex", "exec", "-s", "danger-full-access", "-c", "allow_login_shell=false", "-"),
}
COMMIT = "git commit -qam change && git log -1 --format='%an %s' && git status -s"
LFS = f"echo more >>model.bin && {COMMIT} && git cat-file -p HEAD:model.bin | head -c 300"
WORK = {
    "monorepo": (f"node index.js && cat ../../lib/a.js && echo >>index.js && {COMMIT}", "hoisted"),
    "with_submodule": (f"(cd vendor/lib && echo two >lib.txt && {COMMIT}) && {COMMIT}", "Ann"),
    "submodule": (f"echo two >lib.txt && {COMMIT}", "Ann change"),
    "lfs": (LFS, "size 300005"),
    "lfs_worktree": (LFS, "size 300005"),
    "python_project": (
        ".venv/bin/python check.py && uv venv -q --offline --clear && ls .venv/bin/python",
        "status 200",
    ),
    "node_project": ("npm test --silent --no-update-notifier", "passed"),
    "go_project": ("go run . && go build && ./app", "built\nbuilt"),
}


@pytest.mark.parametrize("kind", WORK)
async def test_work_comes_out_as_by_hand(make_agent, cli, cli_env, tmp_path, kind):
    env = cli_env | {"PATH": f"{Path(sys.executable).parent}:{cli_env['PATH']}"}
    git, make, (script, expected) = repositories.Git(env), getattr(repositories, kind), WORK[kind]
    hands, served = make(tmp_path / "hand", git), make(tmp_path / "served", git)
    file = put(tmp_path / "scripts/work.sh", f"echo BEGIN; ({script}) 2>&1; echo END $?")
    prompt, approve = f"[[run sh {file}]]", owner()

    def result(answer):
        return re.search(r"BEGIN\n(.*END \d+)", answer, re.DOTALL)[1]

    by_hand = await asyncio.to_thread(
        subprocess.check_output, BY_HAND[cli], input=prompt, cwd=hands, env=env, text=True
    )
    answer = await make_agent(cli, env, allow_read=(file.parent,)).answer(
        prompt, workspace=served, from_owner=True, approve=approve
    )

    assert result(answer) == result(by_hand)
    assert expected in result(answer) and result(answer).endswith("END 0")
    assert git(served, "status", "-s") == git(hands, "status", "-s")


async def test_the_owners_git_settings_apply_but_for_credentials(agent, cli_env, workspace):
    git = repositories.Git(cli_env)
    git.commit(workspace, {"a.txt": "a"})
    settings = {
        "alias.hello": '!echo "is-alias"; true',
        "credential.helper": "!echo password=hunter2",
        "url.https://ann:hunter2@example.org/.insteadOf": "https://example.org/",
        "github.token": "hunter2",
        "commit.gpgSign": "true",
        "core.hooksPath": "~/hooks",
    }
    for key, value in settings.items():
        git(workspace, "config", "--global", key, value)
    put(git.config.with_name("hooks") / "pre-commit", "#!/bin/sh\necho is-hook", 0o755)
    prompt = "[[run git config -l; git hello; git commit --allow-empty -m signless]]"

    own, others = [await agent.answer(prompt, from_owner=whose) for whose in (True, False)]

    assert "is-alias\n" in own and "is-hook" in own and "is-" not in others
    assert "hunter2" not in own + others
    assert git(workspace, "log", "-2", "--format=%an %s") == "Ann signless\nAnn signless"
