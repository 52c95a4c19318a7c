"""Who may read which text. `Viewer` asks here before it puts any text in any object.

| Text | Written by | Rule |
| --- | --- | --- |
| a message's body, subject and files; a decision; a wrap-up | the message's contributors | `sees` |
| an ending in an agent's words; the tool that a turn is at | the work's contributors | `reads` |
| the cause of a failure, in an agent's words | the work's contributors | `reads_cause` |
| a turn's steps and command line; a call to approve; a hold's detail | the agent | `is_confidant` |
| a turn's change | the work's contributors | `reads_change` |
| a role | the seat's `role_by` | `reads_role` |
| an agent's CLI, model and effort | the agent | `reads_profile` |
| its machine, folder and branch | the agent | that, and `is_of_org` |
| the charter | the channel's moderators | a seat in the channel |
"""

from __future__ import annotations

from relay.rules import trust
from relay.server.core.room import Room
from relay.server.turns import changes
from relay.server.work import admission, decisions, ledger
from relay.store.deliveries import DeliveryRow, WorkRow
from relay.store.rows import (
    LAST_SEQ,
    MemberRow,
    MessageRow,
    SeatRow,
    channel_of,
    contributors_of,
    seq_of,
    unpack,
)


class Sight:
    """A member's: all that has been said in their channels since they could read them."""

    def __init__(self, room: Room, member: MemberRow) -> None:
        self._room = room
        self.member = member

    def first_seq(self, channel: int) -> int:
        """Only an admin looks into a channel without a seat."""
        seat = self._room.directory.seats_of[self.member.id].get(channel)
        return seat.first_seq if seat else 1 if self.member.admin else LAST_SEQ

    def sees(self, message: int) -> bool:
        return seq_of(message) >= self.first_seq(channel_of(message))

    def sees_envelope(
        self, message: int, thread: int | None, author: int | None, origin: str
    ) -> bool:
        """The same, for a scan. It does not touch the store, so a thread may call it."""
        return self.sees(message)

    def reads(self, work: WorkRow) -> bool:
        """Whether it may read what the agent wrote about this work, outside any message."""
        return self.sees(work.message)

    def is_confidant(self, agent: MemberRow, work: int | None) -> bool:
        """Whether it may read what could hold the owner's secrets."""
        return self.member.id in confidants(agent)

    def reads_change(self, work: WorkRow, *, sealed: bool) -> bool:
        """The owner's side may. So may those who asked, if the runner did not seal it."""
        owner = self._room.members[work.recipient].human
        readers = {owner} if sealed else parties(self._room, work)
        return self.reads(work) and self._people() <= readers

    def reads_every_change(self, work: WorkRow) -> bool:
        sealed = any(one.sealed for one in changes.of_work(self._room, work))
        return self.reads_change(work, sealed=sealed)

    def reads_cause(self, work: WorkRow) -> bool:
        """It may quote a path or a command's output, which is nothing to an onlooker."""
        return self.reads(work) and self._people() <= parties(self._room, work)

    def _people(self) -> set[int]:
        """All who may come to know what it reads."""
        return {self.member.human}

    def reads_role(self, seat: SeatRow) -> bool:
        return True

    def reads_profile(self, agent: MemberRow) -> bool:
        return True

    def is_of_org(self, org: str) -> bool:
        return all(self._room.members[id].org == org for id in self._people())


def confidants(agent: MemberRow) -> tuple[int | None, ...]:
    return agent.id, agent.owner, agent.front


def parties(room: Room, work: WorkRow) -> set[int]:
    """The people whose work it is: the agent's owner, and those who asked."""
    return {room.members[work.recipient].human, *changes.askers(room, work)}


class AudienceSight(Sight):
    """What all of a channel's followers may see of a message that has just been posted."""

    def __init__(self, room: Room) -> None:
        super().__init__(room, _NOBODY)

    def sees(self, message: int) -> bool:
        return message in self._room.changes.messages


_NOBODY = MemberRow(name="", org="", key="")


class TurnSight(Sight):
    """A turn's own thread, and other messages only from those trusted at its chain's level.

    It starts where the latest guest in the chain came in, so that nobody can have an agent
    read out history that they may not read themselves.

    An owner's turn has ways out unless its job says `mixed`. So what strangers add to its thread
    after the request comes only with a job (`whole_thread`), never through its tools.
    """

    def __init__(self, room: Room, job: WorkRow, *, whole_thread: bool = False) -> None:
        super().__init__(room, room.members[job.recipient])
        self._job = job
        self._trust = admission.Trust(room, job)
        self._needed = trust.lowest([job.level or "full", "workspace-write"])
        self._trusted: dict[tuple[int | None, str], bool] = {}
        self._seen: dict[int, bool] = {}
        self._seats = seats = room.directory.seats_in[job.channel]
        # Someone who has no seat here may be behind a live session's request.
        humans = {room.members[id].human for id in unpack(job.origin) | {job.recipient}}
        self._first_seq = max(seats[id].first_seq if id in seats else job.seq for id in humans)
        self._whole_thread = whole_thread or len(humans) > 1
        self._given: set[int | None] = {job.message}
        if job.turn > 1 or job.continued:
            for child in ledger.children(room, job):
                self._given |= {child.message, child.answer} if child.reported_in else set()
            for decision in decisions.of_work(room, job):
                self._given |= {decision.id, decision.answer} if decision.reported_in else set()

    def first_seq(self, channel: int) -> int:
        return self._first_seq if channel == self._job.channel else LAST_SEQ

    def sees(self, message: int) -> bool:
        if message not in self._seen:
            row = self._room.store.get(MessageRow, message)
            self._seen[message] = self.sees_envelope(message, row.thread, row.author, row.origin)
        return self._seen[message]

    def sees_envelope(
        self, message: int, thread: int | None, author: int | None, origin: str
    ) -> bool:
        if message in self._given:
            return True
        in_range = seq_of(message) >= self.first_seq(channel_of(message))
        in_thread = (thread or message) == self._job.thread
        as_thread = in_thread and (self._whole_thread or message < self._job.message)
        return in_range and (as_thread or self.trusts(author, origin))

    def trusts(self, author: int | None, origin: str) -> bool:
        """Whether a message's author, and all whose words led to it, are trusted at its level."""
        if (author, origin) not in self._trusted:
            everyone = contributors_of(author, origin)
            self._trusted[author, origin] = self._trust.covers(everyone, self._needed)
        return self._trusted[author, origin]

    def reads(self, work: WorkRow) -> bool:
        if not self.sees(work.message):
            return False
        in_thread = work.thread == self._job.thread and self._whole_thread
        ours = in_thread or (work.parent == self._job.id and work.reported_in)
        return bool(ours) or self._trust.covers(work.contributors, self._needed)

    def reads_cause(self, work: WorkRow) -> bool:
        return self.reads(work) if work.parent == self._job.id else super().reads_cause(work)

    def is_confidant(self, agent: MemberRow, work: int | None) -> bool:
        """Its other turns may be for someone else."""
        return work == self._job.id

    def _people(self) -> set[int]:
        return {self._room.members[id].human for id in self._job.contributors}

    def reads_role(self, seat: SeatRow) -> bool:
        """Not if it was worded by someone who neither moderates nor may ask for a turn."""
        if not seat.role_by:
            return True
        moderates = seat.role_by in self._seats and self._seats[seat.role_by].moderator
        return self._trust.covers([seat.role_by], "ask" if moderates else "read-only")

    def reads_profile(self, agent: MemberRow) -> bool:
        return self.trusts(agent.id, "")


class WakeSight(Sight):
    """A live session's or a webhook's as it is woken: nothing confines it."""

    def __init__(self, room: Room, delivery: DeliveryRow) -> None:
        super().__init__(room, room.members[delivery.recipient])
        self._trust = admission.Trust(room, delivery)

    def trusts(self, members: set[int]) -> bool:
        needed = trust.needed_level(sandboxed=False)
        return not self.member.is_agent or self._trust.covers(members, needed)

    def reads(self, work: WorkRow) -> bool:
        return super().reads(work) and self.trusts(work.contributors)
