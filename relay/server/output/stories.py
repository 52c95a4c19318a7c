"""Gathering the facts that `relay.rules.story` puts into sentences."""

from __future__ import annotations

from relay.advice import shell
from relay.protocol.work import Story
from relay.rules import story
from relay.server.lifecycle import keys
from relay.server.output import profiles
from relay.server.output.viewer import Viewer
from relay.server.work import admission, decisions, handoffs, requests, workers
from relay.store.deliveries import DeliveryRow, WorkRow
from relay.store.rows import seq_of


def story_of(viewer: Viewer, row: DeliveryRow) -> Story:
    room, view = viewer.room, viewer.delivery_as(Story, row, story="")
    recipient = room.members[row.recipient]
    reader = viewer.sight.member
    seat = room.directory.seats_in[row.channel].get(reader.id)
    served = viewer.identity(recipient)
    profiles.add_to(served, recipient, room, viewer.sight)
    around = story.Surroundings(
        owner=room.members[recipient.human].address,
        told_to_owner=reader.human == recipient.human,
        front=room.members[recipient.front].name if recipient.front else None,
        runner=served.runner,
        options=served.serve_options,
        place=", in ".join(filter(None, (served.machine, served.folder))),
        channel_paused=room.channels[row.channel].paused,
        told_to_moderator=reader.admin or bool(seat and seat.moderator),
        decision=None,
        open_children=[],
        blocked=[],
        link=None,
        may_retry=False,
        may_close=bool(row.asker and reader.answers_for(room.members[row.asker])),
    )
    if isinstance(row, WorkRow):
        around = _with_work(viewer, row, around)
        totals = room.store.read("chain_totals", row.id).fetchone()
        view.chain_turns, view.chain_seconds, view.chain_tokens, view.chain_cost_usd = totals
    view.story, view.next_step = story.explain(view, around, room.now())
    view.next = shell.command(view.next_step)
    return view


def _with_work(viewer: Viewer, work: WorkRow, around: story.Surroundings) -> story.Surroundings:
    room = viewer.room
    children, asked = handoffs.unreported(room, work)
    if work.state == "running":  # it goes on after a question, but stands still for an approval
        asked = [one for one in decisions.of_work(room, work) if one.kind == "tool"]
    blocked = admission.Trust(room, work).below("ask") if work.reason == "blocked" else []
    # Through a live session, someone from another channel may be behind it.
    knows_all = viewer.sight.is_confidant(room.members[work.recipient], None)
    seats = room.directory.seats_in[work.channel]
    front = workers.front_of(room, room.members[work.recipient])
    return around._replace(
        link=keys.missing_link(room, front) if work.reason == "unproved" else None,
        decision=next((seq_of(one.id) for one in asked if one.state == "pending"), None),
        open_children=[viewer.delivery(child) for child in children if child.open],
        blocked=[member.address for member in blocked if knows_all or member.id in seats],
        may_retry=requests.is_controlled_by(room, work, viewer.sight.member)
        and requests.can_start_over(room, work),
    )
