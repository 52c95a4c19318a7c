"""Long replies go to a far client as zlib, each in a websocket message of its own.

Websocket's own extension would keep memory for each connection, work on the relay's one thread,
and let a client send what takes a thousand times its size to read.

A compressed size says something of the text to someone who watches the link and can also add words
to it. So no two replies are compressed together, each is padded at random, and events, which
others can cause at will, are never compressed. Nor are calls, which carry tokens.
"""

from __future__ import annotations

import os
import re
import zlib
from itertools import groupby

from relay import limits
from relay.errors import Refusal

HEADER, ZLIB = "Party-Accept-Encoding", "zlib"
_SHORTEST = 4 * limits.KIB
_LEVEL = 3
_STRUCTURED_REPLY = re.compile(rb'\{"id":\d+,"ok":[\[{]')  # a string is a piece of a file


def offer(endpoint: str) -> dict[str, str]:
    """Without TLS the relay is on this machine, where compressing would only take time."""
    return {HEADER: ZLIB} if endpoint.startswith("wss:") else {}


def would_pack(frames: bytes) -> bool:
    return len(frames) >= _SHORTEST and any(map(_is_long_reply, frames.split(b"\n")))


def pack(frames: bytes) -> list[bytes]:
    """The messages that carry these frames, in order."""
    messages: list[bytes] = []
    for is_long, run in groupby(frames.split(b"\n"), _is_long_reply):
        lines = list(run)
        messages += map(_compressed, lines) if is_long else [b"\n".join(lines)]
    return messages


def unpack(message: bytes) -> bytes:
    if not message.startswith(b"x"):  # as zlib does, and JSON cannot
        return message
    unpacker = zlib.decompressobj()
    try:
        frame = unpacker.decompress(message, limits.REPLY)
    except zlib.error:
        frame = b""
    if not unpacker.eof:
        raise Refusal(
            "incompatible",
            "The server's reply is damaged, or far too large. "
            "Check that the address is a party relay.",
        )
    return frame


def _is_long_reply(frame: bytes) -> bool:
    return len(frame) >= _SHORTEST and bool(_STRUCTURED_REPLY.match(frame))


def _compressed(frame: bytes) -> bytes:
    return zlib.compress(frame, _LEVEL) + bytes(os.urandom(1)[0])
