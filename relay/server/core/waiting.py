"""Calls that are answered later, when what they wait for has happened."""

from __future__ import annotations

from collections.abc import Hashable

from relay import limits
from relay.errors import Refusal
from relay.server.core.connection import Waiter
from relay.server.core.room import Room


def start(room: Room, waiter: Waiter) -> None:
    connection, waiting = waiter.connection, waiter.waiting
    _end_earlier(room, waiter)
    reply = waiting.check(waiting.timeout == 0)
    if reply is not None:
        waiter.reply(reply)
        return
    # Each is checked whenever its topic is touched, at everyone's expense.
    same = sum(
        w.connection.member is connection.member for w in room.waiters.get(waiting.topics[0], ())
    )
    crowded = same >= limits.SAME_WAITS or len(connection.waiters) >= limits.WAITS_PER_CONNECTION
    if crowded or waiter.call_id in connection.waiters:
        raise Refusal("too_many_waits", "You have too many calls waiting. End some.")
    _register(room, waiter, True)
    room.schedule_in(waiting.timeout, "timeout", waiter)


def _end_earlier(room: Room, waiter: Waiter) -> None:
    """Its caller has given up on that link, and what was sent there would be lost."""
    if waiter.key and (member := waiter.connection.member):
        for earlier in [w for w in room.attendance[member.id].watchers if w.key == waiter.key]:
            stop(room, earlier)
            earlier.reply(Refusal("key_reused", "A later wait has taken this one's key."))


def stop(room: Room, waiter: Waiter) -> None:
    _register(room, waiter, False)
    room.schedule_in(None, "timeout", waiter)


def check_topic(room: Room, topic: Hashable) -> None:
    for waiter in room.waiters.get(topic, ()):
        _check(room, waiter, timed_out=False)


def time_out(room: Room, waiter: Waiter) -> None:
    _check(room, waiter, timed_out=True)


def _check(room: Room, waiter: Waiter, *, timed_out: bool) -> None:
    if waiter.connection.closed or waiter.connection.waiters.get(waiter.call_id) is not waiter:
        return
    # One caller's refusal must not undo the unit of whoever happened to wake it.
    try:
        reply = waiter.waiting.check(timed_out)
    except Refusal as refusal:
        reply = refusal
    if reply is not None:
        stop(room, waiter)
        waiter.reply(reply)


def _register(room: Room, waiter: Waiter, present: bool) -> None:
    store, connection = room.store, waiter.connection
    assert connection.member
    store.put(connection.waiters, waiter.call_id, waiter if present else None)
    for topic in waiter.waiting.topics:
        others = tuple(other for other in room.waiters.get(topic, ()) if other is not waiter)
        store.put(room.waiters, topic, (*others, waiter) if present else others or None)
    if waiter.waiting.via:
        store.put(room.attendance[connection.member.id].watchers, waiter, present or None)
    room.changes.members.add(connection.member.id)
