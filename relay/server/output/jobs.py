"""The job that a runner is pushed: a request, with all that its turn may see."""

from __future__ import annotations

import heapq
import itertools

from relay import limits
from relay.protocol.events import Colleague, Job
from relay.protocol.model import Message
from relay.rules import charter, trust
from relay.server.core.room import Room
from relay.server.output import evidence
from relay.server.output.changes import for_job
from relay.server.output.paging import page_of
from relay.server.output.sight import TurnSight
from relay.server.output.viewer import Viewer
from relay.server.turns import changes, kept_approvals
from relay.server.work import handoffs, rule_proofs, steers, workers
from relay.store.deliveries import WorkRow
from relay.store.rows import MessageRow, log_range, message_id, seq_of, unpack

_THREAD = 100, limits.PAGE
_RECENT = 10, 16 * limits.KIB
_RECENT_LOOKED_AT = 40
_ROSTER = 50


def job_for(room: Room, work: WorkRow) -> Job:
    store, sight = room.store, TurnSight(room, work, whole_thread=True)
    viewer = Viewer(room, sight)
    agent, seats = room.members[work.recipient], room.directory.seats_in[work.channel]
    request = store.get(MessageRow, work.message)
    worker = workers.worker_of(room, agent)
    level = work.level or "read-only"
    own = all(room.members[id].human == agent.human for id in unpack(work.origin))
    thread, mixed_earlier = _thread(room, sight, work, request)
    erased = dict(store.read("erased", *log_range(work.channel)))

    def was_in_sight(seq: int) -> bool:
        row = store.get(MessageRow, message_id(work.channel, seq))
        return sight.trusts(row.author, row.origin)

    def background(row: MessageRow) -> Message:
        """Its runner checks only what goes by the owner's name."""
        return viewer.message(row, (), proved=row.author == agent.owner)

    job = Job(
        delivery=work.id,
        fence=work.fence,
        agent=agent.address,
        owner=room.members[agent.human].address,
        request=viewer.message(request, ()),
        level=level,
        own=own and trust.reaches(level, "workspace-write"),
        turn=work.turn,
        continued=work.continued,
        restored=work.restored,
        retried=work.attempts > 0 and not (work.in_attempt or work.retries),
        new_session=work.new_session,
        was_steer=bool(work.steers),
        contract=viewer.contract(workers.terms_of(room, work)),
        first_seq=sight.first_seq(work.channel),
        erased=list(erased.values()),
        last_erasure=next((seq_of(id) for id, seq in erased.items() if was_in_sight(seq)), 0),
        mixed=not all(sight.trusts(row.author, row.origin) for row in thread) or mixed_earlier,
        mail=list(map(background, _mail(room, sight, work))),
        thread=list(map(background, thread)),
        recent=list(map(background, _recent(room, sight, request))),
        charter=charter.without_markers(viewer.charter_text(work.channel) or ""),
        roster=_roster(viewer, work),
        callers=[room.members[id].address for id in handoffs.callers(room, work)],
        worker=worker.address if worker and worker.id in seats else None,
    )
    if thread:
        job.changes = for_job(viewer, work, {row.id for row in thread})
    job.for_another = changes.askers(room, work)[-1:] not in ([], [agent.human])
    if job.own and not job.mixed:
        job.kept = kept_approvals.for_work(room, work)
    job.answers, job.decisions = viewer.results(work)
    job.origin = evidence.contributors(room, agent, unpack(work.origin))
    job.consents = rule_proofs.consents(room, work)
    return job


def _mail(room: Room, sight: TurnSight, work: WorkRow) -> list[MessageRow]:
    unread = room.store.read("unread_fyi", work.recipient, work.channel)
    rows = (room.store.get(MessageRow, one[0]) for one in unread if sight.sees_envelope(*one))
    return page_of(rows, *_RECENT)[0][::-1]


def _roster(viewer: Viewer, work: WorkRow) -> list[Colleague]:
    """The agent itself, then those who have a role: a crowd must not push them off the end."""
    first = heapq.nsmallest(
        _ROSTER,
        viewer.room.directory.seated(work.channel),
        key=lambda pair: (pair[0].id != work.recipient, not viewer.role(pair[1])),
    )
    return [viewer.colleague(*pair) for pair in first]


def _thread(
    room: Room, sight: TurnSight, work: WorkRow, request: MessageRow
) -> tuple[list[MessageRow], bool]:
    """Its latest messages, and whether a less trusted member wrote any of the rest.

    Contestants in a bakeoff see neither each other's answers nor what those set off.
    """
    if not request.thread and request.seq == room.directory.last_seq[request.channel]:
        return [], False  # it has only just begun
    asked = workers.done_for(room, work)
    siblings = room.store.all(WorkRow, "work_of", asked.message)
    rivals = {row.recipient for row in siblings} - {asked.recipient}
    to_come = {steer.message for steer in steers.waiting_for(room, work)}

    def shown(row: MessageRow) -> bool:
        by_rival = row.id > asked.message and rivals & row.contributors
        return not (row is request or row.redacted or by_rival or row.id in to_come)

    log = log_range(request.channel, sight.first_seq(request.channel))
    rows = room.store.scan(MessageRow, "thread_backward", *log, request.root)
    page, more = page_of(filter(shown, rows), *_THREAD)
    rest = room.store.scan(MessageRow, "thread_backward", *log, request.root) if more else ()
    earlier = (row for row in rest if row.id < page[-1].id and not row.redacted)
    return page[::-1], not all(sight.trusts(row.author, row.origin) for row in earlier)


def _recent(room: Room, sight: TurnSight, request: MessageRow) -> list[MessageRow]:
    log = log_range(request.channel, sight.first_seq(request.channel), request.seq - 1)
    rows = room.store.scan(MessageRow, "messages_backward", *log)
    shown = (
        row
        for row in itertools.islice(rows, _RECENT_LOOKED_AT)
        if row.author and not row.redacted and row.root != request.root and sight.sees(row.id)
    )
    return page_of(shown, *_RECENT)[0][::-1]
