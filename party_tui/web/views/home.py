"""What needs me, in all my channels: decisions first, then the inbox, then who is at work."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

from party_tui.state import phrases
from party_tui.web.commands import DismissWarning, Seen
from party_tui.web.route import Route
from party_tui.web.views import decision, people
from party_tui.web.views import message as messages
from party_tui.web.views.fate import fate
from party_tui.web.views.html import Html, Item, empty, icon, tag
from party_tui.web.views.view import View
from relay.actions.options import owed, retryable
from relay.errors import Refusal
from relay.protocol.chat import Who
from relay.protocol.mailbox import InboxItem, Read
from relay.protocol.model import Message

_MOST_ITEMS = 40
_MOST_CHANNELS = 30


def home(view: View) -> Iterator[Item]:
    room, items = view.room, inbox(view)
    if view.device.warning:
        dismiss = view.button("Understood", DismissWarning(), "small")
        yield "warning", tag("div.note", icon("info"), tag("p", view.device.warning), dismiss)
    if room.to_decide:
        yield "decisions", _heading("To decide", len(room.to_decide))
    for each in room.to_decide[:_MOST_ITEMS]:
        yield f"d{each.seq}-{each.channel}", decision.card(view, each)
    if items:
        yield "inbox", _heading("For you", len(items))
    for item in items[:_MOST_ITEMS]:
        yield f"i{item.seq}-{item.channel}", _card(view, item)
    if not (items or room.to_decide or room.inbox is None):
        about = "Decisions, mentions, answers and failures land here."
        way_in = room.here.name in room.channels and tag(
            "a.button", f"Open {room.title(room.here.name)}", href=view.here("chat")
        )
        yield empty("check", "Nothing needs you", about, way_in)
    if busy := list(_busy(view)):
        yield "busy", _heading("At work, or held", len(busy))
        yield "agents", tag("div.card.list", busy)


def inbox(view: View) -> list[InboxItem]:
    """What is owed, then the newest. Decisions have a list of their own."""
    view.store.want_inbox()
    items = (item for item in view.room.inbox or [] if item.kind != "decision")
    return sorted(items, key=lambda item: (item.owed, item.ts), reverse=True)


def seen(view: View) -> Seen:
    shown = [*view.room.to_decide[:_MOST_ITEMS], *inbox(view)[:_MOST_ITEMS]]
    return Seen(items=[(each.channel, each.seq) for each in shown])  # type: ignore[attr-defined]


def _heading(title: str, count: int) -> Html:
    return tag("h2.section", title, tag("span.count", count))


def _card(view: View, item: InboxItem) -> Html:
    room, place = view.room, Route("chat", item.channel, item.seq).url
    message = view.store.message(item.seq, item.channel)
    request = view.store.message(item.reply_to, item.channel) if item.reply_to else None
    failed = retryable(request) if request and not item.sender else []
    agent = bool(message and message.from_agent)
    if item.sender:
        picture = view.avatar(item.sender, agent)
        title = tag("h3", view.name(item.sender, agent), " ", phrases.inbox_verb(item))
    else:
        picture = tag(f"span.avatar.{'bad' if failed else 'muted'}", icon("alert"))
        title = tag("h3", "A request failed" if failed else phrases.inbox_title(room, item))
    thread = Route("thread", item.channel, message.thread if message else item.seq).url
    replies = item.sender and not view.device.watch
    return tag(
        "article.card",
        tag(
            "header",
            picture,
            title,
            tag("a.where", room.title(item.channel), " · ", view.time(item.ts), href=place),
        ),
        request and _context(view, request),
        not failed and message and messages.text(view, message),
        (fate(view, each) for each in failed or (owed(message, room.me) if message else [])),
        tag(
            "footer",
            tag("a.button.small", "Reply" if replies else "Open", href=thread),
            not item.owed and view.button("Mark read", Read(item.channel, item.seq), "small.quiet"),
        ),
    )


def _context(view: View, request: Message) -> Html:
    place = Route("chat", request.channel, request.seq).url
    return tag("a.context", messages.quoted(view, request, 160), href=place)


def _busy(view: View) -> Iterator[Html]:
    """Each agent once, in the channel where there is most to say of it."""
    found = {}
    for channel in list(view.room.channels)[:_MOST_CHANNELS]:
        with suppress(Refusal):
            for member in view.read(Who(channel), channel) or []:
                busy = member.status in ("working", "blocked", "paused") or member.queued
                if member.kind == "agent" and busy and (member.id not in found or member.activity):
                    found[member.id] = member, channel
    for member, channel in sorted(found.values(), key=lambda pair: phrases.by_urgency(pair[0])):
        where = tag("span.where", view.room.title(channel))
        yield tag("a.member", people.summary(view, member), where, href=Route("work", channel).url)
