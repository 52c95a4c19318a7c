"""Asking for a line of text, or for a yes."""

from textual import events

from party_tui.screen.dialogs.base import Dialog
from party_tui.screen.widgets.editor import Editor


class Prompt(Dialog[str]):
    editor: Editor

    def __init__(self, title: str, hint: str, text: str = "", about: str = "") -> None:
        super().__init__(title, {"enter": "done"}, about)
        self.editor = Editor(text, hint, id="line")

    async def handle(self, event: events.Key, key: str) -> None:
        if key == "enter":
            self.finish(self.editor.value.strip())
        else:
            await self.editor.press(event)


class Confirm(Dialog[bool]):
    """Takes a control key, so that letters typed in the wrong pane can never agree to it."""

    def __init__(self, title: str, about: str, verb: str) -> None:
        super().__init__(title, {"ctrl+y": verb}, about)

    async def handle(self, event: events.Key, key: str) -> None:
        if key == "ctrl+y":
            self.finish(True)
