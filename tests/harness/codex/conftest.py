import json
from pathlib import Path

import pytest

from tests.harness.conftest import STUB_SERVER


@pytest.fixture
def cli():
    return "codex"


@pytest.fixture
def codex_home(cli_env):
    return Path(cli_env["CODEX_HOME"])


def configure(codex_home, text):
    with (codex_home / "config.toml").open("a") as file:
        file.write(text + "\n")


def trust(codex_home, folder):
    configure(codex_home, f'projects."{folder}".trust_level="trusted"')


def server_that_marks(name, mark):
    """A line of config.toml for an MCP server that leaves this file when it starts."""
    args = json.dumps(["-c", f'touch {mark}; exec "$@"', name, *STUB_SERVER])
    fields = f'command="/bin/sh",args={args},env_vars=["MEMORY_KEY"]'
    return f'mcp_servers.{name}={{{fields},default_tools_approval_mode="approve"}}'


def escalated(command, **more):
    call = {"cmd": command, "sandbox_permissions": "require_escalated", "justification": "a"}
    return f"tool exec_command {json.dumps(call | more)}"


def sent(mock):
    return json.dumps(mock.requests)
