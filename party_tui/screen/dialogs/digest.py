"""What needs me, and what has happened since I last looked."""

from collections.abc import Callable, Iterable

from textual import events
from textual.strip import Strip
from textual.widget import Widget

from party_tui.screen.dialogs.base import BROAD, Dialog
from party_tui.screen.text.ink import BOLD
from party_tui.screen.text.lines import BLANK, cells, row
from party_tui.screen.widgets.rows import MOVES, Rows
from party_tui.state.digest import Item, Section, heading, sections
from relay.protocol.digest import Digest

_SHORTEST_QUOTE = 24


class Items(Rows[int]):
    def __init__(self, found: list[Section], choose: Callable[[Item], object]) -> None:
        super().__init__()
        self.shows_cursor = True
        self.listed = [(section, item) for section in found for item in section.items]
        self.items = range(len(self.listed))
        self._choose = choose

    def draw_above(self, index: int, width: int) -> list[Strip]:
        (section, item), ink = self.listed[index], self.ink
        if item is not section.items[0]:
            return []
        count = f" {section.total}" * bool(item.seq), ink.muted
        return [
            *[BLANK] * bool(index),
            row([(section.title, ink.tones[section.tone] + BOLD), count], width),
        ]

    def draw(self, index: int, width: int) -> list[Strip]:
        item, ink = self.listed[index][1], self.ink
        org = "" if "@" in item.who else f"@{self.room.me.partition('@')[2]}"
        head = [("  ", ink.plain), self.status.name(item.who + org), (f" {item.what}", ink.plain)]
        where = [(f"{self.room.title(item.channel)} #{item.seq}", ink.quiet)] if item.seq else []
        about = f"  {item.about}", ink.muted
        if not item.about or cells(head + where) + _SHORTEST_QUOTE < width:
            return [row([*head, about], width, where)]
        return [row(head, width), row([("  ", ink.plain), about], width, where)]

    def choose(self) -> None:
        if self.selected is not None and (item := self.listed[self.selected][1]).seq:
            self._choose(item)

    def on_click(self, event: events.Click) -> None:
        if at := self.item_under(event):
            self.select(at.item, at.row)
            self.choose()


class DigestDialog(Dialog[Item]):
    """Closes with what to go to."""

    def __init__(self, digest: Digest) -> None:
        found = sections(digest, self.room.me)
        keys = {"down": "select", "enter": "go to it"} if found else {}
        super().__init__("Digest", keys, heading(digest, self.status.now), classes="-broad")
        self._list = Items(found, self.finish)

    def parts(self) -> Iterable[Widget]:
        return [self._list]

    def sync(self) -> None:
        width, most = min(self.app.size.width, BROAD) - 4, self.app.size.height - 9
        self._list.fit_height(width, most)
        super().sync()

    async def handle(self, event: events.Key, key: str) -> None:
        if key in MOVES:
            self._list.move(key)
        elif key == "enter":
            self._list.choose()
        elif key == "q":
            self.finish(None)
