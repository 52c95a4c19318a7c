"""A decision, with all that is needed to take it."""

from __future__ import annotations

from party_tui.markup.code import exact
from party_tui.state.phrases import asks, meaning
from party_tui.web.route import Route
from party_tui.web.views.html import Html, tag
from party_tui.web.views.prose import prose
from party_tui.web.views.view import View
from relay import wording
from relay.proofs import texts
from relay.protocol.decisions import Decide
from relay.protocol.model import Decision
from relay.text import one_line


def card(view: View, decision: Decision) -> Html:
    """For the list of what needs me, where the chat around it is not in view."""
    room = view.room
    place = Route("chat", decision.channel, decision.seq).url
    head = tag(
        "header",
        view.avatar(decision.sender, True),
        tag("h3", view.name(decision.sender, True), " ", asks(decision)),
        tag("a.where", room.title(decision.channel), " · ", view.time(decision.ts), href=place),
    )
    about = view.store.context_of(decision)
    context = about and tag(
        "a.context",
        view.name(about.sender, about.from_agent),
        " had asked: ",
        one_line(about.body, 200),
        href=Route("chat", about.channel, about.seq).url,
    )
    return tag(
        "article.card.urgent", head, question(view, decision), context, answers(view, decision)
    )


def question(view: View, decision: Decision) -> Html:
    decision = view.shown(decision)
    if decision.kind == "question":
        return prose(decision.question, view.room.here.roster, view.room.me)
    # What is to be approved is shown as it is: Markdown could dress it up.
    asked, quoted = map(exact, texts.parts(decision))
    files = decision.consent.files if decision.consent else []
    names = ", ".join(f"{exact(file.name)} ({wording.size(file.size)})" for file in files)
    return tag(
        "div.prose",
        tag("p", asked),
        quoted and tag("pre.exact", tag("code", quoted)),
        names and tag("p.aside", f"With it: {names}"),
        (grants := wording.consent(decision)) and tag("p", grants),
    )


def answers(view: View, decision: Decision) -> Html:
    if view.device.watch:
        return tag("p.aside", "This screen only watches. Answer on another device.")

    def decide(choice: str = "") -> Decide:
        return Decide(decision.channel, decision.seq, choice)

    def option(choice: str) -> Html:
        means = meaning(decision, choice)
        look = "choice" + (".refuse" if decision.kind != "question" and choice == "deny" else "")
        label = tag("b", exact(choice)), means and tag("small", means)
        return view.button(label, decide(choice), look)

    # An empty box beside a request that would write anyway would be a lie.
    only_reads = decision.consent and decision.consent.level == "read-only"
    may_write = only_reads and tag(
        "label.check",
        tag("input", type="checkbox", name="access", value="workspace-write"),
        "Let it write in the workspace",
    )
    options = tag(f"div.choices.{decision.kind}", map(option, decision.options))
    words = "Or in your own words" if decision.options else "Your answer"
    own_words = view.form(
        decide(),
        tag("input", name="choice", required=True, placeholder=words, aria_label=words),
        tag("button", "Answer"),
        look="inline",
    )
    return tag(
        "div.decision",
        decision.options and view.form(decide(), may_write, options),
        decision.kind == "question" and own_words,
    )
