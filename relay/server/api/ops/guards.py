from __future__ import annotations

from relay import limits, names
from relay.errors import Refusal
from relay.protocol.guards import (
    Budget,
    Grant,
    ListGrants,
    PauseAgent,
    PauseChannel,
    ResumeChannel,
    SetBudget,
    SetGrant,
    SetGuard,
)
from relay.protocol.model import Channel
from relay.rules.permissions import May
from relay.server.api.call import Call
from relay.server.api.operations import Operation
from relay.server.log import posting
from relay.server.work import admission, dispatch, ledger, presence


@Operation(May.OWNER)
def set_grant(call: Call, op: SetGrant) -> Grant:
    room = call.room
    agent = room.directory.front_of(call.agent)
    name, org = names.split_address(op.who)
    subject = f"*@{names.checked(org, 'org')}" if name == "*" else str(call.known(op.who).id)
    if subject == str(call.me.id) and op.level == "blocked":
        raise Refusal("usage", f"To stop your own agent, use `party pause {agent.name}`.")
    room.directory.set_grant(agent, "", subject, None if op.level == "default" else op.level)
    for hands in room.directory.with_worker(agent):
        ledger.release_claims(room, hands.id)
        if op.level == "blocked":
            admission.fail_blocked(room, hands)
    admission.reconsider(room, agent)
    return Grant(agent.address, _who(call, subject), op.level)


def _who(call: Call, subject: str) -> str:
    if subject.isdigit():
        return call.room.members[int(subject)].address
    return f"*@{call.room.directory.org_spelled(subject.removeprefix('*@'))}"


@Operation(May.OWNER)
def list_grants(call: Call, op: ListGrants) -> list[Grant]:
    agent = call.room.directory.front_of(call.agent)
    grants = sorted(call.room.directory.grants(agent).items())
    return [Grant(agent.address, _who(call, subject), level) for subject, level in grants]


@Operation(May.OWNER)
def set_budget(call: Call, op: SetBudget) -> Budget:
    room, agent = call.room, call.agent
    for member in room.directory.with_worker(agent):
        call.store.update(
            member,
            budget_turns=member.budget_turns if op.turns is None else op.turns,
            budget_usd=member.budget_usd if op.usd is None else op.usd,
        )
        room.stir(member.id)
    return Budget(
        agent=agent.address,
        turns=agent.budget_turns,
        usd=agent.budget_usd,
        turns_used=call.store.value("budgeted_turns", agent.id, room.now() - limits.HOUR),
        usd_used=presence.dollars_today(room, agent),
    )


@Operation(May.OWNER)
def pause_agent(call: Call, op: PauseAgent) -> None:
    for agent in call.room.directory.with_worker(call.agent):
        call.store.update(agent, paused=op.paused)
        call.room.stir(agent.id)
        if op.paused:
            ledger.release_claims(call.room, agent.id)
        else:
            dispatch.lift_hold(call.room, agent)


@Operation(May.HOST_HUMAN, channel="moderated")
def pause_channel(call: Call, op: PauseChannel) -> Channel:
    ledger.release_claims_in(call.room, call.channel.id)
    return _change(call, "paused this channel: no new turn starts", paused=True)


@Operation(May.MODERATOR)
def resume_channel(call: Call, op: ResumeChannel) -> Channel:
    posting.reset_guard(call.room, call.channel)
    return _change(call, "resumed this channel", paused=False)


@Operation(May.MODERATOR)
def set_guard(call: Call, op: SetGuard) -> Channel:
    if call.channel.streak >= op.limit > 0:  # or it would trip with nobody told
        posting.reset_guard(call.room, call.channel)
    return _change(call, f"set the loop guard to {op.limit or 'off'}", guard=op.limit)


def _change(call: Call, did: str, **settings: int) -> Channel:
    if any(getattr(call.channel, name) != value for name, value in settings.items()):
        call.store.update(call.channel, **settings)
        posting.notice(call.room, call.channel.id, f"{call.me.address} {did}.")
        call.room.stir_channel(call.channel.id)
    return call.views.channel(call.channel, call.me)
