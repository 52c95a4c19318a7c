"""`party mcp` as its clients see it."""

import asyncio
import json
import re
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters

from relay.protocol.chat import Who
from tests.party import PARTY, Party, Result
from tests.support import PATIENCE


class Machine(Party):
    """A party home, with a project folder beside it."""

    def __init__(self, root):
        super().__init__(root)
        self.project = root / "project"
        self.project.mkdir()

    def keep(self, relay, *people):
        for person in people:
            self("init", "--server", relay.url, "--token", "-", stdin=person.token)

    def try_setup(self, *words):
        process = self.start("setup", *words, cwd=self.project)
        out, err = process.communicate(timeout=PATIENCE)
        return Result(process.returncode, out, err)

    def setup(self, *words):
        result = self.try_setup(*words)
        assert result.status == 0, result.err
        return result.out

    def trust(self, cli_env):
        """Answer what each CLI asks a user on its first start in the project."""
        project, home = str(self.project.resolve()), Path(cli_env["HOME"])
        answers = {
            "hasCompletedOnboarding": True,
            "customApiKeyResponses": {"approved": ["dummy"], "rejected": []},
            "projects": {project: {"hasTrustDialogAccepted": True}},
        }
        (home / ".claude.json").write_text(json.dumps(answers))
        with (home / ".codex/config.toml").open("a") as config:
            config.write(f'[projects.{json.dumps(project)}]\ntrust_level = "trusted"\n')

    def stdio(self, *words):
        return StdioServerParameters(
            command=PARTY[0], args=[*PARTY[1:], "mcp", *words], env=self.env, cwd=self.project
        )

    @asynccontextmanager
    async def tools(self, name):
        """Through the official client."""
        async with Client(self.stdio("--as", name), read_timeout_seconds=PATIENCE) as client:
            yield Tools(client)

    @asynccontextmanager
    async def wire(self, *words, env=None):
        """Line by line. Without words, as a harness starts it."""
        argv = (*PARTY, "mcp", *words) if words else (sys.executable, "-P", "-m", "runner.mcp")
        process = await asyncio.create_subprocess_exec(
            *argv,
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            env=self.env | (env or {}),
            cwd=self.project,
        )
        try:
            yield Wire(process)
        finally:
            if process.returncode is None:
                process.kill()
            await process.communicate()


class Caller:
    async def __call__(self, tool, /, **arguments):
        failed, text = await self.attempt(tool, arguments)
        assert not failed, text
        return text

    async def refused(self, tool, /, **arguments):
        failed, text = await self.attempt(tool, arguments)
        assert failed, text
        return text


class Tools(Caller):
    def __init__(self, client):
        self.client = client

    async def attempt(self, tool, arguments):
        result = await self.client.call_tool(tool, arguments)
        return result.is_error, result.content[0].text


class Wire(Caller):
    def __init__(self, process):
        self.process = process
        self.last_id = 0

    def write(self, message):
        line = message if isinstance(message, bytes) else json.dumps(message).encode()
        self.process.stdin.write(line + b"\n")

    async def read(self):
        return json.loads(await asyncio.wait_for(self.process.stdout.readline(), PATIENCE))

    def start(self, method, **params):
        self.last_id += 1
        self.write({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params})
        return self.last_id

    def cancel(self, id):
        params = {"requestId": id}
        self.write({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": params})

    async def request(self, method, **params):
        id = self.start(method, **params)
        reply = await self.read()
        assert reply["id"] == id, reply
        return reply

    async def attempt(self, tool, arguments):
        result = (await self.request("tools/call", name=tool, arguments=arguments))["result"]
        return result.get("isError", False), result["content"][0]["text"]


@pytest.fixture
def machine(tmp_path):
    with Machine(tmp_path / "machine") as one:
        yield one


@pytest.fixture
async def bob(machine, team):
    """The tools of the live agent bob."""
    machine.keep(team.relay, team.bob)
    async with machine.wire("--as", "bob") as wire:
        yield wire


def id_in(text):
    return re.search(r"[^\s/]+/\d+", text)[0]


def seq_in(text):
    return int(id_in(text).rpartition("/")[2])


async def until_wakeable(observer, name, wakeable=True, *, via=None):
    def reached(members):
        named = (one for one in members if one.name == name)
        return any(one.wakeable == wakeable and via in (None, one.via) for one in named)

    return next(one for one in await observer.until(Who("general"), reached) if one.name == name)
