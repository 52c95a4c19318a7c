"""What taking a turn's change costs, beside git looking at the same files."""

import asyncio
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

from relay.protocol.serving import Finish
from runner.changes import change
from runner.changes.snapshot import Snapshot
from runner.serve.turn.recording import Recording
from tests.changes.repos import applied, git, lines, repository, write

FILES = 50_000


def took(action, *arguments):
    began = time.perf_counter()
    action(*arguments)
    return (time.perf_counter() - began) * 1000


def status(project):
    subprocess.run(["git", "-C", project, "status"], check=True, capture_output=True)


def first_snapshot(project):
    with tempfile.TemporaryDirectory() as folder:
        return took(Snapshot.take, project, Path(folder))


def snapshots(project, edits):
    with tempfile.TemporaryDirectory() as folder:
        before = took(Snapshot.take, project, Path(folder))
        write(project, edits)
        return before + took(lambda: Snapshot.load(Path(folder)).change().encode())


async def outside_a_repository(folder):
    """All that a turn does there for a change's sake. The wake rows are measured there too."""
    agent = SimpleNamespace(journal=SimpleNamespace(folder=folder))
    finish, began = Finish(1, 1, "done"), time.perf_counter()
    for entry in range(1000):
        recording = Recording(agent, entry)
        await recording.begin(None, folder, None)
        await recording.end(only_read=False)
        await Recording(agent, entry).add_to(finish, "general", 1)
        recording.discard()
    return time.perf_counter() - began  # seconds for a thousand, so milliseconds for one


def rows():
    with tempfile.TemporaryDirectory(prefix="party-bench-") as folder:
        outside = asyncio.run(outside_a_repository(Path(folder)))
        yield "what changes add to a turn outside a repository", outside, None, 0.1, "ms"

        small = repository(Path(folder, "small"), {f"file{n}": lines() for n in range(100)})
        before = statistics.median(first_snapshot(small) for _ in range(15))
        floor = statistics.median(took(status, small) for _ in range(15))
        yield "the snapshot before a turn starts, in 100 files", before, floor, None, "ms"

        project = Path(folder, "project")
        names = [f"pkg{n // 500}/mod{n // 20}/file{n}.py" for n in range(FILES)]
        write(project, {name: lines(l1=name) for name in names})
        time.sleep(1)  # git reads a file again while it is as new as the index
        repository(project, {})
        ours, floor = [], []
        for number in range(9):
            ours.append(snapshots(project, {name: lines(l9=number) for name in names[::20_000]}))
            floor.append(took(status, project))
        name = f"both snapshots and the patch of a turn, in {FILES:,} files"
        yield name, statistics.median(ours), statistics.median(floor), 3, "ms"

        write(project, {name: lines(50).upper() for name in names[:125]})
        patch = git(project, "diff").encode() + b"\n"
        reading = statistics.median(took(change.decode, patch) for _ in range(9))
        yield "reading a patch of 10,000 lines", reading, None, None, "ms"
        git(project, "checkout", "-q", ".")
        applying = took(applied, change.decode(patch), project)
        git(project, "checkout", "-q", ".")
        by_git = took(lambda: git(project, "apply", data=patch))
        yield "applying it", applying, by_git, None, "ms"
