"""Attachments, in chunks small enough not to delay chat."""

from __future__ import annotations

from typing import Annotated

from msgspec import Meta

from relay.protocol.frames import Name, Number, Op
from relay.protocol.model import Attachment


class Upload(Op[None]):
    """Store one 128 KiB chunk, in order, of the file that you call `id`. Safe to repeat.

    The last chunk is checked against `file.sha256`. A file that no message takes is dropped
    after a day. `answer_to`, a delivery of yours, lets an overlong answer past the quota.
    """

    id: Name
    file: Attachment
    chunk: Number
    data: bytes
    answer_to: Number | None = None


class Discard(Op[None]):
    """Erase uploads of yours that no message has taken, as after a send that was refused."""

    ids: Annotated[list[Name], Meta(max_length=100)]


class Download(Op[bytes]):
    """One chunk of a message's attachment number `index`, both counted from 0."""

    channel: Name
    seq: Number
    index: Number
    chunk: Number
