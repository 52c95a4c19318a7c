"""Members, channels, seats and grants: few, and needed by every call, so kept in memory."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping

from relay import names
from relay.errors import Refusal, next_step
from relay.mentions import Roster
from relay.store.database import Store
from relay.store.rows import (
    ChannelRow,
    MemberRow,
    SeatRow,
    WebhookRow,
    log_range,
    seq_of,
)
from relay.text import fold, one_line


class Directory:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.members = {row.id: row for row in store.all(MemberRow, "all_members")}
        self.channels = {row.id: row for row in store.all(ChannelRow, "all_channels")}
        self.webhooks = {row.id: row for row in store.all(WebhookRow, "all_webhooks")}
        self._members_by_key = {row.key: row for row in self.members.values() if not row.removed}
        self._channels_by_key = {row.key: row for row in self.channels.values()}
        self._rosters: dict[int, Roster] = {}
        self.last_seq = {
            id: seq_of(store.value("last_message", *log_range(id)) or 0) for id in self.channels
        }
        self.seats_in: dict[int, dict[int, SeatRow]] = defaultdict(dict)
        self.seats_of: dict[int, dict[int, SeatRow]] = defaultdict(dict)
        for seat in store.all(SeatRow, "all_seats"):
            self.seats_in[seat.channel][seat.member] = seat
            self.seats_of[seat.member][seat.channel] = seat
        self._grants: dict[tuple[int, str], dict[str, str]] = defaultdict(dict)
        for agent, scope, subject, level in store.read("all_grants"):
            self._grants[agent, scope][subject] = level

    def member_at(self, address: str) -> MemberRow | None:
        return self._members_by_key.get(fold(address))

    def agents_of(self, owner: MemberRow) -> list[MemberRow]:
        return [row for row in self._members_by_key.values() if row.owner == owner.id]

    def grants(self, agent: MemberRow, scope: str = "") -> Mapping[str, str]:
        """Levels by member id or `*@ORG`. A scope is `thread:ID`, `delivery:ID`, or always."""
        return self._grants.get((agent.id, scope), {})

    def grant_scopes(self, agent: MemberRow) -> list[str]:
        return sorted(scope for id, scope in self._grants if id == agent.id)

    def set_grant(self, agent: MemberRow, scope: str, subject: str, level: str | None) -> None:
        if level:
            self._store.write("set_grant", agent.id, scope, subject, level)
        else:
            self._store.write("drop_grant", agent.id, scope, subject)
        self._store.put(self._grants[agent.id, scope], subject, level)

    def drop_grants_to(self, member: MemberRow) -> None:
        for (agent, scope), levels in self._grants.items():
            if str(member.id) in levels:
                self.set_grant(self.members[agent], scope, str(member.id), None)

    def org_spelled(self, org: str) -> str:
        """An org in the spelling that it already has here, so that orgs compare as they are."""
        key = fold(org)
        return next((row.org for row in self.members.values() if fold(row.org) == key), org)

    def add_member(self, name: str, org: str, owner: int | None = None) -> MemberRow:
        name, key = self._free_name(name, org)
        member = self._store.insert(MemberRow(name=name, org=org, key=key, owner=owner))
        self._store.put(self.members, member.id, member)
        self._store.put(self._members_by_key, key, member)
        return member

    def rename(self, member: MemberRow, name: str) -> None:
        self._store.put(self._members_by_key, member.key, None)
        name, key = self._free_name(name, member.org)
        self._store.update(member, name=name, key=key)
        self._store.put(self._members_by_key, key, member)
        for channel in self.seats_of[member.id]:
            self._forget_roster(channel)

    def remove_member(self, member: MemberRow) -> None:
        self._store.update(member, removed=True, admin=False)
        self._store.put(self._members_by_key, member.key, None)

    def _free_name(self, name: str, org: str) -> tuple[str, str]:
        name = names.checked(name)
        key = fold(f"{name}@{org}")
        if key in self._members_by_key:
            raise Refusal("name_taken", f"Someone in {org} is called {name}. Choose another name.")
        return name, key

    def add_webhook(self, webhook: WebhookRow) -> None:
        self._store.put(self.webhooks, webhook.id, self._store.insert(webhook))

    def drop_webhook(self, member: int) -> None:
        self._store.delete(self.webhooks[member])
        self._store.put(self.webhooks, member, None)

    def channel_named(self, name: str) -> ChannelRow | None:
        return self._channels_by_key.get(name) or self._channels_by_key.get(names.channel_key(name))

    def add_channel(self, channel: ChannelRow) -> ChannelRow:
        self._store.insert(channel)
        self._store.put(self.channels, channel.id, channel)
        self._store.put(self._channels_by_key, channel.key, channel)
        self._store.put(self.last_seq, channel.id, 0)
        return channel

    def channels_of(self, member: MemberRow) -> list[ChannelRow]:
        return [self.channels[id] for id in self.seats_of[member.id]]

    def default_channel(self, member: MemberRow) -> ChannelRow | None:
        """The one joined first. It never drifts to one of several, or to one with another org."""
        if member.first_channel in self.seats_of[member.id]:
            return self.channels[member.first_channel]
        rooms = [channel for channel in self.channels_of(member) if not channel.pair]
        orgs = {self.members[id].org for channel in rooms for id in self.seats_in[channel.id]}
        return rooms[0] if len(rooms) == len(orgs) == 1 else None

    def no_such_channel(self, member: MemberRow, name: str) -> Refusal:
        """The same whether it exists or not, so that a private channel stays unknown."""
        if not name and self.seats_of[member.id]:
            return Refusal(
                "channel_not_found",
                "You have left the channel that you joined first.",
                next_step("name_channel"),
            )
        if not name:
            return Refusal("channel_not_found", "You are in no channel. Ask for an invite.")
        typed = one_line(names.channel_key(name), 40)
        mine = (channel.name for channel in self.channels_of(member))
        return Refusal(
            "channel_not_found",
            f"You are in no channel called #{typed}.{names.suggestion(typed, mine, '#')}",
            next_step("list_channels"),
        )

    def add_seat(self, seat: SeatRow) -> SeatRow:
        self._store.insert(seat)
        self._place(seat, seat)
        return seat

    def remove_seat(self, seat: SeatRow) -> None:
        self._store.delete(seat)
        self._place(seat, None)

    def _place(self, seat: SeatRow, value: SeatRow | None) -> None:
        self._store.put(self.seats_in[seat.channel], seat.member, value)
        self._store.put(self.seats_of[seat.member], seat.channel, value)
        self._forget_roster(seat.channel)

    def seated(self, channel: int) -> list[tuple[MemberRow, SeatRow]]:
        """The members that the channel shows."""
        seats = self.seats_in[channel].values()
        return [(self.members[seat.member], seat) for seat in seats if not seat.overseer]

    def roster(self, channel: int) -> Roster:
        if channel not in self._rosters:
            self._rosters[channel] = Roster(member.address for member, _ in self.seated(channel))
        return self._rosters[channel]

    def _forget_roster(self, channel: int) -> None:
        self._rosters.pop(channel, None)
        self._store.undo.append(lambda: self._rosters.pop(channel, None))

    def resolve_in(self, channel: ChannelRow, name: str) -> MemberRow:
        return self._members_by_key[fold(self.roster(channel.id).resolve(name, f"#{channel.name}"))]

    def resolve_known(self, viewer: MemberRow, name: str, host_org: str) -> MemberRow:
        """Among those whom `viewer` may know of, so that not even an error names another."""
        nearby = {id for channel in self.seats_of[viewer.id] for id in self.seats_in[channel]}
        known = Roster(
            member.address
            for member in self._members_by_key.values()
            if viewer.admin
            or member.id in nearby
            or member.human == viewer.human
            or member.org == viewer.org == host_org
        )
        own_org = f"{name.strip().lstrip('@')}@{viewer.org}"
        address = known.resolve(own_org if known.matches(own_org) else name, "your channels")
        return self._members_by_key[fold(address)]
