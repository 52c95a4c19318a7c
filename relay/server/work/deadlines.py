"""What happens when time runs out, and restarting the clocks after the relay was down."""

from __future__ import annotations

from relay import limits
from relay.server.core.room import Room
from relay.server.log import attachments, posting
from relay.server.work import handoffs, ledger, presence
from relay.store.rows import DeliveryRow, FileRow, MessageRow, message_id
from relay.wording import span

_RECEIPTS_KEPT = 7 * limits.DAY


def restart_clocks(room: Room) -> None:
    """Every lease gets its full time again: nobody could renew one while the relay was down."""
    store = room.store

    def left(of: float, since: float) -> float:
        """A local relay is up for minutes at a time, so a long wait cannot start over with it."""
        return min(max(of - (room.now() - since), room.settings.lease), of)

    for channel in room.channels:
        for delivery in store.all(DeliveryRow, "started_work", channel):
            ledger.set_deadline(room, delivery)
            if delivery.state == "uncertain":
                room.review_in(left(limits.UNCERTAIN, delivery.since), "deadline", delivery.id)
        for contract in store.all(DeliveryRow, "open_contracts", channel):
            if contract.due and not contract.overdue:
                room.review_at(contract.due, "due", contract.id)
    for channel in room.wrapups:
        latest = store.get(MessageRow, message_id(channel, room.directory.last_seq[channel]))
        room.review_in(left(limits.WRAPUP_QUIET, latest.ts), "wrapup_quiet", channel)
    for (member,) in store.read("members_with_pushes"):
        room.review_in(0, "push", member)
    for member in room.directory.webhooks:
        if room.members[member].is_agent:
            # Its runner, if it has one, comes first in the wake order and needs time to return.
            room.review_in(min(room.settings.lease, 10), "agent", member)
    room.review_in(limits.MINUTE, "sweep", 0)
    room.review_in(1, "scrub", 0)  # it may have died just after a redaction


def lapse(room: Room, delivery_id: int) -> None:
    delivery = room.store.get(DeliveryRow, delivery_id)
    silence = presence.silence(room, room.members[delivery.recipient])
    live = delivery.via != "serve"
    match delivery.state:
        case "claimed":
            ledger.move(room, delivery, "queued")
            # A runner that sits on a claim would only be offered it again.
            if session := room.attendance[delivery.recipient].serving:
                room.store.assign(room.attendance[delivery.recipient], "serving", None)
                room.cut(session)
        case "running" if live and silence is not None and silence < limits.LIVE_SILENCE:
            room.review_in(limits.LIVE_SILENCE - silence, "deadline", delivery.id)
        case "running":
            ledger.move(room, delivery, "uncertain")
        case "uncertain" if live and silence is not None and silence < limits.UNCERTAIN:
            ledger.move(room, delivery, "running")
        case "uncertain":
            detail = f"Nothing was heard of it for {span(limits.UNCERTAIN)}; it may be partly done."
            ledger.fail(room, delivery, "runner_lost", detail)
        case "waiting_agents":
            handoffs.review(room, delivery.id)


def check_due(room: Room, delivery_id: int) -> None:
    contract = room.store.get(DeliveryRow, delivery_id)
    if not contract.open or contract.overdue or not contract.due or not contract.asker:
        return
    if room.now() < contract.due:
        room.review_at(contract.due, "due", contract.id)
        return
    room.store.update(contract, overdue=True)
    text = f"Contract {contract.seq} with {room.members[contract.recipient].address} is overdue."
    request = room.store.get(MessageRow, contract.message)
    news = posting.notice(room, contract.channel, text, under=request)
    posting.mail(room, news, contract.asker, "fyi")


def sweep(room: Room, _: int) -> None:
    """Hourly, and in small portions so that nobody waits on it."""
    store, now = room.store, room.now()
    done = store.write("drop_old_receipts", now - _RECEIPTS_KEPT)
    store.write("drop_old_invites", now - limits.EXPIRY)
    for file in store.all(FileRow, "abandoned_files", now - limits.DAY):
        attachments.drop(room, file)
        done += 1
    for channel in room.channels:
        for delivery in store.all(DeliveryRow, "expired_work", channel, now - limits.EXPIRY):
            if delivery.open:
                ledger.stop_turn(room, delivery)
                ledger.fail(room, delivery, "expired", f"It was open for {span(limits.EXPIRY)}.")
                ledger.cancel_children(room, delivery)
                done += 1
    room.review_in(1 if done else limits.HOUR, "sweep", 0)
