"""Following channels on the asyncio client: events while it keeps up, and else by cursor."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from typing import Any, Protocol

from relay.protocol.chat import Follow, Unfollow
from relay.protocol.frames import Op
from relay.protocol.model import Message, Page

_BACKLOG = 2000


class _Caller(Protocol):
    async def call(self, op: Op[Page], *, then: Any) -> Page: ...
    def submit(self, op: Op[None], *, then: Any, resend: bool) -> asyncio.Future[None]: ...


@dataclass(eq=False, slots=True)
class _Feed:
    """What arrived for one `follow` and is not yet consumed."""

    channel: str = ""
    messages: deque[Message] = field(default_factory=deque)
    arrived: asyncio.Event = field(default_factory=asyncio.Event)
    live: bool = False

    def add(self, message: Message) -> None:
        self.messages.append(message)
        self.arrived.set()
        if len(self.messages) >= _BACKLOG:
            self.end()  # a slow consumer catches up by cursor instead

    def end(self) -> None:
        self.live = False
        self.arrived.set()


class Feeds:
    def __init__(self, client: _Caller) -> None:
        self._client = client
        self._feeds: set[_Feed] = set()

    async def follow(self, channel: str, since: int | None = None) -> AsyncIterator[Message]:
        feed = _Feed()

        def attach(page: Page) -> None:
            feed.channel, feed.live = page.channel, not page.more

        self._feeds.add(feed)
        try:
            while True:
                page = await self._client.call(Follow(channel, since), then=attach)
                for message in page.messages:
                    yield message
                since = page.cursor
                while feed.live or feed.messages:
                    if feed.messages:
                        message = feed.messages.popleft()
                        since = message.seq
                        yield message
                    else:
                        feed.arrived.clear()
                        await feed.arrived.wait()
        finally:
            self._feeds.discard(feed)
            if feed.channel and all(other.channel != feed.channel for other in self._feeds):
                self._unfollow(feed.channel)

    def _unfollow(self, channel: str) -> None:
        # A feed whose `follow` was still on its way is cut off too, and must ask again.
        left = self._client.submit(
            Unfollow(channel), then=lambda _: self.end(channel), resend=False
        )
        left.add_done_callback(asyncio.Future.exception)  # a refusal leaves nothing to do

    def add(self, message: Message) -> None:
        for feed in self._feeds:
            if feed.live and feed.channel == message.channel:
                feed.add(message)

    def end(self, channel: str) -> None:
        for feed in self._feeds:
            if feed.channel == channel:
                feed.end()

    def end_all(self) -> None:
        for feed in self._feeds:
            feed.end()
