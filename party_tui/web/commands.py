"""What a page can ask for, besides the relay's own operations.

A button carries its command as JSON, so the script needs to know few of them.
"""

from __future__ import annotations

from typing import Annotated, ClassVar, Literal

from msgspec import Meta, Struct

from party_tui.web.access.devices import Subscription
from relay import limits
from relay.protocol.frames import Line, Moment, Name, Number, snake_case

Address = Annotated[str, Meta(max_length=8000)]


class Command(Struct, tag_field="op", tag=snake_case, omit_defaults=True):
    """A device that only watches may send those that set `harmless`."""

    harmless: ClassVar[bool] = False


class Look(Command):
    harmless: ClassVar[bool] = True


class Go(Look):
    url: Address


class Ping(Look):
    """Tells a live connection from one that a tunnel has cut."""


class More(Look):
    """Load the messages before those shown, or after them."""

    older: bool = False


class Unfold(Look):
    """Open something long, or fold it again."""

    key: Name


class SignOut(Look):
    """This device."""


class Seen(Command):
    """What is in front of the user: a channel `up_to` a message, and `items` of the inbox.

    Those are read if `opened`. Otherwise they are only not pushed.
    """

    channel: Name = ""
    up_to: Number = 0
    items: Annotated[list[tuple[Name, Number]], Meta(max_length=200)] = []
    opened: bool = False


class Typing(Command):
    """The draft, so that the page can offer names and say whom it would wake."""

    text: str = ""
    before_caret: str = ""
    reply_to: Number = 0
    goes_on_from: Number = 0
    fresh: bool = False


class Post(Command):
    """`key` is made with the message, so however often it comes, it is stored once.

    `goes_on_from` is an answer that it replies to, unless it brings in someone else. With
    `as_text`, unknown @words are not mentions. `to` is the agent whose turn it is for. With
    `fresh`, its turn starts a model session of its own.
    """

    key: Name
    channel: Name
    text: str
    reply_to: Number = 0
    goes_on_from: Number = 0
    files: Annotated[list[Name], Meta(max_length=limits.ATTACHMENTS)] = []
    as_text: bool = False
    fresh: bool = False
    to: Name = ""
    steer: Literal["soon", "now"] | None = None


class KeepComment(Command):
    """On rows `first` to `last` of the change at `url`. Without text, it removes one."""

    url: Address
    first: Number = 0
    last: Number = 0
    text: Annotated[str, Meta(max_length=10_000)] = ""


class SendReview(Command):
    url: Address


class Share(Command):
    """Post the change of a request to its thread, if it is still the `version` on the page."""

    channel: Name
    seq: Number
    version: Name
    to: Name = ""


class Looked(Command):
    """The next digest starts here."""

    until: Moment


class EndGrant(Command):
    """Or a kept approval."""

    agent: Name
    who: Line


class Converse(Command):
    """Open the direct conversation with a member."""

    name: Name


class SetAgent(Command):
    """What is empty stays as it is."""

    agent: Name
    model: Name = ""
    effort: Name = ""


class OfferCode(Command):
    """For another device of mine."""

    watch: bool = False


class OfferInvite(Command):
    """For a colleague or, with `org`, a guest."""

    channel: Name
    org: Line = ""


class Forget(Command):
    device: Name


class DismissWarning(Command):
    pass


class Subscribe(Command):
    """None turns notifications off."""

    subscription: Subscription | None = None


class TestPush(Command):
    pass
