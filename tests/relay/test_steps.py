"""The relay's part in steps, as a reader that opens and folds them sees it."""

import pytest

from relay import limits
from relay.proofs.keys import Keys
from relay.protocol.chat import Redact, Send
from relay.protocol.frames import encode
from relay.protocol.serving import AddWorker
from relay.protocol.session import new_secret
from relay.protocol.steps import AddSteps, ReadSteps, ReportSteer, StepBatch, ToolMark
from relay.protocol.work import Cancel
from relay.steps import format
from relay.steps.format import Step, Todo
from relay.steps.reader import LOST, StepReader
from relay.steps.transcript import Transcript
from tests.relay.simulated import Peer

OWNER = Keys.new_root("acme")
AGENT = OWNER.for_agent("bob")


class Turn:
    """A running turn, each of whose pieces is one step."""

    def __init__(self, world, request=None):
        self.world = world
        self.request = request or world.ann.send("@bob go")
        self.job = world.bob.serve().begin()
        self.steps = []

    def op(self, start=0, keep=False, last=False):
        job, steps = self.job, self.steps[start:]
        pieces = [encode([step]) for step in steps]
        box = format.seal(AGENT, job.request.seq, job.delivery, job.fence, start, pieces)
        tools = [ToolMark(n, s.at, s.tool) for n, s in enumerate(steps, start) if s.tool]
        batch = StepBatch(job.fence, start, len(self.steps), box, tools, last)
        return AddSteps(job.delivery, batch, keep)

    def show(self, text, kind="lines", last=False, **fields):
        self.steps.append(Step(kind, len(self.steps), text, **fields))
        return self.world.bob.call(self.op(len(self.steps) - 1, last=last))

    def keep(self, start=0):
        return self.world.bob.call(self.op(start, keep=True))

    def reader(self, keys=OWNER, **options):
        return StepReader(keys, self.world.ann.why(self.request), **options)


def read(person, reader):
    steps = reader.take(person.call(reader.request()))
    while reader.more:
        steps += reader.take(person.call(reader.request()))
    return steps


def texts(steps):
    return [step.text for step in steps]


def stored(world):
    return world.store.db.execute("SELECT count(*) FROM step_batches").fetchone()[0]


def test_a_reader_joins_part_way_and_gets_each_step_once(world):
    turn, ann = Turn(world), world.ann
    turn.show("a"), turn.show("b"), turn.keep(), turn.show("c")
    reader = turn.reader()
    assert texts(read(ann, reader)) == ["a", "b", "c"]
    waiting = ann.submit(reader.request())
    assert not waiting.ready
    turn.show("d")
    assert texts(reader.take(waiting.get())) == ["d"]
    turn.steps.append(Step("lines", 0, "e"))
    turn.keep(2)
    assert texts(read(ann, reader)) == ["e"]
    assert texts(read(ann, turn.reader())) == list("abcde")
    assert stored(world) == 2, "what is only shown is not written"


def test_steps_that_a_restart_lost_are_sent_again_and_leave_no_gap(world):
    turn, ann = Turn(world), world.ann
    turn.show("a"), turn.show("b")
    world.crash(ann, world.bob)
    assert turn.show("c") == 0
    assert read(ann, turn.reader()) == []
    assert turn.keep() == turn.keep() == 3
    assert texts(read(ann, turn.reader())) == list("abc")


def test_a_killed_runners_last_steps_are_kept_and_the_next_turn_follows(world):
    turn, ann = Turn(world), world.ann
    turn.show("a")
    world.wait(20)
    turn.show("b")
    world.bob.finish(turn.job, outcome="interrupted")
    second = Turn(world, turn.request)
    second.show("c"), second.keep()
    world.crash(ann)
    assert [(s.kind, s.text) for s in read(ann, turn.reader())] == [
        ("lines", "a"),
        ("lines", "b"),
        ("turn", ""),
        ("lines", "c"),
    ]


def test_a_follower_outwaits_the_answer_for_the_last_steps_but_not_for_ever(world):
    for arrives in True, False:
        turn, ann = Turn(world), world.ann
        turn.show("a")
        reader = turn.reader()
        read(ann, reader)
        waiting = ann.submit(reader.request())
        world.bob.finish(turn.job, "done")
        assert not waiting.ready
        turn.show("z", last=True) if arrives else world.wait(4)
        assert texts(reader.take(waiting.get())) == ["z"] * arrives
        assert reader.ended


def test_others_get_the_tools_name_and_the_time_and_never_a_box(world):
    cy = world.human("cy")
    turn = Turn(world, cy.send("@bob go"))
    turn.show("thinking", "text"), turn.show("cat .env", "tool", tool="Bash"), turn.keep()
    for person in cy, world.api:
        page = person.call(ReadSteps("general", turn.job.delivery))
        assert not page.private and not any(batch.box for batch in page.batches)
        assert read(person, turn.reader()) == [Step("tool", 1, tool="Bash")]
    latecomer = world.human("guest", "initech")
    assert latecomer.refusal(ReadSteps("general", turn.job.delivery)).code == "delivery_not_found"
    assert world.api.refusal(turn.op()).code == "delivery_not_found"


def test_a_box_that_is_not_the_readers_or_was_moved_is_not_shown(world):
    turn = Turn(world)
    turn.show("ls", "tool", tool="Bash")
    unlinked = turn.reader(Keys.new_root("acme"))
    assert read(world.ann, unlinked) == [Step("tool", 0, tool="Bash")]
    assert unlinked.problem.code == "sealed"
    moved = turn.op()
    moved.batch.start, moved.batch.end, moved.batch.tools = 1, 2, []
    world.bob.call(moved)
    reader = turn.reader()
    assert texts(read(world.ann, reader)) == ["ls"]
    assert reader.problem.code == "tampered"


def test_a_batch_that_the_relay_lacks_is_said_to_be_missing(world):
    turn = Turn(world)
    turn.steps = [Step("lines", 0, "a"), Step("lines", 0, "b")]
    turn.keep(1)
    assert texts(read(world.ann, turn.reader())) == [LOST, "b"]


def test_a_tail_skips_to_the_end(world):
    turn = Turn(world)
    for number in range(6):
        turn.show(str(number)), turn.keep(number)
    assert texts(read(world.ann, turn.reader(tail=True))) == ["4", "5"]


@pytest.mark.parametrize("what", ["request", "answer", "steer", "age"])
def test_steps_go_with_what_they_repeat_or_after_a_month(world, what):
    turn, ann, bob = Turn(world), world.ann, world.bob
    steer = ann.call(Send("general", "left", to=["bob"], reply_to=turn.request.seq, steer="soon"))
    bob.call(ReportSteer(steer.deliveries[0].id, True))
    before = dict(world.room.stored)
    for number in range(8):
        turn.steps.append(Step("lines", 0, "x" * 100_000))
        turn.keep(number)
    assert sum(world.room.stored.values()) > sum(before.values()) + 800_000
    turn.show("unkept")
    answer = bob.finish(turn.job, "done").answer_seq
    if what == "age":
        world.wait(limits.STEPS_KEPT - limits.HOUR)
        assert stored(world) == 9
        world.wait(3 * limits.HOUR)
    else:
        seq = {"request": turn.request.seq, "answer": answer, "steer": steer.seq}[what]
        ann.call(Redact("general", seq))
    reader = turn.reader()
    assert read(ann, reader) == [] and reader.erased
    assert bob.refusal(turn.op(8, keep=True)).code == "redacted"
    world.wait(20)
    assert stored(world) == 0
    assert sum(world.room.stored.values()) < sum(before.values()) + 5000


def test_a_request_keeps_only_so_much(world, monkeypatch):
    monkeypatch.setattr(limits, "STEPS", 1000)
    turn = Turn(world)
    turn.steps.append(Step("lines", 0, "x" * 1000))
    assert world.bob.refusal(turn.op(keep=True)).code == "quota"


def test_a_transcript_folds_steps_and_says_which_entries_changed():
    transcript = Transcript()
    transcript.add([Step("text", 0, "I will ", "m1"), Step("tool", 1, "pytest", "c", "Bash")])
    transcript.add(
        [
            Step("todo", 2, todos=[Todo("test", "completed")]),
            Step("result", 4, "...\n1 failed\n", "c", failed=True),
            Step("text", 5, "One ", "m2"),
            Step("text", 5, "fails.", "m2"),
            Step("from the future", 6),
        ]
    )
    call, passage = transcript.latest(2)
    assert (call.headline, call.seconds, call.failed) == ("Bash: pytest", 3, True)
    assert (call.outcome, passage.text) == ("1 failed", "One fails.")
    assert transcript.todos == [Todo("test", "completed")]


def test_steps_go_with_a_steer_that_was_erased_before_its_turn_took_it(world):
    turn, ann = Turn(world), world.ann
    steer = ann.call(Send("general", "oops", to=["bob"], reply_to=turn.request.seq, steer="soon"))
    ann.call(Cancel("general", steer.seq))
    ann.call(Redact("general", steer.seq))
    world.bob.call(ReportSteer(steer.deliveries[0].id, True))
    turn.steps.append(Step("steer", 0, "oops"))
    assert world.bob.refusal(turn.op(keep=True)).code == "redacted"


def test_a_workers_steps_go_with_the_request_to_its_front(world):
    world.bob.call(AddWorker(token := new_secret()))
    worker, request = Peer(world, token).serve(), world.ann.send("@bob use this key")
    world.bob.serve().turn("@bob-worker do as ann says")
    job = worker.begin()
    worker.call(AddSteps(job.delivery, StepBatch(job.fence, 0, 1, b"this key", [], False), True))
    world.ann.call(Redact("general", request.seq))
    world.wait(20)
    assert stored(world) == 0
