"""Everything held about one open channel."""

from collections import defaultdict
from functools import cached_property
from typing import NamedTuple

from party_tui.state.log import Log
from relay.actions.options import awaits_verdict
from relay.mentions import Roster
from relay.protocol.model import OPEN_STATES, Charter, Delivery, Member, Message, Wrapup
from relay.protocol.work import Spending, Story


class WorkNode(NamedTuple):
    """`open_above` says, for each level down to this one, whether a later sibling follows."""

    delivery: Delivery
    open_above: tuple[bool, ...]


class ChannelState:
    """What is None has not been asked for, or has not arrived."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.log = Log(name)
        self.thread: Log | None = None
        self.new_after: int | None = None
        self.members: dict[int, Member] = {}
        self.work: dict[int, Delivery] | None = None
        self.stories: dict[int, Story] = {}
        self.usage: list[Spending] = []
        self.charter: Charter | None = None
        self.wrapup: Wrapup | None = None

    @property
    def shown_log(self) -> Log:
        return self.thread or self.log

    @property
    def logs(self) -> list[Log]:
        return [self.log, self.thread] if self.thread else [self.log]

    @cached_property
    def by_address(self) -> dict[str, int]:
        return {member.address: member.id for member in self.members.values()}

    @cached_property
    def roster(self) -> Roster:
        return Roster(self.by_address)

    def member(self, address: str) -> Member | None:
        return self.members.get(self.by_address.get(address, -1))

    def set_members(self, members: list[Member]) -> None:
        self.members = {member.id: member for member in members}
        self._forget_names()

    def update_member(self, member: Member) -> None:
        known = self.members.get(member.id)
        self.members[member.id] = member
        if not known or known.address != member.address:
            self._forget_names()

    def remove_member(self, member_id: int) -> None:
        self.members.pop(member_id, None)
        self._forget_names()

    def _forget_names(self) -> None:
        vars(self).pop("by_address", None)
        vars(self).pop("roster", None)

    def add_posted(self, message: Message) -> None:
        for log in self.logs:
            log.add_posted(message)
        for delivery in message.deliveries:
            self.track(delivery)
        if message.redacts:
            self._erase(message.redacts)

    def _erase(self, seq: int) -> None:
        for log in self.logs:
            log.erase(seq)
        for delivery in (self.work or {}).values():
            if delivery.seq == seq:
                delivery.summary = ""

    def track(self, delivery: Delivery) -> None:
        if self.work is None:
            return
        if is_open_work(delivery):
            self.work[delivery.id] = delivery
        else:
            self.work.pop(delivery.id, None)
            self.stories.pop(delivery.id, None)

    def work_tree(self) -> list[WorkNode]:
        """Open work, each delivery followed by what it handed off."""
        work = self.work or {}
        children: dict[int | None, list[Delivery]] = defaultdict(list)
        for key in sorted(work):
            parent = work[key].parent
            children[parent if parent in work else None].append(work[key])

        def grow(delivery: Delivery, open_above: tuple[bool, ...]) -> None:
            tree.append(WorkNode(delivery, open_above))
            for child in (handed := children.get(delivery.id, [])):
                grow(child, (*open_above, child is not handed[-1]))

        tree: list[WorkNode] = []
        for root in children[None]:
            grow(root, ())
        return tree


def is_open_work(delivery: Delivery) -> bool:
    return (delivery.wakes and delivery.state in OPEN_STATES) or awaits_verdict(delivery)
