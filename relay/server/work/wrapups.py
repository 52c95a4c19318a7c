"""A round of agreeing that it is over."""

from __future__ import annotations

from relay.server.core.room import Room
from relay.server.log import posting
from relay.server.work import ledger
from relay.store.rows import DecisionRow, DeliveryRow, MessageRow, WrapupRow, pack, unpack


def open_round(room: Room, channel: int) -> WrapupRow | None:
    return room.store.find(WrapupRow, room.wrapups.get(channel))


def loose_ends(room: Room, channel: int, ignoring: DeliveryRow | None = None) -> dict[int, str]:
    """For each member that owes or awaits something in the channel, one such thing."""
    store = room.store
    ends = {}
    for decision in store.all(DecisionRow, "pending_decisions", channel):
        ends[decision.agent] = "await a decision"
    for query in "open_contracts", "open_work":
        for delivery in store.all(DeliveryRow, query, channel):
            if delivery is ignoring:
                continue
            if delivery.asker:
                owes = "await an answer to" if delivery.open else "owe a verdict on"
                ends[delivery.asker] = f"{owes} request {delivery.seq}"
            if delivery.open:
                ends[delivery.recipient] = f"owe an answer to request {delivery.seq}"
    return ends


def review(room: Room, channel: int) -> None:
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
        _end(room, round, "closed", "is closed: everyone is ready. The work is over.")


def void(room: Room, channel: int, why: str) -> None:
    if round := open_round(room, channel):
        _end(room, round, "void", f"is void: {why}.")


def expire(room: Room, channel: int) -> None:
    if round := open_round(room, channel):
        late = ", ".join(room.members[id].address for id in sorted(unpack(round.waiting)))
        _end(room, round, "expired", f"has expired, and is not done: {late} never said ready.")


def notify(room: Room, message: MessageRow, members: set[int]) -> None:
    """Tell those who can hear it without a turn."""
    for id in sorted(members):
        if not room.attendance[id].runner_in(message.channel):
            posting.mail(room, message, id, "wrapup")


def _end(room: Room, round: WrapupRow, state: str, text: str) -> None:
    room.store.update(round, state=state)
    room.store.put(room.wrapups, round.channel, None)
    room.review_in(None, "wrapup_quiet", round.channel)
    room.changes.wrapups[round.id] = round
    # A proposal that is over must not wake anyone to answer it.
    unheard = set()
    for mail in room.store.all(DeliveryRow, "deliveries_of", round.message):
        if not mail.announced:
            unheard.add(mail.recipient)
        ledger.mark_read(room, mail)
    proposal = room.store.get(MessageRow, round.message)
    news = posting.notice(room, round.channel, f"Wrap-up {round.version} {text}", under=proposal)
    everyone = unpack(round.ready) | unpack(round.waiting) | {round.proposer}
    notify(room, news, everyone if state == "closed" else everyone - unheard)
