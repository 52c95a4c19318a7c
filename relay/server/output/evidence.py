"""What an agent's machine is given to check by. A proof goes only where its text may go."""

from __future__ import annotations

from relay.protocol.events import Contributor
from relay.protocol.proofs import Rule
from relay.server.core.room import Room
from relay.server.work import admission, rule_proofs, workers
from relay.store.deliveries import DeliveryRow, WorkRow
from relay.store.rows import MemberRow


def proof_of(room: Room, message: int | None) -> str | None:
    proof: str | None = room.store.value("proof", message) if message else None
    return proof


def contributors(room: Room, agent: MemberRow, members: set[int]) -> list[Contributor]:
    found = (room.members[id] for id in sorted(members))
    return [Contributor(one.address, rule_proofs.subjects_of(agent, one)) for one in found]


def to_be_approved(room: Room, work: WorkRow, level: str) -> list[str]:
    agent, askers = room.members[work.recipient], admission.to_be_approved(room, work, level)
    return sorted(rule_proofs.subjects_of(agent, one)[0] for one in askers)


def standing(room: Room, agent: MemberRow) -> list[Rule]:
    proofs, found = rule_proofs.standing(room, agent), []
    for who, level in sorted(room.directory.grants(workers.front_of(room, agent)).items()):
        subject = who
        if who.isdigit():
            member = room.members[int(who)]
            who, subject = member.address, rule_proofs.subjects_of(agent, member)[0]
        found.append(Rule(who, subject, level, proofs.pop(subject, None)))
    return found + [Rule(subject, subject, "default", proof) for subject, proof in proofs.items()]


def proof_of_failure(room: Room, work: DeliveryRow) -> str | None:
    return rule_proofs.of_ending(room, work)
