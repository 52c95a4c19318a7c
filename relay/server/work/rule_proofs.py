"""Keeping the proofs of what an owner allows, beside the grants that the relay goes by."""

from __future__ import annotations

from relay.proofs import claims
from relay.proofs.claims import Claim, Subjects
from relay.protocol.events import Ruled
from relay.server.core.room import Room
from relay.server.work import workers
from relay.store.deliveries import DeliveryRow
from relay.store.rows import MemberRow
from relay.text import fold


def subjects_of(agent: MemberRow, member: MemberRow) -> Subjects:
    """The order of `rules.trust`, in the words of a proof."""
    if member.human != agent.human:
        return (*dict.fromkeys((str(member.id), str(member.human))), f"*@{fold(member.org)}")
    return (f"{claims.OWN}:{member.id}", claims.OWN) if member.is_agent else (claims.OWN,)


def standing(room: Room, agent: MemberRow) -> dict[str, str]:
    return dict(room.store.read("rules", workers.front_of(room, agent).id, ""))


def consents(room: Room, work: DeliveryRow) -> list[str]:
    agent = workers.front_of(room, room.members[work.recipient])
    scopes = f"delivery:{work.id}", f"thread:{work.thread}"
    return [proof for (proof,) in room.store.read("consents", agent.id, *scopes)]


def ending_scope(work: int) -> str:
    """Under it is the proof of a failure's `detail`, which no message of the agent's holds."""
    return f"ending:{work}"


def keep_standing(room: Room, agent: MemberRow, claim: Claim, proof: str) -> None:
    front = workers.front_of(room, agent)
    for subject in claim.subjects:
        room.store.write("keep_rule", front.id, "", subject, proof)
    # A revocation brings no job, and the runner must know of it before one is forged.
    served = (room.attendance[one.id].serving for one in workers.with_worker(room, front))
    room.tell(filter(None, served), Ruled(proof))


def keep_consent(room: Room, work: DeliveryRow, claim: Claim, proof: str) -> None:
    """An approval or a retry of this work, and whatever it grants beyond that."""
    agent = workers.front_of(room, room.members[work.recipient])
    room.store.write("keep_rule", agent.id, f"delivery:{work.id}", claim.kind, proof)
    if claim.scope == claims.STANDING:
        keep_standing(room, agent, claim, proof)
    elif claim.scope:
        subjects = " ".join(claim.subjects)
        room.store.write("keep_rule", agent.id, f"thread:{work.thread}", subjects, proof)
