"""One open tab: a connection to the relay as its device's member, and where in the room it is."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import tzinfo
from zoneinfo import ZoneInfo

from party_tui.state.log import Log
from party_tui.state.room import Room
from party_tui.state.store import RoomStore
from party_tui.web.access.accounts import signed_out
from party_tui.web.access.devices import Device
from party_tui.web.commands import Typing
from party_tui.web.hub import Hub
from party_tui.web.route import Route
from party_tui.web.snapshots import Snapshots
from party_tui.web.views import layout
from party_tui.web.views.view import View
from relay.errors import Refusal
from relay.protocol import events
from relay.protocol.chat import Who
from relay.protocol.session import Abandon

_MOST_TABS = 500  # of one member
_SETTLE_SECONDS = 2
_SETTLE_ROUNDS = 4


@asynccontextmanager
async def open_tab(hub: Hub, device: Device, route: Route) -> AsyncIterator[Tab]:
    login = await asyncio.to_thread(hub.accounts.login, device.account, watch=device.watch)
    if hub.tabs[device.account] >= _MOST_TABS:
        raise Refusal("rate_limited", f"{device.member} has {_MOST_TABS} tabs open. Close some.")
    with hub.client(login) as client:
        store = RoomStore(
            client,
            device.member,
            route.channel or login.channel,
            hub.drafts(device.account),
            is_local=login.is_local,
        )
        tab = Tab(hub, device, store, route, login.token)
        hub.listeners.add(tab.recheck)
        hub.tabs[device.account] += 1
        try:
            await store.start()
            yield tab
        finally:
            hub.listeners.discard(tab.recheck)
            hub.tabs[device.account] -= 1
            tab.view.snapshots.clear()
            store.turns.close_all()


class Tab:
    """`changed` is set when the page should be drawn again.

    Whoever takes it elsewhere or sends it a frame holds `busy`, so frames keep their order.
    """

    def __init__(
        self, hub: Hub, device: Device, store: RoomStore, route: Route, token: str
    ) -> None:
        self.hub = hub
        self._token = token
        self._home_revision = hub.accounts.home.revision()
        self.store = store
        self.changed = asyncio.Event()
        self.busy = asyncio.Lock()
        self.sending = asyncio.Lock()
        self.view = View(
            store=store,
            snapshots=Snapshots(self.changed.set),
            devices=hub.devices,
            device=device,
            route=route,
            push_key=hub.sender.vapid.public,
            is_demo=hub.is_demo,
            zone=zone_named(device.zone),
        )
        self._is_forgotten = False
        store.on_change = lambda topics: self.changed.set()
        client = store.client
        self._tell_store, client.on_event = client.on_event, self._heard
        self._reload_store, client.on_connect = client.on_connect, self._connected

    @property
    def room(self) -> Room:
        return self.store.room

    def recheck(self) -> None:
        self._is_forgotten = not self.hub.accounts.identity(self.view.device.account)
        self.changed.set()

    async def check_key(self) -> None:
        """After the owner key is replaced the browser must connect again, and so get the new."""
        accounts, device = self.hub.accounts, self.view.device
        if self._home_revision != (revision := accounts.home.revision()):
            self._home_revision = revision
            login = await asyncio.to_thread(accounts.login, device.account, watch=device.watch)
            if login.token != self._token:
                raise Refusal("key_replaced", "The owner key was replaced.")

    def check_access(self) -> Device:
        """Before each frame, in either direction."""
        device, outage = self.hub.devices.get(self.view.device.id), self.store.outage
        if not device or self._is_forgotten:
            raise signed_out()
        if outage and outage.code == "not_signed_in":
            raise Refusal("not_signed_in", "The relay no longer knows you. Ask for a new link.")
        self.view.device = device
        return device

    def render(self) -> layout.Page:
        self.check_access()
        self._follow_route()
        self.changed.clear()
        return layout.render(self.view)

    async def go(self, route: Route, reading: int = 0) -> None:
        """Returns when there is a whole page to show, so that none flashes by half loaded."""
        async with self.busy:
            view, log = self.view, self.room.here.log
            view.route, view.typing, view.offer, view.drawn = route, Typing(), None, {}
            view.unfolded.clear()
            self.store.turns.close_all()
            view.snapshots.clear()
            wanted = (reading or route.seq) if route.page == "chat" else 0
            if not wanted and log.more_after:
                log.reading = None
                self.store.load(log)
            try:
                async with asyncio.timeout(_SETTLE_SECONDS):
                    await self._settle(wanted)
            except (TimeoutError, Refusal):
                self.room.here.log.reading = wanted or None  # for when the relay is back
        self.changed.set()

    async def _settle(self, wanted: int) -> None:
        store = self.store
        is_new = not store.ready.is_set()
        while not (store.ready.is_set() or store.outage):
            self.changed.clear()
            await self.changed.wait()
        self._follow_route()
        if wanted and self.room.channel_called(self.view.route.channel):
            if wanted > self.room.channel.last_seq:
                await self._hear_news()
            await store.reach(min(wanted, self.room.channel.last_seq))
        for number in range(_SETTLE_ROUNDS):
            self.render()  # which asks for what it lacks
            store.require_relay()
            await asyncio.sleep(0)  # the tasks that it started make their calls
            if not (number or is_new):
                await self._hear_news()
            await store.client.wait_for_reads()
            await asyncio.sleep(0)  # and take a reply that has only just come
            if loading := list(self.view.snapshots.loading.values()):
                await asyncio.wait(loading)
            if not self.changed.is_set():
                break

    async def _hear_news(self) -> None:
        """The call does nothing, and its reply follows the events that are on their way."""
        await self.store.call(Abandon(0))

    def _follow_route(self) -> None:
        route, room = self.view.route, self.room
        name = room.channel_called(route.channel) if route.channel else None
        if name and name != room.here.name:
            self.store.enter(name)
        root = route.seq if name and route.page == "thread" else None
        if root and (message := self.store.message(root)):
            root = message.thread or root
        if root != (room.here.thread and room.here.thread.thread):
            room.here.thread = Log(room.here.name, root) if root else None
            if room.here.thread:
                self.store.load(room.here.thread)

    def _connected(self) -> None:
        self._reload_store()
        self.store.want_inbox()  # every page counts it, and now it costs no round trip
        self.view.snapshots.outdate_all()

    def _heard(self, event: events.Event) -> None:
        self._tell_store(event)
        if isinstance(event, events.MemberChanged | events.MemberLeft):
            self.view.snapshots.outdate((Who, event.channel))
        elif isinstance(event, events.Posted) and event.message.redacts:
            self.view.snapshots.clear()


def zone_named(name: str) -> tzinfo | None:
    """None for one that this machine does not know."""
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        return None
