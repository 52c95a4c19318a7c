"""A person takes a session over in its CLI's own interface, and the runner keeps off it.

The person's process holds the session in the journal just as another runner would. A runner may
still keep the CLI's process of the last turn alive, so it listens for the request to end that.
"""

import asyncio
import fcntl
import os
import socket
import time
from collections.abc import Iterator
from contextlib import AsyncExitStack, ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from relay.errors import Refusal, next_step
from relay.protocol.model import Message
from runner import locks
from runner.harness.base import Harness
from runner.harness.registry import HARNESSES
from runner.locks import Instance
from runner.serve.state.journal import Journal
from runner.serve.state.sessions import Memory, Sessions

_PATIENCE = 20


class TakenOver(NamedTuple):
    argv: list[str]
    folder: Path
    others: list[str]  # whose text it has read, or could have
    lock: int  # whichever process has this descriptor holds the session


async def listen(instance: Instance, harness: Harness, stack: AsyncExitStack) -> None:
    """For a runner: end a session's kept process when asked, and then hang up."""

    async def release(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError, ValueError):
            await harness.release((await reader.readline()).decode().strip())

    path = harness.folder / "takeover"
    with suppress(OSError):  # its next turn in that session then ends the process
        stack.callback((await asyncio.start_unix_server(release, path)).close)
        instance.publish(path)


@contextmanager
def opened(home: Path, journal_folder: Path, request: Message) -> Iterator[TakenOver | None]:
    """The session that worked on it. None if this home has none."""
    if not journal_folder.is_dir():
        yield None
        return
    with ExitStack() as stack:
        instance = stack.enter_context(closing(Instance(locks.instances_in(home))))
        # Whatever the CLI leaves running has the descriptor too.
        stack.callback(fcntl.flock, instance.lock, fcntl.LOCK_UN)
        journal = stack.enter_context(closing(Journal(journal_folder)))
        sessions = Sessions(journal, instance)
        stack.callback(sessions.release_all_of, instance.id)
        if not (memory := _hold(sessions, request)):
            yield None
            return
        argv = _argv(memory, request)
        for address in instance.published():
            _ask_to_release(address, argv[-1])
        folder = _folder(memory, home, journal.id, stack)
        yield TakenOver(argv, folder, memory.others, instance.lock)


def _hold(sessions: Sessions, request: Message) -> Memory | None:
    """A turn lets go of its session only just after its answer is posted."""
    for _ in range(10):
        with suppress(Refusal):
            return sessions.hold_for_person(request)
        time.sleep(0.1)
    return sessions.hold_for_person(request)


def _argv(memory: Memory, request: Message) -> list[str]:
    spec = HARNESSES.get(memory.runner)
    if not (memory.cli_id and spec):
        raise Refusal(
            "no_session",
            f"The session of request {request.seq} has nothing to open yet. Ask in its thread.",
            next_step("send", channel=request.channel, reply_to=request.seq),
        )
    if not (argv := spec.takeover_argv(memory.cli_id)):
        raise Refusal("no_session", f"A person cannot open a session of {spec.name} from here.")
    return argv


def _ask_to_release(address: str, session: str) -> None:
    with socket.socket(socket.AF_UNIX) as runner:
        runner.settimeout(_PATIENCE)
        try:
            runner.connect(address)
            runner.sendall(f"{session}\n".encode())
            runner.recv(1)
        except TimeoutError:
            cause = "A runner here does not answer, and may still have the session. Is it stopped?"
            raise Refusal("timeout", cause) from None
        except OSError:
            pass  # it has gone


def _folder(memory: Memory, home: Path, journal_id: str, stack: ExitStack) -> Path:
    workspace = Path(os.fsdecode(memory.workspace))
    if not workspace.is_dir():
        raise Refusal("file", f"Its folder, {workspace}, is gone. Put it back first.")
    if not memory.worktree:
        return workspace
    from runner.worktrees.pool import Worktrees

    made = Worktrees(workspace, home, journal_id).open(memory.worktree)
    with suppress(BlockingIOError):  # so that it is not pruned meanwhile
        stack.enter_context(locks.holding(made.worktree.path, fcntl.LOCK_SH | fcntl.LOCK_NB))
    return made.folder
