"""Files in pieces, several under way at once; and signing in with the handshake."""

import asyncio
import hashlib
import heapq
import random
from types import SimpleNamespace

import pytest
from websockets.asyncio.client import connect as dial

from relay import limits
from relay.actions import Ahead, sending
from relay.client import connect
from relay.protocol import VERSION
from relay.protocol.chat import Send, Who
from relay.protocol.files import Download, Upload
from relay.protocol.frames import decode_frames, encode_call
from relay.protocol.model import Attachment
from relay.protocol.session import Hello
from relay.transport import early_hello, pacing, transfer
from relay.transport.blocking import BlockingClient
from tests.chaos.proxy import Proxy

ROUND_TRIP = 0.15


def over_a_link(monkeypatch, size, bytes_a_second):
    """On a clock of its own: the seconds that it takes, and how long each piece queued."""
    now = free_at = 0
    answered, queued = [], []
    monkeypatch.setattr(pacing, "time", SimpleNamespace(monotonic=lambda: now))
    action, reply = pacing.in_pieces(size, lambda *place: Download("", 1, 0, *place)), None
    with pytest.raises(StopIteration):
        while request := action.send(reply):
            if not isinstance(request, Ahead):
                now = max(now, heapq.heappop(answered))
            elif reply := len(answered) < limits.CALLS_AHEAD:
                free_at = max(free_at, now) + request.op.length / bytes_a_second
                queued.append(free_at - now)
                heapq.heappush(answered, free_at + ROUND_TRIP)
    return now, queued


def test_a_fast_link_takes_few_round_trips(monkeypatch):
    assert over_a_link(monkeypatch, 10 * limits.MIB, 1e8)[0] < 8 * ROUND_TRIP


@pytest.mark.parametrize("bytes_a_second", [1e5, 1e6, 5e6])
def test_a_slower_link_is_kept_full_with_a_short_queue(monkeypatch, bytes_a_second):
    seconds, queued = over_a_link(monkeypatch, 20 * limits.MIB, bytes_a_second)
    assert seconds < 20 * limits.MIB / bytes_a_second * 1.1 + 8 * ROUND_TRIP
    assert sorted(queued)[len(queued) // 2] < ROUND_TRIP
    assert max(queued) < 4 * ROUND_TRIP


def test_pieces_may_repeat_and_overlap_but_leave_no_gap(world):
    file = Attachment("a", 6, hashlib.sha256(b"abcdef").hexdigest())

    def piece(offset, data):
        return Upload("a", file, 0, data, offset=offset)

    assert world.ann.refusal(piece(2, b"cd")).code == "file_not_found"
    for offset, data in (0, b"ab"), (0, b"a"), (1, b"bcd"):
        world.ann.call(piece(offset, data))
    assert world.ann.refusal(piece(5, b"f")).code == "file_not_found"
    assert world.ann.refusal(piece(4, b"efg")).code == "bad_request"
    assert world.ann.refusal(Send("", "", files=["a"])).code == "file_not_found"
    world.ann.call(piece(4, b"ef"))
    assert world.ann.call(Download("", world.ann.send("", files=["a"]).seq, 0, 0, 1, 4)) == b"bcde"


@pytest.mark.parametrize("blocking", [False, True])
async def test_a_file_is_whole_though_its_link_is_cut_with_pieces_under_way(relay, blocking):
    ann, proxy = await relay.human("ann"), await Proxy(relay.port).start()
    data, loop = random.Random(1).randbytes(12 * limits.CHUNK + 5), asyncio.get_running_loop()
    cut_after = []

    def progress(done, size):
        if cut_after and done > cut_after[-1] * size:
            cut_after.pop()
            loop.call_soon_threadsafe(proxy.cut)

    async with connect(proxy.url, ann.token) as client:
        with BlockingClient(proxy.url, ann.token) as other:

            def run(action):
                cut_after[:] = 0.5, 0.01
                return asyncio.to_thread(other.run, action) if blocking else client.run(action)

            files = [sending.File("a", lambda: data, progress)]
            sent = await run(sending.send(Send("general", ""), files))
            assert (
                await run(transfer.download("", sent.seq, 0, *sent.attachments, progress)) == data
            )
    proxy.close()


@pytest.mark.parametrize("known", [True, False])
async def test_a_hello_in_the_handshake_is_answered_once(relay, known):
    token = (await relay.human("ann")).token.split()[0] if known else "pty_" + "x" * 32
    hello = encode_call(0, Hello(token, VERSION), None)
    headers = early_hello.headers(relay.url, hello)
    async with dial(relay.url, additional_headers=headers, proxy=None) as socket:
        if known:
            assert decode_frames(await socket.recv(decode=False))[0].ok
        await socket.send(hello)
        if known:
            await socket.send(encode_call(1, Who(""), None))
        (frame,) = decode_frames(await socket.recv(decode=False))
    assert frame.id == 1 if known else frame.error.code == "not_signed_in"
