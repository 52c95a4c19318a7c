"""Which key each owner and token has, by its id and path. It only serves to give advice early."""

from __future__ import annotations

from typing import NamedTuple

from msgspec import Raw

from relay.errors import NextStep, Refusal, next_step
from relay.proofs.keys import agent_path, machine_in
from relay.protocol.events import KeysChanged
from relay.protocol.frames import encode
from relay.server.core.room import Room
from relay.server.log import erasure
from relay.store.rows import MemberRow
from relay.text import fold


class TokenKey(NamedTuple):
    token: str
    key: str
    path: str
    checks: int | None
    host: str | None


def of_member(room: Room, member: MemberRow) -> list[TokenKey]:
    return [TokenKey(*row) for row in room.store.read("keys_of", member.id)]


def of_token(room: Room, token: str | None) -> str:
    return room.store.value("token_key", token) or ""


def of_owner(room: Room, member: MemberRow) -> str:
    return room.store.value("owner_key", member.human) or ""


def paths(room: Room, human: MemberRow) -> dict[str, list[str]]:
    """Of each of their agents' keys, by its name."""
    agents = room.directory.agents_of(human)
    found = {one.id: [] if one.front else [agent_path(one.name, one.id)] for one in agents}
    for agent, path in room.store.read("key_paths_of", human.id):
        if path not in found[agent]:
            found[agent].append(path)
    return {fold(one.name): found[one.id] for one in agents}


def encoded_paths(room: Room, human: MemberRow) -> Raw:
    """Every sign-in of theirs needs these."""
    if human.id not in room.key_paths:
        room.store.put(room.key_paths, human.id, Raw(encode(paths(room, human))))
    return room.key_paths[human.id]


def note_sign_in(
    room: Room, member: MemberRow, token: str, public: str, replaced: list[str]
) -> None:
    """A human's first key becomes their owner key. So does one that has `replaced` it.

    A backup can bring back a key that was given up, and nobody must be told to link to that.
    """
    store, (key, _, path) = room.store, public.partition("/")
    if not public or store.read("token_key", token).fetchone() == (key, path):
        return
    store.write("set_token_key", token, key, path, member.is_agent or None)
    if store.write("drop_box", token):
        erasure.scrub(room)
    if member.is_agent:
        announce(room, member)
    elif of_owner(room, member) in ("", *replaced):
        set_owner_key(room, member, key)


def set_owner_key(room: Room, human: MemberRow, key: str) -> None:
    room.store.write("set_owner_key", human.id, key)
    for agent in room.directory.agents_of(human):
        room.tell(filter(None, [room.attendance[agent.id].serving]), KeysChanged(key, {}))
    announce(room, human)


def keep_paths(room: Room, agent: MemberRow) -> None:
    """Before a rename: a token that has never signed in has a key for the old name."""
    for one in of_member(room, agent) if agent.is_agent else ():
        if not one.path:
            room.store.write("set_token_key", one.token, "", agent_path(agent.name, agent.id), None)


def announce(room: Room, member: MemberRow) -> None:
    human = room.members[member.human]
    if connections := room.attendance[human.id].connections:
        room.tell(connections, KeysChanged(of_owner(room, human), paths(room, human)))


def _checking(room: Room, agent: MemberRow) -> list[TokenKey]:
    known = [one for one in of_member(room, agent) if one.checks is not None]
    # The home that made the agent keeps a token too, whose key is no use to a runner elsewhere.
    if serving := room.attendance[agent.id].serving:
        known = [one for one in known if one.token == serving.token]
    return known


def _link(agent: MemberRow, held: TokenKey) -> NextStep:
    if machine := machine_in(held.path):
        return next_step("link_machine", name=machine)
    return next_step("link_agent", agent=agent.name)


def missing_link(room: Room, agent: MemberRow) -> NextStep | None:
    """The step that gives the agent's machine its owner's key, if it is known to lack that."""
    known, owners = _checking(room, agent), of_owner(room, agent)
    if owners and known and all(one.checks and one.key != owners for one in known):
        return _link(agent, known[-1])
    return None


def check_can_prove(room: Room, agent: MemberRow, token: str | None, *, proved: bool) -> None:
    """Refuse an answer that the agent's machine would not believe."""
    known = _checking(room, agent)
    mine = of_token(room, token)
    if not known or any(not one.checks or (proved and one.key == mine) for one in known):
        return
    if mine != of_owner(room, agent) or not mine:
        cause, step = "This machine does not have your owner key", next_step("link_self")
    elif all(one.key != mine for one in known):
        cause = f"The machine of {agent.address} does not have your owner key"
        step = _link(agent, known[-1])
    else:
        cause, step = "This answer came without a proof", next_step("doctor")
    raise Refusal("unlinked", f"{cause}, so the agent would not act on it. It was not given.", step)
