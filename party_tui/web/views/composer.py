"""What the composer says while one types: names to complete, and whom the text would wake."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import suppress

from msgspec import Struct

from party_tui.state import addressing
from party_tui.state.room import Room
from party_tui.web.advice import WEB
from party_tui.web.route import Route
from party_tui.web.views import people, turn
from party_tui.web.views.fate import as_request
from party_tui.web.views.html import Html, Item, tag, toned
from party_tui.web.views.message import quoted
from party_tui.web.views.view import View
from relay.actions import contests
from relay.errors import Refusal
from relay.protocol.model import Delivery, Member
from runner.harness.registry import HARNESSES

_MOST_OFFERS = 6
_MOST_NAMED = 8


class Box(Struct):
    """Where typed text goes. Each `place` has a draft of its own.

    Text that is begun now replies to `reply_to`, or goes on from the answer `goes_on_from`.
    Under a turn's steps, it goes `to` that agent, and while the turn runs it is a `steer`.
    """

    place: str
    channel: str
    placeholder: str
    reply_to: int = 0
    goes_on_from: int = 0
    quote: str = ""
    to: str = ""
    steer: str | None = None


def box(view: View) -> Box | None:
    room, here = view.room, view.room.here
    if view.device.watch or room.channel.archived:
        return None
    if view.route.page == "turn":
        return _under_steps(view)
    if view.route.page not in ("chat", "thread"):
        return None
    if here.thread:
        last = addressing.last_word_in_thread(room)
        root = here.thread.thread or 0
        place = view.here("thread", root)
        return Box(place, here.name, "Reply in this thread", last.seq if last else root)
    found = Box(view.here("chat"), here.name, f"Message {room.title(here.name)}")
    if answer := addressing.conversation(room):
        found.goes_on_from, found.quote = answer.seq, f"Goes on with {quoted(view, answer, 60)}"
    return found


def box_in_outage(view: View) -> Box | None:
    """For a tab that has not reached the relay yet, and so knows only its own address."""
    route, store = view.route, view.store
    if view.device.watch or route.page != "chat" or store.ready.is_set() or not store.outage:
        return None
    place = Route("chat", route.channel).url
    return Box(place, route.channel, f"Message {view.room.title(route.channel)}")


def _under_steps(view: View) -> Box | None:
    if not (delivery := _watched(view)):
        return None
    name, seq = view.room.short(delivery.to), delivery.answer_seq or delivery.seq
    found = Box(view.route.url, delivery.channel, f"Reply to {name}", seq, to=delivery.to)
    if addressing.steerable(view.room, as_request(delivery)):
        found.placeholder, found.steer = f"Steer {name}", "soon"
    return found


def _watched(view: View) -> Delivery | None:
    with suppress(Refusal):
        if view.route.page == "turn" and (found := turn.opened(view)):
            return found[1].delivery
    return None


def _ways_to_tell(view: View, delivery: Delivery) -> Iterator[Html]:
    ways = {"soon": "Steer", "now": "Interrupt", None: "Queue it"}
    yield tag("span", view.name(delivery.to, True), " is at work:")
    for steer, label in ways.items():
        how = {"to": delivery.to, "reply_to": delivery.seq, "steer": steer}
        yield tag("button.link", label, data_with=json.dumps(how))


def replied_to(room: Room, text: str, reply_to: int, goes_on_from: int) -> int:
    """Text that brings in someone else starts a thread of its own."""
    return reply_to or (0 if addressing.names_others(room, text) else goes_on_from)


def offers(view: View) -> Iterator[Item]:
    typed = addressing.name_being_typed(view.typing.before_caret)
    if view.route.page == "turn":  # where the text is for one agent, and names nobody
        return
    for member in [] if typed is None else addressing.candidates(view.room, typed)[:_MOST_OFFERS]:
        name = f"@{addressing.handle(view.room, member)} "
        about = people.summary(view, member), tag("span.where", member.role)
        yield (
            f"o{member.id}",
            tag("button.member", about, type="button", data_complete=name, tabindex=-1),
        )


def wakes(view: View) -> Iterator[Item]:
    typing, room = view.typing, view.room
    if not typing.text.strip() or any(offers(view)):
        return
    seq = replied_to(room, typing.text, typing.reply_to, typing.goes_on_from)
    target = view.store.message(seq) if seq else None
    if watched := _watched(view):
        if addressing.steerable(room, as_request(watched)):
            yield "tell", tag("p", _ways_to_tell(view, watched))
        elif member := room.here.member(watched.to):
            yield "wakes", tag("p", toned([view.phrases.if_mentioned(member)]))
        return
    if running := addressing.running_turn(room, typing.text, target):
        yield "tell", tag("p", _ways_to_tell(view, running))
    try:
        members = addressing.recipients(room, typing.text, target)
    except Refusal as refusal:
        as_text = tag("button.link", "Send as text", data_with='{"as_text":true}')
        cause = refusal.message if refusal.code == "mention_not_found" else WEB.explain(refusal)
        yield (
            "wakes",
            tag("p", tag("span.bad", cause), refusal.code == "mention_not_found" and as_text),
        )
        return
    members = members or list(
        filter(None, map(room.here.member, addressing.asked_again(room, target)))
    )
    parts = [view.phrases.if_mentioned(member) for member in members[:_MOST_NAMED]]
    if mixing := contests.would_mix(members):
        parts.insert(0, (mixing, "warn"))
    if typing.goes_on_from and not seq:
        parts.append(("in a new thread", "muted"))
    yield "wakes", tag("p", toned(parts or [("wakes nobody", "muted")]), _afresh(view, members))


def _afresh(view: View, members: list[Member]) -> Html:
    specs = (HARNESSES.get(member.runner or "") for member in members)
    if not any(spec and spec.sessions for spec in specs):
        return Html()
    if view.typing.fresh:
        return tag("span.muted", "in a fresh session")
    return tag("button.link", "Send in a fresh session", data_with='{"fresh":true}')
