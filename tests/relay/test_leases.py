import pytest

from relay import limits, wording
from relay.protocol.channels import Archive
from relay.protocol.chat import Follow, Observe, Redact, Send
from relay.protocol.events import DeliveryChanged, Job, Replaced, StopJob
from relay.protocol.mailbox import AwaitAnswers, Inbox
from relay.protocol.members import Rename
from relay.protocol.serving import AskApproval, Begin, Renew, Serve
from relay.protocol.session import new_secret
from relay.protocol.work import Cancel, Retry, Work
from tests.relay.simulated import Peer


def running(world):
    request = world.ann.send("@bob go")
    return request, world.bob.serve().begin()


def test_a_request_waits_for_its_runner_across_a_restart(world):
    request = world.ann.send("@bob go")
    assert (request.deliveries[0].state, request.deliveries[0].reason) == ("queued", "offline")
    assert world.ann.why(request).next == "party serve --runner RUNNER --name bob"
    assert "opens that agent's session, or serves it" in world.ann.why(request).story
    world.crash(world.ann, world.bob)
    world.bob.serve().turn("42")
    (answer,) = world.ann.call(AwaitAnswers("general", request.seq)).answers
    assert (answer.state, answer.answer, answer.attempts) == ("replied", "42", 1)
    assert world.ann.call(Inbox()) == []


def test_a_request_follows_its_member_and_not_the_name(world):
    request = world.ann.send("@bob go")
    world.ann.call(Rename("robert", agent="bob"))
    impostor = world.agent(world.ann, "bob").serve()
    assert impostor.take(Job) == []
    assert world.bob.connect().serve().claim().request.seq == request.seq


def test_a_busy_agent_is_never_interrupted_and_takes_work_in_order(world):
    _, job = running(world)
    later = [world.ann.send(f"@bob job {n}") for n in range(3)]
    assert [world.ann.fate(request) for request in later] == [("queued", "busy")] * 3
    assert world.bob.events == []
    world.bob.finish(job, "done")
    assert [world.bob.turn("ok").request.seq for _ in later] == [r.seq for r in later]


def test_one_thread_never_has_two_turns_at_once(world):
    first = world.ann.send("@bob one")
    world.ann.send("@bob two", reply_to=first.seq)
    other = world.ann.send("@bob three")
    jobs = world.bob.serve(slots=3).take(Job)
    assert [job.request.seq for job in jobs] == [first.seq, other.seq]


def test_a_claim_that_never_began_is_offered_again_and_the_old_one_is_fenced_out(world):
    request = world.ann.send("@bob go")
    stale = world.bob.serve().claim()
    world.bob.close()
    assert world.ann.fate(request) == ("queued", "offline")
    fresh = world.bob.connect().serve().claim()
    begin = Begin(stale.delivery, stale.fence, new_secret(), "read-only")
    assert world.bob.refusal(begin).code == "lease_lost"
    assert world.bob.finish(world.bob.begin(fresh), "ok").attempts == 1


def test_a_lapsed_lease_is_uncertain_and_is_never_run_again_unasked(world):
    request, _ = running(world)
    world.bob.close()
    world.wait(limits.LEASE + 1)
    assert world.ann.fate(request) == ("uncertain", None)
    elsewhere = Peer(world, world.bob.token).serve("other-home")
    assert (elsewhere.take(Job), elsewhere.serving.unsettled) == ([], [])
    world.wait(limits.UNCERTAIN)
    assert world.ann.fate(request) == ("failed", "runner_lost")
    assert [item.kind for item in world.ann.call(Inbox())] == ["notice"]


def test_renewal_keeps_a_lease_and_wall_clock_jumps_do_not_touch_it(world):
    request, job = running(world)
    for jump in -limits.HOUR, 2 * limits.HOUR, 0:
        world.wall += jump
        world.wait(limits.LEASE - 1)
        assert world.ann.fate(request) == ("running", None)
        world.bob.renew(job)


def test_a_restarted_relay_gives_leases_their_whole_time_again(world):
    request, _ = running(world)
    world.crash(world.ann, down_for=limits.DAY)
    world.wait(limits.LEASE - 1)
    assert world.ann.fate(request) == ("running", "runner_offline")
    world.wait(2)
    assert world.ann.fate(request) == ("uncertain", None)


def test_a_turn_that_slept_regains_its_lease_even_after_it_was_given_up(world):
    request, job = running(world)
    world.wait(3 * limits.HOUR)
    assert world.ann.fate(request) == ("failed", "runner_lost")
    world.bob.renew(job)
    assert world.bob.finish(job, "ok").state == "replied"


def test_a_late_answer_is_posted_once_and_marked(world):
    request, job = running(world)
    world.wait(3 * limits.HOUR)
    world.crash(world.ann, world.bob)
    (lease,) = world.bob.serve(instance="two").serving.unsettled
    assert (lease.delivery, lease.instance) == (job.delivery, "one")
    for _ in range(2):
        world.bob.finish(job, "42")
    assert [(m.body, m.late) for m in world.ann.log() if m.kind == "answer"] == [("42", True)]
    assert world.ann.fate(request) == ("replied", None)


def test_cancel_stops_the_turn_and_its_token_but_keeps_its_answer(world):
    request, job = running(world)
    tools = world.bob.inside(job)
    world.ann.call(Cancel("general", request.seq))
    assert world.bob.take(StopJob) == [StopJob(job.delivery, job.fence)]
    assert world.bob.refusal(Renew(job.delivery, job.fence)).code == "lease_lost"
    assert tools.refusal(Send("", "still here")).code == "not_signed_in"
    assert world.bob.finish(job, "@api it was done anyway").state == "cancelled"
    late = world.ann.log()[-1]
    assert (late.late, [d.to for d in late.deliveries]) == (True, ["ann@acme"])


def test_retry_withdraws_the_old_lease_and_adds_one_attempt(world):
    request, old = running(world)
    world.wait(limits.LEASE + 1)
    world.ann.call(Retry("general", request.seq))
    new = world.bob.begin()
    assert world.bob.refusal(Renew(old.delivery, old.fence)).code == "lease_lost"
    assert world.bob.finish(old, outcome="interrupted").state == "running"
    assert world.bob.finish(new, "ok").attempts == 2
    assert world.ann.refusal(Retry("general", request.seq)).code == "not_retryable"


def test_an_interrupted_turn_is_continued_once(world):
    request, job = running(world)
    world.bob.finish(job, outcome="interrupted")
    again = world.bob.turn(outcome="interrupted")
    assert again.continued
    assert world.ann.fate(request) == ("failed", "interrupted")
    assert world.ann.why(request).attempts == 1


def test_a_turn_that_did_nothing_is_retried_twice_with_backoff(world):
    request = world.ann.send("@bob go")
    world.bob.serve()
    for delay in 2, 8:
        world.bob.turn(outcome="nothing")
        assert world.ann.fate(request) == ("queued", "retry")
        world.wait(delay - 0.1)
        assert world.bob.events == []
        world.wait(0.2)
    world.bob.turn(outcome="nothing", detail="exit 75")
    assert (world.ann.why(request).state, world.ann.why(request).attempts) == ("failed", 3)
    notice = world.ann.log()[-1]
    assert "retries exhausted" in notice.body and world.ann.why(request).detail == "exit 75"
    assert not any(delivery.wakes for delivery in notice.deliveries)


def test_a_duplicate_of_queued_work_points_at_the_first(world):
    first, second = world.ann.send("@bob go"), world.ann.send("@bob go")
    assert world.ann.fate(second) == ("cancelled", "duplicate")
    assert f"request {first.seq}" in world.ann.why(second).story
    assert world.ann.send("@bob go", reply_to=first.seq).deliveries[0].state == "queued"
    world.bob.serve().begin()
    assert world.ann.send("@bob go").deliveries[0].state == "queued"


def test_work_left_for_a_month_expires(world):
    request = world.ann.send("@bob go")
    world.wait(limits.EXPIRY + 2 * limits.HOUR)
    assert world.ann.fate(request) == ("failed", "expired")


def test_one_runner_holds_an_agent(world):
    world.bob.serve()
    other = Peer(world, world.bob.token)
    assert "home-host" in other.refusal(Serve("elsewhere", "two", "h", True)).message
    other.serve("elsewhere", "two", takeover=True)
    assert world.bob.take(Replaced) == [Replaced("elsewhere-host")]
    assert world.bob.refusal(Serve("home", "one", "h", True, again=True)).code == "already_served"
    Peer(world, world.bob.token).serve("elsewhere", "three")
    assert other.take(Replaced)


def test_presence_tells_the_truth(world):
    def bob():
        member = world.ann.member("bob")
        return member.status, member.wakeable, member.via, member.activity

    assert bob() == ("offline", False, None, None)
    world.bob.call(Follow("general"))
    assert bob() == ("listening", False, None, None)
    world.bob.serve()
    assert bob() == ("idle", True, "serve", None)
    world.ann.send("@bob go")
    world.bob.renew(world.bob.begin(), "Bash: make")
    assert bob() == ("working", True, "serve", "Bash: make")
    world.bob.close()
    assert bob() == ("offline", False, None, None)
    world.crash(world.ann)
    assert world.ann.member("bob").last_seen


def test_an_agent_that_goes_down_with_the_relay_was_seen_within_the_hour(world):
    world.bob.serve()
    world.wait(3 * limits.DAY)
    world.crash(world.ann)

    assert world.wall - wording.moment(world.ann.member("bob").last_seen) <= limits.HOUR


@pytest.mark.parametrize(
    "withdrawal", [Cancel("", 1), Redact("", 1), Archive("")], ids=lambda op: type(op).__name__
)
def test_a_turn_that_was_given_up_can_still_be_stopped(world, withdrawal):
    _, job = running(world)
    world.wait(limits.LEASE + limits.UNCERTAIN + 1)
    world.ann.call(withdrawal)
    assert world.bob.refusal(Renew(job.delivery, job.fence)).code == "lease_lost"


@pytest.mark.parametrize("acted", [False, True])
def test_a_turn_held_after_it_acted_is_continued_wherever_it_runs_next(world, acted):
    _, job = running(world)
    world.bob.finish(job, outcome="held", until=world.now() + 60, acted=acted)
    elsewhere = Peer(world, world.bob.token).serve("other", "two", takeover=True)
    world.wait(61)
    assert elsewhere.claim().continued is acted


def test_a_turn_that_was_given_up_is_running_again_once_it_asks_for_approval(world):
    request, job = running(world)
    world.wait(limits.LEASE + limits.UNCERTAIN + 1)
    world.bob.call(AskApproval(job.delivery, job.fence, "Bash", "make"))
    assert world.ann.fate(request) == ("running", None)


def test_why_does_not_vouch_for_a_runner_that_has_gone(world):
    request, _ = running(world)
    assert "has been working" in world.ann.why(request).story
    world.bob.close()
    assert "not connected" in world.ann.why(request).story


def test_running_work_says_at_once_that_its_runner_has_gone_and_come_back(world):
    request, job = running(world)
    tools = world.bob.inside(job)
    world.ann.call(Observe())
    world.wait(49)

    def shown():
        return wording.fate(world.ann.take(DeliveryChanged)[-1].delivery, world.now())

    world.bob.close()
    assert tools.open and shown() == ["runner offline", "began 49 s ago"]
    assert "its runner is not connected" in world.ann.why(request).story
    assert world.ann.why(request).next == "party serve --runner RUNNER --name bob"
    world.bob.connect().serve()
    assert shown() == ["running 49 s"]


@pytest.mark.parametrize("away", [1, 10 * limits.MINUTE, limits.DAY])
def test_the_next_runner_is_told_how_long_a_killed_turn_had_run(world, away):
    running(world)
    world.wait(49)
    world.bob.close()
    world.wait(away)

    (lease,) = world.bob.connect().serve(instance="two").serving.unsettled

    assert lease.seconds == pytest.approx(49)


def test_the_board_shows_a_failure_for_a_day_or_until_it_is_retried(world):
    request, job = running(world)
    world.bob.finish(job, outcome="failed", reason="timeout")
    world.ann.send("@api later")

    def board(**options):
        return [one.state for one in world.ann.call(Work("general", **options))]

    assert (board(), board(failed=True)) == (["queued"], ["failed", "queued"])
    world.ann.call(Retry("general", request.seq))
    assert board(failed=True) == ["claimed", "queued"]
    world.bob.turn(outcome="failed", reason="timeout")
    world.wait(limits.DAY + 1)
    assert board(failed=True) == ["queued"]
