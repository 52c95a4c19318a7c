"""One served agent: all that its turns share."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from relay import limits
from relay.client import Client
from relay.protocol.events import Job
from runner.harness.base import Harness
from runner.locks import Instance
from runner.serve.gate import Gate
from runner.serve.outage import Provider
from runner.serve.profile import Profile
from runner.serve.settings import Settings
from runner.serve.state.journal import Journal
from runner.serve.state.sessions import Sessions

if TYPE_CHECKING:
    from runner.worktrees.pool import Worktrees


@dataclass(kw_only=True)
class Agent:
    settings: Settings
    harness: Harness
    instance: Instance
    client: Client
    url: Callable[[], str]  # where the relay was last reached
    gate: Gate
    profile: Profile
    journal: Journal
    sessions: Sessions
    provider: Provider
    worktrees: Worktrees | None
    lease_seconds: float = limits.LEASE

    @property
    def name(self) -> str:
        return self.client.welcome.me.address

    def worktrees_for(self, job: Job) -> Worktrees | None:
        """A thread that has a worktree stays in it, even without --worktree: its work is there."""
        pool = self.worktrees
        return pool if pool and (self.settings.worktree or pool.has_one_for(job)) else None

    def lease(self, entry: int) -> str:
        """How the gate names a turn. The relay could give out a delivery's id and fence again."""
        return f"{self.journal.id}:{entry}"

    def about(self, channel: str, seq: int) -> str:
        """How the log names a request."""
        return f"{self.name} #{channel} {seq}"
