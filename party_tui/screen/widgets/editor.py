"""A text box that takes keys by a direct call, so that a burst of them keeps its order."""

from textual import events
from textual.content import Content
from textual.strip import Strip
from textual.widgets import TextArea

from party_tui.screen.terminal.internals import bound_action
from party_tui.screen.text.lines import clean
from party_tui.screen.widgets.canvas import Hosted
from relay.text import printable


class Editor(Hosted, TextArea):
    def __init__(self, text: str = "", hint: str = "", id: str | None = None) -> None:
        super().__init__(id=id, highlight_cursor_line=False)
        self.fill(text)
        self.hint(hint)
        # A blink would write to the terminal all day.
        self.set_reactive(TextArea.cursor_blink, False)
        self.match_cursor_bracket = False

    def hint(self, text: str) -> None:
        if str(self.placeholder) != (text := clean(text)):
            self.placeholder = Content(text)

    def render_line(self, y: int) -> Strip:
        # Halfway through a resize there may be no room, and a placeholder then raises.
        return super().render_line(y) if self.content_size.width > 1 else Strip([])

    async def press(self, event: events.Key) -> None:
        if event.is_printable and not event.key.startswith("alt+"):
            self.put(event.character or "")
        elif event.key in ("enter", "ctrl+j", "shift+enter"):
            self.put("\n")
        elif action := bound_action(self, event.key):
            await self.run_action(action)

    def put(self, text: str) -> None:
        self.replace(printable(text), *self.selection, maintain_selection_offset=False)

    def fill(self, text: str) -> None:
        self.load_text(printable(text))
        self.move_cursor(self.document.end)
