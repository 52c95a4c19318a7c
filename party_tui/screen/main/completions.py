"""The commands or names offered above the composer."""

from typing import NamedTuple

from textual.strip import Strip

from party_tui.screen import table
from party_tui.screen.text.lines import Span, row
from party_tui.screen.widgets.editor import Editor
from party_tui.state import addressing
from relay.protocol.model import Member

_MOST_SHOWN = 6


class Offer(NamedTuple):
    text: str
    label: list[Span]
    detail: list[Span]


class Completions:
    def __init__(self, box: Editor) -> None:
        self.offers: list[Offer] = []
        self._box = box
        self._chosen = 0
        self._typed = ""  # what an offer takes the place of

    def update(self) -> None:
        box, ink = self._box, self._box.ink
        line, column = box.cursor_location
        before = box.document[line][:column]
        offers = []
        if before == box.text and before.startswith("/") and " " not in before:
            self._typed = before
            offers = [
                Offer(f"/{each.name}", [(f"/{each.name}", ink.key)], [(each.summary, ink.muted)])
                for each in table.starting_with(before[1:])
            ]
        elif (name := addressing.name_being_typed(before)) is not None:
            self._typed = name
            offers = list(map(self._member, addressing.candidates(box.room, name)[:50]))
        if offers != self.offers:
            self.offers, self._chosen = offers, 0

    def _member(self, member: Member) -> Offer:
        status, ink = self._box.status, self._box.ink
        label = [status.presence_sign(member), (" ", ink.plain), status.name(member.address)]
        detail = [*status.presence(member), (f"  {member.role}", ink.muted)]
        return Offer(addressing.handle(status.room, member), label, detail)

    def take(self, key: str) -> bool:
        """Whether the key was for the offers."""
        if not self.offers:
            return False
        text = self.offers[self._chosen].text
        if key in ("up", "down"):
            self._chosen = (self._chosen + (1 if key == "down" else -1)) % len(self.offers)
            return True
        if key == "tab" or (key == "enter" and text != self._typed):
            line, column = end = self._box.cursor_location
            start = line, column - len(self._typed)
            self._box.replace(f"{text} ", start, end, maintain_selection_offset=False)
        elif key != "escape":
            return False
        self.offers = []
        return True

    def draw(self, width: int) -> list[Strip]:
        ink = self._box.ink
        first = max(self._chosen - _MOST_SHOWN + 1, 0)
        shown = self.offers[first : first + _MOST_SHOWN]
        labels = [row(offer.label, width * 2 // 3) for offer in shown]
        column = max((label.cell_length for label in labels), default=0) + 2
        lines = []
        for index, (offer, label) in enumerate(zip(shown, labels, strict=True), first):
            chosen = index == self._chosen
            parts = [
                row([(" ▌" if chosen else "  ", ink.primary)], width),
                label.extend_cell_length(column),
                row(offer.detail, width - column - 3),
            ]
            line = Strip.join(parts).adjust_cell_length(width)
            lines.append(line.apply_style(ink.selected if chosen else ink.block))
        return lines
