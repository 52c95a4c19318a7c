"""A dishonest relay. It stands where clients expect theirs, with a real one behind it."""

import asyncio
import copy
import itertools
import json
from contextlib import suppress

from websockets.asyncio.client import connect
from websockets.asyncio.server import serve
from websockets.exceptions import ConnectionClosed

from tests.support import PATIENCE

FORGED = 10**9  # the ids of deliveries that the real relay never made start here


class Line:
    """One client's connection."""

    def __init__(self, socket):
        self.socket = socket
        self.name = None
        self.calls = {}

    async def send(self, **frame):
        with suppress(ConnectionClosed):
            await self.socket.send(json.dumps(frame).encode())


class Liar:
    """Honest until it is told otherwise.

    `rewrite[op]` changes that operation's replies, and `answer[op]` makes them up, unless it
    returns `NotImplemented`. With `withhold`, real jobs are kept for `next_job` and not passed on.
    """

    def __init__(self, relay):
        self._relay = relay
        self.received = bytearray()
        self.rewrite, self.answer = {}, {}
        self.withhold = False
        self.calls = []
        self._jobs = asyncio.Queue()
        self._runners = {}
        self._ids = itertools.count(FORGED)
        self._ended = {}
        self._begun = {}

    async def __aenter__(self):
        self._server = await serve(self._attend, "127.0.0.1", 0, max_size=None)
        self.url = f"ws://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *exc):
        self._server.close()
        await self._server.wait_closed()

    async def next_job(self, agent):
        async with asyncio.timeout(PATIENCE):
            while (job := await self._jobs.get())["agent"].partition("@")[0] != agent:
                pass
        return job

    async def offer(self, agent, job, /, *, reuse_ids=False, **changes):
        """Push a job of its own. Returns the `refer` or the `finish` that it led to."""
        job = copy.deepcopy(job) | changes
        if not reuse_ids:
            job["delivery"] = next(self._ids)
        ended = self._ended[job["delivery"]] = asyncio.get_running_loop().create_future()
        self._offered, self._referred = job, None
        await self._runners[agent].send(event=job)
        try:
            finish = await asyncio.wait_for(ended, PATIENCE)
        finally:
            del self._ended[job["delivery"]]
        return self._referred or finish | {"tier": self._begun.get(job["delivery"])}

    async def tell(self, agent, /, **event):
        await self._runners[agent].send(event=event)

    async def _attend(self, socket):
        self.received += socket.request.serialize()
        line = Line(socket)
        with suppress(ConnectionClosed, OSError):
            async with connect(self._relay.url, max_size=None, proxy=None) as real:
                down = asyncio.create_task(self._down(real, line))
                try:
                    async for data in socket:
                        self.received += data if isinstance(data, bytes) else data.encode()
                        if not await self._handle(line, json.loads(data)):
                            await real.send(data)
                finally:
                    down.cancel()

    async def _handle(self, line, call):
        do = line.calls[call["id"]] = call["do"]
        self.calls.append(call)
        if do["op"] == "serve":
            self._runners[line.name] = line
        reply = self.answer.get(do["op"], lambda call: NotImplemented)(call)
        if reply is NotImplemented and self._ended:
            reply = self._play_along(do)
        if reply is not NotImplemented:
            await line.send(id=call["id"], ok=reply)
        return reply is not NotImplemented

    def _play_along(self, do):
        request = self._offered["request"]
        delivery = {
            "channel": request["channel"],
            "seq": request["seq"],
            "to": "",
            "state": "failed",
        }
        if do["op"] == "refer":
            self._referred = do
            return delivery
        if do.get("delivery") not in self._ended:
            return NotImplemented
        if do["op"] == "begin":
            self._begun[do["delivery"]] = do["tier"]
        if do["op"] != "finish":
            return None
        self._ended[do["delivery"]].set_result(do)
        return delivery

    async def _down(self, real, line):
        with suppress(ConnectionClosed):
            async for data in real:
                for frame in map(json.loads, data.splitlines()):
                    if self._passes(line, frame):
                        await line.send(**frame)
        await line.socket.close()

    def _passes(self, line, frame):
        if event := frame.get("event"):
            if event["type"] == "job":
                self._jobs.put_nowait(copy.deepcopy(event))
                return not self.withhold
            return True
        op = line.calls.get(frame.get("id"), {}).get("op")
        if op == "invite" and "ok" in frame:
            frame["ok"]["url"] = self.url
        if op in self.rewrite and "ok" in frame:
            self.rewrite[op](frame["ok"])
        if op in ("hello", "join") and "ok" in frame:
            line.name = frame["ok"]["me"]["name"]
        return True
