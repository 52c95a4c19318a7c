from relay import limits
from relay.protocol.chat import Send
from relay.protocol.guards import PauseAgent, PauseChannel, ResumeChannel, SetBudget, SetGuard
from relay.protocol.mailbox import Inbox, Wait
from relay.protocol.serving import AddWorker, Hold
from relay.protocol.session import new_secret
from relay.protocol.work import Usage
from relay.protocol.wrapup import CancelWrapup, StartWrapup
from tests.relay.simulated import World


def test_the_guard_stops_agents_but_not_what_a_human_asked_for(world):
    world.ann.call(SetGuard("general", 3))
    direct = world.ann.send("@api-tests a job")
    for n in range(2):
        world.api.send(f"@bob {n}")
    bob = world.bob.serve()
    job = bob.begin()
    world.api.send("one too many")
    assert world.api.refusal(Send("", "more")).code == "loop_guard"

    bob.finish(job, "@api-tests over to you")
    child = world.ann.log()[-1]
    assert (child.body, world.ann.fate(child)) == ("@api-tests over to you", ("queued", "guard"))
    assert (bob.events, world.ann.member("bob").status) == ([], "blocked")
    world.api_tests.serve().turn("done")
    assert world.ann.fate(direct) == ("replied", None)
    notices = [m.body for m in world.ann.log() if "consecutive" in m.body]
    assert notices == ["3 consecutive agent messages, waiting for a human."]
    assert "notice" in [item.kind for item in world.ann.call(Inbox())]

    world.ann.send("go on")
    assert bob.claim().request.body == "@bob 1"


def test_answers_to_humans_never_trip_the_guard(world):
    world.ann.call(SetGuard("general", 2))
    for n in range(4):
        world.ann.send(f"@bob {n}")
    world.bob.serve()
    for _ in range(4):
        world.bob.turn("ok")
    assert world.api.send("still allowed")


def test_a_usage_limit_holds_work_until_its_reset_and_costs_no_attempt(world):
    request = world.ann.send("@bob go")
    reset = world.wall + 3 * limits.HOUR
    world.bob.serve().turn(outcome="held", reason="usage_limit", until=reset)
    story = world.ann.why(request)
    assert (story.reason, story.attempts) == ("usage_limit", 0)
    assert story.next_step["op"] == "resume_agent"
    assert story.until == world.ann.member("bob").until == "2027-01-15T15:00:00.000Z"
    world.crash(world.ann, world.bob)
    world.bob.serve()
    world.wait(3 * limits.HOUR - 1)
    assert world.bob.events == []
    world.wait(2)
    assert world.bob.finish(world.bob.begin(), "ok").attempts == 1


def test_an_outage_can_be_lifted_early(world):
    world.bob.serve().call(Hold("outage", world.wall + 600, "major outage"))
    request = world.ann.send("@bob go")
    assert "major outage" in world.ann.why(request).story
    world.bob.call(Hold("outage"))
    assert world.bob.claim()


def test_the_hourly_budget_spares_the_owner_and_lifts_by_itself(world):
    carl, bob = world.human("carl"), world.bob.serve()
    world.ann.call(SetBudget("bob", turns=2))
    requests = [carl.send(f"@bob {n}") for n in range(3)]
    bob.turn("a")
    bob.turn("b")
    assert world.ann.fate(requests[2]) == ("queued", "budget")
    world.ann.send("@bob mine")
    assert bob.turn("c").own
    world.wait(limits.HOUR + 1)
    assert bob.claim().request.seq == requests[2].seq


def test_the_dollar_budget_holds_everyone_until_the_next_day(world):
    world.ann.call(SetBudget("bob", usd=1))
    world.ann.send("@bob one")
    second = world.ann.send("@bob two")
    world.bob.serve().turn("ok", cost_usd=1.5, tokens=7, seconds=2)
    assert world.ann.fate(second) == ("queued", "budget")
    (today,) = world.ann.call(Usage("general"))
    assert (today.agent, today.turns, today.tokens, today.cost_usd) == ("bob@acme", 1, 7, 1.5)
    world.wait(12 * limits.HOUR + 1)
    assert world.bob.claim()


def test_pausing_holds_new_work_and_lets_a_turn_finish(world):
    bob = world.bob.serve()
    world.ann.send("@bob one")
    job, second = bob.begin(), world.ann.send("@bob two")
    world.ann.call(PauseAgent("bob", True))
    world.ann.call(PauseChannel("general"))
    assert bob.finish(job, "ok").state == "replied"
    world.ann.call(ResumeChannel("general"))
    assert world.ann.why(second).next == "party resume bob@acme -c general"
    assert (world.ann.member("bob").status, world.ann.member("bob").wakeable) == ("paused", False)
    world.ann.call(PauseAgent("bob", False))
    assert bob.claim()


def test_a_flood_is_refused_and_others_carry_on(tmp_path):
    world = World(tmp_path, rate=1)
    colleague = world.human("cal")
    world.wait(10)
    for n in range(10):
        world.bob.send(str(n))
    assert world.bob.refusal(Send("", "more")).code == "rate_limited"
    assert world.api.refusal(Send("", "the same owner's")).code == "rate_limited"
    assert colleague.send("fine")
    world.ann.call(PauseAgent("bob", True))
    world.wait(1)
    assert world.bob.send("again")


def test_a_flood_of_long_messages_is_refused_sooner(tmp_path):
    world = World(tmp_path, rate=1)
    assert world.bob.send("x" * limits.BODY)
    world.wait(50)
    assert world.bob.refusal(Send("", "more")).code == "rate_limited"
    world.wait(10)
    assert world.bob.send("again")


def test_a_worker_is_bound_by_its_fronts_budget_and_pause(world):
    world.ann.call(SetBudget("bob", turns=7))
    world.ann.call(PauseAgent("bob", True))
    world.bob.call(AddWorker(new_secret()))
    assert world.ann.member("bob-worker").status == "paused"
    world.ann.call(SetBudget("bob", usd=5))
    budget = world.ann.call(SetBudget("bob-worker"))
    assert (budget.turns, budget.usd) == (7, 5)


def test_agents_cannot_wake_each_other_with_wrapups_for_ever(world):
    for _ in range(limits.GUARD):
        world.bob.call(StartWrapup("", "done?"))
        world.api.call(CancelWrapup(""))
    assert world.bob.refusal(StartWrapup("", "done?")).code == "loop_guard"
    world.ann.send("go on")
    assert world.bob.call(StartWrapup("", "done?")).state == "open"


def test_one_member_cannot_pile_up_waits_for_the_same_thing(world):
    waits = [world.bob.submit(Wait()) for _ in range(limits.SAME_WAITS)]
    assert not any(wait.ready for wait in waits)
    assert world.bob.refusal(Wait()).code == "too_many_waits"


def test_a_held_turn_that_had_acted_is_only_ever_continued(world):
    world.ann.send("@bob go")
    world.bob.serve().turn(outcome="held", until=world.wall + 60, acted=True)
    world.wait(61)
    assert world.bob.turn(outcome="held", until=world.wall + 60).continued
    world.wait(61)
    assert world.bob.claim().continued


def test_no_time_is_promised_while_the_agent_is_offline_too(world):
    world.bob.serve().call(Hold("outage", world.wall + 600, "major outage"))
    request = world.ann.send("@bob go")
    world.crash(world.ann, world.bob)
    story = world.ann.why(request)
    assert (story.reason, story.until, story.next_step["op"]) == ("offline", None, "serve")
    world.bob.serve()
    assert "It goes on in" in world.ann.why(request).story


def test_only_a_moderator_is_told_to_resume_the_channel(world):
    carl = world.human("carl")
    carl.call(PauseChannel("general"))
    request = carl.send("@bob go")
    assert world.ann.why(request).next_step["op"] == "resume_channel"
    story = carl.why(request)
    assert story.next_step is None and "moderators can resume it" in story.story
