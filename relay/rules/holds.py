"""Why queued work is not running, and what presence shows."""

from typing import NamedTuple

from relay.store.deliveries import BY_AGENT, WorkRow
from relay.store.rows import ChannelRow, MemberRow


class Hold(NamedTuple):
    reason: str
    until: float | None = None


class Reach(NamedTuple):
    """How an agent stands towards one channel right now."""

    via: str | None  # the first way to wake it: serve, watch, hook or webhook
    working: bool
    listening: bool
    recently_active: bool = False


def still_waits(since: float, until: float, now: float) -> bool:
    """A clock that has been set back past the start of a wait ends it, and never prolongs it."""
    return since <= now < until


def is_on_hold(agent: MemberRow, now: float) -> bool:
    return bool(agent.hold) and still_waits(agent.hold_since, agent.hold_until, now)


def hold_on(
    agent: MemberRow, channel: ChannelRow, lane: int, budget_until: float | None, now: float
) -> Hold | None:
    """What holds a whole lane of an agent's queue, however free the agent is."""
    if agent.paused or channel.paused:
        return Hold("paused")
    if lane == BY_AGENT and channel.guarded:
        return Hold("guard")
    if agent.hold and is_on_hold(agent, now):
        return Hold(agent.hold, agent.hold_until)
    return Hold("budget", budget_until) if budget_until else None


def queued_reason(hold: Hold | None, reach: Reach, work: WorkRow, now: float) -> Hold:
    is_away = not reach.via and not reach.working
    # A hold's end is no time to promise while nothing is there to go on.
    if hold and not (hold.until and is_away and not reach.recently_active):
        return hold
    if is_away:
        return Hold("offline")
    if reach.via not in (None, "serve") and (work.turn > 1 or work.continued):
        return Hold("needs_runner")
    if still_waits(work.since, work.not_before, now):
        return Hold("retry", work.not_before)
    return Hold("busy")


def status(reach: Reach, hold: Hold | None) -> str:
    if reach.working:
        return "working"
    if hold and hold.reason == "paused":
        return "paused"
    if reach.via:
        return "blocked" if hold else "idle"
    if reach.listening:
        return "listening"
    return "active" if reach.recently_active else "offline"


def retry_delay(retries: int) -> float:
    return 2.0 * 4.0**retries
