"""The approvals that an owner has kept. Each is a grant, whose subject holds its rule."""

from __future__ import annotations

from collections.abc import Iterator

from relay import kept
from relay.server.core.room import Room
from relay.server.log import erasure
from relay.server.work import workers
from relay.store.deliveries import WorkRow
from relay.store.rows import MemberRow

_THREAD = "thread:"


def keep(room: Room, work: WorkRow, rule: str, how_long: str) -> None:
    scope = "" if how_long == "always" else f"{_THREAD}{work.thread}"
    room.directory.set_grant(_agent_of(room, work), scope, kept.SUBJECT + rule, kept.LEVEL)


def for_work(room: Room, work: WorkRow) -> list[str]:
    agent, scopes = _agent_of(room, work), ("", f"{_THREAD}{work.thread}")
    return sorted({rule for scope in scopes for rule in _rules(room, agent, scope)})


def of_agent(room: Room, agent: MemberRow) -> Iterator[tuple[str, int | None]]:
    """Each rule, with the id of the thread that it holds in, if not in all."""
    for scope in room.directory.grant_scopes(agent):
        for rule in _rules(room, agent, scope):
            yield rule, int(scope.removeprefix(_THREAD)) if scope else None


def end(room: Room, agent: MemberRow, rule: str) -> None:
    agent = workers.front_of(room, agent)
    for scope in room.directory.grant_scopes(agent):
        if rule in _rules(room, agent, scope):
            room.directory.set_grant(agent, scope, kept.SUBJECT + rule, None)
    erasure.scrub(room)  # a command can hold a secret


def _agent_of(room: Room, work: WorkRow) -> MemberRow:
    return workers.front_of(room, room.members[work.recipient])


def _rules(room: Room, agent: MemberRow, scope: str) -> list[str]:
    grants = sorted(room.directory.grants(agent, scope).items())
    return [subject.removeprefix(kept.SUBJECT) for subject, level in grants if level == kept.LEVEL]
