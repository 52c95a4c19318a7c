"""What a member may do with a message. The relay has the last word on who may."""

from __future__ import annotations

from collections.abc import Callable

from relay.errors import NextStep, next_step
from relay.protocol.model import OPEN_STATES, Delivery, Message, Wrapup
from relay.wording import verdict_step


def requests(message: Message) -> list[Delivery]:
    """Its deliveries that ask for work, and are not just to be read."""
    return [one for one in message.deliveries if one.wakes]


def cancellable(message: Message) -> list[Delivery]:
    return [one for one in requests(message) if one.state in OPEN_STATES]


def steerable(message: Message, me: str, owns: Callable[[str], bool]) -> list[Delivery]:
    """Those whose turn is running, and that `me` asked for or `owns` the agent of."""
    running = (one for one in requests(message) if one.state in ("claimed", "running"))
    return [one for one in running if message.sender == me or owns(one.to)]


def with_steps(message: Message) -> list[Delivery]:
    """Those that have had a turn, which may be opened."""
    return [one for one in requests(message) if one.attempts or one.seconds is not None]


def retryable(message: Message) -> list[Delivery]:
    if message.redacted:
        return []
    kept = (one for one in requests(message) if one.reason not in ("redacted", "removed"))
    return [one for one in kept if one.state in ("failed", "cancelled", "uncertain")]


def awaits_verdict(delivery: Delivery) -> bool:
    contract = delivery.contract
    return bool(contract and not contract.verdict and delivery.state != "cancelled")


def closable(message: Message, me: str) -> list[Delivery]:
    """The contracts that wait for the verdict of `me`."""
    return [one for one in message.deliveries if message.sender == me and awaits_verdict(one)]


def owed(message: Message, me: str) -> list[Delivery]:
    """The delivery, if any, that `me` must end with a reply or an ack."""
    mine = (one for one in message.deliveries if one.to == me)
    return [one for one in mine if one.state in OPEN_STATES and (one.contract or one.wakes)]


def acceptable(message: Message, me: str) -> list[Delivery]:
    """The contract, if any, that `me` has yet to take on."""
    return [one for one in owed(message, me) if one.contract and not one.contract.accepted]


def has_text(message: Message) -> bool:
    """Whether someone's words are there, to reply to or to redact."""
    return bool(message.sender) and not message.redacted


def what_is_due(message: Message, me: str) -> NextStep | None:
    """The step that a request to `me` is waiting for, or an answer to a contract of theirs."""
    if not owed(message, me):
        if message.contract and message.reply_to and message.sender:
            return verdict_step(message.contract, message.channel, message.reply_to, message.sender)
        return None
    kind = "accept" if acceptable(message, me) else "reply"
    return next_step(kind, channel=message.channel, seq=message.seq)


def for_wrapup(wrapup: Wrapup, me: str) -> NextStep | None:
    if wrapup.state != "open":
        return None
    if me in wrapup.waiting:
        return next_step("ready", channel=wrapup.channel, version=wrapup.version)
    return next_step("wait")
