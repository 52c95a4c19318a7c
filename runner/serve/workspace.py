"""The folder in which turns run, and one writer at a time in it."""

import fcntl
import functools
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

from relay.errors import Refusal
from runner import files, locks


def choose(given: str | None) -> Path:
    """`--workspace`, or else the current folder unless that would expose a whole home."""
    try:
        workspace = Path(given or ".").expanduser().resolve()
    except (OSError, RuntimeError):
        raise Refusal("usage", f"Cannot find {given or 'this folder'}. Give --workspace.") from None
    if not workspace.is_dir():
        raise Refusal("usage", f"{workspace} is not a folder. Give --workspace an existing one.")
    if not given and files.holds_home(workspace):
        raise Refusal(
            "usage",
            f"An agent working in {workspace} could read your whole home. "
            "Change to a project's folder, or name one with --workspace.",
        )
    return workspace


async def lock(
    folder: Path, cleanup: ExitStack, on_wait: Callable[[], object], *, nested: bool
) -> list[int]:
    """Be the one turn that writes in `folder` and, if `nested`, in any workspace around it.

    The lock is on the folder itself, so it leaves no file and holds across homes and users.
    """
    handles = []
    try:
        for parent in _around(folder) if nested else ():
            with suppress(PermissionError):
                handles.append(await locks.acquire(parent, fcntl.LOCK_SH, cleanup, on_wait))
        return [*handles, await locks.acquire(folder, fcntl.LOCK_EX, cleanup, on_wait)]
    except FileNotFoundError:
        raise Refusal(
            "no_workspace", "The runner's workspace is gone. Start it again in one."
        ) from None


@functools.cache
def _around(folder: Path) -> list[str]:
    """Outermost first: with one order for everyone, nobody can wait in a circle."""
    return [str(parent) for parent in reversed(folder.parents[:-1])]


def check_repository(workspace: Path) -> None:
    from runner.changes import git

    try:
        git.run(workspace, "rev-parse", "--verify", "HEAD:./")
    except Refusal as refusal:
        raise Refusal(
            "usage",
            f"--worktree and --workers need a folder that is committed in a git repository, and "
            f"{workspace} is not one ({refusal.message}). Run `git init` and commit, or give "
            "--workspace.",
        ) from None
