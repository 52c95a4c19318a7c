from __future__ import annotations

import itertools

from relay import limits, names
from relay.errors import Refusal, next_step
from relay.protocol.channels import (
    AddToChannel,
    Archive,
    CreateChannel,
    GetCharter,
    LeaveChannel,
    ListChannels,
    NameModerator,
    OpenDm,
    RemoveFromChannel,
    SetCharter,
    SetRole,
    SyncCharter,
)
from relay.protocol.model import Channel, Charter, Member
from relay.rules import charter, permissions
from relay.rules.permissions import May
from relay.server.api import portions
from relay.server.api.call import Call
from relay.server.api.operations import Operation
from relay.server.core.connection import Again
from relay.server.lifecycle import membership
from relay.server.log import erasure, messages
from relay.server.work import (
    wrapups,
)
from relay.store.rows import (
    ChannelRow,
    CharterRow,
    MemberRow,
    pack,
)
from relay.text import fold, unix_lines


@Operation(May.HOST_HUMAN)
def create_channel(call: Call, op: CreateChannel) -> Channel:
    name = names.checked(op.name.strip().lstrip("#＃"), "channel name")
    if call.room.directory.channel_named(name):
        raise Refusal("channel_exists", f"#{name} is taken. Choose another name.")
    guard = limits.PARTY_GUARD if op.party else limits.GUARD
    channel = call.room.directory.add_channel(ChannelRow(name=name, key=fold(name), guard=guard))
    call.store.update(membership.seat(call.room, channel, call.me), moderator=True)
    return call.viewer.channel(channel)


@Operation(May.MEMBER)
def open_dm(call: Call, op: OpenDm) -> Channel:
    room, directory, me, other = call.room, call.room.directory, call.me, call.known(op.name)
    if other is me:
        raise Refusal("usage", "A direct conversation needs someone else. Name them.")
    pair = pack([me.id, other.id])
    channel = next((row for row in room.channels.values() if row.pair == pair), None)
    seats = directory.seats_in[channel.id] if channel else {}
    if channel and me.id in seats and (other.id in seats or room.is_guest(me)):
        return call.viewer.channel(channel)
    if room.is_guest(me):
        raise permissions.forbidden("members of the relay's own org; a guest can only answer one")
    if not channel:
        stem = f"dm-{me.name[:12]}-{other.name[:12]}"
        candidates = itertools.chain([stem], (f"{stem}-{n}" for n in itertools.count(2)))
        name = next(name for name in candidates if not directory.channel_named(name))
        channel = directory.add_channel(ChannelRow(name=name, key=fold(name), pair=pair))
    # Owners come too: someone must answer an agent's questions and lift its guard.
    for id in dict.fromkeys([me.human, other.human, me.id, other.id]):
        seat = membership.seat(room, channel, room.members[id], history=True)
        is_human = not room.members[id].is_agent
        call.store.update(seat, moderator=is_human, overseer=id not in (me.id, other.id))
    return call.viewer.channel(channel)


@Operation(May.MEMBER)
def list_channels(call: Call, op: ListChannels) -> list[Channel]:
    viewer = call.viewer
    return [viewer.channel(channel) for channel in call.channels]


@Operation(May.HUMAN, channel="moderated")
def add_to_channel(call: Call, op: AddToChannel) -> Member:
    room, me, member = call.room, call.me, call.known(op.name)
    membership.check_open_to_more(call.channel)
    if member.is_agent:
        if member.owner != me.id or me.id not in call.seats:
            raise permissions.forbidden("the agent's owner, from inside the channel")
    elif room.is_guest(me):
        raise permissions.forbidden(May.HOST_HUMAN.value)
    elif member.org != room.org and not call.moderates:
        raise permissions.forbidden(May.MODERATOR.value)
    return call.viewer.member(member, membership.seat(room, call.channel, member))


@Operation(May.HUMAN, channel="moderated", archived=True, priority="essential")
def remove_from_channel(call: Call, op: RemoveFromChannel) -> Again | None:
    member = call.seated(op.name)
    if not call.overrules(member):
        if call.moderates:
            raise Refusal(
                "direct", "Neither can put the other out. Leave the conversation instead."
            )
        raise permissions.forbidden("the channel's moderators, or the agent's owner")
    return _unseat(call, member)


@Operation(May.MEMBER, archived=True, priority="essential")
def leave_channel(call: Call, op: LeaveChannel) -> Again | None:
    return _unseat(call, call.me)


def _unseat(call: Call, member: MemberRow) -> Again | None:
    if not (again := portions.end_backlog(call, [call.channel], member)):
        membership.put_out(call.room, call.channel, member, call.me)
    return again


@Operation(May.MODERATOR)
def name_moderator(call: Call, op: NameModerator) -> Member:
    member = call.seated(op.name)
    if member.is_agent:
        raise Refusal("forbidden", "Only a human can moderate. Name the agent's owner instead.")
    call.store.update(call.seats[member.id], moderator=True)
    call.room.changes.channels.add((call.channel.id, member.id))
    call.room.changes.members.add(member.id)
    return call.viewer.member(member, call.seats[member.id])


@Operation(May.MODERATOR, priority="essential")
def archive(call: Call, op: Archive) -> Channel | Again:
    room, channel = call.room, call.channel
    if channel.pair:
        raise Refusal("direct", "The two could never talk again. Leave the conversation instead.")
    wrapups.void(room, channel.id, "the channel was archived")
    if again := portions.end_backlog(call, [channel], None):
        return again
    membership.close_work(room, channel, None)
    messages.notice(room, channel.id, f"{call.me.address} archived this channel.")
    call.store.update(channel, archived=True)
    room.refresh_channel(channel.id)
    return call.viewer.channel(channel)


@Operation(May.MEMBER, in_jobs=True, channel="moderated")
def get_charter(call: Call, op: GetCharter) -> Charter:
    return call.viewer.charter(call.channel)


@Operation(May.MODERATOR)
def set_charter(call: Call, op: SetCharter) -> Charter:
    body = charter.without_table(unix_lines(op.body))
    if len(body.encode()) > limits.CHARTER:
        raise Refusal(
            "too_large",
            f"A charter may be {limits.CHARTER // limits.KIB} KiB, since every agent reads it. "
            "Shorten it, and attach the rest to a message.",
        )
    stored = call.store.find(CharterRow, call.channel.id)
    if stored and op.revision < stored.edited and stored.body != body:
        raise Refusal(
            "charter_conflict",
            "Someone changed the charter while you were editing, so yours was not stored. "
            "Merge your text with theirs, then save it again.",
            next_step("get_charter", channel=call.channel.name),
        )
    return _store_charter(call, body)


@Operation(May.MODERATOR)
def sync_charter(call: Call, op: SyncCharter) -> Charter:
    stored = call.store.find(CharterRow, call.channel.id)
    return _store_charter(call, charter.with_markers(stored.body if stored else ""))


def _store_charter(call: Call, body: str) -> Charter:
    channel, stored = call.channel, call.store.find(CharterRow, call.channel.id)
    if body != (stored.body if stored else charter.EMPTY):
        membership.redraw_charter(call.room, channel)
        if stored:
            call.store.delete(stored)
            erasure.forget(call.room, erasure.charter_id(channel.id))
        call.store.insert(CharterRow(id=channel.id, body=body, edited=channel.revision))
    return call.viewer.charter(channel)


@Operation(May.MEMBER, channel="moderated")
def set_role(call: Call, op: SetRole) -> Member:
    member = call.seated(op.name)
    if not (call.me.answers_for(member) or call.moderates):
        raise permissions.forbidden("that member, its owner or a moderator")
    membership.give_role(call.room, call.seats[member.id], op.role, call.me)
    return call.viewer.member(member, call.seats[member.id])
