"""Opening and scrolling a change of 10,000 lines, on the terminal of `bench.tui`."""

import asyncio
import re
import statistics

from bench.measure import room
from bench.tui import Terminal, spread
from relay.transport import transfer
from tests.party import Party
from tests.tui.tmux import PARTY_TUI

FILES, HUNKS = 20, 50
PAGE_DOWN = "\x1b[6~"


def long_patch():
    """Hunks of ten lines of Python, each line with its number after a №."""
    lines = []
    for file in range(FILES):
        lines += [f"--- a/app/part_{file}.py", f"+++ b/app/part_{file}.py"]
        for hunk in range(HUNKS):
            lines.append(f"@@ -{hunk * 20 + 1},8 +{hunk * 20 + 1},8 @@")
            for n, sign in enumerate("   --++   ", (file * HUNKS + hunk) * 10):
                call = "round" if sign == "+" else "float"
                lines.append(f'{sign}    total = {call}(order.get("amount", {n % 7}))  # №{n} ')
    return "\n".join([*lines, ""]).encode()


def numbers(text):
    return [int(number) for number in re.findall(r"№(\d+)", text)]


async def paging(screen, count=60):
    """Each page is done when a line further on than any before it is painted."""
    times, furthest = [], 0

    def goes_further(text):
        return max(numbers(text), default=0) > furthest

    for _ in range(count):
        await asyncio.sleep(0.03)
        furthest = max(furthest, *numbers(screen.text))
        times.append(await screen.press(PAGE_DOWN, goes_further))
    return times


async def rows():
    async with room() as bench:
        file = await bench.ann.run(transfer.upload("long.patch", long_patch()))
        await bench.ann.send("general", "a long one", files=[file])
        with Party(bench.folder / "ann") as party:
            party("init", "--server", bench.relay.url, "--token", "-", stdin=bench.ann.token)
            opening, pages = [], []
            for _ in range(5):
                async with Terminal([PARTY_TUI], party.env) as screen:
                    await screen.shows("long.patch")
                    await asyncio.sleep(1)
                    await screen.press("/diff")
                    opening.append(await screen.press("\r", "№20"))
                    pages += await paging(screen, 15)
    yield "TUI: opening a diff of 10,000 lines", statistics.median(opening), None, 200, "ms"
    for row in spread("TUI: a page down in it, side by side", pages):
        yield row
