"""Keeping a call's proof with what the call made, so that no handler has to."""

from __future__ import annotations

from typing import Any

from relay.proofs import claims
from relay.protocol.decisions import Decide
from relay.protocol.frames import Op
from relay.protocol.members import Rename
from relay.protocol.serving import Finish
from relay.protocol.work import Retry
from relay.server.api.call import Call
from relay.server.work import rule_proofs
from relay.store.deliveries import WorkRow
from relay.store.rows import DecisionRow, message_id


def keep(call: Call, op: Op[Any], result: Any, proof: str) -> None:
    """Jobs are built when the unit ends, so they have it."""
    room = call.room
    if posted := next((m for m in room.changes.messages.values() if m.author == call.me.id), None):
        call.keep_proof(posted)
    elif isinstance(op, Finish) and result.state == "failed":
        rule_proofs.keep_ending(room, call.me, op.delivery, proof)
    rules_agent = hasattr(call, "agent") or isinstance(op, Rename)
    if not (rules_agent or isinstance(op, Decide | Retry)) or not (read := claims.read(proof)):
        return
    if isinstance(op, Decide):
        decision = call.store.get(DecisionRow, message_id(call.channel.id, op.seq))
        if read.claim.value and (work := call.store.find(WorkRow, decision.delivery)):
            rule_proofs.keep_consent(room, work, read.claim, proof)
    elif isinstance(op, Retry):
        for retried in result:
            rule_proofs.keep_consent(room, call.store.get(WorkRow, retried.id), read.claim, proof)
    elif len(read.claim.subjects) == 1:
        agent = room.members[result.id] if isinstance(op, Rename) else call.agent
        rule_proofs.keep_standing(room, agent, read.claim, proof)
