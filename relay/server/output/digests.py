"""What became of a member's work while they were away, and what needs them now."""

from __future__ import annotations

import itertools
from collections import defaultdict
from operator import attrgetter

from relay import limits
from relay.protocol.digest import AgentTotals, Digest
from relay.protocol.frames import encode
from relay.protocol.model import Counts, Delivery
from relay.server.output.viewer import Viewer
from relay.server.work import ledger
from relay.store.deliveries import DeliveryRow, MailRow, WorkRow
from relay.store.rows import ChannelRow, message_id
from relay.wording import timestamp

_LISTED = 100


def digest_of(viewer: Viewer, channels: list[ChannelRow], since: float) -> Digest:
    room, store, me = viewer.room, viewer.room.store, viewer.sight.member

    mine = {me.id, *(agent.id for agent in room.directory.agents_of(me))}
    listed = encode(list(mine)).decode()

    def concerns_me(row: WorkRow) -> bool:
        ours = row.asker in mine or row.recipient in mine
        return ours and row.steer_state != "taken" and viewer.sight.sees(row.message)

    def latest(rows: list[WorkRow] | list[DeliveryRow]) -> list[Delivery]:
        return [viewer.delivery(row) for row in sorted(rows, key=attrgetter("since"))[-_LISTED:]]

    ended: list[WorkRow] = []
    going_on: dict[int, str] = {}  # the state of each
    verdicts: list[DeliveryRow] = []
    for channel in channels:
        found = store.scan(WorkRow, "work_ended_since", channel.id, since, limits.LISTED)
        ended += filter(concerns_me, found)
        first = message_id(channel.id, viewer.sight.first_seq(channel.id))
        going_on.update(store.read("open_states", channel.id, first, listed, limits.LISTED))
        contracts = ledger.open_contracts(room, channel.id)
        verdicts += (row for row in contracts if row.asker == me.id and not row.open)
    answered = [row for row in ended if row.state == "replied"]
    failed = [row for row in ended if row.state == "failed"]
    # A front shows its worker's change too.
    handed_on = {row.parent for row in ended if room.members[row.recipient].front}
    changed = [row for row in ended if row.changed_files and row.id not in handed_on]
    changed = list(filter(viewer.sight.reads_every_change, changed))  # listed as things to read
    return Digest(
        since=timestamp(since),
        until=timestamp(room.now()),
        decisions=[one for one in viewer.pending_decisions(channels) if one.yours],
        mentions=[viewer.inbox_item(row) for row in _mentions(viewer, channels)],
        verdicts=latest(verdicts),
        uncertain=latest(
            [store.get(WorkRow, id) for id, state in going_on.items() if state == "uncertain"]
        ),
        answered=latest(answered),
        failed=latest(failed),
        changed=latest(changed),
        answered_count=len(answered),
        failed_count=len(failed),
        changed_count=len(changed),
        open=len(going_on),
        spent=_totals(viewer, [row for row in ended if row.recipient in mine], changed),
    )


def _mentions(viewer: Viewer, channels: list[ChannelRow]) -> list[MailRow]:
    store, me = viewer.room.store, viewer.sight.member.id
    newest = (store.all(MailRow, "newest_mentions", me, one.id, _LISTED) for one in channels)
    return sorted(itertools.chain(*newest), key=attrgetter("id"))[-_LISTED:]


def _totals(viewer: Viewer, ended: list[WorkRow], changed: list[WorkRow]) -> list[AgentTotals]:
    by_agent: dict[int, list[WorkRow]] = defaultdict(list)
    for row in ended:
        if row.turns:
            by_agent[row.recipient].append(row)
    totals = []
    for agent, rows in sorted(by_agent.items()):
        costs = [row.cost_usd for row in rows if row.cost_usd is not None]
        counts = [(r.changed_files, r.added, r.removed) for r in changed if r.recipient == agent]
        one = AgentTotals(
            agent=viewer.room.members[agent].address,
            requests=len(rows),
            seconds=sum(row.seconds or 0 for row in rows),
            tokens=sum(row.tokens or 0 for row in rows),
            cost_usd=sum(costs) if costs else None,
            change=Counts(*map(sum, zip(*counts, strict=True))) if counts else None,
        )
        totals.append(one)
    return totals
