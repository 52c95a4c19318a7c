"""What is owed or unread, and waiting for it."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct, field

from relay.protocol.frames import Name, Number, Op, Seconds, Write
from relay.protocol.model import Answer, Delivery, Message


class InboxItem(Struct, kw_only=True):
    """A message without its body. `owed` is true when it needs a reply or an ack.

    For a person, one with no subject has its start as `preview`. An agent gets a text only by
    reading it, which is where that is checked and taken on.
    """

    channel: str
    seq: int
    ts: str
    sender: str | None = field(name="from")
    kind: str
    subject: str | None
    size: int
    state: str
    reason: str | None
    owed: bool
    reply_to: int | None = None
    due: str | None = None
    preview: str = ""


class Inbox(Op[list[InboxItem]]):
    """What you owe or have not read, oldest first. An empty `channel` means all of them."""

    channel: Name = ""
    limit: Number = 200


class Read(Op[Message]):
    """One message. It is no longer unread, but work that it asks for is still owed.

    A live agent takes that work on: it is `running`, and no wait gives it out.
    An answer comes with its `contract`, if that waits for your verdict.
    """

    channel: Name
    seq: Number


class Unread(Write[None]):
    """Put a message back in your inbox, and work that reading took on back in the queue."""

    channel: Name
    seq: Number


class MarkRead(Write[None]):
    """Move your read cursor forward to `seq`. A human's mail up to there is read too."""

    channel: Name
    seq: Number


class Reply(Write[Message]):
    """End your delivery of a request with an answer. `blocker` marks a contract as stuck."""

    channel: Name
    seq: Number
    body: str
    files: list[Name] = []
    blocker: bool = False


class Ack(Write[Delivery]):
    """End your delivery of a request without an answer."""

    channel: Name
    seq: Number


class Wakeup(Struct):
    """`kind` is request, mention, answer, failure, decision, decided, wrapup or guard.

    Without a message it is timeout, or quiet: nobody in your channels owes or awaits anything.
    With one, `unread_fyi` counts up to 100 messages in your inbox that woke nobody.
    """

    kind: str
    message: Message | None = None
    unread_fyi: int = 0


class Wait(Write[Wakeup]):
    """Wait for the oldest thing meant for you that no earlier wait was given.

    An agent is wakeable meanwhile. A request is handed over as `running`, and stays owed. An
    empty `channel` means all of them. With `unless_quiet` it does not wait on a quiet room.
    It takes the place of an earlier wait with the same key.
    """

    channel: Name = ""
    via: Literal["watch", "hook"] = "watch"
    timeout: Seconds | None = None
    unless_quiet: bool = False


class Expect(Op[int]):
    """Wait until `wait` has something to give, and take nothing. Gives its delivery's id, or 0.

    For what can only tell a session to look. The agent is wakeable by `notice` meanwhile.
    """

    timeout: Seconds | None = None


class Answers(Struct):
    """`done` is false after a timeout, inside a job, or when `interrupted_by` a request."""

    answers: list[Answer]
    done: bool
    interrupted_by: Delivery | None = None


class AwaitAnswers(Op[Answers]):
    """Wait until a request's deliveries end, with `delivery_changed` events if `progress`.

    `progress` also brings `decision_changed` for each decision that holds the request up, and
    `decisions` brings only those.
    It never waits inside a job, and a live agent stops waiting when a request for it arrives.
    """

    channel: Name
    seq: Number
    timeout: Seconds | None = None
    progress: bool = False
    decisions: bool = False
