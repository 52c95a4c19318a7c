"""The room as one member sees it: snapshots, and the events that update them. No I/O."""

from collections.abc import Callable, Iterator
from enum import Flag, auto

from party_tui.state.channel import ChannelState
from party_tui.state.log import erase
from party_tui.state.work import WorkBoard
from relay import names, wording
from relay.protocol import events
from relay.protocol.chat import Overview
from relay.protocol.mailbox import InboxItem
from relay.protocol.model import Channel, Decision, Delivery, Message

MOST_UNREAD = 999
_MOST_VISITED = 6
_MOST_QUOTED = 200


class Topic(Flag):
    """What changed, so that a view can skip what it does not show."""

    CHANNELS = auto()
    LOG = auto()
    MEMBERS = auto()
    WORK = auto()
    DECISIONS = auto()
    CHARTER = auto()
    INBOX = auto()
    COMPOSER = auto()
    STEPS = auto()


NOTHING = Topic(0)
EVERYTHING = ~NOTHING


class Room:
    def __init__(self, me: str, channel: str) -> None:
        self.me = me
        self.erasures = 0  # how many it has heard of
        self.channels: dict[str, Channel] = {}
        self.decisions: dict[tuple[str, int], Decision] = {}
        self.inbox: list[InboxItem] | None = None
        self.work = WorkBoard()
        self.here = ChannelState(channel)
        self.visited = {channel: self.here}
        self.on_alert: Callable[[Message | Decision], object] = lambda cause: None
        self._quoted: dict[tuple[str, int], Message] = {}

    @property
    def channel(self) -> Channel:
        return self.channels.get(self.here.name) or Channel(name=self.here.name)

    def short(self, address: str | None) -> str:
        """A name, with its org only if that is not mine."""
        return wording.short(address, self.me)

    def title(self, name: str) -> str:
        channel = self.channels.get(name)
        return f"@{self.short(channel.peer)}" if channel and channel.peer else f"#{name}"

    def channel_called(self, typed: str) -> str | None:
        key = names.channel_key(typed)
        return next((name for name in self.channels if names.channel_key(name) == key), None)

    @property
    def mentions(self) -> int:
        return sum(channel.mentions for channel in self.channels.values())

    @property
    def to_decide(self) -> list[Decision]:
        return [decision for decision in self.pending() if decision.yours]

    def pending(self) -> list[Decision]:
        """Mine first, then the oldest."""
        return sorted(self.decisions.values(), key=lambda each: (not each.yours, each.ts))

    def waits_for_me(self, delivery: Delivery) -> bool:
        return delivery.state == "waiting_owner" and any(
            (each.channel, each.about, each.sender) == (delivery.channel, delivery.seq, delivery.to)
            for each in self.decisions.values()
            if each.yours
        )

    def find(self, channel: str, seq: int) -> Message | None:
        return next(self._copies(channel, seq), None)

    def _copies(self, channel: str, seq: int) -> Iterator[Message]:
        logs = self.visited[channel].logs if channel in self.visited else []
        return filter(None, [*(log.find(seq) for log in logs), self._quoted.get((channel, seq))])

    def quote(self, message: Message) -> None:
        """Keep a message from outside the logs' windows, for whatever points at it."""
        self._quoted[message.channel, message.seq] = message
        if len(self._quoted) > _MOST_QUOTED:
            del self._quoted[next(iter(self._quoted))]

    def enter(self, name: str) -> None:
        self.here = self.visited.pop(name, ChannelState(name))
        self.visited[name] = self.here
        if len(self.visited) > _MOST_VISITED:
            del self.visited[next(iter(self.visited))]
        self.here.new_after = self.channel.read_seq if self.channel.unread else None

    def start_over(self, overview: Overview) -> None:
        """After a gap in the events, nothing held about other channels can be trusted."""
        self.channels = {channel.name: channel for channel in overview.channels}
        self.decisions = {(each.channel, each.seq): each for each in overview.decisions}
        self.visited = {self.here.name: self.here}
        self._quoted.clear()
        self.work = WorkBoard()

    def is_rename(self, event: events.Event) -> bool:
        if not (isinstance(event, events.MemberChanged) and event.channel in self.visited):
            return False
        known = self.visited[event.channel].members.get(event.member.id)
        return bool(known and known.address != event.member.address)

    def apply(self, event: events.Event) -> Topic:
        match event:
            case events.Posted(message):
                return self._posted(message)
            case events.DeliveryChanged(delivery):
                return self._delivery_changed(delivery)
            case events.MemberChanged(channel, member) if channel in self.visited:
                self.visited[channel].update_member(member)
                return self._if_here(channel, Topic.MEMBERS)
            case events.MemberLeft(channel, member_id) if channel in self.visited:
                self.visited[channel].remove_member(member_id)
                return self._if_here(channel, Topic.MEMBERS)
            case events.ChannelChanged(channel):
                self.channels[channel.name] = channel
                return Topic.CHANNELS | Topic.INBOX
            case events.ChannelLeft(name):
                self.channels.pop(name, None)
                self.visited.pop(name, None)
                self.work.forget(name)
                self.decisions = {k: v for k, v in self.decisions.items() if v.channel != name}
                return EVERYTHING
            case events.DecisionChanged(decision):
                return self._decision_changed(decision)
            case events.CharterChanged(channel):
                return self._if_here(channel, Topic.CHARTER)
            case events.WrapupChanged(wrapup) if wrapup.channel in self.visited:
                self.visited[wrapup.channel].wrapup = wrapup
                return self._if_here(wrapup.channel, Topic.WORK)
        return NOTHING

    def _if_here(self, channel: str, topics: Topic) -> Topic:
        return topics if channel == self.here.name else NOTHING

    def _posted(self, message: Message) -> Topic:
        if state := self.visited.get(message.channel):
            state.add_posted(message)
        if erased := self._quoted.get((message.channel, message.redacts or 0)):
            erase(erased)
        changed = Topic.CHANNELS | self._if_here(message.channel, Topic.LOG)
        for delivery in message.deliveries:
            self.work.track(delivery)
            changed |= Topic.WORK
        mine = [each for each in message.deliveries if each.to == self.me]
        if channel := self.channels.get(message.channel):
            channel.last_seq = message.seq
            channel.mentions += any(each.reason == "unread" for each in mine)
            if message.sender != self.me:
                channel.unread = min(channel.unread + 1, MOST_UNREAD)
        if mine and message.kind != "decision":
            self.on_alert(message)
        if message.redacts:
            self.erasures += 1
            self.work.erase(message.channel, message.redacts)
            return EVERYTHING  # its words may be quoted anywhere
        return changed | (Topic.INBOX | Topic.DECISIONS if mine else NOTHING)

    def _delivery_changed(self, delivery: Delivery) -> Topic:
        for message in self._copies(delivery.channel, delivery.seq):
            known = {each.id: each for each in message.deliveries}
            message.deliveries = list((known | {delivery.id: delivery}).values())
        for answer in self._copies(delivery.channel, delivery.answer_seq or 0):
            if answer.change and not delivery.change:  # it was erased
                answer.change = answer.branch = None
            elif answer.change:  # the news of a message, which is for all, names no branch
                answer.branch = delivery.branch
        self.work.track(delivery)
        mine = Topic.INBOX if delivery.to == self.me else NOTHING
        return mine | Topic.WORK | self._if_here(delivery.channel, Topic.LOG)

    def _decision_changed(self, decision: Decision) -> Topic:
        key = decision.channel, decision.seq
        known = self.decisions.pop(key, None)
        if decision.state == "pending":
            self.decisions[key] = decision
            if decision.yours and not known:
                self.on_alert(decision)
        return Topic.DECISIONS | Topic.WORK | self._if_here(decision.channel, Topic.LOG)
