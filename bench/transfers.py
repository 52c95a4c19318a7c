"""Files to and from a far relay, and what they do to chat meanwhile."""

import asyncio
import random
import statistics

from bench.distance import ROUND_TRIP, far_room
from bench.measure import BODY, took
from relay import limits
from relay.actions import changes, sending
from relay.protocol.changes import Captured, ListChanges
from relay.protocol.chat import Send
from relay.protocol.events import Job
from relay.protocol.serving import Begin, Finish, Serve
from relay.protocol.session import new_secret
from relay.transport import transfer
from relay.transport.blocking import BlockingClient

LARGE = 10 * limits.MIB
SLOW_LINK = 1e6  # bits a second
ON_SLOW_LINK = 400 * limits.KIB


def sent_with(data):
    return sending.send(Send("general", "here"), [sending.File("file", lambda: data)])


def fetched(message):
    return transfer.download("general", message.seq, 0, message.attachments[0])


async def change_rows(bench, data):
    bot = await bench.relay.agent(bench.ann, "bot")
    await bot.call(Serve("home", "instance", "host", sandboxed=True))
    request = await bench.ann.send("general", "@bot go")
    job = await bot.next_event(Job)
    await bot.call(Begin(job.delivery, job.fence, new_secret(), job.level))
    upload = await bot.run(transfer.upload("change", changes.pack(data)))
    await bot.call(
        Finish(job.delivery, job.fence, "done", "ok", change=Captured(1, 1, 0, upload, False))
    )
    (stored,) = await bench.ann.call(ListChanges("general", request.seq))
    with bench.relay.link.far():
        trips = await took(bench.ann.run(changes.download(None, stored))) / ROUND_TRIP
    yield "a change of 10 MiB down", trips, None, 10, "round trips"


async def with_chat(moving, talkers):
    """How long it took, and each talker's median and slowest send meanwhile, in round trips."""
    task = asyncio.create_task(took(moving))

    async def talk(client):
        samples = []
        while not task.done():
            samples.append(await took(client.send("general", BODY)) / ROUND_TRIP)
        return statistics.median(samples), max(samples)

    delays = await asyncio.gather(*map(talk, talkers))
    return await task, delays


async def rows():
    async with far_room() as bench:
        link, client, other = bench.relay.link, await bench.client(), await bench.client()
        data = random.randbytes(LARGE)
        large = await client.run(sent_with(data))
        with BlockingClient(bench.relay.url, bench.ann.token) as blocking:
            await asyncio.to_thread(lambda: blocking.welcome)
            runners = {
                "asyncio": client.run,
                "blocking": lambda action: asyncio.to_thread(blocking.run, action),
            }
            ways = {"up": lambda: sent_with(data), "down": lambda: fetched(large)}
            for name, run in runners.items():
                for way, action in ways.items():
                    with link.far():
                        trips = await took(run(action())) / ROUND_TRIP
                    yield f"10 MiB {way}, {name} client", trips, None, 10, "round trips"

        async for row in change_rows(bench, data):
            yield row

        few = data[:ON_SLOW_LINK]
        small = await client.run(sent_with(few))
        for speed, label, content, message in (
            (float("inf"), "10 MiB", data, large),
            (SLOW_LINK, "400 KiB at 1 Mbit/s", few, small),
        ):
            for way, action in ("up", sent_with(content)), ("down", fetched(message)):
                with link.far(speed):
                    whole, delays = await with_chat(client.run(action), [client, other])
                if speed == SLOW_LINK:
                    yield f"{label} {way}", whole, len(content) * 8000 / speed, None, "ms"
                for who, (median, most) in zip(("the same", "another"), delays, strict=True):
                    name = f"a send on {who} connection during {label} {way}"
                    yield f"{name}, p50 (slowest {most:.1f})", median, None, 2, "round trips"
