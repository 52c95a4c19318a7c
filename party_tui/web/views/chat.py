"""A channel's log, one of its threads, and search."""

from __future__ import annotations

import re
from collections.abc import Iterator

from party_tui.state.phrases import continues
from party_tui.web.commands import More, Seen
from party_tui.web.route import Route
from party_tui.web.views import message as messages
from party_tui.web.views.html import Child, Html, Item, empty, icon, tag
from party_tui.web.views.view import View
from relay.protocol.chat import Search
from relay.protocol.model import OPEN_STATES, Message
from relay.text import one_line

_AROUND_A_HIT = 80
_MOST_HITS = 100


def chat(view: View) -> Iterator[Item]:
    room, log = view.room, view.room.here.shown_log
    if log.more_before:
        yield "older", view.button("Earlier messages", More(older=True), "more", data_auto=True)
    elif log.loaded and not log.messages:
        tip = "Type @ and an agent's name to wake it."
        yield empty("chat", f"This is the start of {room.title(log.channel)}", tip)
    kept, view.drawn, previous = view.drawn, {}, None
    for message in log.messages:
        basis = _basis(view, message, previous)
        known = kept.get(message.seq)
        drawn = known[1] if basis and known and known[0] == basis else _row(view, message, previous)
        view.drawn[message.seq], previous = (basis, drawn), message
        yield f"m{message.seq}", drawn
    if log.more_after:
        yield "newer", view.button("Later messages", More(), "more", data_auto=True)


def seen(view: View) -> Seen:
    """What a look at the end of the log, or at the message that was linked to, reads."""
    room, log = view.room, view.room.here.shown_log
    if not log.messages:
        return Seen()
    in_view = log.messages if log.thread else filter(None, [log.find(view.route.seq)])
    unread = [
        (message.channel, message.seq)
        for message in in_view
        if any(each.to == room.me and each.reason == "unread" for each in message.deliveries)
    ]
    at_end = not (log.thread or log.more_after)
    return Seen(log.channel, log.messages[-1].seq * at_end, unread[-200:], opened=True)


def _basis(view: View, message: Message, previous: Message | None) -> tuple[object, ...] | None:
    """All that its HTML depends on, or None if that changes by itself."""
    is_open = any(
        each.state in OPEN_STATES for each in message.deliveries if each.wakes or each.contract
    )
    if is_open or message.kind == "decision":
        return None
    here = view.room.here
    return (
        *(message.redacted, message.deliveries, message.change, previous and previous.seq),
        *(_quote(view, message, previous), messages.fold_key(message) in view.unfolded),
        *(here.roster, here.new_after, message.sender, message.branch),
    )


def _quote(view: View, message: Message, previous: Message | None) -> str:
    """What a reply answers, unless that is just above it."""
    if (
        not message.reply_to
        or not message.sender
        or (previous and previous.seq == message.reply_to)
    ):
        return ""
    parent = view.store.message(message.reply_to)
    return messages.quoted(view, parent) if parent else f"#{message.reply_to}"


def _row(view: View, message: Message, previous: Message | None) -> Html:
    here, day = view.room.here, messages.local_time(view, message)
    new_day = not previous or messages.local_time(view, previous).date() != day.date()
    first_new = not here.thread and here.new_after is not None and message.seq == here.new_after + 1
    headed = new_day or first_new or not (previous and continues(previous, message))
    return tag(
        "div",
        new_day and tag("p.divider", f"{day:%A, %-d %B %Y}"),
        first_new and tag("p.divider.new", "New messages"),
        messages.draw(view, message, headed=headed, quote=_quote(view, message, previous)),
        data_seq=message.seq,
    )


def search(view: View) -> Iterator[Item]:
    route, where = view.route, "Search all your channels"
    words = tag(
        "input",
        type="search",
        name="q",
        value=route.query,
        placeholder=where,
        aria_label=where,
        autofocus=not route.query,
    )
    button = tag("button.primary", "Search")
    yield "form", tag("form.inline", words, button, action=view.here("search"), role="search")
    if not route.query:
        yield empty("search", "Find a message", "Every word must be in it, in any letter case.")
        return
    found = view.snapshots.get(Search, lambda: view.store.search(route.query, _MOST_HITS))
    if not found:
        return
    hits, has_more = found
    for message in hits:
        yield f"m{message.seq}-{message.channel}", _hit(view, message)
    if has_more:
        yield "more", tag("p.note", "Those are the newest. Add a word to find older ones.")
    elif not hits:
        yield empty("search", "Nothing found", "No message holds all of those words.")


def _hit(view: View, message: Message) -> Html:
    return tag(
        "a.card.hit",
        tag(
            "header",
            view.name(message.sender, message.from_agent) if message.sender else icon("info"),
            tag("span.where", view.room.title(message.channel), " · ", view.time(message.ts)),
        ),
        tag("p", _marked(message.body, view.route.query.split())),
        href=Route("chat", message.channel, message.seq).url,
    )


def _marked(text: str, words: list[str]) -> Iterator[Child]:
    pattern = re.compile(f"({'|'.join(map(re.escape, words))})", re.IGNORECASE)
    first = pattern.search(text)
    start = max(first.start() - _AROUND_A_HIT, 0) if first else 0
    yield "…" * bool(start)
    for index, part in enumerate(pattern.split(one_line(text[start:], 3 * _AROUND_A_HIT))):
        yield tag("mark", part) if index % 2 else part
