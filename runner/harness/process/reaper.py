"""Ends what a runner's children leave behind, even when the runner is killed.

Run as a script, with the runner's private folder as its argument. Standard input is a
pipe from the runner: `+GROUP` when a child starts, `-GROUP JOB` when it has ended, and
end of file when the runner is gone. It imports nothing of ours, to stay small.
"""

import os
import select
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import suppress

GRACE_S = 3.0  # between SIGTERM and SIGKILL: the CLIs need it to stop their own shells
SWEEP_DELAY_S = 0.2  # lets one look at the process table serve many short turns
STAND_INS = "stand-ins"


def strays(marks: tuple[bytes, ...]) -> list[int]:
    """Find descendants that left their process group, by the PARTY_JOB they inherited."""
    return [
        pid
        for pid, environ in _each_process("environ")
        if any(b"\0PARTY_JOB=" + mark in environ for mark in marks)
    ]


def stuck_sandboxes(folder: bytes) -> list[int]:
    """A bwrap whose parent dies while it starts waits for ever, with its environment cleared."""
    commands = _each_process("cmdline")
    ours = ((pid, args.split(b"\0")[1]) for pid, args in commands if folder in args)
    return [pid for pid, program in ours if os.path.basename(program) == b"bwrap"]


def _each_process(entry: str) -> Iterator[tuple[int, bytes]]:
    """That list from /proc, with a NUL before its first item as before the others."""
    for name in filter(str.isdigit, os.listdir("/proc") if sys.platform == "linux" else ()):
        with suppress(OSError), open(f"/proc/{name}/{entry}", "rb", buffering=0) as file:
            yield int(name), b"\0" + file.read()


def send(targets: list[int], number: int) -> list[int]:
    """Signal processes, or groups if negative. Return those that still exist."""
    reached = []
    for target in targets:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(target, number)
            reached.append(target)
    return reached


def remove_stand_ins(job_folder: str) -> None:
    """Remove the empty folders that a sandbox needed in the workspace as mount points."""
    with suppress(OSError), open(f"{job_folder}/{STAND_INS}", "rb") as listing:
        for path in listing.read().split(b"\0"):
            with suppress(OSError):
                os.rmdir(path)


def follow_runner() -> set[int]:
    """Sweep up after each child until the runner goes. Return the groups left running."""
    groups: set[int] = set()
    ended: list[bytes] = []
    sweep_at = 0.0
    partial = b""
    while True:
        if ended and time.monotonic() >= sweep_at:
            send(strays(tuple(ended)), signal.SIGKILL)
            ended.clear()
        if not select.select([0], [], [], SWEEP_DELAY_S if ended else None)[0]:
            continue
        if not (chunk := os.read(0, 65536)):
            return groups
        *lines, partial = (partial + chunk).split(b"\n")
        for line in lines:
            group, _, job = line[1:].partition(b" ")
            if line.startswith(b"+"):
                groups.add(int(group))
                continue
            groups.discard(int(group))
            if not ended:
                sweep_at = time.monotonic() + SWEEP_DELAY_S
            ended.append(job + b"\0")


def main(folder: str) -> None:
    # A service manager signals every process of the unit; this one has to go last.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    groups = follow_runner()
    marks = (os.fsencode(folder) + b"/",)
    alive = send([-group for group in groups] + strays(marks), signal.SIGTERM)
    deadline = time.monotonic() + GRACE_S
    while (alive := send(alive, 0)) and time.monotonic() < deadline:
        time.sleep(0.02)
    send(alive + strays(marks) + stuck_sandboxes(*marks), signal.SIGKILL)
    with suppress(OSError):
        for job in os.scandir(f"{folder}/jobs"):
            remove_stand_ins(job.path)

    import shutil  # only now: it would add 2 MB to a process that mostly sleeps

    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    main(sys.argv[1])
