"""What watching turns costs: their owner, the turns themselves, and everyone else."""

import asyncio
import contextlib
import statistics
import sys
import time
from subprocess import DEVNULL, PIPE

from bench.measure import BODY, memory_mb, p99, room, took
from party_tui.state.turns import Turns
from relay.protocol.events import Job
from relay.protocol.serving import Begin, Finish, Serve
from relay.protocol.session import new_secret
from runner.harness.steps import Text, ToolResult, ToolUse
from runner.serve.steps.recorder import Recorder

STREAMS = 20
STEPS = 5000
CLOCK = """import sys, time
for number in range(300):
    print(time.time(), file=sys.stderr)
    time.sleep(number % 7 / 100)"""
FLOOD = "yes 'a line of a build log' | head -c 1000000000 >&2"


async def delays(bench):
    """From a command's writing a line until its owner's client holds it, opened and folded."""
    client, samples = await bench.client(), []
    script = f"sleep 0.5; {sys.executable} -c '{CLOCK}'"
    (delivery,) = (await client.send("general", script, to=["command"])).deliveries

    def note(_):
        new = turn.transcript.entries[len(samples) :]
        samples.extend((time.time() - float(entry.text)) * 1000 for entry in new)

    turn = Turns(client, note).open(delivery)
    await turn.task
    return sorted(samples)


async def flood(bench, runner):
    async def bare():
        shell = await asyncio.create_subprocess_shell(f"({FLOOD}) 2>&1 | cat", stdout=DEVNULL)
        await shell.wait()

    before = memory_mb(runner)
    ours = await took(bench.ann.ask("general", f"{FLOOD}; echo ok", to=["command"]))
    kept = sum([len(step.text) async for step in bench.ann.steps("general", 2)])
    yield "a command that writes a gigabyte of steps", ours, await took(bare()), None, "ms"
    yield "what that adds to its runner's memory", memory_mb(runner) - before, None, 20, "MB"
    yield "what is kept of it", kept / 1e6, None, 4, "MB"


async def opening(bench):
    agent = await bench.relay.agent(bench.ann, "long")
    await agent.call(Serve("home", "one", "host", True))
    await bench.ann.send("general", "@long go")
    job = await agent.next_event(Job)
    await agent.call(Begin(job.delivery, job.fence, new_secret(), job.level))
    recorder = Recorder(agent, job)
    for number in range(STEPS // 2):
        recorder.add(Text(f"m{number}", "Now I will look at the next file. "))
        recorder.add(ToolUse(f"c{number}", "Read", f"src/module{number}.py"))
        recorder.add(ToolResult(f"c{number}", "a line of that file\n" * 20))
    recorder.close()
    delivery = await agent.call(Finish(job.delivery, job.fence, "done", "ok"))
    await recorder.drain()
    client = await bench.client()

    async def load():
        turn = Turns(client, lambda _: None).open(delivery)
        await turn.task
        assert len(turn.transcript.entries) == STEPS

    return statistics.median([await took(load()) for _ in range(9)])


@contextlib.asynccontextmanager
async def streaming(bench):
    agent = await bench.relay.agent(bench.ann, "streams")
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "bench.streams", bench.relay.url, str(STREAMS)),
        stdin=PIPE,
        stdout=PIPE,
    )
    try:
        process.stdin.write(f"{agent.token}\n{bench.ann.token}\n".encode())
        assert await process.stdout.readline()
        yield
    finally:
        process.kill()
        await process.communicate()


async def send_times(client):
    samples = []
    for _ in range(1000):
        await asyncio.sleep(0.007)
        samples.append(await took(client.send("general", BODY)))
    return samples


async def rows():
    async with room() as bench:
        await (await bench.machine("box")).serve()
        samples = await delays(bench)
        name = "a step, from the command to its owner's client, p95"
        yield name, samples[len(samples) * 95 // 100], None, 30, "ms"
    async with room() as bench:
        runner = (await (await bench.machine("box")).serve()).process.pid
        await bench.ann.ask("general", "echo >&2 warm", to=["command"])
        async for row in flood(bench, runner):
            yield row
    async with room() as bench:
        name = f"fetching, opening and folding a turn of {STEPS:,} steps"
        yield name, await opening(bench), None, 120, "ms"
    async with room() as bench:
        other = await bench.client((await bench.relay.human("cy")).token)
        quiet = p99(await send_times(other))
        yield "another member's send in a quiet room, p99", quiet, None, None, "ms"
        async with streaming(bench):
            busy = p99(await send_times(other))
        yield f"the same with {STREAMS} turns streaming and watched", busy, None, 5, "ms"
