"""Whether the model's provider is down: from its errors, and from its status page."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress

from relay import limits
from relay.client import Client
from relay.errors import Refusal
from relay.protocol.serving import Hold
from relay.text import one_line
from runner.serve import status_page
from runner.serve.log import log

FIRST_HOLD = 15
LONGEST_HOLD = 15 * limits.MINUTE
ERRORS_BORNE = 20  # in a row; by then the request itself may be the cause
PAGE_TRUSTED = 30
PAGE_HOLD = 3 * limits.MINUTE  # lapses by itself if this runner dies
FIRST_RECHECK = 2


class Provider:
    def __init__(
        self, client: Client, name: str, url: str | None, components: Sequence[str]
    ) -> None:
        self._client = client
        self._name = name
        self._url = url
        self._components = components
        self._errors = 0
        self._fine_until = 0.0
        self._watch: asyncio.Task[None] | None = None

    def worked(self) -> None:
        self._errors = 0

    def failed(self) -> int:
        """Count an error, and return how many have come in a row."""
        self._errors = self._errors % ERRORS_BORNE + 1
        self._fine_until = 0
        return self._errors

    async def outage(self) -> str | None:
        """What the status page reports, if that is an outage. It is then watched until it ends."""
        if not self._url or time.monotonic() < self._fine_until:
            return None
        if (trouble := await self._look()) and not (self._watch and not self._watch.done()):
            self._watch = asyncio.create_task(self._hold_while_down())
        return trouble

    def close(self) -> None:
        if self._watch:
            self._watch.cancel()

    async def _hold_while_down(self) -> None:
        pause, trouble = FIRST_RECHECK, True
        while trouble:
            await asyncio.sleep(pause)
            pause = min(pause * 2, limits.MINUTE)
            detail = await self._look()
            trouble = bool(detail)
            with suppress(Refusal):
                until = time.time() + PAGE_HOLD if trouble else None
                await self._client.call(Hold("outage", until, detail))
        log(self._name, "the status page no longer reports an outage")

    async def _look(self) -> str | None:
        assert self._url
        try:
            asking = asyncio.to_thread(status_page.outage, self._url, self._components)
            if trouble := await asyncio.wait_for(asking, 5):
                return one_line(f"The status page says: {trouble}")
        except Exception as error:  # whatever is wrong with the page must not stop the work
            log(self._name, f"cannot read the status page ({error or 'no answer'}); working on")
        self._fine_until = time.monotonic() + PAGE_TRUSTED
        return None


def hold_after(errors: int) -> float:
    """How long to hold the work after that many errors in a row."""
    return min(FIRST_HOLD << max(errors - 2, 0), LONGEST_HOLD)
