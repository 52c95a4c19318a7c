"""Turns that stream text to an owner who watches them all, in a process of their own.

`python -m bench.streams URL COUNT` reads the agent's token, then the owner's, from standard input.
"""

import asyncio
import itertools
import sys

from party_tui.state.turns import Turns
from relay.client import connect
from relay.protocol.events import Job
from relay.protocol.serving import Begin, Serve
from relay.protocol.session import new_secret
from runner.harness.steps import Text, ToolResult, ToolUse
from runner.serve.steps.recorder import Recorder

WORDS_PER_SECOND = 20


async def stream(agent, job):
    await agent.call(Begin(job.delivery, job.fence, new_secret(), job.level))
    recorder = Recorder(agent, job)
    for number in itertools.count():
        passage, word = divmod(number, 2 * WORDS_PER_SECOND)
        recorder.add(Text(f"m{passage}", f"word{word} "))
        if not word:
            recorder.add(ToolUse(f"c{passage}", "Bash", "pytest -q"))
            recorder.add(ToolResult(f"c{passage}", "a line of its output\n" * 100))
        await asyncio.sleep(1 / WORDS_PER_SECOND)


async def main(url, count):
    async with connect(url, input()) as agent, connect(url, input()) as owner:
        jobs, tasks = asyncio.Queue(), []
        agent.on_event = lambda event: isinstance(event, Job) and jobs.put_nowait(event)
        await agent.call(Serve("home", "one", "host", True, slots=count))
        turns = Turns(owner, lambda delivery: None)
        for number in range(count):
            sent = await owner.send("general", f"task {number}", to=[agent.welcome.me.name])
            tasks.append(asyncio.create_task(stream(agent, await jobs.get())))
            sent.deliveries[0].state = "running"
            turns.tail(sent.deliveries[0])
        print("streaming", flush=True)
        await asyncio.gather(*tasks)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], int(sys.argv[2])))
