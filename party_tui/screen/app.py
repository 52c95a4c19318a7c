"""Wires the room's store to the main screen and its dialogs."""

import asyncio
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from textual import events

from party_tui.screen.commands.agents import welcome
from party_tui.screen.commands.moving import announce_digest
from party_tui.screen.machine import Machine
from party_tui.screen.main.screen import MainScreen
from party_tui.screen.terminal.escapes import Terminal
from party_tui.screen.terminal.internals import BaseApp, QuietDriver
from party_tui.screen.text.themes import DARK, PLAIN, THEMES
from party_tui.state.room import Topic
from party_tui.state.store import RoomStore
from relay.errors import Refusal
from relay.protocol.digest import MarkLooked
from runner.identity.home import Identity

_LAST_CALL = 0.5


class PartyApp(BaseApp[Identity]):
    """It exits with an identity when the user wants to go on as that one."""

    CSS_PATH = Path(__file__).with_name("party.tcss")
    ENABLE_COMMAND_PALETTE = False
    ALLOW_SELECT = False
    TITLE = "party-tui"

    def __init__(self, store: RoomStore, machine: Machine, *, read_only: bool = False) -> None:
        super().__init__(QuietDriver, ansi_color=True if os.environ.get("NO_COLOR") else None)
        for theme in THEMES.values():
            self.register_theme(theme)
        chosen = PLAIN if self.ansi_color else THEMES.get(store.drafts.preferences.theme, DARK)
        self.start_with_theme(chosen.name)
        self.animation_level = "none"
        self.store = store
        self.read_only = read_only
        self._machine = machine
        self._terminal = Terminal(self.write_raw)

    def get_default_screen(self) -> MainScreen:
        self.ui = MainScreen(self.store, self._machine, self._terminal, read_only=self.read_only)
        return self.ui

    def on_ready(self) -> None:
        self.ui.highlights = True
        self.ui.changed(Topic.LOG)
        if self._machine.is_new and not self.read_only:
            self.ui.spawn(welcome(self.ui))
        elif not self.read_only:
            self.ui.spawn(announce_digest(self.ui))

    async def on_unmount(self) -> None:
        await self._mark_looked()
        await self.store.close()

    async def _mark_looked(self) -> None:
        """The next digest starts at my last key, unless this one is still unread."""
        last_key = self.ui.attention.last_key
        if last_key and self.store.client.connected and not (self.read_only or self.ui.bars.news):
            with suppress(Refusal, TimeoutError):
                await asyncio.wait_for(self.store.call(MarkLooked(last_key)), _LAST_CALL)

    def exit(self, *args: Any, **kwargs: Any) -> None:
        self._terminal.restore_title()
        super().exit(*args, **kwargs)

    def on_app_focus(self) -> None:
        self.ui.attention.looked()

    async def on_event(self, event: events.Event) -> None:
        # Textual passes keys through several queues, so a burst of them, as over a slow link,
        # can overtake the change of focus that the first one asked for. Here each is done
        # with before the next is looked at.
        if isinstance(event, events.Key) and event.key == "ctrl+q":
            self.exit()
        elif isinstance(event, events.Key) and not event.is_forwarded:
            self.app_focus = True
            await self.ui.press(event)
        elif isinstance(event, events.Paste) and not event.is_forwarded:
            await self.ui.paste(event.text)
        else:
            await super().on_event(event)
