"""One connection, and all of one member's connections."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from relay.protocol.model import Member
    from relay.protocol.serving import Serve
    from relay.store.rows import MemberRow


class Waiting(NamedTuple):
    """What a handler returns to be asked again whenever one of `topics` is touched.

    `check` is told whether time is up, and returns the reply, or None to wait on.
    """

    check: Callable[[bool], Any]
    topics: tuple[Hashable, ...]
    timeout: float | None = None
    via: str | None = None  # set when waiting makes an agent wakeable
    channel: int = 0  # where it does so; 0 is everywhere
    progress_of: int | None = None  # a message whose deliveries the caller wants to watch
    decisions_of: int | None = None  # one whose decisions it wants to hear of


class Background(NamedTuple):
    """What a handler returns to do slow `work` off the loop. `then` makes the reply of it."""

    work: Callable[[], Any]
    then: Callable[[Any], Any]


class Again(NamedTuple):
    """What a handler returns to let others in. It is then called anew, with `call.so_far`."""

    so_far: Any = None


class Paused(NamedTuple):
    go_on: Callable[[], object]
    only_reads: bool


@dataclass(eq=False, slots=True)
class Waiter:
    connection: Connection
    call_id: int
    waiting: Waiting
    reply: Callable[[Any], None]
    key: str | None = None


@dataclass(eq=False, slots=True)
class Connection:
    write: Callable[[bytes], object]
    hang_up: Callable[[], object]
    member: MemberRow | None = None
    token: str = ""  # its hash
    job: tuple[int, int] | None = None  # a job token's delivery and fence
    is_machine: bool = False  # `member` is its owner, in whose attendance it never is
    runner: Serve | None = None
    observing: bool = False
    following: dict[int, bool] = field(default_factory=dict)
    waiters: dict[int, Waiter] = field(default_factory=dict)
    outbox: list[bytes] = field(default_factory=list)
    in_background: int = 0
    paused: Paused | None = None  # its current call, which `Gateway.finish` takes up
    is_held: bool = False  # its outbox waits for that call's reply
    closed: bool = False

    @property
    def is_live(self) -> bool:
        """Not a runner's, nor one of its turns'."""
        return not (self.runner or self.job)


@dataclass(eq=False, slots=True)
class Attendance:
    connections: dict[Connection, bool] = field(default_factory=dict)
    serving: Connection | None = None
    served_channels: frozenset[int] = frozenset()  # empty for all
    watchers: dict[Waiter, bool] = field(default_factory=dict)
    last_seen: float | None = None
    last_sign: float = 0  # on the monotonic clock
    last_call: float | None = None  # of its live session, on that clock too
    pushing: bool = False
    in_place: bool = False  # as it last described itself, which it does on each connection
    shown: dict[int, Member] = field(default_factory=dict)  # what each channel last heard

    def runner_in(self, channel: int) -> Serve | None:
        covers = not self.served_channels or channel in self.served_channels
        return self.serving.runner if self.serving and covers else None
