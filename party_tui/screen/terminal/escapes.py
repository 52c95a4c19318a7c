"""What goes to the terminal itself: its title, bell, notifications and clipboard."""

import base64
import os
import subprocess
from collections.abc import Callable
from contextlib import suppress

from relay.text import one_line

_SAVE_TITLE, _RESTORE_TITLE = "\x1b[22;0t", "\x1b[23;0t"


class Terminal:
    def __init__(self, write: Callable[[str], object]) -> None:
        self._write = write
        self._title = ""

    def set_title(self, title: str) -> None:
        if title != self._title:
            self._write(f"{'' if self._title else _SAVE_TITLE}\x1b]2;{one_line(title)}\a")
            self._title = title

    def restore_title(self) -> None:
        if self._title:
            self._write(_RESTORE_TITLE)
            self._title = ""

    def alert(self, text: str) -> None:
        # The prefix keeps a leading number from being read as one of OSC 9's subcommands.
        self._write(_through_tmux(f"\x1b]9;party-tui: {one_line(text, 160)}\a") + "\a")

    def copy(self, text: str) -> None:
        self._write(_through_tmux(f"\x1b]52;c;{base64.b64encode(text.encode()).decode()}\a"))
        if "TMUX" in os.environ:
            # By default tmux drops the sequence above, but will set the clipboard itself.
            with suppress(OSError, subprocess.TimeoutExpired):
                command = ["tmux", "load-buffer", "-w", "-"]
                subprocess.run(command, input=text.encode(), capture_output=True, timeout=2)


def _through_tmux(sequence: str) -> str:
    if "TMUX" not in os.environ:
        return sequence
    return "\x1bPtmux;" + sequence.replace("\x1b", "\x1b\x1b") + "\x1b\\"
