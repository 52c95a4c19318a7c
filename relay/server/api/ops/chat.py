from __future__ import annotations

import heapq
import itertools
import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import closing

from relay import limits, mentions
from relay.errors import Refusal, next_step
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
from relay.server.api import portions
from relay.server.api.call import Call
from relay.server.api.operations import Operation
from relay.server.core.connection import Again, Background
from relay.server.lifecycle import redaction
from relay.server.log import loop_guard, mail, messages, storage
from relay.server.output.paging import page_of
from relay.server.work import (
    endings,
    handoffs,
    requests,
    steers,
)
from relay.store.database import QUERIES
from relay.store.deliveries import WorkRow
from relay.store.rows import (
    LAST_SEQ,
    MemberRow,
    MessageRow,
    SeatRow,
    log_range,
    unpack,
)
from relay.text import fold

_VIEWED_AT_ONCE = 25


@Operation(May.MEMBER, in_jobs=True, keeps_key=True)
def send(call: Call, op: Send) -> Message | Again:
    room, me = call.room, call.me
    if call.key and (sent := call.store.first(MessageRow, "message_by_key", me.id, call.key)):
        if sent.channel != call.channel.id or not (sent.redacted or sent.body == op.body):
            raise Refusal("key_reused", "That key was used for another message. Use a new one.")
        return call.viewer.message(sent, proved=False)
    messages.check_body(op.body, may_be_empty=bool(op.files))
    loop_guard.check(call.channel, me)
    storage.check(room, me, "ordinary", len(op.body))
    if not (op.to or op.literal) and (again := portions.scan(call, call.channel.id, op.body)):
        return again
    if op.files:
        call.check_may_attach()
    under = call.store.get(MessageRow, call.job.message) if call.job else None
    if op.reply_to is not None:
        under = call.message(op.reply_to)
    recipients = _recipients(call, op, under)
    contract = op.contract or op.due is not None
    if contract and (op.fyi or not recipients):
        raise Refusal(
            "usage", "A contract needs someone to owe it: name them, and do not mark it fyi."
        )
    steer = _aim(call, op, under, recipients) if op.steer else None
    message = messages.post(
        room,
        call.channel.id,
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
        room,
        message,
        recipients,
        parent=call.job,
        fyi=op.fyi,
        contract=contract,
        due=op.due,
        new_session=op.new_session,
        steer=steer,
    )
    return call.receipt(message)


def _check_own_agents(call: Call, unknown: Iterable[str]) -> None:
    """A name that the channel lacks is often the sender's own agent, which they can bring in."""
    for typed in () if call.me.is_agent or call.channel.pair else unknown:
        for agent in call.room.directory.agents_of(call.me):
            if not agent.front and fold(typed) in (fold(agent.name), agent.key):
                cause = f"Your agent {agent.name} is not in #{call.channel.name}."
                step = next_step("add_to_channel", name=agent.name, channel=call.channel.name)
                raise Refusal("mention_not_found", cause, step)


def _recipients(call: Call, op: Send, under: MessageRow | None) -> list[MemberRow]:
    room, me = call.room, call.me
    named = op.to
    if not (op.to or op.literal) and mentions.may_be_in(op.body):
        found_in_body = list(room.mentions_in(call.channel.id, op.body))
        _check_own_agents(call, (one.typed for one in found_in_body if not one.addresses))
        named = mentions.addresses_of(found_in_body, room.directory.roster(call.channel.id))
    if not (named or under or call.channel.pair):
        return []
    requests.check_recipients(named)
    found = list({member.id: member for member in map(call.seated, named)}.values())
    if call.job and not op.fyi and any(member.is_agent for member in found):
        _check_handoff(call, call.job, found)
    if not found and not call.job:
        seats = call.seats
        author = room.members[under.author] if under and under.author else None
        if (
            under
            and author
            and mentions.reply_wakes_author(under.kind, author.is_agent, me.is_agent)
        ):
            found = [author] if author.id in seats else []
        elif me.id in (pair := unpack(call.channel.pair or "")):
            found = [room.members[id] for id in pair]
            if gone := next((member for member in found if member.id not in seats), None):
                raise Refusal(
                    "peer_gone",
                    f"{gone.address} has left this conversation, so nobody would read that.",
                    next_step("open_dm", name=gone.address),
                )
    return [member for member in found if member is not me]


def _aim(call: Call, op: Send, under: MessageRow | None, to: list[MemberRow]) -> steers.Aim:
    if not (under and op.reply_to and len(to) == 1):
        raise Refusal("usage", "A steer replies to a request, and goes to one of its agents.")
    if op.fyi or op.contract or op.due is not None or op.new_session:
        raise Refusal("usage", "A steer cannot be an fyi or a contract, or start a new session.")
    target = steers.target_of(call.room, under, to[0], call.me, call.job)
    return steers.Aim(target, op.steer == "now")


def _check_handoff(call: Call, job: WorkRow, recipients: list[MemberRow]) -> None:
    waiting = {call.me.id, *handoffs.callers(call.room, job)}
    if stuck := next((member for member in recipients if member.id in waiting), None):
        raise Refusal(
            "handoff_cycle",
            f"{stuck.address} is waiting for this very turn. Put the question in your answer.",
        )
    handoffs.check_limit(job)


def _count_as_answer(call: Call, under: MessageRow, message: MessageRow) -> None:
    """A human answers a mention just by replying to it."""
    mine = mail.find(call.room, under.id, call.me.id)
    if not (mine and mine.kind == "mention" and mine.state in ("queued", "acknowledged")):
        mail.mark_read(call.room, mine)
        return
    mail.answer(call.room, mine, message)
    # The reply is itself a request to an agent who asked, so only a human needs mail.
    if mine.asker and not call.room.members[mine.asker].is_agent:
        endings.tell_asker(call.room, mine, message, "answer")


@Operation(May.MEMBER, in_jobs=True)
def history(call: Call, op: History) -> Page | Background:
    forward = op.since is not None
    bounds, start = _bounds(call, op.since, op.before), (op.since if forward else op.before) or 0
    direction = "forward" if forward else "backward"
    if op.thread is not None:
        root = call.thread(op.thread)
        rows = call.store.scan(MessageRow, f"thread_{direction}", *bounds, root)
    elif call.job:  # it may see few of the rows that it passes
        return _scan(call, f"envelopes_{direction}", bounds, op.limit, start, forward=forward)
    else:
        rows = call.store.scan(MessageRow, f"messages_{direction}", *bounds)
    return _page(call, rows, op.limit, start, forward=forward)


def _page(call: Call, rows: Iterable[MessageRow], limit: int, start: int, *, forward: bool) -> Page:
    """Hidden rows go first, so that neither a page's length nor its cursor tells of them."""
    page, more = page_of((row for row in rows if call.sight.sees(row.id)), limit, limits.PAGE)
    shown: list[Message] = []
    viewer, deliveries = call.viewer, 0
    with call.store.reading():
        while len(shown) < len(page) and deliveries < limits.PAGE_DELIVERIES:
            views = viewer.messages(page[len(shown) : len(shown) + _VIEWED_AT_ONCE])
            shown += views
            deliveries += sum(len(view.deliveries) for view in views)
    more, cursor = more or len(shown) < len(page), shown[-1].seq if shown else start
    return Page(call.channel.name, shown if forward else shown[::-1], more, cursor)


def _scan(
    call: Call, query: str, params: Sequence[object], limit: int, start: int, *, forward: bool
) -> Background:
    """A page from a query that may read a whole log, which a thread does."""
    uri, sight = _read_only(call), call.sight

    def find() -> list[int]:
        with closing(sqlite3.connect(uri, uri=True)) as db:
            seen = (
                row[0]
                for row in db.execute(QUERIES[query], params)
                if sight.sees_envelope(*row[:4])
            )
            return list(itertools.islice(seen, limit + 1))

    def page(ids: list[int]) -> Page:
        rows = (call.store.get(MessageRow, id) for id in ids)
        return _page(call, rows, limit, start, forward=forward)

    return Background(find, page)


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
    terms = patterns[-1], encode(patterns).decode()
    if not call.only_channel:
        return _search_everywhere(call, terms, op.before or 0, op.limit)
    return _scan(
        call, "search", (*_bounds(call, None, op.before), *terms), op.limit, 0, forward=False
    )


def _search_everywhere(call: Call, terms: Sequence[str], skipped: int, limit: int) -> Background:
    sight = call.sight
    logs = [log_range(one.id, sight.first_seq(one.id), LAST_SEQ) for one in call.channels]
    uri = _read_only(call)

    def find() -> list[int]:
        with closing(sqlite3.connect(uri, uri=True)) as db:
            hits = [db.execute(QUERIES["search"], (*log, *terms)) for log in logs]
            newest = heapq.merge(*hits, key=lambda row: row[-1], reverse=True)
            return [row[0] for row in itertools.islice(newest, skipped, skipped + limit + 1)]

    def page(ids: list[int]) -> Page:
        # A seat may have been lost while the thread was reading.
        rows = (call.store.get(MessageRow, id) for id in ids if sight.sees(id))
        found, more = page_of(rows, limit, limits.PAGE)
        return Page("", call.viewer.messages(found[::-1]), more, skipped + len(found))

    return Background(find, page)


def _read_only(call: Call) -> str:
    return f"{call.store.path.absolute().as_uri()}?mode=ro"


@Operation(May.MEMBER, limited=False, passive=True)
def follow(call: Call, op: Follow) -> Page:
    room, channel = call.room, call.channel
    last_seq = room.directory.last_seq[channel.id]
    since = last_seq if op.since is None else op.since
    rows = call.store.scan(MessageRow, "messages_forward", *_bounds(call, since, None))
    page = _page(call, rows, 500, since, forward=True)
    if not page.more:
        page.cursor = last_seq
        call.store.put(call.connection.following, channel.id, True)
        room.subscribe(call.connection, channel.id)
    return page


@Operation(May.MEMBER, passive=True)
def unfollow(call: Call, op: Unfollow) -> None:
    call.store.put(call.connection.following, call.channel.id, None)
    call.room.subscribe(call.connection, call.channel.id)


@Operation(May.MEMBER, passive=True)
def observe(call: Call, op: Observe) -> Overview:
    call.store.assign(call.connection, "observing", True)
    for channel in call.channels:
        call.room.subscribe(call.connection, channel.id)
    viewer = call.viewer
    channels = [viewer.channel(row) for row in call.channels]
    return Overview(channels, viewer.pending_decisions(call.channels))


@Operation(May.MEMBER, channel="moderated", archived=True, priority="essential")
def redact(call: Call, op: Redact) -> None:
    message = call.message(op.seq)
    author = call.room.members[message.author] if message.author else None
    if not call.overrules(author):
        if call.moderates:
            raise permissions.forbidden("its author, in a direct conversation")
        raise permissions.forbidden("its author, the author's owner or a moderator")
    if not message.redacted:
        redaction.erase(call.room, message, call.me)


@Operation(May.MEMBER, in_jobs=True)
def who(call: Call, op: Who) -> list[Member] | Again:
    viewer = call.viewer
    return portions.viewed(
        call, lambda: _matching(call, op), lambda seated: [viewer.member(*one) for one in seated]
    )


def _matching(call: Call, op: Who) -> list[tuple[MemberRow, SeatRow]]:
    seated, viewer = call.room.directory.seated(call.channel.id), call.viewer
    if words := fold(op.words).replace("@", " ").split():
        # "whoever knows the API" should find a role that says only "API".
        scores = {
            member.id: sum(len(word) for word in words if word in text)
            for member, seat in seated
            for text in [fold(f"{member.address} {viewer.role(seat)}")]
        }
        best = max(scores.values(), default=0)
        seated = [pair for pair in seated if best and scores[pair[0].id] == best]
    return seated
