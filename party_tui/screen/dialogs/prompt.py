"""Asking for a line of text, or for a yes."""

from textual import events

from party_tui.screen.dialogs.base import Dialog
from party_tui.screen.widgets.editor import Editor


class Prompt(Dialog[str]):
    """`subject` tells it from others of that title, so that each gets back its own draft."""

    editor: Editor

    def __init__(
        self, title: str, hint: str, text: str = "", about: str = "", subject: object = ""
    ) -> None:
        super().__init__(title, {"enter": "done"}, about)
        self.draft = f"prompt {self.room.here.name} {title} {subject}"
        self.editor = Editor(self.left_over() or text, hint, id="line")

    def finish(self, answer: str | None) -> None:
        self.drop_draft()
        super().finish(answer)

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
