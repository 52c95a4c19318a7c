"""Linking and revoking the machines that make agents for their owners."""

from __future__ import annotations

from relay.server.core.room import Room
from relay.server.lifecycle import membership
from relay.server.log import erasure
from relay.store.machines import MachineRow
from relay.store.rows import InviteRow, MemberRow, TokenRow
from relay.text import fold


def link(room: Room, invite: InviteRow, token: str) -> MachineRow:
    """It takes the place, and the agents, of the owner's earlier machine of that name."""
    store, owner, name, channel = room.store, invite.inviter, invite.machine, invite.channel
    assert owner and name and channel
    if store.first(TokenRow, "token", token) or store.first(MachineRow, "machine_by_token", token):
        raise membership.token_in_use()
    new = MachineRow(
        owner=owner, name=name, folded=fold(name), channel=channel, linked=room.now(), token=token
    )
    if earlier := store.first(MachineRow, "machine_named", owner, new.folded):
        revoke(room, earlier)
        store.delete(earlier)
        new.id = earlier.id
    return store.insert(new)


def with_token(room: Room, token: str) -> MachineRow | None:
    machine = room.store.first(MachineRow, "machine_by_token", token)
    return machine if machine and not room.members[machine.owner].removed else None


def note_sign_in(room: Room, machine: MachineRow, public: str) -> None:
    if public:
        room.store.update(machine, key=public.partition("/")[0])
        if room.store.write("drop_box", machine.token):
            erasure.scrub(room)


def agents(room: Room, machine: MachineRow) -> list[MemberRow]:
    owned = room.directory.agents_of(room.members[machine.owner])
    return [agent for agent in owned if agent.machine == machine.id]


def revoke(room: Room, machine: MachineRow) -> None:
    if not machine.token:
        return
    for agent in agents(room, machine):
        for token in room.store.all(TokenRow, "tokens_of", agent.id):
            if token.issuer == machine.token:
                membership.revoke(room, token)
    room.store.update(machine, token=None)
