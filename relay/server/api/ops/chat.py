from __future__ import annotations

import itertools
import sqlite3
from contextlib import closing

from msgspec.structs import replace

from relay import limits, mentions
from relay.errors import Refusal
from relay.protocol.chat import (
    Follow,
    History,
    Observe,
    Overview,
    Redact,
    Search,
    Send,
    Unfollow,
    Who,
)
from relay.protocol.frames import encode
from relay.protocol.model import Member, Message, Page
from relay.rules import permissions
from relay.rules.permissions import May
from relay.server.api.call import Call
from relay.server.api.operations import Operation
from relay.server.core.connection import Background
from relay.server.lifecycle import redaction
from relay.server.log import posting
from relay.server.output.views import page_of
from relay.server.work import ledger, requests
from relay.store.database import QUERIES
from relay.store.rows import (
    LAST_SEQ,
    DeliveryRow,
    MemberRow,
    MessageRow,
    log_range,
    seq_of,
    unpack,
)
from relay.text import fold

# A turn may see few of the rows that it pages through, and must not scan a whole log for them.
_ROWS_LOOKED_AT = 5000


@Operation(May.MEMBER, in_jobs=True, keeps_key=True)
def send(call: Call, op: Send) -> Message:
    room, me = call.room, call.me
    if call.key and (sent := call.store.first(MessageRow, "message_by_key", me.id, call.key)):
        if sent.channel != call.channel.id or not (sent.redacted or sent.body == op.body):
            raise Refusal("key_reused", "That key was used for another message. Use a new one.")
        return call.views.message(sent)
    posting.check_body(op.body, may_be_empty=bool(op.files))
    posting.check_guard(call.channel, me)
    if op.files:
        call.check_may_attach()
    under = call.store.get(MessageRow, call.job.message) if call.job else None
    if op.reply_to is not None:
        under = call.message(op.reply_to)
    recipients = _recipients(call, op, under)
    contract = op.contract or op.due is not None
    if contract and (op.fyi or not recipients):
        raise Refusal("usage", "A contract needs someone to owe it: name them, and drop --fyi.")
    message = posting.post(
        room,
        call.channel,
        me,
        op.body,
        under=under,
        subject=op.subject or None,
        files=op.files,
        origin=requests.origin_of(room, me, call.job),
        key=call.key,
    )
    if under and not me.is_agent:
        _count_as_answer(call, under, message)
    requests.address(
        room, message, recipients, parent=call.job, fyi=op.fyi, contract=contract, due=op.due
    )
    return call.receipt(message)


def _recipients(call: Call, op: Send, under: MessageRow | None) -> list[MemberRow]:
    room, me = call.room, call.me
    named = op.to
    if not op.to and not op.literal:
        named = mentions.recipients(op.body, room.directory.roster(call.channel.id))
    requests.check_recipients(named)
    found = list({member.id: member for member in map(call.seated, named)}.values())
    if call.job and not op.fyi and any(member.is_agent for member in found):
        _check_handoff(call, call.job, found)
    if not found and not call.job:
        seats = call.seats
        author = room.members[under.author] if under and under.author else None
        if author and author.is_agent and not me.is_agent and under and under.kind != "decision":
            found = [author] if author.id in seats else []
        elif me.id in (pair := unpack(call.channel.pair or "")):
            found = [room.members[id] for id in pair]
            if gone := next((member for member in found if member.id not in seats), None):
                raise Refusal(
                    "peer_gone",
                    f"{gone.address} has left this conversation, so nobody would read that. "
                    "`party channel dm NAME` opens one anew.",
                )
    return [member for member in found if member is not me]


def _check_handoff(call: Call, job: DeliveryRow, recipients: list[MemberRow]) -> None:
    waiting = {call.me.id, *requests.callers(call.room, job)}
    if stuck := next((member for member in recipients if member.id in waiting), None):
        raise Refusal(
            "handoff_cycle",
            f"{stuck.address} is waiting for this very turn. Put the question in your answer.",
        )
    requests.check_handoff_limit(job)


def _count_as_answer(call: Call, under: MessageRow, message: MessageRow) -> None:
    """A human answers a mention just by replying to it."""
    mine = ledger.delivery_to(call.room, under.id, call.me.id)
    if mine and mine.kind == "mention" and mine.state in ("queued", "acknowledged"):
        # The reply is itself a request to an agent who asked, so only a human needs mail.
        asked_by_agent = under.author and call.room.members[under.author].is_agent
        change = ledger.move if asked_by_agent else ledger.end
        change(call.room, mine, "replied", answer=message.id)
    else:
        ledger.mark_read(call.room, mine)


@Operation(May.MEMBER, in_jobs=True)
def history(call: Call, op: History) -> Page:
    forward = op.since is not None
    bounds = _bounds(call, op.since, op.before)
    direction = "forward" if forward else "backward"
    if op.thread is None:
        rows = call.store.scan(MessageRow, f"messages_{direction}", *bounds)
    else:
        root = call.message(op.thread).root
        rows = call.store.scan(MessageRow, f"thread_{direction}", *bounds, root)
    if call.sight:
        rows = filter(call.sight.shows, itertools.islice(rows, _ROWS_LOOKED_AT))
    page, more = page_of(rows, op.limit, limits.PAGE)
    cursor = page[-1].seq if page else (op.since if forward else op.before) or 0
    ordered = page if forward else page[::-1]
    return Page(call.channel.name, call.views.messages(ordered), more, cursor)


def _bounds(call: Call, since: int | None, before: int | None) -> tuple[int, int]:
    first = max(min((since or 0) + 1, LAST_SEQ), call.first_seq)
    last = LAST_SEQ if before is None else max(before - 1, 0)
    return log_range(call.channel.id, first, last)


@Operation(May.MEMBER, in_jobs=True)
def search(call: Call, op: Search) -> Background:
    """There is no index to keep up or to scrub: a thread reads the log from its newest end."""
    words = sorted(set(fold(op.words).split()), key=len)
    if not words:
        raise Refusal("usage", "There is nothing to search for. Give one or more words.")
    escapes = str.maketrans({"\\": "\\\\", "%": "\\%", "_": "\\_"})
    patterns = [f"%{word.translate(escapes)}%" for word in words]
    params = *_bounds(call, None, op.before), patterns[-1], encode(patterns).decode(), op.limit + 1
    uri = f"{call.store.path.absolute().as_uri()}?mode=ro"

    def find() -> list[int]:
        with closing(sqlite3.connect(uri, uri=True)) as db:
            return [id for (id,) in db.execute(QUERIES["search"], params)]

    def page(ids: list[int]) -> Page:
        rows, more = page_of((call.store.get(MessageRow, id) for id in ids), op.limit, limits.PAGE)
        shown = call.views.messages([row for row in reversed(rows) if call.sees(row)])
        return Page(call.channel.name, shown, more, seq_of(rows[-1].id) if rows else 0)

    return Background(find, page)


@Operation(May.MEMBER, limited=False)
def follow(call: Call, op: Follow) -> Page:
    room, channel = call.room, call.channel
    last_seq = room.directory.last_seq[channel.id]
    since = last_seq if op.since is None else op.since
    if op.epoch and op.epoch != room.epoch:
        since = min(since, channel.restored_seq)
    elif since > last_seq:
        since = channel.restored_seq or last_seq
    page = history(call, History(channel.name, since=since, limit=500))
    if not page.more:
        page.cursor = last_seq
        call.store.put(call.session.following, channel.id, True)
        room.subscribe(call.session, channel.id)
    return page


@Operation(May.MEMBER)
def unfollow(call: Call, op: Unfollow) -> None:
    call.store.put(call.session.following, call.channel.id, None)
    call.room.subscribe(call.session, call.channel.id)


@Operation(May.MEMBER)
def observe(call: Call, op: Observe) -> Overview:
    call.store.assign(call.session, "observing", True)
    for channel in call.channels:
        call.room.subscribe(call.session, channel.id)
    views = call.views
    channels = [views.channel(row, call.me) for row in call.channels]
    return Overview(channels, views.pending_decisions(call.channels, call.me))


@Operation(May.MEMBER, channel="moderated", archived=True)
def redact(call: Call, op: Redact) -> None:
    message = call.message(op.seq)
    author = call.room.members[message.author] if message.author else None
    if not (call.moderates or (author and call.me.answers_for(author))):
        raise permissions.forbidden("its author, the author's owner or a moderator")
    if not message.redacted:
        redaction.erase(call.room, message, call.me)


@Operation(May.MEMBER, in_jobs=True)
def who(call: Call, op: Who) -> list[Member]:
    seated = call.room.directory.seated(call.channel.id)
    if words := fold(op.words).replace("@", " ").split():
        # "whoever knows the API" should find a role that says only "API".
        scores = {
            member.id: sum(len(word) for word in words if word in text)
            for member, seat in seated
            for text in [fold(f"{member.address} {call.role(seat)}")]
        }
        best = max(scores.values(), default=0)
        seated = [pair for pair in seated if best and scores[pair[0].id] == best]
    views = call.views
    return [replace(views.member(member, seat), role=call.role(seat)) for member, seat in seated]
