"""Everything but files at 1 Mbit/s, where bytes count. The texts are this project's own."""

import asyncio
import itertools
import shlex
from pathlib import Path
from subprocess import DEVNULL

from bench.commands import PARTY
from bench.distance import far_room
from bench.measure import took
from bench.transfers import SLOW_LINK
from bench.tui import Terminal, in_batches
from bench.wake import run
from relay.protocol.channels import CreateChannel
from relay.protocol.chat import Send
from relay.protocol.members import AddAgent
from relay.protocol.session import new_secret
from tests.serve.machines import SHELL
from tests.tui.tmux import PARTY_TUI

ROOT = Path(__file__).parent.parent


def text_of(pattern):
    return "".join(path.read_text() for path in sorted(ROOT.glob(pattern)))


async def fill(bench, scale):
    """Gives the machine of the served agent, and the answer of a turn with steps and a change."""
    ann = await bench.client()
    passages = (text for text in text_of("docs/**/*.md").split("\n\n") if 80 < len(text) < 600)
    said = itertools.cycle(text.replace("@", "") for text in passages)
    await in_batches(ann, (CreateChannel(f"room-{n}") for n in range(20 * scale)))
    agents = (
        AddAgent("general", f"a{n}", new_secret(), next(said)[:60]) for n in range(100 * scale)
    )
    await in_batches(ann, agents)
    machine = await bench.machine("machine")
    machine.make_repository()
    await machine.serve("--name", "bob", *SHELL)
    await in_batches(ann, (Send("general", f"@a0 {n} {next(said)}") for n in range(500 * scale)))
    source = bench.folder / "source"
    source.write_text("".join(text_of("relay/**/*.py").splitlines(True)[: 1000 * scale]))
    script = f"tee made < {shlex.quote(str(source))} >&2; echo ok"
    (answer,) = await bench.ann.ask("general", script, to=["bob"])
    await in_batches(ann, (Send("general", next(said)) for _ in range(100)))
    await ann.send("general", "the latest news")
    return machine, answer.seq


async def actions(bench, machine, turn):
    env, client = machine.party.env, await bench.client()

    async def opening():
        async with Terminal([PARTY_TUI, "--channel", "general"], env) as screen:
            await screen.shows(lambda text: "the latest news" in text and "queued" in text)

    yield "opening the TUI", opening()
    for line in "who", "history", "work", f"log {turn}", f"diff {turn}", "digest":
        words = line.split()
        yield f"`party {words[0]}`", run([PARTY, *words], b"", env=env, stderr=DEVNULL)
    yield "a served turn", client.ask("general", "echo ok", to=["bob"])


async def when_quiet(link):
    """The bytes that it has carried by then."""
    carried = None
    while carried != link.carried:
        carried = link.carried
        await asyncio.sleep(0.2)
    return carried


async def rows():
    for scale, size in (1, "the usual room"), (10, "the large room"):
        async with far_room() as bench:
            link = bench.relay.link
            async for name, action in actions(bench, *await fill(bench, scale)):
                before = await when_quiet(link)
                with link.far(SLOW_LINK):
                    taken = await took(action)
                    carried = await when_quiet(link) - before
                name = f"{name} at 1 Mbit/s, in {size} ({carried / 1000:,.0f} kB)"
                yield name, taken, None, None, "ms"
