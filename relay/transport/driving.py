"""Driving an action on the asyncio client."""

from __future__ import annotations

import asyncio
from collections import deque
from typing import Any, Protocol

from relay import limits
from relay.actions import Action, Ahead, Request, T, op_and_key
from relay.errors import Refusal
from relay.protocol.frames import Op
from relay.protocol.session import Welcome
from relay.transport.retry import time_limit, timed_out

_Ahead = deque[tuple[Op[Any], asyncio.Future[Any]]]


class _Caller(Protocol):
    welcome: Welcome

    async def call(self, op: Op[Any], *, key: str | None) -> Any: ...
    def submit(self, op: Op[Any]) -> asyncio.Future[Any]: ...


class Driver:
    def __init__(self, client: _Caller) -> None:
        self._client = client
        self._calls_ahead = 0  # of all its actions

    async def run(self, action: Action[T]) -> T:
        ahead: _Ahead = deque()
        try:
            request = next(action)
            while True:
                try:
                    reply = await self._perform(request, ahead)
                except Refusal as refusal:
                    request = action.throw(refusal)
                except asyncio.CancelledError as cancelled:
                    # The action may have one thing to tidy up, for which nobody waits.
                    if last := action.throw(cancelled):
                        _forget(self._client.submit(op_and_key(last)[0]))
                    raise
                else:
                    request = action.send(reply)
        except StopIteration as stop:
            result: T = stop.value
            return result
        finally:
            self._give_up(ahead)

    async def _perform(self, request: Request, ahead: _Ahead) -> Any:
        client = self._client
        if request is None:
            return client.welcome
        op, key = op_and_key(request)
        if isinstance(request, Ahead):
            if has_room := self._calls_ahead < limits.CALLS_AHEAD:
                self._calls_ahead += 1
                ahead.append((op, client.submit(op)))
            return has_room
        if ahead and ahead[0][0] is op:
            self._calls_ahead -= 1
            return await ahead.popleft()[1]
        self._give_up(ahead)
        if (limit := time_limit(op)) is None:
            return await client.call(op, key=key)
        try:
            async with asyncio.timeout(limit):
                return await client.call(op, key=key)
        except TimeoutError:
            raise timed_out() from None

    def _give_up(self, ahead: _Ahead) -> None:
        while ahead:
            self._calls_ahead -= 1
            _forget(ahead.pop()[1])


def _forget(call: asyncio.Future[Any]) -> None:
    call.add_done_callback(asyncio.Future.exception)
