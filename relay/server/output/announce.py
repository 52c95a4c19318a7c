"""Turning what a unit touched into events."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator

from relay.protocol import events
from relay.protocol.model import Member
from relay.server.core.connection import Connection
from relay.server.core.room import Room
from relay.server.output import jobs
from relay.server.output.sight import AudienceSight, confidants, parties
from relay.server.output.viewer import Viewer
from relay.store.deliveries import DeliveryRow, WorkRow
from relay.store.rows import DecisionRow, MemberRow, MessageRow

_ANNOUNCED_AT_ONCE = 150  # members, and the deliveries that follow from them


def announce(room: Room) -> None:
    changes = room.changes
    for work, runner in changes.offers.values():
        if work.state == "claimed":
            room.tell([runner], jobs.job_for(room, work), first=True)
    for steer in changes.steers.values():
        _offer_steer(room, steer)
    _messages(room)
    if changes.members:
        _presences(room, changes.members)
    for delivery in changes.deliveries.values():
        audience = set(_watching(room, delivery))
        if delivery.is_owed or delivery.message not in changes.messages:
            audience.update(room.observers[delivery.channel])
        about = room.members[delivery.recipient]
        apart: Container[int] = ()
        if isinstance(delivery, WorkRow) and delivery.has_cause:
            apart = parties(room, delivery)
        viewers = _viewers(room, audience, delivery.channel, about, apart) if audience else ()
        for viewer, alike in viewers:
            if viewer.sight.sees(delivery.message):
                room.tell(alike, events.DeliveryChanged(viewer.delivery(delivery)))
    for decision in changes.decisions.values():
        held_up = (
            waiter.connection
            for work in _held_up_by(room, decision)
            for waiter in room.waiters.get(("request", work.message), ())
            if waiter.waiting.decisions_of == work.message
        )
        _tell_of(room, decision, {*room.observers[decision.channel], *held_up})
    for wrapup in changes.wrapups.values():
        observers, about = room.observers[wrapup.channel], room.members[wrapup.proposer]
        for viewer, alike in _viewers(room, observers, wrapup.channel, about):
            if viewer.sight.sees(wrapup.message):
                room.tell(alike, events.WrapupChanged(viewer.wrapup(wrapup)))
    for channel, only_for in changes.channels:
        for connection in room.observers[channel]:
            if connection.member and only_for in (0, connection.member.id):
                view = Viewer.of(room, connection.member).channel(room.channels[channel])
                room.tell([connection], events.ChannelChanged(view))


def tell_pending(room: Room, connection: Connection, request: MessageRow) -> None:
    """The decisions that already hold up a request, for one who begins to watch it."""
    for decision in room.store.all(DecisionRow, "pending_decisions", request.channel):
        if any(work.message == request.id for work in _held_up_by(room, decision)):
            _tell_of(room, decision, [connection])


def _held_up_by(room: Room, decision: DecisionRow) -> Iterator[WorkRow]:
    """The work that asked, and all that handed it off."""
    work = room.store.find(WorkRow, decision.delivery)
    while work:
        yield work
        work = room.store.find(WorkRow, work.parent)


def _tell_of(room: Room, decision: DecisionRow, audience: Iterable[Connection]) -> None:
    for viewer, alike in _viewers(room, audience, decision.channel, room.members[decision.agent]):
        if viewer.sight.sees(decision.id):
            room.tell(alike, events.DecisionChanged(viewer.decision(decision)))


def _offer_steer(room: Room, steer: WorkRow) -> None:
    target = room.store.get(WorkRow, steer.steers or 0)
    if steer.steer_state == "waiting":
        event = events.Steered(target.id, target.fence, jobs.job_for(room, steer), steer.steer_now)
        connections = room.attendance[steer.recipient].connections
        room.tell((one for one in connections if one.runner), event, first=True)


def _viewers(
    room: Room,
    connections: Iterable[Connection],
    channel: int,
    about: MemberRow,
    apart: Container[int] = (),
) -> Iterator[tuple[Viewer, list[Connection]]]:
    """One viewer for all who get the same view of `about`, so that a crowd costs one encoding.

    The people in `apart`, and their agents, may see more than the others.
    """
    seats, close = room.directory.seats_in[channel], confidants(about)
    groups: dict[tuple[int, int, bool, bool], list[Connection]] = {}
    for connection in connections:
        if connection.member and (seat := seats.get(connection.member.id)):
            of_its_org = connection.member.org == about.org
            standing = seat.first_seq, seat.member if seat.member in close else 0, of_its_org
            groups.setdefault((*standing, connection.member.human in apart), []).append(connection)
    for alike in groups.values():
        assert alike[0].member
        yield Viewer.of(room, alike[0].member), alike


def _messages(room: Room) -> None:
    by_message: dict[int, list[DeliveryRow]] = {}
    for row in room.changes.deliveries.values():
        by_message.setdefault(row.message, []).append(row)
    for message in room.changes.messages.values():
        if followers := room.followers[message.channel]:
            view = Viewer(room, AudienceSight(room)).message(
                message, by_message.get(message.id, ())
            )
            room.tell(followers, events.Posted(view))


def _presences(room: Room, members: set[int]) -> None:
    """Of a crowd, some now and the rest within moments, as they stand by then."""
    deliveries = room.changes.deliveries
    others, most = list(members), len(deliveries) + _ANNOUNCED_AT_ONCE
    while others and len(deliveries) + len(members) - len(others) < most:
        _presence(room, room.members[others.pop()])
    if others:
        room.schedule_in(0.001, "presences", frozenset(others))


def announce_later(room: Room, members: frozenset[int]) -> None:
    room.changes.members.update(members)


def _presence(room: Room, member: MemberRow) -> None:
    attendance = room.attendance[member.id]
    for channel, seat in room.directory.seats_of[member.id].items():
        observers = room.observers[channel]
        if seat.overseer or not (observers or ("progress", channel) in room.waiters):
            if channel in attendance.shown:
                room.store.put(attendance.shown, channel, None)
            continue
        # Its own view of itself is the fullest, so no other changes unless that does.
        before, now = attendance.shown.get(channel), Viewer.of(room, member).member(member, seat)
        if now == before:
            continue
        room.store.put(attendance.shown, channel, now)
        for viewer, alike in _viewers(room, observers, channel, member):
            view = viewer.member(member, seat)
            room.tell(alike, events.MemberChanged(room.channels[channel].name, view))
        # Why work is queued follows from presence. The newest are those that are on screens.
        if member.is_agent and not (before and _readiness(before) == _readiness(now)):
            for row in room.store.all(WorkRow, "newest_open_work", member.id, channel):
                room.changes.deliveries.setdefault(row.id, row)


def _readiness(agent: Member) -> tuple[object, ...]:
    return agent.via, agent.hold, agent.until, agent.status == "active"


def _watching(room: Room, delivery: DeliveryRow) -> Iterator[Connection]:
    for waiter in room.waiters.get(("request", delivery.message), ()):
        if waiter.waiting.progress_of == delivery.message:
            yield waiter.connection
