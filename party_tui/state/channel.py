"""What is known of one open channel."""

from functools import cached_property

from party_tui.state.log import Log
from relay.mentions import Roster
from relay.protocol.model import OPEN_STATES, Charter, Member, Message, Wrapup


class ChannelState:
    """What is None has not been asked for, or has not arrived."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.log = Log(name)
        self.thread: Log | None = None
        self.new_after: int | None = None
        self.members: dict[int, Member] = {}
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

    def keep_only_words(self) -> None:
        """For a channel that sends no more news: who is there, and what runs, would go stale."""
        self.set_members([])
        self.wrapup = None
        for log in self.logs:
            for message in log.messages:
                message.deliveries = [d for d in message.deliveries if d.state not in OPEN_STATES]

    def _forget_names(self) -> None:
        vars(self).pop("by_address", None)
        vars(self).pop("roster", None)

    def add_posted(self, message: Message) -> None:
        for log in self.logs:
            log.add_posted(message)
            if message.redacts:
                log.erase(message.redacts)
