"""Who may steer, and that a steer is either taken by a turn or is the next request."""

import pytest

from relay.protocol.chat import Redact, Send
from relay.protocol.events import Job, Steered
from relay.protocol.guards import SetGrant
from relay.protocol.steps import ReportSteer
from relay.protocol.work import Cancel


def steering(request, text="left", how="soon", **options):
    return Send("general", text, to=["bob"], reply_to=request.seq, steer=how, **options)


def standing(person, steer):
    story = person.why(steer)
    return story.state, story.steer


@pytest.fixture
def running(world):
    world.bob.serve(slots=2)
    return world.ann.send("@bob go"), world.bob.begin()


def test_a_taken_steer_ends_there_and_the_turn_has_one_answer(world, running):
    (request, job), ann, bob = running, world.ann, world.bob
    steer = ann.call(steering(request, how="now"))
    (event,) = bob.take(Steered)
    assert (event.delivery, event.fence, event.now) == (job.delivery, job.fence, True)
    assert (event.steer.request.body, event.steer.own) == ("left", True)
    assert standing(ann, steer) == ("queued", "waiting")
    for _ in range(2):
        bob.call(ReportSteer(event.steer.delivery, True))
    bob.finish(job, "went left")
    assert standing(ann, steer) == ("acknowledged", "taken")
    assert not bob.take(Job)
    assert [one.body for one in ann.log()[-3:]] == ["@bob go", "left", "went left"]


@pytest.mark.parametrize("how", ["too late", "overtaken", "declined", "cancelled"])
def test_one_that_no_turn_takes_is_the_next_request(world, running, how):
    (request, job), ann, bob = running, world.ann, world.bob
    if how == "too late":
        bob.finish(job, "done")
    steer = ann.call(steering(request))
    if how == "declined":
        bob.call(ReportSteer(steer.deliveries[0].id, False))
        assert standing(ann, steer) == ("queued", "missed")
    if how == "cancelled":
        ann.call(Cancel("general", request.seq))
    bob.finish(job, "done")
    after = bob.claim()
    assert (after.request.body, after.request.thread, after.was_steer) == (
        "left",
        request.seq,
        True,
    )
    assert standing(ann, steer) == ("claimed", "missed")


def test_a_runner_that_finds_it_had_taken_one_need_not_run_it(world, running):
    (request, job), ann, bob = running, world.ann, world.bob
    steer = ann.call(steering(request))
    bob.finish(job, "done")
    bob.call(ReportSteer(bob.claim().delivery, True))
    assert standing(ann, steer) == ("acknowledged", "taken")


def test_it_outlasts_a_restart_and_a_silent_runner(world, running):
    (request, job), ann, bob = running, world.ann, world.bob
    ann.call(steering(request))
    bob.take(Steered)
    world.crash(ann, bob)
    bob.serve(slots=2, again=True)
    assert len(bob.take(Steered)) == 1
    world.wait(100)
    assert ann.fate(request)[0] == "uncertain"
    assert not bob.take(Job), "the silent turn may have it"
    bob.finish(job, outcome="interrupted")
    bob.take(Steered)
    continued = bob.begin()
    assert continued.continued and not continued.thread, "the prompt must not hold it too"
    assert [event.fence for event in bob.take(Steered)] == [continued.fence]


def test_only_the_asker_and_the_owner_steer_and_only_within_their_level(world):
    ann, bob, cy, di = world.ann, world.bob.serve(), world.human("cy"), world.human("di")
    ann.call(SetGrant("bob", "cy", "full"))
    request = cy.send("@bob go")
    bob.begin()
    assert di.refusal(steering(request)).code == "forbidden"
    assert world.api.refusal(steering(request)).code == "forbidden"
    for person in cy, ann:
        assert standing(person, person.call(steering(request))) == ("queued", "waiting")
    ann.call(SetGrant("bob", "cy", "read-only"))
    before = len(ann.log())
    assert "more access" in cy.refusal(steering(request)).message
    assert len(ann.log()) == before


def test_a_plain_reply_never_steers_and_a_steer_is_no_duplicate_of_it(world, running):
    (request, _), ann, bob = running, world.ann, world.bob
    ann.send("left", to=["bob"], reply_to=request.seq)
    assert not bob.take(Steered)
    assert standing(ann, ann.call(steering(request))) == ("queued", "waiting")


@pytest.mark.parametrize("withdraw", [Cancel, Redact])
def test_one_that_is_withdrawn_is_not_offered_again(world, running, withdraw):
    (request, _), ann, bob = running, world.ann, world.bob
    steer = ann.call(steering(request))
    ann.call(withdraw("general", steer.seq))
    bob.take(Steered)
    bob.connect().serve(again=True)
    assert not bob.take(Steered)
    assert standing(ann, steer) == ("cancelled", "missed")


def test_a_steer_needs_a_request_and_one_agent(world, running):
    request, ann = running[0], world.ann
    assert ann.refusal(Send("general", "@bob left", steer="now")).code == "usage"
    assert ann.refusal(steering(request, fyi=True)).code == "usage"
    assert ann.refusal(steering(ann.send("hello"))).code == "delivery_not_found"


def test_one_counts_as_queued_only_once_the_turn_has_missed_it(world, running):
    steer = world.ann.call(steering(running[0]))
    assert world.ann.member("bob").queued == 0
    world.bob.call(ReportSteer(steer.deliveries[0].id, False))
    assert world.ann.member("bob").queued == 1
