"""What became of a request, and what can be done about it."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec.structs import replace

from party_tui.state import rights
from party_tui.web.route import Route
from party_tui.web.views.change import counts
from party_tui.web.views.html import Html, tag, toned
from party_tui.web.views.view import View
from relay.actions import options
from relay.protocol.mailbox import Ack
from relay.protocol.model import Delivery, Message
from relay.protocol.work import Accept, Cancel, Close, Retry
from relay.steps.transcript import Entry


def fate(view: View, delivery: Delivery, *, named: bool = True) -> Html:
    phrases = view.phrases
    view.counts_seconds |= delivery.state == "running"
    request = as_request(delivery)
    is_open = view.route.page == "turn"
    tail = [] if is_open else view.store.turns.tail(delivery)
    if tail or is_open:  # which say more than its activity
        delivery = replace(delivery, activity=None)
    steps = Route("turn", delivery.channel, delivery.seq, delivery.to).url
    words = named and view.name(delivery.to), " ", toned(phrases.fate(delivery))
    return tag(
        f"div.fate.{delivery.state}",
        tag("span.words", words),
        tag(
            "span.buttons",
            options.with_steps(request) and not is_open and tag("a.link", "Steps", href=steps),
            buttons(view, request, delivery),
        ),
        tail and tag("a.tail", map(_step, tail), href=steps, tabindex=-1),
        delivery.contract and tag("div.terms", toned(phrases.contract(delivery))),
        options.closable(request, view.room.me) and _verdict(view, delivery),
    )


def _step(entry: Entry) -> Html:
    return tag("span.bad" if entry.failed else "span", entry.headline)


def as_request(delivery: Delivery) -> Message:
    """Its message, as far as this one delivery tells."""
    return Message(
        channel=delivery.channel,
        seq=delivery.seq,
        ts="",
        sender=delivery.sender,
        deliveries=[delivery],
    )


def buttons(view: View, request: Message, delivery: Delivery) -> Iterator[Html]:
    me, place = view.room.me, (delivery.channel, delivery.seq)
    if delivery.change and (not delivery.answer_seq or view.route.page == "turn"):
        # an answer shows its own
        url = Route("change", *place, delivery.to).url
        size = tag("span", counts(delivery.change))
        opens = rights.reads_change(view.room, delivery, watching=view.device.watch)
        yield tag("a.button.small", size, href=url) if opens else size
    if rights.cancellable(view.room, request):
        whom = view.room.short(delivery.to)
        question = f"Stop {whom}'s work on #{delivery.seq}, and whatever it handed off?"
        yield view.button("Cancel", Cancel(*place, delivery.to), "small", data_confirm=question)
    if rights.retryable(view.room, request):
        yield view.button("Retry", Retry(*place, delivery.to), "small")
    if options.acceptable(request, me):
        yield view.button("Take it on", Accept(*place), "small")
    elif options.owed(request, me):
        yield view.button("Done", Ack(*place), "small")


def _verdict(view: View, delivery: Delivery) -> Html:
    if delivery.state not in ("replied", "acknowledged", "failed"):
        return Html()
    place, to = (delivery.channel, delivery.seq), delivery.to
    return view.form(
        Close(*place, "revise", to=to),
        tag("input", name="body", placeholder="What to change", aria_label="What to change"),
        tag("button.small", "Ask again"),
        view.button("Accept", Close(*place, "accepted", to=to), "small.primary"),
        view.button("Give up", Close(*place, "blocked", to=to), "small"),
        look="inline",
    )
