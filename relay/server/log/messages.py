"""Appending to a channel's log."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from relay import limits
from relay.errors import Refusal
from relay.server.core.room import Room
from relay.server.log import attachments, loop_guard, storage
from relay.store.rows import MemberRow, MessageRow, message_id, pack
from relay.text import fold
from relay.transport.retry import too_long

_PIECE = re.compile(r".{1,2048}\S{0,64}", re.DOTALL)


def check_body(body: str, *, may_be_empty: bool = False) -> None:
    if (size := len(body.encode())) > limits.BODY:
        raise too_long(size)
    if not may_be_empty and not body.strip():
        raise Refusal("empty", "There is no text to send. Write some, or attach a file.")


def post(
    room: Room,
    channel: int,
    author: MemberRow | None,
    body: str,
    *,
    kind: str = "message",
    under: MessageRow | None = None,
    subject: str | None = None,
    files: Sequence[str] = (),
    origin: Iterable[int] = (),
    key: str | None = None,
    late: bool = False,
    redacts: int | None = None,
    counted: bool = True,
) -> MessageRow:
    """`origin` is everyone else whose words led to it. The loop guard sees it if `counted`."""
    store, last_seq = room.store, room.directory.last_seq
    uploads = attachments.uploaded(room, author, files) if files and author else ()
    store.put(last_seq, channel, room.next_number(last_seq[channel]))
    message = store.insert(
        MessageRow(
            id=message_id(channel, last_seq[channel]),
            ts=room.now(),
            author=author.id if author else None,
            kind=kind,
            thread=under.root if under else None,
            reply_to=under.seq if under else None,
            origin=pack(origin) if origin else "",
            key=key,
            files=len(uploads),
            late=late,
            redacts=redacts,
            subject=subject,
            body=body,
            folded=_folded(f"{subject} {body}" if subject else body),
        )
    )
    for position, upload in enumerate(uploads):
        store.update(upload, message=message.id, position=position)
    room.changes.messages[message.id] = message
    if channel in room.wrapups:
        room.schedule_in(limits.WRAPUP_QUIET, "wrapup_quiet", channel)
    if author:
        storage.charge(room, author, text_bytes(message) + storage.ROW_BYTES)
        loop_guard.count(room, room.channels[channel], author, counted=counted)
    return message


def notice(
    room: Room,
    channel: int,
    text: str,
    *,
    under: MessageRow | None = None,
    origin: Iterable[int] = (),
    redacts: int | None = None,
) -> MessageRow:
    """The relay's own words. If it quotes anyone, they belong in its `origin`."""
    return post(
        room, channel, None, text, kind="notice", under=under, origin=origin, redacts=redacts
    )


def text_bytes(message: MessageRow) -> int:
    return len(message.body.encode()) * (2 if message.folded else 1)


def _folded(text: str) -> str | None:
    # SQL's LIKE folds ASCII by itself, which is all that most texts need, but stops at a NUL.
    if text.isascii() and "\0" not in text:
        return None
    folded = ""
    for piece in _PIECE.finditer(text):
        folded += fold(piece[0]).replace("\0", " ")
        if len(folded) > 2 * limits.BODY // 3 and len(folded) > 2 * piece.end():
            break  # it is made of signs that each stand for many letters
    return None if folded.encode() == text.encode().lower() else folded
