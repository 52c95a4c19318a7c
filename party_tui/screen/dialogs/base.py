import asyncio
from collections.abc import Iterable
from typing import Generic, TypeVar

from textual import events
from textual.app import ComposeResult
from textual.containers import Vertical
from textual.screen import ModalScreen
from textual.strip import Strip
from textual.widget import Widget

from party_tui.screen.text.keys import key_hint, pressed
from party_tui.screen.text.lines import BLANK, Span, band, cells, inset, row, wrap
from party_tui.screen.widgets.canvas import Bar, Hosted, set_titles
from party_tui.screen.widgets.editor import Editor
from party_tui.state.drafts import Draft

R = TypeVar("R")

USUAL, BROAD = 84, 104  # a dialog's widths, as in party.tcss
_ROOMY = 20


class Dialog(Hosted, ModalScreen[None], Generic[R]):
    """Esc closes it with no answer. What is typed or pasted goes to `editor`, if it has one.

    `keys` says what to press, and what that does. With a `draft` name, what is typed outlasts
    the screen, and is there when the same dialog is next opened.
    """

    AUTO_FOCUS = ""

    def __init__(
        self, title: str, keys: dict[str, str], about: str = "", classes: str = ""
    ) -> None:
        super().__init__(classes=classes)
        self.keys = keys
        self.about = about
        self.result: asyncio.Future[R | None] = asyncio.get_running_loop().create_future()
        self.editor: Editor | None = None
        self.draft = ""
        self.box = Vertical(id="box")
        self._title = title
        self._stale_toast = self.ui.toast

    def parts(self) -> Iterable[Widget]:
        return [self.editor] if self.editor else []

    async def handle(self, event: events.Key, key: str) -> None:
        raise NotImplementedError

    def sync(self) -> None:
        """The room, the size or what is typed may have changed."""
        for bar in self.query(Bar):
            bar.sync()

    def title_spans(self) -> list[Span]:
        return [(self._title, self.ink.plain)]

    def steps_changed(self) -> None:
        pass

    def tick(self) -> bool:
        """Redraw elapsed times, and say whether any changed."""
        return False

    def compose(self) -> ComposeResult:
        set_titles(self.box, self.title_spans())
        with self.box:
            yield from (Bar(self._draw_about), *self.parts(), Bar(self._draw_keys))

    def on_mount(self) -> None:
        self.set_focus(self.editor)
        self.sync()

    def on_resize(self) -> None:
        self.call_after_refresh(self.sync)

    def on_click(self, event: events.Click) -> None:
        if event.widget is self:
            self.finish(None)

    def _draw_about(self, width: int) -> list[Strip]:
        return inset(wrap([(f"{self.about}\n", self.ink.plain)], width - 2)) if self.about else []

    def _draw_keys(self, width: int) -> list[Strip]:
        ink = self.ink
        if self.ui.toast and self.ui.toast is not self._stale_toast:
            return band(self.ui.toast, width)
        keys = {**self.keys, "escape": "close"}
        hints = (key_hint(key, label, ink) for key, label in keys.items())
        lines = [[(" ", ink.plain)]]
        for hint in hints:
            if cells(lines[-1] + hint) > width:
                lines.append([(" ", ink.plain)])
            lines[-1] += [*hint, ("  ", ink.plain)]
        gap = [BLANK] * (self.app.size.height > _ROOMY)
        return gap + [row(line[:-1], width) for line in lines]

    async def press(self, event: events.Key) -> None:
        if event.key in ("escape", "ctrl+c"):
            self.finish(None)
        else:
            await self.handle(event, pressed(event))
            self.keep_typed()

    def paste(self, text: str) -> None:
        if self.editor:
            self.editor.put(text)
            self.keep_typed()
            self.sync()

    def left_over(self) -> str:
        return self.ui.store.drafts.get(self.draft).text

    def drop_draft(self) -> None:
        self.ui.store.drafts.drop(self.draft)

    def keep_typed(self) -> None:
        """After each key or paste, since the screen may be killed."""
        if self.draft and self.editor and not self.result.done():
            self.ui.store.keep_draft(self.draft, Draft(self.editor.value))

    def finish(self, answer: R | None) -> None:
        self.ui.close_dialog(self)
        if not self.result.done():
            self.result.set_result(answer)
