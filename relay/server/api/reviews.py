"""Everything that the relay does by itself: at the end of a step, or when a timer fires."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from relay.server.core import waiting
from relay.server.core.room import Room
from relay.server.lifecycle import redaction
from relay.server.output import webhooks
from relay.server.work import deadlines, dispatch, handoffs, wrapups

REVIEWS: dict[str, Callable[[Room, Any], object]] = {
    "agent": dispatch.offer,
    "hold": dispatch.offer,
    "parked": handoffs.review,
    "deadline": deadlines.lapse,
    "due": deadlines.check_due,
    "sweep": deadlines.sweep,
    "scrub": lambda room, _: room.batch.after_commit(lambda: redaction.scrub(room)),
    "wrapup": wrapups.review,
    "wrapup_quiet": wrapups.expire,
    "topic": waiting.check_topic,
    "timeout": waiting.time_out,
    "push": webhooks.push_next,
    "push_retry": webhooks.retry,
}


def settle(room: Room) -> None:
    """Follow a step's consequences until there are no more."""
    pending = room.changes.reviews
    while pending:
        review = next(iter(pending))
        del pending[review]
        REVIEWS[review[0]](room, review[1])
