from __future__ import annotations

from relay import limits
from relay.advice.shell import SHELL
from relay.errors import Refusal
from relay.proofs.keys import machine_in
from relay.protocol.model import Delivery, Member
from relay.protocol.proofs import (
    Checking,
    Evidence,
    FindMember,
    GetEvidence,
    Holder,
    ListHolders,
    ListRules,
    Refer,
    ReplaceKey,
    Rule,
    SealInvite,
)
from relay.protocol.session import hash_secret
from relay.rules import story
from relay.rules.permissions import May
from relay.server.api.call import Call
from relay.server.api.operations import Operation
from relay.server.lifecycle import keys
from relay.server.output import evidence
from relay.server.work import admission, rule_proofs, workers
from relay.store.deliveries import WorkRow
from relay.store.rows import InviteRow, unpack

_ID_LENGTH = 10


@Operation(May.HUMAN)
def find_member(call: Call, op: FindMember) -> Member:
    return call.viewer.identity(call.grantee(op.name))


@Operation(May.HUMAN, stores=True)
def seal_invite(call: Call, op: SealInvite) -> None:
    invite = call.store.first(InviteRow, "invite", hash_secret(op.secret))
    if not invite or invite.inviter != call.me.id or invite.used_by:
        raise Refusal("invite_not_found", "You have no such unused invite.")
    call.store.write("drop_expired_boxes", call.room.now())
    if call.store.value("other_boxes_of", call.me.id, invite.hash) >= limits.SEALED_INVITES:
        raise Refusal(
            "quota",
            f"You have {limits.SEALED_INVITES} open links that carry keys. "
            "Use or revoke some, or wait until they expire.",
        )
    call.store.write("keep_box", invite.hash, op.box)


@Operation(May.HUMAN)
def replace_key(call: Call, op: ReplaceKey) -> None:
    if not (key := keys.of_token(call.room, call.connection.token)):
        raise Refusal("usage", "This connection signed in without a key.")
    keys.set_owner_key(call.room, call.me, key)


@Operation(May.HUMAN)
def list_holders(call: Call, op: ListHolders) -> list[Holder]:
    return [
        Holder(
            id=one.token[:_ID_LENGTH],
            member=member.address,
            current=one.token == call.connection.token,
            key=one.key,
            host=one.host,
            checks=None if one.checks is None else bool(one.checks),
            machine=machine_in(one.path) or None,
            path=one.path,
        )
        for member in (call.me, *call.room.directory.agents_of(call.me))
        if not member.front
        for one in keys.of_member(call.room, member)
    ]


@Operation(May.OWNER)
def list_rules(call: Call, op: ListRules) -> list[Rule]:
    return evidence.standing(call.room, call.agent)


@Operation(May.AGENT, limited=False)
def checking(call: Call, op: Checking) -> list[Rule]:
    token = call.connection.token
    if not call.store.value("has_served", token) and keys.of_token(call.room, token):
        admission.reconsider(call.room, call.me)  # its new key may prove what the last could not
    call.store.write("set_checks", token, op.checks, op.host)
    return evidence.standing(call.room, call.me)


@Operation(May.AGENT, limited=False)
def get_evidence(call: Call, op: GetEvidence) -> Evidence:
    room, me, mine = call.room, call.me, call.delivery(op.seq)
    if isinstance(mine, WorkRow):
        level, behind = admission.Trust(room, mine).level(), unpack(mine.origin)
    else:
        level, behind = "ask", {mine.asker} if mine.asker else set()
    origin, standing = evidence.contributors(room, me, behind), rule_proofs.standing(room, me)
    return Evidence(level, origin, rule_proofs.consents(room, mine), list(standing.values()))


@Operation(May.AGENT, limited=False, priority="answer")
def refer(call: Call, op: Refer) -> Delivery:
    work = call.delivery(op.seq)
    if not isinstance(work, WorkRow) or not _may_hand_back(work, op.fence):
        raise Refusal("lease_lost", "This work has ended, or is with someone else. Leave it.")
    live = op.fence is None
    advice = ""
    if link := keys.missing_link(call.room, workers.front_of(call.room, call.me)):
        advice = f"{story.UNLINKED} {SHELL.sentence(link)}"
    admission.refer(call.room, work, op.why, op.level, advice, lasting=op.lasting, live=live)
    return call.viewer.delivery(work)


def _may_hand_back(work: WorkRow, fence: int | None) -> bool:
    if fence is not None:
        return work.fence == fence and work.state in ("claimed", "running")
    return work.state == "queued" or (work.state == "running" and work.via != "serve")
