"""A real relay and its members, for tests and benchmarks."""

import asyncio
import json
import signal
import sys
import time
from dataclasses import dataclass

from relay.client import Client
from relay.proofs.keys import Keys, join_token, unwrap
from relay.protocol.chat import Observe
from relay.protocol.members import AddAgent, Invite
from relay.protocol.session import new_secret
from relay.protocol.work import Why
from relay.transport import links
from relay.transport.blocking import BlockingClient

PATIENCE = 60


def eventually(look, describe=str):
    """Blocks until `look` finds something, and gives that. For what has no event to wait on."""
    deadline = time.monotonic() + PATIENCE
    while not (found := look()):
        assert time.monotonic() < deadline, describe()
        time.sleep(0.05)
    return found


class Person(Client):
    """A client that knows its token, and can wait for the room to reach a state."""

    def __init__(self, url, token):
        super().__init__(url, token)
        self.token = token
        self.events = []
        self._changed = asyncio.Event()
        self._observing = False
        self.on_event = self._record
        self.on_connect = self._reconnected

    def _record(self, event):
        self.events.append(event)
        self._changed.set()

    def _reconnected(self):
        if self._observing:
            self.submit(Observe(), then=lambda _: self._changed.set())

    async def observe(self):
        self._observing = True
        return await self.call(Observe())

    async def until(self, op, check):
        """Repeat a read after each event until `check` likes its reply, and return that."""
        if not self._observing:
            await self.observe()
        reply = None
        try:
            async with asyncio.timeout(PATIENCE):
                while True:
                    self._changed.clear()
                    if check(reply := await self.call(op)):
                        return reply
                    await self._changed.wait()
        except TimeoutError:
            raise AssertionError(f"still {reply}") from None

    async def until_state(self, seq, *states, channel="general"):
        """The story of a request's first delivery, once it is in one of these states."""
        stories = await self.until(Why(channel, seq), lambda found: found[0].state in states)
        return stories[0]

    async def next_event(self, kind, check=lambda event: True):
        """Take the oldest such event that has not been taken."""
        async with asyncio.timeout(PATIENCE):
            while True:
                self._changed.clear()
                for index, event in enumerate(self.events):
                    if isinstance(event, kind) and check(event):
                        return self.events.pop(index)
                await self._changed.wait()


class RelayProcess:
    """`party relay` in a subprocess. It keeps its port over restarts."""

    def __init__(self, data, *flags, host="127.0.0.1"):
        self.data = data
        self.flags = flags
        self.host = host
        self.port = 0
        self.process = None
        self.admin = None
        self._people = []

    async def __aenter__(self):
        await self.start()
        return self

    async def __aexit__(self, *exc):
        await asyncio.gather(*(person.close() for person in self._people))
        await self.kill()

    async def start(self):
        self.log = self.data.with_suffix(".log")
        with self.log.open("ab") as log:
            self.process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-m", "relay", "--data", self.data, "--org", "acme"),
                *("--listen", f"{self.host}:{self.port}", "--rate", "0", *self.flags),
                stdout=asyncio.subprocess.PIPE,
                stderr=log,
            )
        line = await self.process.stdout.readline()
        assert line, self.log.read_text()
        printed = json.loads(line)
        self.url, self.invite = printed["url"], printed.get("invite")
        self.port = json.loads((self.data / "relay.json").read_text())["port"]

    async def kill(self, how=signal.SIGKILL):
        if self.process.returncode is None:
            self.process.send_signal(how)
        await self.process.communicate()

    async def restart(self):
        await self.kill()
        await self.start()

    async def connect(self, token):
        person = Person(self.url, token)
        await person.start(patient=False)
        self._people.append(person)
        return person

    async def redeem(self, link, name):
        token = new_secret()

        def join():
            with BlockingClient.joining(link, token, name) as client:
                return client.welcome

        welcome = await asyncio.to_thread(join)
        if key_secret := links.key_secret(link):
            keys = unwrap(key_secret, welcome.box)
        else:
            keys = Keys.new_root(welcome.me.org, colleagues=welcome.me.org == welcome.org)
        return await self.connect(join_token(token, keys))

    async def human(self, name, *, org="", channel="general", history=False):
        """The admin if it is the first; then a colleague or, with `org`, a guest."""
        if not self.admin:
            self.admin = await self.redeem(self.invite, name)
            return self.admin
        secret = new_secret()
        kind = "guest" if org else "colleague"
        await self.admin.call(Invite(channel, secret, kind, org, history))
        return await self.redeem(links.invite_link(self.url, secret), name)

    async def agent(self, owner, name, *, channel="general", role=""):
        token = new_secret()
        added = await owner.call(AddAgent(channel, name, token, role))
        return await self.connect(join_token(token, owner.keys.for_agent(name, added.id)))


@dataclass
class Team:
    relay: RelayProcess
    ann: Person
    bob: Person
    api: Person
    api_tests: Person

    @classmethod
    async def gather(cls, relay):
        ann = await relay.human("ann")
        agents = [await relay.agent(ann, name) for name in ("bob", "api", "api-tests")]
        return cls(relay, ann, *agents)
