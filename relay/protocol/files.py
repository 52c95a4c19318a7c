"""Attachments, in chunks small enough not to delay chat."""

from __future__ import annotations

from typing import Annotated

from msgspec import Meta

from relay import limits
from relay.protocol.frames import Name, Number, Op
from relay.protocol.model import Attachment


class Upload(Op[None]):
    """Store one 128 KiB chunk, in order, of the file that you call `id`. Safe to repeat.

    On a slow link, send a chunk in pieces, each with its `offset` in that chunk. The last is
    checked against `file.sha256`. A file that no message takes is dropped after a day.
    `answer_to`, a delivery of yours, lets an overlong answer past the quota.
    """

    id: Name
    file: Attachment
    chunk: Number
    data: bytes
    answer_to: Number | None = None
    offset: Number = 0


class Discard(Op[None]):
    """Erase uploads of yours that no message has taken, as after a send that was refused."""

    ids: Annotated[list[Name], Meta(max_length=100)]


class Download(Op[bytes]):
    """One chunk of a message's attachment number `index`, both counted from 0.

    With `offset` and `length`, only that piece of it.
    """

    channel: Name
    seq: Number
    index: Number
    chunk: Number
    offset: Number = 0
    length: Number = limits.CHUNK
