"""Memory, and the processor time used while nothing happens."""

import asyncio
import resource
from pathlib import Path

from bench.distance import FarRelay
from bench.measure import cpu_ms, memory_mb, room
from relay.protocol.chat import Follow

IDLE_SECONDS = 25  # long enough to take in a keepalive


async def crowd(bench, count):
    """That many more connections, each following #general."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    clients = []
    for _ in range(count):
        clients.append(await bench.client())
        await clients[-1].call(Follow("general"))
    return clients


async def tls_connection_kb(bench, count=500):
    async with FarRelay(bench.folder / "tls") as relay:
        ann = await relay.human("ann")
        relay.url, idle = relay.near_url, memory_mb(relay.process.pid)
        for _ in range(count):
            await (await relay.connect(ann.token)).call(Follow("general"))
        return (memory_mb(relay.process.pid) - idle) * 1000 / count


async def rows():
    async with room() as bench:
        relay = bench.relay.process.pid
        runner = (await (await bench.machine("idle")).serve()).process.pid
        await bench.ann.ask("general", "echo a step >&2; echo ok", to=["command"])
        before = cpu_ms(relay), cpu_ms(runner)
        await asyncio.sleep(IDLE_SECONDS)
        (reaper,) = Path(f"/proc/{runner}/task/{runner}/children").read_text().split()
        yield "an idle relay's memory", memory_mb(relay), None, 40, "MB"
        both = memory_mb(runner) + memory_mb(reaper)
        yield (
            "an idle runner's memory, with its reaper, after a turn with steps",
            both,
            None,
            33,
            "MB",
        )
        for name, pid, used in ("relay", relay, before[0]), ("runner", runner, before[1]):
            percent = (cpu_ms(pid) - used) / IDLE_SECONDS / 10
            yield f"an idle {name}'s processor time", percent, None, 0.1, "%"
        idle = memory_mb(relay)
        await crowd(bench, 5000)
        yield (
            "relay memory for each of 5,000 connections",
            (memory_mb(relay) - idle) / 5,
            None,
            30,
            "kB",
        )
        yield "the same over TLS", await tls_connection_kb(bench), None, None, "kB"
