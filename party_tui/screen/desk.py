"""The main screen. It routes keys to commands, and changes in the room to the panes."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

from rich.style import Style
from textual import events
from textual.app import ComposeResult

from party_tui.screen import bars, table
from party_tui.screen.attention import Attention
from party_tui.screen.composer import Composer
from party_tui.screen.dialogs.base import Dialog
from party_tui.screen.frame import Frame
from party_tui.screen.pacing import PacedScreen
from party_tui.screen.panes.base import Pane
from party_tui.screen.terminal import Terminal
from party_tui.screen.text.advice import on_screen
from party_tui.screen.text.ink import Ink
from party_tui.screen.text.lines import Span
from party_tui.screen.text.prose import Prose
from party_tui.screen.text.status import Status
from party_tui.screen.widgets.canvas import Bar
from party_tui.screen.widgets.keys import key_hint, pressed
from party_tui.state.machine import Machine
from party_tui.state.room import EVERYTHING, Topic
from party_tui.state.session import Session
from relay.errors import Refusal
from relay.transport.retry import restored

R = TypeVar("R")

_UNDERLINE = Style(underline=True)


class Desk(PacedScreen):
    AUTO_FOCUS = ""

    def __init__(
        self, session: Session, machine: Machine, terminal: Terminal, *, read_only: bool
    ) -> None:
        super().__init__()
        self.session = session
        self.room = session.room
        self.call = session.call
        self.machine = machine
        self.terminal = terminal
        self.ink = Ink(self.app.current_theme)
        self.read_only = read_only
        self.dialog: Dialog[Any] | None = None
        self.attention = Attention(self)
        self.under_way: dict[str, float | None] = {}
        # Loading a lexer can wait until the first paint is done.
        self.highlights = False
        self.remark: Span | None = None
        self.composer = Composer()
        self._bars = {
            draw.__name__: Bar(partial(draw, self), draw.__name__)
            for draw in (bars.header, bars.banner, bars.notes, bars.footer)
        }
        self.frame = Frame(self._bars["notes"], None if read_only else self.composer)
        self.chat = self.frame.chat
        self.active = self.home_pane
        self._opening: Awaitable[None] | None = None

    def compose(self) -> ComposeResult:
        yield from (self._bars["header"], self._bars["banner"], self.frame, self._bars["footer"])

    def on_mount(self) -> None:
        self.session.on_change = self.changed
        self.session.drafts.on_trouble = partial(self.call_later, self.pin)
        self.machine.on_trouble = self.pin
        self.room.on_alert = self.attention.alert
        self.go(self.active)

    def on_unmount(self) -> None:
        self.session.on_change = lambda topics: None
        self.room.on_alert = lambda cause: None

    def on_resize(self) -> None:
        self.go(self.active)

    @property
    def prose(self) -> Prose:
        return Prose(self.ink, self.room.here.roster, self.room.me, self.highlights)

    @property
    def status(self) -> Status:
        return Status(self.room, self.ink, self.session.now())

    @property
    def home_pane(self) -> str:
        return "chat" if self.read_only else "compose"

    @property
    def pane(self) -> Pane[Any]:
        """The pane that moving and selecting act on."""
        return self.frame.panes.get(self.active, self.chat)

    def sync(self, topics: Topic) -> None:
        for pane in self.frame.in_view():
            pane.sync(topics)
        if not self.read_only:
            self.composer.sync(topics)
        for bar in self._bars.values():
            bar.sync()
        self.attention.retitle()
        self.attention.looked()
        if self.dialog and self.dialog.is_mounted:
            self.dialog.sync()

    def redraw_times(self) -> bool:
        moved = [pane.redraw() for pane in self.frame.in_view() if pane.SHOWS_TIMES]
        if self.dialog and self.dialog.is_mounted:
            moved.append(self.dialog.tick())
        return any(moved)

    # Going places

    def go(self, name: str) -> None:
        self.active = name = self.home_pane if name == "compose" else name
        rearranged = self.frame.arrange_for(name, self.app.size.width)
        self.set_focus(self.composer if name == "compose" else None, scroll_visible=False)
        for each in self.frame.panes.values():
            if each.shows_cursor != (each.id == name):
                each.shows_cursor = each.id == name
                each.paint()
        if name == "compose":
            self.chat.cursor = None
        else:
            self.composer.completions.offers = []
        self.flush(EVERYTHING if rearranged else Topic.COMPOSER)

    def open_channel(self, name: str) -> None:
        if name != self.room.here.name:
            self.session.enter(name)
            self.flush(EVERYTHING)
            self.session.drafts.preferences.channel = name
        self.go("compose")

    async def show_message(self, channel: str, seq: int) -> None:
        self.open_channel(channel)
        self.room.here.thread = None
        await self.session.reach(seq)
        self.go("chat")
        self.flush(Topic.LOG)
        self.chat.select_key(seq, max(self.chat.size.height, 9) // 3)

    def start_typing(self, text: str) -> None:
        if not self.read_only:
            self.go("compose")
            self.composer.put(text)
            self.composer.edited()
            self.flush(Topic.COMPOSER)

    # Input

    async def press(self, event: events.Key) -> None:
        self.attention.key_pressed()
        key, in_a_run = pressed(event), False
        if dialog := await self._open_dialog():
            await dialog.press(event)
        elif self.composer.complete(key):
            pass
        elif command := table.for_key(key, self.active):
            self.run(command.name, "" if command.slash else key.removeprefix("alt+"))
            in_a_run = key in ("pageup", "pagedown") and self.pane is self.chat
        elif in_a_run := self.active == "compose":
            await self.composer.press(event)
        for _ in range(3):  # lets a command run as far as its first wait
            await asyncio.sleep(0)
        self.key_done(in_a_run=in_a_run)

    async def paste(self, text: str) -> None:
        if dialog := await self._open_dialog():
            dialog.paste(text)
        else:
            self.start_typing(text)

    async def _open_dialog(self) -> Dialog[Any] | None:
        if opening := self._opening:
            self._opening = None
            await opening
        return self.dialog

    def run(self, name: str, argument: str = "") -> None:
        self.spawn(table.perform(self, table.require(name), argument))

    def spawn(self, work: Coroutine[Any, Any, object]) -> None:
        """Run beside the screen. A refusal is shown, and any other error is a crash."""

        async def guarded() -> None:
            try:
                await work
            except Refusal as refusal:
                self.complain(refusal.message)

        self.run_worker(guarded())

    # For commands

    async def ask(self, dialog: Dialog[R]) -> R | None:
        if self.dialog:
            self.dialog.finish(None)
        self.dialog, self._opening = dialog, self.app.push_screen(dialog)
        epoch = self.session.epoch
        answer = await dialog.result
        if answer and epoch not in ("", self.session.epoch):
            raise restored()
        return answer

    @contextmanager
    def progress(self, label: str) -> Iterator[Callable[[int, int], None]]:
        """Shows `label` over the composer, with a bar once it is told how much is done."""

        def moved(done: int, total: int) -> None:
            self.under_way[label] = done / total if total else None
            self.changed(Topic.COMPOSER)

        moved(0, 0)
        try:
            yield moved
        finally:
            self.under_way.pop(label, None)
            self.changed(Topic.COMPOSER)

    def say(self, text: str, seconds: float = 4, style: Style | None = None) -> None:
        """Show a passing remark in place of the footer."""

        def show(remark: Span | None) -> None:
            self.remark = remark
            self.changed(Topic.COMPOSER)

        show((text, style or self.ink.tab))
        self.later("remark", seconds, lambda: show(None), postpone=True)

    def complain(self, text: str) -> None:
        self.say(on_screen(text), 4 + len(text) / 30, self.ink.alarm)

    def pin(self, text: str) -> None:
        """Keep a trouble in view, over the composer, until something is typed."""
        self.session.refused[self.room.here.name] = text
        self.changed(Topic.COMPOSER)

    def hint(self, name: str) -> list[Span]:
        command = table.require(name)
        label = "panes" if name == "back" and self.active == "compose" else command.label
        return key_hint(command.keys[0], label, self.ink)

    def keyed_label(self, name: str, style: Style | None = None) -> list[Span]:
        """A pane's name, with the letter that goes to it underlined."""
        label, style = name.capitalize(), style or self.ink.plain
        at = name.index(table.require(name).keys[0])
        return [(label[:at], style), (label[at], style + _UNDERLINE), (label[at + 1 :], style)]
