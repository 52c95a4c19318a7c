"""A sandbox can protect only what exists, so what is missing gets a stand-in for the turn."""

import fcntl
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from runner.harness.process import reaper
from runner.harness.process.supervisor import Supervisor


@contextmanager
def record(supervisor: Supervisor) -> Iterator[Path]:
    """A folder for lists of what to undo afterwards. The reaper does so if the runner is killed."""
    folder = Path(f"{supervisor.new_job_file()}.d")
    folder.mkdir()
    try:
        yield folder
    finally:
        reaper.remove_stand_ins(str(folder))
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def folders(supervisor: Supervisor, paths: Iterable[Path]) -> Iterator[None]:
    """An empty folder at each missing path."""
    if not (missing := {path for path in paths if not os.path.lexists(path)}):
        yield
        return
    with record(supervisor) as lists:
        (lists / reaper.STAND_INS).write_bytes(b"\0".join(map(os.fsencode, missing)))
        for path in missing:
            with suppress(OSError):  # then the turn cannot create it either
                path.mkdir()
        yield


@contextmanager
def file(path: Path, content: bytes) -> Iterator[None]:
    """Turns in several packages of one repository share it, and the last to end removes it."""
    try:
        handle = _hold(path, content)
    except OSError:  # then the turn cannot create it either
        yield
        return
    try:
        yield
    finally:
        with suppress(OSError):
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if path.read_bytes() == content:
                path.unlink()
        os.close(handle)


def _hold(path: Path, content: bytes) -> int:
    while True:
        if not os.path.lexists(path):  # in one step: git gives up on an empty `commondir`
            draft = path.with_name(f"{path.name}.{os.getpid()}")
            draft.write_bytes(content)
            try:
                with suppress(FileExistsError):
                    os.link(draft, path)
            finally:
                draft.unlink()
        with suppress(FileNotFoundError):
            handle = os.open(path, os.O_RDONLY | os.O_NOFOLLOW)
            fcntl.flock(handle, fcntl.LOCK_SH)
            if os.fstat(handle).st_nlink:  # or else another turn has just removed it
                return handle
            os.close(handle)
