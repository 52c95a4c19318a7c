"""The same paths in a small room, a large one and one ten times larger; and what stalls them."""

import asyncio
import random
import sys

from bench.commands import PARTY
from bench.measure import BODY, median_of, memory_mb, p99, room, took
from bench.wake import run, wake_times
from relay import folder, limits
from relay.protocol.channels import CreateChannel
from relay.protocol.chat import History, Observe, Search, Who
from relay.protocol.mailbox import Inbox
from relay.protocol.members import AddAgent
from relay.protocol.session import new_secret
from relay.protocol.work import Work
from relay.store.database import Store
from relay.store.deliveries import WorkRow
from relay.store.rows import MessageRow, message_id

STORM = """
import asyncio, resource, sys
from relay.client import connect
resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
async def visit(url, token, crowd):
    async with connect(url, token):
        await crowd.wait()
async def main(url, token):
    crowd = asyncio.Barrier(2000)
    await asyncio.gather(*(visit(url, token, crowd) for _ in range(2000)))
asyncio.run(main(sys.argv[1], input()))
"""


def write_history(path, messages):
    """Straight into the file. Every tenth message is a request that has been answered."""
    store, words = Store(path), random.Random(1)
    store.begin_unit()
    for seq in range(1, messages + 1):
        id = message_id(1, seq)
        body = " ".join(words.randbytes(4).hex() for _ in range(22))
        store.insert(MessageRow(id=id, ts=1, author=1, kind="message", key=f"{seq:026}", body=body))
        if seq % 10 == 0:
            where = {"message": id, "channel": 1, "thread": id, "recipient": 2, "asker": 1}
            end = {"state": "replied", "open": False, "answer": id}
            store.insert(WorkRow(**where, **end, origin="1", since=1))
        if seq % 10_000 == 0:
            store.commit()
            store.begin_unit()
    store.commit()
    store.db.close()


async def fill(bench, messages):
    """Members, channels and a backlog in proportion: 1,000, 200 and 5,000 to a million messages."""
    ann = bench.ann
    await ann.call(AddAgent("general", "bot", new_secret()))
    await bench.relay.kill()
    await asyncio.to_thread(write_history, bench.relay.data / folder.DATABASE, messages)
    await bench.relay.start()
    for n in range(messages // 1000):
        await ann.call(AddAgent("general", f"agent-{n}", new_secret()))
    for n in range(messages // 5000):
        await ann.call(CreateChannel(f"channel-{n}"))
    for n in range(messages // 200):
        await ann.send("general", f"@agent-0 job {n}")


async def timings(bench, messages):
    await bench.relay.kill()
    found = {"relay start": await took(bench.relay.start())}
    client = await bench.client()
    reads = {
        "send": lambda: client.send("general", BODY),
        "mention of the agent with the backlog": lambda: client.send(
            "general", f"@agent-0 {random.random()}"
        ),
        "history, a page from the middle": lambda: client.call(
            History("general", before=messages // 2)
        ),
        "inbox": lambda: client.call(Inbox()),
        "who": lambda: client.call(Who("general")),
        "work": lambda: client.call(Work("general")),
    }
    for name, action in reads.items():
        found[name] = await median_of(30, action)
    found["mention to its answer"] = (await wake_times(bench, 100))[1]
    found["what the TUI loads to open"] = await median_of(10, lambda: opening(client))
    found["mention with the TUI open"] = await median_of(
        30, reads["mention of the agent with the backlog"]
    )
    await client.close()
    return found


async def opening(client):
    await asyncio.gather(client.call(Observe()), client.call(History("general")))


async def meanwhile(bench, disturbance):
    """The p99 of another member's sends while it goes on, and how long it took."""
    client, samples = await bench.client(), []
    task = asyncio.create_task(took(disturbance))
    while not task.done():
        samples.append(await took(client.send("channel-0", BODY)))
        await asyncio.sleep(0.002)
    return p99(samples), await task


async def stalls(bench):
    machine = await bench.machine("heavy")
    (bench.folder / "large").write_bytes(random.randbytes(limits.ATTACHMENT))

    def party(*words):
        return run([PARTY, *map(str, words)], env=machine.party.env)

    async def export():
        with open(bench.folder / "export", "wb") as file:
            process = await asyncio.create_subprocess_exec(
                PARTY, "channel", "export", stdout=file, env=machine.party.env
            )
            assert await process.wait() == 0

    disturbances = {
        "nothing": lambda: asyncio.sleep(2),
        "a search that finds nothing": lambda: bench.ann.call(Search("general", "absent")),
        "an export": export,
        "a backup": lambda: party(
            "relay", "backup", bench.folder / "backup", "--data", bench.relay.data
        ),
        "a 25 MiB upload": lambda: party("send", "here", "--attach", bench.folder / "large"),
        "2,000 clients connecting at once": lambda: run(
            [sys.executable, "-c", STORM, bench.relay.url], bench.ann.token.encode()
        ),
    }
    for name, disturbance in disturbances.items():
        stall, duration = await meanwhile(bench, disturbance())
        yield f"a send's p99 during {name} ({duration / 1000:.1f} s)", stall, None, None, "ms"


async def rows():
    async with room() as bench:
        await fill(bench, 100_000)
        usual = await timings(bench, 100_000)
    async with room() as bench:
        await fill(bench, 1_000_000)
        for name, measured in (await timings(bench, 1_000_000)).items():
            yield f"{name}, in the large room", measured, usual[name], None, "ms"
        async for row in stalls(bench):
            yield row
        yield "relay memory after all that", memory_mb(bench.relay.process.pid), None, None, "MB"
