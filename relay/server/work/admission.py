"""A delivery's level, and the owner's say when it is too low to start."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from relay.rules import trust
from relay.server.core.room import Room
from relay.server.log import posting
from relay.server.work import ledger
from relay.store.rows import DecisionRow, DeliveryRow, MemberRow, MessageRow, unpack

_APPROVAL_OPTIONS = ("once", "thread", "always", "deny")


class Trust:
    """How far one delivery's agent trusts each member, approvals for that delivery included."""

    def __init__(self, room: Room, delivery: DeliveryRow) -> None:
        self._directory = directory = room.directory
        self._agent = directory.front_of(directory.members[delivery.recipient])
        self._origin = [directory.members[id] for id in sorted(unpack(delivery.origin))]
        self._scopes = {"thread": f"thread:{delivery.thread}", "once": f"delivery:{delivery.id}"}
        if directory.is_from_front(delivery):
            self._scopes["front"] = f"delivery:{delivery.parent}"

    def of(self, member: MemberRow) -> str:
        grants = self._directory.grants
        approvals = [grants(self._agent, scope) for scope in self._scopes.values()]
        return trust.level_of(self._agent, member, grants(self._agent), approvals)

    def level(self) -> str:
        return trust.lowest(map(self.of, self._origin))

    def below(self, level: str) -> list[MemberRow]:
        return [member for member in self._origin if not trust.reaches(self.of(member), level)]

    def vouches_for(self, message: MessageRow, needed: str) -> bool:
        """Whether its author, and all whose words led to it, are trusted that far."""
        members = self._directory.members
        voices = filter(None, [message.author, *unpack(message.origin)])
        return all(trust.reaches(self.of(members[id]), needed) for id in voices)

    def approve(self, how_long: str, level: str) -> None:
        scope = "" if how_long == "always" else self._scopes[how_long]
        for member in self.below(level):
            self._directory.set_grant(self._agent, scope, str(member.id), level)

    def forget_once(self) -> None:
        for subject in list(self._directory.grants(self._agent, self._scopes["once"])):
            self._directory.set_grant(self._agent, self._scopes["once"], subject, None)


def admit(room: Room, delivery: DeliveryRow, sandboxed: bool, had: str | None = None) -> bool:
    """Whether queued work may start. If not, it has failed or now waits for the owner.

    `had` is the level that a resumed turn ran at before.
    """
    trusted = Trust(room, delivery)
    level = trusted.level()
    room.store.update(delivery, level=level)
    if level == "blocked":
        _fail_as_blocked(room, delivery)
        return False
    needed = trust.needed_level(sandboxed)
    if had:
        needed = max(needed, trust.lowest([had, "workspace-write"]), key=trust.rank)
    if trust.reaches(level, needed):
        return True
    agent = room.members[delivery.recipient]
    strangers = ", ".join(member.address for member in trusted.below(needed))
    asks = f"{agent.address} would go on with what {strangers} wrote" if had else None
    text = (
        f"{asks or f'{strangers} asks {agent.address} for work'} (request {delivery.seq}). "
        f"Allow it at {needed}?"
    )
    if not sandboxed:
        text += " This agent has no sandbox: nothing confines what it does."
    ledger.move(room, delivery, "waiting_owner")
    ask_owner(
        room, agent, delivery.channel, "request", text, _APPROVAL_OPTIONS, delivery, level=needed
    )
    return False


def reconsider(room: Room, agent: MemberRow) -> None:
    """After a change of grants: settle the approvals that it has made moot."""
    for channel in list(room.directory.seats_of[agent.id]):
        for decision in room.store.all(DecisionRow, "pending_decisions", channel):
            front = room.directory.front_of(room.members[decision.agent])
            if not (decision.level and decision.delivery and front is agent):
                continue
            delivery = room.store.get(DeliveryRow, decision.delivery)
            level = Trust(room, delivery).level()
            if level == "blocked":
                _fail_as_blocked(room, delivery)
            elif trust.reaches(level, decision.level):
                ledger.withdraw_decision(room, decision)
                ledger.move(room, delivery, "queued", level=level)


def fail_blocked(room: Room, agent: MemberRow) -> None:
    for work in room.store.all(DeliveryRow, "inbox", agent.id):
        if work.is_work and work.state == "queued" and Trust(room, work).level() == "blocked":
            _fail_as_blocked(room, work)


def ask_owner(
    room: Room,
    agent: MemberRow,
    channel: int,
    kind: str,
    question: str,
    options: Sequence[str],
    delivery: DeliveryRow | None,
    **fields: Any,
) -> DecisionRow:
    message = posting.post(
        room,
        room.channels[channel],
        agent,
        question,
        kind="decision",
        under=room.store.get(MessageRow, delivery.message) if delivery else None,
        origin=delivery.voices if delivery else (),
        counted=kind == "question",
    )
    decision = room.store.insert(
        DecisionRow(
            id=message.id,
            channel=channel,
            agent=agent.id,
            kind=kind,
            options="\n".join(options),
            delivery=delivery.id if delivery else None,
            told=0 if kind == "request" else None,
            **fields,
        )
    )
    room.changes.decisions[decision.id] = decision
    posting.mail(room, message, agent.human, "decision")
    return decision


def _fail_as_blocked(room: Room, delivery: DeliveryRow) -> None:
    ledger.fail(room, delivery, "blocked", "Its owner has blocked someone who is behind it.")
