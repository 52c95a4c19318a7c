"""Turning what a step touched into events."""

from __future__ import annotations

from collections.abc import Iterator

from relay.protocol import events
from relay.server.core.connection import Session
from relay.server.core.room import Room
from relay.server.output.views import Views
from relay.store.rows import DeliveryRow, MemberRow


def announce(room: Room) -> None:
    changes, views = room.changes, Views(room)
    by_message: dict[int, list[DeliveryRow]] = {}
    for row in changes.deliveries.values():
        by_message.setdefault(row.message, []).append(row)
    for message in changes.messages.values():
        if followers := room.followers[message.channel]:
            theirs = by_message.get(message.id, ())
            room.tell(followers, events.Posted(views.message(message, theirs)))
    for member in changes.members:
        _presence(room, views, room.members[member])
    for delivery in changes.deliveries.values():
        audience = set(_watching(room, delivery))
        if delivery.is_owed or delivery.message not in changes.messages:
            audience.update(_observing(room, views, delivery.channel, delivery.message))
        if audience:
            room.tell(audience, events.DeliveryChanged(views.delivery(delivery)))
    for decision in changes.decisions.values():
        for session in _observing(room, views, decision.channel, decision.id):
            assert session.member
            room.tell([session], events.DecisionChanged(views.decision(decision, session.member)))
    for wrapup in changes.wrapups.values():
        audience = set(_observing(room, views, wrapup.channel, wrapup.message))
        room.tell(audience, events.WrapupChanged(views.wrapup(wrapup)))
    for channel, only_for in changes.channels:
        for session in room.observers[channel]:
            if session.member and only_for in (0, session.member.id):
                view = views.channel(room.channels[channel], session.member)
                room.tell([session], events.ChannelChanged(view))


def _presence(room: Room, views: Views, member: MemberRow) -> None:
    attendance = room.attendance[member.id]
    for channel, seat in room.directory.seats_of[member.id].items():
        observers = room.observers[channel]
        if seat.overseer or not (observers or ("progress", channel) in room.waiters):
            if channel in attendance.shown:
                room.store.put(attendance.shown, channel, None)
            continue
        before, now = attendance.shown.get(channel), views.member(member, seat)
        if now == before:
            continue
        room.store.put(attendance.shown, channel, now)
        room.tell(observers, events.MemberChanged(room.channels[channel].name, now))
        # Why work is queued follows from presence. The newest are those that are on screens.
        if member.is_agent and not (
            before and (before.via, before.hold, before.until) == (now.via, now.hold, now.until)
        ):
            for row in room.store.all(DeliveryRow, "newest_in_inbox", member.id, channel):
                if row.is_work:
                    room.changes.deliveries.setdefault(row.id, row)


def _observing(room: Room, views: Views, channel: int, message: int) -> Iterator[Session]:
    for session in room.observers[channel]:
        if session.member and views.can_see(session.member, message):
            yield session


def _watching(room: Room, delivery: DeliveryRow) -> Iterator[Session]:
    for waiter in room.waiters.get(("request", delivery.message), ()):
        if waiter.waiting.progress_of == delivery.message:
            yield waiter.session
