"""The relay of a home's own data. Like a tmux server, it starts on demand and leaves when idle."""

from __future__ import annotations

import os
from pathlib import Path
from typing import BinaryIO

from relay import folder, limits
from relay.errors import Refusal, next_step
from relay.text import one_line
from relay.transport.unix import NearbyRelay
from runner import files
from runner.programs import python_module

IDLE_EXIT = 10 * limits.MINUTE
_LOG_BYTES = limits.MIB
# Suffixes of files beside the data folder, which is the relay's alone.
_LOG = ".log"
_STARTED = ".started"  # locked while one is started on demand, then holds its pid
_OPERATED = ".operated"  # locked by `party relay`


def locator(data: Path) -> NearbyRelay:
    return NearbyRelay(data / folder.SOCKET, lambda: url(data))


def url(data: Path, *, create: bool = False) -> str:
    """The address of the relay that serves `data`, started first if there is none."""
    if not (live := folder.running(data)):
        if not (create or (data / folder.DATABASE).exists()):
            # An empty relay in its place would refuse every token of this home.
            raise Refusal(
                "unreachable",
                f"The local relay's data is missing from {data}. Put it back, or forget its "
                "identities and start afresh.",
                next_step("relay_restore"),
            )
        # Of several commands that race, one starts it and the others find it running.
        with files.lock(data.with_suffix(_STARTED)) as started:
            live = folder.running(data) or _start(data, started)
    return live.local_url


def outdated() -> Refusal:
    """It outlives an upgrade, and its own advice is to ask its operator for one."""
    return Refusal(
        "incompatible",
        "The local relay was started before your upgrade, and still runs 0.1.0. Quit party-tui, "
        "your runners and live sessions, and back it up. Once stopped, it starts again as before.",
        next_step("relay_stop"),
    )


def addresses(data: Path) -> tuple[str, ...]:
    """What links to this relay begin with."""
    live = folder.running(data)
    return (live.url, live.local_url) if live else ()


def take_over(data: Path) -> BinaryIO | None:
    """Make way for `party relay`: none starts on demand until the returned file is closed."""
    started = data.with_suffix(_STARTED)
    with files.lock(started):
        claim, live = _claim(data), folder.running(data)
        if live and started.read_text() == str(live.pid):
            from relay.server.process import admin

            admin.stop(data)
    return claim


def _claim(data: Path) -> BinaryIO | None:
    file = files.open_private(data.with_suffix(_OPERATED))
    if files.try_lock(file):
        return file
    file.close()
    return None


def _start(data: Path, started: BinaryIO) -> folder.Addresses:
    import subprocess
    import threading

    if not (claim := _claim(data)):
        raise Refusal("unreachable", f"A relay is starting or stopping on {data}. Try again.")
    claim.close()
    if data.exists():
        # One that is leaving has stopped listening, and holds the folder a moment longer.
        folder.wait_until_stopped(data)
    log_path = data.with_suffix(_LOG)
    with files.open_private(log_path) as log:
        if log.tell() > _LOG_BYTES:
            log.truncate(0)
        flags = ["--data", str(data), "--idle-exit", str(IDLE_EXIT)]
        process = subprocess.Popen(
            [*python_module("relay"), *flags],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=log,
            cwd=os.sep,
            start_new_session=True,
        )
    started.truncate(0)
    started.write(str(process.pid).encode())
    # A runner or a screen may outlive it, and must not collect zombies.
    threading.Thread(target=process.wait, daemon=True).start()
    assert process.stdout
    with process.stdout:
        process.stdout.readline()
    if live := folder.running(data):
        return live
    last_words = log_path.read_text("utf-8", "replace").strip().rpartition("\n")[2]
    raise Refusal(
        "unreachable",
        f"The local relay did not start: {one_line(last_words, 400)} Its log is {log_path}.",
    )
