"""Long work, a few milliseconds at a time, so that one member's call holds up nobody else.

Each function here does a portion and returns `Again` for its handler to return, or else None.
"""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from relay import limits, mentions
from relay.protocol.frames import encode
from relay.server.api.call import Call
from relay.server.core.connection import Again
from relay.server.lifecycle import membership
from relay.server.log import mail
from relay.server.work import endings
from relay.store.deliveries import MailRow, WorkRow
from relay.store.rows import LAST_SEQ, ChannelRow, MemberRow, message_id

R = TypeVar("R")

_SCANNED_AT_ONCE = 8 * limits.KIB
_SCAN_SECONDS = 0.004
_WORK_ENDED = 40
_MAIL_ENDED = 200
_AGENTS_UNSEATED = 4
_LISTED = 500


def scan(call: Call, channel: int, text: str) -> Again | None:
    """Find a long text's mentions, for `Room.mentions_in`."""
    if len(text) <= _SCANNED_AT_ONCE or not (call.may_pause and mentions.may_be_in(text)):
        return None
    roster = call.room.directory.roster(channel)
    scanning = call.so_far
    if not (scanning and scanning.roster is roster):
        # Whether a call pauses at all must not turn on a clock: its unit may be run twice.
        return Again(mentions.Scan(text, roster))
    until = time.perf_counter() + _SCAN_SECONDS
    for _ in scanning.steps:
        if time.perf_counter() > until:
            return Again(scanning)
    call.room.changes.scan = scanning
    return None


def listed(
    call: Call, rows_after: Callable[[R | None], Iterable[R]], view: Callable[[R], Any], most: int
) -> list[Any] | Again:
    """The views of up to `most` rows. `rows_after` is given the last row so far."""
    last, views = call.so_far or (None, [])
    left = min(most, limits.LISTED) - len(views)
    wanted = min(left, _LISTED) if call.may_pause else left
    with call.store.reading():
        rows = list(itertools.islice(rows_after(last), wanted))
        views = [*views, *map(view, rows)]
    return Again((rows[-1], views)) if len(rows) == wanted < left else views


def viewed(
    call: Call, find: Callable[[], list[R]], views_of: Callable[[list[R]], list[Any]]
) -> list[Any] | Again:
    """For rows that are quick to find, and slower to show."""
    rows, views = call.so_far or (find(), [])
    count = _LISTED if call.may_pause else len(rows)
    with call.store.reading():
        views = views + views_of(rows[:count])
    return Again((rows[count:], views)) if len(rows) > count else views


def end_backlog(call: Call, channels: list[ChannelRow], member: MemberRow | None) -> Again | None:
    """Before a member leaves these channels or, with None, they are archived.

    Of work, only what waits by itself goes early. Ending anything else could start other work.
    """
    room = call.room
    agents = membership.dependents(room, member) if member else []
    among = encode([one.id for one in (member, *agents)]).decode() if member else None
    for channel in channels if call.may_pause else ():
        backlog = call.store.all(WorkRow, "backlog", channel.id, among, _WORK_ENDED)
        if len(backlog) == _WORK_ENDED:
            detail = membership.why_closed(channel, member)
            for work in backlog:
                if work.open:
                    endings.abort(room, work, "removed", detail)
            return Again()
        if member and (unread := _full_portion(call, member.id, channel.id, LAST_SEQ)):
            for row in unread:
                mail.withdraw(room, row, "removed")
            return Again()
        seated = [one for one in agents if one.id in room.directory.seats_in[channel.id]]
        if len(seated) > _AGENTS_UNSEATED:
            for agent in seated[:_AGENTS_UNSEATED]:
                membership.unseat(room, channel, agent)
            return Again()
    return None


def mark_read(call: Call, seq: int) -> Again | None:
    unread = _full_portion(call, call.me.id, call.channel.id, seq) if call.may_pause else []
    for row in unread:
        mail.mark_read(call.room, row)
    return None if all(row.open for row in unread) else Again()


def _full_portion(call: Call, member: int, channel: int, seq: int) -> list[MailRow]:
    where = member, channel, message_id(channel, seq)
    unread: Iterator[MailRow] = call.store.scan(MailRow, "mail_inbox_in_channel", *where)
    rows = list(itertools.islice(unread, _MAIL_ENDED))
    return rows if len(rows) == _MAIL_ENDED else []
