"""Keeps a `Room` current over one connection."""

import asyncio
import time
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from msgspec.structs import replace

from party_tui.state.channel import ChannelState
from party_tui.state.drafts import Draft, Drafts, Unsent, answer_name
from party_tui.state.log import Log
from party_tui.state.room import EVERYTHING, Room, Topic
from party_tui.state.sender import Sender
from party_tui.state.turns import Turns
from relay import names
from relay.actions import sending
from relay.actions.linking import old_relay
from relay.actions.sending import File
from relay.client import Client
from relay.errors import Refusal, next_step
from relay.protocol import events
from relay.protocol.channels import GetCharter
from relay.protocol.chat import History, Observe, Overview, Search, Send, Who
from relay.protocol.files import Discard
from relay.protocol.frames import Op
from relay.protocol.mailbox import Inbox, InboxItem, MarkRead
from relay.protocol.model import Charter, Decision, Delivery, Message, Page, Wrapup
from relay.protocol.work import Spending, Story, Usage, Why, Work
from relay.protocol.wrapup import WrapupStatus
from relay.transport import transfer
from runner.identity import local_relay

R = TypeVar("R")
Asked = tuple[str | int, ...]  # a kind of snapshot, then of what

PAGE = 100
_ELSEWHERE = next_step("name_channel")
MOST_WORK = 10_000
_SAVE_AFTER = 1.0
_STORIES_KEEP = 30  # seconds; they say how long things have taken
_QUOTING = Topic.LOG | Topic.WORK | Topic.COMPOSER | Topic.DECISIONS | Topic.INBOX


class RoomStore:
    """Views read `room`, and ask for what they lack; `on_change` tells them when to look again.

    `outage` is why the relay is out of reach, and `errors` why a channel's draft came back.
    With `channel_required`, the user named the first channel, and is told if it does not exist.
    """

    def __init__(
        self, client: Client, me: str, channel: str, drafts: Drafts, *, is_local: bool = False
    ) -> None:
        self._is_local = is_local
        self.client = client
        self.drafts = drafts
        self.room = Room(me, channel)
        self.now: Callable[[], float] = time.time
        self.on_change: Callable[[Topic], object] = lambda topics: None
        self.ready = asyncio.Event()
        self.channel_required = False
        self.outage: Refusal | None = None
        self.outdated: Refusal | None = None  # while the relay is one from before keys
        self.errors: dict[str, Refusal] = {}
        self._sender = Sender(client, drafts, lambda: self.on_change(Topic.LOG), self._came_back)
        self._asked: set[Asked] = set()
        self._stories_from = 0.0
        self._saving: asyncio.TimerHandle | None = None
        self.turns = Turns(client, lambda _: self.on_change(Topic.STEPS))
        client.on_connect = self._connected
        client.on_disconnect = self._disconnected
        client.on_event = self._event

    async def start(self, *, send_outbox: bool = True) -> None:
        if not send_outbox:
            self.drafts.outbox.clear()  # another screen will send them
        self._sender.note_left_over()
        await self.client.start()

    async def close(self) -> None:
        self.on_change = lambda topics: None
        self.turns.close_all()
        self.drafts.close()
        await self.client.close()

    def _connected(self) -> None:
        self.room.me = self.client.welcome.me.address
        cause = local_relay.outdated() if self._is_local else old_relay()
        self.outdated = cause if self.client.welcome.owner_key is None else None
        here = self.room.here
        self._asked.discard(("inbox",))
        self._read(Observe(), partial(self._observed, here), EVERYTHING)
        if here.name:  # at once, which saves a round trip
            self._load_here()
        self._sender.send_left_over()

    def _observed(self, being_loaded: ChannelState, overview: Overview) -> None:
        room = self.room
        room.start_over(overview)
        self.turns.drop_tails()
        self.turns.catch_up()
        self.outage = None
        on_its_way = self._asked & {("inbox",)}  # asked for after the overview, and so as fresh
        self._asked.clear()
        if not self.ready.is_set():
            self.enter_any(being_loaded)
        elif room.here.name not in room.channels:
            self._lost_here()
        elif room.here is not being_loaded:
            self._load_here()
        self._asked |= on_its_way
        self.ready.set()

    def _disconnected(self, cause: Refusal) -> None:
        self.outage = cause
        self.on_change(Topic.LOG)

    def _event(self, event: events.Event) -> None:
        room = self.room
        if room.is_rename(event):  # every snapshot names members by address
            self._connected()
        changed = room.apply(event)
        self.turns.apply(event)
        if Topic.INBOX in changed:
            self._asked.discard(("inbox",))
        match event:
            case events.DeliveryChanged(delivery):
                self._asked.discard(("story", delivery.channel, delivery.seq))
                if parent := room.work.open.get(delivery.channel, {}).get(delivery.parent or 0):
                    self._asked.discard(("story", parent.channel, parent.seq))
                if delivery.state != "running":
                    self._asked.discard(("usage", delivery.channel))
            case events.DecisionChanged(decision) if decision.state != "pending":
                self.drafts.drop(answer_name(decision))
            case events.CharterChanged(channel):
                self._asked.discard(("charter", channel))
            case events.ChannelChanged() | events.ChannelLeft():
                if isinstance(event, events.ChannelLeft):
                    self._asked.discard(("work", event.channel))
                if room.here.name not in room.channels:
                    self._lost_here()
                elif room.here.name not in room.visited:  # let in again
                    self.errors.pop(room.here.name, None)
                    self.enter(room.here.name)
        if changed:
            self.on_change(changed)

    async def call(self, op: Op[R]) -> R:
        """Unlike a message, an order is never held back to take effect at some later time."""
        self.require_relay()
        return await self.client.submit(op, resend=False)

    def require_relay(self) -> None:
        if self.outage:
            raise Refusal("unreachable", "The relay is out of reach. Try again when it is back.")

    def _read(self, op: Op[R], then: Callable[[R], object], topics: Topic) -> asyncio.Future[R]:
        """A snapshot. One that fails is not retried, since a reconnect takes them all anew."""

        def arrived(reply: R) -> None:
            then(reply)
            self.on_change(topics)

        future = self.client.submit(op, then=arrived, resend=False)
        future.add_done_callback(asyncio.Future.exception)
        return future

    def _read_once(
        self, name: Asked, op: Op[R], then: Callable[[R], object], topics: Topic
    ) -> None:
        if name not in self._asked and self.client.connected:
            self._asked.add(name)
            self._read(op, then, topics)

    def _lost_here(self) -> None:
        """Never move on unasked: what is being typed would go to another channel."""
        if name := self.room.here.name:
            self.room.visited.pop(name, None)
            self.room.here.keep_only_words()
            self.errors[name] = Refusal(
                "not_in_channel", f"You are no longer in #{name}.", _ELSEWHERE
            )
            self.on_change(EVERYTHING)
        else:
            self.enter_any()

    def enter_any(self, being_loaded: ChannelState | None = None) -> None:
        """The channel that was asked for or, failing that, the first."""
        wanted, known = self.room.here.name, self.room.channels
        found = self.room.channel_called(wanted)
        name = found or next(iter(known), "")
        if not found and self.channel_required:
            near = names.suggestion(wanted, known, "#")
            self.errors[name] = Refusal(
                "not_in_channel", f"You are not in #{wanted}.{near}", _ELSEWHERE
            )
        self.channel_required = False
        self.enter(name, being_loaded)

    def enter(self, name: str, being_loaded: ChannelState | None = None) -> None:
        self.room.enter(name)
        self.turns.drop_tails()
        self._asked.clear()
        if name and not self.room.here.log.loaded and self.room.here is not being_loaded:
            self._load_here()
        self.on_change(EVERYTHING)

    def _load_here(self) -> None:
        here = self.room.here

        def set_wrapup(wrapup: Wrapup | None) -> None:
            here.wrapup = wrapup

        self._read(Who(here.name), here.set_members, Topic.MEMBERS | Topic.LOG)
        self._read(WrapupStatus(here.name), set_wrapup, Topic.WORK)
        for log in here.logs:
            self.load(log, log.reading).add_done_callback(partial(self._reloaded, log))

    def _reloaded(self, log: Log, page: asyncio.Future[Page]) -> None:
        """A restored relay may no longer have the thread, or the messages, that were in view."""
        refusal = page.exception()
        if isinstance(refusal, Refusal):
            if log is self.room.here.thread and refusal.code == "message_not_found":
                self.room.here.thread = None
                self.on_change(EVERYTHING)
        elif log.reading and not log.messages:
            log.reading = None
            self.load(log)

    def load(self, log: Log, start: int | None = None) -> asyncio.Future[Page]:
        """Move the window to the newest messages, or to those from `start` on."""
        since = start - 1 if start else None
        op = History(log.channel, since=since, limit=PAGE, thread=log.thread)
        return self._read(op, partial(log.start_over, forward=bool(start)), Topic.LOG)

    def load_more(self, log: Log, *, older: bool) -> asyncio.Future[Page] | None:
        if log.paging or not log.messages or not (log.more_before if older else log.more_after):
            return None
        op = History(log.channel, limit=PAGE, thread=log.thread)
        if older:
            op.before = log.messages[0].seq
            then = partial(log.add_older, before=op.before)
        else:
            op.since = log.messages[-1].seq
            then = partial(log.add_newer, since=op.since)
        log.paging = True
        future = self._read(op, then, Topic.LOG)
        future.add_done_callback(lambda _: setattr(log, "paging", False))
        return future

    async def reach(self, seq: int) -> int:
        """Bring a message of the open channel into the window, with what came before it.

        Gives its number or, where the log has a gap, the next one's.
        """
        log = self.room.here.log
        if not log.find(seq):
            log.reading = seq
            newer, op = self.load(log, seq), History(log.channel, before=seq, limit=PAGE)
            await self._read(op, partial(log.add_older, before=seq), Topic.LOG)
            await newer
            if not log.find(seq) and (older := self.load_more(log, older=True)):
                await older
        return log.first_from(seq)

    def message(self, seq: int, channel: str = "") -> Message | None:
        """By default of the open channel. If it is not at hand, a change will say when it is."""
        channel = channel or self.room.here.name
        name = "message", channel, seq

        def keep(page: Page) -> None:
            # A guest's history starts later, and then this is some other message.
            if page.messages and page.messages[0].seq == seq:
                self.room.quote(page.messages[0])
                self._asked.discard(name)

        if not (found := self.room.find(channel, seq)):
            self._read_once(name, History(channel, since=seq - 1, limit=1), keep, _QUOTING)
        return found

    def context_of(self, decision: Decision) -> Message | None:
        """The request that led to it. An approval's question already holds all of that."""
        seq = decision.kind != "request" and decision.about
        return self.message(seq, decision.channel) if seq else None

    async def fetch(self, seq: int) -> Message:
        """A message of the open channel."""
        channel = self.room.here.name
        if found := self.room.find(channel, seq):
            return found
        page = await self.call(History(channel, since=seq - 1, limit=1))
        if not page.messages or page.messages[0].seq != seq:
            raise Refusal("not_found", f"There is no message {seq} in {self.room.title(channel)}.")
        return page.messages[0]

    def story(self, delivery: Delivery) -> Story | None:
        work = self.room.work

        def keep(stories: list[Story]) -> None:
            work.stories.update((story.id, story) for story in stories)

        name = "story", delivery.channel, delivery.seq
        if self.now() - self._stories_from > _STORIES_KEEP:
            self._stories_from = self.now()
            self._asked = {each for each in self._asked if each[0] != "story"}
        self._read_once(name, Why(delivery.channel, delivery.seq), keep, Topic.WORK)
        return work.stories.get(delivery.id)

    def want_work(self) -> None:
        room = self.room
        for name in sorted(room.channels, key=lambda each: each != room.here.name):
            if room.channels[name].last_seq or name == room.here.name:
                self._want_work_in(name)

    def _want_work_in(self, channel: str) -> None:
        def set_work(work: list[Delivery]) -> None:
            self.room.work.open[channel] = {delivery.id: delivery for delivery in work}

        def set_usage(usage: list[Spending]) -> None:
            self.room.work.usage[channel] = usage

        if channel not in self.room.work.open:
            self._read_once(("work", channel), Work(channel, limit=MOST_WORK), set_work, Topic.WORK)
        self._read_once(("usage", channel), Usage(channel), set_usage, Topic.WORK)

    async def search(self, words: str, most: int) -> tuple[list[Message], bool]:
        """The newest hits in all my channels, newest first, and whether there are older ones."""
        page = await self.call(Search("", words, limit=most, all_channels=True))
        return page.messages[::-1], page.more

    def want_charter(self) -> None:
        here = self.room.here

        def keep(charter: Charter) -> None:
            here.charter = charter

        self._read_once(("charter", here.name), GetCharter(here.name), keep, Topic.CHARTER)

    def want_inbox(self) -> None:
        def keep(items: list[InboxItem]) -> None:
            self.room.inbox = items

        self._read_once(("inbox",), Inbox(limit=1000), keep, Topic.INBOX)

    def mark_read(self) -> None:
        """Everything in the open channel has been seen."""
        channel = self.room.channel
        if self.client.connected and channel.read_seq < channel.last_seq:
            channel.read_seq, channel.unread, channel.mentions = channel.last_seq, 0, 0
            self._read(MarkRead(channel.name, channel.last_seq), lambda _: None, Topic.CHANNELS)

    def keep_draft(self, name: str, draft: Draft) -> None:
        """It goes to disk once typing pauses."""
        self.drafts.put(name, draft)
        if self._saving:
            self._saving.cancel()
        self._saving = asyncio.get_running_loop().call_later(_SAVE_AFTER, self.drafts.save)
        self.on_change(Topic.COMPOSER)

    async def attach(
        self, channel: str, name: str, data: bytes, progress: transfer.Progress | None = None
    ) -> None:
        """Upload a file, for the channel's draft to take along."""
        self.require_relay()
        (file_id,) = await self.client.run(sending.upload([File(name, lambda: data, progress)]))
        draft = self.drafts.get(channel)
        self.keep_draft(channel, replace(draft, files=draft.files | {file_id: name}))

    def detach(self, channel: str) -> None:
        """Take the files off the channel's draft, and off the relay."""
        draft = self.drafts.get(channel)
        self.keep_draft(channel, replace(draft, files={}))
        if draft.files:
            self.client.submit(Discard(list(draft.files))).add_done_callback(
                asyncio.Future.exception
            )

    def send(self, send: Send, draft: Draft) -> None:
        """Whatever happens next, it is sent once, or `draft` comes back to its box."""
        self.errors.pop(send.channel, None)
        self._sender.send(send, draft)
        self.on_change(Topic.LOG | Topic.COMPOSER)

    def _came_back(self, unsent: Unsent, cause: Refusal) -> None:
        channel, here = unsent.send.channel, self.room.here.name
        self.errors[channel] = cause
        if channel != here and self.ready.is_set() and channel not in self.room.channels:
            lost = f"Not sent to #{channel}, which you are not in: {unsent.send.body}"
            self.errors[here] = Refusal("not_sent", lost)
        self.on_change(Topic.LOG | Topic.COMPOSER | Topic.CHANNELS)
