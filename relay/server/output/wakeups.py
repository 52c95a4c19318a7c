"""What a live session or a webhook is woken with."""

from __future__ import annotations

from typing import NamedTuple

from relay.protocol.model import Delivery, Message
from relay.server.core.room import Room
from relay.server.output.sight import WakeSight
from relay.server.output.viewer import Viewer
from relay.store.deliveries import DeliveryRow, MailRow
from relay.store.rows import MessageRow


class Waking(NamedTuple):
    kind: str
    message: Message
    delivery: Delivery


def waking(room: Room, delivery: DeliveryRow, quoted: set[int] | None = None) -> Waking:
    sight, row = WakeSight(room, delivery), room.store.get(MessageRow, delivery.message)
    viewer = Viewer(room, sight, quoted)
    kind = delivery.kind if isinstance(delivery, MailRow) else "request"
    message = viewer.message(row)
    if kind == "wrapup" and not sight.trusts(row.contributors):  # anyone may propose one
        message.body = "(The text is left out: your owner has not allowed its author.)"
    return Waking(kind, message, viewer.delivery(delivery))
