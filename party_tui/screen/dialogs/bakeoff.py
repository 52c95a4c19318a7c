"""Several agents' answers to one request, and their changes, side by side."""

from collections.abc import Iterable
from functools import partial
from typing import Literal

from textual import events
from textual.containers import Horizontal
from textual.strip import Strip
from textual.widget import Widget

from party_tui.screen.dialogs.base import Dialog
from party_tui.screen.dialogs.document import markdown, paragraph
from party_tui.screen.text.diff import draw_row
from party_tui.screen.text.lines import inset, wrap
from party_tui.screen.text.message import change_size
from party_tui.screen.widgets.canvas import Bar, set_titles
from party_tui.screen.widgets.rows import MOVES, Block, Reader
from party_tui.state.review import Review, fetch_review
from party_tui.state.store import RoomStore
from relay.actions import contests, options
from relay.errors import Refusal
from relay.protocol.model import OPEN_STATES, Decision, Delivery, Message
from relay.text import one_line

Action = Literal["reply", "review", "keep", "decide"]

_NARROWEST_COLUMN = 36
_MOST_ROWS = 2000


async def whole_entry(store: RoomStore, request: Message, delivery: Delivery) -> Review:
    """That agent's change, with what it has revised since."""
    if delivery.change:
        review = await fetch_review(store, request, delivery.to)
        if not review.fetched.later:
            return review
    return await fetch_review(store, request, delivery.to, thread=True)


class Bakeoff(Dialog[tuple[Action, int]]):
    """Closes with what to do, and with which column."""

    def __init__(self, request: Message, column: int = 0) -> None:
        super().__init__(f"Bakeoff · #{request.seq}", {}, classes="-full")
        self._request = request
        self.columns = [Reader() for _ in options.requests(request)]
        self._current = column
        self.revisions: dict[str | None, Message] = {}  # each agent's last, if it has a change
        self._follow_ups: dict[str, Delivery] = {}  # what each is still to do in the thread
        self._changes: dict[tuple[int, str], list[Block]] = {}

    def parts(self) -> Iterable[Widget]:
        return Bar(self._draw_request), Horizontal(*self.columns)

    def _draw_request(self, width: int) -> list[Strip]:
        request, ui = self._request, self.ui
        asker = self.status.author(request)
        text = ui.prose.marked(f"  {one_line(request.body, 2 * width - 40)}", ui.ink.plain)
        lines = wrap([asker, *text], width - 2)
        if mixed := contests.mixed_work(request.deliveries, ui.room.here.members.values()):
            lines += wrap([(f"{mixed} /compare keeps agents apart.", ui.ink.warn)], width - 2)
        return inset(lines)

    @property
    def _chosen(self) -> Delivery:
        return options.requests(self._request)[self._current]

    @property
    def decision(self) -> Decision | None:
        """One that holds up this request or a revision: the chosen agent's, if it has one."""
        channel = self._request.channel
        seqs = self._request.seq, *(one.seq for one in self._follow_ups.values())
        waiting = [one for one in self.ui.room.to_decide if one.channel == channel]
        waiting = [one for one in waiting if one.about in seqs]
        return min(waiting, key=lambda one: one.sender != self._chosen.to, default=None)

    def has_change(self, delivery: Delivery) -> bool:
        return bool(delivery.change) or delivery.to in self.revisions

    def _actions(self) -> dict[str, Action]:
        chosen, writes = self._chosen, not self.ui.read_only
        offered: list[tuple[str, Action, object]] = [
            ("C", "review", self.has_change(chosen)),
            ("r", "reply", writes and chosen.answer_seq),
            ("ctrl+y", "keep", writes and (self.has_change(chosen) or chosen.answer_seq)),
            ("ctrl+g", "decide", writes and self.decision),
        ]
        return {key: action for key, action, applies in offered if applies}

    def sync(self) -> None:
        self._request = self.ui.store.message(self._request.seq) or self._request
        if self._request.redacted:
            self.finish(None)
            return
        request = self._request
        later = [
            one
            for one in self.ui.room.here.log.messages
            if one.thread == request.thread and one.seq > request.seq
        ]
        self.revisions = {
            one.sender: one for one in later if one.change and (one.reply_to or 0) > request.seq
        }
        self._follow_ups = {
            each.to: each
            for one in later
            for each in options.requests(one)
            if each.state in OPEN_STATES and each.steer not in ("waiting", "taken")
        }
        actions = {k: each.replace("keep", "keep this one") for k, each in self._actions().items()}
        self.keys = {"right": "next", "down": "scroll", "y": "copy", **actions}
        self.tick()
        super().sync()

    def tick(self) -> bool:
        ui, changed = self.ui, False
        fit = max((self.app.size.width - 2) // _NARROWEST_COLUMN, 1)
        first = max(self._current - fit + 1, 0)
        pairs = zip(self.columns, options.requests(self._request), strict=False)
        for index, (column, delivery) in enumerate(pairs):
            column.display = first <= index < first + fit
            column.set_class(index == self._current, "-active")
            if column.display:
                name = self.status.name(delivery.to, agent=True)
                place = [(f"{index + 1} of {len(self.columns)}", ui.ink.muted)]
                set_titles(column, [name], place if fit < len(self.columns) else None)
                changed |= column.read(self._blocks(delivery))
        return changed

    def _answer(self, delivery: Delivery) -> Message | None:
        return self.ui.store.message(delivery.answer_seq) if delivery.answer_seq else None

    def _blocks(self, delivery: Delivery) -> list[Block]:
        ui, ink = self.ui, self.ink
        tokens = f" · {delivery.tokens:,} tokens" if delivery.tokens else ""
        blocks = [paragraph(*self.status.fate(delivery), (tokens, ink.muted))]
        revision = self.revisions.get(delivery.to)
        if revision:
            blocks.append(paragraph((f"± with its revision, #{revision.seq}", ink.primary)))
        elif delivery.change:
            blocks.append(paragraph(("± ", ink.primary), *change_size(delivery.change, ink)))
        if more := self._follow_ups.get(delivery.to):
            blocks.append(paragraph((f"then #{more.seq} ", ink.muted), *self.status.fate(more)))
        blocks.append(paragraph())
        if answer := self._answer(delivery):
            if answer.redacted:
                return [*blocks, paragraph(("Its answer was erased.", ink.muted))]
            blocks += markdown(answer.body, ui.prose)
            blocks += [paragraph((f"▤ {file.name}", ink.info)) for file in answer.attachments]
        elif delivery.state in OPEN_STATES:
            blocks.append(paragraph(("Its answer will show here.", ink.muted)))
        else:
            blocks.append(paragraph((delivery.detail or "It gave no answer.", ink.muted)))
        if revision:
            blocks += [paragraph(), *markdown(revision.body, ui.prose)]
        key = delivery.id, f"{delivery.change} {revision and revision.seq}"
        if self.has_change(delivery) and key not in self._changes:
            self._changes[key] = []
            ui.spawn(self._fetch(delivery, self._changes[key]))
        return blocks + self._changes.get(key, [])

    async def _fetch(self, delivery: Delivery, blocks: list[Block]) -> None:
        try:
            diff = (await whole_entry(self.ui.store, self._request, delivery)).diff
        except Refusal as refusal:
            blocks += [paragraph(), paragraph((refusal.message, self.ink.muted))]
        else:
            for at in (rows := diff.rows(split=False))[:_MOST_ROWS]:
                blocks += [paragraph()] * (not at.hunk)
                blocks.append(partial(draw_row, diff, at, ink=self.ink))
            if rows[_MOST_ROWS:]:
                blocks.append(paragraph(("There is more. C reviews all of it.", self.ink.warn)))
        if not self.result.done():
            self.tick()

    async def handle(self, event: events.Key, key: str) -> None:
        if key in MOVES:
            self.columns[self._current].move(key)
        elif key in ("left", "right", "h", "l", "tab"):
            step = -1 if key in ("left", "h") else 1
            self._current = (self._current + step) % len(self.columns)
            self.sync()
        elif key == "y" and (answer := self._answer(self._chosen)):
            self.ui.terminal.copy(answer.body)
            self.ui.show_toast("Copied.")
        elif action := self._actions().get(key):
            self.finish((action, self._current))
