"""The main screen. It routes keys to commands, and changes in the room to the panes."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

from rich.style import Style
from textual import events
from textual.app import ComposeResult

from party_tui.screen import table
from party_tui.screen.dialogs.base import Dialog
from party_tui.screen.dialogs.prompt import Prompt
from party_tui.screen.machine import Machine
from party_tui.screen.main.attention import Attention
from party_tui.screen.main.bars import Bars
from party_tui.screen.main.composer import Composer
from party_tui.screen.main.frame import Frame
from party_tui.screen.main.pacing import PacedScreen
from party_tui.screen.panes.base import Pane
from party_tui.screen.table import Command
from party_tui.screen.terminal.escapes import Terminal
from party_tui.screen.text.ink import Ink
from party_tui.screen.text.keys import key_hint, pressed
from party_tui.screen.text.lines import Span
from party_tui.screen.text.prose import Prose
from party_tui.screen.text.status import Status
from party_tui.state.advice import SCREEN
from party_tui.state.room import EVERYTHING, Topic
from party_tui.state.store import RoomStore
from relay.errors import Refusal
from relay.protocol.frames import Op
from relay.protocol.model import Message

R = TypeVar("R")


class MainScreen(PacedScreen):
    AUTO_FOCUS = ""

    def __init__(
        self, store: RoomStore, machine: Machine, terminal: Terminal, *, read_only: bool
    ) -> None:
        super().__init__()
        self.store = store
        self.room = store.room
        self.machine = machine
        self.terminal = terminal
        self.ink = Ink(self.app.current_theme)
        self.read_only = read_only
        self.dialog: Dialog[Any] | None = None
        self.in_progress: dict[str, float | None] = {}
        # Loading a lexer can wait until the first paint is done.
        self.highlights = False
        self.toast: Span | None = None
        self.composer = Composer()
        self.frame = Frame(None if read_only else self.composer)
        self.bars = Bars(self, self.frame, self.composer, self.is_useful, is_demo=machine.is_demo)
        self.attention = Attention(self, self.frame)
        self.chat = self.frame.chat
        self.active = self.home_pane
        self._opening: Awaitable[None] | None = None

    def compose(self) -> ComposeResult:
        self.frame.style_for(self.app.size.width)
        yield from (self.bars.header, self.bars.banner, self.frame, self.bars.footer)

    def on_mount(self) -> None:
        self.store.on_change = self.changed
        self.store.drafts.on_error = partial(self.call_later, self.pin_error)
        self.machine.on_error = self.pin_error
        self.room.on_alert = self.attention.alert
        self.go(self.active)

    def on_unmount(self) -> None:
        self.store.on_change = lambda topics: None
        self.room.on_alert = lambda cause: None

    def on_resize(self) -> None:
        self.go(self.active)

    @property
    def prose(self) -> Prose:
        return Prose(self.ink, self.room.here.roster, self.room.me, self.highlights)

    @property
    def status(self) -> Status:
        return Status(self.room, self.ink, self.store.now())

    @property
    def home_pane(self) -> str:
        return "chat" if self.read_only else "compose"

    @property
    def pane(self) -> Pane[Any]:
        """The pane that moving and selecting act on."""
        return self.frame.panes.get(self.active, self.chat)

    def _arrange(self) -> bool:
        width, decisions = self.app.size.width, bool(self.room.to_decide)
        return self.frame.arrange_for(self.active, width, decisions=decisions)

    def sync(self, topics: Topic) -> None:
        if Topic.STEPS in topics:
            self._steps_changed()
        if topics == Topic.STEPS:
            return
        if Topic.DECISIONS in topics and self._arrange():
            topics = EVERYTHING
        for pane in self.frame.in_view():
            pane.sync(topics)
        if not self.read_only:
            self.composer.sync(topics)
        self.bars.sync()
        self.attention.retitle()
        self.attention.looked()
        if self.dialog and self.dialog.is_mounted:
            self.dialog.sync()

    def _steps_changed(self) -> None:
        if self.dialog and self.dialog.is_mounted:
            self.dialog.steps_changed()
        elif self.frame.shows("chat"):
            self.chat.steps_changed()

    def redraw_times(self) -> bool:
        moved = [pane.redraw() for pane in self.frame.in_view() if pane.SHOWS_TIMES]
        if self.dialog and self.dialog.is_mounted:
            moved.append(self.dialog.tick())
        return any(moved)

    # Going places

    def go(self, name: str) -> None:
        self.active = name = self.home_pane if name == "compose" else name
        rearranged = self._arrange()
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
            self.store.enter(name)
            self.flush(EVERYTHING)
            self.store.drafts.preferences.channel = name
        self.go("compose")

    async def show_message(self, channel: str, seq: int) -> None:
        self.open_channel(channel)
        self.room.here.thread = None
        seq = await self.store.reach(seq)
        self.go("chat")
        self.flush(Topic.LOG)
        self.chat.select_key(seq, max(self.chat.size.height, 9) // 3)

    def follow_chat(self) -> None:
        self.chat.follow()

    def chat_painted(self) -> None:
        self.attention.looked()

    def enter_selected(self) -> int | None:
        """The selected message's number. Its channel is opened, since commands act on that."""
        channel, seq = self.pane.message_at() or ("", None)
        if seq and channel != self.room.here.name:
            self.store.enter(channel)
            self.flush(EVERYTHING)
        return seq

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
        self.spawn(self.perform(table.require(name), argument))

    def allows(self, command: Command) -> bool:
        return not (command.writes and self.read_only)

    def is_useful(self, command: Command) -> bool:
        """Whether to offer it right now."""
        if not self.allows(command):
            return False
        if command.name == "decide":
            return bool(self.room.to_decide)
        if not command.applies:
            return True
        at = self.pane.message_at()
        message = self.store.message(at[1], at[0]) if at else None
        return bool(message and command.applies(self, message))

    async def perform(self, command: Command, typed: str) -> None:
        if not self.allows(command):
            raise Refusal("forbidden", "This screen only watches. Open it without --read-only.")
        if command.applies:
            await command.run(self, await self._message_for(command, typed))
        elif command.args and not command.args.startswith("[") and not typed:
            if words := await self.ask(Prompt(command.summary, command.args)):
                await command.run(self, words)
        else:
            await command.run(self, typed)

    async def _message_for(self, command: Command, typed: str) -> Message:
        assert command.applies
        number = typed.removeprefix("#")
        if typed and not (number.isdecimal() and len(number) < 12 and int(number)):
            raise Refusal("usage", f"/{command.name} takes a message's number: /{command.name} 12.")
        if seq := int(number) if typed else self.enter_selected():
            message = await self.store.fetch(seq)
            if command.applies(self, message):
                return message
            raise command.refusal(message)
        for message in reversed(self.room.here.shown_log.messages):
            if command.applies(self, message):
                return message
        raise Refusal("usage", f"/{command.name} applies to no recent message. Give one's number.")

    def call(self, op: Op[R]) -> Coroutine[Any, Any, R]:
        return self.store.call(op)

    def spawn(self, work: Coroutine[Any, Any, object]) -> None:
        """Run beside the screen. A refusal is shown, and any other error is a crash."""

        async def guarded() -> None:
            try:
                await work
            except Refusal as refusal:
                self.show_error(SCREEN.explain(refusal))

        self.run_worker(guarded())

    # For commands

    async def ask(self, dialog: Dialog[R]) -> R | None:
        if self.dialog:
            self.dialog.finish(None)
        self.dialog, self._opening = dialog, self.app.push_screen(dialog)
        return await dialog.result

    def close_dialog(self, dialog: object) -> None:
        if self.dialog is dialog:
            self.dialog = None
            self.app.pop_screen()
            self.changed(Topic.LOG)

    @contextmanager
    def progress(self, label: str) -> Iterator[Callable[[int, int], None]]:
        """Shows `label` over the composer, with a bar once it is told how much is done."""

        def moved(done: int, total: int) -> None:
            self.in_progress[label] = done / total if total else None
            self.changed(Topic.COMPOSER)

        moved(0, 0)
        try:
            yield moved
        finally:
            self.in_progress.pop(label, None)
            self.changed(Topic.COMPOSER)

    def show_toast(self, text: str, seconds: float = 4, style: Style | None = None) -> None:
        """Show a passing remark in place of the footer."""

        def show(toast: Span | None) -> None:
            self.toast = toast
            self.changed(Topic.COMPOSER)

        show((text, style or self.ink.tab))
        self.later("toast", seconds, lambda: show(None), postpone=True)

    def show_error(self, text: str) -> None:
        self.show_toast(text, 4 + len(text) / 30, self.ink.alarm)

    def pin_error(self, text: str) -> None:
        """Keep an error in view, over the composer, until something is typed."""
        self.store.errors[self.room.here.name] = Refusal("failed", text)
        self.changed(Topic.COMPOSER)

    def hint(self, name: str) -> list[Span]:
        command = table.require(name)
        label = "panes" if name == "back" and self.active == "compose" else command.label
        return key_hint(command.keys[0], label, self.ink)
