"""Ends what a runner's children leave behind, even when the runner is killed.

While the runner lives, the reaper is only `WAITING`: a shell that reads a pipe, in a sixth of
Python's memory. Each line lists the process groups that are running. At end of file the runner is
gone, and the shell becomes this script, with the runner's private folder and the last list as its
arguments. It imports nothing of ours.
"""

import fcntl
import os
import re
import signal
import stat
import sys
import time
from collections.abc import Iterator
from contextlib import suppress

GRACE_S = 3.0  # between SIGTERM and SIGKILL: the CLIs need it to stop their own shells
SWEEP_DELAY_S = 0.2  # lets one look at the process table serve many short turns
STAND_INS, MOUNT_POINTS, EXCLUDES = "stand-ins", "mount-points", "excludes"
# In git's `info/exclude` while a turn runs, with the runner's process id.
BLOCK = b"# party-tui %d: a sandbox's empty files, until its turn ends\n%b# party-tui: end\n"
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
    """Remove the empty folders that a sandbox needed in the workspace, and git's rules for it."""
    for path in _listed(job_folder, STAND_INS):
        # claude fills one named `.git` with empty files. An approved `git init` fills it for good.
        tree = [] if os.path.islink(path) else list(os.walk(path, topdown=False))
        files = [os.path.join(folder, name) for folder, _, names in tree for name in names]
        with suppress(OSError):
            if not any(os.lstat(file).st_size for file in files):
                for file in files:
                    os.unlink(file)
                for folder, _, _ in tree:
                    os.rmdir(folder)
    with suppress(ValueError):
        exclude, block = _listed(job_folder, EXCLUDES)
        edit_excludes(os.fsdecode(exclude), remove=block)


def remove_mount_points(job_folder: str, killed: str | None = None) -> None:
    """Remove the empty files that a sandbox leaves if it is killed.

    Not those that another sandbox stands on: its command could then make the real file. The
    killed one may be a moment in ending, and is known by the folder `killed`, which it mounts.
    """
    if not (left := list(filter(is_mount_point, _listed(job_folder, MOUNT_POINTS)))):
        return
    tables = {table for _, table in _each_process("mountinfo")}
    own = killed and re.compile(re.escape(b" " + _as_mounted(killed)) + b"[ /]")
    in_use = b"".join(table for table in tables if not (own and own.search(table)))
    for path in left:
        if b" %b " % _as_mounted(path) not in in_use:
            with suppress(OSError):
                os.unlink(path)


def _as_mounted(path: str | bytes) -> bytes:
    """As the kernel spells it in a table of mounts."""
    real = os.path.realpath(os.fsencode(path))
    return re.sub(rb"[ \t\n\\]", lambda found: b"\\%03o" % found[0][0], real)


def is_mount_point(path: bytes) -> bool:
    """As bwrap makes them. git checks out no file that is read-only."""
    with suppress(OSError):
        status = os.lstat(path)
        return stat.S_ISREG(status.st_mode) and not (status.st_size or status.st_mode & 0o333)
    return False


def _listed(job_folder: str, name: str) -> list[bytes]:
    with suppress(OSError), open(f"{job_folder}/{name}", "rb") as listing:
        return listing.read().split(b"\0")
    return []


def edit_excludes(path: str, *, add: bytes = b"", remove: bytes = b"") -> bool:
    """Also drops the blocks of runners that are gone, and returns whether there were any."""
    with suppress(OSError), open(path, "r+b", opener=_open_in_place) as file:
        for _ in range(50):  # no longer, since a turn can take the lock too
            with suppress(BlockingIOError):
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            time.sleep(0.002)
        old = file.read()
        new = kept = old.replace(remove, b"", 1)
        for block in re.finditer(BLOCK.replace(b"%d", rb"(\d{1,9})") % rb"(?:/.*\n)*", kept):
            if not send([int(block[1])], 0):
                new = new.replace(block[0], b"")
        any_gone = new != kept
        new += b"\n" + add if add and new[-1:] not in (b"", b"\n") else add
        if new != old:
            file.seek(0)
            file.write(new)
            file.truncate()
        return any_gone
    return False


def _open_in_place(path: str, flags: int) -> int:
    """A turn may have put a link there, or at its folder."""
    parent, name = os.path.split(path)
    with suppress(FileExistsError):
        os.mkdir(parent)
    folder = os.open(parent, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        return os.open(name, flags | os.O_CREAT | os.O_NOFOLLOW, 0o666, dir_fd=folder)
    finally:
        os.close(folder)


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
            remove_mount_points(job.path, folder)
            remove_stand_ins(job.path)

    import shutil  # only now: ending the processes is more urgent

    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    main(sys.argv[1], list(map(int, sys.argv[2:])))
