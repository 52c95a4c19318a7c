"""All of the relay's state, and the means to schedule and announce changes to it.

There is no socket or event loop here: a `Host` supplies the clocks and the threads.
"""

from __future__ import annotations

import logging
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from relay import limits
from relay.protocol.events import Event
from relay.protocol.frames import encode
from relay.rules.targets import Network
from relay.server.core.batch import Batch
from relay.server.core.connection import Attendance, Session, Waiter
from relay.server.core.directory import Directory
from relay.server.core.timers import Timers
from relay.store.database import Store
from relay.store.rows import LANES, DecisionRow, DeliveryRow, MemberRow, MessageRow, WrapupRow

# What to look at again, and for which id. `reviews.py` holds the table of kinds.
Review = tuple[str, Hashable]


class Host(Protocol):
    def now(self) -> float:
        """The wall clock, for stamps and calendar times."""

    def tick(self) -> float:
        """The monotonic clock, for leases and other durations."""

    def in_thread(
        self, pool: str, member: MemberRow, work: Callable[[], Any], then: Callable[[Any], None]
    ) -> None:
        """Run `work` on a thread of `member`'s share, then `then` here with its result or error."""


@dataclass(frozen=True)
class Settings:
    url: str = ""
    lease: float = limits.LEASE
    rate: float = limits.WRITES_PER_SECOND
    quota: int = limits.STORAGE_QUOTA
    webhook_networks: Sequence[Network] = ()


@dataclass(slots=True)
class Changes:
    """What the current step has touched. Each is announced once, as it stands at the end."""

    messages: dict[int, MessageRow] = field(default_factory=dict)
    deliveries: dict[int, DeliveryRow] = field(default_factory=dict)
    decisions: dict[int, DecisionRow] = field(default_factory=dict)
    wrapups: dict[int, WrapupRow] = field(default_factory=dict)
    members: set[int] = field(default_factory=set)
    channels: set[tuple[int, int]] = field(default_factory=set)  # and for whom; 0 is everyone
    reviews: dict[Review, bool] = field(default_factory=dict)


class Room:
    def __init__(self, store: Store, host: Host, settings: Settings) -> None:
        self.store = store
        self.host = host
        self.now = host.now
        self.settings = settings
        stored = store.settings()
        self.id: str = stored["id"]
        self.org: str = stored["org"]
        self.epoch: str = stored["epoch"]
        self.stored_bytes: int = store.value("stored_bytes")
        self.batch = Batch(store)
        self.directory = Directory(store)
        self.members = self.directory.members
        self.channels = self.directory.channels
        self.timers: Timers[Review] = Timers()
        self.changes = Changes()
        self.attendance: dict[int, Attendance] = defaultdict(Attendance)
        self.followers: dict[int, dict[Session, bool]] = defaultdict(dict)
        self.observers: dict[int, dict[Session, bool]] = defaultdict(dict)
        self.waiters: dict[Hashable, tuple[Waiter, ...]] = {}
        # For each agent, how much is queued in each channel and lane that has any.
        self.queues: dict[int, dict[tuple[int, int], int]] = defaultdict(dict)
        for agent, channel, lane, count in store.read("queue_lengths"):
            self.queues[agent][channel, lane] = count
        # For each agent, the work that its live session has taken or read, with who is behind it.
        self.held: dict[int, dict[int, set[int]]] = defaultdict(dict)
        for work in store.all(DeliveryRow, "live_work"):
            self.held[work.recipient][work.id] = work.voices
        self.activity: dict[int, str] = {}
        self.wrapups = {row.channel: row.id for row in store.all(WrapupRow, "open_wrapups")}
        self.upload_hashes: dict[int, tuple[int, Any]] = {}
        self.unflushed: list[Session] = []
        self.hang_ups: list[Session] = []
        self.seq_at_start = dict(self.directory.last_seq)
        self.latest_stamp = 0.0  # of any message since then, even if the clock has gone back
        # Set by the gateway: run a function as a step of its own.
        self.step: Callable[[Callable[[], object]], None]

    def queued(self, agent: int, channel: int) -> int:
        return sum(self.queues[agent].get((channel, lane), 0) for lane in LANES)

    def review(self, kind: str, subject: Hashable) -> None:
        """Look at this again before the step ends."""
        self.changes.reviews[kind, subject] = True

    def review_in(self, seconds: float | None, kind: str, subject: Hashable) -> None:
        """Replace this timer or, with None, drop it."""
        deadline = None if seconds is None else self.host.tick() + seconds
        self.batch.after_commit(lambda: self.timers.set((kind, subject), deadline))

    def review_at(self, moment: float, kind: str, subject: Hashable) -> None:
        """For a calendar time. The wall clock may jump, so the review must check it again."""
        self.review_in(min(max(moment - self.now(), 0.001), 10 * limits.MINUTE), kind, subject)

    def touch(self, topic: Hashable) -> None:
        """Let whoever waits on this check again."""
        if topic in self.waiters:
            self.review("topic", topic)

    def stir(self, member: int) -> None:
        """This member's presence may have changed, and with it what it can be given."""
        self.changes.members.add(member)
        if self.members[member].is_agent:
            self.review("agent", member)

    def stir_channel(self, channel: int) -> None:
        self.changes.channels.add((channel, 0))
        for member in self.directory.seats_in[channel]:
            self.stir(member)

    def send(self, sessions: Iterable[Session], frame: bytes) -> None:
        """Queue a frame, once the step is on disk."""
        audience = list(sessions)

        def enqueue() -> None:
            for session in audience:
                if not session.outbox:
                    self.unflushed.append(session)
                session.outbox.append(frame)

        self.batch.after_commit(enqueue)

    def tell(self, sessions: Iterable[Session], event: Event) -> None:
        self.send(sessions, b'{"event":%b}' % encode(event))

    def close(self, session: Session) -> None:
        """From this step on it can do nothing, and hears nothing."""
        self.store.assign(session, "closed", True)
        if session.member and (session.observing or session.following):
            for channel in self.directory.seats_of[session.member.id]:
                self.subscribe(session, channel)

    def cut(self, session: Session) -> None:
        """Close it, and its connection after the commit."""
        self.close(session)
        self.batch.after_commit(lambda: self.hang_ups.append(session))

    def log(self, text: str) -> None:
        """Only once it has really happened."""
        self.batch.after_commit(lambda: logging.getLogger("relay").info("%s", text))

    def subscribe(self, session: Session, channel: int) -> None:
        """Bring a channel's audiences in line with what the session asked for and may see."""
        assert session.member
        seated = not session.closed and channel in self.directory.seats_of[session.member.id]
        observes = seated and session.observing
        follows = observes or (seated and channel in session.following)
        self.store.put(self.observers[channel], session, observes or None)
        self.store.put(self.followers[channel], session, follows or None)
        self.changes.members.add(session.member.id)
