"""Random days in a room, on the real rules and store, with the guarantees checked at each step."""

import contextlib
import logging.handlers
import tempfile
from collections import Counter
from pathlib import Path

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from relay import limits
from relay.errors import Refusal
from relay.protocol.chat import Redact, Send, Who
from relay.protocol.decisions import AskOwner, Decide, ListDecisions
from relay.protocol.events import Job
from relay.protocol.guards import PauseAgent, SetBudget, SetGrant, SetGuard
from relay.protocol.mailbox import Reply, Wait
from relay.protocol.model import OPEN_STATES
from relay.protocol.work import Cancel, Retry, Why, Work
from relay.store.deliveries import WorkRow
from tests.relay.simulated import World

SERVED = ["bob", "api"]
AGENTS = st.sampled_from([*SERVED, "live"])
RUNNERS = st.sampled_from(SERVED)
PICK = st.integers(0, 1000)
GUARD = 6


@contextlib.contextmanager
def maybe_refused(*codes):
    try:
        yield
    except Refusal as refusal:
        assert refusal.code in codes, refusal.message


def pick(items, number):
    return items[number % len(items)]


class RoomMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        world = self.world = World(Path(self.folder.name))
        self.ann = world.ann
        self.peers = {"ann": world.ann, "bob": world.bob, "api": world.api}
        self.peers["live"] = world.agent(world.ann, "live")
        self.peers["gus"] = world.human("gus", "initech", history=True)
        self.ann.call(SetGuard("general", GUARD))
        self.ann.call(SetBudget("api", turns=3))
        self.online = set(SERVED)
        self.serve_again()
        self.stored = {}  # each acknowledged text, and the recipient that it named
        self.redacted = set()
        self.turns = []  # (agent, job) for each turn that is running on some machine
        self.handed = []
        self.starts = Counter()
        self.may_start = Counter()  # beyond the first, for each (delivery, turn)
        self.retries = Counter()
        self.trusts_gus = set()
        self.count = 0
        # The relay survives its own bugs by logging them, which must not hide one here.
        self.bugs = logging.handlers.BufferingHandler(1000)
        self.bugs.setLevel(logging.ERROR)
        logging.getLogger("relay").addHandler(self.bugs)

    def teardown(self):
        logging.getLogger("relay").removeHandler(self.bugs)
        self.world.store.db.close()
        self.folder.cleanup()

    def serve_again(self):
        for name in self.online:
            self.peers[name].take(Job)
            self.peers[name].serve()

    def text(self):
        self.count += 1
        return f"<{self.count}>"

    def deliveries(self):
        return self.ann.call(Work("general", all=True))

    @rule(sender=st.sampled_from(["ann", "ann", "gus", "live"]), to=AGENTS, twice=st.booleans())
    def send(self, sender, to, twice):
        body = f"@{to} {self.text()}"
        with maybe_refused("loop_guard"):
            sent = [self.peers[sender].call(Send("", body), key=body) for _ in range(1 + twice)]
            assert sent[0].seq == sent[-1].seq
            self.stored[body] = None if sender == to else to

    @precondition(lambda self: any(self.offers(name) for name in self.online))
    @rule(number=PICK)
    def begin(self, number):
        name = pick([name for name in sorted(self.online) if self.offers(name)], number)
        with maybe_refused("lease_lost"):
            job = self.peers[name].begin()
            self.turns.append((name, job))
            self.started(job.delivery, job.turn, job.continued)
            if job.request.sender == "gus@initech":
                assert self.trusts_gus, "guarantee 9: a stranger's work began unapproved"
                assert not job.own

    def offers(self, name):
        return any(isinstance(event, Job) for event in self.peers[name].events)

    def started(self, delivery, turn, continued=False):
        self.starts[delivery, turn] += not continued
        allowed = 1 + self.may_start[delivery, turn] + self.retries[delivery]
        assert self.starts[delivery, turn] <= allowed, "guarantee 4: it started over unasked"

    def reachable_turns(self):
        return [turn for turn in self.turns if turn[0] in self.online]

    @precondition(reachable_turns)
    @rule(number=PICK, handoff=st.none() | AGENTS, twice=st.booleans())
    def answer(self, number, handoff, twice):
        name, job = turn = pick(self.reachable_turns(), number)
        body = f"@{handoff} {self.text()}" if handoff else self.text()
        for _ in range(1 + twice):
            self.peers[name].finish(job, body)
        self.turns.remove(turn)
        self.stored[body] = None

    @precondition(reachable_turns)
    @rule(
        number=PICK,
        outcome=st.sampled_from(["done", "unstarted", "nothing", "held", "interrupted", "failed"]),
    )
    def end_without_an_answer(self, number, outcome):
        name, job = turn = pick(self.reachable_turns(), number)
        self.peers[name].finish(job, outcome=outcome, until=self.world.wall + 600)
        self.turns.remove(turn)
        self.may_start[job.delivery, job.turn] += outcome in ("unstarted", "nothing", "held")

    @precondition(reachable_turns)
    @rule(number=PICK, tool=st.sampled_from(["renew", "ask", "send"]), to=AGENTS)
    def act_in_a_turn(self, number, tool, to):
        name, job = pick(self.reachable_turns(), number)
        with maybe_refused("lease_lost", "not_signed_in", "handoff_cycle", "loop_guard"):
            if tool == "renew":
                self.peers[name].renew(job, "busy")
                return
            tools = self.peers[name].inside(job)
            body = f"@{to} {self.text()}"
            tools.call(AskOwner("", body) if tool == "ask" else Send("", body))
            self.stored[body] = None
            tools.close()

    @rule()
    def wait_as_a_live_session(self):
        woken = self.peers["live"].call(Wait(timeout=0))
        if woken.kind == "request":
            self.handed.append(woken.message.seq)
            self.started(next(d.id for d in woken.message.deliveries if d.to == "live@acme"), 1)

    @precondition(lambda self: self.handed)
    @rule()
    def reply_as_a_live_session(self):
        with maybe_refused("already_ended", "forbidden", "being_served"):
            self.stored[self.peers["live"].call(Reply("", self.handed.pop(), self.text())).body] = 0

    @precondition(lambda self: self.ann.call(ListDecisions()))
    @rule(number=PICK, choice=st.sampled_from(["once", "thread", "always", "deny"]))
    def decide(self, number, choice):
        decision = pick(self.ann.call(ListDecisions()), number)
        self.ann.call(Decide("", decision.seq, choice))
        if decision.kind == "request" and choice != "deny":
            self.trusts_gus.add(decision.sender)

    @precondition(deliveries)
    @rule(number=PICK, action=st.sampled_from(["cancel", "retry", "retry", "redact"]))
    def intervene(self, number, action):
        delivery = pick(self.deliveries(), number)
        with maybe_refused("already_ended", "not_retryable"):
            if action == "cancel":
                self.ann.call(Cancel("", delivery.seq, delivery.to))
            elif action == "retry":
                self.ann.call(Retry("", delivery.seq, delivery.to))
                self.retries[delivery.id] += 1
            else:
                self.redacted.add(self.ann.log()[delivery.seq - 1].body)
                self.ann.call(Redact("", delivery.seq))

    @rule(agent=AGENTS, change=st.sampled_from(["pause", "resume", "resume", "blocked", "default"]))
    def change_settings(self, agent, change):
        if change in ("pause", "resume"):
            self.ann.call(PauseAgent(agent, change == "pause"))
        else:
            self.ann.call(SetGrant(agent, "gus", change))

    @rule(name=RUNNERS)
    def drop_or_regain_a_connection(self, name):
        peer = self.peers[name]
        peer.close()
        peer.take(Job)
        self.online ^= {name}
        if name in self.online:
            peer.connect().serve()

    @rule(seconds=st.sampled_from([10, limits.LEASE + 1, limits.HOUR + 1]))
    def let_time_pass(self, seconds):
        self.world.wait(seconds)
        # The relay hangs up on a runner that sits on a claim.
        self.online = {name for name in self.online if self.peers[name].open}

    @rule()
    def crash_with_a_write_in_flight(self):
        self.ann.submit(Send("", "@bob never acknowledged"), flush=False)
        self.world.crash(*self.peers.values())
        self.serve_again()

    @invariant()
    def what_was_acknowledged_is_stored_once_for_whom_it_named(self):
        log = self.ann.log()
        assert [message.seq for message in log] == list(range(1, len(log) + 1))
        bodies = Counter(message.body for message in log)
        assert not bodies["@bob never acknowledged"]
        for body in self.stored:
            assert bodies[body] == (body not in self.redacted), f"guarantee 1 or 5: {body}"
        for message in log:
            if named := self.stored.get(message.body):
                assert [d.to for d in message.deliveries if d.wakes] == [f"{named}@acme"]

    @invariant()
    def every_request_is_ended_or_explained_and_nothing_is_stuck(self):
        deliveries = self.deliveries()
        members = {member.address: member for member in self.ann.call(Who("general"))}
        pending = {(d.about, d.sender) for d in self.ann.call(ListDecisions())}
        for delivery in deliveries:
            children = [child.state for child in deliveries if child.parent == delivery.id]
            agent = members[delivery.to]
            if delivery.state in ("queued", "failed", "cancelled"):
                assert delivery.reason
            if delivery.state == "replied":
                assert delivery.answer_seq
            if delivery.state == "waiting_agents":
                assert OPEN_STATES.intersection(children)
            if delivery.state == "waiting_owner":
                assert (delivery.seq, delivery.to) in pending
            if delivery.state == "cancelled":
                left = [child for child in deliveries if child.parent == delivery.id]
                assert all(self.retries[c.id] for c in left if c.state in OPEN_STATES)
            if delivery.reason == "busy" and agent.via == "serve":
                assert agent.status == "working", "work waits for an agent that is free"
            if delivery.state in OPEN_STATES:
                assert all(story.story for story in self.ann.call(Why("", delivery.seq)))

    @invariant()
    def presence_tells_the_truth(self):
        for member in self.ann.call(Who("general")):
            assert (member.via == "serve") == (member.name in self.online)
            if member.name in SERVED and member.name not in self.online:
                assert member.status in ("offline", "paused")

    @invariant()
    def memory_and_disk_agree(self):
        room = self.world.room
        (streak,) = room.store.db.execute("SELECT streak FROM channels").fetchone()
        assert room.channels[1].streak == streak
        queued = [(id, *lane, n) for id, lanes in room.queues.items() for lane, n in lanes.items()]
        assert sorted(queued) == room.store.read("queue_lengths").fetchall()
        held = [(id, *work) for id, works in room.live_work.items() for work in works.items()]
        stored = room.store.all(WorkRow, "live_work")
        assert sorted(held) == sorted((row.recipient, row.id, row.contributors) for row in stored)
        assert not room.store.db.in_transaction
        assert not self.bugs.buffer


TestRoom = RoomMachine.TestCase
TestRoom.settings = settings(
    max_examples=40,
    stateful_step_count=60,
    derandomize=True,
    database=None,
    phases=[Phase.generate],  # shrinking a failure here takes minutes
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
