"""The real gateway, rules and store, with clocks that a test moves and no sockets."""

import itertools
import shutil

from relay.errors import Refusal
from relay.protocol import VERSION
from relay.protocol.chat import History, Send, Who
from relay.protocol.events import Job, decode_event
from relay.protocol.frames import decode_frames, decode_reply, encode_call
from relay.protocol.members import AddAgent, Invite
from relay.protocol.serving import Begin, Finish, Renew, Serve
from relay.protocol.session import Hello, Join, new_secret
from relay.protocol.work import Why
from relay.server.api.gateway import Gateway
from relay.server.core.connection import Connection
from relay.server.core.room import Room, Settings
from relay.server.process import admin
from relay.store.database import Store
from tests.relay import liveness

NOON = 1_800_014_400.0  # on some UTC day


class Reply:
    def __init__(self, op):
        self.op = op
        self.frame = None

    @property
    def ready(self):
        return self.frame is not None

    def get(self):
        assert self.ready, f"{self.op} has not been answered"
        return decode_reply(self.op, self.frame)


class Peer:
    """One connection."""

    ids = itertools.count(1)

    def __init__(self, world, token=None):
        self.world = world
        self.token = token
        self.events = []
        self.received = []  # each frame's text, with the operation that it answers or its event
        self.tokens = {}
        self.connect()

    def connect(self):
        self.replies = {}
        self.open = True
        self.connection = Connection(self._receive, self.close)
        if self.token:
            self.welcome = self.call(Hello(self.token, VERSION))
        return self

    def _receive(self, data):
        for line, frame in zip(data.split(b"\n"), decode_frames(data), strict=True):
            if frame.id is not None:
                reply = self.replies.pop(frame.id)
                reply.frame = frame
                self.received.append((reply.op, line.decode()))
            elif frame.event:
                self.events.append(decode_event(frame.event))
                self.received.append((self.events[-1], line.decode()))

    def close(self):
        if self.open:
            self.open = False
            self.world.gateway.disconnect(self.connection)
            self.world.gateway.flush()

    def submit(self, op, key=None, flush=True, proof=None):
        call_id = next(self.ids)
        reply = self.replies[call_id] = Reply(op)
        key = key or (f"key{call_id}" if op.writes else None)
        self.world.gateway.receive(self.connection, encode_call(call_id, op, key, proof))
        if self.connection.paused:
            for _ in self.world.gateway.finish(self.connection):
                self.world.meanwhile()
        if flush:
            self.world.flush()
        return reply

    def call(self, op, key=None, proof=None):
        return self.submit(op, key, proof=proof).get()

    def refusal(self, op, key=None):
        try:
            reply = self.call(op, key)
        except Refusal as refusal:
            return refusal
        raise AssertionError(f"{op} was not refused: {reply}")

    def send(self, body, channel="general", **options):
        return self.call(Send(channel, body, **options))

    def log(self, channel="general"):
        return self.call(History(channel, limit=1000)).messages

    def why(self, request, index=0):
        return self.call(Why(request.channel, request.seq))[index]

    def fate(self, request, index=0):
        story = self.why(request, index)
        return story.state, story.reason

    def member(self, name, channel="general"):
        return next(member for member in self.call(Who(channel)) if member.name == name)

    def take(self, kind):
        taken = [event for event in self.events if isinstance(event, kind)]
        self.events = [event for event in self.events if not isinstance(event, kind)]
        return taken

    # A runner's side of the protocol.

    def serve(self, home="home", instance="one", sandboxed=True, **options):
        self.serving = self.call(Serve(home, instance, f"{home}-host", sandboxed, **options))
        return self

    def claim(self):
        job = next(event for event in self.events if isinstance(event, Job))
        self.events.remove(job)
        return job

    def begin(self, job=None):
        job = job or self.claim()
        self.tokens[job.delivery] = new_secret()
        self.call(Begin(job.delivery, job.fence, self.tokens[job.delivery], job.level))
        return job

    def renew(self, job, activity=None):
        self.call(Renew(job.delivery, job.fence, activity))

    def finish(self, job, body="", outcome="done", **options):
        return self.call(Finish(job.delivery, job.fence, outcome, body, **options))

    def turn(self, body="", **options):
        job = self.begin()
        self.finish(job, body, **options)
        return job

    def inside(self, job):
        """A connection under that job's token."""
        return Peer(self.world, self.tokens[job.delivery])


class World:
    """An `empty` folder gets `ann` and her agents `bob`, `api` and `api-tests`, in #general."""

    def __init__(self, folder, empty=True, **settings):
        self.path = folder / "relay.db"
        self.settings = Settings(**{"rate": 0} | settings)
        self.wall, self.steady = NOON, 1000.0
        self.threads = []
        self.meanwhile = lambda: None  # while a long call pauses
        self._start()
        if not empty:
            return
        self.ann = self.join(admin.admin_secret(self.store, self.wall), "ann")
        self.bob, self.api, self.api_tests = (
            self.agent(self.ann, name) for name in ("bob", "api", "api-tests")
        )

    def _start(self):
        self.store = Store(self.path)
        self.store.db.execute("PRAGMA synchronous = OFF")  # no power is cut here
        admin.name_relay(self.store, "acme", self.wall)
        self.room = Room(self.store, self, self.settings)
        self.gateway = Gateway(self.room)
        self.gateway.flush()
        liveness.check(self.room)

    def now(self):
        return self.wall

    def tick(self):
        return self.steady

    def in_thread(self, pool, member, work, then):
        self.threads.append((work, then))

    def flush(self):
        self.gateway.flush()
        while self.threads:
            work, then = self.threads.pop(0)
            try:
                result = work()
            except Exception as error:
                result = error
            then(result)
            self.gateway.flush()
        liveness.check(self.room)

    def wait(self, seconds):
        end = self.steady + seconds
        while (deadline := self.room.timers.next_deadline()) is not None and deadline <= end:
            self._move_to(deadline)
            self.gateway.fire_timers()
            self.flush()
        self._move_to(end)

    def _move_to(self, moment):
        self.wall += max(moment - self.steady, 0)
        self.steady = max(moment, self.steady)

    def crash(self, *peers, down_for=0):
        """Lose all that is not committed, start again, and reconnect these peers."""
        self.store.db.close()
        self._move_to(self.steady + down_for)
        self._start()
        for peer in peers:
            peer.connect()

    def restore(self, backup, *peers):
        """Go back to a backup, and reconnect these peers."""
        self.store.db.close()
        for file in self.path.parent.glob("relay.db*"):
            file.unlink()
        shutil.copy(backup, self.path)
        self.store = Store(self.path)
        admin.begin_new_epoch(self.store, self.path.parent, self.wall)
        self.crash(*peers)

    def join(self, secret, name):
        peer, token = Peer(self), new_secret()
        peer.welcome = peer.call(Join(secret, token, VERSION, name))
        peer.token = token
        return peer

    def human(self, name, org="", channel="general", history=False):
        secret = new_secret()
        self.ann.call(Invite(channel, secret, "guest" if org else "colleague", org, history))
        return self.join(secret, name)

    def agent(self, owner, name, channel="general", role=""):
        token = new_secret()
        owner.call(AddAgent(channel, name, token, role))
        return Peer(self, token)
