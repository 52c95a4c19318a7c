"""Driving an action on the asyncio client."""

from __future__ import annotations

import asyncio
from typing import Any, Protocol

from relay.actions import Action, Request, T, op_and_key
from relay.errors import Refusal
from relay.protocol.frames import Op
from relay.protocol.session import Welcome
from relay.transport.retry import time_limit, timed_out


class _Caller(Protocol):
    welcome: Welcome

    async def call(self, op: Op[Any], *, key: str | None) -> Any: ...
    def submit(self, op: Op[Any]) -> asyncio.Future[Any]: ...


async def run(action: Action[T], client: _Caller) -> T:
    try:
        request = next(action)
        while True:
            try:
                reply = await _perform(request, client)
            except Refusal as refusal:
                request = action.throw(refusal)
            except asyncio.CancelledError as cancelled:
                # The action may have one thing to tidy up, for which nobody waits.
                if last := action.throw(cancelled):
                    client.submit(op_and_key(last)[0]).add_done_callback(asyncio.Future.exception)
                raise
            else:
                request = action.send(reply)
    except StopIteration as stop:
        result: T = stop.value
        return result


async def _perform(request: Request, client: _Caller) -> Any:
    if request is None:
        return client.welcome
    op, key = op_and_key(request)
    if (limit := time_limit(op)) is None:
        return await client.call(op, key=key)
    try:
        async with asyncio.timeout(limit):
            return await client.call(op, key=key)
    except TimeoutError:
        raise timed_out() from None
