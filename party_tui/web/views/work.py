"""Who waits on whom, and what it has cost today."""

from __future__ import annotations

from collections.abc import Iterator

from party_tui.state.work import WorkNode
from party_tui.web.advice import WEB
from party_tui.web.route import Route
from party_tui.web.views.fate import fate
from party_tui.web.views.html import Html, Item, empty, icon, tag, toned
from party_tui.web.views.prose import prose
from party_tui.web.views.view import View
from relay import wording
from relay.protocol.guards import PauseChannel, ResumeChannel
from relay.protocol.work import Spending

_MOST_SHOWN = 100
_DEEPEST = 4


def work(view: View) -> Iterator[Item]:
    here, channel = view.room.here, view.room.channel
    view.store.want_work()
    board = view.room.work
    tree = board.tree(here.name)
    if (channel.paused or channel.guarded) and channel.moderator:
        hold = view.button("Resume", ResumeChannel(here.name), "small.primary")
    elif view.is_guest or channel.paused:
        hold = Html()
    else:
        question = f"Hold all work in {view.room.title(here.name)}?"
        question += "" if channel.moderator else " Only a moderator can resume it."
        hold = view.button("Pause all", PauseChannel(here.name), "small", data_confirm=question)
    yield "open", tag("h2.section", "Open work", tree and tag("span.count", len(tree)), hold)
    if here.wrapup:
        yield "wrapup", tag("p.note", toned(view.phrases.wrapup(here.wrapup)))
    for node in tree[:_MOST_SHOWN]:
        yield f"w{node.delivery.id}", _node(view, node)
    elsewhere = board.trees(here.name)[len(tree) :]
    if here.name in board.open and elsewhere and not tree:
        yield "none", tag("p.aside", f"None in {view.room.title(here.name)}.")
    elif here.name in board.open and not tree:
        yield empty("check", "Nobody owes or awaits anything", "Mention an agent to give it work.")
    if elsewhere:
        count = tag("span.count", len(elsewhere))
        yield "elsewhere", tag("h2.section", "In your other channels", count)
    for node in elsewhere[:_MOST_SHOWN]:
        yield f"w{node.delivery.id}", _node(view, node)
    if usage := board.spending():
        yield "today", tag("h2.section", "Today (UTC), in all your channels")
        yield "usage", _usage(view, usage)


def _node(view: View, node: WorkNode) -> Html:
    delivery, room = node.delivery, view.room
    message = None if delivery.summary else view.store.message(delivery.seq, delivery.channel)
    where = delivery.channel != room.here.name and f"{room.title(delivery.channel)} · "
    # Of a running turn, the fate already says everything.
    story = view.store.story(delivery) if delivery.state != "running" else None
    explained = story and f"{story.story[:1000]} {WEB.sentence(story.next_step)}"
    if story and (story.next_step or {}).get("op") == "decide" and not room.waits_for_me(delivery):
        explained = story.story
    return tag(
        f"article.card.depth{min(len(node.open_above), _DEEPEST)}",
        tag(
            "header",
            tag("h3", view.name(delivery.sender), icon("arrow"), view.name(delivery.to)),
            tag(
                "a.where",
                where,
                f"#{delivery.seq}",
                href=Route("chat", delivery.channel, delivery.seq).url,
            ),
        ),
        tag("p.summary", delivery.summary or (message and message.body[:200])),
        fate(view, delivery, named=False),
        explained and tag("div.aside", prose(explained, room.here.roster, room.me)),
    )


def _usage(view: View, usage: list[Spending]) -> Html:
    def row(name: Html, *spent: Spending) -> Html:
        costs = [each.cost_usd for each in spent if each.cost_usd is not None]
        tokens = sum(each.tokens for each in spent)
        figures = (
            str(sum(each.turns for each in spent)),
            wording.span(sum(each.seconds for each in spent)),
            f"{tokens:,}" if tokens else "–",
            wording.dollars(sum(costs)) if costs else "–",
        )
        return tag("tr", tag("th", name, scope="row"), (tag("td.right", f) for f in figures))

    columns = (tag("th.right", title) for title in ("Turns", "Time", "Tokens", "Cost"))
    table = tag(
        "table",
        tag("thead", tag("tr", tag("th", "Agent"), columns)),
        tag("tbody", (row(view.name(each.agent, True), each) for each in usage)),
        tag("tfoot", row(tag("span", "In all"), *usage)),
    )
    return tag("div.card.wide.figures", table)
