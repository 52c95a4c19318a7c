"""Whom the server acts as, and its connections to the relay."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import TYPE_CHECKING

from relay.errors import Refusal, next_step
from runner import job
from runner.mcp.tools import LIVE

if TYPE_CHECKING:
    from relay.protocol.model import Message
    from relay.transport.blocking import BlockingClient
    from runner.identity.home import Home, Identity, Login


# Several MCP clients give up on a call after a minute, unless they are set to wait longer.
DEFAULT_WAIT = 50
LONGEST_WAIT = 86_000
_IDLE_CONNECTIONS = 2


class Actor:
    """A live agent's identity, fixed from now on, or else whichever job is current."""

    def __init__(self, as_name: str | None = None, channel: str = "", wait: int = DEFAULT_WAIT):
        self.wait = wait
        self.reported_quiet = False
        # Of waits whose reply never reached the model. Repeating one gets what it was given.
        self.undelivered_keys: list[str] = []
        # The requests of asks whose reply never reached the model, though it counts as read.
        self.undelivered_asks: list[Message] = []
        # Of sends that may have been stored, by their arguments.
        self.unconfirmed_keys: dict[str, str] = {}
        self._idle: list[tuple[str, BlockingClient]] = []
        self._lock = threading.Lock()
        self.identity: Identity | None = None
        if job.in_job() and not as_name:
            self.tier, self.channel = _job_tier(), ""
        else:
            self.identity = _agent(self._home, as_name)
            self.tier, self.channel = LIVE, channel or self.identity.channel

    @cached_property
    def _home(self) -> Home:
        from runner.identity.home import Home

        return Home()

    @cached_property
    def _login(self) -> Login:
        assert self.identity
        return self._home.login(self.identity)

    @contextmanager
    def connection(self, turn: job.JobFile | None) -> Iterator[BlockingClient]:
        """Lent to one call. It is kept for the next, unless this one is cut short."""
        login = turn or self._login
        with self._lock:
            stale = [client for token, client in self._idle if token != login.token]
            self._idle = [(token, client) for token, client in self._idle if token == login.token]
            client = self._idle.pop()[1] if self._idle else self._connect(turn)
        for old in stale:
            old.close()
        try:
            yield client
        except BaseException:
            client.close()
            raise
        if len(self._idle) < _IDLE_CONNECTIONS:
            with self._lock:
                self._idle.append((login.token, client))
        else:
            client.close()

    def _connect(self, turn: job.JobFile | None) -> BlockingClient:
        from relay.transport.blocking import BlockingClient

        return BlockingClient(turn.url, turn.whole_token) if turn else self._login.connect()


def _job_tier() -> str:
    with suppress(Refusal):
        if not os.environ.get("PARTY_ACCESS") and (turn := job.current()):
            return turn.tier
    tier = os.environ.get("PARTY_ACCESS")
    return tier if tier in ("workspace-write", "full") else "read-only"


def _agent(home: Home, as_name: str | None) -> Identity:
    """PARTY_AS may be left over from the human's shell, so only `--as` can name a human."""
    identity = home.choose(as_name)
    if identity.kind == "human" and not as_name:
        raise Refusal(
            "not_signed_in",
            f"A model would speak as {identity.name}, a human, and not as an agent.",
            next_step("act_as"),
        )
    return identity
