"""One struct per table. Times are seconds since 1970; a set of members is ids and commas."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, ClassVar

from msgspec import Struct

from relay import limits

# A message's id is its channel's id and then its seq, so each log is one range of the table.
_SEQ_BITS = 40
LAST_SEQ = (1 << _SEQ_BITS) - 1

# Who asked decides which holds apply, so each channel's queue has three lanes.
LANES = BY_OWNER, BY_HUMAN, BY_AGENT = range(3)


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
    issuer: str | None = None  # the hash of the front's token that made a worker's


class InviteRow(Row, kw_only=True):
    table = "invites"
    hash: str
    kind: str  # colleague, guest, agent, self or admin
    org: str
    expires: float
    inviter: int | None = None
    channel: int | None = None
    member: int | None = None  # whom it signs in, if they exist already
    history: bool = False
    used_by: str | None = None  # the hash of the token that it became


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
    restored_seq: int = 0  # the end of the log in the backup that it was last restored from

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
        return channel_of(self.id)

    @property
    def seq(self) -> int:
        return seq_of(self.id)

    @property
    def root(self) -> int:
        return self.thread or self.id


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


class DeliveryRow(Row, kw_only=True):
    """Work if its `kind` is "work". Any other kind is mail, which is only to be read."""

    table = "deliveries"
    message: int
    channel: int
    thread: int
    recipient: int
    asker: int | None
    kind: str
    since: float
    state: str = "queued"
    open: bool = True
    reason: str | None = None
    detail: str | None = None
    answer: int | None = None  # a message id
    announced: bool = True  # false for mail that the recipient's next wait should get

    lane: int = BY_OWNER
    digest: bytes | None = None  # equal for duplicates
    origin: str = ""
    heard: str = ""  # who else reached the live session that holds it
    level: str | None = None
    tier: str | None = None  # the level under the runner's own ceiling

    parent: int | None = None
    depth: int = 0
    rounds: int = 0
    told: int | None = None  # the parent's turn that is given this one's result
    turn: int = 1

    attempts: int = 0
    in_attempt: bool = False  # a resumed or continued turn is not a new attempt
    retries: int = 0
    not_before: float = 0
    held_since: float | None = None  # as its parent has seen it
    continued: bool = False
    interrupted: bool = False  # this turn has been cut off once
    restored: bool = False  # from a backup, and not begun since
    fence: int = 0
    via: str | None = None
    home: str | None = None

    turns: int = 0
    seconds: float | None = None
    tokens: int | None = None
    cost_usd: float | None = None

    contract: bool = False
    due: float | None = None
    overdue: bool = False
    accepted: bool = False
    blocker: bool = False
    verdict: str | None = None

    @classmethod
    def of(cls, message: MessageRow, recipient: int, **fields: Any) -> DeliveryRow:
        return cls(
            message=message.id,
            channel=message.channel,
            thread=message.root,
            recipient=recipient,
            asker=message.author,
            **fields,
        )

    @property
    def seq(self) -> int:
        return seq_of(self.message)

    @property
    def is_work(self) -> bool:
        return self.kind == "work"

    @property
    def is_owed(self) -> bool:
        """Whether reading it is not enough."""
        return self.is_work or self.contract

    @property
    def voices(self) -> set[int]:
        """Everyone whose words may have shaped what its turn says."""
        return unpack(self.origin) | unpack(self.heard) | {self.recipient}

    @property
    def shaped_result(self) -> set[int]:
        """Whoever claimed it may have worded its failure. Until then only the relay has spoken."""
        return self.voices if self.answer or self.fence else set()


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
    told: int | None = None  # the delivery's turn that is given the answer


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


class PushRow(Row, kw_only=True):
    """A delivery that a webhook has yet to accept."""

    table = "pushes"
    member: int
    delivery: int
    tries: int = 0
