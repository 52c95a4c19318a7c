"""A link so slow that one frame outlasts the pings and the lease."""

import asyncio
import gc
from contextlib import suppress

import pytest

from relay.client import connect
from relay.errors import Refusal
from relay.protocol.chat import History, Send
from relay.transport import links
from relay.transport.blocking import BlockingClient
from tests.serve.machines import Machine, ask

BYTES_PER_SECOND = 60_000
LARGE = "x" * 250_000
# The link runs in this process, so any pause of it that is as long as a ping's time ends the link.
PING_SECONDS = 1
short_lease = pytest.mark.parametrize("relay", [("--lease", "3")], indirect=True, ids=["3 s"])


class SlowLink:
    """A loopback proxy. What it has yet to pass on waits in buffers, as on a real link."""

    def __init__(self, relay_port):
        self.relay_port = relay_port
        self.connections = 0
        self.dead = False

    async def carry(self, reader, writer):
        self.connections += 1
        relay_reader, relay_writer = await asyncio.open_connection("127.0.0.1", self.relay_port)
        await asyncio.gather(self._drip(reader, relay_writer), self._drip(relay_reader, writer))

    async def _drip(self, reader, writer):
        with suppress(ConnectionError):
            while data := await reader.read(4096):
                if not self.dead:
                    writer.write(data)
                await asyncio.sleep(len(data) / BYTES_PER_SECOND)
        writer.close()


@pytest.fixture
async def link(relay):
    link = SlowLink(relay.port)
    server = await asyncio.start_server(link.carry, "127.0.0.1", 0)
    link.url = f"ws://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    gc.disable()  # going through what earlier tests left would pause the link
    yield link
    gc.enable()
    server.close()


@pytest.fixture
def quick_pings(monkeypatch):
    monkeypatch.setattr("relay.transport.blocking.PATIENCE", 0)
    usual = links.Address.dial_options
    quick = {"ping_interval": PING_SECONDS, "ping_timeout": PING_SECONDS}
    monkeypatch.setattr(links.Address, "dial_options", lambda address: usual(address) | quick)


@short_lease
async def test_a_job_and_its_answer_may_each_outlast_the_lease(team, link, tmp_path):
    machine = await Machine(tmp_path / "far").sign_in(link.url, team.bob.token)
    try:
        served = await machine.serve("--runner", "command", "--", "cat")
        answer = await ask(team.ann, LARGE)
    finally:
        await machine.close()
    assert (answer.answer, answer.attempts) == (LARGE, 1)
    assert "cut off" not in served.log


@short_lease
async def test_both_clients_send_and_read_large_frames(ann, link, quick_pings):
    body = LARGE[:180_000]

    def blocking():
        with BlockingClient(link.url, ann.token) as client:
            return client.call(Send("general", body))

    async with connect(link.url, ann.token) as client:
        sent = await asyncio.gather(client.send("general", body), asyncio.to_thread(blocking))
    assert [message.body for message in sent] == [body, body]
    assert link.connections == 2


async def test_both_clients_notice_a_dead_link(ann, link, quick_pings):
    lost = asyncio.Event()
    async with connect(link.url, ann.token) as client:
        client.on_disconnect = lambda cause: lost.set()
        with BlockingClient(link.url, ann.token) as blocking:
            await asyncio.to_thread(blocking.call, History("general"))
            link.dead = True
            with pytest.raises(Refusal) as refused:
                await asyncio.to_thread(blocking.call, History("general"))
        assert refused.value.code == "unreachable"
        await lost.wait()
