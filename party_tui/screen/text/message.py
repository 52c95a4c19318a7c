"""One message of the log, with what became of it."""

import time
from collections.abc import Callable
from functools import lru_cache

from msgspec.structs import replace
from textual.strip import Strip

from party_tui.screen.text import steps
from party_tui.screen.text.ink import BOLD, ITALIC, Ink
from party_tui.screen.text.lines import BLANK, Span, indent, inset, joined, row, wrap
from party_tui.screen.text.prose import PIECE, Prose, pieces
from party_tui.screen.text.status import Status
from party_tui.state.addressing import is_mine
from party_tui.state.phrases import is_news
from party_tui.state.rights import reads_change
from relay import wording
from relay.protocol.model import Counts, Delivery, Message
from relay.steps.transcript import Entry

Tail = Callable[[Delivery], list[Entry]]

# A message longer than this opens in a reader, which draws only the part in view.
UNFOLDS_IN_PLACE = 6 * PIECE
_FOLD_OVER, _FOLD_TO = 28, 18
_MOST_FATES = 8


def local_time(message: Message) -> time.struct_time:
    return time.localtime(wording.moment(message.ts))


def heading(message: Message, quote: str, status: Status, width: int) -> Strip:
    ink, name = status.ink, status.author(message)
    spans = [
        ("◆ " if message.from_agent else "● ", name[1]),
        name,
        (" agent" if message.from_agent and width > 40 else "", ink.muted + ITALIC),
        (time.strftime("  %H:%M", local_time(message)), ink.muted),
        ("  late" if message.late else "", ink.warn),
        (quote and f"  ↳ {quote}", ink.quiet),
    ]
    return row(spans, width, [(f" #{message.seq}", ink.quiet)])


def numbered(line: Strip, message: Message, ink: Ink, width: int) -> Strip:
    """The first line of one that has no heading, with its number if there is room."""
    number = row([(f" #{message.seq}", ink.quiet)], width)
    room = width - number.cell_length
    return Strip.join([line.extend_cell_length(room), number]) if line.cell_length <= room else line


def content(
    message: Message, status: Status, prose: Prose, width: int, tail: Tail, *, unfolded: bool
) -> list[Strip]:
    ink, width = prose.ink, width - 2
    if not message.sender:
        notice = message.body if unfolded else message.body[: 2 * PIECE]
        return indent(wrap([(notice, ink.muted + ITALIC)], width), ("· ", ink.muted))
    lines = wrap([(message.subject, BOLD)], width) if message.subject else []
    if message.redacted:
        lines += wrap([("This message was erased.", ink.muted + ITALIC)], width)
    elif message.body:
        lines += body(message.body, prose, width, unfolded=unfolded)
    for file in message.attachments:
        label = [(f"▤ {file.name}", ink.info), (f"  {wording.size(file.size)}", ink.muted)]
        lines.append(row(label, width))
    if not message.redacted:
        lines += _change(message, status, width)
    if message.kind == "decision":
        lines += _decision(message, status, width)
    else:
        lines += _fates(message, status, width, tail, unfolded)
    return inset(lines or [BLANK], 2)


def counts(added: int, removed: int, ink: Ink) -> list[Span]:
    parts = [(f"+{added}" * bool(added), ink.good), (f"−{removed}" * bool(removed), ink.bad)]
    return joined(parts, (" ", ink.plain))


def change_size(size: Counts, ink: Ink) -> list[Span]:
    files = f"{size.files} file{'s' * (size.files != 1)} "
    return [(files, ink.plain), (f"+{size.added} ", ink.good), (f"−{size.removed}", ink.bad)]


def _change(of: Message | Delivery, status: Status, width: int) -> list[Strip]:
    if not of.change:
        return []
    ink = status.ink
    spans = [("± ", ink.primary), *change_size(of.change, ink)]
    if reads_change(status.room, of):
        spans.append((f" · /diff {of.seq}", ink.muted))
    if of.branch:
        spans.append((f" · {wording.worktree(of.branch)}", ink.muted))
    return [row(spans, width)]


def folds(message: Message, prose: Prose, width: int) -> bool:
    return len(message.deliveries) > _MOST_FATES or _is_long(message.body, prose, width - 2)


def _is_long(text: str, prose: Prose, width: int) -> bool:
    plainly = len(text) > 2 * PIECE or text.count("\n") > 2 * _FOLD_OVER
    return plainly or len(_drawn(text, prose, width)) > _FOLD_OVER


def body(text: str, prose: Prose, width: int, *, unfolded: bool = False) -> list[Strip]:
    if unfolded or not _is_long(text, prose, width):
        return _drawn(text, prose, width)
    start = "\n".join(text[: 2 * PIECE].split("\n")[: 4 * _FOLD_OVER])
    lines = _drawn(start, prose, width)
    more = f"{len(lines) - _FOLD_TO} more lines"
    if len(start) < len(text):
        more = f"{wording.size(len(text.encode()))} in all"
    return [*lines[:_FOLD_TO], _fold(more, prose.ink, width)]


def _fold(more: str, ink: Ink, width: int) -> Strip:
    return row([(f"▾ {more}", ink.primary), (" · select it, then Space", ink.muted)], width)


@lru_cache(256)
def _drawn(text: str, prose: Prose, width: int) -> list[Strip]:
    return [line for piece in pieces(text) for line in prose.lines(piece, width)]


def _decision(message: Message, status: Status, width: int) -> list[Strip]:
    ink = status.ink
    decision = status.room.decisions.get((message.channel, message.seq))
    if not decision:
        if answer := status.room.here.shown_log.answer_to(message.seq):
            chosen = [("✓ ", ink.good), status.author(answer), (" decided: ", ink.muted)]
            return [row([*chosen, (answer.body, ink.plain)], width)]
        return [row([("– no longer waiting for a decision", ink.muted)], width)]
    if not decision.yours:
        return [row([(f"□ waiting for {status.owner(decision.sender)}", ink.muted)], width)]
    return wrap([("■ waiting for you", ink.warn + BOLD), (" · Ctrl+G answers", ink.muted)], width)


def _fates(message: Message, status: Status, width: int, tail: Tail, unfolded: bool) -> list[Strip]:
    room, ink = status.room, status.ink
    shown = [each for each in message.deliveries if is_news(each, message, room.me)]
    hidden = 0 if unfolded else max(len(shown) - _MOST_FATES, 0)
    lines: list[Strip] = []
    for delivery in shown[: len(shown) - hidden]:
        last = delivery is shown[-1]
        latest = tail(delivery) if is_mine(room, delivery.to) else []
        state = status.fate(replace(delivery, activity=None) if latest else delivery)
        spans = [status.name(delivery.to), (" ", ink.plain), *state]
        # A reason is worth a second line; an activity, which keeps changing, is not.
        fate = [row(spans, width - 2, [(f"/log {delivery.seq}", ink.muted)] if latest else [])]
        if delivery.state not in ("running", "claimed"):
            fate = wrap(spans, width - 2)[:3]
        fate += [steps.brief(entry, status, width - 2) for entry in latest]
        if not delivery.answer_seq:
            fate += _change(delivery, status, width - 2)
        if delivery.contract:
            fate += wrap(status.contract(delivery), width - 2)
        lines += indent(
            fate, ("╰ " if last else "├ ", ink.faint), ("  " if last else "│ ", ink.faint)
        )
    return [*lines, _fold(f"{hidden} more", ink, width)] if hidden else lines
