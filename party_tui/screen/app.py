"""Wires a session to the main screen and its dialogs."""

import os
import traceback
from pathlib import Path
from typing import Any

from rich.text import Text
from textual import events
from textual.app import App
from textual.worker import WorkerFailed

from party_tui.screen.commands.agents import welcome
from party_tui.screen.desk import Desk
from party_tui.screen.driver import QuietDriver
from party_tui.screen.terminal import Terminal
from party_tui.screen.text.lines import clean
from party_tui.screen.themes import DARK, PLAIN, THEMES
from party_tui.state.machine import Machine
from party_tui.state.room import Topic
from party_tui.state.session import Session
from runner.identity.home import Identity


class PartyApp(App[Identity]):
    """It exits with an identity when the user wants to go on as that one."""

    CSS_PATH = Path(__file__).with_name("party.tcss")
    ENABLE_COMMAND_PALETTE = False
    ALLOW_SELECT = False
    TITLE = "party-tui"

    def __init__(self, session: Session, machine: Machine, *, read_only: bool = False) -> None:
        super().__init__(QuietDriver, ansi_color=True if os.environ.get("NO_COLOR") else None)
        for theme in THEMES.values():
            self.register_theme(theme)
        chosen = PLAIN if self.ansi_color else THEMES.get(session.drafts.preferences.theme, DARK)
        self.theme = chosen.name
        self.animation_level = "none"
        self.session = session
        self.read_only = read_only
        self._machine = machine
        self._terminal = Terminal(self._write)

    def get_default_screen(self) -> Desk:
        self.desk = Desk(self.session, self._machine, self._terminal, read_only=self.read_only)
        return self.desk

    def on_ready(self) -> None:
        self.desk.highlights = True
        self.desk.changed(Topic.LOG)
        if self._machine.is_new and not self.read_only:
            self.desk.spawn(welcome(self.desk))

    async def on_unmount(self) -> None:
        await self.session.close()

    def exit(self, *args: Any, **kwargs: Any) -> None:
        self._terminal.restore_title()
        super().exit(*args, **kwargs)

    def _write(self, text: str) -> None:
        if self._driver:
            self._driver.write(text)

    def on_app_focus(self) -> None:
        self.desk.attention.looked()

    async def on_event(self, event: events.Event) -> None:
        # Textual passes keys through several queues, so a burst of them, as over a slow link,
        # can overtake the change of focus that the first one asked for. Here each is done
        # with before the next is looked at.
        if isinstance(event, events.Key) and event.key == "ctrl+q":
            self.exit()
        elif isinstance(event, events.Key) and not event.is_forwarded:
            self.app_focus = True
            await self.desk.press(event)
        elif isinstance(event, events.Paste) and not event.is_forwarded:
            await self.desk.paste(event.text)
        else:
            await super().on_event(event)

    def _handle_exception(self, error: Exception) -> None:
        """Textual's own report prints every local variable, and some hold tokens."""
        super()._handle_exception(error)
        cause = error.error if isinstance(error, WorkerFailed) else error
        report = clean("".join(traceback.format_exception(cause)))
        self._exit_renderables[:] = [Text(f"party-tui crashed. Your drafts are kept.\n{report}")]
