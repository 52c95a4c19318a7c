"""Decides what is pushed: whatever reaches a member's inbox and is still unseen a moment later.

Going by the inbox means that reading in any face prevents a push, and that nothing is missed
while this server or the relay is down.
"""

from __future__ import annotations

import asyncio
import logging
from collections import deque
from contextlib import suppress

from party_tui.state import phrases
from party_tui.state.room import Room
from party_tui.web.access.accounts import Accounts
from party_tui.web.access.devices import Account, Device
from party_tui.web.push.sender import Notification, Sender
from party_tui.web.route import Route
from relay import limits
from relay.client import Client
from relay.errors import Refusal
from relay.protocol import events
from relay.protocol.chat import History, Observe
from relay.protocol.mailbox import Inbox, InboxItem
from relay.text import one_line

log = logging.getLogger("web")

_TIME_TO_SEE = 1.5
_MOST_AT_ONCE = 5
_FIRST_RETRY, _LONGEST_RETRY = 2, 10 * limits.MINUTE


class Notifier:
    """Keeps one `Watcher` for each member who has a device that takes pushes."""

    def __init__(self, accounts: Accounts, sender: Sender) -> None:
        self._accounts = accounts
        self._sender = sender
        self._watchers: dict[Account, Watcher] = {}

    def follow_devices(self) -> None:
        wanted = {one.account for one in self._accounts.devices.all() if one.push}
        wanted = set(filter(self._accounts.identity, wanted))
        for account in wanted - self._watchers.keys():
            self._watchers[account] = Watcher(self._accounts, account, self._sender)
        for account in self._watchers.keys() - wanted:
            self._watchers.pop(account).task.cancel()

    def saw(self, account: Account, items: list[tuple[str, int]]) -> None:
        if watcher := self._watchers.get(account):
            watcher.seen.extend(items)

    async def close(self) -> None:
        tasks = [watcher.task for watcher in self._watchers.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


class Watcher:
    def __init__(self, accounts: Accounts, account: Account, sender: Sender) -> None:
        self.seen: deque[tuple[str, int]] = deque(maxlen=1000)
        self._accounts = accounts
        self._account = account
        self._sender = sender
        self._room = Room("", "")
        self._due = asyncio.Event()
        self._failures: dict[str, int] = {}  # in a row, by device
        self._resting: set[str] = set()
        self.task = asyncio.create_task(self._run())

    async def _run(self) -> None:
        while True:
            try:
                await self._watch()
            except Refusal as refusal:
                log.warning("cannot push for now: %s", refusal.message)
                await asyncio.sleep(limits.MINUTE)

    async def _watch(self) -> None:
        login = await asyncio.to_thread(self._accounts.login, self._account, watch=True)
        client, room = Client(login.url, login.token), self._room

        def connected() -> None:
            room.me = client.welcome.me.address
            observed = client.submit(Observe(), then=room.start_over, resend=False)
            observed.add_done_callback(asyncio.Future.exception)
            self._due.set()

        def heard(event: events.Event) -> None:
            if isinstance(event, events.MemberChanged) and event.member.id == client.welcome.me.id:
                room.me = event.member.address
            room.apply(event)
            deliveries = event.message.deliveries if isinstance(event, events.Posted) else []
            if any(each.to == room.me for each in deliveries):
                self._due.set()

        client.on_connect, client.on_event = connected, heard
        await client.start()
        try:
            while await self._due.wait():
                self._due.clear()
                await self._push_unseen(client)
        finally:
            await client.close()

    async def _push_unseen(self, client: Client) -> None:
        arrived = {_place(item) for item in await client.call(Inbox(limit=limits.LISTED))}
        await asyncio.sleep(_TIME_TO_SEE)
        inbox = await client.call(Inbox(limit=limits.LISTED))
        items = [item for item in inbox if _place(item) in arrived]
        devices = [
            device
            for device in self._accounts.devices.all()
            if device.account == self._account and device.push and device.id not in self._resting
        ]
        await asyncio.gather(*(self._push_to(device, items, client) for device in devices))

    async def _push_to(self, device: Device, items: list[InboxItem], client: Client) -> None:
        new = [item for item in items if item.seq > device.pushed.get(item.channel, 0)]
        unseen = [item for item in new if _place(item) not in self.seen]
        batches = [unseen] if len(unseen) > _MOST_AT_ONCE else [[item] for item in unseen]
        pushed = dict(device.pushed)
        for batch in batches:
            failure = await self._sender.send(device.id, await self._describe(batch, client))
            if failure and failure.retry_after is not None:
                self._retry(device.id, failure.retry_after)
                break
            self._failures.pop(device.id, None)
            pushed.update(map(_place, batch))
        else:
            pushed.update(map(_place, new))
        if pushed != device.pushed:
            await asyncio.to_thread(self._accounts.devices.update, device.id, pushed=pushed)

    def _retry(self, device_id: str, least: float) -> None:
        def wake() -> None:
            self._resting.discard(device_id)
            self._due.set()

        failures = self._failures[device_id] = self._failures.get(device_id, -1) + 1
        self._resting.add(device_id)
        delay = min(_FIRST_RETRY << failures, _LONGEST_RETRY)
        asyncio.get_running_loop().call_later(max(least, delay), wake)

    async def _describe(self, batch: list[InboxItem], client: Client) -> Notification:
        room, item = self._room, batch[-1]
        title = f"{phrases.inbox_title(room, item)} in {room.title(item.channel)}"
        if len(batch) > 1:
            return Notification(f"{len(batch)} things need you", title, Route("home").url)
        text = ""
        with suppress(Refusal):  # the member may just have left that channel
            page = await client.call(History(item.channel, since=item.seq - 1, limit=1))
            text = next((each.body for each in page.messages if each.seq == item.seq), "")
        link = Route("chat", item.channel, item.seq).url
        return Notification(one_line(title, 200), one_line(text, 300), link)


def _place(item: InboxItem) -> tuple[str, int]:
    return item.channel, item.seq
