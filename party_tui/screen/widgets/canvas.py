"""Widgets that are drawn line by line, and send the terminal only the lines that changed."""

from __future__ import annotations

from collections.abc import Callable
from itertools import zip_longest
from typing import Protocol, cast
from weakref import WeakKeyDictionary

from rich.style import Style
from textual import events
from textual.content import Content
from textual.geometry import Region, Size
from textual.strip import Strip
from textual.style import Style as ContentStyle
from textual.widget import Widget

from party_tui.screen.host import Host
from party_tui.screen.text.ink import Ink
from party_tui.screen.text.lines import BLANK, Span, clean
from party_tui.screen.text.status import Status
from party_tui.state.room import Room

_titles: WeakKeyDictionary[Widget, dict[str, list[Span]]] = WeakKeyDictionary()


class _HasHost(Protocol):
    ui: Host


class Hosted:
    """Gives a widget or a dialog what it draws from."""

    @property
    def ui(self) -> Host:
        return cast(_HasHost, cast(Widget, self).app).ui

    @property
    def room(self) -> Room:
        return self.ui.room

    @property
    def ink(self) -> Ink:
        return self.ui.ink

    @property
    def status(self) -> Status:
        return self.ui.status


class Canvas(Hosted, Widget):
    ALLOW_SELECT = False

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id=id)
        self.lines: list[Strip] = []
        self._fitted = Size()
        self._ground = Style()

    def present(self, lines: list[Strip]) -> bool:
        """Whether anything differs from what is on the screen."""
        changed = [y for y, (old, new) in enumerate(zip_longest(self.lines, lines)) if old != new]
        self.lines = lines
        if changed:
            self.refresh(*(Region(0, y, self.size.width, 1) for y in changed))
        return bool(changed)

    def fit(self) -> None:
        """Draw anew for another size."""

    def fit_when_shown(self) -> None:
        """What changes while it is hidden has to be drawn, even if it comes back the same size."""
        self._fitted = Size()

    def render_lines(self, crop: Region) -> list[Strip]:
        # Waiting for the resize event would first paint one frame of the old lines.
        if self._fitted != self.size:
            self._fitted = self.size
            self.fit()
        self._ground = self.rich_style  # too slow to ask for on every line
        return super().render_lines(crop)

    def render_line(self, y: int) -> Strip:
        return (self.lines[y] if y < len(self.lines) else BLANK).apply_style(self._ground)


class Bar(Canvas):
    """As tall as the lines that `draw` gives for a width. A `button` in it can be clicked."""

    def __init__(self, draw: Callable[[int], list[Strip]], id: str | None = None) -> None:
        super().__init__(id)
        self.draw = draw
        self.styles.height = 0

    def sync(self) -> bool:
        # Hidden at no height, it has no width of its own yet.
        width = self.size.width or cast(Widget, self.parent).size.width
        lines = self.draw(width) if width else []
        if len(lines) != len(self.lines):
            self.styles.height = len(lines)
        return self.present(lines)

    def fit(self) -> None:
        self.sync()

    def on_click(self, event: events.Click) -> None:
        if key := event.style.meta.get("key"):
            self.app.post_message(events.Key(key, key if len(key) == 1 else None))


def set_titles(widget: Widget, title: list[Span], subtitle: list[Span] | None = None) -> None:
    """Setting a title repaints the whole widget, so one that has not changed is left alone."""
    for name, spans in ("border_title", title), ("border_subtitle", subtitle or []):
        if _titles.setdefault(widget, {}).get(name) != spans:
            _titles[widget][name] = spans
            setattr(widget, name, _content(spans) if spans else None)


def _content(spans: list[Span]) -> Content:
    return Content.assemble(
        *((clean(text).replace("\n", " "), ContentStyle.from_rich_style(s)) for text, s in spans)
    )
