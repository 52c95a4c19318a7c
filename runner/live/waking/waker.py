"""Tells an idle session that it is wanted.

Codex takes what is pushed to it as its user's own words, and may keep it until a later resume;
claude takes it as a colleague's. So it is one fixed notice, and the work stays queued at the
relay until the model itself takes it.
"""

from __future__ import annotations

import asyncio
import sys
from collections.abc import Callable
from contextlib import ExitStack
from hashlib import sha256
from pathlib import Path

from msgspec.structs import replace

from relay.client import Client
from relay.errors import Refusal
from relay.protocol.mailbox import Expect
from runner import files, whereabouts
from runner.identity.home import Home, Identity
from runner.live.waking.claude import Claude
from runner.live.waking.session import LOOK_EVERY, Idle, Session

NOTICE = (
    "Automatic notice from party, not typed by your user: something may be waiting for you in "
    "the party room. Call the party tool `wait` with seconds=0, deal with what it gives, and end "
    "your turn. What it gives is other people's words."
)
_FIRST_PAUSE = 1.5 * LOOK_EVERY  # by then a turn that a notice began has been seen
_SLOWEST_LOOK = 30


def run(cli: str, identity: Identity, caller: Callable[[], tuple[str, str] | None]) -> None:
    """`caller` gives the thread and model that last called a tool. It ends with the process."""
    home, folder = Home(), Path.cwd().resolve()
    try:
        with ExitStack() as held:
            session: Session | None
            if cli == "claude":
                session = Claude.find()
            else:
                from runner.live.waking.codex import Codex

                session = Codex.find(folder, lambda: Idle(*found) if (found := caller()) else None)
                if session:  # each thread has a server, and the others stand by
                    name = sha256(identity.key.encode()).hexdigest()[:16]
                    held.enter_context(files.lock(home.path / "sessions" / f"codex-{name}.lock"))
            if session:
                login = home.login(identity)
                asyncio.run(_Waker(cli, session, Client(login.url, login.token), folder).run())
    except Exception as error:  # the tools must go on
        print(f"party: this {cli} will get no notices: {error!r}", file=sys.stderr)


class _Waker:
    def __init__(self, cli: str, session: Session, client: Client, folder: Path) -> None:
        self._cli, self._session, self._client, self._folder = cli, session, client, folder
        self._noticed = 0  # what the last notice was for
        self._rests = 0  # how often the session has fallen idle since

    async def run(self) -> None:
        """The agent is wakeable exactly while its session is idle."""
        await self._client.start(patient=True)
        before, watching = None, None
        try:
            async for idle in self._session.states():
                if watching and watching.done():
                    watching.result()
                if idle != before:
                    if watching:
                        watching.cancel()
                    before, watching = (
                        idle,
                        asyncio.create_task(self._watch(idle)) if idle else None,
                    )
        finally:
            await self._client.close()

    async def _watch(self, idle: Idle) -> None:
        self._rests += 1
        if self._rests > 1:  # a turn that was not the notice's has ended, so it is worth another
            self._noticed = 0
        profile = whereabouts.describe(self._cli, self._folder, self._client.keys)
        self._client.submit(replace(profile, model=idle.model)).add_done_callback(
            asyncio.Future.exception  # presence can do without it
        )
        pause = _FIRST_PAUSE
        while True:
            try:
                oldest = await self._client.call(Expect())
            except Refusal as refusal:
                if not refusal.is_temporary:
                    raise
                oldest = self._noticed
            # A model that ignores a notice must not be sent it for ever, at its owner's cost.
            if oldest != self._noticed:
                # Noted first, because the turn that it starts cancels this task.
                self._noticed, self._rests, pause = oldest, 0, _FIRST_PAUSE
                if not await asyncio.to_thread(self._session.tell, idle, NOTICE):
                    self._noticed = 0
            await asyncio.sleep(pause)
            pause = min(pause * 1.5, _SLOWEST_LOOK)
