"""Rows as they go over the wire."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from operator import attrgetter
from typing import Any, TypeVar

from relay import limits
from relay.protocol import model
from relay.protocol.frames import encode
from relay.rules import holds
from relay.server.core.room import Room
from relay.server.work import presence
from relay.store.rows import (
    BY_AGENT,
    ChannelRow,
    DecisionRow,
    DeliveryRow,
    FileRow,
    MemberRow,
    MessageRow,
    SeatRow,
    WrapupRow,
    channel_of,
    log_range,
    seq_of,
    unpack,
)
from relay.text import one_line
from relay.wording import timestamp

T = TypeVar("T")
D = TypeVar("D", bound=model.Delivery)

_DECISIONS_LISTED = 500, 4 * limits.BODY  # for each channel


class Views:
    """Use one for a single look at the room: it remembers each agent's standing."""

    def __init__(self, room: Room) -> None:
        self.room = room
        self._standing: dict[tuple[int, int, int], tuple[holds.Hold | None, holds.Reach]] = {}

    def address(self, member: int | None) -> str | None:
        return self.room.members[member].address if member else None

    def message(
        self, row: MessageRow, deliveries: Sequence[DeliveryRow] | None = None
    ) -> model.Message:
        room = self.room
        if deliveries is None:
            deliveries = room.store.all(DeliveryRow, "deliveries_of", row.id)
        author = room.members[row.author] if row.author else None
        return model.Message(
            channel=room.channels[row.channel].name,
            seq=row.seq,
            ts=timestamp(row.ts),
            sender=author.address if author else None,
            kind=row.kind,
            body=row.body,
            subject=row.subject,
            reply_to=row.reply_to,
            attachments=self.attachments(row),
            deliveries=[self._delivery(model.Delivery, delivery) for delivery in deliveries],
            thread=seq_of(row.root),
            from_agent=bool(author and author.is_agent),
            late=row.late,
            redacted=row.redacted,
            redacts=row.redacts,
        )

    def messages(self, rows: Sequence[MessageRow]) -> list[model.Message]:
        by_message = defaultdict(list)
        ids = encode([row.id for row in rows]).decode()
        for delivery in self.room.store.all(DeliveryRow, "deliveries_of_many", ids):
            by_message[delivery.message].append(delivery)
        return [self.message(row, by_message[row.id]) for row in rows]

    def attachments(self, row: MessageRow) -> list[model.Attachment]:
        files = self.room.store.all(FileRow, "files_of", row.id) if row.files else ()
        return [model.Attachment(file.name, file.size, file.sha256) for file in files]

    def delivery(self, row: DeliveryRow) -> model.Delivery:
        return self.delivery_as(model.Delivery, row)

    def delivery_as(self, kind: type[D], row: DeliveryRow, **more: Any) -> D:
        store = self.room.store
        if message := store.at_hand(MessageRow, row.message):
            start = message.subject or message.body[:400]
        else:  # a long board must not load every body
            start = store.value("message_start", row.message)
        return self._delivery(kind, row, summary=one_line(start, 100), **more)

    def answer(self, row: DeliveryRow) -> model.Answer:
        answer = self.room.store.find(MessageRow, row.answer)
        if not answer:
            return self.delivery_as(model.Answer, row)
        files = self.attachments(answer)
        return self.delivery_as(model.Answer, row, answer=answer.body, attachments=files)

    def reason(self, row: DeliveryRow) -> tuple[str | None, float | None]:
        """Why it is held or how it ended, and when a hold lifts."""
        if row.state != "queued":
            return row.reason, None
        if not row.is_work:
            return "unread", None
        key = row.recipient, row.channel, row.lane
        if key not in self._standing:
            room, agent = self.room, self.room.members[row.recipient]
            self._standing[key] = (
                presence.hold(room, agent, row.channel, row.lane),
                presence.reach(room, agent, row.channel, presence.current_work(room, agent)),
            )
        return holds.queued_reason(*self._standing[key], row, self.room.now())

    def _delivery(self, kind: type[D], row: DeliveryRow, **more: Any) -> D:
        room = self.room
        recipient = room.members[row.recipient]
        reason, until = self.reason(row)
        since = presence.last_seen(room, recipient) if reason == "offline" else row.since
        attended = row.open and room.attendance[row.recipient].sessions
        return kind(
            channel=room.channels[row.channel].name,
            seq=row.seq,
            to=recipient.address,
            state=row.state,
            reason=reason,
            attempts=row.attempts,
            answer_seq=row.answer and seq_of(row.answer),
            id=row.id,
            sender=self.address(row.asker),
            wakes=row.is_work,
            parent=row.parent,
            detail=recipient.hold_detail if until and reason == recipient.hold else row.detail,
            since=_stamp(since),
            until=_stamp(until),
            activity=room.activity.get(row.id) if attended else None,
            level=row.level,
            seconds=row.seconds,
            tokens=row.tokens,
            cost_usd=row.cost_usd,
            contract=self.contract(row),
            **more,
        )

    def contract(self, row: DeliveryRow) -> model.Contract | None:
        if not row.contract:
            return None
        return model.Contract(_stamp(row.due), row.accepted, row.blocker, row.verdict)

    def identity(self, row: MemberRow, seat: SeatRow | None = None) -> model.Member:
        """A member without its presence."""
        return model.Member(
            name=row.name,
            org=row.org,
            kind=row.kind,
            account=self.account(row),
            role=seat.role if seat else "",
            id=row.id,
            admin=row.admin,
            moderator=bool(seat and seat.moderator),
        )

    def account(self, row: MemberRow) -> str:
        return f"{row.org}:{self.room.members[row.human].name}"

    def member(self, row: MemberRow, seat: SeatRow) -> model.Member:
        room, member = self.room, self.identity(row, seat)
        work, hold = [], None
        if row.is_agent:
            work = presence.current_work(room, row)
            hold = presence.hold(room, row, seat.channel, BY_AGENT)
            member.queued = room.queued(row.id, seat.channel)
        reach = presence.reach(room, row, seat.channel, work)
        member.status = holds.status(reach, hold)
        member.via = reach.via
        member.wakeable = bool(reach.via) and not (hold and hold.reason != "guard")
        if hold:
            member.hold, member.until = hold.reason, _stamp(hold.until)
        if member.status in ("offline", "paused"):
            member.last_seen = _stamp(presence.last_seen(room, row))
        # Presence is the same for all, so it tells only of requests that every guest can see.
        seats = room.directory.seats_in[seat.channel].values()
        here = (
            room.activity.get(one.id)
            for one in work
            if one.channel == seat.channel and all(other.first_seq <= one.seq for other in seats)
        )
        member.activity = next(filter(None, here), None)
        return member

    def channel(self, row: ChannelRow, viewer: MemberRow) -> model.Channel:
        room = self.room
        last_seq = room.directory.last_seq[row.id]
        view = model.Channel(
            name=row.name,
            last_seq=last_seq,
            guard=row.guard,
            guarded=row.guarded,
            paused=row.paused,
            archived=row.archived,
            moderator=viewer.admin,
        )
        if seat := room.directory.seats_in[row.id].get(viewer.id):
            view.first_seq, view.read_seq = seat.first_seq, seat.read_seq
            view.moderator |= seat.moderator
            unread = log_range(row.id, seat.read_seq + 1)
            view.unread = room.store.value("unread_count", *unread, viewer.id)
            view.mentions = room.store.value("mail_count", viewer.id, row.id)
            if row.pair and not seat.overseer:
                peer = room.members[min(unpack(row.pair) - {viewer.id})]
                view.peer = None if peer.removed else peer.address
        return view

    def decision(self, row: DecisionRow, viewer: MemberRow) -> model.Decision:
        store, agent = self.room.store, self.room.members[row.agent]
        asked = store.get(MessageRow, row.id)
        delivery = store.find(DeliveryRow, row.delivery)
        answer = store.find(MessageRow, row.answer)
        call = row.call if viewer.answers_for(agent) else None
        shown = self._to_approve(delivery, viewer) if row.level and delivery else call
        return model.Decision(
            channel=self.room.channels[row.channel].name,
            seq=asked.seq,
            sender=agent.address,
            question=f"{asked.body}\n\n{shown}" if shown else asked.body,
            options=row.options.split("\n") if row.options else [],
            state=row.state,
            answer=answer.body if answer else None,
            yours=viewer.id == agent.owner,
            kind=row.kind,
            ts=timestamp(asked.ts),
            about=delivery.seq if delivery else None,
            call=call,
        )

    def decisions(self, rows: list[DecisionRow], viewer: MemberRow) -> list[model.Decision]:
        """As many as fit in one reply: each may quote the whole of a stranger's request."""
        views = (self.decision(row, viewer) for row in rows if self.can_see(viewer, row.id))
        return page_of(views, *_DECISIONS_LISTED, lambda view: view.question)[0]

    def pending_decisions(
        self, channels: list[ChannelRow], viewer: MemberRow
    ) -> list[model.Decision]:
        found = []
        for channel in channels:
            rows = self.room.store.all(DecisionRow, "pending_decisions", channel.id)
            rows.sort(key=lambda row: self.room.members[row.agent].owner != viewer.id)
            found += self.decisions(rows, viewer)
        return sorted(found, key=lambda decision: (not decision.yours, decision.ts))

    def _to_approve(self, delivery: DeliveryRow, viewer: MemberRow) -> str:
        """The request, or the answers that it would resume with. Never copied, so redacted once."""
        store = self.room.store
        children = store.all(DeliveryRow, "children", delivery.id)
        answers = [
            child.answer for child in children if child.told == delivery.turn and child.answer
        ]
        lines: list[str | None] = []
        for id in answers or [delivery.message]:
            if self.can_see(viewer, id):
                message = store.get(MessageRow, id)
                lines += message.subject, message.body
                lines += (f"[attached: {file.name}]" for file in self.attachments(message))
        return "\n".join(filter(None, lines))

    def wrapup(self, row: WrapupRow) -> model.Wrapup:
        members = self.room.members
        proposal = self.room.store.get(MessageRow, row.message)
        return model.Wrapup(
            channel=self.room.channels[row.channel].name,
            version=row.version,
            state=row.state,
            seq=proposal.seq,
            sender=members[row.proposer].address,
            result=proposal.body,
            ready=sorted(members[id].address for id in unpack(row.ready)),
            waiting=sorted(members[id].address for id in unpack(row.waiting)),
        )

    def can_see(self, viewer: MemberRow, message: int) -> bool:
        seat = self.room.directory.seats_of[viewer.id].get(channel_of(message))
        return bool(seat and seq_of(message) >= seat.first_seq)


def page_of(
    items: Iterable[T], count: int, size: int, text: Callable[[T], str] = attrgetter("body")
) -> tuple[list[T], bool]:
    """Up to `count` items, ending once their texts reach `size`, and whether there were more."""
    page: list[T] = []
    for item in items:
        if len(page) == count or size <= 0:
            return page, True
        page.append(item)
        size -= len(text(item))
    return page, False


def _stamp(moment: float | None) -> str | None:
    return timestamp(moment) if moment else None
