"""Each feature through each face: its time nearby, and the round trips that distance adds."""

import asyncio
import contextlib
import itertools
import json
import shlex
import sys
from subprocess import DEVNULL, PIPE

from bench.commands import INITIALIZE, PARTY
from bench.distance import ROUND_TRIP, far_room
from bench.measure import BODY, took
from bench.screens import never_waiting, page, screen
from bench.tui import chatter, in_batches
from bench.wake import run
from relay.actions import sending
from relay.client import connect
from relay.protocol.channels import CreateChannel
from relay.protocol.chat import History, Send
from relay.protocol.decisions import AskOwner, Decide
from relay.protocol.digest import GetDigest
from relay.protocol.events import DecisionChanged
from runner.changes import exchange
from tests import agent_clis
from tests.mock_model import MockModel
from tests.serve.machines import SHELL, outcome, request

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
        await in_batches(ann, (Send("general", f"@idle {n}") for n in range(200 * scale)))
        await in_batches(ann, map(chatter, range(max(300 * scale, 1000))))
        lines = 1000 * scale
        script = f"seq -f 'step %g.' {lines} >&2; seq -f 'line %g' {lines} > made; echo ok"
        (answer,) = await ann.ask("general", script, to=["bob"])
        self.turn = answer.seq
        await ann.send("other", "the other channel's news")
        self.latest = (await ann.send("general", "the latest news")).seq

    def party(self, *words):
        place = {"env": self.machine.party.env, "cwd": self.machine.workspace, "stderr": DEVNULL}
        return run([PARTY, *map(str, words)], b"", **place)

    async def question(self):
        return (await self.idle.call(AskOwner("general", f"go {next(_numbers)}?", ["yes"]))).seq

    async def queued(self):
        return await request(self.ann, f"job {next(_numbers)}", "idle")

    async def new_channel(self):
        name = (await self.ann.call(CreateChannel(f"room-{next(_numbers)}"))).name
        await self.ann.send(name, BODY)
        return name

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
        "a change": lambda: client.run(exchange.fetch(client.keys, "general", scene.turn)),
        "the digest": lambda: client.call(GetDigest()),
        "a served turn": lambda: client.ask("general", f"echo {next(_numbers)}", to=["bob"]),
    }
    for name, action in calls.items():
        yield f"Python: {name}", await link.times(action), None
    steering = await link.times(lambda seq: client.steer("general", seq, "sooner"), scene.queued)
    yield "Python: a steer", steering, None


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

    def tool(name, **arguments):
        params = {"name": name, "arguments": arguments}
        return call(INITIALIZE | {"method": "tools/call", "params": params})

    async def own_request():
        await tool("send", text=f"@idle job {next(_numbers)}")
        return str((await scene.ann.call(History("general", limit=1))).cursor)

    async def shared():
        patch = await scene.ann.run(exchange.share(scene.ann.keys, "general", scene.turn))
        return str(patch.seq)

    uses = {
        "who": (lambda: tool("who"), None),
        "send": (lambda: tool("send", text=BODY), None),
        "read": (lambda: tool("read"), None),
        "search": (lambda: tool("read", search="news"), None),
        "work": (lambda: tool("work"), None),
        "a shared diff": (lambda id: tool("read", id=id, diff=True), shared),
        "a steer": (lambda id: tool("work", action="steer", id=id, text="sooner"), own_request),
        "ask_owner": (lambda: tool("ask_owner", question=f"go {next(_numbers)}?"), None),
    }
    for name, (action, prepare) in uses.items():
        yield f"MCP: {name}", await link.times(action, prepare), None
    await server.communicate(b"")


async def approval(bench):
    """With the real claude, whose owner is far too and answers at once."""
    with MockModel() as mock:
        env = {"PATH": agent_clis.install(), **mock.env(bench.folder / "claude")}
        machine = await bench.machine("claude", **env)
        await machine.serve("--runner", "claude")
        await bench.ann.observe()
        call = {"command": "uname > /dev/null", "dangerouslyDisableSandbox": True}

        async def model_is_asked(times):
            while len(mock.requests) < times:
                await asyncio.sleep(0.002)

        samples = []
        for place in *[contextlib.nullcontext()] * 3, bench.relay.link.far():
            with place:
                asked = len(mock.requests) + 1
                seq = await request(bench.ann, f"[[tool Bash {json.dumps(call)}]]", "claude")
                await model_is_asked(asked)
                allowing = asyncio.create_task(allow(bench.ann, seq))
                samples.append(await took(model_is_asked(asked + 1)))
                await allowing
                await outcome(bench.ann, seq)
    near = min(samples[1:-1])  # the first starts claude
    return near, (samples[-1] - near) / ROUND_TRIP


async def allow(owner, seq):
    event = await owner.next_event(DecisionChanged, lambda event: event.decision.about == seq)
    await owner.call(Decide("general", event.decision.seq, "allow"))


def row(name, times, target=None):
    near, trips = times
    return f"{name} ({near:,.0f} ms nearby)", round(trips * 2) / 2, None, target, "round trips"


async def rows():
    for scale, size in (1, ""), (10, ", ten times as large"):
        async with far_room() as bench:
            await (scene := Scene(bench, scale)).fill()
            link = bench.relay.link
            if scale == 1:
                async for found in never_waiting(scene, link):
                    yield found
            for face in screen, page, shell, answered_at_once, python, mcp:
                async for name, times, target in face(scene, link):
                    yield row(name + size, times, target)
    try:
        async with far_room() as bench:
            yield row("a tool approval, from the call to the turn going on", await approval(bench))
    except agent_clis.Unavailable as reason:
        print(f"No row for a tool approval: {reason}.", file=sys.stderr)
