"""Someone sitting in front of the screen, which runs against a real relay."""

import asyncio
from contextlib import asynccontextmanager

from textual import events
from textual._context import visible_screen_stack

from party_tui.screen.app import PartyApp
from party_tui.screen.machine import Machine
from relay.protocol.chat import History
from runner.identity.home import Home
from tests.support import PATIENCE

WIDE, MEDIUM, NARROW = (160, 48), (80, 24), (40, 30)


class WatchedApp(PartyApp):
    """Says when it has painted, and keeps what it wrote to the terminal directly."""

    def __init__(self, *args, **options):
        self.painted = asyncio.Event()
        self.written = []
        super().__init__(*args, **options)

    async def on_load(self):
        await self.store.start(send_outbox=not self.read_only)

    def post_display_hook(self):
        self.painted.set()

    def write_raw(self, text):
        self.written.append(text)


class Seat:
    def __init__(self, pilot):
        self.pilot = pilot
        self.app = pilot.app
        self.ui = pilot.app.ui

    @property
    def text(self):
        # As Textual does before it paints. Without it, a blank would be cached behind a dialog.
        visible_screen_stack.set(self.app._background_screens)
        return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())

    def pane(self, name):
        return "\n".join(line.text for line in self.ui.frame.panes[name].lines)

    async def until(self, check):
        try:
            async with asyncio.timeout(PATIENCE):
                while True:
                    self.app.painted.clear()
                    if check():
                        return
                    await self.app.painted.wait()
        except TimeoutError:
            raise AssertionError(f"the screen still shows\n{self.text}") from None

    async def sees(self, *wanted, gone=(), pane=None):
        def check():
            text = self.pane(pane) if pane else self.text
            return all(each in text for each in wanted) and not any(each in text for each in gone)

        await self.until(check)

    async def press(self, *keys):
        """All at once, as keys arrive over a slow link."""
        for key in keys:
            character = key[-1] if len(key) == 1 or key[:-1] == "alt+" else None
            self.app.post_message(events.Key("space" if key == " " else key, character))
        await self.handled()

    async def paste(self, text):
        self.app.post_message(events.Paste(text))
        await self.handled()

    async def handled(self):
        done = asyncio.Event()
        if self.app.call_later(done.set):
            await done.wait()

    async def enter(self, text):
        await self.press(*text, "enter")


def machine_for(folder, relay, person):
    home = Home(folder)
    known = home.find(person.welcome.me.address)
    return Machine(home, known[0] if known else home.store(relay.url, person.token, person.welcome))


@asynccontextmanager
async def seated(machine, size=WIDE, *, channel=None, connected=True, **options):
    app = WatchedApp(machine.open_store(channel), machine, **options)
    async with app.run_test(size=size) as pilot:
        seat = Seat(pilot)
        if connected:
            await seat.until(lambda: app.ui.room.here.log.loaded and app.ui.room.here.members)
        yield seat


async def log_of(person, check, channel="general"):
    """The channel's messages, once `check` likes them."""
    return (await person.until(History(channel), lambda page: check(page.messages))).messages


async def bodies(person, count, channel="general"):
    return [m.body for m in await log_of(person, lambda found: len(found) >= count, channel)]
