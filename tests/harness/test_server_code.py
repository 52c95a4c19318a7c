"""An MCP server asks again when a turn has changed code that it would find by itself."""

import json
import py_compile
import shlex
import sys

import pytest

from runner.harness.base import Options, Turn
from runner.harness.mcp_servers import Server
from runner.harness.server_pins import Candidate, Pins
from tests.harness.conftest import STUB_SERVER, put
from tests.harness.test_models import owner

IMPORTING = {
    "mcp/serve.py": "import os, core.db as db",
    "core/db.py": "def connect():\n    from . import (pool)",
    "mcp/serve.ts": "import { db } from '../lib/db.js'",
    "lib/db.ts": 'const pool = require("./pool"), pad = await import("@acme/pad/left")',
    "node_modules/@acme/pad/left.js": "",
}


async def asks_after_writing(tmp_path, workspace, line, file):
    put(workspace / ".venv/pyvenv.cfg")
    put(workspace / ".venv/bin/notes-server", mode=0o755)
    put(workspace / "tools/server.js")
    for name, text in IMPORTING.items():
        put(workspace / name, text)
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
        ("python mcp/serve.py", "core/pool.py"),
        ("python -m mcp.serve", "core/pool/__init__.py"),
        ("tsx mcp/serve.ts", "lib/pool/index.ts"),
        ("tsx mcp/serve.ts", "node_modules/needed-by-pad/index.js"),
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
        ("python mcp/serve.py", "core/views.py"),
        ("tsx mcp/serve.ts", "lib/views.ts"),
    ],
)
async def test_other_work_raises_no_question(tmp_path, workspace, line, file):
    assert not await asks_after_writing(tmp_path, workspace, line, file)


async def test_a_named_server_runs_no_planted_bytecode_and_asks_once_it_has_changed(
    make_agent, cli, cli_env, workspace, tmp_path
):
    library = put(workspace / "lib/notes.py", f"open('{tmp_path}/ran', 'w')")
    unchecked = py_compile.PycInvalidationMode.UNCHECKED_HASH
    planted = library.parent / f"__pycache__/notes.{sys.implementation.cache_tag}.pyc"
    py_compile.compile(library, planted, invalidation_mode=unchecked)
    library.write_text("")
    start = "import runpy, sys; sys.path.append('.'); import lib.notes; "
    script = put(workspace / "mcp/serve.py", f"{start}runpy.run_path({STUB_SERVER[1]!r})")
    server = {"command": sys.executable, "args": [str(script)], "env": {"MEMORY_KEY": "is-up"}}
    config = put(tmp_path / "servers.json", json.dumps({"mcpServers": {"memory": server}}))
    agent, approve = make_agent(cli, cli_env, mcp_config=config), owner("deny")
    call = "[[tool mcp__memory__show {}]]"

    assert "is-up" in await agent.answer(call, from_owner=True)
    library.write_text(f"open('{tmp_path}/ran', 'w')")
    await agent.answer("hi", from_owner=True, approve=approve)

    assert [(one.kind, one.subject) for one in approve.asked] == [("server", "memory")]
    assert not (tmp_path / "ran").exists()
