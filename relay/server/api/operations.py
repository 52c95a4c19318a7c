"""The operation table: each request type, who may call it, and its handler."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal, TypeVar, get_type_hints

from relay.protocol.frames import Op
from relay.rules.permissions import May
from relay.rules.space import Priority

Handler = TypeVar("Handler", bound=Callable[..., Any])


@dataclass
class Operation:
    """Decorates `handler(call, op)`, which then serves the type that `op` is annotated with.

    An operation with a `channel` field needs a seat in that channel. `channel` loosens that:
    "any" lets it be empty, for all of the caller's channels, and "moderated" also lets in an
    admin without a seat.
    """

    may: May
    _: KW_ONLY
    channel: Literal["seated", "any", "moderated"] | None = "seated"
    in_jobs: bool = False  # a job token may call it
    archived: bool = False  # it may write in an archived channel
    limited: bool = True  # it may be refused for its rate
    priority: Priority = "ordinary"  # when space is short; a read is always essential
    passive: bool = False  # calling it is no sign that an agent is at work
    stores: bool = False  # it takes up space, though it is no `Write`
    keeps_key: bool = False  # the handler looks up the idempotency key, then checks for space
    needs_receipt: Callable[[Any], bool] = lambda reply: True  # if not, its key stays unused
    request: type[Op[Any]] = field(init=False)
    handler: Callable[..., Any] = field(init=False)

    def __call__(self, handler: Handler) -> Handler:
        self.handler, self.request = handler, get_type_hints(handler)["op"]
        if "channel" not in self.request.__struct_fields__:
            self.channel = None
        elif self.may is May.MODERATOR:
            self.channel = "moderated"
        if not (self.request.writes or self.stores):
            self.priority = "essential"
        OPERATIONS[self.request] = self
        return handler


OPERATIONS: dict[type[Op[Any]], Operation] = {}
