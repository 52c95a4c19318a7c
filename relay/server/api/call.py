"""What a handler is given: the caller, checked, and the things that it may name."""

from __future__ import annotations

from typing import Any

from relay.errors import Refusal, next_step
from relay.mentions import Roster
from relay.protocol.model import Message
from relay.rules import permissions
from relay.rules.permissions import May
from relay.rules.states import BEGUN
from relay.server.api import followups
from relay.server.api.operations import Operation
from relay.server.core.connection import Connection
from relay.server.core.room import Room
from relay.server.lifecycle import machines
from relay.server.log import storage
from relay.server.output.sight import Sight, TurnSight
from relay.server.output.viewer import Viewer
from relay.server.work import (
    ledger,
)
from relay.store.deliveries import DeliveryRow, WorkRow
from relay.store.machines import MachineRow
from relay.store.rows import (
    ChannelRow,
    MemberRow,
    MessageRow,
    SeatRow,
    log_range,
    message_id,
)


class Call:
    """One request in progress: who makes it, and the channel and agent that it names."""

    me: MemberRow
    channel: ChannelRow
    agent: MemberRow

    def __init__(self, room: Room, connection: Connection, key: str | None) -> None:
        self.room = room
        self.store = room.store
        self.connection = connection
        self.key = key
        self.proof: str | None = None
        self._proved: MessageRow | None = None
        self.job: WorkRow | None = None
        self.machine: MachineRow | None = None  # `me` is then its owner
        self.quoted: set[int] = set()  # the texts in its reply
        self.so_far: Any = None  # see `Again`
        self.may_pause = True
        self._sight: Sight | None = None
        self.only_channel = 0  # where the channel may be left out: its id, or 0 for all

    def authorize(self, operation: Operation, op: Any) -> None:
        if operation.may is May.ANYONE:
            return
        if not self.connection.member:
            raise Refusal("not_signed_in", "Sign in first: the first call is `hello` or `join`.")
        self.me = self.connection.member
        if self.connection.is_machine:
            permissions.check_machine(operation.may)
            self.machine = machines.with_token(self.room, self.connection.token)
            if not self.machine:
                raise Refusal("not_signed_in", "This machine's link was revoked.")
            return
        if self.connection.job:
            self.job = live_job(self.room, *self.connection.job)
        may_be_all = operation.channel == "any" or getattr(op, "all_channels", False)
        if operation.channel and (op.channel or not may_be_all or self.job):
            self._enter(op.channel, operation)
        if self.job or operation.may is not May.MEMBER:
            self._check_permission(operation, op)
        if op.writes and self.only_channel and self.channel.archived and not operation.archived:
            raise Refusal(
                "archived",
                f"#{self.channel.name} is archived, and can only be read.",
                next_step("name_channel"),
            )

    def _check_permission(self, operation: Operation, op: Any) -> None:
        if operation.may is May.OWNER and not self.me.is_agent:
            self.agent = self.known(op.agent)
        actor = permissions.Actor(
            is_agent=self.me.is_agent,
            in_job=self.job is not None,
            of_host_org=not self.room.is_guest(self.me),
            owns_agent=hasattr(self, "agent") and self.agent.owner == self.me.id,
            moderates=operation.may is May.MODERATOR and self.moderates,
        )
        permissions.check(operation.may, operation.in_jobs, actor)

    def _enter(self, name: str, operation: Operation) -> None:
        directory = self.room.directory
        if name:
            channel = directory.channel_named(name)
        elif self.job:
            channel = self.room.channels[self.job.channel]
        else:
            channel = directory.default_channel(self.me)
        if self.job and (not channel or channel.id != self.job.channel):
            own = self.room.channels[self.job.channel].name
            raise Refusal("forbidden", f"This turn can reach only #{own}. Leave the channel out.")
        as_admin = self.me.admin and operation.channel == "moderated"
        if not channel or not (as_admin or channel.id in directory.seats_of[self.me.id]):
            raise directory.no_such_channel(self.me, name)
        self.channel, self.only_channel = channel, channel.id

    @property
    def viewer(self) -> Viewer:
        """A new look at the room, with the caller's eyes."""
        return Viewer(self.room, self.sight, self.quoted)

    @property
    def seats(self) -> dict[int, SeatRow]:
        return self.room.directory.seats_in[self.channel.id]

    @property
    def moderates(self) -> bool:
        seat = self.seats.get(self.me.id)
        return self.me.admin or bool(seat and seat.moderator)

    def overrules(self, member: MemberRow | None) -> bool:
        """Whether it may erase what that member wrote, or put it out.

        Both people of a direct conversation moderate it, for its agents' sake, but not each other.
        """
        if member and self.me.answers_for(member):
            return True
        is_peer = bool(self.channel.pair and member and not member.is_agent)
        return self.me.admin or (self.moderates and not is_peer)

    @property
    def channels(self) -> list[ChannelRow]:
        return [self.channel] if self.only_channel else self.room.directory.channels_of(self.me)

    @property
    def sight(self) -> Sight:
        if not self._sight:
            self._sight = TurnSight(self.room, self.job) if self.job else Sight(self.room, self.me)
        return self._sight

    @property
    def first_seq(self) -> int:
        return self.sight.first_seq(self.channel.id)

    def message(self, seq: int) -> MessageRow:
        message = self.store.find(MessageRow, message_id(self.channel.id, seq))
        if not message or not self.sight.sees(message.id):
            raise Refusal(
                "message_not_found",
                f"You can see no message {seq} in #{self.channel.name}. "
                "Check the number and the channel.",
                next_step("history", channel=self.channel.name),
            )
        return message

    def thread(self, seq: int) -> int:
        """Its root's id. A guest may have joined after the root, which replies still name."""
        if seq < self.first_seq:
            root = message_id(self.channel.id, seq)
            seen = log_range(self.channel.id, self.first_seq)
            replies = self.store.scan(MessageRow, "thread_backward", *seen, root)
            if any(self.sight.sees(reply.id) for reply in replies):
                return root
        return self.message(seq).root

    def delivery(self, seq: int) -> DeliveryRow:
        """The caller's own part of that message."""
        if mine := ledger.to_member(self.room, self.message(seq).id, self.me.id):
            return mine
        raise Refusal(
            "delivery_not_found",
            f"Message {seq} was not addressed to {self.me.address}.",
            next_step("send", channel=self.channel.name, reply_to=seq),
        )

    def keep_proof(self, message: MessageRow) -> None:
        if self.proof and self._proved is not message:
            self._proved = message
            self.store.write("keep_proof", message.id, self.proof)
            storage.charge(self.room, self.me, len(self.proof))

    def receipt(self, message: MessageRow) -> Message:
        """A message just posted, once each of its deliveries says whether it has started."""
        self.keep_proof(message)  # settling may hand it to a session that is waiting
        followups.settle(self.room)
        changed = self.room.changes.deliveries.values()
        its_own = [row for row in changed if row.message == message.id] if changed else ()
        return self.viewer.message(message, its_own, proved=False)

    def known(self, name: str) -> MemberRow:
        return self.room.directory.resolve_known(self.me, name, self.room.org)

    def grantee(self, name: str) -> MemberRow:
        """A grant outlasts the last shared channel, and must still be in its owner's reach."""
        try:
            return self.known(name)
        except Refusal as refusal:
            if refusal.code != "mention_not_found":
                raise
            directory = self.room.directory
            holders = {
                self.room.members[int(subject)].address: self.room.members[int(subject)]
                for agent in directory.agents_of(self.me)
                for scope in directory.grant_scopes(agent)
                for subject in directory.grants(agent, scope)
                if subject.isdigit()
            }
            if len(found := Roster(holders).matches(name.lstrip("@"))) != 1:
                raise
            return holders[found[0]]

    def seated(self, name: str) -> MemberRow:
        return self.room.directory.resolve_in(self.channel, name)

    def check_seated(self, message: int = 0) -> None:
        """For an admin, who may have come in without a seat, or a wait, which may outlast one."""
        if self.me.id not in self.seats or (message and not self.sight.sees(message)):
            raise self.room.directory.no_such_channel(self.me, self.channel.name)

    def check_may_attach(self) -> None:
        if self.job and self.job.tier == "read-only":
            raise Refusal(
                "forbidden", "A read-only turn cannot attach files. Quote what is needed."
            )

    def me_or_my_agent(self, agent: str) -> MemberRow:
        """That agent of the caller's or, given no name, the caller."""
        member = self.known(agent) if agent else self.me
        if not self.me.answers_for(member):
            raise permissions.forbidden(May.OWNER.value)
        return member


def live_job(room: Room, delivery_id: int, fence: int) -> WorkRow:
    job = room.store.get(WorkRow, delivery_id)
    if job.fence != fence or job.state not in BEGUN:
        raise Refusal("not_signed_in", "This job token's turn is over. Stop here.")
    return job
