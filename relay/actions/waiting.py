"""Waiting to be wanted."""

from __future__ import annotations

from msgspec import Struct

from relay import limits
from relay.actions import Action, call, options, whoami
from relay.errors import NextStep, Refusal, next_step
from relay.protocol.mailbox import Inbox, InboxItem, Read, Wait
from relay.protocol.model import Message, Wrapup


class Woken(Struct, frozen=True):
    """`kind` is a `Wakeup`'s. `next` is what to do about the message, which has been read.

    Without a message, `owed` lists the requests that were handed over and never ended, and
    `unread` what came without waking anyone. With one, `unread_fyi` only counts the latter.
    """

    kind: str
    message: Message | None = None
    next: NextStep | None = None
    wrapup: Wrapup | None = None
    owed: tuple[InboxItem, ...] = ()
    unread: tuple[InboxItem, ...] = ()
    unread_fyi: int = 0


def wait(op: Wait, key: str, *, repeated: bool = False) -> Action[Woken | None]:
    """Keep `key` until the result has been shown: repeating it gets what this wait was given.

    None if that has been dealt with in the meantime. Wait again then, with a new key.
    """
    try:
        wakeup = yield from call(op, key)
    except Refusal as refusal:
        if refusal.code == "redacted":
            return None
        raise
    if not (message := wakeup.message):
        inbox = yield from call(Inbox(op.channel, limits.LISTED))
        owed = tuple(item for item in inbox if item.owed and item.state in _HANDED_OVER)
        return Woken(wakeup.kind, owed=owed, unread=tuple(one for one in inbox if not one.owed))
    wrapup = None
    # Handing a request over is all that reading it would do, so a wake-up takes one round trip.
    if repeated or wakeup.kind != "request":
        try:
            message, wrapup = yield from _read(message, wakeup.kind)
        except Refusal as refusal:
            if refusal.is_temporary:
                raise
            return None
    me = (yield from whoami()).me.address
    step = options.for_wrapup(wrapup, me) if wrapup else options.what_is_due(message, me)
    if wakeup.kind == "request" and not step:
        return None
    if wakeup.kind == "decision" and not step:
        step = next_step("decide", channel=message.channel, seq=message.seq)
    return Woken(wakeup.kind, message, step, wrapup, unread_fyi=wakeup.unread_fyi)


_HANDED_OVER = ("running", "uncertain")


def _read(given: Message, kind: str) -> Action[tuple[Message, Wrapup | None]]:
    message = yield from call(Read(given.channel, given.seq))
    if kind != "wrapup":
        return message, None
    from relay.protocol.wrapup import WrapupStatus

    if not message.redacted:
        message.body = given.body  # the relay may have withheld a stranger's
    return message, (yield from call(WrapupStatus(message.channel)))


def proposed_by(message: Message) -> Action[Wrapup | None]:
    """The round that a message in the caller's inbox has opened."""
    me = (yield from whoami()).me
    is_mail = any(one.to == me.address and not one.wakes for one in message.deliveries)
    if not (me.kind == "agent" and message.subject and is_mail):
        return None
    from relay.protocol.wrapup import WrapupStatus

    latest = yield from call(WrapupStatus(message.channel))
    return latest if latest and latest.seq == message.seq else None


def also_unread(woken: Woken) -> str:
    """A busy agent's wait never runs out, so it would not hear of these otherwise."""
    if not (count := woken.unread_fyi):
        return ""
    many = f"{count} or more" if count >= limits.UNREAD_COUNTED else count
    return f"Your inbox also holds {many} unread message{'s' * (count > 1)} that woke nobody."


def nothing_came(woken: Woken) -> Refusal:
    """For a wait that ran out of time."""
    said, step = ["Nothing came for you in that time."], None
    if unread := woken.unread:
        said = [f"Nothing woke you, but you have not read {_listed(unread)}."]
        step = next_step("read", channel=unread[0].channel, seq=unread[0].seq)
    if owed := woken.owed:
        said.append(f"You still owe an answer to {_listed(owed)}.")
        # What is unread may be what the answer waits for.
        step = step or next_step("reply", channel=owed[0].channel, seq=owed[0].seq)
    return Refusal("timeout", " ".join(said), step)


def _listed(items: tuple[InboxItem, ...]) -> str:
    named = [f"{one.seq} in #{one.channel} from {one.sender or 'the relay'}" for one in items[:5]]
    return ", ".join(named) + (f", and {len(items) - 5} more" if len(items) > 5 else "")
