"""The charter, edited in place."""

from collections.abc import Iterable

from textual import events
from textual.strip import Strip
from textual.widget import Widget

from party_tui.screen.dialogs.base import Dialog
from party_tui.screen.text.lines import wrap
from party_tui.screen.widgets.canvas import Bar
from party_tui.screen.widgets.editor import Editor
from party_tui.state.advice import SCREEN
from party_tui.state.charter import CharterEdit
from relay.errors import Refusal


class CharterEditor(Dialog[None]):
    """Stays open, with the cause, for as long as saving is refused."""

    editor: Editor

    def __init__(self, edit: CharterEdit, cause: str) -> None:
        title = f"Charter of {self.room.title(edit.charter.channel)}"
        super().__init__(title, {"ctrl+s": "save"}, classes="-broad -tall")
        self.editor = Editor(edit.text)
        self.editor.move_cursor((0, 0))
        self._edit = edit
        self._cause = cause

    def parts(self) -> Iterable[Widget]:
        return self.editor, Bar(self._draw_cause)

    def _draw_cause(self, width: int) -> list[Strip]:
        return wrap([(self._cause, self.ink.bad)], width) if self._cause else []

    async def handle(self, event: events.Key, key: str) -> None:
        if key == "ctrl+s":
            self.ui.spawn(self._save())
        else:
            await self.editor.press(event)
            self._edit.keep(self.editor.value)

    def paste(self, text: str) -> None:
        super().paste(text)
        self._edit.keep(self.editor.value)

    async def _save(self) -> None:
        try:
            await self._edit.save()
            if self._edit.is_saved:
                return self.finish(None)
            self._cause = "Saved, but for what you have typed since."
        except Refusal as refusal:
            if self.editor.value != self._edit.text:
                self.editor.fill(self._edit.text)
            self._cause = SCREEN.explain(refusal)
        return self.sync()
