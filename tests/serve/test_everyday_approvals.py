"""`pip install`, `npm install` and `git push` each take one question, once, with either CLI."""

import asyncio
import shutil
import sys
from pathlib import Path

import pytest

from tests.harness.codex.conftest import escalated
from tests.harness.conftest import put
from tests.registries import LOGIN, Registries
from tests.serve.machines import ask, outcome, request
from tests.serve.test_approvals import questions
from tests.serve.test_models import outside, pending

pytestmark = pytest.mark.parametrize("cli", ["claude", "codex"])

# A sandbox sends all but loopback through its proxy, and loopback is all that a test has.
AS_IF_REMOTE = "env -u no_proxy -u NO_PROXY -u npm_config_noproxy -u NPM_CONFIG_NOPROXY"


@pytest.fixture
def registries(tmp_path):
    with Registries(tmp_path) as server:
        yield server


@pytest.fixture
async def machine(machines, team, cli_env):
    path = f"{cli_env['PATH']}:{Path(sys.executable).parent}"
    return await machines(team.bob, **cli_env | {"PATH": path})


@pytest.fixture
async def allow_always(machines, ann):
    laptop = await machines(ann)

    async def run(prompt):
        seq = await request(ann, prompt)
        decision = await pending(ann)
        await asyncio.to_thread(laptop.party, "decision", "answer", str(decision.seq), "always")
        return (await outcome(ann, seq)).answer

    return run


@pytest.mark.parametrize(
    ("command", "made"),
    [
        (
            f"{sys.executable} -m pip --isolated --disable-pip-version-check install "
            "--no-cache-dir --target site -i URL/simple quince",
            "site",
        ),
        (
            "npm install --no-audit --no-update-notifier --cache $(mktemp -d) --registry URL/npm "
            "quince",
            "node_modules",
        ),
    ],
    ids=["pip", "npm"],
)
async def test_an_install(ann, machine, allow_always, registries, cli, command, made):
    put(machine.workspace / "package.json", "{}")
    await machine.serve("--runner", cli)
    prompt = f"[[run {AS_IF_REMOTE} {command.replace('URL', registries.url)}]]"

    said = await allow_always(prompt)
    assert list(machine.workspace.glob(f"{made}/quince*")), said
    shutil.rmtree(machine.workspace / made)
    said = (await ask(ann, prompt)).answer

    assert list(machine.workspace.glob(f"{made}/quince*")), said
    assert await questions(ann) == 1


async def test_a_push_with_the_owners_credentials(
    ann, machine, allow_always, registries, cli, cli_env
):
    home = Path(cli_env["HOME"])
    put(home / ".gitconfig", "[credential]\nhelper = store\n")
    put(home / ".git-credentials", registries.url.replace("://", f"://{LOGIN}@") + "\n")
    put(home / ".claude/settings.json", '{"permissions": {"deny": ["Read(.env)"]}}')
    machine.make_repository()
    machine.git("remote", "add", "origin", f"{registries.url}/git/app.git")
    await machine.serve("--runner", cli)
    command = "git push origin main"
    prompt = outside(command) if cli == "claude" else f"[[{escalated(command)}]]"

    assert "new branch" in await allow_always(prompt)
    machine.git("commit", "--allow-empty", "-m", "More")
    await ask(ann, prompt)

    assert machine.git("ls-remote", "origin", "main").startswith(machine.git("rev-parse", "HEAD"))
    assert await questions(ann) == 1
