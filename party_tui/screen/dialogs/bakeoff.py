"""Several agents' answers to one request, side by side."""

from collections.abc import Iterable

from textual import events
from textual.containers import Horizontal
from textual.strip import Strip
from textual.widget import Widget

from party_tui.screen.dialogs.base import Dialog
from party_tui.screen.dialogs.document import markdown, paragraph
from party_tui.screen.text.lines import inset, wrap
from party_tui.screen.widgets.canvas import Bar, set_titles
from party_tui.screen.widgets.rows import MOVES, Block, Reader
from relay.actions import options
from relay.protocol.model import OPEN_STATES, Delivery, Message
from relay.text import one_line

_NARROWEST_COLUMN = 36


class Bakeoff(Dialog[int]):
    """Closes with the `seq` of an answer to reply to."""

    def __init__(self, request: Message) -> None:
        replying = {} if self.ui.read_only else {"r": "reply"}
        keys = {"right": "next", "down": "scroll", "y": "copy", **replying}
        super().__init__(f"Bakeoff · #{request.seq}", keys, classes="-full")
        self._request = request
        self.columns = [Reader() for _ in options.requests(request)]
        self._current = 0

    def parts(self) -> Iterable[Widget]:
        return Bar(self._draw_request), Horizontal(*self.columns)

    def _draw_request(self, width: int) -> list[Strip]:
        request, ui = self._request, self.ui
        asker = self.status.author(request)
        text = ui.prose.marked(f"  {one_line(request.body, 2 * width - 40)}", ui.ink.plain)
        return inset(wrap([asker, *text], width - 2))

    def sync(self) -> None:
        self._request = self.ui.store.message(self._request.seq) or self._request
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
        fate = self.status.fate(delivery)
        tokens = f" · {delivery.tokens:,} tokens" if delivery.tokens else ""
        blocks = [paragraph(*fate, (tokens, ink.muted)), paragraph()]
        if answer := self._answer(delivery):
            files = [paragraph((f"▤ {file.name}", ink.info)) for file in answer.attachments]
            return blocks + markdown(answer.body, ui.prose) + files
        if delivery.state in OPEN_STATES:
            return [*blocks, paragraph(("Its answer will show here.", ink.muted))]
        return [*blocks, paragraph((delivery.detail or "It gave no answer.", ink.muted))]

    async def handle(self, event: events.Key, key: str) -> None:
        answer = self._answer(options.requests(self._request)[self._current])
        if key in MOVES:
            self.columns[self._current].move(key)
        elif key in ("left", "right", "h", "l", "tab"):
            step = -1 if key in ("left", "h") else 1
            self._current = (self._current + step) % len(self.columns)
            self.tick()
        elif key == "y" and answer:
            self.ui.terminal.copy(answer.body)
            self.ui.show_toast("Copied.")
        elif key == "r" and answer and not self.ui.read_only:
            self.finish(answer.seq)
