"""The objects that cross the wire. Members are `name@org`; times are RFC 3339.

States, reasons and kinds are plain strings, so that a newer relay may add one.
"""

# No `from __future__ import annotations`: msgspec would compile each one as a command starts.
from msgspec import Struct, field

OPEN_STATES = frozenset(
    {"queued", "claimed", "running", "waiting_owner", "waiting_agents", "uncertain"}
)
# From least trusted to most. The last three are the sandbox tiers.
LEVELS = ("blocked", "ask", "read-only", "workspace-write", "full")
TIERS = LEVELS[2:]


class Attachment(Struct):
    """A file on a message."""

    name: str
    size: int
    sha256: str


class Contract(Struct):
    """`verdict` is accepted, revise or blocked, once the sender has closed it."""

    due: str | None = None
    accepted: bool = False
    blocker: bool = False
    verdict: str | None = None


class Counts(Struct):
    """The size of a change to a repository: files, and lines."""

    files: int
    added: int
    removed: int


class Delivery(Struct, kw_only=True):
    """One recipient's part of a request.

    `state` is queued, claimed, running, waiting_owner, waiting_agents, uncertain, replied,
    acknowledged, failed or cancelled. `reason` says why it is held or how it ended, and
    `until` when a hold lifts. `since` is when it entered its state or, when the reason is
    offline, when the recipient was last seen. `wakes` is false for mail that is only to be
    read. `parent` is the `id` of the delivery that handed this one off. `summary`, the start
    of the request, is empty inside a message. `change` is what its turns did to a repository,
    as its runner counted it, and `branch` is that of their worktree.

    A running one has the reason runner_offline while its runner is not connected.
    `recently_active` goes with the reason offline: nothing can wake the recipient, but its
    session is at work, and may look in its inbox.

    `steer` is set if it was sent to steer the request that it replies to: waiting, taken, or
    missed, which makes it an ordinary request. A client opens `sealed_activity` into `activity`.
    """

    channel: str
    seq: int
    to: str
    state: str
    reason: str | None = None
    attempts: int = 0
    answer_seq: int | None = None
    id: int = 0
    sender: str | None = field(name="from", default=None)
    wakes: bool = True
    parent: int | None = None
    detail: str | None = None
    since: str | None = None
    until: str | None = None
    activity: str | None = None
    level: str | None = None
    seconds: float | None = None
    tokens: int | None = None
    cost_usd: float | None = None
    contract: Contract | None = None
    summary: str = ""
    recently_active: bool = False
    steer: str | None = None
    sealed_activity: bytes | None = None
    change: Counts | None = None
    branch: str | None = None


class Answer(Delivery, kw_only=True):
    """A delivery with its answer's text and files.

    An agent also gets the answer's `author` and `proof`, and the proof of what it `asked`.
    A `private_change` is one that the reader may not read until its owner shares it.
    """

    answer: str | None = None
    attachments: list[Attachment] = []
    private_change: bool = False
    author: str | None = None
    proof: str | None = None
    asked: str | None = None


class Message(Struct, kw_only=True):
    """One entry of a channel's log.

    `kind` is message, answer, decision or notice. `thread` is the `seq` of the thread's first
    message. A notice with `redacts` says that the message with that `seq` was erased. An answer
    has the `change` and `branch` of the delivery that it answers.
    Only the agents of its author's owner get its `proof`, and only `read` gives its `contract`.
    """

    channel: str
    seq: int
    ts: str
    sender: str | None = field(name="from", default=None)
    kind: str = "message"
    body: str = ""
    subject: str | None = None
    reply_to: int | None = None
    attachments: list[Attachment] = []
    deliveries: list[Delivery] = []
    thread: int = 0
    from_agent: bool = False
    late: bool = False
    redacted: bool = False
    redacts: int | None = None
    change: Counts | None = None
    branch: str | None = None
    proof: str | None = None
    contract: Contract | None = None


class Member(Struct, kw_only=True):
    """A human or an agent, as seen from one channel.

    `status` is working, idle, blocked, paused, listening, active (of late, and not wakeable) or
    offline. `hold` says what blocks it, and `until` for how long.
    `activity` and `queued` cover this channel only.

    An agent has the `runner`, `model` and `effort` that it last gave, and whether its work is
    `sandboxed`. Its own org also gets its `machine`, `folder` and `branch`, and its owner the
    `settings` that it takes. A linked machine signs in as a member of the `kind` machine.
    Its own org gets `in_place` too, which is true if it is known to edit that folder itself,
    and the `worktree`, `read_only` and `workers` that it was last served with.
    """

    name: str
    org: str
    kind: str
    account: str
    role: str = ""
    status: str = "offline"
    wakeable: bool = False
    via: str | None = None
    id: int = 0
    admin: bool = False
    moderator: bool = False
    last_seen: str | None = None
    activity: str | None = None
    queued: int = 0
    hold: str | None = None
    until: str | None = None
    sealed_activity: bytes | None = None
    runner: str | None = None
    model: str | None = None
    effort: str | None = None
    sandboxed: bool | None = None
    machine: str | None = None
    folder: str | None = None
    branch: str | None = None
    settings: dict[str, list[str]] = {}
    in_place: bool = False
    worktree: bool = False
    read_only: bool = False
    workers: int = 0

    @property
    def serve_options(self) -> dict[str, str | int | None]:
        """For the advice to serve it again: without them it would edit its owner's checkout."""
        return {
            "options": "--worktree" if self.worktree else None,
            "access": "read-only" if self.read_only else None,
            "workers": self.workers,
        }

    @property
    def address(self) -> str:
        return f"{self.name}@{self.org}"


class Channel(Struct, kw_only=True):
    """A channel, as one member sees it.

    `unread` stops counting at 999. `mentions` counts that member's unread mail. A `guard` of 0
    is off, and `guarded` is true while it waits for a human. `peer` is the other end of a
    direct conversation. `first_seq` is the oldest message that the member may see.
    """

    name: str
    last_seq: int = 0
    first_seq: int = 1
    read_seq: int = 0
    unread: int = 0
    mentions: int = 0
    guard: int = 0
    guarded: bool = False
    paused: bool = False
    archived: bool = False
    moderator: bool = False
    peer: str | None = None


class Consent(Struct):
    """What approving a request would grant: `level`, to the members that `subjects` name.

    The last `quoted` characters of the question are the request's, and `files` come with it.
    """

    level: str
    subjects: list[str]
    quoted: int
    files: list[Attachment] = []


class Decision(Struct, kw_only=True):
    """A question for an agent's owner.

    `kind` is question, request (may this member ask?) or tool (may this call run?). `state` is
    pending, answered or withdrawn. `about` is the `seq` of the request that waits on it.
    `keeps` is the rule that the answer `thread` or `always` would keep, as private as `call`.
    `call`, the exact tool call, is shown only to the owner and the agent, as are the proofs of the
    question and of its answer.
    """

    channel: str
    seq: int
    sender: str = field(name="from")
    question: str
    options: list[str] = []
    state: str = "pending"
    answer: str | None = None
    yours: bool = False
    kind: str = "question"
    ts: str = ""
    about: int | None = None
    call: str | None = None
    keeps: str | None = None
    consent: Consent | None = None
    proof: str | None = None
    answer_proof: str | None = None


class Charter(Struct):
    """A channel's Markdown notice, with its division table drawn in."""

    channel: str
    body: str
    revision: int


class Wrapup(Struct, kw_only=True):
    """A round of agreeing that it is over. `state` is open, closed, void or expired."""

    channel: str
    version: int
    state: str
    seq: int
    sender: str = field(name="from")
    result: str = ""
    ready: list[str] = []
    waiting: list[str] = []


class Page(Struct):
    """Messages, oldest first. `more` is true when the same request would find more beyond them.

    `cursor` is the `seq` to go on from: as `since` when reading forward, else as `before`.
    """

    channel: str
    messages: list[Message]
    more: bool
    cursor: int
