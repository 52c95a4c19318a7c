"""Questions that only an agent's owner can answer."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from relay.errors import Refusal, next_step
from relay.server.core.room import Room
from relay.server.log import mail, messages, storage
from relay.server.work import live
from relay.store.deliveries import DeliveryRow, MailRow, WorkRow
from relay.store.rows import DecisionRow, MemberRow, MessageRow


def ask(
    room: Room,
    agent: MemberRow,
    channel: int,
    kind: Literal["question", "request", "tool"],
    question: str,
    options: Sequence[str],
    work: WorkRow | None,
    *,
    call: str | None = None,
    summary: str | None = None,
    keeps: str | None = None,
    level: str | None = None,
) -> DecisionRow:
    """`call` is a tool's exact call, and `level` what approving a request grants."""
    message = messages.post(
        room,
        channel,
        agent,
        question,
        kind="decision",
        under=room.store.get(MessageRow, work.message) if work else None,
        origin=work.contributors if work else live.origin(room, agent),
        counted=kind == "question",
    )
    decision = DecisionRow(
        id=message.id,
        channel=channel,
        agent=agent.id,
        kind=kind,
        options="\n".join(options),
        delivery=work.id if work else None,
        call=call,
        summary=summary,
        keeps=keeps,
        level=level,
        reported_in=0 if kind == "request" else None,
    )
    storage.charge(room, agent, decision.size)
    room.changes.decisions[decision.id] = room.store.insert(decision)
    mail.send(room, message, agent.human, "decision")
    return decision


def of_work(room: Room, work: WorkRow) -> list[DecisionRow]:
    return room.store.all(DecisionRow, "decisions_of", work.id)


def pending_in(room: Room, channel: int) -> list[DecisionRow]:
    return room.store.all(DecisionRow, "pending_decisions", channel)


def answer(room: Room, decision: DecisionRow, message: MessageRow) -> None:
    assert decision.state == "pending"
    room.store.update(decision, state="answered", answer=message.id)
    _settled(room, decision)


def withdraw(room: Room, decision: DecisionRow, *, tell: bool = False) -> None:
    """With `tell`, the turn that asked is resumed with the news."""
    if decision.state == "pending":
        reported_in = None if tell and decision.reported_in is None else 0
        room.store.update(decision, state="withdrawn", reported_in=reported_in)
        _settled(room, decision)


def _settled(room: Room, decision: DecisionRow) -> None:
    room.changes.decisions[decision.id] = decision
    room.notify(("decision", decision.id))
    for owners in room.store.all(MailRow, "mail_of", decision.id):
        mail.mark_read(room, owners)


def needs_an_answer(owners_mail: DeliveryRow) -> Refusal:
    return Refusal(
        "is_a_decision",
        f"Message {owners_mail.seq} is a decision, which only its owner's answer settles.",
        next_step("decide", seq=owners_mail.seq),
    )
