"""Turning a message's recipients into deliveries."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence

from relay import limits
from relay.errors import Refusal
from relay.protocol.frames import encode
from relay.server.core.room import Room
from relay.server.log import mail, storage
from relay.server.work import admission, endings, handoffs, live, steers, transitions, wrapups
from relay.store.deliveries import BY_AGENT, BY_HUMAN, BY_OWNER, DeliveryRow, MailKind, WorkRow
from relay.store.rows import FileRow, MemberRow, MessageRow, pack, unpack


def check_recipients(recipients: Sequence[str]) -> None:
    if len(recipients) > limits.RECIPIENTS:
        raise Refusal(
            "too_many_recipients",
            f"A message may address {limits.RECIPIENTS} members, and this one names "
            f"{len(recipients)}. Split it.",
        )


def origin_of(room: Room, sender: MemberRow, job: WorkRow | None) -> set[int]:
    """Who stands behind what `sender` says now, besides itself."""
    return unpack(job.origin) if job else live.origin(room, sender)


def address(
    room: Room,
    message: MessageRow,
    recipients: Sequence[MemberRow],
    *,
    parent: WorkRow | None = None,
    fyi: bool = False,
    contract: bool = False,
    due: float | None = None,
    new_session: bool = False,
    steer: steers.Aim | None = None,
) -> None:
    assert message.author
    asker = room.members[message.author]
    for recipient in recipients:
        delivery: DeliveryRow | None
        if recipient.is_agent and not fyi:
            delivery = _order(room, message, asker, recipient, parent, contract, due, steer)
            room.store.update(delivery, new_session=new_session)
        else:
            kind: MailKind = "fyi" if fyi else "mention"
            delivery = mail.send(room, message, recipient.id, kind, contract=contract, due=due)
        if delivery and due:
            room.schedule_at(due, "due", delivery.id)
    if recipients:
        storage.charge(room, asker, len(recipients) * storage.ROW_BYTES)


def _order(
    room: Room,
    message: MessageRow,
    asker: MemberRow,
    agent: MemberRow,
    parent: WorkRow | None,
    contract: bool,
    due: float | None,
    steer: steers.Aim | None,
) -> WorkRow:
    files = room.store.all(FileRow, "files_of", message.id) if message.files else ()
    sameness = (
        *(message.channel, message.thread, asker.id, parent and parent.id, contract, due),
        *(message.subject, message.body, [file.sha256 for file in files]),
    )
    digest = hashlib.blake2b(encode(sameness), digest_size=16).digest()
    # To say again, and at once, what still waits in the queue is no mistake.
    twin = None if steer else room.store.first(WorkRow, "queued_twin", agent.id, digest)
    work = WorkRow(
        id=room.next_delivery_id(),
        message=message.id,
        channel=message.channel,
        thread=message.root,
        recipient=agent.id,
        asker=asker.id,
        since=room.now(),
        contract=contract,
        due=due,
        lane=BY_AGENT if asker.is_agent else BY_OWNER if asker.id == agent.owner else BY_HUMAN,
        digest=digest,
        origin=pack(message.contributors),
        parent=parent.id if parent else None,
        depth=parent.depth + 1 if parent else 0,
        reported_in=0 if twin else None,
    )
    transitions.create(room, work)
    if steer:
        steers.attach(room, work, steer)
    if twin:
        endings.cancel(room, work, "duplicate", f"It repeats request {twin.seq}, still queued.")
    else:
        _enqueue(room, work)
    return work


def is_controlled_by(room: Room, delivery: DeliveryRow, member: MemberRow) -> bool:
    """Whether it is theirs to cancel or retry: they asked for it, or own its agent."""
    asker = room.members[delivery.asker] if delivery.asker else None
    owner = room.members[delivery.recipient].owner
    return member.id == owner or bool(asker and member.answers_for(asker))


def can_start_over(room: Room, work: WorkRow) -> bool:
    seats = room.directory.seats_in[work.channel]
    if work.recipient not in seats or work.asker not in seats:
        return False
    erased = room.store.get(MessageRow, work.message).redacted
    return not (erased or room.channels[work.channel].archived)


def retry(room: Room, work: WorkRow, by: MemberRow) -> None:
    if by.id != room.members[work.recipient].owner:
        admission.Trust(room, work).forget_once()
    endings.stop_turn(room, work)
    handoffs.forget_attempt(room, work)
    transitions.start_over(room, work)
    _enqueue(room, work)


def _enqueue(room: Room, work: WorkRow) -> None:
    """Let newly queued work compete for its agent, or ask the owner at once."""
    agent = room.members[work.recipient]
    if admission.admit(room, work, sandboxed=agent.sandboxed is not False):
        room.refresh(agent.id)
        room.notify(("asked", agent.id))
    if work.open:
        wrapups.void(room, work.channel, f"request {work.seq} is new work")
