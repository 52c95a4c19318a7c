"""What all of the server's requests and tabs share."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from party_tui.state.drafts import Drafts
from party_tui.web.access.accounts import Accounts
from party_tui.web.access.codes import Guesses
from party_tui.web.access.devices import Account, Device
from party_tui.web.access.site import Site
from party_tui.web.push.encryption import Vapid
from party_tui.web.push.notifier import Notifier
from party_tui.web.push.sender import Sender
from relay.client import Client
from relay.rules.targets import Network
from runner.identity.home import Login


class Hub:
    """`listeners` are called when the devices or the home's identities have changed."""

    def __init__(
        self, accounts: Accounts, site: Site, push_networks: Sequence[Network], *, is_demo: bool
    ) -> None:
        self.accounts = accounts
        self.devices = accounts.devices
        self.site = site
        self.is_demo = is_demo
        self.guesses = Guesses()
        vapid = Vapid(accounts.folder / "push.key")
        self.sender = Sender(self.accounts, vapid, push_networks)
        self.notifier = Notifier(accounts, self.sender)
        self.listeners: set[Callable[[], object]] = set()
        self.tabs: Counter[Account] = Counter()
        self._drafts: dict[Account, Drafts] = {}
        self._known: tuple[list[Device], object] = [], None
        self._closing: set[asyncio.Task[None]] = set()

    @contextmanager
    def client(self, login: Login) -> Iterator[Client]:
        """Not yet started. The browser does not wait for the round trip that closes it."""
        client = Client(login.url, login.token)
        try:
            yield client
        finally:
            self._closing.add(task := asyncio.create_task(client.close()))
            task.add_done_callback(self._closing.discard)

    def drafts(self, account: Account) -> Drafts:
        """Comments on a change. A message's draft is in the browser, which has it when offline."""
        if account not in self._drafts:
            self._drafts[account] = Drafts(self.accounts.folder / "drafts" / account.slot)
        return self._drafts[account]

    async def close(self) -> None:
        await self.notifier.close()
        for drafts in self._drafts.values():
            drafts.close()
        await asyncio.gather(*self._closing)

    def notice_changes(self) -> None:
        now = self.devices.all(), self.accounts.home.revision()
        if now != self._known:
            self._known = now
            self.notifier.follow_devices()
            for listener in list(self.listeners):
                listener()
