from __future__ import annotations

from relay import limits
from relay.errors import Refusal, next_step
from relay.protocol.model import Wrapup
from relay.protocol.wrapup import CancelWrapup, Ready, StartWrapup, WrapupStatus
from relay.rules.permissions import May
from relay.server.api.call import Call
from relay.server.api.operations import Operation
from relay.server.log import loop_guard, mail, messages
from relay.server.work import (
    requests,
    wrapups,
)
from relay.store.rows import (
    WrapupRow,
    pack,
    unpack,
)


@Operation(May.MEMBER, in_jobs=True)
def start_wrapup(call: Call, op: StartWrapup) -> Wrapup:
    room, channel, me = call.room, call.channel, call.me
    messages.check_body(op.result)
    if round := wrapups.open_round(room, channel.id):
        raise Refusal(
            "wrapup_open",
            f"Wrap-up {round.version} is open. Say ready to it, or cancel it first.",
            next_step("ready", channel=channel.name, version=round.version),
        )
    requests.check_recipients(op.to)
    everyone = (member for member, _ in room.directory.seated(channel.id) if member.is_agent)
    asked = {member.id for member in (map(call.seated, op.to) if op.to else everyone)} - {me.id}
    if me.is_agent:
        _check_no_loose_ends(call, asked)
        loop_guard.check_wrapups(room, channel)
    latest = call.store.first(WrapupRow, "latest_wrapup", channel.id)
    version = room.next_number(latest.version if latest else 0)
    proposal = messages.post(
        room,
        channel.id,
        me,
        op.result,
        subject=f"Wrap-up {version}",
        origin=requests.origin_of(room, me, call.job),
        counted=False,
    )
    round = call.store.insert(
        WrapupRow(
            channel=channel.id,
            version=version,
            proposer=me.id,
            message=proposal.id,
            waiting=pack(asked),
        )
    )
    call.store.put(room.wrapups, channel.id, round.id)
    wrapups.tell(room, proposal, asked)
    return _checked(call, round)


@Operation(May.MEMBER)
def ready(call: Call, op: Ready) -> Wrapup:
    room, me = call.room, call.me.id
    round = call.store.first(WrapupRow, "latest_wrapup", call.channel.id)
    if not round or round.version != op.version or round.state in ("void", "expired"):
        now = f"The latest is {round.version}, {round.state}" if round else "There has been none"
        status = next_step("wrapup_status", channel=call.channel.name) if round else None
        raise Refusal("wrapup_stale", f"Wrap-up {op.version} is not open. {now}.", status)
    if me in unpack(round.ready) | {round.proposer}:
        return call.viewer.wrapup(round)
    if me not in unpack(round.waiting):
        raise Refusal("wrapup_not_asked", f"Wrap-up {op.version} does not wait for you.")
    _check_no_loose_ends(call, wrapups.members_of(round))
    waiting, agreed = unpack(round.waiting) - {me}, unpack(round.ready) | {me}
    call.store.update(round, waiting=pack(waiting), ready=pack(agreed))
    mail.mark_read(room, mail.find(room, round.message, me))
    return _checked(call, round)


@Operation(May.MEMBER)
def cancel_wrapup(call: Call, op: CancelWrapup) -> Wrapup:
    round = wrapups.open_round(call.room, call.channel.id)
    if not round:
        raise Refusal(
            "wrapup_stale",
            "No wrap-up is open.",
            next_step("wrapup_status", channel=call.channel.name),
        )
    wrapups.void(call.room, round.channel, f"{call.me.address} cancelled it")
    return call.viewer.wrapup(round)


@Operation(May.MEMBER, in_jobs=True)
def wrapup_status(call: Call, op: WrapupStatus) -> Wrapup | None:
    round = call.store.first(WrapupRow, "latest_wrapup", call.channel.id)
    if not round or not call.sight.sees(round.message):
        return None
    return call.viewer.wrapup(round)


def _check_no_loose_ends(call: Call, among: set[int]) -> None:
    if end := wrapups.loose_ends(call.room, call.channel.id, among, call.job).get(call.me.id):
        raise Refusal("not_ready", f"You still {end.what}. That has to end first.", end.step)


def _checked(call: Call, round: WrapupRow) -> Wrapup:
    call.room.changes.wrapups[round.id] = round
    call.room.schedule_in(limits.WRAPUP_QUIET, "wrapup_quiet", round.channel)
    wrapups.check_round(call.room, round.channel)
    return call.viewer.wrapup(round)
