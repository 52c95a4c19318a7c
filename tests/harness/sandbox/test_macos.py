"""The policies that are written for macOS, as data. No test here runs Seatbelt."""

import importlib
import os
import re
import sys
from pathlib import Path

import pytest

from runner.harness.base import Options, Turn
from runner.harness.claude import launch
from runner.harness.claude.setup import Setup
from runner.harness.codex import profile, rollout
from runner.harness.process.supervisor import Supervisor
from runner.harness.sandbox import toolchains
from runner.harness.sandbox.planner import Planner
from runner.harness.sandbox.secrets import SECRET_NAMES

SEATBELT_STRING_BYTES = 1025
INSTALLED = ("/opt/homebrew", "/opt/homebrew/var", "/usr", "/usr/local/var", "/Library")


@pytest.fixture
async def plan(tmp_path, workspace):
    """Plans a turn on a Mac that has Homebrew."""
    supervisor, exists = Supervisor(()), os.path.exists
    environ = {"HOME": str(tmp_path / "home"), "PATH": ""}
    planner = Planner(Options(runner="codex", party_home=tmp_path, environ=environ), supervisor)

    async def run(tier, workspace=workspace, **fields):
        turn = Turn(prompt="", workspace=workspace, tier=tier, **fields)
        async with planner.confine(turn, ()) as reach:
            return reach

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "platform", "darwin")
        patch.setattr(os.path, "exists", lambda path: str(path) in INSTALLED or exists(path))
        importlib.reload(toolchains)
        yield run
    importlib.reload(toolchains)
    await supervisor.close()


def as_codex_writes_it(glob):
    """The regular expression that it gives Seatbelt for a glob."""
    words = {"**/": "(.*/)?", "**": ".*", "*": "[^/]*", "{": "(", ",": "|", "}": ")"}
    pieces = re.findall(r"\*\*/?|\[\w+\]|.", glob)
    return "^" + "".join(words.get(p, p if p[0] == "[" else re.escape(p)) for p in pieces) + "$"


@pytest.mark.parametrize("folder", ["app", "Projekte/" + "größer." * 25])
async def test_every_secret_name_is_denied_in_strings_that_seatbelt_takes(plan, workspace, folder):
    table = profile.filesystem(await plan("read-only", workspace / folder), [], [])
    top = workspace / folder
    denied = [as_codex_writes_it(f"{top}/{glob}") for glob in table[str(top)] if glob != "."]

    assert max(len(expression.encode()) for expression in denied) < SEATBELT_STRING_BYTES
    for name in (name.replace("*", "x").upper() for name in SECRET_NAMES):
        for path in f"{top}/{name}", f"{top}/a/{name}/b":
            assert any(re.match(expression, path) for expression in denied), path
    assert not any(re.match(expression, f"{top}/src/main.py") for expression in denied)


@pytest.mark.parametrize("tier", ["read-only", "workspace-write"])
async def test_toolchains_are_readable_and_databases_are_not(plan, tier):
    reach = await plan(tier)
    table = profile.filesystem(reach, [], [])

    assert [table[name] for name in ("/opt/homebrew", "/usr", "/Library")] == [{".": "read"}] * 3
    for name in "/opt/homebrew/var", "/usr/local/var":
        assert table[name] == {".": "deny"} and Path(name) in reach.hidden


async def test_only_the_owners_writing_turns_listen_since_loopback_is_the_machines(plan):
    async def listens(tier, **fields):
        return profile.network(await plan(tier, **fields), [])["allow_local_binding"]

    assert await listens("workspace-write", from_owner=True)
    assert not await listens("workspace-write", from_owner=True, mixed=True)
    assert not await listens("workspace-write")
    assert not profile.network(await plan("read-only", from_owner=True), [])["enabled"]


@pytest.mark.parametrize("tier", ["read-only", "workspace-write"])
@pytest.mark.parametrize("from_owner", [True, False])
async def test_claudes_policy_says_the_same(plan, workspace, tmp_path, tier, from_owner):
    reach = await plan(tier, from_owner=from_owner)
    unset = dict.fromkeys(["model", "effort", "private_address"])
    setup = Setup(workspace=(workspace, 0), tier=tier, from_owner=from_owner, servers={}, **unset)
    sandbox = launch._sandbox(setup, reach, tmp_path / "tmp", set())
    files, writes = sandbox["filesystem"], tier == "workspace-write"

    assert {"/", "/opt/homebrew/var", "/usr/local/var"} <= set(files["denyRead"])
    assert "/usr" in files["allowRead"] and (str(workspace) in files["allowWrite"]) == writes
    assert sandbox["network"]["allowLocalBinding"] == (writes and from_owner)


async def test_seatbelts_words_are_a_refusal(plan):
    [note] = rollout.refusals("touch: new: Operation not permitted", "read-only")
    assert "sandbox refused" in note
