"""Erasing a message from every place that holds or echoes its text."""

from __future__ import annotations

import sqlite3

from relay.protocol.frames import encode
from relay.server.core.room import Room
from relay.server.log import attachments, posting
from relay.server.work import ledger
from relay.store.rows import DecisionRow, DeliveryRow, FileRow, MemberRow, MessageRow, message_id


def erase(room: Room, message: MessageRow, by: MemberRow) -> None:
    store = room.store
    store.update(message, body="", folded=None, subject=None, files=0, redacted=True)
    for file in store.all(FileRow, "files_of", message.id):
        attachments.drop(room, file)
    for delivery in store.all(DeliveryRow, "deliveries_of", message.id):
        if ledger.may_go_on(delivery):
            ledger.cancel(room, delivery, "redacted", "Its message was erased.", by)
        store.update(delivery, digest=None)
        ledger.changed(room, delivery)
        for approval in store.all(DecisionRow, "decisions_of", delivery.id):
            room.changes.decisions[approval.id] = approval
    if decision := store.find(DecisionRow, message.id):
        _erase_decision(room, decision, by)
    if message.kind == "notice" and message.reply_to:
        # A failure's notice quotes its detail, which may be a command's error output.
        request = message_id(message.channel, message.reply_to)
        for failed in store.all(DeliveryRow, "deliveries_of", request):
            store.update(failed, detail=None)
            ledger.changed(room, failed)
    _erase_stored_replies(room, message)
    ledger.release_claims_in(room, message.channel)
    # In the log, so that a client that was offline learns of it too.
    text = f"{by.address} erased message {message.seq}."
    posting.notice(room, message.channel, text, redacts=message.seq)
    room.batch.after_commit(lambda: scrub(room))


def _erase_decision(room: Room, decision: DecisionRow, by: MemberRow) -> None:
    waiter = room.store.find(DeliveryRow, decision.delivery)
    if waiter and waiter.open and decision.state == "pending":
        ledger.cancel(room, waiter, "redacted", "The question that it waited on was erased.", by)
    ledger.withdraw_decision(room, decision)
    room.store.update(decision, options="", call=None)
    room.changes.decisions[decision.id] = decision


def _erase_stored_replies(room: Room, message: MessageRow) -> None:
    # No reply is stamped earlier than a message that the same process posted before it.
    since = message.ts if message.seq > room.seq_at_start.get(message.channel, 0) else 0
    channel = b'"channel":%b' % encode(room.channels[message.channel].name)
    # A decision quotes the request that it is about, and any answer: its own or a hand-off's.
    quoting = b'"yours":' if message.kind == "answer" else b'"about":%d,' % message.seq
    room.store.write("forget_receipts_about", since, channel, b'"seq":%d,' % message.seq, quoting)


def scrub(room: Room) -> None:
    """Empty the write-ahead log, which still holds what a redaction erased. Not in a step."""
    db = room.store.db
    try:
        db.execute("PRAGMA busy_timeout = 0")
        (busy, _, _) = db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
    except sqlite3.OperationalError:
        busy = True
    finally:
        db.execute("PRAGMA busy_timeout = 5000")
    if busy:
        room.timers.set(("scrub", 0), room.host.tick() + 1)
