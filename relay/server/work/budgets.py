"""What turns cost, and an agent's limits on turns an hour and dollars a day."""

from __future__ import annotations

import time

from relay.limits import DAY, HOUR, UNCERTAIN
from relay.protocol.serving import Finish
from relay.server.core.room import Room
from relay.store.deliveries import BY_OWNER, WorkRow
from relay.store.rows import MemberRow, TurnRow
from relay.store.steps import StepLogRow


def day_of(moment: float) -> str:
    return time.strftime("%Y-%m-%d", time.gmtime(moment))


def frees_at(room: Room, agent: MemberRow, lane: int) -> float | None:
    """None while it is not spent. What its owner asks directly is held only for dollars."""
    now, turns = room.now(), agent.budget_turns
    if agent.budget_usd and dollars_today(room, agent) >= agent.budget_usd:
        return now - now % DAY + DAY
    if not turns or lane == BY_OWNER:
        return None
    began = room.store.value("nth_newest_budgeted_turn", agent.id, now - HOUR, turns - 1)
    return began + HOUR if began else None


def dollars_today(room: Room, agent: MemberRow) -> float:
    return float(room.store.value("dollars_spent", day_of(room.now()), agent.id))


def turns_this_hour(room: Room, agent: MemberRow) -> int:
    return int(room.store.value("budgeted_turns", agent.id, room.now() - HOUR))


def new_turn(room: Room, work: WorkRow, fence: int) -> TurnRow:
    """Not yet stored."""
    budgeted = work.lane != BY_OWNER
    return TurnRow(
        delivery=work.id, fence=fence, agent=work.recipient, ts=room.now(), budgeted=budgeted
    )


def ran_for(room: Room, turn: TurnRow, heard: float) -> float:
    """The seconds of an unfinished turn whose agent was last `heard` of then."""
    work = room.store.get(WorkRow, turn.delivery)
    if log := room.store.find(StepLogRow, work.id):  # a relay that was killed noted no leaving
        heard = max(heard, log.updated)
    if work.state != "running":  # the agent may have been served from elsewhere since
        heard = min(heard, work.since - UNCERTAIN * work.was_given_up)
    return max(heard - turn.ts, 0)


def end_turn(room: Room, work: WorkRow, turn: TurnRow, finish: Finish) -> None:
    free = finish.outcome in ("unstarted", "held")
    room.store.update(
        turn, ended=True, token=None, issuer=None, budgeted=turn.budgeted and not free
    )
    if finish.outcome == "unstarted":
        return
    cost = finish.cost_usd
    room.store.update(
        work,
        seconds=(work.seconds or 0) + finish.seconds,
        tokens=(work.tokens or 0) + finish.tokens or None,
        cost_usd=work.cost_usd if cost is None else (work.cost_usd or 0) + cost,
    )
    seats = room.directory.seats_in[work.channel].values()
    first_seq = max((seat.first_seq for seat in seats if seat.first_seq <= work.seq), default=1)
    where = day_of(room.now()), turn.agent, work.channel, first_seq
    room.store.write("spend", *where, finish.seconds, finish.tokens, cost)
    room.note_delivery(work)
