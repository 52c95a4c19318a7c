"""The blocking clients of a home's identities. No face has to remember what these add."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec
from msgspec.structs import replace

from relay.errors import Refusal
from relay.proofs.prover import Shown
from relay.protocol.frames import Op
from relay.transport.blocking import BlockingClient
from relay.transport.retry import Locator
from runner import files
from runner.identity.home import in_agent_shell

if TYPE_CHECKING:
    from relay.protocol.events import Event
    from relay.protocol.model import Message
    from runner.trust.live import Guard

R = TypeVar("R")


class AgentClient(BlockingClient):
    """Checks what the relay gives a live session. One that only sends loads none of that."""

    def __init__(self, url: Locator, token: str, home: Path) -> None:
        super().__init__(url, token)
        self._home = home
        self._guard: Guard | None = None
        self._asked: dict[int, str] = {}

    def __exit__(self, *exc: object) -> None:
        super().__exit__(*exc)
        if self._guard:
            self._guard.close()

    def call(
        self,
        op: Op[R],
        *,
        key: str | None = None,
        on_event: Callable[[Event], object] | None = None,
    ) -> R:
        if (name := type(op).__name__) == "Wait":
            return self._wait(op, key or os.urandom(12).hex())  # type: ignore[no-any-return]
        if name == "Decide" and in_agent_shell():
            raise Refusal("forbidden", "Only a person answers a decision. Ask your owner.")
        reply: Any = super().call(op, key=key, on_event=on_event)
        asked: Any = op
        match name:
            case "Read":
                reply = self.guard.read(reply)
            case "History" | "Search":
                reply = self.guard.page(reply)
            case "Reply" | "Ack":
                self.guard.ended(reply.channel, asked.seq)
            case "AskOwner":
                self._asked[reply.seq] = asked.question
            case "AwaitDecision":
                reply = self.guard.decision(reply, self._asked.get(asked.seq))
        return reply  # type: ignore[no-any-return]

    def labelled(self, posted: Message) -> Message:
        """A message that was pushed to all, and so came without its proof."""
        from relay.protocol.chat import History
        from runner.trust.verifier import as_unproved

        page = self.call(History(posted.channel, since=posted.seq - 1, limit=1))
        return next(iter(page.messages), as_unproved(posted, posted.sender or ""))

    @property
    def guard(self) -> Guard:
        if not self._guard:
            from runner.trust.live import Guard

            assert self.keys
            self._guard = Guard(self._home, self.keys, self.welcome, super().call)
        return self._guard

    def _wait(self, op: Any, key: str) -> Any:
        """A request that is sent back to the owner does not end the wait."""
        from relay.proofs.claims import digest

        guard, began, timeout = self.guard, time.monotonic(), op.timeout
        while not (wakeup := guard.wakeup(super().call(op, key=key), key)):
            key = digest(key)  # the same each time, so that a repeated wait finds its way again
            if timeout is not None:
                op = replace(op, timeout=max(timeout - (time.monotonic() - began), 0))
        return wakeup


class ShownFile(Shown):
    """The decisions that a human was shown, kept from one command to the next."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def marks(self) -> dict[str, str]:
        with suppress(OSError, ValueError):
            return msgspec.json.decode(self._path.read_bytes(), type=dict[str, str])
        return {}

    def keep(self, marks: dict[str, str]) -> None:
        with suppress(Refusal):  # listing must work on a full disk
            files.replace(self._path, msgspec.json.encode(marks))
