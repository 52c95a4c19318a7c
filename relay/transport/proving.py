"""Proving the asyncio client's calls, in the order that they were made."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

from relay.actions import Action, op_and_key
from relay.errors import Refusal
from relay.proofs.prover import Prover
from relay.protocol.events import DecisionChanged, Event, KeysChanged
from relay.protocol.frames import Op
from relay.protocol.session import Welcome

# Is given the call's proof, if it has one, or else why it cannot be made.
Release = Callable[[str | Refusal | None], object]


class _Queued(NamedTuple):
    op: Op[Any]
    terms: str
    release: Release


class ProvingQueue:
    """Most calls pass straight through. One that must look something up holds later writes back."""

    def __init__(self, prover: Prover, submit: Callable[[Op[Any]], asyncio.Future[Any]]) -> None:
        self._prover = prover
        self._submit = submit
        self._welcome: Welcome | None = None
        self._queued: deque[_Queued] = deque()
        self._looking_up = False

    def takes(self, op: Op[Any]) -> bool:
        return self._prover.covers(op) or (op.writes and bool(self._queued))

    def add(self, op: Op[Any], terms: str, release: Release) -> None:
        self._queued.append(_Queued(op, terms, release))
        self._go_on()

    def signed_in(self, welcome: Welcome) -> None:
        self._welcome = welcome
        self._go_on()

    def note(self, event: Event) -> None:
        if type(event) is DecisionChanged:
            self._prover.note_decision(event.decision)
        elif type(event) is KeysChanged and self._welcome:
            self._welcome.owner_key, self._welcome.key_paths = event.owner_key, event.key_paths

    def _go_on(self) -> None:
        while self._queued and self._welcome and not self._looking_up:
            op, terms, _ = self._queued[0]
            if self._prover.covers(op):
                self._step(self._prover.prove(op, self._welcome, terms), None)
            else:
                self._queued.popleft().release(None)

    def _step(self, proving: Action[str | None], found: asyncio.Future[Any] | None) -> None:
        outcome: str | Refusal | None
        try:
            if found and (error := found.exception()):
                request = proving.throw(error)
            else:
                request = proving.send(found and found.result())
        except StopIteration as stop:
            outcome = stop.value
        except Refusal as refusal:
            outcome = refusal
        except Exception:
            self._queued.popleft()  # or one bad argument would hold every later write
            raise
        else:
            assert request
            self._looking_up = True
            looked_up = self._submit(op_and_key(request)[0])
            looked_up.add_done_callback(lambda found: self._found(proving, found))
            return
        self._queued.popleft().release(outcome)

    def _found(self, proving: Action[str | None], found: asyncio.Future[Any]) -> None:
        self._looking_up = False
        self._step(proving, found)
        self._go_on()
