"""A turn's steps as a list that follows its end."""

from textual import events
from textual.strip import Strip

from party_tui.screen.text import steps
from party_tui.screen.text.lines import BLANK
from party_tui.screen.widgets.rows import Rows
from party_tui.state.turns import Turn
from relay.steps.transcript import Entry

_LISTED = ("tool", "line")  # no blank line goes between two of these
_SEEN_WHOLE = 30  # a subject no longer than this is not cut when folded


class StepList(Rows[int]):
    FOLLOWS_END = True
    SINKS = False

    def __init__(self, turn: Turn) -> None:
        super().__init__("steps")
        self.shows_cursor = True
        self._turn = turn
        self._unfolded: set[int] = set()

    @property
    def entry(self) -> Entry | None:
        return None if self.selected is None else self._turn.transcript.entries[self.selected]

    def sync(self) -> bool:
        return self.show(range(len(self._turn.transcript.entries) if self._turn.loaded else 0))

    def toggle(self) -> None:
        """The selected call or, with none selected, the latest."""
        entries, index = self._turn.transcript.entries, self.selected_index
        if index is None:
            index = next((i for i in reversed(self.items) if entries[i].kind == "tool"), None)
        if index is not None:
            row = next((at.row for at in self.in_view if at.item == index), 0)
            self._unfolded ^= {index}
            self.redraw()
            self.select(index, max(min(row, self.size.height - self.height_of(index)), 0))

    def jump(self, *, to_end: bool) -> None:
        if to_end:
            self.cursor = self.scrolled_to = None
            self.paint()
        else:
            super().jump(to_end=False)

    def draw_above(self, index: int, width: int) -> list[Strip]:
        pair = self._turn.transcript.entries[max(index - 1, 0) : index + 1]
        return [BLANK] * (index > 0 and not all(each.kind in _LISTED for each in pair))

    def draw(self, index: int, width: int) -> list[Strip]:
        turn = self._turn
        if not (found := turn.transcript.entries[index : index + 1]):
            return [BLANK]  # erased a moment ago
        if (entry := found[0]).kind != "tool":
            return steps.in_full(entry, self.status, self.ui.prose, width) or [BLANK]
        is_live = turn.private and turn.delivery.state == "running" and not turn.delivery.reason
        line = steps.brief(entry, self.status, width, is_live=is_live)
        if index not in self._unfolded:
            return [line]
        subject = entry.text if len(entry.text) > min(_SEEN_WHOLE, width // 3) else ""
        call = "\n".join(filter(None, [subject, entry.arguments]))
        return [line, *steps.details(call, entry.output, self.ink, width)]

    def on_click(self, event: events.Click) -> None:
        if at := self.item_under(event):
            self.select(at.item, at.row)
            self.toggle()
