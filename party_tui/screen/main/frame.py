"""Which panes are in view, for the terminal's width and the pane in use."""

from typing import Any

from textual.containers import Horizontal, Vertical
from textual.widget import Widget

from party_tui.screen.panes.base import Pane
from party_tui.screen.panes.channels import Channels
from party_tui.screen.panes.charter import Charter
from party_tui.screen.panes.chat import Chat
from party_tui.screen.panes.decisions import Decisions
from party_tui.screen.panes.inbox import Inbox
from party_tui.screen.panes.members import Division, Presence
from party_tui.screen.panes.work import Today, Work
from party_tui.screen.widgets.canvas import Bar

SPACIOUS, WIDE, MEDIUM = 160, 130, 72

_LEFT = ["channels", "presence"]
_RIGHT = ["decisions", "division"]
_CENTRES = {
    "chat": ["chat", "compose"],
    "work": ["work", "today"],
    "inbox": ["inbox"],
    "charter": ["charter"],
}


class Frame(Horizontal):
    """Three columns when wide, two when there is less room, and one pane at a time on a phone."""

    def __init__(self, composer: Widget | None) -> None:
        self.notes = Bar(lambda width: [], "notes")
        self.chat = Chat("chat")
        left = Channels("channels"), Presence("presence")
        centre = self.chat, Work("work"), Today("today"), Inbox("inbox"), Charter("charter")
        right = Decisions("decisions"), Division("division")
        self.panes: dict[str, Pane[Any]] = {str(p.id): p for p in (*left, *centre, *right)}
        self._parts: dict[str, Widget] = {
            **self.panes,
            **({"compose": composer} if composer else {}),
        }
        self._columns = {
            Vertical(*left, id="left"): _LEFT,
            Vertical(*centre, self.notes, *filter(None, [composer]), id="centre"): [
                name for names in _CENTRES.values() for name in names
            ],
            Vertical(*right, id="right"): _RIGHT,
        }
        super().__init__(*self._columns)
        self.centre = "chat"
        self._shown: list[str] = []

    def shows(self, name: str) -> bool:
        return name in self._shown

    def in_view(self) -> list[Pane[Any]]:
        return [self.panes[name] for name in self._shown if name in self.panes]

    def next_after(self, active: str, step: int) -> str:
        order = [name for name in (*_LEFT, *_CENTRES[self.centre], *_RIGHT) if name in self._parts]
        return order[(order.index(active) + step) % len(order)]

    def style_for(self, width: int) -> None:
        wanted = "-wide" if width >= WIDE else "-medium" if width >= MEDIUM else "-narrow"
        if not self.has_class(wanted):  # setting it styles every pane again
            self.set_classes(wanted)

    def arrange_for(self, active: str, width: int, *, decisions: bool) -> bool:
        """Whether the set of panes in view changed."""
        self.centre = next((c for c, names in _CENTRES.items() if active in names), self.centre)
        centre = _CENTRES[self.centre]
        if width >= WIDE:
            shown = _LEFT + centre + _RIGHT * (width >= SPACIOUS or decisions or active in _RIGHT)
        elif width >= MEDIUM:
            shown = _LEFT + (_RIGHT if active in _RIGHT else centre)
        else:
            shown = centre if active in centre else [active]
        self.style_for(width)
        for name, part in self._parts.items():
            part.display = name in shown
            part.set_class(name == active, "-active")
        for column, names in self._columns.items():
            column.display = any(name in shown for name in names)
        changed, self._shown = shown != self._shown, shown
        return changed
