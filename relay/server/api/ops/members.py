from __future__ import annotations

from relay import names
from relay.errors import Refusal, next_step
from relay.protocol.members import (
    AddAgent,
    Invitation,
    Invite,
    IssueToken,
    ListInvites,
    ListTokens,
    RemoveMember,
    Rename,
    RevokeInvite,
    RevokeToken,
    TieTokens,
    Token,
)
from relay.protocol.model import Member
from relay.protocol.session import hash_secret
from relay.rules import permissions
from relay.rules.permissions import May
from relay.server.api import portions
from relay.server.api.call import Call
from relay.server.api.operations import Operation
from relay.server.core.connection import Again
from relay.server.lifecycle import keys, membership
from relay.server.work import (
    workers,
)
from relay.store.rows import (
    InviteRow,
    MemberRow,
    TokenRow,
)
from relay.text import fold
from relay.wording import timestamp

_ID_LENGTH = 10


@Operation(May.HUMAN, channel="moderated")
def invite(call: Call, op: Invite) -> Invitation:
    room, me = call.room, call.me
    row = InviteRow(
        hash=hash_secret(op.secret),
        kind=op.kind,
        org=me.org,
        expires=room.now() + op.lifetime,
        inviter=me.id,
        channel=None if op.kind == "self" else call.channel.id,
        history=op.history,
    )
    if op.kind == "self":
        row.member = me.id
    elif op.kind == "agent":
        row.member = _own_agent(call, op.agent).id
    elif op.kind == "machine":
        call.check_seated()
        membership.check_open_to_more(call.channel)
        row.machine = names.checked(op.machine, "machine's name")
    elif room.is_guest(me) and not (op.kind == "guest" and call.moderates):
        raise permissions.forbidden(May.HOST_HUMAN.value)
    else:
        membership.check_open_to_more(call.channel)
    if op.kind == "guest":
        if not call.moderates:
            raise permissions.forbidden(May.MODERATOR.value)
        row.org = room.directory.org_spelled(names.checked(op.org, "org"))
        if fold(row.org) == fold(room.org):
            raise Refusal(
                "usage", f"{room.org} is this relay's own org. Invite a colleague, with no org."
            )
        if me.org not in (room.org, row.org):
            raise permissions.forbidden("the relay's own org: a guest may invite only its own")
        row.history = op.history and call.first_seq == 1
    if call.store.first(InviteRow, "invite", row.hash):
        raise Refusal("token_in_use", "That secret is an invite already. Make a new one.")
    return _invitation(call, call.store.insert(row))


def _invitation(call: Call, row: InviteRow) -> Invitation:
    return Invitation(
        id=row.hash[:_ID_LENGTH],
        kind=row.kind,
        channel=call.room.channels[row.channel].name if row.channel else None,
        org=row.org,
        agent=call.viewer.address(row.member) if row.kind == "agent" else None,
        expires=timestamp(row.expires),
        url=call.room.settings.url,
        machine=row.machine,
    )


def _own_invites(call: Call) -> list[InviteRow]:
    rows = call.store.all(InviteRow, "unused_invites", call.room.now())
    return [row for row in rows if call.me.admin or row.inviter == call.me.id]


@Operation(May.HUMAN)
def list_invites(call: Call, op: ListInvites) -> list[Invitation]:
    return [_invitation(call, row) for row in _own_invites(call)]


@Operation(May.HUMAN, priority="essential")
def revoke_invite(call: Call, op: RevokeInvite) -> None:
    for row in _own_invites(call):
        if _is_named(row.hash, op.id):
            call.store.delete(row)
            return
    raise Refusal("invite_not_found", "You have no such unused invite.", next_step("list_invites"))


def _is_named(hashed: str, id_or_secret: str) -> bool:
    return (
        id_or_secret.strip().lower() == hashed[:_ID_LENGTH] or hash_secret(id_or_secret) == hashed
    )


def _own_agent(call: Call, name: str) -> MemberRow:
    """The caller's agent of that name, made if need be, and in the channel."""
    room, me = call.room, call.me
    call.check_seated()
    agent = room.directory.member_at(f"{name.strip()}@{me.org}")
    if not agent or agent.owner != me.id:
        agent = membership.add_agent(room, me, name)
        keys.announce(room, me)
    if agent.id not in call.seats:
        membership.check_open_to_more(call.channel)
    membership.seat(room, call.channel, agent)
    return agent


@Operation(May.HUMAN)
def add_agent(call: Call, op: AddAgent) -> Member:
    agent = _own_agent(call, op.name)
    membership.add_token(call.room, agent, op.token)
    seat = call.seats[agent.id]
    if op.role:
        membership.give_role(call.room, seat, op.role, call.me)
    return call.viewer.member(agent, seat)


def _token(call: Call, row: TokenRow) -> Token:
    member = call.room.members[row.member].address
    current, ends_with = row.hash == call.connection.token, row.issuer and row.issuer[:_ID_LENGTH]
    return Token(row.hash[:_ID_LENGTH], member, timestamp(row.created), current, ends_with)


@Operation(May.OWNER)
def issue_token(call: Call, op: IssueToken) -> Token:
    return _token(call, membership.add_token(call.room, call.agent, op.token))


@Operation(May.HUMAN)
def list_tokens(call: Call, op: ListTokens) -> list[Token]:
    family = [call.me, *call.room.directory.agents_of(call.me)]
    rows = (row for member in family for row in call.store.all(TokenRow, "tokens_of", member.id))
    return [_token(call, row) for row in rows]


@Operation(May.HUMAN)
def tie_tokens(call: Call, op: TieTokens) -> None:
    hashes = set(op.hashes)
    for agent in call.room.directory.agents_of(call.me):
        for token in call.store.all(TokenRow, "tokens_of", agent.id):
            is_free = not (agent.front or call.store.value("machine_by_token", token.issuer))
            if token.hash in hashes and is_free:
                call.store.update(token, issuer=call.connection.token)


@Operation(May.HUMAN, priority="essential")
def revoke_token(call: Call, op: RevokeToken) -> None:
    room, me = call.room, call.me
    prefix = op.id.strip().lower() if len(op.id.strip()) == _ID_LENGTH else hash_secret(op.id)
    for token in call.store.all(TokenRow, "tokens_starting", prefix):
        member = room.members[token.member]
        if me.admin or member.human == me.id:
            membership.revoke(room, token)
            room.log(f"{me.address} revoked a token")
            return
    raise Refusal("token_not_found", "You have no such token.", next_step("list_tokens"))


@Operation(May.HUMAN, priority="essential")
def remove_member(call: Call, op: RemoveMember) -> Again | None:
    room, member = call.room, call.known(op.name)
    if member.owner != call.me.id and not call.me.admin:
        raise permissions.forbidden("the agent's owner, or the relay's admin")
    if member.admin and sum(other.admin for other in room.members.values()) == 1:
        raise Refusal(
            "last_admin",
            "That is the only admin, and a relay needs one.",
            next_step("relay_invite"),
        )
    if again := portions.end_backlog(call, room.directory.channels_of(member), member):
        return again
    membership.remove(room, member, call.me)
    room.log(f"{call.me.address} removed {member.address}")
    return None


@Operation(May.MEMBER)
def rename(call: Call, op: Rename) -> Member:
    room, member = call.room, call.me_or_my_agent(op.agent)
    keys.keep_paths(room, member)
    renamed = workers.rename(room, member, op.name)
    # An owner's name is in its agents' account tags.
    room.changes.members.update(row.id for row in room.directory.agents_of(member))
    for one in renamed:
        room.changes.members.add(one.id)
        # A client knows its own work by the name that it signed in under, so it signs in anew.
        for connection in room.attendance[one.id].connections.keys() - {call.connection}:
            room.cut(connection)
    for channel in room.directory.channels_of(member):
        membership.redraw_charter(room, channel)
    keys.announce(room, member)
    return call.viewer.identity(member)
