"""A change as a diff to read, with comments that go to its author as one reply."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from party_tui.markup.diff import Row
from party_tui.state.addressing import is_mine
from party_tui.state.review import Comment, Review, fetch_review
from party_tui.web.commands import KeepComment, SendReview, Share, Unfold
from party_tui.web.views.html import Child, Html, Item, icon, tag
from party_tui.web.views.view import View
from relay import wording
from relay.advice import shell
from relay.errors import Refusal
from relay.protocol.model import Counts, Message
from runner.changes.exchange import Asked
from runner.changes.patch import FileDiff

_ROWS_AN_ITEM = 100
_ROWS_AT_ONCE = 500  # of one file
_ROWS_UNASKED = 1200  # of all files
_MOST_FILES = 300
_LONGEST_LINE = 2000
_DEEPEST = 3
_KINDS = {"+": ("plus", "+"), "-": ("minus", "−")}


class Opened(NamedTuple):
    review: Review
    files: list[tuple[int, int]]  # each one's range of rows


def opened(view: View) -> Opened | None:
    store, route = view.store, view.route

    async def read() -> Opened:
        message, to = await store.fetch(route.seq), route.query or None
        watch = view.device.watch
        try:
            review = await fetch_review(store, message, to, thread=route.whole_thread, public=watch)
        except Refusal as refusal:
            if watch and refusal.code == "forbidden":
                raise Refusal("sealed", "That change is private.") from None
            raise
        if watch:
            review.comments = []  # they are not sent yet
        rows = await asyncio.to_thread(review.diff.rows, split=False)
        starts = [at for at, row in enumerate(rows) if not row.hunk]
        return Opened(review, list(zip(starts, [*starts[1:], len(rows)], strict=False)))

    found = view.snapshots.get(Opened, read)
    if found and not view.device.watch:
        found.review.load_comments()
    return found


def _is_a_turns(message: Message) -> bool:
    """Otherwise its patch is an attachment."""
    return bool(message.change or any(each.change for each in message.deliveries))


def counts(found: Counts) -> Child:
    files, added, removed = wording.change(found).rsplit(" ", 2)
    return files, " ", tag("span.added", added), " ", tag("span.removed", removed)


def change(view: View) -> Iterator[Item]:
    if not (found := opened(view)):
        return
    review = found.review
    commits = [commit for each in review.fetched.changes for commit in each.origin.commits]
    yield (
        "overview",
        tag(
            "div.overview",
            tag(
                "h2",
                [(view.name(each), " ") for each in review.fetched.authors],
                "· ",
                counts(review.counts),
            ),
            (tag("p", commit.message.partition("\n")[0][:200]) for commit in commits[:10]),
            (tag("p.aside", doubt) for doubt in review.fetched.doubts),
            (tag("p.aside", remark) for remark in review.fetched.remarks[:20]),
            _how_to_take(review),
            tag("footer", _choices(view, review)),
        ),
    )
    shown = 0
    for index, (start, end) in enumerate(found.files[:_MOST_FILES]):
        size = min(end - start - 1, _ROWS_AT_ONCE)
        is_open = (shown + size <= _ROWS_UNASKED) != (f"f{index}" in view.unfolded)
        shown += size
        yield f"f{index}", _heading(view, review, start, is_open and bool(size))
        if is_open:
            yield from _lines(view, review, start + 1, end)
    if (unlisted := len(found.files) - _MOST_FILES) > 0:
        yield "unlisted", tag("p.note", f"{unlisted:,} more files are not shown here.")


def _choices(view: View, review: Review) -> Iterator[Html]:
    route, room = view.route, view.room
    if not _is_a_turns(review.message):
        return
    other = route._replace(whole_thread=not route.whole_thread)
    label = "The whole thread" if other.whole_thread else "Only this turn"
    yield tag("a.button.small", label, href=other.url)
    mine = all(is_mine(room, author) and author != room.me for author in review.fetched.authors)
    question = f"Let everyone in {room.title(room.here.name)} read and apply this change?"
    question = " ".join([question, *review.fetched.doubts])
    share = Share(room.here.name, route.seq, review.fetched.version, route.query)
    if mine and not route.whole_thread:
        yield view.button("Share", share, "small", data_confirm=question)


def _how_to_take(review: Review) -> Iterator[Html]:
    def line(text: str, which: Asked) -> Html:
        return tag("p.aside", text, tag("code", shell.command(which.step("apply"))))

    fetched = review.fetched
    if fetched.earlier:
        yield line("To take the whole thread, in your checkout: ", fetched.all_of_it)
        yield line("If you have the earlier changes already: ", fetched.asked)
    elif fetched.later:
        yield line("To take it with its later changes, in your checkout: ", fetched.all_of_it)
        yield line("To take only this one: ", fetched.asked)
    else:
        yield line("To take it, in your checkout: ", fetched.asked)


def _heading(view: View, review: Review, at: int, is_open: bool) -> Html:
    row = review.diff.rows(split=False)[at]
    file: FileDiff = review.diff.files[row.file]
    facts = [file.status] * (file.status != "modified") + list(file.remarks)
    fold = view.button(
        icon("down"),
        Unfold(f"f{row.file}"),
        "round",
        aria_label=file.label,
        aria_expanded=str(is_open).lower(),
    )
    comment = not view.device.watch and tag(
        "button.round", icon("thread"), data_row=at, aria_label=f"Comment on {file.name}"
    )
    return tag(
        "div",
        tag(
            f"div.path{'.shut' * (not is_open)}",
            fold,
            tag("code", file.label),
            facts and tag("span.muted", ", ".join(facts)),
            file.added and tag("span.added", f"+{file.added}"),
            file.removed and tag("span.removed", f"−{file.removed}"),
            comment,
        ),
        tag("div.lines", (_comment(view, each, at) for each in review.comments_under(row))),
        data_file=row.file,
    )


def _lines(view: View, review: Review, start: int, end: int) -> Iterator[Item]:
    rows = review.diff.rows(split=False)
    for at in range(start, end, _ROWS_AN_ITEM):
        if at > start and (at - start) % _ROWS_AT_ONCE == 0 and f"r{at}" not in view.unfolded:
            yield f"r{at}", view.button(f"{end - at:,} more lines", Unfold(f"r{at}"), "more")
            return
        stop = min(at + _ROWS_AN_ITEM, end)
        comments = [each for each in review.comments if each.file == rows[at].file]
        if at not in view.drawn or view.drawn[at][0] != comments:
            lines = (_row(view, review, rows, index) for index in range(at, stop))
            drawn = tag(f"div.lines{'.last' * (stop == end)}", lines, data_file=rows[at].file)
            view.drawn[at] = comments, drawn
        yield f"r{at}", view.drawn[at][1]


def _row(view: View, review: Review, rows: Sequence[Row], at: int) -> Child:
    row = rows[at]
    if not (row.lines and (line := row.lines[0])):
        return row.hunk and tag("div.hunk", row.hunk.header)
    look, sign = _KINDS.get(line.kind, ("", ""))
    if len(line.text) > _LONGEST_LINE:
        more = f" … and {len(line.text) - _LONGEST_LINE:,} more characters"
        text: Child = line.text[:_LONGEST_LINE], tag("span.warn", more)
    else:
        stretches = groupby(review.diff.parts(row, line), lambda part: part.changed)
        text = (
            tag(
                "span.changed" if changed else "span",
                (tag(f"span.{p.tone}", p.text) for p in parts),
            )
            for changed, parts in stretches
        )
    number = line.new or line.old
    spaced = line.text[:100].expandtabs(4)
    indent = min(
        (len(spaced) - len(spaced.lstrip())) // 4, _DEEPEST
    )  # where it goes on if it wraps
    if view.device.watch:
        gutter = tag("span", number)
    else:
        gutter = tag("button", number, aria_label=f"Comment on line {number}")
    drawn = tag(
        f"div.line.{look}", gutter, tag("i", sign), tag(f"code.in{indent}", text), data_row=at
    )
    return drawn, (_comment(view, each, at) for each in review.comments_under(row))


def _comment(view: View, comment: Comment, at: int) -> Html:
    about = f"On {'line' + 's' * (comment.first < comment.last)} {comment.lines}"
    return tag(
        "div.remark",
        tag(
            "p",
            tag("small", about if comment.last else "On the file", " · not sent yet"),
            comment.text,
        ),
        view.button("Remove", KeepComment(view.route.url, at, at), "small.quiet"),
        data_reveal=at,
    )


def dock(view: View) -> Iterator[Item]:
    if view.device.watch or not (found := opened(view)):
        return
    count, author = (
        len(found.review.comments),
        ", ".join(map(view.room.short, found.review.fetched.authors)),
    )
    yield (
        "comment",
        tag(
            "form",
            tag(
                "textarea",
                name="text",
                rows=2,
                required=True,
                placeholder="Your comment",
                aria_label="Comment",
            ),
            tag(
                "footer",
                tag("button", "Cancel", type="reset"),
                tag("button.primary", "Add the comment"),
            ),
            id="comment",
            hidden=True,
            data_keep=True,
            data_do=KeepComment(view.route.url),
        ),
    )
    said = f"{count} comment{'s' * (count != 1)}" if count else "Choose a line to comment on it."
    send = count and view.button(f"Send to {author}", SendReview(view.route.url), "primary")
    yield "send", tag("footer", tag("p.aside", said), send)
