"""Long replies are compressed for a client that asks, and nothing else is."""

import asyncio
import zlib

import pytest
from websockets.asyncio.client import connect as dial

from relay import limits
from relay.errors import Refusal
from relay.protocol import VERSION
from relay.protocol.chat import Follow, History, Send, Who
from relay.protocol.frames import decode_frames, encode_call
from relay.protocol.session import Hello
from relay.transport import compression
from relay.transport.blocking import BlockingClient
from tests.relay.test_tls import PublicRelay

LONG = "the same words again " * 1000


def test_only_long_replies_are_packed_and_each_alone():
    text = LONG.encode()
    short, event = b'{"id":1,"ok":[]}', b'{"event":{"body":"%b"}}' % text
    piece, long = b'{"id":2,"ok":"%b"}' % text, b'{"id":3,"ok":["%b"]}' % text
    plain = b"\n".join([short, event, piece])
    assert not compression.would_pack(plain)
    frames = b"\n".join([plain, long, long, short])
    assert compression.would_pack(frames)
    first, *packed, last = compression.pack(frames)
    assert (first, last) == (plain, short)
    assert [compression.unpack(one) for one in packed] == [long, long]
    assert max(map(len, packed)) < 1000


@pytest.mark.parametrize(
    "message", [b"xyz", zlib.compress(b"{}" * 50)[:-3], zlib.compress(b" " * 1001)], ids=len
)
def test_a_damaged_or_endless_message_is_refused(monkeypatch, message):
    monkeypatch.setattr(limits, "REPLY", 1000)
    with pytest.raises(Refusal, match="damaged, or far too large"):
        compression.unpack(message)


@pytest.mark.parametrize("asks", [True, False])
async def test_frames_keep_their_order_around_a_compressed_reply(relay, asks):
    ann = await relay.human("ann")
    await ann.send("general", LONG)
    calls = [Follow("general"), *[History("general"), Who("general"), Send("general", LONG)] * 5]
    headers = compression.offer("wss://far") if asks else {}
    replies, posts, packed = [], 0, 0
    async with dial(relay.url, additional_headers=headers, proxy=None) as socket:
        await socket.send(encode_call(0, Hello(ann.token.split()[0], VERSION), None))
        await socket.recv()  # only now may calls be long
        for number, op in enumerate(calls):
            await socket.send(encode_call(number, op, f"key{number}"))
        while len(replies) < len(calls) or posts < 5:
            message = await socket.recv(decode=False)
            packed += not message.startswith(b"{")
            for frame in decode_frames(compression.unpack(message)):
                assert not frame.error
                replies += [] if frame.id is None else [frame.id]
                posts += b'"posted"' in bytes(frame.event)
    assert replies == list(range(len(calls)))
    assert packed == 10 * asks


async def test_both_clients_read_long_replies_over_tls(tmp_path):
    async with PublicRelay(tmp_path / "data") as relay:
        ann = await relay.human("ann")
        await ann.send("general", LONG)

        def read():
            with BlockingClient(relay.url, ann.token) as client:
                return client.call(History("general"))

        for page in await ann.call(History("general")), await asyncio.to_thread(read):
            assert page.messages[-1].body.strip() == LONG.strip()
    assert not compression.offer("ws://127.0.0.1:7447")
