"""Erasing a message from every place that holds or echoes its text."""

from __future__ import annotations

from relay.server.core.room import Room
from relay.server.log import attachments, erasure, messages, storage
from relay.server.turns import changes, kept_approvals, steps
from relay.server.work import decisions, dispatch, endings, ledger, rule_proofs
from relay.store.deliveries import WorkRow
from relay.store.rows import DecisionRow, FileRow, MemberRow, MessageRow, message_id


def erase(room: Room, message: MessageRow, by: MemberRow) -> None:
    store = room.store
    if message.author:
        storage.charge(room, room.members[message.author], -messages.text_bytes(message))
    _erase_proof(room, message)
    store.update(message, body="", folded=None, subject=None, files=0, redacted=True)
    for file in store.all(FileRow, "files_of", message.id):
        # An earlier try at this message may have been refused, or cut off.
        for copy in file, *store.all(FileRow, "unsent_copies", file.sha256, file.uploader):
            attachments.drop(room, copy)
    for delivery in ledger.of_message(room, message.id):
        if ledger.may_go_on(delivery):
            endings.cancel(room, delivery, "redacted", "Its message was erased.", by)
        room.note_delivery(delivery)
        if isinstance(delivery, WorkRow):
            store.update(delivery, digest=None)
            rule_proofs.erase_consents(room, delivery)
            for approval in decisions.of_work(room, delivery):
                room.changes.decisions[approval.id] = approval
    erase_echoes(room, message)
    if decision := store.find(DecisionRow, message.id):
        _erase_decision(room, decision, by)
    if message.kind == "notice" and message.reply_to:
        _erase_details(room, message_id(message.channel, message.reply_to))
    erasure.forget(room, message.id, at_once=True)
    dispatch.release_claims_in(room, message.channel)
    # In the log, so that a client that was offline learns of it too.
    text = f"{by.address} erased message {message.seq}."
    messages.notice(room, message.channel, text, redacts=message.seq)


def erase_echoes(room: Room, message: MessageRow) -> None:
    """What turns made of it. Call again if one is found to have had it."""
    for work in changes.repeating(room, message):
        if work.branch:  # a stored reply names it as part of its request
            erasure.forget(room, work.message)
    changes.erase(room, message)
    steps.erase_with(room, message)


def _erase_proof(room: Room, message: MessageRow | None) -> None:
    if message and message.author and (proof := room.store.value("proof", message.id)):
        room.store.write("drop_proof", message.id)
        storage.charge(room, room.members[message.author], -len(proof))
        erasure.forget(room, message.id)


def _erase_decision(room: Room, decision: DecisionRow, by: MemberRow) -> None:
    waiter = room.store.find(WorkRow, decision.delivery)
    if waiter and waiter.open and decision.state == "pending":
        endings.cancel(room, waiter, "redacted", "The question that it waited on was erased.", by)
    decisions.withdraw(room, decision)
    if waiter and decision.keeps and decision.state == "answered":
        # The rule repeats the command. Without it, the owner is asked again.
        kept_approvals.end(room, room.members[decision.agent], decision.keeps)
        rule_proofs.erase_kept(room, waiter, decision.keeps)
        _erase_proof(room, room.store.find(MessageRow, decision.answer))
    storage.charge(room, room.members[decision.agent], -decision.size)
    room.store.update(decision, options="", call=None, summary=None, keeps=None)
    room.changes.decisions[decision.id] = decision


def _erase_details(room: Room, request: int) -> None:
    """A failure's notice quotes its detail, which may be a command's error output."""
    for work in room.store.all(WorkRow, "work_of", request):
        if work.detail:
            room.store.update(work, detail=None)
            rule_proofs.erase_ending(room, work)
            room.note_delivery(work)
            erasure.forget(room, request)
