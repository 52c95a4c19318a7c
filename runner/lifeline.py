"""Ends a process that nobody is left to hear or to stop, so that presence stays true."""

from __future__ import annotations

import os
import select
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

STARTED_BY = "PARTY_STARTED_BY"  # the process id of a screen, for what is to last as long as it

_PARENT_CHECK_MS = 2000


def exit_when_abandoned(status: int = 0, output: int = 1) -> None:
    """End this process once the parent has exited or `output` has no reader."""
    events = select.poll()
    events.register(output, 0)  # errors and hang-ups are reported unasked
    _watch(os.getppid(), events, lambda: os._exit(status))


def hang_up_with_the_screen() -> None:
    """If one started this process. A screen that is killed cannot send the signal itself."""
    if (screen := os.environ.pop(STARTED_BY, "")).isdecimal():
        _watch(int(screen), select.poll(), lambda: os.kill(os.getpid(), signal.SIGHUP))


def _watch(parent: int, events: select.poll, then: Callable[[], object]) -> None:
    timeout: int | None = _PARENT_CHECK_MS
    if sys.platform == "linux":
        # Elsewhere, and on a kernel without pidfds, the parent is checked on a timer.
        with suppress(OSError, AttributeError):
            events.register(os.pidfd_open(parent), select.POLLIN)
            timeout = None

    def watch() -> None:
        while os.getppid() == parent and not events.poll(timeout):
            pass
        then()

    threading.Thread(target=watch, daemon=True).start()
