"""What happens when time runs out."""

from __future__ import annotations

from relay import limits
from relay.server.core.room import Room
from relay.server.log import mail, messages
from relay.server.work import endings, handoffs, ledger, presence, transitions
from relay.store.deliveries import WorkRow
from relay.store.rows import MessageRow
from relay.wording import span


def lapse(room: Room, work_id: int) -> None:
    work = room.store.get(WorkRow, work_id)
    silence = presence.silence(room, room.members[work.recipient])
    live = work.via != "serve"
    match work.state:
        case "claimed":
            transitions.release(room, work)
            # A runner that sits on a claim would only be offered it again.
            if connection := room.attendance[work.recipient].serving:
                room.store.assign(room.attendance[work.recipient], "serving", None)
                room.cut(connection)
        case "running" if live and silence is not None and silence < limits.LIVE_SILENCE:
            room.schedule_in(limits.LIVE_SILENCE - silence, "deadline", work.id)
        case "running":
            transitions.lose_contact(room, work)
        case "uncertain" if live and silence is not None and silence < limits.UNCERTAIN:
            transitions.regain(room, work)
        case "uncertain":
            detail = f"Nothing was heard of it for {span(limits.UNCERTAIN)}; it may be partly done."
            endings.fail(room, work, "runner_lost", detail)
        case "waiting_agents":
            handoffs.check_parked(room, work.id)


def check_due(room: Room, delivery_id: int) -> None:
    contract = ledger.get(room, delivery_id)
    if not contract.open or contract.overdue or not contract.due or not contract.asker:
        return
    if room.now() < contract.due:
        room.schedule_at(contract.due, "due", contract.id)
        return
    room.store.update(contract, overdue=True)
    text = f"Contract {contract.seq} with {room.members[contract.recipient].address} is overdue."
    request = room.store.get(MessageRow, contract.message)
    news = messages.notice(room, contract.channel, text, under=request)
    mail.send(room, news, contract.asker, "fyi")
