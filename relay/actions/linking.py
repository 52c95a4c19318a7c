"""Handing keys to another machine, in a link or a token, and seeing which machines have them."""

from __future__ import annotations

from typing import NamedTuple

from relay import names
from relay.actions import Action, call, whoami
from relay.errors import Refusal, next_step
from relay.proofs import claims
from relay.proofs.keys import Keys, join_token, wrap
from relay.protocol.guards import ListGrants, SetGrant
from relay.protocol.members import Invitation, Invite, IssueToken, Token
from relay.protocol.proofs import FindMember, Holder, ListHolders, ListRules, SealInvite
from relay.protocol.session import new_secret
from relay.transport import links


def invite(op: Invite, keys: Keys | None) -> Action[tuple[Invitation, str]]:
    """And its link. Only one for your own machine or agent carries a key."""
    if op.kind not in ("self", "agent", "machine") or not keys or not keys.is_root:
        invitation = yield from call(op)
        return invitation, links.invite_link(invitation.url, op.secret)
    yield from check_linked(keys)
    invitation = yield from call(op)
    if op.kind == "machine":
        given = keys.for_machine(op.machine.strip())
    else:
        given = keys if op.kind == "self" else (yield from _for_agent(keys, op.agent))
    key_secret, box = wrap(given)
    yield SealInvite(op.secret, box)
    return invitation, links.invite_link(invitation.url, op.secret, key_secret)


def issue_token(agent: str, keys: Keys | None) -> Action[tuple[Token, str]]:
    """And the token itself, which carries the agent's keys if you have yours."""
    secret = new_secret()
    if keys and keys.is_root:
        yield from check_linked(keys)
    issued = yield from call(IssueToken(agent, secret))
    return issued, join_token(secret, keys and (yield from _for_agent(keys, agent)))


def _for_agent(keys: Keys, typed: str) -> Action[Keys]:
    member = yield from call(FindMember(f"{names.split_address(typed)[0]}@{keys.org}"))
    return keys.for_agent(names.split_address(typed)[0], member.id)


def check_linked(keys: Keys, to: str = "pass it on") -> Action[None]:
    owner_key = (yield from whoami()).owner_key
    if owner_key is None:
        raise old_relay()
    if owner_key != keys.id:
        raise Refusal(
            "unlinked",
            f"This machine does not have your owner key, so it cannot {to}.",
            next_step("link_self"),
        )


def old_relay() -> Refusal:
    return Refusal(
        "incompatible", "This relay is too old to carry proofs. Ask its operator to upgrade it."
    )


class UnconfirmedGrant(NamedTuple):
    """A grant that the relay goes by, and that the agent's machine has no proof of."""

    agent: str
    who: str
    level: str


def unconfirmed(keys: Keys) -> Action[list[UnconfirmedGrant]]:
    """The list is the relay's word, so show it to the owner before `confirm`."""
    welcome, found = (yield from whoami()), []
    holders = yield from call(ListHolders())
    for agent in _agents(holders, welcome.me.address):
        rules = yield from call(ListRules(agent))
        paths = welcome.key_paths.get(names.split_address(agent)[0], ())
        held = {one.path for one in holders if one.member == agent}
        # After a rename, the new name's key is nobody's until a token is made with it.
        secrets = [keys.secret_at(path) for path in paths if path in held or "" in held]
        for rule in rules:
            proof = claims.read(rule.proof)
            holds = proof and proof.claim.value == rule.level and all(map(proof.is_under, secrets))
            if not (holds or rule.level == "default" or rule.who.startswith(claims.KEEP)):
                found.append(UnconfirmedGrant(agent, rule.who, rule.level))
        colleagues, granted = f"*@{keys.org}", {one.who for one in rules if one.level != "default"}
        by_default = welcome.me.org == welcome.org and colleagues not in granted
        if by_default and not keys.colleagues:
            found.append(UnconfirmedGrant(agent, colleagues, "read-only"))
    return found


def has_thread_grants() -> Action[bool]:
    """Only an answer to a request makes or proves one, so `confirm` cannot."""
    me = (yield from whoami()).me.address
    for agent in _agents((yield from call(ListHolders())), me):
        grants = yield from call(ListGrants(agent))
        if any(one.thread and not one.who.startswith(claims.KEEP) for one in grants):
            return True
    return False


def _agents(holders: list[Holder], owner: str) -> list[str]:
    return list(dict.fromkeys(one.member for one in holders if one.member != owner))


def confirm(grants: list[UnconfirmedGrant]) -> Action[None]:
    for agent, who, level in grants:
        yield SetGrant(agent, who, level)  # type: ignore[arg-type]
