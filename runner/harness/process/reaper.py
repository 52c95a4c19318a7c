"""Ends what a runner's children leave behind, even when the runner is killed.

While the runner lives, the reaper is only `WAITING`: a shell that reads a pipe, in a sixth of
Python's memory. Each line lists the process groups that are running. At end of file the runner is
gone, and the shell becomes this script, with the runner's private folder and the last list as its
arguments. It imports nothing of ours.
"""

import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import suppress

GRACE_S = 3.0  # between SIGTERM and SIGKILL: the CLIs need it to stop their own shells
SWEEP_DELAY_S = 0.2  # lets one look at the process table serve many short turns
STAND_INS = "stand-ins"
# A service manager signals every process of the unit; this one has to go last.
WAITING = 'trap "" TERM; while read -r line; do groups=$line; done; exec "$@" $groups'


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


def sweep(job_files: list[str]) -> None:
    """Kill what is left of children that have ended."""
    send(strays(tuple(os.fsencode(job) + b"\0" for job in job_files)), signal.SIGKILL)


def main(folder: str, groups: list[int]) -> None:
    marks = (os.fsencode(folder) + b"/",)
    alive = send([-group for group in groups] + strays(marks), signal.SIGTERM)
    deadline = time.monotonic() + GRACE_S
    while (alive := send(alive, 0)) and time.monotonic() < deadline:
        time.sleep(0.02)
    send(alive + strays(marks) + stuck_sandboxes(*marks), signal.SIGKILL)
    with suppress(OSError):
        for job in os.scandir(f"{folder}/jobs"):
            remove_stand_ins(job.path)

    import shutil  # only now: ending the processes is more urgent

    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    main(sys.argv[1], list(map(int, sys.argv[2:])))
