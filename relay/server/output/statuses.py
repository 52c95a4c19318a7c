"""Whether a member can be reached in a channel. Every reader gets the same, and nobody's text."""

from relay.protocol.model import Member
from relay.rules import holds
from relay.server.core.room import Room
from relay.server.work import presence, steers
from relay.store.deliveries import BY_AGENT, WorkRow
from relay.store.rows import MemberRow
from relay.wording import timestamp


def add_to(view: Member, row: MemberRow, room: Room, channel: int, work: list[WorkRow]) -> None:
    hold = None
    if row.is_agent:
        hold = presence.hold(room, row, channel, BY_AGENT)
        told = (steers.waiting_for(room, one) for one in work if one.channel == channel)
        view.queued = room.queued(row.id, channel) - sum(map(len, told))
    reach = presence.reach(room, row, channel, work)
    view.status, view.via = holds.status(reach, hold), reach.via
    view.wakeable = bool(reach.via) and not (hold and hold.reason != "guard")
    if hold:
        view.hold, view.until = hold.reason, timestamp(hold.until) if hold.until else None
    if view.status in ("offline", "paused") and (seen := presence.last_seen(room, row)):
        view.last_seen = timestamp(seen)
