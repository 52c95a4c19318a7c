"""What a member does, written once for every face and for both clients.

An action is a generator that does no I/O. It yields an operation, and is sent the reply or has
the refusal (or Ctrl+C) raised in it. Pass one to either client's `run`; one action uses another
with `yield from`. `recipients` and `options` need no relay, and are plain functions.
"""

from __future__ import annotations

from collections.abc import Callable, Generator
from typing import Any, TypeVar

from msgspec import Struct

from relay.errors import Refusal
from relay.protocol.frames import Op
from relay.protocol.session import Welcome

T = TypeVar("T")


class Ahead(Struct, frozen=True):
    """Send a call that is safe to repeat, and go on. The reply says whether it was sent.

    Yield each such `op` itself later, in the same order, for its reply.
    """

    op: Op[Any]


# An operation, or one with its key, or None for the client's own `welcome`.
Request = Op[Any] | tuple[Op[Any], str | None] | Ahead | None
Action = Generator[Request, Any, T]


def call(op: Op[T], key: str | None = None) -> Action[T]:
    """Like `yield op`, and the reply has its type."""
    reply: T = yield op, key
    return reply


def call_both(first: Op[T], second: Op[T]) -> Action[tuple[T, T]]:
    """Two reads in one round trip."""
    if (yield Ahead(first)):
        yield Ahead(second)
    return (yield from call(first)), (yield from call(second))


def whoami() -> Action[Welcome]:
    """It costs nothing after the first call, which is also when a rename comes to light."""
    welcome: Welcome = yield None
    return welcome


def run(action: Action[T], perform: Callable[[Request], Any]) -> T:
    """Drive an action with blocking calls."""
    try:
        request = next(action)
        while True:
            try:
                reply = perform(request)
            except (Refusal, KeyboardInterrupt) as error:
                request = action.throw(error)
            else:
                request = action.send(reply)
    except StopIteration as stop:
        result: T = stop.value
        return result


def op_and_key(
    request: Op[Any] | tuple[Op[Any], str | None] | Ahead,
) -> tuple[Op[Any], str | None]:
    if isinstance(request, Ahead):
        return request.op, None
    return request if isinstance(request, tuple) else (request, None)
