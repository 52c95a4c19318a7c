"""Turning a message's recipients into deliveries."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence

from relay import limits
from relay.errors import Refusal
from relay.protocol.frames import encode
from relay.server.core.room import Room
from relay.server.log import posting
from relay.server.work import admission, ledger, wrapups
from relay.store.rows import (
    BY_AGENT,
    BY_HUMAN,
    BY_OWNER,
    DeliveryRow,
    FileRow,
    MemberRow,
    MessageRow,
    pack,
    unpack,
)


def check_recipients(recipients: Sequence[str]) -> None:
    if len(recipients) > limits.RECIPIENTS:
        raise Refusal(
            "too_many_recipients",
            f"A message may address {limits.RECIPIENTS} members, and this one names "
            f"{len(recipients)}. Split it.",
        )


def origin_of(room: Room, sender: MemberRow, job: DeliveryRow | None) -> set[int]:
    """Who stands behind what `sender` says now, besides itself."""
    if job:
        return unpack(job.origin)
    # A live session has no job token, so it may be speaking for any request that it holds.
    return {id for voices in room.held[sender.id].values() for id in voices} - {sender.id}


def callers(room: Room, job: DeliveryRow) -> list[int]:
    """The agents that wait, up the chain, for this one."""
    waiting = []
    while job.parent and ledger.is_awaited(room, job):
        job = room.store.get(DeliveryRow, job.parent)
        waiting.append(job.recipient)
    return waiting


def handoff_limit(job: DeliveryRow) -> Refusal | None:
    if job.depth >= limits.HANDOFF_DEPTH:
        what, cause = "depth", f"go more than {limits.HANDOFF_DEPTH} deep"
    elif job.rounds >= limits.HANDOFF_ROUNDS:
        what, cause = "rounds", f"take more than {limits.HANDOFF_ROUNDS} rounds"
    else:
        return None
    return Refusal(f"handoff_{what}", f"Hand-offs may not {cause}.")


def check_handoff_limit(job: DeliveryRow) -> None:
    if limit := handoff_limit(job):
        raise Refusal(limit.code, f"{limit.message} Answer with what there is.")


def address(
    room: Room,
    message: MessageRow,
    recipients: Sequence[MemberRow],
    *,
    parent: DeliveryRow | None = None,
    fyi: bool = False,
    contract: bool = False,
    due: float | None = None,
) -> None:
    for recipient in recipients:
        delivery: DeliveryRow | None
        if recipient.is_agent and not fyi:
            delivery = _order(room, message, recipient, parent, contract, due)
        else:
            kind = "fyi" if fyi else "mention"
            delivery = posting.mail(room, message, recipient.id, kind, contract=contract, due=due)
        if delivery and due:
            room.review_at(due, "due", delivery.id)


def _order(
    room: Room,
    message: MessageRow,
    agent: MemberRow,
    parent: DeliveryRow | None,
    contract: bool,
    due: float | None,
) -> DeliveryRow:
    store = room.store
    assert message.author
    asker = room.members[message.author]
    files = store.all(FileRow, "files_of", message.id) if message.files else ()
    sameness = (
        *(message.channel, message.thread, asker.id, parent and parent.id, contract, due),
        *(message.subject, message.body, [file.sha256 for file in files]),
    )
    digest = hashlib.blake2b(encode(sameness), digest_size=16).digest()
    twin = store.first(DeliveryRow, "queued_twin", agent.id, digest)
    delivery = store.insert(
        DeliveryRow.of(
            message,
            agent.id,
            kind="work",
            since=room.now(),
            lane=BY_AGENT if asker.is_agent else BY_OWNER if asker.id == agent.owner else BY_HUMAN,
            digest=digest,
            origin=pack(unpack(message.origin) | {asker.id}),
            parent=parent.id if parent else None,
            depth=parent.depth + 1 if parent else 0,
            told=0 if twin else None,
            contract=contract,
            due=due,
        )
    )
    ledger.count_queued(room, delivery, +1)
    ledger.changed(room, delivery)
    if twin:
        ledger.cancel(room, delivery, "duplicate", f"It repeats request {twin.seq}, still queued.")
    else:
        enqueue(room, delivery)
    return delivery


def enqueue(room: Room, delivery: DeliveryRow) -> None:
    """Let newly queued work compete for its agent, or ask the owner at once."""
    agent = room.members[delivery.recipient]
    if admission.admit(room, delivery, sandboxed=agent.sandboxed is not False):
        room.stir(agent.id)
        room.touch(("asked", agent.id))
    if delivery.open:
        wrapups.void(room, delivery.channel, f"request {delivery.seq} is new work")
