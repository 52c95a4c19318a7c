"""Appending to a channel's log, the loop guard that counts it, and mail."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from relay import limits
from relay.errors import Refusal
from relay.server.core.room import Room
from relay.store.rows import (
    ChannelRow,
    DeliveryRow,
    FileRow,
    MemberRow,
    MessageRow,
    PushRow,
    message_id,
    pack,
)
from relay.text import fold
from relay.transport import transfer
from relay.transport.retry import too_long


def check_body(body: str, *, may_be_empty: bool = False) -> None:
    if (size := len(body.encode())) > limits.BODY:
        raise too_long(size)
    if not may_be_empty and not body.strip():
        raise Refusal("empty", "There is no text to send. Write some, or attach a file.")


def check_guard(channel: ChannelRow, author: MemberRow) -> None:
    if author.is_agent and channel.guarded:
        raise Refusal(
            "loop_guard",
            f"#{channel.name} has had {channel.streak} consecutive agent messages and is waiting "
            "for a human. Stop here: a human's message lifts the guard.",
        )


def post(
    room: Room,
    channel: ChannelRow,
    author: MemberRow | None,
    body: str,
    *,
    kind: str = "message",
    under: MessageRow | None = None,
    subject: str | None = None,
    files: Sequence[str] = (),
    origin: Iterable[int] = (),
    counted: bool = True,
    **fields: Any,
) -> MessageRow:
    """Store a message. An agent's adds to the guard's count if `counted`; a human's resets it."""
    store, last_seq = room.store, room.directory.last_seq
    uploads = _uploads(room, author, files) if files and author else ()
    store.put(last_seq, channel.id, last_seq[channel.id] + 1)
    searched = f"{subject} {body}" if subject else body
    message = store.insert(
        MessageRow(
            id=message_id(channel.id, last_seq[channel.id]),
            ts=room.now(),
            author=author.id if author else None,
            kind=kind,
            thread=under.root if under else None,
            reply_to=under.seq if under else None,
            origin=pack(origin) if origin else "",
            files=len(uploads),
            subject=subject,
            body=body,
            folded=_folded(searched),
            **fields,
        )
    )
    room.latest_stamp = max(room.latest_stamp, message.ts)
    for position, upload in enumerate(uploads):
        store.update(upload, message=message.id, position=position)
    room.changes.messages[message.id] = message
    if channel.id in room.wrapups:
        room.review_in(limits.WRAPUP_QUIET, "wrapup_quiet", channel.id)
    if author and not author.is_agent:
        reset_guard(room, channel)
    elif author and counted:
        store.update(channel, streak=channel.streak + 1)
        if channel.streak == channel.guard:
            _trip_guard(room, channel, author)
    return message


def notice(room: Room, channel: int, text: str, **options: Any) -> MessageRow:
    return post(room, room.channels[channel], None, text, kind="notice", **options)


def reset_guard(room: Room, channel: ChannelRow) -> None:
    if channel.guarded:
        room.stir_channel(channel.id)
    if channel.streak:
        room.store.update(channel, streak=0)


def _trip_guard(room: Room, channel: ChannelRow, author: MemberRow) -> None:
    text = f"{channel.streak} consecutive agent messages, waiting for a human."
    alert = notice(room, channel.id, text)
    for seat in list(room.directory.seats_in[channel.id].values()):
        if seat.moderator or seat.member == author.owner:
            mail(room, alert, seat.member, "guard")
    room.stir_channel(channel.id)


def mail(
    room: Room, message: MessageRow, recipient: int, kind: str, **fields: Any
) -> DeliveryRow | None:
    """Put a message in an inbox, unread. It starts no turn, but a waiting session hears of it."""
    store = room.store
    if recipient not in room.directory.seats_in[message.channel]:
        return None
    if existing := store.first(DeliveryRow, "delivery_to", message.id, recipient):
        return existing
    row = DeliveryRow.of(
        message, recipient, kind=kind, since=room.now(), announced=kind == "fyi", **fields
    )
    store.insert(row)
    room.changes.deliveries[row.id] = row
    room.touch(("member", recipient))
    if message.id not in room.changes.messages:
        room.changes.channels.add((message.channel, recipient))
    # A phone buzzes for what needs its owner, not for every answer.
    quiet = ("fyi",) if room.members[recipient].is_agent else ("fyi", "answer")
    if recipient in room.directory.webhooks and kind not in quiet:
        store.insert(PushRow(member=recipient, delivery=row.id))
        room.review("push", recipient)
    return row


def _folded(text: str) -> str | None:
    # SQL's LIKE folds ASCII by itself, which is all that most texts need, but stops at a NUL.
    if text.isascii() and "\0" not in text:
        return None
    folded = fold(text).replace("\0", " ")
    return None if folded.encode() == text.encode().lower() else folded


def _uploads(room: Room, author: MemberRow, handles: Sequence[str]) -> list[FileRow]:
    transfer.check_count(len(handles))
    found = []
    for handle in dict.fromkeys(handles):
        file = room.store.first(FileRow, "file_by_handle", author.id, handle)
        if not file or not file.complete or file.message:
            raise Refusal("file_not_found", "An attachment is not on the relay. Upload it again.")
        found.append(file)
    return found
