"""A round of agreeing that it is over."""

from __future__ import annotations

from collections.abc import Container
from typing import NamedTuple

from relay.errors import NextStep, next_step
from relay.server.core.room import Room
from relay.server.log import mail, messages
from relay.server.work import decisions, ledger
from relay.store.deliveries import MailRow, WorkRow
from relay.store.rows import MessageRow, WrapupRow, pack, unpack


class LooseEnd(NamedTuple):
    what: str  # completes "You still …"
    step: NextStep


def open_round(room: Room, channel: int) -> WrapupRow | None:
    return room.store.find(WrapupRow, room.wrapups.get(channel))


def members_of(round: WrapupRow) -> set[int]:
    return unpack(round.ready) | unpack(round.waiting) | {round.proposer}


def loose_ends(
    room: Room, channel: int, among: Container[int] | None = None, ignoring: WorkRow | None = None
) -> dict[int, LooseEnd]:
    """For each member that owes or awaits something in the channel, one such thing.

    With `among`, a round's members, what is owed to anyone else is none: the answer to "agree that
    it is done" can only be given once they have.
    """
    name = room.channels[channel].name
    undecided = LooseEnd("await a decision", next_step("wait"))
    ends = {decision.agent: undecided for decision in decisions.pending_in(room, channel)}
    work = room.store.all(WorkRow, "open_work", channel)
    for delivery in (*ledger.open_contracts(room, channel), *work):
        if delivery is ignoring or not delivery.asker:
            continue
        seq, to = delivery.seq, room.members[delivery.recipient].address
        owes, op = ("await an answer to", "why") if delivery.open else ("owe a verdict on", "close")
        step = next_step(op, channel=name, seq=seq, to=None if delivery.open else to)
        ends[delivery.asker] = LooseEnd(f"{owes} request {seq}", step)
        if delivery.open and (among is None or delivery.asker in among):
            step = next_step("reply", channel=name, seq=seq)
            ends[delivery.recipient] = LooseEnd(f"owe an answer to request {seq}", step)
    return ends


def check_round(room: Room, channel: int) -> None:
    """Count idle served agents as ready, and close the round when nobody is left."""
    round = open_round(room, channel)
    if not round:
        return
    waiting = unpack(round.waiting) & room.directory.seats_in[channel].keys()
    free = (id for id in waiting if not room.queued(id, channel))
    served = {id for id in free if room.attendance[id].runner_in(channel)}
    idle = served - loose_ends(room, channel).keys() if served else set()
    if waiting - idle != unpack(round.waiting):
        ready = pack(unpack(round.ready) | idle)
        room.store.update(round, waiting=pack(waiting - idle), ready=ready)
        room.changes.wrapups[round.id] = round
    if not round.waiting:
        _end(room, round, "closed", f"is closed: everyone is ready. {_what_is_left(room, round)}")


def _what_is_left(room: Room, round: WrapupRow) -> str:
    """A request from outside the round does not hold it up, and would be left unanswered."""
    team = members_of(round)
    work = room.store.all(WorkRow, "open_work", round.channel)
    if not (owed := [one for one in work if one.recipient in team]):
        return "The work is over."
    named = (f"{room.members[one.recipient].address} owes one to {one.seq}" for one in owed[:5])
    return f"The work is over, but not every request has its answer: {', '.join(named)}."


def void(room: Room, channel: int, why: str) -> None:
    if round := open_round(room, channel):
        _end(room, round, "void", f"is void: {why}.")


def expire(room: Room, channel: int) -> None:
    if round := open_round(room, channel):
        late = ", ".join(room.members[id].address for id in sorted(unpack(round.waiting)))
        _end(room, round, "expired", f"has expired, and is not done: {late} never said ready.")


def tell(room: Room, message: MessageRow, members: set[int]) -> None:
    """Tell those who can hear it without a turn."""
    for id in sorted(members):
        if not room.attendance[id].runner_in(message.channel):
            mail.send(room, message, id, "wrapup")


def _end(room: Room, round: WrapupRow, state: str, text: str) -> None:
    room.store.update(round, state=state)
    room.store.put(room.wrapups, round.channel, None)
    room.schedule_in(None, "wrapup_quiet", round.channel)
    room.changes.wrapups[round.id] = round
    # A proposal that is over must not wake anyone to answer it.
    unheard = set()
    for copy in room.store.all(MailRow, "mail_of", round.message):
        if not copy.announced:
            unheard.add(copy.recipient)
        if copy.open and not copy.announced:
            mail.withdraw(room, copy, "cancelled", "The wrap-up ended before this was read.")
        else:
            mail.mark_read(room, copy)
    proposal = room.store.get(MessageRow, round.message)
    news = messages.notice(room, round.channel, f"Wrap-up {round.version} {text}", under=proposal)
    everyone = members_of(round)
    tell(room, news, everyone if state == "closed" else everyone - unheard)
