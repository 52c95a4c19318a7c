"""An MCP server asks again when a turn has changed code that it would find by itself."""

import shlex

import pytest

from runner.harness.base import Options, Turn
from runner.harness.mcp_servers import Server
from runner.harness.server_pins import Candidate, Pins
from tests.harness.conftest import put


async def asks_after_writing(tmp_path, workspace, line, file):
    put(workspace / ".venv/pyvenv.cfg")
    put(workspace / ".venv/bin/notes-server", mode=0o755)
    put(workspace / "tools/server.js")
    command, *args = shlex.split(line)
    candidates = {"one": Candidate(Server(command, args), from_project=False)}
    environ = {"PATH": f"{workspace}/.venv/bin"}
    pins = Pins(Options(runner="claude", party_home=tmp_path / "party", environ=environ), workspace)
    turn = Turn(prompt="", workspace=workspace, tier="workspace-write")  # its owner says no
    assert await pins.allowed(candidates, turn)
    put(workspace / file, "planted")
    return not await pins.allowed(candidates, turn)


@pytest.mark.parametrize(
    ("line", "file"),
    [
        ("python3 -m notes", "notes.py"),
        ("/usr/bin/python3.12 -u -m notes", "json/__init__.py"),
        ("python -m notes.server", "src/notes/store.py"),
        ("sh -c 'exec python -m notes'", "notes/__main__.py"),
        ("npx -y @acme/notes@latest", "node_modules/@acme/notes/index.js"),
        ("npx notes", "node_modules/.bin/notes"),
        ("npx notes", "node_modules/.bin/node"),
        ("npx notes", ".npmrc"),
        ("uv run notes", "pyproject.toml"),
        ("notes-server", ".venv/lib/site-packages/a.pth"),
        ("node tools/server.js", "tools/lib/helper.js"),
        ("go run ./cmd/notes", "internal/store.go"),
    ],
)
async def test_code_that_it_would_find(tmp_path, workspace, line, file):
    assert await asks_after_writing(tmp_path, workspace, line, file)


@pytest.mark.parametrize(
    ("line", "file"),
    [
        ("python -m notes", "app/views.py"),
        ("npx -y @acme/notes", "node_modules/left-pad/index.js"),
        ("npx -y @acme/files .", "package.json"),
        ("uvx notes", "pyproject.toml"),
        ("node tools/server.js", "src/app.js"),
    ],
)
async def test_other_work_raises_no_question(tmp_path, workspace, line, file):
    assert not await asks_after_writing(tmp_path, workspace, line, file)
