"""Keeps a few processes warm between turns, so that a follow-up need not start one."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Generic, NamedTuple, Protocol, TypeVar

from runner.harness.base import Outcome, Turn
from runner.harness.process.supervisor import Child, bind_job

MAX_KEPT = 3
KEPT_IDLE_S = 600.0


class HasChild(Protocol):
    @property
    def child(self) -> Child: ...


Process = TypeVar("Process", bound=HasChild)
Setup = TypeVar("Setup")


class _Kept(NamedTuple, Generic[Process]):
    process: Process
    setup: object
    expiry: asyncio.TimerHandle


class Keeper(Generic[Process]):
    """A `setup` is all that was fixed when a process started. Only an equal one gets it back."""

    def __init__(self) -> None:
        self._kept: dict[str, _Kept[Process]] = {}  # by session, least recently used first
        self._stopping: dict[str, asyncio.Task[None]] = {}

    def keep(self, session: str, process: Process, setup: object) -> bool:
        """Take its job token away and keep it. If that fails, it is still the caller's to stop."""
        if not _rebind(process.child, b""):
            return False
        expiry = asyncio.get_running_loop().call_later(KEPT_IDLE_S, self._retire, session)
        self._kept[session] = _Kept(process, setup, expiry)
        if len(self._kept) > MAX_KEPT:
            self._retire(next(iter(self._kept)))
        return True

    async def reuse(
        self, turn: Turn, setup: Setup, play: Callable[[Process, Setup, Turn], Awaitable[Outcome]]
    ) -> Outcome | None:
        """Play the turn in its session's kept process. With None, a new one has to be started."""
        if process := await self._take(turn, setup):
            outcome = await play(process, setup, turn)
            if outcome.session:  # or else it had died, and never saw the prompt
                return outcome
        return None

    async def _take(self, turn: Turn, setup: object) -> Process | None:
        """The session's process, with this turn's token. With None, no process has the session."""
        if turn.session is None:
            return None
        kept = self._kept.get(turn.session)
        fits = kept and kept.setup == setup and not turn.fork
        if kept and fits and _rebind(kept.process.child, turn.credentials):
            self._kept.pop(turn.session).expiry.cancel()
            return kept.process
        await self.release(turn.session)  # two processes in one session would lose a turn
        return None

    async def release(self, session: str) -> None:
        if session in self._kept:
            self._retire(session)
        if stopping := self._stopping.get(session):
            await asyncio.shield(stopping)

    async def close(self) -> None:
        for session in list(self._kept):
            self._retire(session)
        await asyncio.gather(*self._stopping.values())

    def _retire(self, session: str) -> None:
        kept = self._kept.pop(session)
        kept.expiry.cancel()
        stopping = self._stopping[session] = asyncio.create_task(kept.process.child.stop())
        stopping.add_done_callback(lambda _: self._stopping.pop(session))


def _rebind(child: Child, credentials: bytes) -> bool:
    """Whether the process can serve on, which it cannot if it or its files are gone."""
    with suppress(OSError):
        if not child.exited.done():
            bind_job(child.job_file, credentials)
            return True
    return False
