"""Keeping the proofs of what an owner allows, beside the grants that the relay goes by."""

from __future__ import annotations

from relay.proofs import claims
from relay.proofs.claims import Claim, Subjects
from relay.protocol.events import Ruled
from relay.server.core.room import Room
from relay.server.log import storage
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


def of_ending(room: Room, work: DeliveryRow) -> str | None:
    """The proof of a failure's `detail`, which no message of the agent's holds."""
    proof: str | None = room.store.value("rule", work.recipient, f"ending:{work.id}", "")
    return proof


def keep_ending(room: Room, agent: MemberRow, work: int, proof: str) -> None:
    _keep(room, agent, f"ending:{work}", "", proof)


def keep_standing(room: Room, agent: MemberRow, claim: Claim, proof: str) -> None:
    front = workers.front_of(room, agent)
    for subject in claim.subjects:
        _keep(room, front, "", subject, proof)
    # A revocation brings no job, and the runner must know of it before one is forged.
    served = (room.attendance[one.id].serving for one in workers.with_worker(room, front))
    room.tell(filter(None, served), Ruled(proof))


def keep_consent(room: Room, work: DeliveryRow, claim: Claim, proof: str) -> None:
    """An approval or a retry of this work, and whatever it grants beyond that."""
    agent = workers.front_of(room, room.members[work.recipient])
    _keep(room, agent, f"delivery:{work.id}", claim.kind, proof)
    if claim.scope == claims.STANDING:
        keep_standing(room, agent, claim, proof)
    elif claim.scope:
        subjects = " ".join(claim.subjects)
        _keep(room, agent, f"thread:{work.thread}", subjects, proof)


def _keep(room: Room, agent: MemberRow, scope: str, subject: str, proof: str) -> None:
    replaced = room.store.value("rule", agent.id, scope, subject) or ""
    room.store.write("keep_rule", agent.id, scope, subject, proof)
    storage.charge(room, agent, len(proof) - len(replaced))


# Erasing. A proof holds the digest of a text, from which a short secret could be guessed.


def erase_ending(room: Room, work: DeliveryRow) -> None:
    _erase(room, room.members[work.recipient], f"ending:{work.id}")


def erase_consents(room: Room, work: DeliveryRow) -> None:
    _erase(room, workers.front_of(room, room.members[work.recipient]), f"delivery:{work.id}")


def erase_kept(room: Room, work: DeliveryRow, rule: str) -> None:
    agent = workers.front_of(room, room.members[work.recipient])
    for scope in "", f"thread:{work.thread}":
        _erase(room, agent, scope, claims.kept_subject(rule))
    erase_consents(room, work)


def erase_all(room: Room, agent: MemberRow) -> None:
    for (scope,) in room.store.read("rule_scopes", agent.id).fetchall():
        _erase(room, agent, scope)


def _erase(room: Room, agent: MemberRow, scope: str, only: str | None = None) -> None:
    for subject, proof in room.store.read("rules", agent.id, scope).fetchall():
        if only in (None, subject):
            room.store.write("drop_rule", agent.id, scope, subject)
            storage.charge(room, agent, -len(proof))
