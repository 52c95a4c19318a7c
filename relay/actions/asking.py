"""Posting a request, and waiting for its answers."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from msgspec import Struct

from relay import limits
from relay.actions import Action, call, sending, whoami
from relay.errors import NextStep, Refusal, next_step
from relay.protocol.chat import Send
from relay.protocol.mailbox import AwaitAnswers
from relay.protocol.model import Answer, Message


class Asked(Struct, frozen=True):
    """`answers` says where each recipient stands, also when the wait ended early.

    `unfinished` is then why: no_recipient, interrupted, timeout, or whatever cut the link. The
    request was posted all the same. Inside a job nothing waits, and it is `handed_off`.
    """

    request: Message
    answers: list[Answer]
    unfinished: Refusal | None = None
    handed_off: bool = False

    @property
    def failed(self) -> list[Answer]:
        return [one for one in self.answers if one.state in ("failed", "cancelled")]


def ask(
    post: Send,
    files: Sequence[sending.File] = (),
    key: str | None = None,
    *,
    timeout: float | None = None,
    on_posted: Callable[[Message], object] | None = None,
    progress: bool = False,
    decisions: bool = False,
) -> Action[Asked]:
    """It raises only if the request was not posted, or may not have been.

    With `progress`, the client gets a `delivery_changed` event as each recipient moves on.
    With either that or `decisions`, it gets `decision_changed` for what holds the request up.
    """
    if post.fyi:
        raise Refusal("usage", "An fyi asks for no answer. Send it, without waiting for one.")
    if timeout is not None:  # a number that the relay refused would leave the request posted
        timeout = min(max(timeout, 0), limits.LONGEST_WAIT)
    request = yield from sending.send(post, files, key)
    if on_posted:
        on_posted(request)
    if not request.deliveries:
        cause = f"Message {request.seq} was posted, but it names nobody who could answer."
        nobody = Refusal("no_recipient", cause, next_step("address", channel=request.channel))
        return Asked(request, [], nobody)
    wait = AwaitAnswers(request.channel, request.seq, timeout, progress, decisions)
    return (yield from _await_answers(request, wait))


def _await_answers(request: Message, wait: AwaitAnswers) -> Action[Asked]:
    still_open = f"Request {request.seq} stays open: do not ask again."
    try:
        result = yield from call(wait)
    except Refusal as cut:
        if cut.code in ("channel_not_found", "not_signed_in"):  # a removal ends what one asked
            shut_out = f"{cut.message} Request {request.seq} was posted, but you get no answer."
            return Asked(request, [], Refusal(cut.code, shut_out, cut.next))
        return Asked(request, [], Refusal(cut.code, f"{cut.message} {still_open}", why(request)))
    if result.done:
        return Asked(request, result.answers)
    if other := result.interrupted_by:
        unfinished = Refusal(
            "interrupted",
            f"Stopped waiting: {other.sender} asks you something in message {other.seq} of "
            f"#{other.channel}. {still_open} Its answer will be in your inbox.",
            next_step("read", channel=other.channel, seq=other.seq),
        )
    elif (yield from whoami()).job is not None:
        return Asked(request, result.answers, handed_off=True)
    else:
        unfinished = Refusal("timeout", f"Not all have answered yet. {still_open}", why(request))
    return Asked(request, result.answers, unfinished)


def why(request: Message) -> NextStep:
    return next_step("why", channel=request.channel, seq=request.seq)
