"""What a live session or a webhook is woken with."""

from __future__ import annotations

from typing import NamedTuple

from relay.protocol.model import Delivery, Message
from relay.server.core.room import Room
from relay.server.output.sight import WakeSight
from relay.server.output.viewer import Viewer
from relay.server.work import ledger
from relay.store.deliveries import DeliveryRow, MailRow
from relay.store.rows import MessageRow, message_id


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


def contract_to_close(room: Room, mail: DeliveryRow) -> DeliveryRow | None:
    """The contract that this mail brings the answer to, while it waits for the reader's verdict."""
    if not (isinstance(mail, MailRow) and mail.kind == "answer"):
        return None
    answer = room.store.get(MessageRow, mail.message)
    if not (answer.reply_to and answer.author):
        return None
    row = ledger.to_member(room, message_id(answer.channel, answer.reply_to), answer.author)
    is_readers = row and (row.answer, row.asker) == (answer.id, mail.recipient)
    return row if row and is_readers and row.contract and not row.verdict else None
