from __future__ import annotations

from msgspec.structs import replace

from relay.errors import Refusal, next_step
from relay.proofs.keys import PREFIX as KEY_PREFIX
from relay.protocol import VERSION
from relay.protocol.session import NO_PATHS, Abandon, Hello, Join, Welcome, hash_secret
from relay.rules.permissions import May
from relay.server.api.call import Call, live_job
from relay.server.api.operations import Operation
from relay.server.core import waiting
from relay.server.lifecycle import keys, machines, membership
from relay.store.machines import MachineRow
from relay.store.rows import (
    ChannelRow,
    InviteRow,
    MemberRow,
    TokenRow,
    TurnRow,
)


@Operation(May.ANYONE)
def hello(call: Call, op: Hello) -> Welcome:
    _check_protocol(call, op.protocol)
    hashed = hash_secret(op.token)
    if KEY_PREFIX in op.token:
        raise Refusal(
            "not_signed_in",
            "A token's second word is a key, which this client should not have sent. Upgrade it, "
            "or give it only the first word. If you do not trust this relay, replace the key.",
            next_step("replace_key"),
        )
    if token := call.store.first(TokenRow, "token", hashed):
        keys.note_sign_in(call.room, call.room.members[token.member], hashed, op.key, op.replaced)
        return _sign_in(call, call.room.members[token.member], hashed)
    if machine := machines.with_token(call.room, hashed):
        machines.note_sign_in(call.room, machine, op.key)
        return _sign_in_machine(call, machine, hashed)
    if turn := call.store.first(TurnRow, "turn_by_token", hashed):
        call.job = live_job(call.room, turn.delivery, turn.fence)
        call.store.assign(call.connection, "job", (turn.delivery, turn.fence))
        return _sign_in(call, call.room.members[turn.agent], hashed)
    lost = "is newer than the backup that the relay was restored from, " * bool(call.room.floor)
    raise Refusal(
        "not_signed_in",
        f"This relay does not know that token: it {lost}was revoked, or is for another relay. "
        "Ask for a new invite.",
        next_step("join"),
    )


@Operation(May.ANYONE)
def join(call: Call, op: Join) -> Welcome:
    _check_protocol(call, op.protocol)
    room, hashed = call.room, hash_secret(op.token)
    invite = call.store.first(InviteRow, "invite", hash_secret(op.secret))
    if invite and invite.used_by == hashed:
        welcome = hello(call, Hello(op.token, op.protocol))
        needs_seat = invite.channel and not invite.machine
        if not needs_seat or welcome.me.id in room.directory.seats_in[invite.channel or 0]:
            return _with_box(call, welcome, invite)
    if not invite or invite.used_by or invite.expires < room.now():
        how = "is unknown or revoked" if not invite else "was used" if invite.used_by else "expired"
        raise Refusal("invite_invalid", f"That invite {how}. Each works once; ask for a new one.")
    if invite.machine:
        machine = machines.link(room, invite, hashed)
        call.store.update(invite, used_by=hashed)
        room.log(f"a machine of {room.members[machine.owner].address} was linked")
        return _with_box(call, _sign_in_machine(call, machine, hashed), invite)
    member = room.members[invite.member] if invite.member else _newcomer(call, invite, op)
    call.store.update(invite, used_by=hashed)
    known_token = call.store.first(TokenRow, "token", hashed)
    membership.add_token(room, member, op.token)
    room.log(f"{member.address} joined by {invite.kind} invite")
    # Whoever recovers an admin has lost the home that held the key.
    lost_key = invite.kind == "admin" and not known_token and bool(keys.of_owner(room, member))
    if lost_key:
        keys.set_owner_key(room, member, "")
    return replace(_with_box(call, _sign_in(call, member, hashed), invite), lost_key=lost_key)


def _with_box(call: Call, welcome: Welcome, invite: InviteRow) -> Welcome:
    """It is dropped once that token signs in with the keys."""
    call.store.write("hand_out_box", invite.used_by, invite.hash)
    return replace(welcome, box=call.store.value("box", invite.hash))


def _newcomer(call: Call, invite: InviteRow, op: Join) -> MemberRow:
    room, directory = call.room, call.room.directory
    org = directory.org_spelled(invite.org)
    # A member who brings the token that they already have just gains a channel.
    token = call.store.first(TokenRow, "token", hash_secret(op.token))
    member = room.members[token.member] if token else None
    channel = room.channels[invite.channel] if invite.channel else None
    if channel and channel.archived:
        raise Refusal("invite_invalid", "That invite's channel was archived. Ask for a new one.")
    if member and (member.is_agent or member.org != org):
        raise membership.token_in_use()
    if member and channel and member.id in directory.seats_in[channel.id]:
        raise Refusal(
            "already_member",
            f"{member.address} is in #{channel.name} already, so the invite is still unused.",
            next_step("join_as"),
        )
    if invite.kind == "admin" and not member:
        member = directory.member_at(f"{op.name}@{org}")
    if not member or member.is_agent:
        member = directory.add_member(op.name, org)
    if invite.kind == "admin":
        call.store.update(member, admin=True)
        channel = directory.channel_named("general")
        channel = channel or directory.add_channel(ChannelRow(name="general", key="general"))
    if channel and not channel.archived and member.id not in directory.seats_in[channel.id]:
        seat = membership.seat(room, channel, member, history=invite.history)
        call.store.update(seat, moderator=invite.kind == "admin")
    return member


def _check_protocol(call: Call, theirs: int) -> None:
    if call.connection.member:
        raise Refusal("bad_request", "This connection is signed in already. Open another.")
    if theirs != VERSION:
        older = "this relay" if theirs > VERSION else "your party-tui"
        raise Refusal(
            "incompatible",
            f"The relay speaks protocol {VERSION} and you speak {theirs}. Upgrade {older}.",
        )


def _sign_in(call: Call, member: MemberRow, token: str) -> Welcome:
    room, connection = call.room, call.connection
    call.store.assign(connection, "member", member)
    call.store.assign(connection, "token", token)
    call.store.put(room.attendance[member.id].connections, connection, True)
    job, call.me = call.job, member
    channel = room.channels[job.channel] if job else room.directory.default_channel(member)
    seat = room.directory.seats_in[channel.id].get(member.id) if channel else None
    return Welcome(
        me=call.viewer.identity(member, seat),
        relay=room.id,
        org=room.org,
        epoch=room.epoch,
        channel=channel.name if channel else None,
        job=job.seq if job else None,
        owner_key=keys.of_owner(room, member),
        encoded_paths=NO_PATHS if member.is_agent else keys.encoded_paths(room, member),
    )


def _sign_in_machine(call: Call, machine: MachineRow, token: str) -> Welcome:
    room, connection = call.room, call.connection
    call.me = owner = room.members[machine.owner]
    call.store.assign(connection, "member", owner)
    call.store.assign(connection, "is_machine", True)
    call.store.assign(connection, "token", token)
    # Clients tell identities apart by their ids, so a machine's can be no member's.
    me = call.viewer.identity(owner)
    return Welcome(
        me=replace(me, name=machine.name, kind="machine", id=-machine.id, admin=False),
        relay=room.id,
        org=room.org,
        epoch=room.epoch,
        channel=room.channels[machine.channel].name,
        owner_key=keys.of_owner(room, owner),
    )


@Operation(May.MEMBER, in_jobs=True, limited=False, passive=True)
def abandon(call: Call, op: Abandon) -> None:
    if waiter := call.connection.waiters.get(op.call):
        waiting.stop(call.room, waiter)
