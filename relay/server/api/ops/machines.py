from __future__ import annotations

import re
from typing import Any

import msgspec

from relay import names
from relay.errors import Refusal, next_step
from relay.protocol.machines import (
    DEFAULT,
    Describe,
    EnrolAgent,
    ListMachines,
    Machine,
    RevokeMachine,
    SetSetting,
)
from relay.protocol.model import Member
from relay.rules.permissions import May
from relay.server.api.call import Call
from relay.server.api.operations import Operation
from relay.server.lifecycle import keys, machines, membership
from relay.server.output import profiles
from relay.server.work import workers
from relay.store.machines import MachineRow, ProfileRow
from relay.text import fold, one_line
from relay.wording import timestamp

# Wide enough for `sonnet[1m]`, `openai/gpt-5:high` and a Bedrock ARN.
_VALUE = re.compile(r"\w[\w.:/@+\[\]-]*", re.ASCII)


def _machine(call: Call, row: MachineRow) -> Machine:
    agents = [agent.address for agent in machines.agents(call.room, row)]
    channel = call.room.channels[row.channel].name
    return Machine(row.name, channel, timestamp(row.linked), row.key, agents)


def _linked(call: Call) -> list[MachineRow]:
    return [row for row in call.store.all(MachineRow, "machines_of", call.me.id) if row.token]


@Operation(May.HUMAN)
def list_machines(call: Call, op: ListMachines) -> list[Machine]:
    return [_machine(call, row) for row in _linked(call)]


@Operation(May.HUMAN, priority="essential")
def revoke_machine(call: Call, op: RevokeMachine) -> Machine:
    linked = _linked(call)
    if not (row := next((one for one in linked if one.folded == fold(op.name).strip()), None)):
        near = names.suggestion(op.name, (one.name for one in linked))
        raise Refusal(
            "machine_not_found",
            f"You have linked no machine called {one_line(op.name, 40)}.{near}",
            next_step("list_machines"),
        )
    machines.revoke(call.room, row)
    call.room.log(f"{call.me.address} revoked a machine")
    return _machine(call, row)


@Operation(May.MACHINE)
def enrol_agent(call: Call, op: EnrolAgent) -> Member:
    room, owner, machine = call.room, call.me, call.machine
    assert machine
    channel = room.channels[machine.channel]
    agent = next((one for one in machines.agents(room, machine) if one.id == op.member), None)
    agent = agent or room.directory.member_at(f"{names.checked(op.name, exists=True)}@{owner.org}")
    if not agent or agent.machine != machine.id:
        if channel.archived or owner.id not in room.directory.seats_in[channel.id]:
            raise Refusal(
                "channel_not_found",
                f"This machine's agents join #{channel.name}, which is archived or which its "
                "owner has left. It needs a link to another channel.",
                next_step("link_machine", name=machine.name),
            )
        agent = membership.add_agent(room, owner, op.name)
        call.store.update(agent, machine=machine.id)
        membership.seat(room, channel, agent)
        keys.announce(room, owner)
    membership.add_token(room, agent, op.token, machine.token)
    seat = room.directory.seats_in[channel.id].get(agent.id)
    if seat and op.role:
        membership.give_role(room, seat, op.role, agent)
    return call.viewer.identity(agent)


@Operation(May.AGENT, stores=True, passive=True)
def describe(call: Call, op: Describe) -> None:
    if call.room.attendance[call.me.id].serving not in (None, call.connection):
        return  # its runner gets the work, so a session that is open too does not count
    settings = {name: [one_line(one, 40) for one in values] for name, values in op.settings.items()}
    fields: dict[str, Any] = {
        "runner": one_line(op.runner, 40),
        "model": one_line(op.model, 120),
        "effort": one_line(op.effort, 40),
        "machine": one_line(op.machine, 64),
        "folder": one_line(op.folder, 300),
        "branch": one_line(op.branch, 120),
        "settings": msgspec.json.encode(settings).decode(),
        "worktree": op.worktree,
        "read_only": op.read_only,
        "workers": op.workers,
    }
    if row := call.store.find(ProfileRow, call.me.id):
        call.store.update(row, **fields)
    else:
        call.store.insert(ProfileRow(id=call.me.id, **fields))
    call.store.assign(call.room.attendance[call.me.id], "in_place", op.in_place)
    call.room.changes.members.add(call.me.id)


@Operation(May.OWNER)
def set_setting(call: Call, op: SetSetting) -> None:
    """The setting is its proof, which the gateway keeps and hands to the runner."""
    room, agent = call.room, workers.front_of(call.room, call.agent)
    if not _VALUE.fullmatch(op.value):
        raise Refusal(
            "usage",
            f"'{one_line(op.value, 40)}' is no {op.setting}. Give it as the agent's CLI names "
            f"it, or say {DEFAULT}.",
        )
    if op.value != DEFAULT and (profile := call.store.find(ProfileRow, agent.id)):
        _check_taken(op, agent.address, profiles.settings(profile))
    if not call.proof:
        raise Refusal(
            "unlinked",
            "A setting is proved with your owner key, and this client has none.",
            next_step("link_self"),
        )
    keys.check_can_prove(room, agent, call.connection.token, proved=True)


def _check_taken(op: SetSetting, agent: str, taken: dict[str, list[str]]) -> None:
    if (values := taken.get(op.setting)) is None:
        raise Refusal("usage", f"The {op.setting} of {agent} cannot be set: its runner takes none.")
    if values and op.value not in values:
        raise Refusal(
            "usage", f"The {op.setting} of {agent} is one of {', '.join([*values, DEFAULT])}."
        )
