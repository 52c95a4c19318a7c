"""What a handler is given: the caller, checked, and the things that it may name."""

from __future__ import annotations

from functools import cached_property
from typing import Any

from relay.errors import Refusal
from relay.protocol.model import Message
from relay.rules import permissions
from relay.rules.permissions import May
from relay.rules.states import BEGUN
from relay.server.api import reviews
from relay.server.api.operations import Operation
from relay.server.core.connection import Session
from relay.server.core.room import Room
from relay.server.output.sight import Sight
from relay.server.output.views import Views
from relay.server.work import ledger
from relay.store.rows import ChannelRow, DeliveryRow, MemberRow, MessageRow, SeatRow, message_id


class Call:
    """One request in progress: who makes it, and the channel and agent that it names."""

    me: MemberRow
    channel: ChannelRow
    agent: MemberRow

    def __init__(self, room: Room, session: Session, key: str | None) -> None:
        self.room = room
        self.store = room.store
        self.session = session
        self.key = key
        self.job: DeliveryRow | None = None
        self.only_channel = 0  # where the channel may be left out: its id, or 0 for all

    def authorize(self, operation: Operation, op: Any) -> None:
        if operation.may is May.ANYONE:
            return
        if not self.session.member:
            raise Refusal("not_signed_in", "Sign in first: the first call is `hello` or `join`.")
        self.me = self.session.member
        if self.session.job:
            self.job = live_job(self.room, *self.session.job)
        if operation.channel and (op.channel or operation.channel != "any" or self.job):
            self._enter(op.channel, operation)
        if operation.may is May.OWNER and not self.me.is_agent:
            self.agent = self.known(op.agent)
        actor = permissions.Actor(
            is_agent=self.me.is_agent,
            in_job=self.job is not None,
            of_host_org=self.me.org == self.room.org,
            owns_agent=hasattr(self, "agent") and self.agent.owner == self.me.id,
            moderates=operation.may is May.MODERATOR and self.moderates,
        )
        permissions.check(operation.may, operation.in_jobs, actor)
        if op.writes and self.only_channel and self.channel.archived and not operation.archived:
            raise Refusal(
                "archived",
                f"#{self.channel.name} is archived, and can only be read. Name another with -c, "
                "or change your default with `party use NAME -c CH`.",
            )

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
    def views(self) -> Views:
        return Views(self.room)

    @property
    def seats(self) -> dict[int, SeatRow]:
        return self.room.directory.seats_in[self.channel.id]

    @property
    def moderates(self) -> bool:
        seat = self.seats.get(self.me.id)
        return self.me.admin or bool(seat and seat.moderator)

    @property
    def channels(self) -> list[ChannelRow]:
        return [self.channel] if self.only_channel else self.room.directory.channels_of(self.me)

    @cached_property
    def sight(self) -> Sight | None:
        return Sight(self.room, self.job) if self.job else None

    @property
    def first_seq(self) -> int:
        """Where the caller's view of the channel starts. Only an admin is here without a seat."""
        seat = self.seats.get(self.me.id)
        return self.sight.first_seq if self.sight else seat.first_seq if seat else 1

    def sees(self, message: MessageRow) -> bool:
        return self.sight.shows(message) if self.sight else message.seq >= self.first_seq

    def role(self, seat: SeatRow) -> str:
        return self.sight.role(seat) if self.sight else seat.role

    def message(self, seq: int) -> MessageRow:
        message = self.store.find(MessageRow, message_id(self.channel.id, seq))
        if not message or not self.sees(message):
            raise Refusal(
                "message_not_found",
                f"You can see no message {seq} in #{self.channel.name}. "
                "Check the number with `party history`, and the channel with -c.",
            )
        return message

    def delivery(self, seq: int) -> DeliveryRow:
        """The caller's own part of that message."""
        if mine := ledger.delivery_to(self.room, self.message(seq).id, self.me.id):
            return mine
        raise Refusal(
            "delivery_not_found",
            f"Message {seq} was not addressed to {self.me.address}. "
            f"To write in its thread, use `party send --reply-to {seq}`.",
        )

    def receipt(self, message: MessageRow) -> Message:
        """A message just posted, once each of its deliveries says whether it has started."""
        reviews.settle(self.room)
        changed = self.room.changes.deliveries.values()
        return self.views.message(message, [row for row in changed if row.message == message.id])

    def known(self, name: str) -> MemberRow:
        return self.room.directory.resolve_known(self.me, name, self.room.org)

    def seated(self, name: str) -> MemberRow:
        return self.room.directory.resolve_in(self.channel, name)

    def check_seated(self, message: int = 0) -> None:
        """For an admin, who may have come in without a seat, or a wait, which may outlast one."""
        if self.me.id not in self.seats or (message and not self.views.can_see(self.me, message)):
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


def live_job(room: Room, delivery_id: int, fence: int) -> DeliveryRow:
    job = room.store.get(DeliveryRow, delivery_id)
    if job.fence != fence or job.state not in BEGUN:
        raise Refusal("not_signed_in", "This job token's turn is over. Stop here.")
    return job
