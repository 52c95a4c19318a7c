"""A channel as it stands for one member. It holds counts, and nobody's text."""

from relay.protocol import model
from relay.server.core.room import Room
from relay.store.rows import ChannelRow, MemberRow, log_range, unpack


def channel_summary(room: Room, me: MemberRow, row: ChannelRow) -> model.Channel:
    view = model.Channel(
        name=row.name,
        last_seq=room.directory.last_seq[row.id],
        guard=row.guard,
        guarded=row.guarded,
        paused=row.paused,
        archived=row.archived,
        moderator=me.admin,
    )
    if seat := room.directory.seats_in[row.id].get(me.id):
        view.first_seq, view.read_seq = seat.first_seq, seat.read_seq
        view.moderator |= seat.moderator
        unread = log_range(row.id, seat.read_seq + 1)
        view.unread = room.store.value("unread_count", *unread, me.id)
        owed = room.store.value("open_work_count", me.id, row.id) if me.is_agent else 0
        view.mentions = min(owed + room.store.value("open_mail_count", me.id, row.id), 999)
        if row.pair and not seat.overseer:
            peer = room.members[min(unpack(row.pair) - {me.id})]
            view.peer = None if peer.removed else peer.address
    return view
