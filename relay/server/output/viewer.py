"""Rows as one reader may have them. Nothing else builds an object that carries anyone's text."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, TypeVar

from relay import limits
from relay.proofs import texts
from relay.protocol import model
from relay.protocol.events import Colleague
from relay.protocol.mailbox import InboxItem
from relay.rules import charter
from relay.server.core.room import Room
from relay.server.log import erasure
from relay.server.output import evidence, profiles, statuses
from relay.server.output.channels import channel_summary
from relay.server.output.paging import page_of
from relay.server.output.sight import Sight
from relay.server.work import decisions, ledger, presence
from relay.store.deliveries import DeliveryRow, WorkRow
from relay.store.rows import (
    ChannelRow,
    CharterRow,
    DecisionRow,
    FileRow,
    MemberRow,
    MessageRow,
    SeatRow,
    WrapupRow,
    message_id,
    seq_of,
    unpack,
)
from relay.text import one_line
from relay.wording import timestamp

D = TypeVar("D", bound=model.Delivery)

_DECISIONS_LISTED = 500, 4 * limits.BODY  # for each channel


class Viewer:
    """Use one for a single look at the room. A text that its reader may not have is left empty.

    `quoted` gathers the ids of the texts that it gave out, for `erasure`.
    """

    def __init__(self, room: Room, sight: Sight, quoted: set[int] | None = None) -> None:
        self.room = room
        self.sight = sight
        self.quoted = set() if quoted is None else quoted
        self._unchanged: set[int] = set()  # requests that are known to have no change or branch
        self._standing: presence.Standing | None = None

    @classmethod
    def of(cls, room: Room, member: MemberRow) -> Viewer:
        return cls(room, Sight(room, member))

    def _may_quote(self, message: int) -> bool:
        if seen := self.sight.sees(message):
            self.quoted.add(message)
        return seen

    def _body(self, message: int | None) -> str | None:
        if not (message and self._may_quote(message)):
            return None
        return self.room.store.get(MessageRow, message).body

    def address(self, member: int | None) -> str | None:
        return self.room.members[member].address if member else None

    # Messages

    def message(
        self,
        row: MessageRow,
        deliveries: Sequence[DeliveryRow] | None = None,
        *,
        proved: bool = True,
    ) -> model.Message:
        room = self.room
        if deliveries is None:
            deliveries = ledger.of_message(room, row.id)
        author = room.members[row.author] if row.author else None
        seen = self._may_quote(row.id)
        view = model.Message(
            channel=room.channels[row.channel].name,
            seq=row.seq,
            ts=timestamp(row.ts),
            sender=author.address if author else None,
            kind=row.kind,
            body=row.body if seen else "",
            subject=row.subject if seen else None,
            reply_to=row.reply_to,
            attachments=self._attachments(row) if row.files else [],
            deliveries=[],
            thread=seq_of(row.root),
            from_agent=bool(author and author.is_agent),
            late=row.late,
            redacted=row.redacted,
            redacts=row.redacts,
            proof=self._proof(row) if proved and seen and self.sight.member.is_agent else None,
        )
        for delivery in deliveries:
            view.deliveries.append(self._delivery(model.Delivery, delivery))
        if row.kind == "answer" and seen and row.reply_to:
            request = message_id(row.channel, row.reply_to)
            if request not in self._unchanged and (
                work := room.store.first(WorkRow, "work_with_change", request, row.author)
            ):
                self._add_change(view, work)
        return view

    def _proof(self, row: MessageRow | None) -> str | None:
        """Nobody but its author's owner and that owner's agents could check it."""
        reader = self.sight.member.human
        if not (row and row.author and self.room.members[row.author].human == reader):
            return None
        return evidence.proof_of(self.room, row.id) if self._may_quote(row.id) else None

    def messages(self, rows: Sequence[MessageRow]) -> list[model.Message]:
        by_message = defaultdict(list)
        self._unchanged.update(row.id for row in rows)
        for delivery in ledger.of_messages(self.room, (row.id for row in rows)):
            by_message[delivery.message].append(delivery)
            if isinstance(delivery, WorkRow) and (delivery.changed_files or delivery.branch):
                self._unchanged.discard(delivery.message)
        return [self.message(row, by_message[row.id]) for row in rows]

    def files(self, row: MessageRow) -> list[FileRow]:
        readable = row.files and self._may_quote(row.id)
        return self.room.store.all(FileRow, "files_of", row.id) if readable else []

    def _attachments(self, row: MessageRow) -> list[model.Attachment]:
        return [model.Attachment(file.name, file.size, file.sha256) for file in self.files(row)]

    def inbox_item(self, row: DeliveryRow) -> InboxItem:
        envelope = self.room.store.read("message_envelope", row.message).fetchone()
        ts, kind, subject, size, reply_to = envelope
        seen, start = self._may_quote(row.message), ""
        if seen and not (subject or self.sight.member.is_agent):
            start = self.room.store.value("message_start", row.message)
        return InboxItem(
            channel=self.room.channels[row.channel].name,
            seq=row.seq,
            ts=timestamp(ts),
            sender=self.address(row.asker),
            kind=kind,
            subject=subject if seen else None,
            size=size,
            state=row.state,
            reason=self._fate(row)[0],
            owed=row.is_owed,
            reply_to=reply_to,
            due=_stamp(row.due),
            preview=one_line(start, 100),
        )

    # Deliveries

    def delivery(self, row: DeliveryRow) -> model.Delivery:
        return self.delivery_as(model.Delivery, row)

    def delivery_as(self, kind: type[D], row: DeliveryRow, **more: Any) -> D:
        store = self.room.store
        if not self._may_quote(row.message):
            start = ""
        elif message := store.at_hand(MessageRow, row.message):
            start = message.subject or message.body[:400]
        else:  # a long board must not load every body
            start = store.value("message_start", row.message)
        view = self._delivery(kind, row, **more)
        view.summary = one_line(start, 100)
        return view

    def answer(self, row: DeliveryRow) -> model.Answer:
        view = self.delivery_as(model.Answer, row, answer=self._body(row.answer))
        if row.answer:
            view.attachments = self._attachments(self.room.store.get(MessageRow, row.answer))
        if view.change and isinstance(row, WorkRow):
            view.private_change = not self.sight.reads_every_change(row)
        if self.sight.member.is_agent:
            asked = self.room.store.find(MessageRow, row.message)
            answer = self.room.store.find(MessageRow, row.answer)
            view.asked, view.proof = self._proof(asked), self._proof(answer)
            view.author = self.address(answer.author) if answer else None
            if view.asked and view.detail and not answer:
                view.proof = evidence.proof_of_failure(self.room, row)
        return view

    def _delivery(self, kind: type[D], row: DeliveryRow, **more: Any) -> D:
        recipient = self.room.members[row.recipient]
        reason, detail, until = self._fate(row)
        since = presence.last_seen(self.room, recipient) if reason == "offline" else row.since
        view = kind(
            channel=self.room.channels[row.channel].name,
            seq=row.seq,
            to=recipient.address,
            state=row.state,
            reason=reason,
            answer_seq=row.answer and seq_of(row.answer),
            id=row.id,
            sender=self.address(row.asker),
            wakes=isinstance(row, WorkRow),
            detail=detail,
            since=_stamp(since),
            until=_stamp(until),
            contract=self.contract(row),
            **more,
        )
        if isinstance(row, WorkRow):
            view.attempts, view.parent, view.level = row.attempts, row.parent, row.level
            view.seconds, view.tokens, view.cost_usd = row.seconds, row.tokens, row.cost_usd
            view.steer = row.steer_state
            if reason == "offline":
                view.recently_active = presence.is_active(self.room, recipient.id)
            view.activity, view.sealed_activity = self._activity(row)
            self._add_change(view, row)
        return view

    def _add_change(self, view: model.Delivery | model.Message, work: WorkRow) -> None:
        if work.changed_files:
            view.change = model.Counts(work.changed_files, work.added, work.removed)
        if work.branch and self.sight.reads(work) and self._may_quote(work.message):
            view.branch = work.branch

    def _fate(self, row: DeliveryRow) -> tuple[str | None, str | None, float | None]:
        """Why it is held or how it ended, in a word and in detail, and when a hold lifts."""
        reason, detail = row.reason, row.detail
        if not isinstance(row, WorkRow):
            return "unread" if row.open else reason, detail, None
        if row.agent_worded and not (self.sight.reads(row) and self._may_quote(row.message)):
            reason, detail = reason and "error", None
        elif row.has_cause and not self.sight.reads_cause(row):
            detail = None
        if row.state == "running" and presence.runner_is_gone(self.room, row):
            reason = "runner_offline"
        if row.state != "queued":
            return reason, detail, None
        self._standing = self._standing or presence.Standing(self.room)
        agent, (reason, until) = self.room.members[row.recipient], self._standing.why_queued(row)
        if until and reason == agent.hold:
            # A provider's words, from whichever turn met them.
            detail = agent.hold_detail if self.sight.is_confidant(agent, None) else None
        return reason, detail, until

    def _activity(self, work: WorkRow) -> tuple[str | None, bytes | None]:
        """What may be read of it, and what may be opened."""
        activity = self.room.activity.get(work.id)
        is_connected = activity and self.room.attendance[work.recipient].connections
        if not (activity and is_connected and self.sight.reads(work)):
            return None, None
        self.quoted.add(work.message)
        if self.sight.is_confidant(self.room.members[work.recipient], work.id):
            return activity.line, activity.sealed
        return activity.tool or None, None

    def contract(self, row: DeliveryRow) -> model.Contract | None:
        if not row.contract:
            return None
        return model.Contract(_stamp(row.due), row.accepted, row.blocker, row.verdict)

    # Members and channels

    def role(self, seat: SeatRow) -> str:
        if not (seat.role and self.sight.reads_role(seat)):
            return ""
        self.quoted.add(erasure.role_id(seat))
        return seat.role

    def _account(self, row: MemberRow) -> str:
        return f"{row.org}:{self.room.members[row.human].name}"

    def colleague(self, row: MemberRow, seat: SeatRow) -> Colleague:
        return Colleague(row.address, row.kind, self._account(row), self.role(seat))

    def identity(self, row: MemberRow, seat: SeatRow | None = None) -> model.Member:
        """A member without its presence."""
        return model.Member(
            name=row.name,
            org=row.org,
            kind=row.kind,
            account=self._account(row),
            role=self.role(seat) if seat else "",
            id=row.id,
            admin=row.admin,
            moderator=bool(seat and seat.moderator),
        )

    def member(self, row: MemberRow, seat: SeatRow) -> model.Member:
        member, work = self.identity(row, seat), []
        if row.is_agent:
            work = presence.current_work(self.room, row)
            profiles.add_to(member, row, self.room, self.sight)
        statuses.add_to(member, row, self.room, seat.channel, work)
        here = (self._activity(one) for one in work if one.channel == seat.channel)
        member.activity, member.sealed_activity = next(filter(any, here), (None, None))
        return member

    def channel(self, row: ChannelRow) -> model.Channel:
        return channel_summary(self.room, self.sight.member, row)

    def charter_text(self, channel: int) -> str | None:
        """As it was written, without its division table."""
        written = self.room.store.find(CharterRow, channel)
        self.quoted.add(erasure.charter_id(channel))
        return written.body if written else None

    def charter(self, channel: ChannelRow) -> model.Charter:
        text = self.charter_text(channel.id)
        table = (self.colleague(*pair) for pair in self.room.directory.seated(channel.id))
        rows = ((one.address, one.role, one.account) for one in table)
        body = charter.draw(charter.EMPTY if text is None else text, rows)
        return model.Charter(channel.name, body, channel.revision)

    # Decisions and wrap-ups

    def decision(self, row: DecisionRow) -> model.Decision:
        store, agent = self.room.store, self.room.members[row.agent]
        work, question = store.find(WorkRow, row.delivery), self._body(row.id)
        seen = question is not None
        call = row.call if seen and self.sight.is_confidant(agent, row.delivery) else None
        if call and row.summary:
            question = f"{agent.name} wants to {row.summary}."
        quoted = self._to_approve(work) if row.level and work else None
        shown = quoted.text if quoted else call
        view = model.Decision(
            channel=self.room.channels[row.channel].name,
            seq=seq_of(row.id),
            sender=agent.address,
            question=f"{question or ''}\n\n{shown}" if shown else question or "",
            options=row.options.split("\n") if seen and row.options else [],
            state=row.state,
            answer=self._body(row.answer),
            yours=self.sight.member.id == agent.owner,
            kind=row.kind,
            ts=timestamp(store.get(MessageRow, row.id).ts),
            about=work.seq if work else None,
            call=call,
            keeps=row.keeps if call else None,
        )
        if seen and self.sight.is_confidant(agent, row.delivery):
            view.proof = self._proof(store.get(MessageRow, row.id))
            view.answer_proof = self._proof(store.find(MessageRow, row.answer))
            if row.level and work and quoted and row.state == "pending":
                subjects = evidence.to_be_approved(self.room, work, row.level)
                view.consent = model.Consent(row.level, subjects, len(quoted.text), quoted.files)
        return view

    def decisions(self, rows: list[DecisionRow]) -> list[model.Decision]:
        """As many as fit in one reply: each may quote the whole of a stranger's request."""
        views = (self.decision(row) for row in rows if self.sight.sees(row.id))
        return page_of(views, *_DECISIONS_LISTED, lambda view: view.question)[0]

    def pending_decisions(self, channels: list[ChannelRow]) -> list[model.Decision]:
        found = []
        for channel in channels:
            rows = decisions.pending_in(self.room, channel.id)
            rows.sort(key=lambda row: self.room.members[row.agent].owner != self.sight.member.id)
            found += self.decisions(rows)
        return sorted(found, key=lambda decision: (not decision.yours, decision.ts))

    def _to_approve(self, work: WorkRow) -> texts.Quotation:
        """The request, and what it would resume with. Never copied, so redacted once."""
        request = self.message(self.room.store.get(MessageRow, work.message), ())
        return texts.quote(request, *self.results(work))

    def results(self, work: WorkRow) -> tuple[list[model.Answer], list[model.Decision]]:
        """What its current turn waited for."""
        if work.turn == 1 and not work.continued:
            return [], []
        children, asked = ledger.children(self.room, work), decisions.of_work(self.room, work)
        return (
            [self.answer(row) for row in children if row.reported_in == work.turn],
            [self.decision(row) for row in asked if row.reported_in == work.turn],
        )

    def wrapup(self, row: WrapupRow) -> model.Wrapup:
        members = self.room.members
        return model.Wrapup(
            channel=self.room.channels[row.channel].name,
            version=row.version,
            state=row.state,
            seq=seq_of(row.message),
            sender=members[row.proposer].address,
            result=self._body(row.message) or "",
            ready=sorted(members[id].address for id in unpack(row.ready)),
            waiting=sorted(members[id].address for id in unpack(row.waiting)),
        )


def _stamp(moment: float | None) -> str | None:
    return timestamp(moment) if moment else None
