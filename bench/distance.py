"""A relay that is far away: TLS, behind a loopback proxy that delays and slows all that passes."""

import asyncio
import contextlib
import math
import tempfile
import time
from collections import deque
from functools import partial
from pathlib import Path

from bench.measure import Bench, took
from relay.server.process import tls
from tests.support import RelayProcess

ROUND_TRIP = 150  # milliseconds
_PACKET = 1500


class Lane:
    """One direction of the link. All connections share it, and its queue never overflows."""

    def __init__(self, link):
        self._link = link
        self._free_at = 0
        self._under_way = deque()

    def carry(self, size, deliver):
        link = self._link
        link.carried += size
        self._free_at = max(self._free_at, time.monotonic()) + size * 8 / link.bits_a_second
        self._under_way.append((self._free_at + link.round_trip / 2000, deliver))
        if len(self._under_way) == 1:
            self._deliver()

    def _deliver(self):
        while self._under_way and self._under_way[0][0] <= time.monotonic():
            self._under_way.popleft()[1]()
        if self._under_way:
            asyncio.get_running_loop().call_at(self._under_way[0][0], self._deliver)


class Link:
    """It is near until told otherwise. It has no losses, and none of TCP's slow start."""

    def __init__(self, relay_port):
        self._relay_port = relay_port
        self._up, self._down = Lane(self), Lane(self)
        self.round_trip, self.bits_a_second = 0, math.inf
        self.carried = 0  # bytes, in both directions
        self._flowing = asyncio.Event()
        self._flowing.set()

    @contextlib.contextmanager
    def far(self, bits_a_second=math.inf):
        self.round_trip, self.bits_a_second = ROUND_TRIP, bits_a_second
        try:
            yield
        finally:
            self.round_trip, self.bits_a_second = 0, math.inf

    @contextlib.contextmanager
    def stalled(self):
        """Nothing passes, and nothing is lost."""
        self._flowing.clear()
        try:
            yield
        finally:
            self._flowing.set()

    async def times(self, action, prepare=None):
        """Milliseconds near, and the round trips that being far adds to them."""

        async def once(place):
            arguments = [await prepare()] if prepare else []
            with place:
                return await took(action(*arguments))

        near = min([await once(contextlib.nullcontext()) for _ in range(2)])
        return near, (await once(self.far()) - near) / ROUND_TRIP

    async def attend(self, from_client, to_client):
        with contextlib.suppress(OSError, asyncio.CancelledError), contextlib.closing(to_client):
            await asyncio.sleep(self.round_trip / 1000)  # TCP's handshake
            from_relay, to_relay = await asyncio.open_connection("127.0.0.1", self._relay_port)
            await asyncio.gather(
                self._pass_on(from_client, self._up, to_relay),
                self._pass_on(from_relay, self._down, to_client),
            )

    async def _pass_on(self, reader, lane, writer):
        with contextlib.suppress(OSError):
            while data := await reader.read(2**20):
                await self._flowing.wait()
                size = _PACKET if self.bits_a_second < math.inf else len(data)
                for start in range(0, len(data), size):
                    packet = data[start : start + size]
                    lane.carry(len(packet), partial(_write, writer, packet))
        ended = asyncio.Event()
        lane.carry(0, ended.set)
        await ended.wait()
        writer.close()


def _write(writer, packet):
    if not writer.is_closing():
        writer.write(packet)


class FarRelay(RelayProcess):
    """`url` leads through `link`, and `near_url` goes round it."""

    def __init__(self, data):
        self._certificate = data.with_suffix(".pem")
        tls.make_certificate(self._certificate)
        super().__init__(data, "--cert", self._certificate, "--key", self._certificate)

    async def start(self):
        await super().start()
        self.link = Link(self.port)
        self._proxy = await asyncio.start_server(self.link.attend, "127.0.0.1", 0, limit=2**20)
        pin = f"/pin/{tls.Certificate(self._certificate).pin}"
        printed, self.near_url = self.url, self.url + pin
        self.url = f"wss://127.0.0.1:{self._proxy.sockets[0].getsockname()[1]}{pin}"
        self.invite = self.invite.replace(printed, self.url)

    async def __aexit__(self, *exc):
        await super().__aexit__(*exc)
        self._proxy.close()


@contextlib.asynccontextmanager
async def far_room():
    async with contextlib.AsyncExitStack() as exits:
        folder = Path(exits.enter_context(tempfile.TemporaryDirectory(prefix="party-bench-")))
        relay = await exits.enter_async_context(FarRelay(folder / "relay"))
        yield Bench(folder, relay, await relay.human("ann"), exits)
