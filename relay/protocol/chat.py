"""Writing and reading the log."""

from __future__ import annotations

from typing import Annotated, Literal

from msgspec import Meta, Struct

from relay.protocol.frames import Line, Moment, Name, Number, Op, Write
from relay.protocol.model import Channel, Decision, Member, Message, Page

Limit = Annotated[int, Meta(ge=1, le=1000)]


class Send(Write[Message]):
    """Post a message. With `to` or `literal` its text is not scanned for mentions.

    `files` are ids from `upload`. A `due` time makes it a contract. With `new_session` its turn
    starts a fresh model session.

    With `steer`, the turn of the request that it replies to is given it `soon`, or `now`, which
    stops the current step first. That is for the asker or the agent's owner, if they could start a
    turn at that level. If no turn takes it, as with files, it is the next request in the thread.
    """

    channel: Name
    body: str
    to: list[Name] = []
    literal: bool = False
    fyi: bool = False
    reply_to: Number | None = None
    subject: Line | None = None
    files: list[Name] = []
    contract: bool = False
    due: Moment | None = None
    new_session: bool = False
    steer: Literal["soon", "now"] | None = None


class History(Op[Page]):
    """The messages after `since`, or else the last ones before `before`.

    `thread` narrows them to the thread of that `seq`, which may be the `thread` of any message that
    you can see. A page also ends at 512 KiB.
    """

    channel: Name
    since: Number | None = None
    before: Number | None = None
    limit: Limit = 50
    thread: Number | None = None


class Search(Op[Page]):
    """The newest messages that hold every word, in any letter case or width.

    With `all_channels`, an empty `channel` means all of yours. The page's `channel` is then
    empty too, and its `cursor`, like `before`, counts the newer hits to skip.
    """

    channel: Name
    words: Line
    before: Number | None = None
    limit: Limit = 50
    all_channels: bool = False


class Follow(Op[Page]):
    """The messages after `since` (default: now). Once `more` is false, `posted` events follow."""

    channel: Name
    since: Number | None = None


class Unfollow(Op[None]):
    """Stop a channel's `posted` events."""

    channel: Name


class Overview(Struct):
    """Your channels, and the decisions pending in them."""

    channels: list[Channel]
    decisions: list[Decision]


class Observe(Op[Overview]):
    """Get every event of all your channels from now on.

    Replies and events share one order, so any later read is a snapshot that events then update.
    """


class Redact(Write[None]):
    """Erase a message's text and files for good, and cancel its open deliveries.

    For its author, the author's owner or a moderator, but not for the other person of a direct
    conversation.
    """

    channel: Name
    seq: Number


class Who(Op[list[Member]]):
    """A channel's members and their presence. `words` searches names and roles."""

    channel: Name
    words: Line = ""
