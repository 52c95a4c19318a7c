"""Steps on their owner's terminal, from real runners whose command is `sh`."""

import asyncio
import os
import statistics

from bench.measure import room
from bench.tui import Terminal, spread
from tests.serve.machines import ask, request
from tests.tui.tmux import PARTY_TUI

TURNS = 20
STEPS = 5000
STREAM = "while :; do echo line $((n += 1)) of a long build >&2; sleep 0.05; done"


async def serve(machine, name):
    await machine.serve("--runner", "command", "--name", name, "--", "sh")


async def painting(bench, machine, screen):
    """From a line's being handed to the command, which prints it, to its paint."""
    os.mkfifo(path := machine.workspace / "lines")
    pipe = os.open(path, os.O_RDWR)
    await request(bench.ann, "cat lines >&2", "a0")
    await screen.shows("running")
    times = []
    for n in range(61):
        await screen.press("")
        os.write(pipe, f"step №{n}.\n".encode())
        times.append(await screen.shows(f"№{n}."))
    os.close(pipe)
    return statistics.quantiles(times[1:], n=20)[-1]


async def opening(bench, screen):
    answer = await ask(bench.ann, f"seq -f 'step %g.' {STEPS} >&2; echo built", "a0")
    times = []
    for _ in range(5):
        await screen.press(f"/log {answer.seq}")
        times.append(await screen.press("\r", f"step {STEPS}."))
        await screen.press("q", "Message #")
    return statistics.median(times)


async def rows():
    async with room() as bench:
        machine = await bench.machine("ann")
        await serve(machine, "a0")
        async with Terminal([PARTY_TUI], machine.party.env) as screen:
            await screen.shows("wakeable")
            took = await painting(bench, machine, screen)
            yield "TUI: a step, printed to painted, p95", took, None, 50, "ms"
            yield (
                "TUI: opening a turn of 5,000 steps",
                await opening(bench, screen),
                None,
                200,
                "ms",
            )
            for n in range(1, TURNS):
                await serve(machine, f"a{n}")
            for n in range(TURNS):
                await request(bench.ann, STREAM, f"a{n}")
            await asyncio.sleep(3)
            for row in spread("TUI: a key, with 20 turns streaming", await screen.typing()):
                yield row
