"""All of the relay's state, and the means to schedule and announce changes to it.

There is no socket or event loop here: a `Host` supplies the clocks and the threads.
"""

from __future__ import annotations

import logging
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from msgspec import Raw

from relay import limits, mentions
from relay.protocol.events import Event
from relay.protocol.frames import encode
from relay.rules.rate import Bucket
from relay.rules.targets import Allowed, Network
from relay.server.core.batch import Batch
from relay.server.core.connection import Attendance, Connection, Waiter
from relay.server.core.directory import Directory
from relay.server.core.disk import Disk
from relay.server.core.timers import Timers
from relay.store.database import Store
from relay.store.deliveries import LANES, DeliveryRow, WorkRow
from relay.store.rows import DecisionRow, MemberRow, MessageRow, WrapupRow
from relay.store.steps import StepBatchRow

# What to look at again, and for which id. `api/followups.py` holds the table of kinds.
Followup = tuple[str, Hashable]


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


class Activity(NamedTuple):
    """What a turn is doing."""

    line: str  # for its owner: it may hold a whole command
    tool: str  # for anyone who sees the request
    sealed: bytes | None = None  # the owner's line, where the relay must not read it


@dataclass(slots=True)
class Changes:
    """What the current unit has touched. Each is announced once, as it stands at the end."""

    messages: dict[int, MessageRow] = field(default_factory=dict)
    deliveries: dict[int, DeliveryRow] = field(default_factory=dict)
    decisions: dict[int, DecisionRow] = field(default_factory=dict)
    wrapups: dict[int, WrapupRow] = field(default_factory=dict)
    members: set[int] = field(default_factory=set)
    channels: set[tuple[int, int]] = field(default_factory=set)  # and for whom; 0 is everyone
    offers: dict[int, tuple[WorkRow, Connection]] = field(default_factory=dict)  # new claims
    steers: dict[int, WorkRow] = field(default_factory=dict)  # to offer to their turns
    followups: dict[Followup, bool] = field(default_factory=dict)
    scan: mentions.Scan | None = None  # of its call's long text, made beforehand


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
        # After a restore, every number that is given out lies above these.
        self.floor = int(stored.get("floor", 0))
        self.last_delivery = max(int(stored.get("delivery_floor", 0)), store.value("last_delivery"))
        self.batch = Batch(store)
        self.directory = Directory(store)
        self.members = self.directory.members
        self.channels = self.directory.channels
        self.timers: Timers[Followup] = Timers()
        self.changes = Changes()
        self.attendance: dict[int, Attendance] = defaultdict(Attendance)
        self.followers: dict[int, dict[Connection, bool]] = defaultdict(dict)
        self.observers: dict[int, dict[Connection, bool]] = defaultdict(dict)
        self.waiters: dict[Hashable, tuple[Waiter, ...]] = {}
        # For each agent, how much is queued in each channel and lane that has any.
        self.queues: dict[int, dict[tuple[int, int], int]] = defaultdict(dict)
        for agent, channel, lane, count in store.read("queue_lengths"):
            self.queues[agent][channel, lane] = count
        # For each agent, the work that its live session has taken or read, with who is behind it.
        self.live_work: dict[int, dict[int, set[int]]] = defaultdict(dict)
        for work in store.all(WorkRow, "live_work"):
            self.live_work[work.recipient][work.id] = work.contributors
        # By owner, encoded for their sign-ins. Any change to what they are made of drops them.
        self.key_paths: dict[int, Raw] = {}
        store.on_change("members", "name, owner, front, removed", self.key_paths.clear)
        store.on_change("token_keys", "path", self.key_paths.clear)
        self.activity: dict[int, Activity] = {}
        self.unkept_steps: dict[int, tuple[StepBatchRow, ...]] = {}
        self.wrapups = {row.channel: row.id for row in store.all(WrapupRow, "open_wrapups")}
        self.upload_hashes: dict[int, tuple[int, Any]] = {}
        self.unflushed: list[Connection] = []
        self.hang_ups: list[Connection] = []
        self.scrubbed_at = float("-inf")

        # By account: see `account_of`.
        self.rates: dict[Hashable, Bucket] = defaultdict(Bucket)
        self.stored: dict[str, int] = dict(store.read("all_accounts"))
        self.file_bytes: dict[str, int] = defaultdict(int)
        for uploader, size in store.read("file_bytes"):
            self.file_bytes[self.account_of(self.members[uploader])] += size
        self.disk = Disk(store, host.tick)

        # Set by the gateway: run a function as a unit of its own.
        self.run_unit: Callable[[Callable[[], object]], None]

    def is_guest(self, member: MemberRow) -> bool:
        return member.org != self.org

    def webhook_networks(self, member: MemberRow) -> Allowed:
        return None if self.is_guest(member) else self.settings.webhook_networks

    def account_of(self, member: MemberRow) -> str:
        """Whose rate and storage it uses. More agents, or more guests, get no more of either."""
        return f"org:{member.org}" if self.is_guest(member) else f"owner:{member.human}"

    def mentions_in(self, channel: int, text: str) -> Iterable[mentions.Mention]:
        roster, scan = self.directory.roster(channel), self.changes.scan
        is_done = scan and scan.roster is roster and scan.text == text
        return scan.found.values() if scan and is_done else mentions.find(text, roster)

    def member_meant_by(self, mention: mentions.Mention) -> MemberRow | None:
        """None if it could mean several, or nobody."""
        is_plain = len(mention.addresses) == 1
        return self.directory.member_at(mention.addresses[0]) if is_plain else None

    def next_number(self, last: int) -> int:
        """The seq, fence or version after `last`."""
        return max(last, self.floor) + 1

    def next_delivery_id(self) -> int:
        self.store.assign(self, "last_delivery", self.last_delivery + 1)
        return self.last_delivery

    def queued(self, agent: int, channel: int) -> int:
        queues = self.queues[agent]
        return sum(queues.get((channel, lane), 0) for lane in LANES) if queues else 0

    def schedule(self, kind: str, subject: Hashable) -> None:
        """Look at this again before the unit ends."""
        self.changes.followups[kind, subject] = True

    def schedule_in(self, seconds: float | None, kind: str, subject: Hashable) -> None:
        """Replace this timer or, with None, drop it."""
        deadline = None if seconds is None else self.host.tick() + seconds
        self.batch.after_commit(lambda: self.timers.set((kind, subject), deadline))

    def schedule_at(self, moment: float, kind: str, subject: Hashable) -> None:
        """For a calendar time. The wall clock may jump, so the follow-up must check it again."""
        self.schedule_in(min(max(moment - self.now(), 0.001), 10 * limits.MINUTE), kind, subject)

    def notify(self, topic: Hashable) -> None:
        """Let whoever waits on this check again."""
        if topic in self.waiters:
            self.schedule("topic", topic)

    def note_delivery(self, delivery: DeliveryRow) -> None:
        """Call after changing its row."""
        self.changes.deliveries[delivery.id] = delivery
        if isinstance(delivery, WorkRow) and delivery.via:
            is_live = delivery.open and delivery.via != "serve"
            behind = delivery.contributors if is_live else None
            self.store.put(self.live_work[delivery.recipient], delivery.id, behind)
        self.notify(("request", delivery.message))
        if delivery.channel in self.wrapups:
            self.schedule("wrapup", delivery.channel)

    def refresh(self, member: int) -> None:
        """This member's presence may have changed, and with it what it can be given."""
        self.changes.members.add(member)
        if self.members[member].is_agent:
            self.schedule("agent", member)

    def refresh_channel(self, channel: int) -> None:
        self.changes.channels.add((channel, 0))
        for member in self.directory.seats_in[channel]:
            self.refresh(member)

    def send(self, connections: Iterable[Connection], frame: bytes, *, first: bool = False) -> None:
        """Queue a frame, once the unit is on disk. `first` puts its readers ahead of others."""
        audience = list(connections)

        def enqueue() -> None:
            for connection in audience:
                if not connection.outbox:
                    self.unflushed.insert(0 if first else len(self.unflushed), connection)
                connection.outbox.append(frame)

        self.batch.after_commit(enqueue)

    def tell(self, connections: Iterable[Connection], event: Event, *, first: bool = False) -> None:
        self.send(connections, b'{"event":%b}' % encode(event), first=first)

    def close(self, connection: Connection) -> None:
        """From this unit on it can do nothing, and hears nothing."""
        self.store.assign(connection, "closed", True)
        if connection.member and (connection.observing or connection.following):
            for channel in self.directory.seats_of[connection.member.id]:
                self.subscribe(connection, channel)

    def cut(self, connection: Connection) -> None:
        """Close it, and its connection after the commit."""
        self.close(connection)
        self.batch.after_commit(lambda: self.hang_ups.append(connection))

    def log(self, text: str) -> None:
        """Only once it has really happened."""
        self.batch.after_commit(lambda: logging.getLogger("relay").info("%s", text))

    def subscribe(self, connection: Connection, channel: int) -> None:
        """Bring a channel's audiences in line with what the connection asked for and may see."""
        assert connection.member
        seated = not connection.closed and channel in self.directory.seats_of[connection.member.id]
        observes = seated and connection.observing
        follows = observes or (seated and channel in connection.following)
        self.store.put(self.observers[channel], connection, observes or None)
        self.store.put(self.followers[channel], connection, follows or None)
        self.changes.members.add(connection.member.id)
