"""A room to measure in, and ways to measure."""

import asyncio
import contextlib
import os
import statistics
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from relay.client import connect
from tests.serve.machines import Machine
from tests.support import Person, RelayProcess

BODY = "x" * 200


@dataclass
class Bench:
    folder: Path
    relay: RelayProcess
    ann: Person
    exits: contextlib.AsyncExitStack

    async def client(self, token=None):
        """A plain client: unlike a `Person`, it keeps no events."""
        return await self.exits.enter_async_context(
            connect(self.relay.url, token or self.ann.token)
        )

    async def machine(self, name, **env):
        machine = Machine(self.folder / name, **env)
        self.exits.push_async_callback(machine.close)
        return await machine.sign_in(self.relay.url, self.ann.token)

    async def home_with_relay(self, name):
        machine = Machine(self.folder / name)
        self.exits.push_async_callback(machine.close)
        await asyncio.to_thread(machine.party, "init")
        return machine


@contextlib.asynccontextmanager
async def room():
    async with contextlib.AsyncExitStack() as exits:
        folder = Path(exits.enter_context(tempfile.TemporaryDirectory(prefix="party-bench-")))
        relay = await exits.enter_async_context(RelayProcess(folder / "relay"))
        yield Bench(folder, relay, await relay.human("ann"), exits)


@contextlib.asynccontextmanager
async def bare_server():
    """The address of `bench.bare`, running in a process of its own as a relay does."""
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-m", "bench.bare", stdout=asyncio.subprocess.PIPE
    )
    try:
        yield (await process.stdout.readline()).decode().strip()
    finally:
        process.kill()
        await process.communicate()


async def took(awaitable):
    """Milliseconds."""
    began = time.perf_counter()
    await awaitable
    return (time.perf_counter() - began) * 1000


async def median_of(times, action):
    return statistics.median([await took(action()) for _ in range(times)])


def p99(samples):
    return sorted(samples)[len(samples) * 99 // 100]


def memory_mb(pid):
    resident_pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    return resident_pages * os.sysconf("SC_PAGE_SIZE") / 1e6


def cpu_ms(pid):
    threads = Path(f"/proc/{pid}/task").iterdir()
    return sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads) / 1e6
