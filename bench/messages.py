"""Durable sends and broadcasts, against bare websockets."""

import asyncio
import contextlib
import statistics
import time

from websockets.asyncio.client import connect as dial

from bench.bare import settle_allocator
from bench.measure import BODY, bare_server, room, took
from relay.protocol.guards import SetGuard

SENDERS = 32
FOLLOWERS = 190


async def rate(actions, seconds=1):
    """How often a second the actions complete, each repeated as soon as it has."""
    began = time.perf_counter()

    async def repeat(action):
        done = 0
        while time.perf_counter() - began < seconds:
            await action()
            done += 1
        return done

    return sum(await asyncio.gather(*map(repeat, actions))) / (time.perf_counter() - began)


async def sockets(exits, url, count):
    opened = (dial(url, compression=None, proxy=None, close_timeout=0) for _ in range(count))
    return [await exits.enter_async_context(socket) for socket in opened]


async def echo(socket):
    await socket.send(BODY)
    await socket.recv()


async def colleagues(bench, count):
    people = [await bench.relay.human(f"p{bench.relay.port}-{n}") for n in range(count)]
    await asyncio.gather(*(person.close() for person in people))
    return [await bench.client(person.token) for person in people]


async def agents(bench, count):
    await bench.ann.call(SetGuard("general", 0))
    made = [await bench.relay.agent(bench.ann, f"agent-{n}") for n in range(count)]
    await asyncio.gather(*(agent.close() for agent in made))
    return [await bench.client(agent.token) for agent in made]


async def drain(feed):
    async for _ in feed:
        pass


async def send_rates(bench, url, members):
    clients = await members(bench, SENDERS)
    sends = [lambda client=client: client.send("general", BODY) for client in clients]
    rounds = []
    async with contextlib.AsyncExitStack() as exits:
        bare = await sockets(exits, f"{url}/echo", SENDERS)
        for _ in range(3):
            floor = await rate([lambda socket=socket: echo(socket) for socket in bare])
            alone = await rate(sends)
            feeds = [asyncio.create_task(drain(client.follow("general"))) for client in clients]
            rounds.append((floor, alone, await rate(sends)))
            for feed in feeds:
                feed.cancel()
    return [statistics.median(column) for column in zip(*rounds, strict=True)]


class Audience:
    """Times one message from its sending until the last of many feeds has it."""

    def __init__(self, feeds):
        self._size = len(feeds)
        self.tasks = [asyncio.create_task(self._listen(feed)) for feed in feeds]

    async def _listen(self, feed):
        async for _ in feed:
            self._left -= 1
            if not self._left:
                self._all.set()

    async def hears(self, sending):
        self._left, self._all = self._size, asyncio.Event()
        await sending
        await self._all.wait()


async def broadcast_times(bench, url):
    clients = await colleagues(bench, FOLLOWERS)
    since = (await clients[0].send("general", BODY)).seq
    async with contextlib.AsyncExitStack() as exits:
        bare = await sockets(exits, f"{url}/all", FOLLOWERS)
        ours = Audience([client.follow("general", since) for client in clients])
        floor, samples = Audience(bare), []
        for _ in range(100):
            through_relay = await took(ours.hears(clients[0].send("general", BODY)))
            samples.append((through_relay, await took(floor.hears(bare[0].send(BODY)))))
        for task in ours.tasks + floor.tasks:
            task.cancel()
    return [statistics.median(column) for column in zip(*samples, strict=True)]


async def rows():
    settle_allocator()
    async with bare_server() as url:
        for who, members in ("humans", colleagues), ("agents, guard off", agents):
            async with room() as bench:
                floor, alone, following = await send_rates(bench, url, members)
            yield f"durable 200-byte sends by {SENDERS} {who}", alone, floor, 0.3, "/s"
            yield "the same, every sender also following", following, floor, 0.12, "/s"
        async with room() as bench:
            times = await broadcast_times(bench, url)
        yield f"one message to {FOLLOWERS} followers, p50", *times, 2, "ms"
