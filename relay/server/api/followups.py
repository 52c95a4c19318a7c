"""Everything that the relay does by itself: at the end of a unit, or when a timer fires."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from relay.server.core import waiting
from relay.server.core.room import Room
from relay.server.lifecycle import housekeeping
from relay.server.log import attachments, erasure, mail
from relay.server.output import announce, webhooks
from relay.server.turns import steps
from relay.server.work import deadlines, dispatch, handoffs, presence, steers, wrapups

FOLLOWUPS: dict[str, Callable[[Room, Any], object]] = {
    "agent": dispatch.offer,
    "hold": dispatch.offer,
    "parked": handoffs.check_parked,
    "deadline": deadlines.lapse,
    "activity": presence.check_activity,
    "presences": announce.announce_later,
    "due": deadlines.check_due,
    "sweep": housekeeping.sweep,
    "scrub": lambda room, _: erasure.scrub(room),
    "erase_chunks": attachments.erase_chunks,
    "steers": steers.review,
    "unkept_steps": steps.keep_unkept,
    "erase_steps": steps.erase_portion,
    "guard_tripped": mail.alert_to_guard,
    "wrapup": wrapups.check_round,
    "wrapup_quiet": wrapups.expire,
    "topic": waiting.check_topic,
    "timeout": waiting.time_out,
    "push": webhooks.push_next,
    "push_retry": webhooks.retry,
}


def settle(room: Room) -> None:
    """Follow a unit's consequences until there are no more."""
    pending = room.changes.followups
    while pending:
        kind, subject = next(iter(pending))
        del pending[kind, subject]
        FOLLOWUPS[kind](room, subject)
