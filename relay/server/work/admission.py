"""A request's level, and the owner's say when it is too low to start."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from relay.rules import trust
from relay.server.core.room import Room
from relay.server.work import decisions, endings, transitions, workers
from relay.store.deliveries import DeliveryRow, WorkRow
from relay.store.rows import MemberRow, channel_of, unpack

_APPROVAL_OPTIONS = ("once", "thread", "always", "deny")
_THREAD = "thread:"


class Trust:
    """How far one delivery's agent trusts each member, approvals for that delivery included."""

    def __init__(self, room: Room, delivery: DeliveryRow) -> None:
        self._directory = room.directory
        self._agent = workers.front_of(room, room.members[delivery.recipient])
        self._scopes = {"thread": f"{_THREAD}{delivery.thread}", "once": f"delivery:{delivery.id}"}
        self._origin: list[MemberRow] = []
        if isinstance(delivery, WorkRow):
            self._origin = [room.members[id] for id in sorted(unpack(delivery.origin))]
            if workers.is_from_front(room, delivery):
                self._scopes["front"] = f"delivery:{delivery.parent}"

    def of(self, member: MemberRow) -> str:
        grants = self._directory.grants
        approvals = [grants(self._agent, scope) for scope in self._scopes.values()]
        return trust.level_of(self._agent, member, grants(self._agent), approvals)

    def level(self) -> str:
        return trust.lowest(map(self.of, self._origin))

    def below(self, level: str) -> list[MemberRow]:
        return [member for member in self._origin if not trust.reaches(self.of(member), level)]

    def covers(self, members: Iterable[int], needed: str) -> bool:
        """Whether all of them are trusted that far."""
        return all(trust.reaches(self.of(self._directory.members[id]), needed) for id in members)

    def approve(self, members: list[MemberRow], how_long: str, level: str) -> None:
        scope = "" if how_long == "always" else self._scopes[how_long]
        for member in members:
            self._directory.set_grant(self._agent, scope, str(member.id), level)

    def forget_once(self) -> None:
        for subject in list(self._directory.grants(self._agent, self._scopes["once"])):
            self._directory.set_grant(self._agent, self._scopes["once"], subject, None)


def is_blocked_by(room: Room, delivery: DeliveryRow, agent: MemberRow) -> bool:
    """Whether it is for that agent or its worker, with someone behind it whom the agent blocks."""
    is_its = workers.front_of(room, room.members[delivery.recipient]).id == agent.id
    return is_its and bool(Trust(room, delivery).below("ask"))


def admit(room: Room, work: WorkRow, sandboxed: bool, had: str | None = None) -> bool:
    """Whether queued work may start. If not, it has failed or now waits for the owner.

    `had` is the level that a resumed turn ran at before.
    """
    trusted = Trust(room, work)
    level = trusted.level()
    room.store.update(work, level=level)
    if level == "blocked":
        _fail_as_blocked(room, work)
        return False
    needed = trust.needed_level(sandboxed)
    if had:
        needed = max(needed, trust.lowest([had, "workspace-write"]), key=trust.rank)
    if trust.reaches(level, needed):
        return True

    agent = room.members[work.recipient]
    strangers = ", ".join(member.address for member in trusted.below(needed))
    asks = f"{agent.address} would go on with what {strangers} wrote" if had else None
    text = f"{asks or f'{strangers} asks {agent.address} for work'} (request {work.seq})."
    transitions.await_approval(room, work)
    _ask(room, work, text, needed, _APPROVAL_OPTIONS, sandboxed)
    return False


def refer(
    room: Room, work: WorkRow, why: str, level: str, advice: str, *, lasting: bool, live: bool
) -> None:
    """The agent's own machine has found less trust than the relay did. `advice` is the owner's."""
    agent = room.members[work.recipient]
    transitions.refer(room, work, why)
    text = f"{agent.address} is holding back request {work.seq}. {why} {advice}".rstrip()
    options = _APPROVAL_OPTIONS if lasting else ("once", "deny")
    _ask(room, work, text, level, options, bool(agent.sandboxed) and not live)


def _ask(
    room: Room, work: WorkRow, text: str, level: str, options: Sequence[str], sandboxed: bool
) -> None:
    text += f" Allow it at {level}?"
    if not sandboxed:
        text += " This agent has no sandbox: nothing confines what it does."
    agent = room.members[work.recipient]
    decisions.ask(room, agent, work.channel, "request", text, options, work, level=level)


def to_be_approved(room: Room, work: WorkRow, level: str) -> list[MemberRow]:
    """Whom an approval at that level is for."""
    if work.reason != "unproved":
        return Trust(room, work).below(level)
    behind, agent = (room.members[id] for id in unpack(work.origin)), room.members[work.recipient]
    return [member for member in behind if member.human != agent.human]


def decide(room: Room, work: WorkRow, choice: str, level: str) -> None:
    """The owner has said whether it may run, and for how long that holds."""
    if choice == "deny":
        endings.fail(room, work, "denied", "Its owner did not allow it.")
        return
    trusted = Trust(room, work)
    trusted.approve([*trusted.below(level), *to_be_approved(room, work, level)], choice, level)
    transitions.approve(room, work, trusted.level())
    room.notify(("asked", work.recipient))
    if choice != "once":
        reconsider(room, workers.front_of(room, room.members[work.recipient]))


def thread_grants(room: Room, agent: MemberRow) -> Iterator[tuple[str, str, int]]:
    """What answering `thread` has given to members: the subject, the level and the thread's id."""
    for scope in room.directory.grant_scopes(agent):
        for subject, level in sorted(room.directory.grants(agent, scope).items()):
            if scope.startswith(_THREAD) and subject.isdigit():
                yield subject, level, int(scope.removeprefix(_THREAD))


def end_thread_grants(
    room: Room, agent: MemberRow, subject: str, channel: int | None = None
) -> None:
    for holder, _, thread in list(thread_grants(room, agent)):
        if holder == subject and channel in (None, channel_of(thread)):
            room.directory.set_grant(agent, f"{_THREAD}{thread}", subject, None)


def reconsider(room: Room, agent: MemberRow) -> None:
    """After a change of grants or of its key: settle the approvals that may be moot now."""
    for channel in list(room.directory.seats_of[agent.id]):
        for decision in decisions.pending_in(room, channel):
            front = workers.front_of(room, room.members[decision.agent])
            if not (decision.level and decision.delivery and front is agent):
                continue
            work = room.store.get(WorkRow, decision.delivery)
            level = Trust(room, work).level()
            if level == "blocked":
                _fail_as_blocked(room, work)
            elif trust.reaches(level, decision.level) and not _is_beyond_proof(room, work):
                decisions.withdraw(room, decision)
                transitions.approve(room, work, level)


def _is_beyond_proof(room: Room, work: WorkRow) -> bool:
    """No grant or key helps what the owner's side sent without a proof."""
    if work.reason != "unproved" or not work.asker or room.store.value("proof", work.message):
        return False
    return room.members[work.asker].human == room.members[work.recipient].human


def fail_blocked(room: Room, agent: MemberRow) -> None:
    for work in room.store.all(WorkRow, "work_inbox", agent.id):
        if work.state == "queued" and Trust(room, work).level() == "blocked":
            _fail_as_blocked(room, work)


def _fail_as_blocked(room: Room, work: WorkRow) -> None:
    endings.fail(room, work, "blocked", "Its owner has blocked someone who is behind it.")
