"""A request's steps: live while it runs, and kept afterwards."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

from party_tui.state.turns import Turn, told_since
from party_tui.web.commands import Seen, Unfold
from party_tui.web.views import decision
from party_tui.web.views.fate import fate
from party_tui.web.views.html import Child, Html, Item, icon, tag, toned
from party_tui.web.views.prose import prose
from party_tui.web.views.view import View
from relay import wording
from relay.actions import turns
from relay.errors import Refusal
from relay.protocol.model import Decision, Delivery, Message
from relay.steps.transcript import Entry
from relay.text import one_line

_AT_ONCE = 100
_TODO_SIGNS = {"completed": "✓", "in_progress": "►"}


def opened(view: View) -> tuple[Message, Turn] | None:
    store, route = view.store, view.route

    async def read() -> tuple[Message, Turn]:
        found = turns.find(view.room.here.name, route.seq, route.query or None, view.room.find)
        request, delivery = await store.client.run(found)
        return request, store.turns.open(delivery)

    return view.snapshots.get(Turn, read)


def turn(view: View) -> Iterator[Item]:
    if not (found := opened(view)):
        return
    request, steps = found
    entries = steps.transcript.entries
    asker = view.name(request.sender, request.from_agent)
    asked = tag("h3", asker, icon("arrow"), view.name(steps.delivery.to, True))
    place = view.here("chat", request.seq)
    yield "request", tag("a.card.asked", asked, tag("p", one_line(request.body, 300)), href=place)
    if remark := view.explain(steps.problem) if steps.problem else steps.remark:
        yield "remark", tag("p.note", remark)
    if not steps.loaded:
        return
    # From a round number, so that the first one shown stays while more arrive.
    first = max(len(entries) // _AT_ONCE - 1, 0) * _AT_ONCE
    while first and f"before{first}" in view.unfolded:
        first -= _AT_ONCE
    if first:
        yield "older", view.button(f"{first:,} earlier steps", Unfold(f"before{first}"), "more")
    kept, view.drawn = view.drawn, {}
    for index in range(first, len(entries)):
        entry, is_open = entries[index], f"s{index}" in view.unfolded
        basis = id(entry), entry.version, is_open, steps.ended, steps.private
        known = kept.get(index)
        drawn = known[1] if known and known[0] == basis else _entry(view, steps, index, is_open)
        view.drawn[index] = basis, drawn
        yield f"s{index}", drawn
    if todos := steps.transcript.todos:
        rows = (
            tag(f"li.{todo.state}", tag("span", _TODO_SIGNS.get(todo.state, "○")), todo.text)
            for todo in todos[:50]
        )
        yield "todos", tag("ul.card.todos", rows, aria_label="Its to-do list")
    for each in _waits_on(view, steps.delivery):
        asking = decision.question(view, each), decision.answers(view, each)
        yield f"d{each.seq}", tag("div.card.urgent.asking", asking)
    yield "fate", tag("div.ending", fate(view, steps.delivery))
    for message, delivery in told_since(view.room, steps):
        state = tag("small", view.name(message.sender), " · ", toned(view.phrases.fate(delivery)))
        told = tag("a", state, tag("p", message.body), href=view.here("chat", message.seq))
        yield f"told{message.seq}", tag("div.steer", told)


def seen(view: View) -> Seen | None:
    """What it asks and how it ends are on show, and so need no push."""
    with suppress(Refusal):
        if found := opened(view):
            delivery = found[1].delivery
            shown = delivery.answer_seq, *(each.seq for each in _waits_on(view, delivery))
            return Seen(items=[(delivery.channel, seq) for seq in shown if seq])
    return None


def _waits_on(view: View, delivery: Delivery) -> list[Decision]:
    turn = delivery.channel, delivery.seq, delivery.to
    return [each for each in view.room.to_decide if (each.channel, each.about, each.sender) == turn]


def _entry(view: View, steps: Turn, index: int, is_open: bool) -> Html:
    entry = steps.transcript.entries[index]
    match entry.kind:
        case "text":
            return tag("div.said", prose(entry.text, view.room.here.roster, view.room.me))
        case "tool":
            return _call(view, steps, index, is_open)
        case "steer":
            told = tag("small", view.name(entry.sender), " told it")
            return tag("div.steer", told, tag("p", entry.text))
        case "line":
            return tag("p.output", entry.text)
    return tag("p.divider", entry.headline)


def _call(view: View, steps: Turn, index: int, is_open: bool) -> Html:
    entry = steps.transcript.entries[index]
    sign = tag("span.bad", "✗") if entry.failed else tag("span.good", "✓")
    if entry.output is None:
        is_running = steps.private and not steps.ended and not steps.delivery.reason
        sign = tag("span.info.busy", "►") if is_running else tag("span.muted", "·")
    took = entry.seconds is not None and wording.span(entry.seconds)
    when = took or (not steps.private and view.time(wording.timestamp(entry.at)))
    head = sign, tag("b", entry.tool), tag("code", one_line(entry.text, 200)), tag("small", when)
    outcome = not is_open and entry.outcome and tag("small.outcome", entry.outcome)
    expanded = str(is_open).lower()
    return tag(
        f"div.call{'.nested' * entry.nested}",
        view.button((head, outcome), Unfold(f"s{index}"), aria_expanded=expanded),
        is_open and _details(entry),
    )


def _details(entry: Entry) -> Iterator[Child]:
    for text in entry.text, entry.arguments, entry.output:
        yield text and tag("pre.exact", tag("code", text), tabindex=0)
