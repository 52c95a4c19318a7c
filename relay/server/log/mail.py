"""Mail: a message in someone's inbox. It starts no turn, but a waiting session hears of it."""

from __future__ import annotations

from relay.server.core.room import Room
from relay.server.log import messages
from relay.store.deliveries import DeliveryRow, MailKind, MailRow
from relay.store.rows import MessageRow, PushRow


def send(
    room: Room,
    message: MessageRow,
    recipient: int,
    kind: MailKind,
    *,
    contract: bool = False,
    due: float | None = None,
) -> MailRow | None:
    """None if the recipient has left the channel, or already owes an answer to that message."""
    store, is_agent = room.store, room.members[recipient].is_agent
    if recipient not in room.directory.seats_in[message.channel]:
        return None
    if is_agent and store.value("work_to", message.id, recipient):
        return None
    if existing := find(room, message.id, recipient):
        return existing
    mail = MailRow(
        id=room.next_delivery_id(),
        message=message.id,
        channel=message.channel,
        thread=message.root,
        recipient=recipient,
        asker=message.author,
        since=room.now(),
        contract=contract,
        due=due,
        kind=kind,
        announced=kind == "fyi",
    )
    room.changes.deliveries[mail.id] = store.insert(mail)
    room.notify(("member", recipient))
    if message.id not in room.changes.messages:
        room.changes.channels.add((message.channel, recipient))
    webhook = room.directory.webhooks.get(recipient)
    # A person's JSON webhook is a program that asked only for what needs that person.
    takes_answers = is_agent or (webhook and webhook.format != "json")
    if webhook and kind != "fyi" and (kind != "answer" or takes_answers):
        store.insert(PushRow(member=recipient, delivery=mail.id))
        room.schedule("push", recipient)
    return mail


def alert_to_guard(room: Room, tripped: tuple[int, int]) -> None:
    """Tell a channel's moderators, and the owner of the agent that tripped its loop guard."""
    channel, owner = tripped
    text = f"{room.channels[channel].guard} consecutive agent messages, waiting for a human."
    alert = messages.notice(room, channel, text)
    for seat in list(room.directory.seats_in[channel].values()):
        if seat.moderator or seat.member == owner:
            send(room, alert, seat.member, "guard")


def find(room: Room, message: int, recipient: int) -> MailRow | None:
    return room.store.first(MailRow, "mail_to", message, recipient)


def announce(room: Room, mail: MailRow) -> None:
    """A wait has returned it, and no other will."""
    room.store.update(mail, announced=True)


def mark_read(room: Room, mail: DeliveryRow | None) -> None:
    """Unless more than reading is owed."""
    if isinstance(mail, MailRow) and mail.open and not mail.is_owed:
        announce(room, mail)
        _move(room, mail, "acknowledged", reason="read")


def mark_unread(room: Room, mail: MailRow) -> None:
    assert mail.state == "acknowledged"
    _move(room, mail, "queued")


def acknowledge(room: Room, mail: MailRow) -> None:
    """It will get no answer."""
    assert mail.state in ("queued", "acknowledged")
    announce(room, mail)
    _move(room, mail, "acknowledged")


def answer(room: Room, mail: MailRow, message: MessageRow, *, blocker: bool = False) -> None:
    assert mail.state in ("queued", "acknowledged")
    room.store.update(mail, answer=message.id, blocker=blocker)
    _move(room, mail, "replied")


def withdraw(room: Room, mail: MailRow, reason: str, detail: str | None = None) -> None:
    assert mail.state in ("queued", "acknowledged")
    _move(room, mail, "cancelled", reason=reason, detail=detail)


def _move(
    room: Room, mail: MailRow, state: str, *, reason: str | None = None, detail: str | None = None
) -> None:
    room.store.update(
        mail, state=state, open=state == "queued", since=room.now(), reason=reason, detail=detail
    )
    room.changes.channels.add((mail.channel, mail.recipient))
    room.note_delivery(mail)
