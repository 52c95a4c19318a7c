"""Where a turn runs: the workspace, one writer at a time, or a git worktree for each thread."""

import asyncio
import fcntl
import functools
import os
import subprocess
from collections.abc import Callable
from contextlib import ExitStack, suppress
from hashlib import sha256
from pathlib import Path

from relay import names
from relay.errors import Refusal
from relay.protocol.events import Job
from runner import files
from runner.serve import locks

WORKTREES_KEPT = 20
# A turn may have written the hooks, and this git runs outside any sandbox.
_GIT = ("git", "-c", f"core.hooksPath={os.devnull}", "-c", "core.fsmonitor=false")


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
    folder: Path, held: ExitStack, on_wait: Callable[[], object], *, nested: bool
) -> list[int]:
    """Be the one turn that writes in `folder` and, if `nested`, in any workspace around it.

    The lock is on the folder itself, so it leaves no file and holds across homes and users.
    """
    handles = []
    try:
        for parent in _around(folder) if nested else ():
            with suppress(PermissionError):
                handles.append(await locks.acquire(parent, fcntl.LOCK_SH, held, on_wait))
        return [*handles, await locks.acquire(folder, fcntl.LOCK_EX, held, on_wait)]
    except FileNotFoundError:
        raise Refusal(
            "no_workspace", "The runner's workspace is gone. Start it again in one."
        ) from None


@functools.cache
def _around(folder: Path) -> list[str]:
    """Outermost first: with one order for everyone, nobody can wait in a circle."""
    return [str(parent) for parent in reversed(folder.parents[:-1])]


def check_repository(workspace: Path) -> None:
    try:
        top = _git(workspace, "rev-parse", "--show-toplevel", "--verify", "HEAD").splitlines()[0]
    except Refusal as refusal:
        raise Refusal(
            "usage",
            f"--worktree and --workers need a git repository with a commit, and {workspace} is "
            f"not one ({refusal.message}). Run `git init` and commit, or give --workspace.",
        ) from None
    if Path(top).resolve() != workspace:
        raise Refusal("usage", f"A worktree holds the whole repository. Give --workspace {top}.")


class Worktrees:
    """One agent's worktrees of one repository, each named by its branch."""

    def __init__(self, repository: Path, party_home: Path, journal_id: str) -> None:
        self._repository = repository
        # Namesakes from other homes, orgs or relays may work in this repository too.
        self._tag = sha256(os.fsencode(f"{journal_id}{repository}")).hexdigest()[:6]
        self._folder = party_home.resolve() / "worktrees" / self._tag

    def branch_for(self, job: Job) -> str:
        agent, channel = job.agent.partition("@")[0], job.request.channel
        thread = f"{names.from_label(channel, 'chat')}-{job.request.thread}"
        if names.from_label(channel, "") != channel:  # two labels may have become one
            thread += f"-{sha256(channel.encode()).hexdigest()[:4]}"
        return f"party/{names.from_label(agent, 'agent')}/{thread}-{self._tag}"

    async def open(self, branch: str) -> tuple[Path, str]:
        """Its folder, and the branch that it is on now: a rename or a turn may have changed it."""
        path = self._folder / branch.rpartition("/")[2]
        return path, await asyncio.to_thread(self._prepare, branch, path)

    def _prepare(self, branch: str, path: Path) -> str:
        common = self._repository / _git(self._repository, "rev-parse", "--git-common-dir")
        # git fails when it meets another's half-made worktree.
        with locks.held(common, fcntl.LOCK_EX):
            if not (path / ".git").exists():
                self._folder.mkdir(0o700, parents=True, exist_ok=True)
                self._remove_oldest()
                start = ["-b", branch, str(path)]
                if _git(self._repository, "branch", "--list", branch):
                    start = [str(path), branch]
                    with suppress(Refusal):  # git remembers one whose folder was just deleted
                        _git(self._repository, "worktree", "remove", str(path))
                _git(self._repository, "worktree", "add", "--quiet", *start)
            os.utime(path)
        return _git(path, "branch", "--show-current") or branch

    def _remove_oldest(self) -> None:
        """Their branches stay. git refuses to remove one with uncommitted changes."""
        by_age = sorted(self._folder.iterdir(), key=os.path.getmtime, reverse=True)
        for path in by_age[WORKTREES_KEPT - 1 :]:
            with suppress(Refusal, OSError), locks.held(path, fcntl.LOCK_EX | fcntl.LOCK_NB):
                _git(path, "symbolic-ref", "HEAD")  # commits on no branch would be lost
                _git(self._repository, "worktree", "remove", str(path))


def _git(folder: Path, *words: str) -> str:
    try:
        done = subprocess.run(
            [*_GIT, "-C", folder, *words],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            start_new_session=True,  # Ctrl+C drains the runner, and must not cut a checkout
        )
    except OSError as error:
        raise Refusal("worktree", f"Cannot run git: {error.strerror}. Install it.") from None
    if done.returncode:
        raise Refusal("worktree", f"git says: {done.stderr.decode(errors='replace').strip()}")
    return os.fsdecode(done.stdout).rstrip("\n")
