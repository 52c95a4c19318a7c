"""The job that a runner is pushed: a request, with all that its turn may see."""

from __future__ import annotations

import heapq
import itertools

from relay import limits
from relay.protocol.events import Colleague, Job
from relay.rules import charter, trust
from relay.server.core.room import Room
from relay.server.output.sight import Sight
from relay.server.output.views import Views, page_of
from relay.server.work import requests
from relay.store.rows import (
    CharterRow,
    DecisionRow,
    DeliveryRow,
    MessageRow,
    log_range,
    message_id,
    seq_of,
    unpack,
)

_THREAD = 100, limits.PAGE
_RECENT = 10, 16 * limits.KIB
_RECENT_LOOKED_AT = 40
_ROSTER = 50


def job_for(room: Room, delivery: DeliveryRow) -> Job:
    store, views, sight = room.store, Views(room), Sight(room, delivery)
    agent, seats = room.members[delivery.recipient], room.directory.seats_in[delivery.channel]
    request = store.get(MessageRow, delivery.message)
    written = store.find(CharterRow, delivery.channel)
    worker = room.directory.worker_of(agent)
    level = delivery.level or "read-only"
    own = all(room.members[id].human == agent.human for id in unpack(delivery.origin))
    thread = _thread(room, sight, delivery, request)
    erased = dict(store.read("erased", *log_range(delivery.channel)))

    def was_in_sight(seq: int) -> bool:
        return sight.trusts(store.get(MessageRow, message_id(delivery.channel, seq)))

    job = Job(
        delivery=delivery.id,
        fence=delivery.fence,
        agent=agent.address,
        owner=room.members[agent.human].address,
        request=views.message(request, ()),
        level=level,
        own=own and trust.reaches(level, "workspace-write"),
        turn=delivery.turn,
        continued=delivery.continued,
        restored=delivery.restored,
        retried=delivery.attempts > 0 and not (delivery.in_attempt or delivery.retries),
        contract=views.contract(_contracted(room, delivery)),
        first_seq=sight.first_seq,
        erased=list(erased.values()),
        last_erasure=next((seq_of(id) for id, seq in erased.items() if was_in_sight(seq)), 0),
        mixed=not all(map(sight.trusts, thread)),
        mail=[views.message(row, ()) for row in _mail(room, sight, delivery)],
        thread=[views.message(row, ()) for row in thread],
        recent=[views.message(row, ()) for row in _recent(room, sight, request)],
        charter=charter.without_markers(written.body) if written else "",
        roster=_roster(room, views, sight, delivery),
        callers=[room.members[id].address for id in requests.callers(room, delivery)],
        worker=worker.address if worker and worker.id in seats else None,
    )
    if delivery.turn > 1 or delivery.continued:
        children = store.all(DeliveryRow, "children", delivery.id)
        decisions = store.all(DecisionRow, "decisions_of", delivery.id)
        job.answers = [views.answer(row) for row in children if row.told == delivery.turn]
        job.decisions = [views.decision(d, agent) for d in decisions if d.told == delivery.turn]
    return job


def _mail(room: Room, sight: Sight, delivery: DeliveryRow) -> list[MessageRow]:
    unread = room.store.all(DeliveryRow, "unread_fyi", delivery.recipient, delivery.channel)
    rows = (room.store.get(MessageRow, one.message) for one in unread)
    return page_of(filter(sight.shows, rows), *_RECENT)[0][::-1]


def _contracted(room: Room, delivery: DeliveryRow) -> DeliveryRow:
    """A worker's answer is its front's, so the front's terms are its own."""
    if delivery.parent and room.directory.is_from_front(delivery):
        return delivery if delivery.contract else room.store.get(DeliveryRow, delivery.parent)
    return delivery


def _roster(room: Room, views: Views, sight: Sight, delivery: DeliveryRow) -> list[Colleague]:
    """The agent itself, then those who have a role: a crowd must not push them off the end."""
    roles = [(row, sight.role(seat)) for row, seat in room.directory.seated(delivery.channel)]
    first = heapq.nsmallest(
        _ROSTER, roles, key=lambda pair: (pair[0].id != delivery.recipient, not pair[1])
    )
    return [Colleague(row.address, row.kind, views.account(row), role) for row, role in first]


def _thread(
    room: Room, sight: Sight, delivery: DeliveryRow, request: MessageRow
) -> list[MessageRow]:
    """Contestants in a bakeoff see neither each other's answers nor what those set off."""
    if not request.thread and request.seq == room.directory.last_seq[request.channel]:
        return []  # it has only just begun
    siblings = room.store.all(DeliveryRow, "deliveries_of", request.id)
    rivals = {row.recipient for row in siblings if row.is_work} - {delivery.recipient}

    def shown(row: MessageRow) -> bool:
        by_rival = row.id > request.id and rivals & {row.author, *unpack(row.origin)}
        return not (row is request or row.redacted or by_rival)

    log = log_range(request.channel, sight.first_seq)
    rows = room.store.scan(MessageRow, "thread_backward", *log, request.root)
    return page_of(filter(shown, rows), *_THREAD)[0][::-1]


def _recent(room: Room, sight: Sight, request: MessageRow) -> list[MessageRow]:
    log, thread = log_range(request.channel, sight.first_seq, request.seq - 1), request.root
    rows = itertools.islice(
        room.store.scan(MessageRow, "messages_backward", *log), _RECENT_LOOKED_AT
    )
    shown = (r for r in rows if r.author and not r.redacted and r.root != thread and sight.shows(r))
    return page_of(shown, *_RECENT)[0][::-1]
