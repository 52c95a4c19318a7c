"""People at a shell, each in a checkout."""

import asyncio
import json
import os
import re
import shlex
import subprocess
import time

import pytest

from tests.changes.repos import clone
from tests.party import PARTY, Result
from tests.serve.machines import SHELL
from tests.support import PATIENCE


class User:
    """Someone at a shell, in a checkout."""

    def __init__(self, machine, folder):
        self.machine, self.folder = machine, folder

    async def run(self, *words):
        done = await asyncio.to_thread(
            subprocess.run,
            [*PARTY, *map(str, words)],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            env=self.machine.party.env,
            cwd=self.folder,
            timeout=PATIENCE,
        )
        return Result(done.returncode, done.stdout.decode(), done.stderr.decode())

    async def __call__(self, *words):
        result = await self.run(*words)
        assert result.status == 0, result.err
        return result.out

    async def follow(self, result, *more):
        """Paste the last command that it advises."""
        return await self(*shlex.split(re.findall(r"`party ([^`]+)`", result.err)[-1]), *more)

    async def ask(self, script, *words, to="bot"):
        return (await self.run("ask", script, "--to", to, "--json", *words)).objects[0]

    async def send(self, script):
        return json.loads(await self("send", script, "--to", "bot", "--json"))["seq"]

    async def kill_runner_after(self, script, gate):
        """Serves, and is killed in the turn. Returns the request."""
        served = await self.serve()
        seq = await self.send(f"{script}; {gate.script}")
        await gate.reached()
        await served.kill()
        return seq

    def write_an_hour_on(self, name, text):
        """In the folder that the agent works in."""
        (path := self.machine.workspace / name).write_text(text)
        os.utime(path, (later := time.time() + 3600, later))

    async def serve(self, *words, name="bot", cwd=None):
        return await self.machine.serve("--name", name, *words, *SHELL, cwd=cwd)


@pytest.fixture
async def owner(machines, ann):
    """ann, whose agents work in one checkout while she stands in another."""
    machine = await machines(ann)
    machine.make_repository()
    return User(machine, clone(machine.workspace, machine.party.root / "mine"))


@pytest.fixture
async def carl(machines, team, owner):
    person = await team.relay.human("carl")
    machine = await machines(person)
    user = User(machine, clone(owner.machine.workspace, machine.workspace))
    user.client = person
    return user
