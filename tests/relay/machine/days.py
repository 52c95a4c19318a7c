"""A random day in a room, on the real rules and store, with the guarantees checked at each step.

`ann` owns the served agents `bob` (with a worker) and `api`, the live session `live` and the
webhook `hook`. `cal` is her colleague. The guest `gus` and his served agent `spy` come and go.
"""

import base64
import contextlib
import copy
import hashlib
import ipaddress
import json
import random
from collections import Counter, defaultdict

import msgspec

from relay import limits
from relay.errors import Refusal
from relay.protocol.changes import Captured, DownloadChange, ListChanges
from relay.protocol.channels import AddToChannel, CreateChannel, GetCharter, SetRole
from relay.protocol.chat import History, Observe, Redact, Search, Send, Who
from relay.protocol.decisions import AskOwner, Decide, ListDecisions
from relay.protocol.digest import GetDigest
from relay.protocol.events import Job, Steered
from relay.protocol.files import Upload
from relay.protocol.guards import ListGrants, PauseAgent, SetBudget, SetGrant, SetGuard
from relay.protocol.machines import Describe
from relay.protocol.mailbox import AwaitAnswers, Inbox, Read, Reply, Wait
from relay.protocol.members import RemoveMember
from relay.protocol.model import OPEN_STATES, Attachment
from relay.protocol.serving import AddWorker, AskApproval, Renew
from relay.protocol.session import new_secret
from relay.protocol.steps import AddSteps, ReadSteps, ReportSteer, StepBatch, ToolMark
from relay.protocol.webhooks import SetWebhook
from relay.protocol.work import Accept, Cancel, Close, Retry, Why, Work
from relay.protocol.wrapup import CancelWrapup, Ready, StartWrapup, WrapupStatus
from relay.server.lifecycle import keys
from relay.server.process import admin
from relay.store.deliveries import WorkRow
from runner.serve.turn import prompt
from tests.relay.machine.visibility import GUESTS, MARKER, OWNER, Reader, Visibility
from tests.relay.simulated import Peer, World
from tests.relay.test_webhooks import SECRET

SERVED = ("api", "bob", "bob-worker", "spy")
RULES = {}


def rule(weight):
    def add(method):
        RULES[method] = weight
        return method

    return add


@contextlib.contextmanager
def maybe_refused(*codes):
    try:
        yield
    except Refusal as refusal:
        assert refusal.code in codes, refusal.message


def spelled(marker):
    """The relay spells bytes in base64, and so spells these as the marker."""
    return base64.b64decode(marker.ljust(12, "A"))


class Day:
    def __init__(self, folder, receiver, seed):
        self.random = random.Random(seed)
        self.folder, self.receiver = folder, receiver
        world = self.world = World(folder, webhook_networks=[ipaddress.ip_network("127.0.0.1")])
        ann = self.ann = world.ann
        self.peers = {"ann": ann, "bob": world.bob, "api": world.api, "cal": world.human("cal")}
        self.peers |= {name: world.agent(ann, name) for name in ("live", "hook")}
        ann.call(RemoveMember("api-tests"))
        ann.call(SetWebhook(receiver.url, SECRET, agent="hook"))
        ann.call(CreateChannel("inner"))
        ann.call(AddToChannel("inner", "bob"))
        world.bob.call(AddWorker(token := new_secret()))
        self.peers["bob-worker"] = Peer(world, token)
        ann.call(SetGuard("general", 10))
        ann.call(SetBudget("api", turns=5))

        self.visibility = Visibility()
        self.stored = {}  # each acknowledged marker, and the recipient that it named
        self.roles = {}
        self.offline = set()
        self.turns = []  # (agent, job) for each turn that is running on some machine
        self.handed = []
        self.with_steps = []
        self.changed = []  # the requests that have a change
        self.in_changes = set()  # the markers of those, and of their branches
        self.echoes = defaultdict(list)  # the markers that go when a message is redacted
        self.taken = set()  # the steers that a turn has taken, as its runner's journal has them
        self.starts = Counter()
        self.may_start = Counter()  # beyond the first, for each (delivery, turn)
        self.retries = Counter()
        self.numbered = {}  # what each seq and delivery id has ever meant
        self.backup = None
        self.met = Counter()  # so that a test can tell that the rules reach what they mean to
        self.unchecked = []  # (reader, what it was given)
        self.reconnect()

    def live_through(self, steps):
        try:
            for method in self.random.choices(list(RULES), RULES.values(), k=steps):
                method(self)
                self.check()
        finally:
            self.world.store.db.close()
        return self.met

    # Helpers

    def pick(self, items):
        return self.random.choice(list(items)) if items else None

    def member(self, *names):
        return self.pick(
            [name for name in names if name in self.peers and name not in self.offline]
        )

    def agent(self):
        return self.pick([name for name in OWNER if name in self.peers])

    def reconnect(self):
        for name in self.peers:
            if name not in self.offline:
                self.connect(name)

    def connect(self, name):
        peer = self.peers[name]
        self.collect()
        peer.take(Job)
        if name in SERVED:
            peer.serve()
        elif name not in OWNER:
            peer.call(Observe())

    def work(self):
        return self.ann.call(Work("general", all=True))

    def running_turn(self):
        return self.pick([turn for turn in self.turns if self.member(turn[0])]) or (None, None)

    def write(self, kind, author, job=None, channel="general"):
        return self.visibility.write(kind, author, job, channel)

    def note_start(self, delivery, turn, continued=False):
        self.starts[delivery, turn] += not continued
        allowed = 1 + self.may_start[delivery, turn] + self.retries[delivery]
        assert self.starts[delivery, turn] <= allowed, "guarantee 4: it started over unasked"

    def look_around(self, peer):
        seq = getattr(self.pick(self.work()), "seq", 1)
        reads = Work("", all=True), Who(""), History(""), Search("", "mk"), GetCharter("")
        reads += WrapupStatus(""), Why("", seq), AwaitAnswers("", seq, 0), History("", thread=seq)
        for op in reads:
            with maybe_refused("message_not_found", "delivery_not_found"):
                peer.call(op)
        with maybe_refused("message_not_found", "file_not_found"):
            for change in peer.call(ListChanges("", self.pick(self.changed[-3:]) or seq)):
                peer.call(DownloadChange("", change.id, 0))
                self.met["download"] += 1
        return seq

    def note_echo(self, marker, name, job):
        """It goes with the request, and with whatever the agent posts under that."""
        if job.request.channel == "general":
            self.echoes[job.request.seq].append(marker)
            self.echoes[job.request.seq, name].append(marker)

    def capture(self, name, job):
        kind = self.pick(["change", "change", "sealed change"])
        marker, branch = self.write(kind, name, job), self.write("report", name, job)
        patch = spelled(marker)
        file = Attachment("change", len(patch), hashlib.sha256(patch).hexdigest())
        self.peers[name].call(Upload(id := marker.lower(), file, 0, patch))
        self.note_echo(marker, name, job)
        self.note_echo(branch, name, job)
        self.changed.append(job.request.seq)
        self.in_changes |= {marker, branch}
        return {"change": Captured(1, 2, 3, id, kind != "change"), "branch": branch}

    # People

    @rule(14)
    def send(self):
        sender, to = self.member("ann", "ann", "cal", "gus", "gus", "live"), self.agent()
        channel = (
            "inner" if (sender, to) == ("ann", "bob") and self.random.random() < 0.3 else "general"
        )
        others = [self.agent()] if channel == "general" and self.random.random() < 0.3 else []
        marker, kind = self.write("message", sender, channel=channel), self.random.random()
        under = self.pick(self.work()) if channel == "general" and kind > 0.8 else None
        op = Send(channel, marker, [to, *others], fyi=kind < 0.1, contract=0.1 <= kind < 0.3)
        op.reply_to, op.due = under and under.seq, self.world.wall + 99 if op.contract else None
        with maybe_refused("loop_guard", "message_not_found", "usage"):
            proof = self.write("proof", sender)
            first, again = (self.peers[sender].call(op, marker.lower(), proof) for _ in range(2))
            self.echoes[first.seq] += [proof] * (channel == "general")
            assert first.seq == again.seq
            self.stored[marker] = to if sender != to and not (op.fyi or others) else None

    @rule(6)
    def steer(self):
        name, job = self.running_turn()
        sender = self.member("ann", "ann", "ann", "cal", "gus")
        if not job or job.request.channel != "general":
            return
        marker = self.write("message", sender)
        op = Send("", marker, [name], reply_to=job.request.seq, steer=self.pick(["soon", "now"]))
        with maybe_refused("forbidden", "message_not_found", "delivery_not_found"):
            self.peers[sender].call(op)
            assert sender in (OWNER[name], job.request.sender.partition("@")[0])
            self.stored[marker] = name
        if self.random.random() < 0.5:
            self.take_steers((name, job))

    @rule(6)
    def read(self):
        peer = self.peers[self.member("ann", "cal", "gus", "gus", "spy", "api")]
        seq = self.look_around(peer)
        steps = [ReadSteps("", id) for id in self.with_steps[-3:]]
        own = ListDecisions(all=True), Inbox(), GetDigest(since=0), ListGrants("bob")
        for op in *own, Read("", seq), *steps:
            with maybe_refused("message_not_found", "delivery_not_found", "forbidden"):
                peer.call(op)

    @rule(7)
    def decide(self):
        name = self.member("ann", "ann", "gus")
        owner = self.peers[name]
        if decision := self.pick([one for one in owner.call(ListDecisions()) if one.yours]):
            choice = self.pick(decision.options) or self.write(
                "message", name, channel=decision.channel
            )
            if decision.kind == "request" and choice != "deny":
                self.visibility.allowed.add(
                    decision.sender.partition("@")[0].removesuffix("-worker")
                )
                if "workspace-write" in decision.question:
                    self.visibility.trusted.add(
                        decision.sender.partition("@")[0].removesuffix("-worker")
                    )
            owner.call(Decide(decision.channel, decision.seq, choice))
            self.met[f"{decision.kind} decided"] += 1

    @rule(3)
    def cancel_or_retry(self):
        if delivery := self.pick(self.work()):
            gone = "mention_not_found", "delivery_not_found"
            with maybe_refused("already_ended", "not_retryable", "forbidden", *gone):
                if self.random.random() < 0.35:
                    self.ann.call(Cancel("", delivery.seq, delivery.to))
                else:
                    self.retries[delivery.id] += 1
                    self.ann.call(Retry("", delivery.seq, delivery.to))
                    self.met["retry"] += 1

    @rule(1.5)
    def redact(self):
        said = [one for one in self.ann.log() if one.sender and one.body]
        with_turn = [
            one for one in said if self.echoes[one.seq, "bob"] + self.echoes[one.seq, "api"]
        ]
        if message := self.pick(self.pick([said, with_turn or said])):
            self.check()
            markers, author = MARKER.findall(message.body), message.sender.partition("@")[0]
            markers += self.echoes[message.seq] + self.echoes[message.reply_to, author]
            if message.kind == "decision":
                markers = [one for one in markers if one not in self.in_changes]
            self.visibility.facts.erased.update(markers)
            self.ann.call(Redact("", message.seq))
            self.world.wait(1)
            self.check_gone(markers)

    @rule(1)
    def set_a_role(self):
        name = self.member("cal", "gus", "live")
        self.check()
        self.visibility.facts.erased.update(old := self.roles.get(name, []))
        self.roles[name] = [self.write("role", name)]
        self.peers[name].call(SetRole("general", name, self.roles[name][0]))
        self.world.wait(1)
        self.check_gone(old)

    @rule(2)
    def change_settings(self):
        agent = self.pick(["bob", "api", "live"])
        change = self.pick(["pause", "resume", "resume", "resume", "blocked", "default"])
        if change in ("pause", "resume"):
            self.ann.call(PauseAgent(agent, change == "pause"))
        elif "gus" in self.peers:
            self.ann.call(SetGrant(agent, "gus", change))

    @rule(3)
    def judge_a_contract(self):
        pending = [one for one in self.ann.call(Work("general")) if one.contract]
        if (contract := self.pick(pending)) and (
            name := self.member(contract.sender.split("@")[0])
        ):
            verdict = self.pick(["accepted", "revise", "revise", "blocked"])
            with maybe_refused("no_result", "no_recipient", "loop_guard", "message_not_found"):
                self.peers[name].call(Close("", contract.seq, verdict, self.write("message", name)))
                self.met[f"contract {verdict}"] += 1

    @rule(3)
    def wrap_up(self):
        round, name = (
            self.ann.call(WrapupStatus("general")),
            self.member("live", "hook", "gus", "ann"),
        )
        with maybe_refused("not_ready", "wrapup_stale"):
            if not round or round.state != "open":
                to = self.pick([[], ["live"], ["hook"]])
                round = self.peers[name].call(StartWrapup("", self.write("wrapup", name), to))
            elif name == "gus":
                self.peers[name].call(CancelWrapup(""))
                return
            self.wait_as_a_live_session()
            for name in (one for one in ("live", "hook") if f"{one}@acme" in round.waiting):
                self.met[f"wrap-up {self.peers[name].call(Ready('', round.version)).state}"] += 1

    @rule(3)
    def guests_come_or_go(self):
        self.check()
        if "gus" not in self.peers:
            self.visibility.facts.guest_from = max((m.seq for m in self.ann.log()), default=0) + 1
            gus = self.peers["gus"] = self.world.human("gus", "initech")
            self.peers["spy"] = self.world.agent(gus, "spy")
            self.offline.discard("spy")
            self.connect("gus")
            self.connect("spy")
        elif self.random.random() < 0.1:
            self.ann.call(RemoveMember("gus"))
            self.visibility.facts.erased.update(self.roles.pop("gus", []))
            self.collect()
            del self.peers["gus"], self.peers["spy"]
            self.forget_turns("spy")
            self.visibility.facts.guest_from = None
            self.met["removal"] += 1

    def forget_turns(self, name):
        self.turns = [turn for turn in self.turns if turn[0] != name]

    # Runners

    @rule(16)
    def begin(self):
        offered = [n for n in SERVED if self.member(n) and any(map(is_job, self.peers[n].events))]
        if not (name := self.pick(offered)):
            return
        runner = self.peers[name]
        job = runner.claim()
        if job.delivery in self.taken:
            assert job.was_steer
            runner.call(ReportSteer(job.delivery, True))
            assert runner.why(job.request).steer == "taken"
            return
        self.met["missed steer"] += job.was_steer
        ran = any(id == job.delivery and turn >= job.turn for id, turn in +self.starts)
        if job.restored and ran:  # as a runner's journal tells it
            runner.finish(job, outcome="failed", reason="restored")
            return
        with maybe_refused("lease_lost"):
            runner.begin(job)
            self.turns.append((name, job))
            self.note_start(job.delivery, job.turn, job.continued)
            self.met["kept approval"] += bool(job.kept)
            self.met.update([f"turn of {name}", f"turn {min(job.turn, 2)}"])
            if name != "spy" and self.visibility.behind(job) & GUESTS:
                allowed = self.visibility.allowed
                assert name.removesuffix("-worker") in allowed, "guarantee 9: it began unapproved"
                assert not job.own

    @rule(9)
    def answer(self):
        name, job = turn = self.running_turn()
        if job:
            marker = self.write("message", name, job)
            handoff = self.pick([None, None, self.agent(), job.worker or self.agent()])
            with maybe_refused("delivery_not_found"):
                body = f"@{handoff} {marker}" if handoff else marker
                changes = self.random.random() < 0.6 and not self.was_restored(job)
                change = self.capture(name, job) if changes else {}
                for _ in range(2):
                    self.peers[name].finish(job, body, **change)
                if job.request.channel == "general" and not self.was_restored(job):
                    self.stored[marker] = None
            self.turns.remove(turn)

    def was_restored(self, job):
        return job.fence <= self.world.room.floor

    @rule(5)
    def end_without_an_answer(self):
        name, job = turn = self.running_turn()
        if job:
            outcome = self.pick(
                ["done", "unstarted", "nothing", "held", "interrupted", *["failed"] * 3]
            )
            words = {"reason": self.write("report", name, job)}
            words["detail"] = self.write("private" if outcome == "held" else "report", name, job)
            self.may_start[job.delivery, job.turn] += outcome in ("unstarted", "nothing", "held")
            with maybe_refused("delivery_not_found"):
                self.peers[name].finish(job, outcome=outcome, until=self.world.wall + 60, **words)
            self.turns.remove(turn)

    @rule(5)
    def report_or_ask_for_approval(self):
        name, job = self.running_turn()
        if job:
            line, tool = self.write("private", name, job), self.write("report", name, job)
            with maybe_refused("lease_lost"):
                if self.random.random() < 0.6:
                    self.peers[name].call(Renew(job.delivery, job.fence, line, tool))
                else:
                    self.ask_for_approval(name, job, line)

    def ask_for_approval(self, name, job, line):
        rule = self.write("kept", name)
        op = AskApproval(job.delivery, job.fence, "Bash", line, keeps=f"command {rule}" * job.own)
        asked = self.peers[name].call(op)
        self.echoes[asked.seq] += [rule, line] * (asked.channel == "general")
        if job.own and name != "spy" and self.random.random() < 0.7:
            self.ann.call(Decide(asked.channel, asked.seq, self.pick(["thread", "always"])))

    @rule(1)
    def say_where_it_runs(self):
        if name := self.member(*SERVED):
            self.peers[name].call(Describe("claude", folder=self.write("place", name)))

    @rule(4)
    def take_steers(self, turn=None):
        name, job = turn or self.running_turn()
        for event in self.peers[name].take(Steered) if job else ():
            is_for_it = (event.delivery, event.fence) == (job.delivery, job.fence)
            if is_for_it and not self.was_restored(job):
                assert not self.starts[event.steer.delivery, 1], "guarantee 6: it is given twice"
                self.taken.add(event.steer.delivery)
                self.met["taken steer"] += 1
                if self.random.random() < 0.7:  # or else the relay never hears
                    self.peers[name].call(ReportSteer(event.steer.delivery, True))

    @rule(3)
    def add_steps(self):
        name, job = self.running_turn()
        if job:
            marker = self.write("private", name, job)
            start = self.with_steps.count(job.delivery)
            tools = [ToolMark(start, 0, self.write("report", name, job))]
            batch = StepBatch(job.fence, start, start + 1, spelled(marker), tools)
            with maybe_refused("delivery_not_found", "lease_lost", "redacted"):
                self.peers[name].call(AddSteps(job.delivery, batch, self.random.random() < 0.5))
                self.with_steps.append(job.delivery)
                self.note_echo(marker, name, job)

    @rule(9)
    def use_a_turns_tools(self):
        name, job = self.running_turn()
        if not job:
            return
        with maybe_refused("not_signed_in"):
            tools, marker = self.peers[name].inside(job), self.write("message", name, job)
            self.look_around(tools)
            op = self.pick(
                [AskOwner("", marker), Send("", marker, [self.agent()]), Who(""), Who("")]
            )
            with maybe_refused(
                "handoff_cycle", "loop_guard", "mention_not_found", "handoff_rounds"
            ):
                tools.call(op)
            self.unchecked += ((Reader(name, job), line) for _, line in tools.received)
            tools.close()

    # Live sessions

    @rule(5)
    def wait_as_a_live_session(self):
        woken = self.peers["live"].call(Wait(timeout=0))
        if woken.kind == "request":
            self.handed.append(woken.message.seq)
            self.note_start(next(d.id for d in woken.message.deliveries if d.to == "live@acme"), 1)

    @rule(4)
    def reply_as_a_live_session(self):
        owed = [one.seq for one in self.work() if one.to == "hook@acme" and one.state == "running"]
        name, seq = ("live", self.handed.pop()) if self.handed else ("hook", self.pick(owed))
        refusals = "already_ended", "forbidden", "being_served", "message_not_found"
        with maybe_refused(*refusals, "not_a_contract"):
            self.peers[name].call(Accept("", seq or 0))
        with maybe_refused(*refusals):
            self.peers[name].call(Reply("", seq or 0, marker := self.write("message", name)))
            self.stored[marker] = None
            self.met[f"reply of {name}"] += 1

    # Trouble

    @rule(2)
    def drop_or_regain_a_connection(self):
        if (name := self.pick(sorted(self.offline) or SERVED)) in self.peers:
            self.peers[name].close()
            self.offline ^= {name}
            if name not in self.offline:
                self.peers[name].connect()
                self.connect(name)

    @rule(2)
    def let_time_pass(self):
        self.world.wait(self.pick([10, 10, limits.LEASE + 1, limits.HOUR + 1]))
        for name in SERVED:  # the relay hangs up on a runner that sits on a claim
            if self.member(name) and not self.peers[name].open:
                self.peers[name].connect()
                self.connect(name)

    @rule(0.7)
    def crash_with_a_write_in_flight(self):
        self.ann.submit(Send("", "@bob never acknowledged"), flush=False)
        self.world.crash(*self.peers.values())
        self.reconnect()

    @rule(1)
    def back_up_or_restore(self):
        file = self.folder / "backup"
        self.check()
        if not self.backup:
            admin.backup(self.folder, file)
            model = copy.deepcopy((self.stored, self.roles, self.visibility.facts))
            self.backup = model, dict(self.peers)
            return
        (self.stored, self.roles, self.visibility.facts), peers = self.backup
        if peers.get("spy") is not self.peers.get("spy"):
            self.forget_turns("spy")
        self.peers, self.backup = peers, None
        self.world.restore(file, *peers.values())
        file.unlink()
        self.reconnect()
        self.met["restore"] += 1

    # The guarantees

    def collect(self):
        """Take what everyone has been given since the last look."""
        for name, peer in self.peers.items():
            for about, line in peer.received:
                if is_job(about):
                    self.visibility.note_job(about)
                    scene = prompt.Scene(job=about, tier=about.level, worker=about.worker)
                    self.unchecked.append((Reader(name, about), line + prompt.write(scene)))
                else:
                    self.unchecked.append((Reader(name, woken=isinstance(about, Wait)), line))
            peer.received.clear()
        while self.receiver.received:
            _, body = self.receiver.received.pop()
            self.unchecked.append((Reader("hook", woken=True), body.decode()))
            self.met["webhook"] += 1

    def check(self):
        self.visibility.locate(self.world.store.db)
        self.collect()
        while self.unchecked:
            self.visibility.check(*self.unchecked.pop())
        log, work = self.ann.log(), self.work()
        self.what_was_acknowledged_is_stored_once_for_whom_it_named(log)
        self.no_number_has_two_meanings(log, work)
        self.every_request_is_ended_or_explained(work)
        self.presence_tells_the_truth()
        self.memory_and_disk_agree()
        self.collect()
        self.unchecked.clear()  # those were ann's reads, and the `read` rule checks such

    def check_gone(self, markers):
        on_disk = b"".join(path.read_bytes() for path in self.folder.glob("relay.db*"))
        left = [one for one in markers if one.encode() in on_disk or spelled(one) in on_disk]
        assert not left, f"leak: erased text is on disk: {self.visibility.texts[left[0]]}"

    def what_was_acknowledged_is_stored_once_for_whom_it_named(self, log):
        assert not any("never acknowledged" in message.body for message in log)
        said = Counter(marker for one in log if one.sender for marker in MARKER.findall(one.body))
        for marker in self.stored:
            if self.visibility.texts[marker].channel == "general":
                expected = marker not in self.visibility.facts.erased
                assert said[marker] == expected, f"guarantee 1 or 5: {marker}"
        for message in log:
            if named := self.stored.get(message.body):
                assert [d.to.partition("@")[0] for d in message.deliveries] == [named], (
                    "guarantee 3"
                )

    def no_number_has_two_meanings(self, log, work):
        meanings = [(("seq", one.seq), (one.ts, one.sender, one.reply_to)) for one in log]
        meanings += [(("text", one.seq), one.body) for one in log if one.body]
        meanings += [(("id", one.id), (one.seq, one.to)) for one in work]
        for number, meaning in meanings:
            assert self.numbered.setdefault(number, meaning) == meaning, (
                f"{number} came round again"
            )

    def every_request_is_ended_or_explained(self, work):
        for delivery in work:
            if delivery.state in ("queued", "failed", "cancelled"):
                assert delivery.reason
            if delivery.state == "replied":
                assert delivery.answer_seq
            if delivery.state == "cancelled":
                left = [child for child in work if child.parent == delivery.id]
                assert all(self.retries[c.id] for c in left if c.state in OPEN_STATES)
        if unfinished := self.pick([one for one in work if one.state in OPEN_STATES]):
            assert all(story.story for story in self.ann.call(Why("", unfinished.seq)))

    def presence_tells_the_truth(self):
        for member in self.ann.call(Who("general")):
            served = member.name in SERVED and member.name not in self.offline
            assert (member.via == "serve") == served, msgspec.to_builtins(member)
            assert served or member.name not in SERVED or not member.wakeable

    def memory_and_disk_agree(self):
        room = self.world.room
        (streak,) = room.store.db.execute("SELECT streak FROM channels").fetchone()
        assert room.channels[1].streak == streak
        live = [(id, *work) for id, works in room.live_work.items() for work in works.items()]
        stored = room.store.all(WorkRow, "live_work")
        assert sorted(live) == sorted((row.recipient, row.id, row.contributors) for row in stored)
        assert not room.store.db.in_transaction
        for owner, paths in room.key_paths.items():
            assert json.loads(bytes(paths)) == keys.paths(room, room.members[owner])


def is_job(event):
    return isinstance(event, Job)
