"""All that the screen takes from Textual's private API. Check this file when upgrading it."""

import os
import select
import termios
import threading
import traceback
from codecs import getincrementaldecoder
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, TypeVar

from rich.text import Text
from textual import constants, events, messages
from textual._xterm_parser import XTermParser
from textual.app import App
from textual.drivers.linux_driver import LinuxDriver
from textual.message import Message
from textual.widget import Widget
from textual.worker import WorkerFailed

from party_tui.screen.terminal import pastes
from relay.text import printable

R = TypeVar("R")


class _Stop(threading.Event):
    """An event that `select` can wait on."""

    def __init__(self) -> None:
        super().__init__()
        self.readable, self._writable = os.pipe()

    def set(self) -> None:
        super().set()
        os.write(self._writable, b".")


class QuietDriver(LinuxDriver):
    """The stock driver wakes ten times a second, and notices a lone Esc only on such a tick."""

    exit_event: _Stop

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.exit_event = _Stop()
        self._modes: list[Any] | None = None  # the terminal's, while the screen has it

    def start_application_mode(self) -> None:
        super().start_application_mode()  # type: ignore[no-untyped-call]
        with suppress(termios.error):
            self._modes = termios.tcgetattr(self.fileno)

    def stop_application_mode(self) -> None:
        self._modes = None
        super().stop_application_mode()

    def _sigcont_application(self, *_: object) -> None:
        """The stock driver starts a second reader of keys if it had not suspended itself, and
        then cannot quit. SIGCONT also follows a SIGSTOP, and a service manager's SIGTERM."""
        if self._must_signal_resume:
            super()._sigcont_application()
        elif self._modes:
            with suppress(termios.error):  # a shell may have had the terminal meanwhile
                termios.tcsetattr(self.fileno, termios.TCSANOW, self._modes)
        if self._modes:
            self._loop.call_soon_threadsafe(lambda: self._app.refresh(layout=True))

    def run_input_thread(self) -> None:
        stop = self.exit_event
        parser, decode = XTermParser(), getincrementaldecoder("utf-8")("replace").decode
        ready: list[int] = []
        while not stop.is_set():
            # After input, one more look tells a lone Esc from the start of a sequence.
            patience = constants.ESCAPE_DELAY + 0.002 if ready else None
            ready = select.select([self.fileno, stop.readable], [], [], patience)[0]
            if stop.readable in ready:
                os.read(stop.readable, 64)
            found = list(parser.tick()) if not ready else []
            if self.fileno in ready:
                if not (data := os.read(self.fileno, 1 << 16)):
                    self.send_message(messages.ExitApp())
                    return
                found += read_events(self._whole_burst(decode(data), decode), parser)
            for event in found:
                self.process_message(event)

    def _whole_burst(self, text: str, decode: Callable[[bytes], str]) -> str:
        watched = [self.fileno, self.exit_event.readable]
        while (wait := pastes.patience(text)) != 0:
            if select.select(watched, [], [], wait)[0] != [self.fileno]:
                break
            if not (data := os.read(self.fileno, 1 << 16)):
                break
            text += decode(data)
        return text


def read_events(burst: str, parser: XTermParser | None = None) -> Iterator[Message]:
    parser = parser or XTermParser()
    for part in pastes.split(burst):
        if isinstance(part, pastes.Pasted):
            yield events.Paste(str(part))
        else:
            yield from parser.feed(part)


class BaseApp(App[R]):
    def write_raw(self, text: str) -> None:
        if self._driver:
            self._driver.write(text)

    def start_with_theme(self, name: str) -> None:
        """A change of theme asks for all styles to be parsed and applied again. None are yet."""
        pending = len(self._next_callbacks)
        self.theme = name
        del self._next_callbacks[pending:]
        self.stylesheet.set_variables(self.get_css_variables())

    def _handle_exception(self, error: Exception) -> None:
        """Textual's own report prints every local variable, and some hold tokens."""
        super()._handle_exception(error)
        cause = error.error if isinstance(error, WorkerFailed) else error
        report = printable("".join(traceback.format_exception(cause)))
        self._exit_renderables[:] = [Text(f"party-tui crashed. Your drafts are kept.\n{report}")]


def bound_action(widget: Widget, key: str) -> str | None:
    """The action that the widget itself has for a key."""
    bound = widget._bindings.key_to_bindings.get(key)
    action = bound[0].action if bound else ""
    return action if hasattr(widget, f"action_{action.partition('(')[0]}") else None
