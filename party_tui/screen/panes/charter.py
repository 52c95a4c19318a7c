from textual.strip import Strip

from party_tui.screen.panes.base import Pane
from party_tui.screen.text.lines import BLANK, Span
from party_tui.screen.text.prose import Piece, pieces
from party_tui.state.room import Topic
from relay.rules.charter import without_markers


class Charter(Pane[tuple[int, Piece]]):
    TOPICS = Topic.CHARTER
    SELECTS = False

    def collect(self) -> list[tuple[int, Piece]]:
        self.ui.store.want_charter()
        charter = self.room.here.charter
        body = without_markers(charter.body).strip() if charter else ""
        return list(enumerate(pieces(body))) if body else []

    def key(self, item: tuple[int, Piece]) -> int:
        return item[0]

    def footnote(self) -> list[Span]:
        charter = self.room.here.charter
        return [(f"revision {charter.revision}", self.ink.muted)] if charter else []

    def draw_above(self, index: int, width: int) -> list[Strip]:
        return [] if index else [BLANK]

    def draw(self, index: int, width: int) -> list[Strip]:
        return self.ui.prose.lines(self.items[index][1], width)

    def when_empty(self) -> str:
        if self.room.here.charter is None:
            return "Loading…"
        return "No charter yet. Every agent here reads it before each turn: press e to write one."
