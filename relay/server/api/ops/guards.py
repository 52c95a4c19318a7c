from __future__ import annotations

from relay import kept, names
from relay.errors import Refusal, next_step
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
from relay.server.log import loop_guard, messages
from relay.server.turns import kept_approvals
from relay.server.work import admission, budgets, dispatch, workers
from relay.store.rows import channel_of, seq_of


@Operation(May.OWNER, priority="essential")
def set_grant(call: Call, op: SetGrant) -> Grant:
    room = call.room
    agent = workers.front_of(room, call.agent)
    if op.who.startswith(kept.SUBJECT):
        if op.level != "default":
            raise Refusal("usage", "An approval is kept by answering its question, and only so.")
        kept_approvals.end(room, agent, op.who.removeprefix(kept.SUBJECT))
        return Grant(agent.address, op.who, op.level)
    subject = _subject(call, op.who)
    if subject == str(call.me.id) and op.level == "blocked":
        raise Refusal(
            "usage",
            "You cannot block yourself from your own agent.",
            next_step("pause_agent", agent=agent.name),
        )
    room.directory.set_grant(agent, "", subject, None if op.level == "default" else op.level)
    admission.end_thread_grants(room, agent, subject)  # or they would outrank this
    for hands in workers.with_worker(room, agent):
        dispatch.release_claims(room, hands.id)
        if op.level == "blocked":
            admission.fail_blocked(room, hands)
    admission.reconsider(room, agent)
    return Grant(agent.address, _who(call, subject), op.level)


def _subject(call: Call, who: str) -> str:
    name, org = names.split_address(who)
    if name == "*":
        return f"*@{names.checked(org, 'org', exists=True)}"
    return str(call.grantee(who).id)


def _who(call: Call, subject: str) -> str:
    if subject.isdigit():
        return call.room.members[int(subject)].address
    return f"*@{call.room.directory.org_spelled(subject.removeprefix('*@'))}"


@Operation(May.OWNER)
def list_grants(call: Call, op: ListGrants) -> list[Grant]:
    agent = workers.front_of(call.room, call.agent)
    grants = sorted(call.room.directory.grants(agent).items())
    members = ((subject, level) for subject, level in grants if level != kept.LEVEL)
    listed = [Grant(agent.address, _who(call, subject), level) for subject, level in members]

    def add(grant: Grant, thread: int | None) -> None:
        if thread:
            grant.channel = call.room.channels[channel_of(thread)].name
            grant.thread = seq_of(thread)
        listed.append(grant)

    for subject, level, root in admission.thread_grants(call.room, agent):
        add(Grant(agent.address, _who(call, subject), level), root)
    for rule, thread in kept_approvals.of_agent(call.room, agent):
        add(Grant(agent.address, kept.SUBJECT + rule, kept.LEVEL, kept.short_id(rule)), thread)
    return listed


@Operation(May.OWNER, priority="essential")
def set_budget(call: Call, op: SetBudget) -> Budget:
    room, agent = call.room, call.agent
    for member in workers.with_worker(room, agent):
        call.store.update(
            member,
            budget_turns=member.budget_turns if op.turns is None else op.turns,
            budget_usd=member.budget_usd if op.usd is None else op.usd,
        )
        room.refresh(member.id)
    return Budget(
        agent=agent.address,
        turns=agent.budget_turns,
        usd=agent.budget_usd,
        turns_used=budgets.turns_this_hour(room, agent),
        usd_used=budgets.dollars_today(room, agent),
    )


@Operation(May.OWNER, priority="essential")
def pause_agent(call: Call, op: PauseAgent) -> None:
    for agent in workers.with_worker(call.room, call.agent):
        call.store.update(agent, paused=op.paused)
        call.room.refresh(agent.id)
        if op.paused:
            dispatch.release_claims(call.room, agent.id)
        else:
            dispatch.lift_hold(call.room, agent)


@Operation(May.HOST_HUMAN, channel="moderated", priority="essential")
def pause_channel(call: Call, op: PauseChannel) -> Channel:
    dispatch.release_claims_in(call.room, call.channel.id)
    return _change(call, "paused this channel: no new turn starts", paused=True)


@Operation(May.MODERATOR)
def resume_channel(call: Call, op: ResumeChannel) -> Channel:
    loop_guard.reset(call.room, call.channel)
    return _change(call, "resumed this channel", paused=False)


@Operation(May.MODERATOR)
def set_guard(call: Call, op: SetGuard) -> Channel:
    if call.channel.streak >= op.limit > 0:  # or it would trip with nobody told
        loop_guard.reset(call.room, call.channel)
    return _change(call, f"set the loop guard to {op.limit or 'off'}", guard=op.limit)


def _change(call: Call, did: str, **settings: int) -> Channel:
    if any(getattr(call.channel, name) != value for name, value in settings.items()):
        call.store.update(call.channel, **settings)
        messages.notice(call.room, call.channel.id, f"{call.me.address} {did}.")
        call.room.refresh_channel(call.channel.id)
    return call.viewer.channel(call.channel)
