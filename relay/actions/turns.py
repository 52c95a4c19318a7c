"""Watching a request's turns, and steering one."""

from __future__ import annotations

from collections.abc import Callable

from relay import names
from relay.actions import Action, call, options, sending
from relay.errors import Refusal, next_step
from relay.protocol.chat import History, Send
from relay.protocol.model import OPEN_STATES, Delivery, Message
from relay.steps.format import Step
from relay.steps.reader import StepReader

AtHand = Callable[[str, int], Message | None]  # a message that events have kept current


def find(
    channel: str, seq: int, to: str | None = None, at_hand: AtHand = lambda channel, seq: None
) -> Action[tuple[Message, Delivery]]:
    """The request that `seq` is or answers, and its one delivery that is meant.

    A steer that has no turn of its own stands for the request that it steers, and a decision
    or its answer for the request that it is about.
    """
    message = yield from _message(channel, seq, at_hand)
    named = to
    while message.kind in ("answer", "decision") and 0 < (message.reply_to or 0) < message.seq:
        to = named or message.sender
        message = yield from _message(channel, message.reply_to or 0, at_hand)
        if options.requests(message):  # an answer can hand work on
            break
    if message.seq != seq and not options.requests(message):
        cause = f"Message {seq} follows from message {message.seq}, which asks no work of an agent."
        raise Refusal("delivery_not_found", cause, next_step("work", channel=message.channel))
    delivery = _pick(message, to)
    if delivery.steer in ("waiting", "taken") and message.reply_to:
        message = yield from _message(channel, message.reply_to, at_hand)
        delivery = _pick(message, delivery.to)
    return message, delivery


def read(
    reader: StepReader, on_steps: Callable[[list[Step]], object], *, follow: bool = False
) -> Action[None]:
    """All the steps so far or, with `follow`, until the delivery has ended."""
    while not (reader.ended if follow else reader.is_current):
        if steps := reader.take((yield from call(reader.request()))):
            on_steps(steps)


def steering(delivery: Delivery, text: str, *, now: bool = False) -> Send:
    """What to send to tell its turn. `now` stops the current step first."""
    return Send(
        delivery.channel,
        text,
        to=[delivery.to],
        reply_to=delivery.seq,
        steer="now" if now else "soon",
    )


def steer(
    channel: str,
    seq: int,
    text: str,
    *,
    to: str | None = None,
    now: bool = False,
    key: str | None = None,
) -> Action[Message]:
    """The `steer` of the message's one delivery then says how it fares."""
    _, delivery = yield from find(channel, seq, to)
    return (yield from sending.send(steering(delivery, text, now=now), key=key))


def _message(channel: str, seq: int, at_hand: AtHand) -> Action[Message]:
    if known := at_hand(channel, seq):
        return known
    page = yield from call(History(channel, since=max(seq - 1, 0), limit=1))
    if not page.messages or page.messages[0].seq != seq:
        cause = f"You can see no message {seq} in #{page.channel}."
        raise Refusal("message_not_found", cause, next_step("history", channel=page.channel))
    return page.messages[0]


def _pick(message: Message, to: str | None) -> Delivery:
    found = options.requests(message)
    if to:
        name, org = names.split_address(to)
        found = [one for one in found if _is_called(one.to, name, org)]
    if not found:
        cause = f"Message {message.seq} asks no work of {to or 'an agent'}."
        raise Refusal("delivery_not_found", cause, next_step("work", channel=message.channel))
    if len(found) > 1:
        cause = f"Request {message.seq} went to {', '.join(one.to for one in found)}."
        likeliest = next((one for one in found if one.state in OPEN_STATES), found[0])
        raise Refusal("ambiguous", cause, next_step("pick_recipient", to=likeliest.to))
    return found[0]


def _is_called(address: str, name: str, org: str) -> bool:
    its_name, its_org = names.split_address(address)
    return its_name == name and org in ("", its_org)
