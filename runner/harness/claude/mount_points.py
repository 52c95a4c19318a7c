"""Keeps the mount points of claude's Linux sandbox out of the owner's way.

For each command it puts an empty read-only file wherever it protects a path that is missing.
"""

import os
import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from runner.harness.claude.launch import added_folders
from runner.harness.claude.setup import Setup
from runner.harness.process import reaper
from runner.harness.process.cli import Cli
from runner.harness.process.supervisor import Supervisor
from runner.harness.sandbox import stand_ins
from runner.harness.sandbox.checkout import Checkout
from runner.harness.sandbox.git_settings import IN_CLAUDES_FOLDER, STAND_INS, ignore_line
from runner.harness.sandbox.reach import Reach

ORDERLY_EXITS = (0, 128 + signal.SIGTERM)  # after which claude has removed them itself


def paths(setup: Setup, reach: Reach, found: Checkout | None) -> list[Path]:
    root = reach.workspace
    every = [root / ".claude" / name for name in IN_CLAUDES_FOLDER]
    every += [folder / ".mcp.json" for folder in (root, *added_folders(setup, reach))]
    if reach.writable:
        every += [root / name for name in (*STAND_INS, ".git") if name != ".claude"]
    return list(dict.fromkeys([*every, *([found.common / "config.lock"] if found else [])]))


@contextmanager
def kept_aside(
    supervisor: Supervisor, cli: Cli, points: list[Path], owners: Checkout | None
) -> Iterator[None]:
    """git ignores them in the `owners` checkout, and they go even if claude or the runner dies."""
    with ExitStack() as cleanup:
        record = cleanup.enter_context(stand_ins.record(supervisor))
        (record / reaper.MOUNT_POINTS).write_bytes(b"\0".join(map(os.fsencode, points)))
        if owners:
            exclude = str(owners.common / "info/exclude")
            if reaper.edit_excludes(exclude):  # the reaper died too, as in a power cut
                reaper.remove_mount_points(str(record))
            free = (one for one in points if owners.top in one.parents and _is_free(one))
            lines = "".join(ignore_line(one.relative_to(owners.top)) for one in free)
            block = reaper.BLOCK % (os.getpid(), os.fsencode(lines))
            (record / reaper.EXCLUDES).write_bytes(os.fsencode(exclude) + b"\0" + block)
            reaper.edit_excludes(exclude, add=block)
            # A file of this name would stop the owner's git in a package of the repository.
            gits = [one for one in points if one.name == ".git"]
            cleanup.enter_context(stand_ins.folders(supervisor, gits))
        try:
            yield
        finally:
            exited = cli.child.exited
            if exited.done() and exited.result() not in ORDERLY_EXITS:
                reaper.remove_mount_points(str(record), str(cli.scratch.tmp))


def _is_free(path: Path) -> bool:
    return not os.path.lexists(path) or reaper.is_mount_point(os.fsencode(path))
