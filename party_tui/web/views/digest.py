"""What happened in all my channels since I last looked."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec.structs import replace

from party_tui.state import digest as words
from party_tui.web.commands import Looked
from party_tui.web.route import Route
from party_tui.web.views.html import Html, Item, tag
from party_tui.web.views.view import View
from relay import wording
from relay.protocol.digest import GetDigest


def digest(view: View) -> Iterator[Item]:
    if not (found := view.read(GetDigest())):
        return
    found = replace(found, decisions=[view.shown(each) for each in found.decisions])
    sections = words.sections(found, view.room.me)
    done = sections and view.button("Mark as seen", Looked(wording.moment(found.until)), "small")
    yield (
        "since",
        tag("div.note", tag("p", words.heading(found, view.store.now(), view.zone)), done),
    )
    for section in sections:
        heading = tag(f"h2.section.{section.tone}", section.title, tag("span.count", section.total))
        rows = tag("div.card.list", (_row(view, item) for item in section.items))
        yield section.title, tag("section", heading, rows)


def _row(view: View, item: words.Item) -> Html:
    about = tag("span", tag("b", item.who), " ", item.what), tag("span.state", item.about)
    if not item.seq:
        return tag("div.member", tag("span.about", about))
    page = "change" if item.step and item.step["op"] == "diff" else "chat"
    where = tag("span.where", view.room.title(item.channel))
    url = Route(page, item.channel, item.seq).url
    return tag("a.member", tag("span.about", about), where, href=url)
