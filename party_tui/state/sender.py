"""Sends the outbox: each message is stored once, or its draft comes back to its box."""

import asyncio
from collections.abc import Callable
from typing import Any

from party_tui.state.drafts import Draft, Drafts, Unsent
from relay.client import Client
from relay.errors import Refusal
from relay.protocol.chat import Send


class Sender:
    def __init__(
        self,
        client: Client,
        drafts: Drafts,
        on_sent: Callable[[], object],
        on_refused: Callable[[Unsent, Refusal], object],
    ) -> None:
        self._client = client
        self._drafts = drafts
        self._on_sent = on_sent
        self._on_refused = on_refused
        self._left_over: list[Unsent] = []

    def note_left_over(self) -> None:
        """What an earlier screen did not get to send."""
        self._left_over = list(self._drafts.outbox.values())

    def send_left_over(self) -> None:
        while self._left_over:
            self._submit(self._left_over.pop(0))

    def send(self, send: Send, draft: Draft) -> None:
        unsent = self._drafts.queue(send, draft)
        self._drafts.save()
        self._submit(unsent)

    def _submit(self, unsent: Unsent) -> None:
        def done(future: asyncio.Future[Any]) -> None:
            error = future.exception()
            if not isinstance(error, Refusal):
                self._drafts.settle(unsent)
                self._on_sent()
            elif error.code != "closed":
                self._take_back(unsent, error)

        try:
            self._client.submit(unsent.send, key=unsent.key).add_done_callback(done)
        except Refusal as refusal:
            asyncio.get_running_loop().call_soon(self._take_back, unsent, refusal)

    def _take_back(self, unsent: Unsent, cause: Refusal) -> None:
        self._drafts.take_back(unsent)
        self._on_refused(unsent, cause)
