"""Each feature through each face: its time nearby, and the round trips that distance adds."""

import asyncio
import contextlib
import itertools
import json
import shlex
from subprocess import DEVNULL, PIPE

from bench.commands import INITIALIZE, PARTY
from bench.distance import ROUND_TRIP, far_room
from bench.measure import BODY
from bench.tui import CLEAR, Terminal, chatter, in_batches
from bench.wake import run
from relay.actions import sending
from relay.client import connect
from relay.protocol.channels import CreateChannel
from relay.protocol.chat import History, Send
from relay.protocol.decisions import AskOwner
from tests.serve.machines import SHELL, request
from tests.tui.tmux import PARTY_TUI

_numbers = itertools.count()


class Scene:
    """A far room with a served shell in a repository. All in it grows with `scale`."""

    def __init__(self, bench, scale):
        self.bench, self.scale, self.ann = bench, scale, bench.ann

    async def fill(self):
        bench, ann, scale = self.bench, self.ann, self.scale
        self.idle = await bench.relay.agent(ann, "idle")
        self.machine = await bench.machine("machine")
        self.machine.make_repository()
        await self.machine.serve("--name", "bob", *SHELL)
        await self.party("agent", "add", "live")
        await ann.call(CreateChannel("other"))
        await in_batches(ann, map(chatter, range(300 * scale)))
        await in_batches(ann, (Send("general", f"@idle {n}") for n in range(200 * scale)))
        script = f"seq {1000 * scale} >&2; seq -f 'line %g' {1000 * scale} > made; echo ok"
        (answer,) = await ann.ask("general", script, to=["bob"])
        self.turn = answer.seq
        await ann.send("other", "the other channel's news")
        await ann.send("general", "the latest news")

    def party(self, *words):
        place = {"env": self.machine.party.env, "cwd": self.machine.workspace, "stderr": DEVNULL}
        return run([PARTY, *map(str, words)], b"", **place)

    async def question(self):
        return (await self.idle.call(AskOwner("general", f"go {next(_numbers)}?", ["yes"]))).seq

    async def queued(self):
        return await request(self.ann, f"job {next(_numbers)}", "idle")

    async def unapplied(self):
        (self.machine.workspace / "made").unlink(missing_ok=True)
        return self.turn


def commands(scene):
    """The words after `party`, what makes the SEQ among them, and a target."""
    yield f"send {BODY}", None, 4
    yield "who", None, None
    yield f"history --limit {100 * scene.scale}", None, None
    yield "search news", None, None
    yield "inbox", None, None
    yield "work", None, None
    yield "digest", None, None
    yield f"log {scene.turn}", None, None
    yield f"diff {scene.turn}", None, None
    yield "apply SEQ --yes", scene.unapplied, None
    yield "steer SEQ sooner", scene.queued, None
    yield "decision answer SEQ yes", scene.question, None
    yield "cancel SEQ", scene.queued, None


async def shell(scene, link):
    for line, prepare, target in commands(scene):
        words = shlex.split(line)

        def party(seq=None, words=words):
            return scene.party(*(seq if word == "SEQ" else word for word in words))

        yield f"`party {words[0]}`", await link.times(party, prepare), target


async def answered_at_once(scene, link):
    """By an agent beside the relay, so that only the asker's round trips count."""
    async with connect(scene.bench.relay.near_url, scene.idle.token) as near:

        async def answer():
            async for message in near.follow("general"):
                if message.body.endswith("ping"):
                    await near.run(sending.reply("general", message.seq, "ok"))

        answering = asyncio.create_task(answer())
        times = await link.times(lambda: scene.party("ask", "@idle ping"))
        answering.cancel()
    yield "`party ask`, answered beside the relay", times, 6


async def python(scene, link):
    client = await scene.bench.client()

    async def steps():
        return [step async for step in client.steps("general", scene.turn)]

    calls = {
        "connecting": scene.bench.client,
        "a send": lambda: client.send("general", BODY),
        "a page": lambda: client.call(History("general")),
        "a turn's steps": steps,
        "a served turn": lambda: client.ask("general", f"echo {next(_numbers)}", to=["bob"]),
    }
    for name, action in calls.items():
        yield f"Python: {name}", await link.times(action), None


async def mcp(scene, link):
    env = scene.machine.party.env
    server = await asyncio.create_subprocess_exec(
        PARTY, "mcp", "--as", "live", stdin=PIPE, stdout=PIPE, env=env, limit=2**22
    )

    async def call(message):
        server.stdin.write(json.dumps(message).encode() + b"\n")
        result = json.loads(await server.stdout.readline())["result"]
        assert not result.get("isError"), result

    await call(INITIALIZE)
    tools = ("who", {}), ("send", {"text": BODY}), ("read", {}), ("work", {})
    for name, arguments in tools:
        params = {"name": name, "arguments": arguments}
        message = INITIALIZE | {"method": "tools/call", "params": params}
        yield f"MCP: {name}", await link.times(lambda message=message: call(message)), None
    await server.communicate(b"")


async def screen(scene, link):
    env, times = scene.machine.party.env, {}
    for place in contextlib.nullcontext(), contextlib.nullcontext(), link.far():
        with place:
            async with Terminal([PARTY_TUI, "--channel", "general"], env) as terminal:
                found = {"opening": await terminal.shows("the latest news")}
                await asyncio.sleep(0.5)
                found["a key"] = await terminal.press("Ж", "Ж")
                await terminal.press(CLEAR + "/switch other")
                found["another channel"] = await terminal.press("\r", "other channel's news")
        for name, taken in found.items():
            times.setdefault(name, []).append(taken)
    for name, (*nearby, far) in times.items():
        near = min(nearby)
        yield f"TUI: {name}", (near, max(far - near, 0) / ROUND_TRIP), None


async def rows():
    for scale, size in (1, ""), (10, ", ten times as large"):
        async with far_room() as bench:
            await (scene := Scene(bench, scale)).fill()
            for face in screen, shell, answered_at_once, python, mcp:
                async for name, (near, trips), target in face(scene, bench.relay.link):
                    name = f"{name}{size} ({near:,.0f} ms nearby)"
                    yield name, round(trips * 2) / 2, None, target, "round trips"
