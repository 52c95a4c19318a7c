import json
from pathlib import Path

import pytest

from tests.harness.conftest import put


@pytest.fixture
def cli():
    return "claude"


@pytest.fixture
def home(cli_env):
    return Path(cli_env["HOME"])


def put_json(path, **content):
    return put(path, json.dumps(content))


def tool(name, **arguments):
    return f"tool {name} {json.dumps(arguments)} "


def sent(mock):
    return json.dumps(mock.requests)


class Owner:
    """Gives one verdict to everything, and remembers what was asked."""

    def __init__(self, verdict):
        self.verdict = verdict
        self.asked = []

    async def __call__(self, call):
        self.asked.append(call)
        return self.verdict
