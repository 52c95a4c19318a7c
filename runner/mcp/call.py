"""One request from the MCP client, which another thread may cancel."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

from relay.errors import Refusal
from runner import job
from runner.mcp.actor import Actor

if TYPE_CHECKING:
    from relay.actions import Action, Request
    from relay.transport.blocking import BlockingClient

R = TypeVar("R")


class Call:
    client: BlockingClient
    turn: job.JobFile | None = None

    def __init__(self, actor: Actor) -> None:
        self.actor = actor
        self.cancelled = False
        self.if_undelivered: Callable[[], object] | None = None
        self._lock = threading.Lock()
        self._waiting = False
        self._may_wait = True

    @contextmanager
    def connected(self) -> Iterator[None]:
        self.turn = None if self.actor.identity else job.current()
        with self.actor.connection(self.turn) as self.client:
            yield

    def run(self, action: Action[R]) -> R:
        from relay import actions

        def perform(request: Request) -> Any:
            if request and actions.op_and_key(request)[0].waits:
                return self._wait_for(request)
            return self.client.perform(request)

        return actions.run(action, perform)

    def _wait_for(self, request: Request) -> Any:
        """Only a wait can be cut short, so that no write is left in doubt."""
        with self._lock:
            self._waiting = self._may_wait
        try:
            if self._waiting:
                reply = self.client.perform(request)
        finally:
            with self._lock:
                self._waiting = False
        if not self._may_wait:
            raise Refusal("closed", "The wait was cancelled.")
        return reply

    def stop_waiting(self) -> None:
        with self._lock:
            self._may_wait = False
            if self._waiting:
                # Closing waits for the relay's word, which must not hold up other calls.
                threading.Thread(target=self.client.close, daemon=True).start()

    def cancel(self) -> None:
        """It may come just after the reply was written, which the client then ignores."""
        self.cancelled = True
        self.stop_waiting()
        self.undelivered()

    def undelivered(self) -> None:
        with self._lock:
            undo, self.if_undelivered = self.if_undelivered, None
        if undo:
            undo()
