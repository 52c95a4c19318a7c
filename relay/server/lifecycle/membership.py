"""Coming into and going out of channels and the relay."""

from __future__ import annotations

from relay import limits
from relay.errors import Refusal
from relay.protocol.events import ChannelLeft, CharterChanged, MemberLeft
from relay.protocol.session import hash_secret
from relay.server.core.room import Room
from relay.server.log import erasure, mail, messages
from relay.server.turns import kept_approvals
from relay.server.work import admission, decisions, endings, ledger, rule_proofs, workers
from relay.store.deliveries import MailRow, WorkRow
from relay.store.machines import ProfileRow
from relay.store.rows import (
    LAST_SEQ,
    ChannelRow,
    InviteRow,
    MemberRow,
    SeatRow,
    TokenRow,
    TurnRow,
    message_id,
)
from relay.text import fold, one_line


def check_open_to_more(channel: ChannelRow) -> None:
    if channel.pair:
        raise Refusal("direct", "A direct conversation is for two. Use a channel instead.")


def add_agent(room: Room, owner: MemberRow, name: str) -> MemberRow:
    if room.is_guest(owner) and len(room.directory.agents_of(owner)) >= limits.GUEST_AGENTS:
        raise Refusal(
            "too_many_agents", f"A guest may have {limits.GUEST_AGENTS} agents. Remove one first."
        )
    return room.directory.add_member(name, owner.org, owner.id)


def seat(room: Room, channel: ChannelRow, member: MemberRow, *, history: bool = False) -> SeatRow:
    """Put a member in a channel, with its worker, unless it is there already."""
    directory = room.directory
    seats = directory.seats_in[channel.id]
    if member.id not in seats:
        last_seq = directory.last_seq[channel.id]
        first_seq = 1 if history or member.org == room.org else last_seq + 1
        if member.human in seats:
            first_seq = seats[member.human].first_seq
        row = SeatRow(channel=channel.id, member=member.id, first_seq=first_seq, read_seq=last_seq)
        directory.add_seat(row)
        for connection in room.attendance[member.id].connections:
            room.subscribe(connection, channel.id)
        room.changes.channels.add((channel.id, member.id))
        room.refresh(member.id)
        redraw_charter(room, channel)
        if not channel.pair:
            room.store.update(member, first_channel=member.first_channel or channel.id)
            if member.org != room.org and not member.is_agent:
                text = f"{member.address} joined as a guest, and can read what is written here."
                messages.notice(room, channel.id, text)
    if worker := workers.worker_of(room, member):
        seat(room, channel, worker)
    return seats[member.id]


def unseat(room: Room, channel: ChannelRow, member: MemberRow) -> None:
    """Take a member out with those that depend on it. What they owed or asked for ends."""
    directory, store = room.directory, room.store
    for other in list(directory.seats_in[channel.id]):
        if member.id in (room.members[other].owner, room.members[other].front):
            unseat(room, channel, room.members[other])
    row = directory.seats_in[channel.id].get(member.id)
    if not row:
        return
    close_work(room, channel, member)
    end = message_id(channel.id, LAST_SEQ)
    for unread in store.all(MailRow, "mail_inbox_in_channel", member.id, channel.id, end):
        mail.withdraw(room, unread, "removed")
    for contract in ledger.open_contracts(room, channel.id):
        if contract.asker == member.id:
            store.update(contract, verdict="blocked")
    for invite in store.all(InviteRow, "unused_invites", 0):
        if invite.channel == channel.id and invite.inviter == member.id:
            store.delete(invite)
    for other in directory.seats_in[channel.id]:  # or a new invite would bring these back
        admission.end_thread_grants(room, room.members[other], str(member.id), channel.id)
    directory.remove_seat(row)
    if row.role:
        erasure.forget(room, erasure.role_id(row))
    attendance = room.attendance[member.id]
    store.put(attendance.shown, channel.id, None)
    for connection in attendance.connections:
        store.put(connection.following, channel.id, None)
        room.subscribe(connection, channel.id)
    room.tell(attendance.connections, ChannelLeft(channel.name))
    room.tell(room.observers[channel.id], MemberLeft(channel.name, member.id))
    room.notify(("member", member.id))
    room.schedule("wrapup", channel.id)
    redraw_charter(room, channel)


def put_out(room: Room, channel: ChannelRow, member: MemberRow, by: MemberRow) -> None:
    """Unseat someone against their will. For a person, the channel is told."""
    unseat(room, channel, member)
    if member.is_agent or member is by:
        return
    text = f"{by.address} removed {member.address} from this channel."
    if ended := end_ways_back(room, member, channel):
        invites = "1 unused invite" if ended == 1 else f"{ended} unused invites"
        text += f" That ended {invites} for {member.org}, which could have let them back."
    if not (channel.pair or channel.archived):
        messages.notice(room, channel.id, text)


def end_ways_back(room: Room, person: MemberRow, channel: ChannelRow | None) -> int:
    """An invite works for whoever has it, so any for their org may be in their hands."""
    ended = [
        invite
        for invite in room.store.all(InviteRow, "unused_invites", room.now())
        if invite.kind in ("colleague", "guest")
        and fold(invite.org) == fold(person.org)
        and (not channel or invite.channel == channel.id)
    ]
    for invite in ended:
        room.store.delete(invite)
    return len(ended)


def close_work(room: Room, channel: ChannelRow, member: MemberRow | None) -> None:
    """What a member owes or asked for there or, with None, all of it."""
    for decision in decisions.pending_in(room, channel.id):
        if not member or decision.agent == member.id:
            decisions.withdraw(room, decision)
    for work in room.store.all(WorkRow, "open_work_of", channel.id, member and member.id):
        if work.open:
            endings.abort(room, work, "removed", why_closed(channel, member))


def why_closed(channel: ChannelRow, member: MemberRow | None) -> str:
    if member:
        return f"{member.address} is no longer in #{channel.name}."
    return f"#{channel.name} was archived."


def dependents(room: Room, member: MemberRow) -> list[MemberRow]:
    """A human's agents, or a front's worker."""
    agents = room.directory.agents_of(room.members[member.human])
    return [agent for agent in agents if member.id in (agent.owner, agent.front)]


def remove(room: Room, member: MemberRow, by: MemberRow) -> None:
    directory, store = room.directory, room.store
    for dependent in dependents(room, member):
        if not dependent.removed:
            remove(room, dependent, by)
    for channel in directory.channels_of(member):
        put_out(room, channel, member, by)
    if not member.is_agent:
        end_ways_back(room, member, None)
    for token in store.all(TokenRow, "tokens_of", member.id):
        store.delete(token)
    for invite in store.all(InviteRow, "unused_invites", 0):
        if member.id in (invite.inviter, invite.member):
            store.delete(invite)
    drop_webhook(room, member)
    if member.is_agent:
        _erase_agent(room, member)
    directory.drop_grants_to(member)
    directory.remove_member(member)
    for connection in room.attendance[member.id].connections:
        room.cut(connection)


def _erase_agent(room: Room, agent: MemberRow) -> None:
    """What was kept of its machine and its commands, which nobody could list or end any more."""
    if profile := room.store.find(ProfileRow, agent.id):
        room.store.delete(profile)
    for rule, _ in list(kept_approvals.of_agent(room, agent)):
        kept_approvals.end(room, agent, rule)
    rule_proofs.erase_all(room, agent)
    erasure.scrub(room)


def drop_webhook(room: Room, member: MemberRow) -> None:
    if member.id in room.directory.webhooks:
        room.directory.drop_webhook(member.id)
        erasure.scrub(room)  # its URL and its key are secrets
        room.refresh(member.id)


def revoke(room: Room, token: TokenRow) -> None:
    """End a token, those that end with it, and the job tokens that may have been made with it."""
    room.store.delete(token)
    member = room.members[token.member]
    for connection in room.attendance[member.id].connections:
        if connection.token == token.hash or connection.job:
            room.cut(connection)
    for turn in room.store.all(TurnRow, "turns_with_token", member.id, token.hash):
        room.store.update(turn, token=None)
    for dependent in dependents(room, member):
        for derived in room.store.all(TokenRow, "tokens_of", dependent.id):
            if derived.issuer == token.hash:
                revoke(room, derived)


def add_token(room: Room, member: MemberRow, token: str, issuer: str | None = None) -> TokenRow:
    hashed = hash_secret(token)
    existing = room.store.first(TokenRow, "token", hashed)
    if (existing and existing.member != member.id) or room.store.value("machine_by_token", hashed):
        raise token_in_use()
    row = TokenRow(hash=hashed, member=member.id, created=room.now(), issuer=issuer)
    return existing or room.store.insert(row)


def token_in_use() -> Refusal:
    return Refusal("token_in_use", "That token belongs to someone else. Make a new one.")


def give_role(room: Room, seat: SeatRow, role: str, by: MemberRow) -> None:
    room.store.update(seat, role_by=by.id)
    if seat.role != (role := one_line(role, 500)):
        if seat.role:
            erasure.forget(room, erasure.role_id(seat))
        room.store.update(seat, role=role)
        room.changes.members.add(seat.member)
        redraw_charter(room, room.channels[seat.channel])


def redraw_charter(room: Room, channel: ChannelRow) -> None:
    room.store.update(channel, revision=channel.revision + 1)
    room.tell(room.observers[channel.id], CharterChanged(channel.name, channel.revision))
