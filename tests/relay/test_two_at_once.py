"""The guarantees when one kind of trouble meets another."""

import time

import pytest

from relay import limits
from relay.protocol.decisions import AskOwner, Decide, ListDecisions
from relay.protocol.guards import PauseAgent, SetGrant
from relay.protocol.mailbox import Inbox, Reply, Wait
from relay.protocol.serving import AddWorker, AskApproval, Hold
from relay.protocol.session import new_secret
from relay.protocol.work import Retry
from relay.protocol.wrapup import StartWrapup, WrapupStatus
from relay.server.process import admin
from relay.transport import transfer
from tests.relay.simulated import Peer
from tests.relay.test_files import run


def restore(world, *peers):
    admin.begin_new_epoch(world.store, world.path.parent, time.time())
    world.crash(*peers)


def test_an_approval_that_a_cut_off_turn_asked_for_is_withdrawn(world):
    request, bob = world.ann.send("@bob go"), world.bob.serve()
    job = bob.begin()
    bob.call(AskApproval(job.delivery, job.fence, "Bash", "deploy"))
    bob.finish(job, outcome="interrupted")
    assert world.ann.call(ListDecisions()) == []
    assert [decision.state for decision in bob.turn("done").decisions] == ["withdrawn"]
    assert world.ann.fate(request) == ("replied", None)


def test_a_turn_that_a_hold_stopped_is_still_continued_once(world):
    request, bob = world.ann.send("@bob go"), world.bob.serve()
    bob.turn(outcome="held", acted=True, until=world.wall + 15)
    world.wait(16)
    bob.turn(outcome="interrupted")
    assert bob.turn(outcome="interrupted").continued
    assert world.ann.fate(request) == ("failed", "interrupted")


def test_a_turn_that_returns_from_being_given_up_hears_that_its_question_lapsed(world):
    request, bob = world.ann.send("@bob go"), world.bob.serve()
    job = bob.begin()
    bob.inside(job).call(AskOwner("", "Which?"))
    world.wait(2 * limits.HOUR)
    assert world.ann.fate(request) == ("failed", "runner_lost")
    bob.finish(job)
    assert [decision.state for decision in bob.claim().decisions] == ["withdrawn"]


def test_a_runner_is_no_sign_of_the_live_session_that_took_a_request(world):
    request = world.ann.send("@bob go")
    world.bob.call(Wait())
    world.bob.close()
    world.bob.connect().serve()
    world.wait(2 * limits.HOUR)
    assert world.ann.fate(request) == ("failed", "runner_lost")


def test_parked_work_says_that_it_needs_its_runner(world):
    request = world.ann.send("@bob go")
    world.bob.serve().turn("@api help")
    world.bob.close()
    world.api.serve().turn("here")
    world.bob.connect().submit(Wait())
    story = world.ann.why(request)
    assert (story.reason, story.next.split()[1]) == ("needs_runner", "serve")


def test_a_front_waits_for_its_worker_however_long_that_is_held(world):
    world.bob.call(AddWorker(token := new_secret()))
    request, worker = world.ann.send("@bob build"), Peer(world, token).serve()
    world.bob.serve().turn("@bob-worker build")
    worker.turn(outcome="held", until=world.wall + 3 * limits.HOUR)
    world.wait(3 * limits.HOUR + 1)
    worker.turn("built")
    assert world.ann.fate(request) == ("replied", None)


def test_a_parent_that_adds_nothing_waits_again_for_a_child_that_has_come_to_life(world):
    request, bob = world.ann.send("@bob go"), world.bob.serve()
    bob.turn("@api help")
    world.wait(limits.CHILD_HELD + 1)
    resumed, child = bob.begin(), world.api.serve().begin()
    bob.finish(resumed)
    world.api.finish(child, "at last")
    assert [answer.answer for answer in bob.turn().answers] == ["at last"]
    assert world.ann.fate(request) == ("replied", None)


def test_time_under_a_pause_does_not_count_as_held(world):
    request, api = world.ann.send("@bob go"), world.api.serve()
    world.ann.call(PauseAgent("api", True))
    world.bob.serve().turn("@api help")
    world.wait(2 * limits.HOUR)
    world.ann.call(PauseAgent("api", False))
    api.call(Hold("outage", world.wall + 600))
    api.finish(api.claim(), outcome="unstarted")
    world.wait(400)
    assert world.ann.fate(request) == ("waiting_agents", None)


def test_a_child_that_is_tried_now_and_then_is_still_held(world):
    request, api = world.ann.send("@bob go"), world.api.serve()
    world.bob.serve().turn("@api help")
    for _ in range(5):
        api.turn(outcome="held", reason="usage_limit", until=world.wall + 13 * limits.MINUTE)
        world.wait(13 * limits.MINUTE + 1)
    assert world.ann.fate(request)[0] != "waiting_agents"


def test_a_relay_that_is_up_for_minutes_at_a_time_still_ends_long_waits(world):
    request = world.ann.send("@bob go")
    world.bob.serve().begin()
    world.ann.call(StartWrapup("", "done?"))
    for _ in range(2):
        world.wait(10 * limits.MINUTE)
        world.crash(world.ann, down_for=limits.DAY)
    assert world.ann.fate(request) == ("failed", "runner_lost")
    assert world.ann.call(WrapupStatus("")).state == "expired"


def test_why_names_whoever_is_blocked_and_then_the_retry(world):
    request, theirs = world.ann.send("@bob go"), world.agent(world.human("carl"), "cx").serve()
    world.bob.serve().turn("@cx help")
    world.ann.call(SetGrant("bob", "cx", "blocked"))
    theirs.turn("here")
    assert world.ann.why(request).next == "party allow cx@acme bob@acme"
    world.ann.call(SetGrant("bob", "cx", "default"))
    assert world.ann.why(request).next.startswith("party retry")


def test_after_a_restore_a_live_session_is_not_handed_what_it_may_have_done(world):
    request = world.ann.send("@bob deploy")
    restore(world, world.ann, world.bob)
    assert world.bob.call(Wait(timeout=0)).kind == "timeout"
    assert world.ann.fate(request) == ("failed", "restored")
    world.ann.call(Retry("", request.seq))
    assert world.bob.call(Wait()).kind == "request"


def test_a_turn_begun_after_a_restore_is_continued_like_any_other(world):
    world.ann.send("@bob go")
    restore(world, world.bob)
    assert world.bob.serve().turn(outcome="interrupted").restored
    job = world.bob.claim()
    assert (job.continued, job.restored) == (True, False)


@pytest.mark.parametrize("fenced", [False, True])
def test_an_answer_too_long_for_a_body_still_hands_off(world, fenced):
    request, bob = world.ann.send("@bob go"), world.bob.serve()
    job, filler = bob.begin(), "x\n" * limits.BODY
    filler += "@property\n" * 100
    text = f"```\n{filler}@api-tests quoted\n```" if fenced else filler
    body, files = run(bob, transfer.fit_answer(f"{text}\n@api please review", job.delivery))
    bob.finish(job, body, files=files)
    assert [one.to for one in world.ann.log()[1].deliveries] == ["api@acme"]
    assert world.ann.fate(request) == ("waiting_agents", None)


def test_a_live_sessions_answer_from_before_a_restore_is_still_posted(world):
    request = world.ann.send("@bob deploy")
    restore(world, world.ann, world.bob)
    assert world.bob.call(Inbox()) == []
    assert world.bob.call(Reply("", request.seq, "deployed")).late


def test_a_child_whose_owner_keeps_answering_is_waited_for(world):
    request, api = world.ann.send("@bob go"), world.api.serve()
    world.bob.serve().turn("@api help")
    for number in range(12):
        job = api.begin()
        asked = api.inside(job).call(AskOwner("", f"Question {number}?"))
        api.finish(job)
        world.wait(7 * limits.MINUTE)
        world.ann.call(Decide("", asked.seq, "yes"))
    assert world.ann.fate(request) == ("waiting_agents", None)


def test_the_hour_that_a_child_is_held_outlasts_a_restart(world):
    request = world.ann.send("@bob go")
    world.bob.serve().turn("@api help")
    world.wait(50 * limits.MINUTE)
    world.crash(world.ann)
    world.wait(16 * limits.MINUTE)
    assert world.ann.fate(request) == ("queued", "offline")


def test_why_names_the_front_of_a_worker_that_is_offline(world):
    world.bob.call(AddWorker(new_secret()))
    assert "--name bob --workers" in world.ann.why(world.ann.send("@bob-worker go")).next


def test_the_relays_own_mail_is_read_by_the_owners_turn(world):
    bob = world.bob.serve()
    bob.send("@api build it", due=world.wall + 1)
    world.wait(2)
    world.ann.send("@bob go")
    job = bob.begin()
    bob.finish(job, read=[message.seq for message in job.mail])
    assert (len(job.mail), bob.call(Inbox())) == (1, [])
