"""The longest that one call, or what it sets off, keeps the relay from everyone else."""

import gc
import random
import tempfile
import time
from pathlib import Path
from unittest import mock

from relay import actions, limits
from relay.protocol.channels import Archive, GetCharter, ListChannels, SetCharter
from relay.protocol.chat import Follow, History, Observe, Redact, Send, Who
from relay.protocol.decisions import ListDecisions
from relay.protocol.digest import GetDigest
from relay.protocol.frames import decode_frames, encode_call
from relay.protocol.guards import PauseAgent, PauseChannel, ResumeChannel, SetGuard
from relay.protocol.mailbox import Inbox, MarkRead
from relay.protocol.members import RemoveMember, Rename
from relay.protocol.serving import Finish
from relay.protocol.steps import AddSteps, ReadSteps, StepBatch, ToolMark
from relay.protocol.work import Usage, Work
from relay.text import clip
from relay.transport import transfer
from tests.relay import liveness
from tests.relay.simulated import Peer, World

TARGET = 20
MEMBERS, BACKLOG = 1000, 5000
HARD_TO_SCAN = "@bob ", "@a/", "`", "` ``", "\n", "> \n", "- a\n", "@", "@" + "界" * 90, "://"
HARD_TO_FOLD = "ﷺ", "\u0316\u0301", "ﾞ\u0301", "É"
clock = time.perf_counter


def filled(unit):
    return "@bob " + clip(unit * (limits.BODY // len(unit.encode())), limits.BODY - 20) + " @bob"


class Stopwatch:
    """Drives the gateway as the listener does, and times each stretch without a pause."""

    def __init__(self, world):
        self._world = world

    def longest(self, peer, op, refusal=None):
        gateway, data = self._world.gateway, encode_call(1, op, random.randbytes(8).hex())
        said, stretches = [], []
        gc.freeze()  # or the collector would go through all that the peers have recorded
        with mock.patch.object(peer.connection, "write", said.append):
            began = clock()
            gateway.receive(peer.connection, data)
            for _ in gateway.finish(peer.connection):
                stretches.append(clock() - began)
                began = clock()
            self._world.flush()
            stretches.append(clock() - began)
            stretches += self._afterwards()
        gc.unfreeze()
        reply = next(frame for frame in decode_frames(b"\n".join(said)) if frame.id)
        assert not reply.error or reply.error.code == refusal, reply.error
        return max(stretches) * 1000

    def _afterwards(self):
        world = self._world
        while (deadline := world.room.timers.next_deadline()) and deadline < world.steady + 0.5:
            world.steady, began = max(deadline, world.steady), clock()
            world.gateway.fire_timers()
            world.flush()
            yield clock() - began


def bodies(world, longest):
    ann = world.ann
    for name, units in ("scan", HARD_TO_SCAN), ("fold", HARD_TO_FOLD):
        times = [longest(ann, Send("general", filled(unit)), "mention_not_found") for unit in units]
        yield f"a 256 KiB body that is hard to {name}", max(times)
    world.api.serve()
    ann.send("@api go")
    job, names = world.api.begin(), "".join(f"@名{n}前\n" for n in range(limits.BODY // 13))
    yield "such an answer", longest(world.api, Finish(job.delivery, job.fence, "done", names))
    ann.send("@api go")
    job, times = world.api.begin(), []
    for start in range(0, 50_000, 5000):
        marks = [ToolMark(start + number, 1, "Bash") for number in range(5000)]
        batch = StepBatch(job.fence, start, start + 5000, bytes(limits.STEP_BATCH // 100), marks)
        times.append(longest(world.api, AddSteps(job.delivery, batch, keep=True)))
    yield "the largest batch of steps", max(times)
    yield "the largest page of steps", longest(ann, ReadSteps("general", job.delivery))
    yield (
        "a frame of 200,000 names",
        longest(ann, Send("general", "hi", ["bob"] * 200_000), "too_many_recipients"),
    )
    charter = SetCharter("general", "<!--\n" * 13_000, ann.call(GetCharter("general")).revision)
    yield "the longest charter", longest(ann, charter)
    world.store.db.execute("PRAGMA synchronous = FULL")
    times = []

    def perform(op):
        if not isinstance(op, actions.Ahead):
            times.append(longest(ann, op))

    file = actions.run(transfer.upload("large", random.randbytes(limits.ATTACHMENT)), perform)
    yield "uploading 25 MiB, with its checkpoints", max(times)
    yield "redacting that", longest(ann, Redact("general", ann.send("", files=[file]).seq))


def crowd(world, longest):
    ann = world.ann
    ann.call(SetGuard("general", 0))
    for number in range(MEMBERS):
        world.agent(ann, f"agent-{number}").close()
    guest = world.human("gus", org="globex")
    for number in range(limits.GUEST_AGENTS):
        world.agent(guest, f"visitor-{number}").close()
    for number in range(BACKLOG):
        ann.send(f"@bob @api job {number}")
        world.api_tests.send(f"@ann news {number}")
    fifty = [f"agent-{number}" for number in range(limits.RECIPIENTS)]
    for number in range(50):
        ann.send(f"all of you {number}", to=fifty)
    screen = Peer(world, ann.token)
    screen.call(Observe())
    screen.connection.write = lambda frames: None
    calls = {
        "opening a screen": Observe(),
        f"who, of {MEMBERS:,}": Who("general"),
        "their charter": GetCharter("general"),
        "the longest page of history": History("general", since=9000, limit=1000),
        "the newest page, with 50 recipients to a message": History("general", limit=100),
        "catching up": Follow("general", 9800),
        "the longest board": Work("general", limit=limits.LISTED),
        "the longest inbox": Inbox(limit=limits.LISTED),
        "the digest": GetDigest(since=1),
        "usage": Usage("general"),
        "channels": ListChannels(),
        "decisions": ListDecisions(""),
        "a request to 50": Send("general", "again", to=fifty),
        "pausing an agent": PauseAgent("bob", True),
        "pausing the channel": PauseChannel("general"),
        "resuming it": ResumeChannel("general"),
        "a rename": Rename("robert", "bob"),
        f"marking {BACKLOG:,} read": MarkRead("general", 10**6),
        f"removing an agent that owes {BACKLOG:,}": RemoveMember("robert"),
        f"removing a guest with {limits.GUEST_AGENTS} agents": RemoveMember("gus"),
        "archiving with as many open": Archive("general"),
    }
    yield "a name that is nobody's", longest(ann, Send("general", "@agent-x"), "mention_not_found")
    for name, op in calls.items():
        yield name, longest(Peer(world, ann.token), op)


def rows():
    for scene in bodies, crowd:
        with tempfile.TemporaryDirectory() as folder, mock.patch.object(liveness, "check", id):
            world = World(Path(folder))
            for name, stall in scene(world, Stopwatch(world).longest):
                yield f"the relay is held by {name}", stall, None, TARGET, "ms"
