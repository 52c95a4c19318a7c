"""Looking deliveries up, where it does not matter whether they are mail or work."""

from __future__ import annotations

import heapq
from collections.abc import Iterable, Iterator
from operator import attrgetter

from relay.errors import Refusal, next_step
from relay.protocol.frames import encode
from relay.server.core.room import Room
from relay.server.log import mail
from relay.store.deliveries import DeliveryRow, MailRow, WorkRow
from relay.store.rows import LAST_SEQ, message_id

_ID = attrgetter("id")


def get(room: Room, delivery_id: int) -> DeliveryRow:
    return room.store.find(WorkRow, delivery_id) or room.store.get(MailRow, delivery_id)


def of_message(room: Room, message: int) -> list[DeliveryRow]:
    work = room.store.all(WorkRow, "work_of", message)
    return sorted([*work, *room.store.all(MailRow, "mail_of", message)], key=_ID)


def of_messages(room: Room, messages: Iterable[int]) -> list[DeliveryRow]:
    ids = encode(list(messages)).decode()
    work = room.store.all(WorkRow, "work_of_many", ids)
    return sorted([*work, *room.store.all(MailRow, "mail_of_many", ids)], key=_ID)


def to_member(room: Room, message: int, member: int) -> DeliveryRow | None:
    return room.store.first(WorkRow, "work_to", message, member) or mail.find(room, message, member)


def inbox(room: Room, member: int, channel: int = 0) -> Iterator[DeliveryRow]:
    """What is owed or unread, oldest first, in one channel or all."""
    scan = room.store.scan
    if not channel:
        both = scan(WorkRow, "work_inbox", member), scan(MailRow, "mail_inbox", member)
        return heapq.merge(*both, key=_ID)
    where = member, channel, message_id(channel, LAST_SEQ)
    return heapq.merge(
        scan(WorkRow, "work_inbox_in_channel", *where),
        scan(MailRow, "mail_inbox_in_channel", *where),
        key=attrgetter("message"),
    )


def open_contracts(room: Room, channel: int) -> list[DeliveryRow]:
    """Those without a verdict. A human's is mail."""
    work = room.store.all(WorkRow, "work_contracts", channel)
    return sorted([*work, *room.store.all(MailRow, "mail_contracts", channel)], key=_ID)


def board(room: Room, channel: int, before: int) -> Iterator[DeliveryRow]:
    """Open work, and contracts without a verdict, newest first."""
    by_mail = (
        row for row in room.store.scan(MailRow, "mail_contracts", channel) if row.id < before
    )
    work = room.store.scan(WorkRow, "board", channel, before)
    return heapq.merge(work, by_mail, key=_ID, reverse=True)


def children(room: Room, work: WorkRow) -> list[WorkRow]:
    return room.store.all(WorkRow, "children", work.id)


def is_awaited(room: Room, work: WorkRow) -> bool:
    """Whether a parent is still to be resumed with its result."""
    parent = room.store.find(WorkRow, work.parent)
    return bool(parent and parent.open and work.reported_in is None)


def may_go_on(delivery: DeliveryRow) -> bool:
    """Whether there is anything to cancel."""
    return delivery.open or (isinstance(delivery, WorkRow) and delivery.was_given_up)


def already_ended(room: Room, delivery: DeliveryRow) -> Refusal:
    return Refusal(
        "already_ended",
        f"Request {delivery.seq} is {delivery.state} already.",
        next_step("send", channel=room.channels[delivery.channel].name, reply_to=delivery.seq),
    )
