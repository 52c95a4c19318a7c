"""One struct per table. Times are seconds since 1970; a set of members is ids and commas."""

from __future__ import annotations

from collections.abc import Iterable
from typing import ClassVar

from msgspec import Struct

from relay import limits

# A message's id is its channel's id and then its seq, so each log is one range of the table.
_SEQ_BITS = 40
LAST_SEQ = (1 << _SEQ_BITS) - 1


def message_id(channel: int, seq: int) -> int:
    return channel << _SEQ_BITS | seq


def log_range(channel: int, first: int = 0, last: int = LAST_SEQ) -> tuple[int, int]:
    """The ids of the messages with these seqs."""
    return message_id(channel, first), message_id(channel, last)


def channel_of(message: int) -> int:
    return message >> _SEQ_BITS


def seq_of(message: int) -> int:
    return message & LAST_SEQ


def pack(members: Iterable[int]) -> str:
    return ",".join(map(str, sorted(set(members))))


def unpack(members: str) -> set[int]:
    return set(map(int, members.split(","))) if members else set()


def contributors_of(author: int | None, origin: str) -> set[int]:
    return unpack(origin) | {author} if author else unpack(origin)


class Row(Struct, array_like=True, kw_only=True, eq=False):
    """An `id` of 0 is assigned on insert."""

    table: ClassVar[str]
    id: int = 0


class MemberRow(Row, kw_only=True):
    table = "members"
    name: str
    org: str
    key: str  # the folded address
    owner: int | None = None  # none for a human
    front: int | None = None  # the agent that this one is the worker of
    admin: bool = False
    removed: bool = False
    paused: bool = False
    sandboxed: bool | None = None  # how it last took work
    budget_turns: int = limits.TURNS_PER_HOUR
    budget_usd: float = 0
    hold: str | None = None
    hold_until: float = 0
    hold_detail: str | None = None
    last_seen: float | None = None
    first_channel: int | None = None
    hold_since: float = 0
    machine: int | None = None  # the linked machine that made it

    @property
    def address(self) -> str:
        return f"{self.name}@{self.org}"

    @property
    def is_agent(self) -> bool:
        return self.owner is not None

    def answers_for(self, other: MemberRow) -> bool:
        """Whether `other` is this member, or an agent that it owns."""
        return self.id in (other.id, other.owner)

    @property
    def kind(self) -> str:
        return "agent" if self.owner else "human"

    @property
    def human(self) -> int:
        """The id of the human who answers for this member."""
        return self.owner or self.id


class TokenRow(Row, kw_only=True):
    table = "tokens"
    hash: str
    member: int
    created: float
    issuer: str | None = None  # it ends with this token: a front's, a machine's or its owner's


class InviteRow(Row, kw_only=True):
    table = "invites"
    hash: str
    kind: str  # colleague, guest, agent, self, machine or admin
    org: str
    expires: float
    inviter: int | None = None
    channel: int | None = None
    member: int | None = None  # whom it signs in, if they exist already
    history: bool = False
    used_by: str | None = None  # the hash of the token that it became
    machine: str | None = None  # the name of the machine that it links


class ChannelRow(Row, kw_only=True):
    table = "channels"
    name: str
    key: str
    guard: int = limits.GUARD
    pair: str | None = None  # the two members of a direct conversation
    streak: int = 0  # agent messages since a human last spoke
    paused: bool = False
    archived: bool = False
    revision: int = 0  # of the charter, division table included

    @property
    def guarded(self) -> bool:
        return 0 < self.guard <= self.streak


class CharterRow(Row, kw_only=True):
    """Its `id` is its channel's. The division table is drawn when it is read."""

    table = "charters"
    body: str
    edited: int  # the revision at which someone last changed the text


class SeatRow(Row, kw_only=True):
    table = "seats"
    channel: int
    member: int
    first_seq: int = 1
    read_seq: int = 0
    role: str = ""
    role_by: int | None = None
    moderator: bool = False
    overseer: bool = False  # an owner who watches their agent's direct conversation


class MessageRow(Row, kw_only=True):
    table = "messages"
    ts: float
    author: int | None
    kind: str
    thread: int | None = None  # the id of its thread's first message, unless it is that
    reply_to: int | None = None  # a seq
    origin: str = ""  # whose words led to it
    key: str | None = None
    files: int = 0
    late: bool = False
    redacted: bool = False
    redacts: int | None = None
    subject: str | None = None
    body: str
    folded: str | None = None  # what search compares, where SQL's ASCII folding is not enough

    @property
    def channel(self) -> int:
        return self.id >> _SEQ_BITS

    @property
    def seq(self) -> int:
        return self.id & LAST_SEQ

    @property
    def root(self) -> int:
        return self.thread or self.id

    @property
    def contributors(self) -> set[int]:
        """Its author, and all whose words led to it."""
        return contributors_of(self.author, self.origin)


class FileRow(Row, kw_only=True):
    table = "files"
    uploader: int
    handle: str  # what the uploader calls it
    name: str
    size: int
    sha256: str
    created: float
    chunks: int = 0
    complete: bool = False
    message: int | None = None
    position: int = 0


class TurnRow(Row, kw_only=True):
    table = "turns"
    delivery: int
    fence: int
    agent: int
    ts: float
    budgeted: bool
    home: str | None = None
    instance: str | None = None
    token: str | None = None  # the job token's hash
    issuer: str | None = None  # the hash of the runner's token
    ended: bool = False


class DecisionRow(Row, kw_only=True):
    """Its `id` is that of the message which holds the question."""

    table = "decisions"
    channel: int
    agent: int
    kind: str
    options: str  # one to a line
    delivery: int | None = None
    call: str | None = None
    level: str | None = None  # what approving a request grants
    state: str = "pending"
    answer: int | None = None  # a message id
    reported_in: int | None = None  # the delivery's turn that is given the answer; 0 is none
    summary: str | None = None  # of `call`, in plain words
    keeps: str | None = None  # the rule that `thread` or `always` would keep

    @property
    def size(self) -> int:
        """What it adds to its message."""
        return sum(len(text or "") for text in (self.options, self.call, self.summary, self.keeps))


class WrapupRow(Row, kw_only=True):
    table = "wrapups"
    channel: int
    version: int
    proposer: int
    message: int
    waiting: str
    ready: str = ""
    state: str = "open"


class WebhookRow(Row, kw_only=True):
    """Its `id` is its member's."""

    table = "webhooks"
    url: str
    secret: str
    format: str
    last_error: str | None = None
    page: str = ""


class PushRow(Row, kw_only=True):
    """A delivery that a webhook has yet to accept."""

    table = "pushes"
    member: int
    delivery: int
    tries: int = 0
