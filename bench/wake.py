"""From a mention to a turn, through a real relay and a real `party serve`."""

import asyncio
import itertools
import os
import statistics
import sys
import time
from subprocess import DEVNULL, PIPE

from bench.measure import room, took
from relay import actions
from relay.protocol.chat import Send
from relay.protocol.events import Job
from relay.protocol.serving import Finish, Serve
from runner.trust.checker import Checker
from tests import acp_agents, agent_clis
from tests.mock_model import MockModel

BY_HAND = (("claude", ["-p"], 0.5), ("codex", ["exec", "--skip-git-repo-check", "-"], 0.3))
_numbers = itertools.count()


class Starts:
    """A command that says through a pipe that it has started, then answers."""

    def __init__(self, folder):
        os.mkfifo(folder / "started")
        self.argv = "/bin/sh", "-c", f"echo > {folder}/started; echo ok"
        self._pipe = os.open(folder / "started", os.O_RDWR)
        asyncio.get_running_loop().add_reader(self._pipe, self._note)

    def _note(self):
        self._started.set_result(time.perf_counter())
        os.read(self._pipe, 1)

    async def time(self, action):
        """Milliseconds to the command's start, and to the end of `action`."""
        self._started = asyncio.get_running_loop().create_future()
        began = time.perf_counter()
        ended = await took(action)
        return (await self._started - began) * 1000, ended


async def run(argv, stdin=b"go", **options):
    process = await asyncio.create_subprocess_exec(*argv, stdin=PIPE, stdout=PIPE, **options)
    output, _ = await process.communicate(stdin)
    assert process.returncode == 0
    return output


async def ask(client, agent, **options):
    (answer,) = await client.ask("general", f"@{agent} go {next(_numbers)}", **options)
    assert answer.answer == "ok", answer
    return answer


async def wake_times(bench, times=300):
    """Medians of (start, answer) through the room, then of the same for a direct spawn."""
    machine = await bench.machine(f"machine-{next(_numbers)}")
    starts, client = Starts(machine.party.root), await bench.client()
    served = await machine.serve("--name", "bot", "--runner", "command", "--", *starts.argv)
    samples = []
    for _ in range(times):
        # Both begin on a quiet machine, as a person's mention does.
        await asyncio.sleep(0.005)
        woken = await starts.time(ask(client, "bot"))
        await asyncio.sleep(0.005)
        samples.append((*woken, *await starts.time(run(starts.argv))))
    await served.kill()
    return [statistics.median(column) for column in zip(*samples, strict=True)]


async def proving_time(bench, times=200):
    """What the owner key adds to a wake: the sender's proof, and the runner's check and ticket."""
    bot = await bench.relay.agent(bench.ann, "checked")
    await bot.call(Serve("home", "instance", "host", sandboxed=False))
    checker, samples = Checker(bench.folder, bot.keys), []
    for number in range(times):
        await asyncio.sleep(0.005)
        send, began = Send("general", f"@checked go {number}"), time.perf_counter()
        actions.run(bench.ann.prover.prove(send, bench.ann.welcome), None)
        proving = time.perf_counter() - began
        await bench.ann.call(send)
        job, began = await bot.next_event(Job), time.perf_counter()
        passed = checker.check(job, sandboxed=False)
        bot.keys.for_turn(passed.run.terms).encode()
        checker.start(passed, str(number))
        samples.append((proving + time.perf_counter() - began) * 1000)
        await bot.call(Finish(job.delivery, job.fence, "done", "ok"), terms=passed.run.terms)
    checker.close()
    return statistics.median(samples)


async def follow_up(bench, cli, *arguments, times=15):
    with MockModel() as mock:
        env = {"PATH": agent_clis.install(), **mock.env(bench.folder / cli)}
        machine, client = await bench.machine(cli, **env), await bench.client()
        await machine.serve("--runner", cli)
        first = await ask(client, cli)
        served, by_hand = [], []
        place = {"env": env, "cwd": machine.workspace, "stderr": DEVNULL}
        for _ in range(times):
            served.append(await took(ask(client, cli, reply_to=first.answer_seq)))
            by_hand.append(await took(run([cli, *arguments], **place)))
    return statistics.median(served), statistics.median(by_hand)


async def kept_acp_agent(bench, agent, times=5):
    """A follow-up, and a request in a new session, for which the agent has to start."""
    with MockModel() as mock:
        acp_agents.install()
        env = acp_agents.clean_environment(mock, agent, bench.folder / agent)
        machine, client = await bench.machine(agent, **env), await bench.client()
        await machine.serve("--runner", agent)
        kept, cold = [], []
        for _ in range(times):
            began = time.perf_counter()
            first = await ask(client, agent, new_session=True)
            cold.append((time.perf_counter() - began) * 1000)
            kept.append(await took(ask(client, agent, reply_to=first.answer_seq)))
    return statistics.median(kept), statistics.median(cold)


async def rows():
    async with room() as bench:
        start, answer, bare_start, bare_answer = await wake_times(bench)
        yield "mention to a command's start, p50", start, bare_start, 3, "ms"
        yield "mention to its answer, p50", answer, bare_answer, 5, "ms"
        proving = await proving_time(bench)
        yield "of that start, the owner key's proof and check", proving, start - proving, 0.1, "ms"
        yield "one synced write to this disk, p50", sync_time(bench.folder), None, None, "ms"
        try:
            for cli, arguments, target in BY_HAND:
                times = await follow_up(bench, cli, *arguments)
                yield f"a follow-up to a served {cli}, on the mock", *times, target, "ms"
            for agent in "gemini", "copilot":
                times = await kept_acp_agent(bench, agent)
                yield f"a follow-up to a kept {agent}, against its cold start", *times, 0.2, "ms"
        except agent_clis.Unavailable as reason:
            print(f"No rows for the agents' CLIs: {reason}.", file=sys.stderr)


def sync_time(folder):
    """A wake needs two of these in a row, and an answer four, which the floor leaves out."""
    samples = []
    with open(folder / "synced", "wb", buffering=0) as file:
        for _ in range(200):
            began = time.perf_counter()
            os.pwrite(file.fileno(), b"x" * 4096, 0)
            os.fdatasync(file.fileno())
            samples.append((time.perf_counter() - began) * 1000)
    return statistics.median(samples)
