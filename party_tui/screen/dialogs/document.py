"""Long text to read, and the blocks that it is made of."""

from collections.abc import Iterable, Sequence
from functools import partial

from rich.style import Style
from textual import events
from textual.geometry import Size
from textual.widget import Widget

from party_tui.markup.markdown import Code
from party_tui.screen.dialogs.base import BROAD, Dialog
from party_tui.screen.text.lines import Span, wrap
from party_tui.screen.text.prose import Prose, pieces, short_lines, split
from party_tui.screen.widgets.rows import MOVES, Block, Reader
from relay.protocol.model import Message


def markdown(text: str, prose: Prose) -> list[Block]:
    return [partial(prose.lines, piece) for piece in pieces(text)]


def code(text: str, language: str, prose: Prose) -> list[Block]:
    whole = Code(language, tuple(short_lines(text.removesuffix("\n"))))
    return [partial(prose.lines, (part,)) for part, _ in split(whole)]


def literal(text: str, style: Style) -> list[Block]:
    return [paragraph((line, style)) for line in short_lines(text)]


def paragraph(*spans: Span) -> Block:
    return partial(wrap, spans)


class Document(Dialog[str]):
    """Closes with whichever of `actions`' keys was pressed, or when its `source` is erased."""

    def __init__(
        self,
        title: str,
        blocks: Sequence[Block],
        actions: dict[str, str] | None = None,
        source: Message | None = None,
    ) -> None:
        self._actions = actions or {}
        super().__init__(title, {"down": "scroll", **self._actions}, classes="-broad")
        self._reader = Reader()
        self._reader.read(blocks)
        self._fitted = Size()
        self._source = source

    def parts(self) -> Iterable[Widget]:
        return [self._reader]

    def sync(self) -> None:
        source = self._source and self.ui.store.message(self._source.seq, self._source.channel)
        if source and source.redacted:
            self.ui.show_toast(f"#{source.seq} was erased meanwhile.")
            self.finish(None)
            return
        if self._fitted != (size := self.app.size):
            self._fitted = size
            self._reader.fit_height(min(size.width, BROAD) - 4, size.height - 5)
        super().sync()

    async def handle(self, event: events.Key, key: str) -> None:
        if key in self._actions:
            self.finish(key)
        elif key in (*MOVES, "space"):
            self._reader.move("pagedown" if key == "space" else key)
        elif key == "q":
            self.finish(None)
