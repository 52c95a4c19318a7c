"""One message of the log."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime
from pathlib import PurePath
from urllib.parse import quote

from party_tui.state import rights
from party_tui.state.phrases import is_news
from party_tui.web.commands import Unfold
from party_tui.web.route import Route
from party_tui.web.views import decision as decisions
from party_tui.web.views.change import counts
from party_tui.web.views.fate import fate
from party_tui.web.views.html import Child, Html, icon, tag
from party_tui.web.views.prose import prose
from party_tui.web.views.view import View
from relay import limits, wording
from relay.actions import contests
from relay.actions.changes import PATCH_ENDINGS
from relay.actions.options import has_text
from relay.protocol.chat import Redact
from relay.protocol.model import Attachment, Message
from relay.text import one_line

# SVG can hold a script, so it is a download like any other file.
PICTURES = {
    ".png": "image/png",
    ".jpg": "image/jpeg",
    ".jpeg": "image/jpeg",
    ".gif": "image/gif",
    ".webp": "image/webp",
    ".avif": "image/avif",
}
_LARGEST_INLINE = 8 * limits.MIB
_FOLD_OVER, _FOLD_LINES = 2400, 30


def picture_type(file: Attachment) -> str | None:
    return PICTURES.get(PurePath(file.name).suffix.lower())


def local_time(view: View, message: Message) -> datetime:
    return datetime.fromtimestamp(wording.moment(message.ts), view.zone)


def quoted(view: View, message: Message, width: int = 80) -> str:
    files = ", ".join(file.name for file in message.attachments)
    said = one_line(message.body or files, width) or "(erased)"
    return f"{view.room.short(message.sender) or 'Notice'}: {said}"


def draw(view: View, message: Message, *, headed: bool = True, quote: str = "") -> Html:
    """`quote` is the start of what it replies to."""
    looks = ".focus" * (view.route.page == "chat" and view.route.seq == message.seq)
    if not message.sender:
        return tag(f"article.notice{looks}", icon("info"), tag("p", message.body[:_FOLD_OVER]))
    to_me = message.kind == "message" and any(d.to == view.room.me for d in message.deliveries)
    parent = Route("chat", message.channel, message.reply_to or 0).url
    return tag(
        f"article.message{looks}{'.to-me' * to_me}{'.continued' * (not headed)}",
        headed and (view.avatar(message.sender, message.from_agent), _heading(view, message)),
        quote and tag("a.quote", icon("reply"), tag("span", quote), href=parent),
        _content(view, message),
        _tools(view, message),
    )


def _heading(view: View, message: Message) -> Html:
    return tag(
        "header",
        view.name(message.sender, message.from_agent),
        message.from_agent and tag("span.kind", "agent"),
        tag("time", f"{local_time(view, message):%H:%M}", datetime=message.ts),
        message.late and tag("span.warn", "late"),
        tag("span.number", f"#{message.seq}"),
    )


def _content(view: View, message: Message) -> Iterator[Child]:
    room = view.room
    pending = room.decisions.get((message.channel, message.seq))
    if pending and pending.yours:
        yield tag(
            "div.card.urgent", decisions.question(view, pending), decisions.answers(view, pending)
        )
        return
    yield text(view, message)
    if pending:
        yield tag("p.aside", f"□ waiting for {view.phrases.owner(pending.sender)}")
    elif message.kind == "decision":
        answer = room.here.shown_log.answer_to(message.seq)
        decided = answer and f"✓ {room.short(answer.sender)} decided: {one_line(answer.body)}"
        yield tag("p.aside", decided or "– no longer waiting for a decision")
    else:
        yield (fate(view, d) for d in message.deliveries if is_news(d, message, room.me))
        if mixed := contests.mixed_work(message.deliveries, room.here.members.values()):
            yield tag("p.aside", mixed)


def text(view: View, message: Message) -> Iterator[Child]:
    """Its subject, words and files."""
    if message.redacted:
        yield tag("p.aside", "This message was erased.")
        return
    yield message.subject and tag("h4", message.subject)
    key, body = fold_key(message), message.body
    start = "\n".join(body[:_FOLD_OVER].split("\n")[:_FOLD_LINES])
    is_long, unfolded = len(start) < len(body.rstrip()), key in view.unfolded
    drawn = body and prose(body if unfolded else start, view.room.here.roster, view.room.me)
    yield tag("div.folded", drawn) if is_long and not unfolded else drawn
    if is_long:
        label = "Show less" if unfolded else f"Show all {wording.size(len(body.encode()))}"
        yield view.button(label, Unfold(key), "link")
    if message.change:
        url = Route("change", message.channel, message.seq).url
        branch = message.branch and tag("bdi", tag("small", wording.worktree(message.branch)))
        size = tag("span", counts(message.change))
        if rights.reads_change(view.room, message, watching=view.device.watch):
            yield tag("div.files", tag("a.file", icon("diff"), size, branch, href=url))
        else:
            yield tag("p.aside", size, " ", branch)
    if message.attachments:
        yield tag("div.files", (_file(view, message, i) for i in range(len(message.attachments))))


def fold_key(message: Message) -> str:
    return f"{message.seq}/{message.channel}"[:200]


def _file(view: View, message: Message, index: int) -> Html:
    file = message.attachments[index]
    url = f"/file/{quote(message.channel, safe='')}/{message.seq}/{index}"
    url += f"?key={quote(view.key, safe='')}" if view.key else ""
    if picture_type(file) and file.size <= _LARGEST_INLINE:
        image = tag("img", src=url, alt=file.name, loading="lazy")
        return tag("a.picture", image, href=url, target="_blank")
    size = tag("small", wording.size(file.size))
    if file.name.lower().endswith(PATCH_ENDINGS):
        url = Route("change", message.channel, message.seq).url
        return tag("a.file", icon("diff"), tag("bdi", file.name), size, href=url)
    return tag("a.file", icon("file"), tag("bdi", file.name), size, href=url, download=True)


def _tools(view: View, message: Message) -> Html:
    def labelled(label: str) -> dict[str, str]:
        return {"aria_label": label, "title": label}

    writes = has_text(message) and not view.device.watch
    thread = Route("thread", message.channel, message.thread or message.seq).url
    reply = {"data_reply": str(message.seq), "data_quote": quoted(view, message, 60)}
    erase = f"Erase #{message.seq} and its files for everyone, for good?"
    return tag(
        "div.tools",
        writes and tag("button", icon("reply"), **reply, **labelled("Reply")),
        view.route.page != "thread" and tag("a", icon("thread"), href=thread, **labelled("Thread")),
        writes
        and rights.may_erase(view.room, message)
        and view.button(
            icon("trash"),
            Redact(message.channel, message.seq),
            "",
            data_confirm=erase,
            **labelled("Erase"),
        ),
    )
