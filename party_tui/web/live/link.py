"""A tab's websocket: commands come in, and replies and the page's changes go out."""

from __future__ import annotations

import asyncio
import logging
from contextlib import suppress

import msgspec
from aiohttp import WSCloseCode, WSMsgType, web
from msgspec import Struct

from party_tui.web.advice import WEB
from party_tui.web.live import handlers
from party_tui.web.live.patches import Shown
from party_tui.web.live.tab import Tab
from relay import limits
from relay.errors import Refusal
from relay.protocol.frames import Call

log = logging.getLogger("web")

_PASSES_SOON = "unreachable", "rate_limited"
_BETWEEN_FRAMES = 0.02
_MOST_AT_ONCE = 100


class Reply(Struct, omit_defaults=True):
    """With `again`, the same command may work a little later. `go` is an address to open."""

    id: int
    error: str = ""
    again: bool = False
    go: str | None = None


class Link:
    def __init__(self, tab: Tab, socket: web.WebSocketResponse) -> None:
        self._tab = tab
        self._socket = socket
        self._shown = Shown()
        self._free = asyncio.Semaphore(_MOST_AT_ONCE)

    async def run(self, reading: int) -> None:
        """Until the browser leaves. Raises the refusal that signed it out."""
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._tab.go(self._tab.view.route, reading))
                tasks.create_task(self._keep_current())
                await self._listen(tasks)
                raise ConnectionResetError  # which ends the other tasks
        except* Refusal as refusals:
            raise refusals.exceptions[0] from None
        except* ConnectionError:
            pass

    async def _listen(self, tasks: asyncio.TaskGroup) -> None:
        async for frame in self._socket:
            try:
                text = frame.data if frame.type == WSMsgType.TEXT else ""
                call = msgspec.json.decode(text, type=Call)
            except (msgspec.DecodeError, RecursionError):
                await self._socket.close(code=WSCloseCode.UNSUPPORTED_DATA)
                return
            await self._free.acquire()
            tasks.create_task(self._answer(call)).add_done_callback(lambda _: self._free.release())

    async def _answer(self, call: Call) -> None:
        reply = Reply(call.id)
        try:
            reply.go = await handlers.perform(self._tab, call.do)
        except Refusal as refusal:
            reply.error, reply.again = WEB.explain(refusal), refusal.code in _PASSES_SOON
        except Exception:  # or a page would send the same command again after every reconnect
            log.exception("a command failed")
            reply.error = "This is a bug in party-tui. The server's log has the details."
        # The page shows the outcome, which may be on its way, before it hears of the end.
        async with self._tab.busy:
            if self._tab.changed.is_set():
                await self._send_changes()
            self._tab.check_access()
            await self._send(reply)

    async def _keep_current(self) -> None:
        """While a slow browser holds up a frame, later changes merge into the next one."""
        tab = self._tab
        while True:
            await tab.check_key()
            async with tab.busy:
                await self._send_changes()
            await asyncio.sleep(_BETWEEN_FRAMES)
            with suppress(TimeoutError):
                async with asyncio.timeout(1 if tab.view.counts_seconds else limits.MINUTE):
                    await tab.changed.wait()

    async def _send_changes(self) -> None:
        if update := self._shown.update(self._tab.render()):
            await self._send(update)

    async def _send(self, frame: Struct) -> None:
        await self._socket.send_frame(msgspec.json.encode(frame), WSMsgType.TEXT)
