"""The waiting half of `party ask`."""

from __future__ import annotations

import threading
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from party_tui.cli.framework import describe, output
from party_tui.cli.framework.connection import wait
from relay.errors import Refusal, next_step
from relay.protocol.events import DeliveryChanged, Event
from relay.protocol.mailbox import AwaitAnswers
from relay.protocol.model import OPEN_STATES, Answer, Message
from relay.transport.blocking import BlockingClient


def hint(verb: str, request: Message, seq: int | None = None, more: str = "") -> str:
    return f"`party {verb} {seq or request.seq} -c {request.channel}{more}`"


def wait_and_print(client: BlockingClient, request: Message, args: Namespace) -> None:
    if not request.deliveries:
        raise Refusal(
            "no_recipient",
            f"Message {request.seq} was posted, but it names nobody who could answer. "
            "Mention someone with @NAME, or use --to; `party who` lists them.",
        )
    why = hint("why", request)
    timed_out = Refusal("timeout", f"Not all have answered yet; the request stays open. See {why}.")
    with _progress(request) as on_event:
        op = AwaitAnswers(request.channel, request.seq, args.timeout, on_event is not None)
        result = wait(client, op, args.timeout, timed_out, on_event)
    for answer in result.answers:
        if args.json:
            output.emit(answer)
        else:
            _print(answer, request, args, alone=len(result.answers) == 1)
    if other := result.interrupted_by:
        raise Refusal(
            "interrupted",
            f"A request for you came first: `party read {other.seq} -c {other.channel}`. "
            f"Yours stays open, and its answer will be in `party inbox`.",
        )
    if not result.done and client.welcome.job is None:
        raise timed_out
    if not result.done and not args.json:
        output.note("Handed off. End this turn, and it is resumed with the answers.")
    if failed := [one for one in result.answers if one.state in ("failed", "cancelled")]:
        causes = "; ".join(map(describe.receipt, failed))
        raise Refusal("failed", f"No answer from {causes}. See {why}.")


def _print(answer: Answer, request: Message, args: Namespace, *, alone: bool) -> None:
    if answer.answer is None:
        if answer.state in OPEN_STATES or answer.state == "acknowledged":
            output.note(describe.receipt(answer))
        elif answer.detail:
            output.note(
                f"{describe.short(answer.to, request.sender)}: {describe.indented(answer.detail)}"
            )
    elif alone:
        output.say(answer.answer.rstrip("\n"))
    else:
        output.say(
            f"{describe.receipt(answer)}\n{describe.INDENT}{describe.indented(answer.answer)}"
        )
    for file in answer.attachments:
        output.note(describe.attachment(file))
    if answer.attachments:
        output.advise(args, "", next_step("save", channel=answer.channel, seq=answer.answer_seq))


@contextmanager
def _progress(request: Message) -> Iterator[Callable[[Event], None] | None]:
    """Keeps each recipient's state on the status line. Yields None where there is no terminal."""
    line = output.StatusLine()
    if not line.visible:
        yield None
        return
    deliveries = {one.id: one for one in request.deliveries}
    changed, finished = threading.Event(), threading.Event()

    def on_event(event: Event) -> None:
        if isinstance(event, DeliveryChanged) and event.delivery.id in deliveries:
            deliveries[event.delivery.id] = event.delivery
            changed.set()

    def draw() -> None:
        while not finished.is_set():
            line.show(" · ".join(map(describe.receipt, deliveries.values())))
            changed.wait(1)  # the elapsed time moves on by itself
            changed.clear()

    painter = threading.Thread(target=draw, daemon=True)
    with line:
        painter.start()
        try:
            yield on_event
        finally:
            finished.set()
            changed.set()
            painter.join()
