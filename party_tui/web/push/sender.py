"""Posting one notification to a device's push service."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import msgspec
from msgspec import Struct

from party_tui.web.access.accounts import Accounts
from party_tui.web.access.devices import Account, Subscription
from party_tui.web.push import encryption
from relay import limits
from relay.errors import Refusal
from relay.rules import targets
from relay.webhooks import sending
from relay.webhooks.sending import Failure

log = logging.getLogger("web")

_KEPT_FOR = limits.DAY  # by the push service, while the device is off


class Notification(Struct):
    title: str
    body: str
    url: str


class Sender:
    """`allowed` are the private networks that a push address may be in, as for webhooks."""

    def __init__(
        self, accounts: Accounts, vapid: encryption.Vapid, allowed: Sequence[targets.Network]
    ) -> None:
        self.vapid = vapid
        self._accounts = accounts
        self._devices = accounts.devices
        self._allowed = allowed
        self._threads = ThreadPoolExecutor(8)  # its own, so a slow service delays no sign-in

    def _networks(self, account: Account) -> Sequence[targets.Network]:
        """They are closed to another company's devices. This blocks."""
        return self._allowed if self._allowed and self._accounts.is_of_users_org(account) else ()

    async def check(self, account: Account, subscription: Subscription) -> None:
        encryption.browser_keys(subscription)
        loop = asyncio.get_running_loop()
        try:
            target = targets.parse(subscription.endpoint)
            await loop.run_in_executor(
                self._threads, lambda: sending.resolve(target, self._networks(account))
            )
        except Refusal:
            cause = "it is not a public https:// address"
        except (OSError, UnicodeError):
            cause = "its name cannot be looked up"
        else:
            return
        raise Refusal("bad_push", f"This server cannot use your browser's push service: {cause}.")

    async def send(self, device_id: str, notification: Notification) -> Failure | None:
        device = self._devices.get(device_id)
        if not (device and device.push):
            return Failure("notifications are off on this device")
        endpoint = device.push.endpoint
        headers = {
            "Authorization": self.vapid.authorization(endpoint, time.time()),
            "Content-Encoding": "aes128gcm",
            "Content-Type": "application/octet-stream",
            "TTL": str(_KEPT_FOR),
            "Urgency": "high",
        }
        body = encryption.encrypt(msgspec.json.encode(notification), device.push)
        post = sending.Post(endpoint, headers, body)
        failure = await asyncio.get_running_loop().run_in_executor(
            self._threads, lambda: sending.send(post, self._networks(device.account))
        )
        if failure:
            log.warning("a push to device %s failed: %s", device.id, failure.cause)
        if failure and failure.status in (404, 410):
            await asyncio.to_thread(self._devices.update, device.id, push=None, push_ended=True)
        return failure
