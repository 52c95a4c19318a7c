"""Who is here: presence, the division table, and the charter."""

from __future__ import annotations

from collections.abc import Iterator

from party_tui.state import addressing, rights
from party_tui.state.phrases import by_urgency, grant_terms, granted
from party_tui.web.commands import Converse, EndGrant, SetAgent, Unfold
from party_tui.web.views.html import Child, Html, Item, empty, tag, toned
from party_tui.web.views.prose import prose
from party_tui.web.views.view import View
from relay import wording
from relay.protocol.guards import Grant, ListGrants, PauseAgent
from relay.protocol.machines import DEFAULT
from relay.protocol.model import Member
from relay.rules.charter import without_markers

_MOST_BESIDE = 60
_MOST_LISTED = 500


def summary(view: View, member: Member, *more: Child) -> Iterator[Html]:
    phrases, agent = view.phrases, member.kind == "agent"
    dot = tag(f"i.dot.{phrases.presence_sign(member)[1]}.{member.status}")
    yield tag("span.face", view.avatar(member.address, agent), dot)
    you = member.address == view.room.me and tag("small", " you")
    state = tag("span.state", toned(phrases.presence(member)))
    runs = _runs_with(member)
    yield tag("span.about", tag("span", view.name(member.address, agent), you), state, runs, more)


def _runs_with(member: Member) -> Child:
    words = wording.runs_with(member)
    if words[-1:] == [wording.UNSANDBOXED]:
        return tag("span.state", toned([(words.pop(), "warn")]), " · ", " · ".join(words))
    return words and tag("span.state", " · ".join(words))


def presence(view: View) -> Iterator[Item]:
    """Beside the chat, where the window is wide."""
    for kind, title, members in _groups(view, _MOST_BESIDE):
        yield kind, tag("h2.section", title)
        for member in members:
            mention = f"@{addressing.handle(view.room, member)} "
            row = tag("button.member", summary(view, member), data_insert=mention)
            yield f"p{member.id}", row


def division(view: View) -> Iterator[Item]:
    for kind, title, members in _groups(view, _MOST_LISTED):
        yield f"{kind}s", tag("h2.section", title, tag("span.count", len(members)))
        for member in members:
            grants = f"grants:{member.address}" in view.unfolded and _grants(view, member)
            yield f"p{member.id}", tag("div.card.list", _row(view, member), grants)
            # Apart from its row, whose every change would wipe what is being typed.
            if member.settings and f"set:{member.address}" in view.unfolded:
                yield f"set{member.id}", tag("div.card.list", _settings(view, member))


def _grants(view: View, agent: Member) -> Html:
    def row(grant: Grant) -> Html:
        about = tag("span.about", granted(grant), tag("span.state", grant_terms(grant)))
        return tag(
            "div.member", about, view.button("End", EndGrant(agent.address, grant.who), "small")
        )

    if (grants := view.read(ListGrants(agent.address), agent.address)) == []:
        return tag("p.member.aside", f"{agent.name} has no grants and no kept approvals.")
    # A kept approval spells out a call, which a screen that only watches is not shown.
    shown = [one for one in grants or [] if not (one.id and view.device.watch)]
    hidden = len(shown) < len(grants or []) and tag("p.member.aside", "Kept approvals are private.")
    return tag("div.list", map(row, shown), hidden)


def _settings(view: View, agent: Member) -> Html:
    model = tag(
        "input",
        name="model",
        placeholder=agent.model or DEFAULT,
        autocapitalize="none",
        spellcheck="false",
        autofocus=True,
    )
    efforts = [tag("option", f"As it is: {agent.effort or DEFAULT}", value="")]
    efforts += (tag("option", one) for one in (*agent.settings.get("effort", ()), DEFAULT))
    return tag(
        "section.panel",
        tag("p.aside", f"For {agent.name}, from its next turn. “{DEFAULT}” leaves it to its CLI."),
        view.form(
            SetAgent(agent.address),
            "model" in agent.settings and tag("label", "Model", model),
            "effort" in agent.settings
            and tag("label", "Effort", tag("select", efforts, name="effort")),
            tag("button.primary", "Set"),
            look="fields",
        ),
    )


def _groups(view: View, most: int) -> Iterator[tuple[str, str, list[Member]]]:
    members = sorted(view.room.here.members.values(), key=by_urgency)
    for kind, title in ("agent", "Agents"), ("human", "People"):
        if found := [member for member in members if member.kind == kind]:
            yield kind, title, found[:most]


def _row(view: View, member: Member) -> Html:
    room = view.room
    name = room.short(member.address)
    role = tag("span.role", member.role, member.role and " · ", tag("small", member.account))
    place = member.folder and tag("span.state", wording.whereabouts(member))
    is_held = rights.may_release(room, member)
    is_mine = member.kind == "agent" and addressing.is_mine(room, member.address)
    verb = "Resume" if is_held else "Pause"
    hold = PauseAgent(member.address, not is_held)
    return tag(
        "div.member",
        summary(view, member, place, role),
        tag(
            "span.buttons",
            bool(member.settings)
            and not view.device.watch
            and view.button(
                "Model", Unfold(f"set:{member.address}"), "small", aria_label=f"Model of {name}"
            ),
            is_mine
            and view.button(
                "Grants",
                Unfold(f"grants:{member.address}"),
                "small",
                aria_label=f"Grants of {name}",
            ),
            is_mine
            and not room.channel.paused
            and view.button(verb, hold, "small", aria_label=f"{verb} {name}"),
            member.address != room.me
            and not (room.channel.peer or view.is_guest)
            and view.button(
                "Message", Converse(member.address), "small", aria_label=f"Message {name}"
            ),
        ),
    )


def charter(view: View) -> Iterator[Item]:
    view.store.want_charter()
    if not (found := view.room.here.charter):
        return
    if body := without_markers(found.body).strip():
        text = prose(body, view.room.here.roster, view.room.me)
        yield (
            "charter",
            tag("article.card.document", text, tag("p.aside", f"Revision {found.revision}")),
        )
    else:
        yield empty("file", "No charter yet", "Every agent here would read it before each turn.")
