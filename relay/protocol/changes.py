"""A turn's change to a repository: a patch that the relay keeps beside its request."""

from __future__ import annotations

from typing import Annotated

from msgspec import Meta, Struct

from relay import limits
from relay.protocol.frames import Name, Number, Op

FINGERPRINTS = 1000


class Captured(Struct):
    """What a runner says of a turn's change.

    `upload` is the `id` of the uploaded patch, or null if the relay had no room for it. Unless it
    is `sealed` under the owner key, those who asked may read it too. `fingerprints` stand for
    its paths, so that a file that two turns of one delivery change counts once. `overall` is
    what all turns of its delivery come to, if there were earlier ones.
    """

    files: Number
    added: Number
    removed: Number
    upload: Name | None = None
    sealed: bool = True
    fingerprints: Annotated[list[Number], Meta(max_length=FINGERPRINTS)] = []
    overall: tuple[Number, Number, Number] | None = None


class Caller(Struct, frozen=True):
    """The agent `to`, which handed on some of its request `seq`."""

    seq: int
    to: str


class StoredChange(Struct, kw_only=True):
    """One turn's change, for request `seq` to `to`. `yours`: that agent is the reader's own.

    `size` is null unless the reader may have it and the relay does. If the work was handed off,
    as by a front to its worker, `callers` lists by whom, nearest first.
    """

    id: int
    channel: str
    seq: int
    to: str
    delivery: int
    fence: int
    sealed: bool
    owner: str = ""  # of that agent
    yours: bool = False
    readable: bool = False
    size: int | None = None
    sha256: str = ""
    state: str = ""  # its delivery's
    callers: list[Caller] = []
    joined_late: bool = False  # its thread began before what the reader may see

    @property
    def entries(self) -> list[tuple[int, str]]:
        """Each request, and whose answer to it this is a part of."""
        return [(self.seq, self.to), *((one.seq, one.to) for one in self.callers)]


class ListChanges(Op[list[StoredChange]]):
    """The changes of a request or its answer, or of its whole thread, oldest first.

    If one is `required` and there is none, the refusal says why.
    """

    channel: Name
    seq: Number
    to: Name | None = None
    thread: bool = False
    required: bool = False


class DownloadChange(Op[bytes]):
    """One 128 KiB chunk of a stored change, counted from 0, or a piece of it."""

    channel: Name
    id: Number
    chunk: Number
    offset: Number = 0
    length: Number = limits.CHUNK
