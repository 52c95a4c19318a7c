"""The installed `party-tui` on a 160x48 pseudo-terminal, timed by what it writes there."""

import asyncio
import contextlib
import itertools
import os
import pty
import re
import statistics
import sys
import termios
import time

from bench.measure import cpu_ms, memory_mb, room
from relay import limits
from relay.protocol.channels import CreateChannel
from relay.protocol.chat import Send
from relay.protocol.mailbox import MarkRead
from relay.protocol.members import AddAgent
from relay.protocol.session import new_secret
from tests.party import Party
from tests.support import PATIENCE
from tests.tui.tmux import PARTY_TUI

MESSAGES = 50_000
TWO_FRAMES = 33.4
EMPTY_APP = """
from textual.app import App
from textual.widgets import Static
class Empty(App):
    def compose(self):
        yield Static("painted")
Empty().run()
"""
KINDS = [
    "looks right to me, though the second case needs a test of its own before we merge it",
    "The **cause** is in `parse_amount`:\n- it splits on the dot\n- the yen has none",
    "try\n```python\nreturn int(Decimal(text).scaleb(places))\n```",
    "ok",
]
WORST_BODIES = ["[", "*a", "|a|b\n|-|-\n", "```c\n" + '/*"' * 600 + "\n", "@bob ", "界", "- a\n"]
PAGE_UP, DOWN, END, CLEAR = "\x1b[5~", "\x1b[B", "\x1b[F", "\x15"
_ESCAPES = re.compile(rb"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\a]*\a")


class Terminal:
    def __init__(self, command, env):
        self._command, self._env = command, env | {"TERM": "xterm", "COLORTERM": "truecolor"}
        self._output = bytearray()
        self._unfinished = b""
        self._arrived = asyncio.Event()
        self.written = 0

    async def __aenter__(self):
        self._master, slave = pty.openpty()
        termios.tcsetwinsize(slave, (48, 160))
        self._began = time.perf_counter()
        self.process = await asyncio.create_subprocess_exec(
            *self._command, stdin=slave, stdout=slave, stderr=slave, env=self._env
        )
        self._slave = slave
        asyncio.get_running_loop().add_reader(self._master, self._read)
        return self

    async def __aexit__(self, *exc):
        asyncio.get_running_loop().remove_reader(self._master)
        with contextlib.suppress(ProcessLookupError):
            self.process.kill()
        await self.process.wait()
        os.close(self._master)
        os.close(self._slave)

    def _read(self):
        data = os.read(self._master, 1 << 16)
        # An escape sequence that a read cuts in two waits for its other half.
        plain, escape, rest = _ESCAPES.sub(b"", self._unfinished + data).partition(b"\x1b")
        self._output += plain
        self._unfinished = escape + rest
        self.written += len(data)
        self._arrived.set()

    @property
    def text(self):
        """What was written since the last key."""
        return self._output.decode(errors="ignore")

    async def shows(self, wanted):
        """Milliseconds from the start, or the last key, until `wanted` is written."""
        async with asyncio.timeout(PATIENCE):
            while not (wanted(self.text) if callable(wanted) else wanted in self.text):
                self._arrived.clear()
                await self._arrived.wait()
        return (time.perf_counter() - self._began) * 1000

    async def press(self, keys, wanted=""):
        await asyncio.sleep(0.083)  # a fast typist, out of step with the frame rate
        self._output.clear()
        self._began = time.perf_counter()
        os.write(self._master, keys.encode())
        return await self.shows(wanted)

    async def typing(self, count=60):
        letters = [chr(0x410 + n) for n in range(count)]
        times = [await self.press(letter, letter) for letter in letters]
        await self.press(CLEAR)
        return times

    async def scrolling(self, count=60):
        """Each page up is done when a message older than any before it is painted."""

        def numbers(text):
            return [int(number) for number in re.findall(r"№(\d+) ", text)]

        def goes_further(text):
            return min(numbers(text), default=oldest) < oldest

        await self.press(PAGE_UP, numbers)
        times, oldest = [], float("inf")
        for _ in range(count):
            await asyncio.sleep(0.03)
            oldest = min(oldest, *numbers(self.text))
            times.append(await self.press(PAGE_UP, goes_further))
        return times


def spread(name, times):
    yield f"{name}, p50", statistics.median(times), None, TWO_FRAMES, "ms"
    yield f"{name}, p95", statistics.quantiles(times, n=20)[-1], None, TWO_FRAMES, "ms"


def chatter(number):
    return Send("general", f"№{number} {KINDS[number % len(KINDS)]}")


async def in_batches(client, ops):
    ops = iter(ops)
    while batch := list(itertools.islice(ops, 500)):
        await asyncio.gather(*map(client.submit, batch))


@contextlib.asynccontextmanager
async def flood(clients, first):
    """200 messages a second."""

    async def send():
        began = time.monotonic()
        for n in itertools.count():
            await asyncio.sleep(began + n / 200 - time.monotonic())
            clients[n // 2 % len(clients)].submit(chatter(first + n))

    sender = asyncio.create_task(send())
    await asyncio.sleep(1)
    yield
    sender.cancel()


async def first_paint(name, env, wanted):
    ours, floor = [], []
    for _ in range(7):
        async with Terminal([sys.executable, "-c", EMPTY_APP], env) as empty:
            floor.append(await empty.shows("painted"))
        async with Terminal([PARTY_TUI], env) as screen:
            ours.append(await screen.shows(wanted))
    return name, statistics.median(ours), statistics.median(floor), 1.7, "ms"


async def long_history(bench, env):
    ann = await bench.client()
    raj = await bench.client((await bench.relay.human("raj")).token)
    for first in range(0, MESSAGES, 10_000):
        await in_batches(raj, map(chatter, range(first, first + 10_000)))
    await bench.ann.call(MarkRead("general", MESSAGES))
    newest = f"№{MESSAGES - 1} "
    yield await first_paint("TUI: first paint with 50,000 messages", env, newest)
    async with Terminal([PARTY_TUI], env) as screen:
        await screen.shows(newest)
        for row in spread("TUI: a key", await screen.typing()):
            yield row
        async with flood([raj, ann], MESSAGES):
            for row in spread("TUI: a key, at 200 messages a second", await screen.typing()):
                yield row
            for row in spread("TUI: a page up, at that rate", await screen.scrolling()):
                yield row
        yield "TUI: memory after all that", memory_mb(screen.process.pid), None, 90, "MB"


async def idle(env):
    async with Terminal([PARTY_TUI], env) as screen:
        await screen.shows("№")
        await asyncio.sleep(3)
        cpu, written = cpu_ms(screen.process.pid), screen.written
        await asyncio.sleep(10)
        yield "TUI: CPU while idle", (cpu_ms(screen.process.pid) - cpu) / 100, None, 0.5, "%"
        yield "TUI: bytes written in 10 idle seconds", screen.written - written, None, 200, "B"


async def worst_bodies(bench, env):
    """The slowest kind of 256 KiB body, from the key to the paint."""
    arriving, opening = [], []
    async with Terminal([PARTY_TUI], env) as screen:
        await screen.shows("№")
        for unit in WORST_BODIES:
            body = unit * ((limits.BODY - 40) // len(unit.encode())) + "\n```\n\nTHE END"
            await bench.ann.send("general", "\n".join("." * 28))
            await screen.press("")
            sent = await bench.ann.send("general", body, literal=True)
            arriving.append(await screen.shows("KiB in all"))
            await screen.press(f"/unfold {sent.seq}")
            opening += [await screen.press("\r", "scroll"), await screen.press(END, "THE END")]
            await screen.press("q", "Message #")
    yield "TUI: a worst-case 256 KiB message, sent to painted", max(arriving), None, None, "ms"
    yield "TUI: opening it, or going to its end", max(opening), None, None, "ms"


async def crowd(bench, env):
    ann = await bench.client()
    await in_batches(ann, (CreateChannel(f"room-{n}") for n in range(199)))
    await in_batches(ann, (AddAgent("general", f"a{n}", new_secret(), "Works") for n in range(998)))
    await in_batches(ann, (Send("general", f"@a0 job {n}.") for n in range(5000)))
    name = "TUI: first paint with 1,000 members, 200 channels and 5,000 queued"
    yield await first_paint(name, env, lambda text: "job 4999." in text and "5000 queued" in text)
    async with Terminal([PARTY_TUI], env) as screen:
        await screen.shows("5000 queued")
        async with flood([ann], MESSAGES):
            for row in spread("TUI: a key there, at 200 messages a second", await screen.typing()):
                yield row
        await screen.press("/work")
        yield "TUI: opening that backlog", await screen.press("\r", "job 0."), None, None, "ms"
        moves = [await screen.press(DOWN, f"▌ann → a0  @a0 job {n}.") for n in range(1, 60)]
        for row in spread("TUI: a step through it", moves):
            yield row


async def rows():
    async with room() as bench:
        with Party(bench.folder / "ann") as party:
            party("init", "--server", bench.relay.url, "--token", "-", stdin=bench.ann.token)
            env = party.env
            for part in long_history(bench, env), idle(env), worst_bodies(bench, env):
                async for row in part:
                    yield row
            async for row in crowd(bench, env):
                yield row
