"""A sandbox can protect only what exists, so what is missing gets a stand-in for the turn."""

import fcntl
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from runner.harness.process import reaper
from runner.harness.process.supervisor import Supervisor


@contextmanager
def folders(supervisor: Supervisor, paths: Iterable[Path]) -> Iterator[None]:
    """An empty folder at each missing path. The reaper removes them if the runner is killed."""
    if not (missing := {path for path in paths if not os.path.lexists(path)}):
        yield
        return
    record = Path(f"{supervisor.new_job_file()}.d")
    record.mkdir()
    (record / reaper.STAND_INS).write_bytes(b"\0".join(map(os.fsencode, missing)))
    try:
        for path in missing:
            with suppress(OSError):  # then the turn cannot create it either
                path.mkdir()
        yield
    finally:
        reaper.remove_stand_ins(str(record))
        with suppress(OSError):
            (record / reaper.STAND_INS).unlink()
            record.rmdir()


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
