from collections.abc import Sequence
from typing import ClassVar, TypeVar

from textual import events

from party_tui.screen.table import first_key
from party_tui.screen.text.keys import underlined
from party_tui.screen.text.lines import Span
from party_tui.screen.widgets.canvas import set_titles
from party_tui.screen.widgets.rows import Rows
from party_tui.state.room import Topic
from party_tui.state.store import RoomStore

T = TypeVar("T")


class Pane(Rows[T]):
    """`id` is also the name of the command that goes to it."""

    TOPICS: ClassVar[Topic]
    SHOWS_TIMES = False
    COUNTED = False

    def collect(self) -> Sequence[T]:
        raise NotImplementedError

    def heading(self) -> list[Span]:
        count = f" {len(self.items)}" if self.COUNTED and self.items else ""
        name = self.id or ""
        return [*underlined(name, first_key(name), self.ink.plain), (count, self.ink.muted)]

    def footnote(self) -> list[Span]:
        return []

    def message_at(self) -> tuple[str, int] | None:
        """The channel and number of the message that the cursor stands for."""
        return None

    def select(self, index: int, row: int | None = None) -> None:
        if self.key(self.items[index]) != self.cursor:
            self.ui.changed(Topic.COMPOSER)  # the footer offers what applies to the selection
        super().select(index, row)

    def activate(self, item: T) -> None:
        """The item was chosen, by Enter or a second click."""
        self.ui.run("actions")

    def sync(self, topics: Topic) -> None:
        if topics & self.TOPICS:
            self.show(self.collect())
            self.retitle()

    def retitle(self) -> None:
        set_titles(self, self.heading(), self.footnote())

    def on_click(self, event: events.Click) -> None:
        at = self.item_under(event)
        again = at and self.shows_cursor and at.item == self.selected_index
        self.ui.go(self.id or "")
        if at and self.SELECTS:
            self.select(at.item, at.row)
            if again or self.id == "channels":
                self.activate(self.items[at.item])


def ways_in(store: RoomStore) -> str:
    """For someone with no channel. A guest cannot make one."""
    joining = "/join LINK redeems an invite."
    is_host = store.ready.is_set() and not store.client.welcome.is_guest
    return f"/new NAME makes one, and {joining}" if is_host else joining
