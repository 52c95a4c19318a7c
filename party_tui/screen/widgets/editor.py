"""A text box that takes keys by a direct call, so that a burst of them keeps its order."""

from rich.text import Text
from textual import events
from textual.content import Content
from textual.strip import Strip
from textual.widgets import TextArea

from party_tui.screen.terminal.internals import bound_action
from party_tui.screen.text.keys import types_text
from party_tui.screen.text.lines import clean
from party_tui.screen.widgets.canvas import Hosted
from relay.text import printable

# Text that a terminal must not be given, or that Textual would turn into a line break. In the
# box each is one of Unicode's noncharacters, and is drawn as a mark.
_UNSHOWABLE = "\f\x85\u2028\u2029\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069\ufeff"
_STAND_INS = "".join(chr(0xFDD0 + index) for index in range(len(_UNSHOWABLE)))
_INTO_BOX = str.maketrans(_UNSHOWABLE, _STAND_INS)
_OUT_OF_BOX = str.maketrans(_STAND_INS, _UNSHOWABLE)
_AS_MARKS = str.maketrans(dict.fromkeys(_STAND_INS, "¤"))


class Editor(Hosted, TextArea):
    def __init__(self, text: str = "", hint: str = "", id: str | None = None) -> None:
        super().__init__(id=id, highlight_cursor_line=False)
        self.fill(text)
        self.hint(hint)
        # A blink would write to the terminal all day.
        self.set_reactive(TextArea.cursor_blink, False)
        self.match_cursor_bracket = False

    @property
    def value(self) -> str:
        """The text as it was typed."""
        return text if (text := self.text).isascii() else text.translate(_OUT_OF_BOX)

    def get_line(self, line_index: int) -> Text:
        line = self.document.get_line(line_index)
        return Text(line.translate(_AS_MARKS), end="", no_wrap=True)

    def hint(self, text: str) -> None:
        if str(self.placeholder) != (text := clean(text)):
            self.placeholder = Content(text)

    def render_line(self, y: int) -> Strip:
        # Halfway through a resize there may be no room, and a placeholder then raises.
        return super().render_line(y) if self.content_size.width > 1 else Strip([])

    async def press(self, event: events.Key) -> None:
        if types_text(event) and not event.key.startswith("alt+"):
            self.put(event.character or "")
        elif event.key in ("enter", "ctrl+j", "shift+enter"):
            self.put("\n")
        elif action := bound_action(self, event.key):
            await self.run_action(action)

    def put(self, text: str) -> None:
        self.replace(_boxed(text), *self.selection, maintain_selection_offset=False)

    def fill(self, text: str) -> None:
        self.load_text(_boxed(text))
        self.move_cursor(self.document.end)


def _boxed(text: str) -> str:
    return printable(text.translate(_INTO_BOX))
