"""The whole page for one tab: its regions, and the facts that the script acts on."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from msgspec import Struct

from party_tui.state.room import MOST_UNREAD
from party_tui.web.advice import WEB
from party_tui.web.commands import Seen
from party_tui.web.route import Route
from party_tui.web.views import change, chat, composer, digest, home, people, settings, turn, work
from party_tui.web.views.html import Child, Html, Item, empty, icon, tag
from party_tui.web.views.message import quoted
from party_tui.web.views.view import View
from relay.errors import Refusal, next_step
from relay.protocol.guards import ResumeChannel
from relay.protocol.model import Channel

_PAGES: dict[str, Callable[[View], Iterable[Item]]] = {
    "home": home.home,
    "settings": settings.settings,
    "chat": chat.chat,
    "thread": chat.chat,
    "search": chat.search,
    "work": work.work,
    "people": people.division,
    "charter": people.charter,
    "change": change.change,
    "turn": turn.turn,
    "digest": digest.digest,
}
_DOCKS: dict[str, Callable[[View], Iterable[Item]]] = {"change": change.dock}
_TITLES = {"home": "Needs you", "digest": "Digest", "settings": "Settings"}
_TABS = {"chat": "Chat", "work": "Work", "people": "People", "charter": "Charter"}
_INSIDE_CHAT = {"thread": "Thread", "turn": "Steps", "change": "Change"}


class Facts(Struct):
    """`account` tells whose drafts the browser holds. `latest` is for a screen reader."""

    url: str
    page: str
    title: str
    account: str
    starts_at_end: bool = False
    badge: int = 0
    outage: str = ""
    outdated: str = ""
    box: composer.Box | None = None
    seen: Seen | None = None
    latest: str = ""
    push_key: str = ""
    takes_pushes: bool = False
    push_ended: bool = False


class Page(NamedTuple):
    facts: Facts
    regions: dict[str, list[Item]]


def render(view: View) -> Page:
    room, route, store = view.room, view.route, view.store
    view.counts_seconds = False
    is_ready = store.ready.is_set()
    is_in = bool(route.channel) and room.channel_called(route.channel) == room.here.name
    where = _TITLES.get(route.page) or room.title(room.here.name if is_in else route.channel)
    badge = len(room.to_decide) + len(home.inbox(view))
    facts = Facts(
        url=route.url,
        page=route.page,
        title=f"{f'({badge}) ' * bool(badge)}{where} · party",
        account=view.device.account.slot,
        starts_at_end=route.page in ("thread", "turn") or (route.page == "chat" and not route.seq),
        badge=badge,
        outage="The relay is out of reach. Messages wait until it is back." * bool(store.outage),
        outdated=WEB.explain(store.outdated) if store.outdated and not view.device.watch else "",
        box=composer.box(view) if is_in else composer.box_in_outage(view),
        push_key=view.push_key,
        takes_pushes=bool(view.device.push),
        push_ended=view.device.push_ended,
    )
    regions = {
        "nav": list(_nav(view, badge)),
        "head": list(_head(view, where, badge, is_in)),
        **(_main(view, is_in) if is_ready else _not_loaded(view)),
        "aside": list(people.presence(view)) if is_in and route.page in ("chat", "thread") else [],
        "offers": list(composer.offers(view)) if is_in and facts.box else [],
        "wakes": list(composer.wakes(view)) if is_in and facts.box else [],
    }
    if is_in and route.page in ("chat", "thread"):
        facts.seen = chat.seen(view)
        facts.latest = "".join(quoted(view, m, 200) for m in room.here.shown_log.messages[-1:])
    elif is_in and route.page == "turn":
        facts.seen = turn.seen(view)
    elif route.page == "home":
        facts.seen = home.seen(view)
    if view.device.watch:
        facts.seen = None
    return Page(facts, regions)


def _not_loaded(view: View) -> dict[str, list[Item]]:
    away = empty("clock", "Waiting for the relay", "This page fills in as soon as it is back.")
    return {"main": [away] if view.store.outage else [], "dock": []}


def _main(view: View, is_in: bool) -> dict[str, list[Item]]:
    page, channel = view.route.page, view.route.channel
    try:
        if channel and not is_in:
            raise Refusal(
                "not_in_channel", f"You are not in #{channel}.", next_step("list_channels")
            )
        dock = list(_DOCKS[page](view)) if page in _DOCKS else []
        return {"main": list(_PAGES[page](view)), "dock": dock}
    except Refusal as refusal:
        return {"main": [empty("alert", "This cannot be shown", view.explain(refusal))], "dock": []}


def _nav(view: View, badge: int) -> Iterator[Item]:
    room, route = view.room, view.route
    count = badge and tag(f"span.badge{'.urgent' * bool(room.to_decide)}", badge)
    yield "home", _link("/", route.page == "home", icon("inbox"), "Needs you", count)
    yield "digest", _link("/digest", route.page == "digest", icon("clock"), "Digest", None)
    for title, direct in ("Channels", False), ("Direct", True):
        channels = [each for each in room.channels.values() if bool(each.peer) == direct]
        if channels:
            yield title, tag("h2.section", title)
        for channel in sorted(channels, key=lambda each: each.archived):
            yield f"c-{channel.name}", _channel(view, channel)
    role = "watching" if view.device.watch else "demo: no model" if view.is_demo else ""
    me = tag("span.about", tag("b", room.me), tag("small", "Settings", role and f" · {role}"))
    current = "page" if route.page == "settings" else None
    link = tag("a.member", view.avatar(room.me, False), me, href="/settings", aria_current=current)
    yield "me", link


def _channel(view: View, channel: Channel) -> Html:
    title = view.room.title(channel.name)
    unread = f"{channel.unread}{'+' * (channel.unread >= MOST_UNREAD)}"
    counts = (
        channel.unread and tag("span.unread", unread, aria_label=f"{unread} unread"),
        channel.mentions and tag("span.badge", f"@{channel.mentions}"),
    )
    is_open = bool(view.route.channel) and channel.name == view.room.here.name
    sign = tag("span.sign", title[0])
    return _link(Route("chat", channel.name).url, is_open, sign, title[1:], counts)


def _link(url: str, is_open: bool, sign: Html, label: str, counts: Child) -> Html:
    current = "page" if is_open else None
    return tag("a.place", sign, tag("bdi", label), counts, href=url, aria_current=current)


def _head(view: View, where: str, badge: int, is_in: bool) -> Iterator[Item]:
    route, channel = view.route, view.room.channel
    elsewhere = any(each.unread for each in view.room.channels.values() if each is not channel)
    menu = tag(
        "button.round.menu",
        icon("menu"),
        elsewhere and tag("i.dot.primary"),
        data_menu=True,
        aria_label="Menu",
    )
    urgent = ".urgent" * bool(view.room.to_decide)
    needs = route.page != "home" and tag(
        "a.round.narrow",
        icon("inbox"),
        badge and tag(f"span.badge{urgent}", badge),
        href="/",
        aria_label=f"Needs you: {badge}",
    )
    if is_in and route.page in _INSIDE_CHAT:
        back = tag("a.round", icon("back"), href=view.here("chat"), aria_label=f"Back to {where}")
        what = "All changes" if route.whole_thread else _INSIDE_CHAT[route.page]
        title = tag("h1", what, tag("small", f"{where} · #{route.seq}"))
        yield "bar", tag("div.bar", back, title, needs)
        return
    search = is_in and tag("a.round", icon("search"), href=view.here("search"), aria_label="Search")
    tabs = is_in and tag("nav.tabs", (_tab(view, page) for page in _TABS), aria_label=where)
    yield "bar", tag("div.bar", menu, tag("h1", where), tabs, search, needs)
    if is_in and (channel.paused or channel.guarded):
        cause = "is paused" if channel.paused else "waits for a person: agents have talked for long"
        resume: Child = " A moderator can resume it." if channel.paused else " Say anything."
        if channel.moderator:
            resume = view.button("Resume", ResumeChannel(channel.name), "small")
        yield "held", tag("p.strip", f"{where} {cause}.", resume)
    elif is_in and channel.archived:
        yield "held", tag("p.strip", f"{where} is archived, and can only be read.")


def _tab(view: View, page: str) -> Html:
    current = "page" if view.route.page == page else None
    return tag("a", _TABS[page], href=view.here(page), aria_current=current)
