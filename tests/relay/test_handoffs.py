from relay import limits
from relay.protocol.chat import Send
from relay.protocol.decisions import AskOwner, AwaitDecision, Decide, ListDecisions
from relay.protocol.events import Job, StopJob
from relay.protocol.guards import PauseAgent, SetGuard
from relay.protocol.mailbox import AwaitAnswers, Inbox
from relay.protocol.serving import AddWorker, AskApproval
from relay.protocol.session import new_secret
from relay.protocol.work import Cancel, Close, Retry
from tests.relay.simulated import Peer


def serve_all(world):
    return world.bob.serve(), world.api.serve(), world.api_tests.serve()


def test_a_parent_parks_frees_its_runner_and_resumes_once_with_every_result(world):
    bob, api, tests = serve_all(world)
    request = world.ann.send("@bob go")
    bob.turn("@api @api-tests please help", seconds=2, cost_usd=0.25)
    assert world.ann.fate(request) == ("waiting_agents", None)
    world.ann.send("@bob meanwhile")
    bob.turn("sure")
    api.turn("part one", seconds=3, cost_usd=0.5, tokens=10)
    assert bob.take(Job) == []
    tests.turn(outcome="failed", reason="error", detail="boom")
    resumed = bob.turn("all done")
    assert resumed.turn == 2
    assert [(a.state, a.answer or a.detail) for a in resumed.answers] == [
        ("replied", "part one"),
        ("failed", "boom"),
    ]
    story = world.ann.why(request)
    assert (story.attempts, story.cost_usd) == (1, 0.25)
    assert (story.chain_turns, story.chain_seconds, story.chain_cost_usd) == (4, 5, 0.75)
    assert bob.call(Inbox()) == []


def test_a_parent_that_adds_nothing_passes_on_its_childs_answer(world):
    bob, api, _ = serve_all(world)
    request = world.ann.send("@bob go")
    bob.turn("@api do it")
    api.turn("42")
    bob.turn("")
    assert world.ann.call(AwaitAnswers("", request.seq)).answers[0].answer == "42"


def test_thanks_an_unknown_name_and_the_asker_wake_nobody(world):
    bob, api, tests = serve_all(world)
    request = world.ann.send("@bob go")
    bob.turn("@api do it")
    api.turn("Thanks @api-tests.\n@bob it is done\n@nobody hi")
    assert tests.events == []
    assert "@nobody" in world.ann.log()[-1].body
    assert bob.turn("@ann here").answers[0].state == "replied"
    assert world.ann.fate(request) == ("replied", None)


def test_a_tool_call_hands_off_without_blocking_and_cannot_ask_up_the_chain(world):
    bob, api, _ = serve_all(world)
    request = world.ann.send("@bob go")
    job = bob.begin()
    child = bob.inside(job).call(Send("", "@api help"))
    assert child.thread == request.seq
    assert not bob.inside(job).call(AwaitAnswers("", child.seq)).done
    childs_job = api.begin()
    assert childs_job.callers == ["bob@acme"]
    assert "in your answer" in api.inside(childs_job).refusal(Send("", "@bob what?")).message
    api.finish(childs_job, "42")
    bob.finish(job, "asked")
    assert bob.claim().answers[0].answer == "42"


def test_cancelling_a_request_cancels_the_whole_chain(world):
    bob, api, tests = serve_all(world)
    request = world.ann.send("@bob go")
    bob.turn("@api go")
    api.turn("@api-tests go")
    tests.begin()
    world.ann.call(Cancel("", request.seq))
    assert tests.take(StopJob)
    assert {d.state for m in world.ann.log() for d in m.deliveries} == {"cancelled"}


def test_agents_that_always_name_the_next_stop_by_themselves(world):
    agents = dict(zip(serve_all(world), ["api", "api-tests", "bob"], strict=True))
    world.ann.call(SetGuard("general", 0))
    request = world.ann.send("@bob go")
    while busy := [agent for agent in agents if agent.events]:
        busy[0].turn(f"@{agents[busy[0]]} your turn")
        world.wait(61)  # keeps under the hourly budget
    assert world.ann.fate(request) == ("failed", "handoff_rounds")
    story = world.ann.why(request)
    assert story.detail.endswith(f"rounds. Its last words are message {story.answer_seq}.")


def test_a_chain_stops_at_its_depth_limit(world):
    agents = [world.agent(world.ann, f"a{n}").serve() for n in range(limits.HANDOFF_DEPTH + 2)]
    world.ann.send("@a0 go")
    for n, agent in enumerate(agents[:-1]):
        agent.turn(f"@a{n + 1} go")
    assert agents[-1].events == []
    assert agents[-3].claim().answers[0].reason == "handoff_depth"


def test_a_child_held_for_an_hour_gives_a_partial_result_and_answers_later_by_mail(world):
    bob, api = world.bob.serve(), world.api.serve()
    world.ann.send("@bob go")
    bob.turn("@api @api-tests go")
    api.turn("half")
    world.wait(limits.CHILD_HELD + 1)
    assert [a.answer or a.reason for a in bob.turn("partial").answers] == ["half", "offline"]
    world.api_tests.serve().turn("other half")
    assert [item.kind for item in bob.call(Inbox())] == ["answer"]


def test_a_paused_child_is_waited_for(world):
    world.ann.call(PauseAgent("api", True))
    request = world.ann.send("@bob go")
    world.bob.serve().turn("@api go")
    world.wait(5 * limits.HOUR)
    assert world.ann.fate(request) == ("waiting_agents", None)


def test_contestants_do_not_see_each_others_answers(world):
    world.ann.send("@bob @api which is best?")
    world.bob.serve().turn("mine")
    job = world.api.serve().claim()
    assert job.thread == job.recent == []


def test_a_workers_answer_is_the_fronts_answer(world):
    token = new_secret()
    assert world.bob.call(AddWorker(token)) == "bob-worker@acme"
    worker = Peer(world, token).serve(slots=2)
    request = world.ann.send("@bob build it")
    assert world.bob.serve().turn("@bob-worker build it").worker == "bob-worker@acme"
    worker.turn("built", note="branch party/1")
    assert world.bob.take(Job) == []
    (answer,) = world.ann.call(AwaitAnswers("", request.seq)).answers
    assert answer.answer == "built\n\n(branch party/1)"


def test_a_question_parks_the_turn_until_its_owner_answers_once(world):
    carl, bob = world.human("carl"), world.bob.serve()
    request = carl.send("@bob go")
    job = bob.begin()
    asked = bob.inside(job).call(AskOwner("", "Which?", ["Postgres", "SQLite"]))
    assert bob.finish(job).state == "waiting_owner"
    assert [d.yours for peer in (world.ann, carl) for d in peer.call(ListDecisions())] == [1, 0]
    assert carl.refusal(Decide("", asked.seq, "1")).code == "forbidden"
    world.ann.send("SQLite", reply_to=asked.seq)
    assert world.ann.fate(request) == ("waiting_owner", None)
    assert world.ann.call(Decide("", asked.seq, "２")).answer == "SQLite"
    assert world.ann.refusal(Decide("", asked.seq, "1")).code == "already_decided"
    assert [decision.answer for decision in bob.claim().decisions] == ["SQLite"]


def test_cancelling_withdraws_the_question(world):
    request = world.ann.send("@bob go")
    world.bob.inside(world.bob.serve().begin()).call(AskOwner("", "Sure?"))
    world.ann.call(Cancel("", request.seq))
    assert [d.state for d in world.ann.call(ListDecisions(all=True))] == ["withdrawn"]
    assert world.ann.call(Inbox()) == []


def test_a_tool_call_is_shown_only_to_the_owner_and_a_quick_answer_parks_nothing(world):
    carl, bob = world.human("carl"), world.bob.serve()
    world.ann.send("@bob go")
    job = bob.begin()
    asked = bob.call(AskApproval(job.delivery, job.fence, "Bash", "cat secret-plan"))
    waiting = bob.submit(AwaitDecision("general", asked.seq, 55))
    assert "secret-plan" in world.ann.call(ListDecisions())[0].question
    assert "secret-plan" not in repr([carl.call(ListDecisions()), carl.log()])
    assert world.ann.refusal(Decide("", asked.seq, "maybe")).code == "bad_choice"
    world.ann.call(Decide("", asked.seq, "Yes"))
    assert waiting.get().answer == "allow"
    assert bob.finish(job, "done").state == "replied"


def test_cancelling_reaches_past_a_child_that_has_failed(world):
    bob, api, _ = serve_all(world)
    request = world.ann.send("@bob go")
    bob.inside(bob.begin()).send("@api yours")
    job = api.begin()
    grandchild = api.inside(job).send("@api-tests yours")
    api.finish(job, outcome="failed")
    world.ann.call(Cancel("", request.seq))
    assert world.ann.fate(grandchild) == ("cancelled", "cancelled")


def test_a_parent_that_adds_nothing_to_a_failure_fails_too(world):
    request, bob = world.ann.send("@bob go"), world.bob.serve()
    bob.turn("@api do it")
    world.api.serve().turn(outcome="failed")
    bob.turn()
    assert world.ann.fate(request) == ("failed", "handoff_failed")


def test_a_retry_starts_over_with_nothing_of_the_failed_attempt(world):
    request, bob, api = world.ann.send("@bob go"), world.bob.serve(), world.api.serve()
    bob.turn("@api first")
    api.turn("bad answer")
    job = bob.begin()
    stray = bob.inside(job).send("@api-tests deploy")
    approval = bob.call(AskApproval(job.delivery, job.fence, "Bash", "rm"))
    world.ann.call(Decide("", approval.seq, "allow"))
    bob.finish(job, outcome="failed")

    world.ann.call(Retry("", request.seq))

    assert world.ann.fate(stray)[0] == "cancelled"
    again = bob.turn("@api second")
    assert (again.turn, again.retried, again.answers, again.decisions) == (1, True, [], [])
    api.turn("good answer")
    resumed = bob.claim()
    assert ([one.answer for one in resumed.answers], resumed.decisions) == (["good answer"], [])


def test_a_worker_has_its_fronts_contract_and_passes_a_blocker_up(world):
    world.bob.call(AddWorker(token := new_secret()))
    request = world.ann.send("@bob build", due=world.wall + 60)
    world.bob.serve().turn("@bob-worker build")
    job = Peer(world, token).serve().turn("BLOCKED: no keys", blocker=True)
    contract = world.ann.why(request).contract
    assert (job.contract.due, contract.blocker) == (contract.due, True)


def test_an_owner_closes_the_contract_that_their_agent_left_open(world):
    contract = world.bob.send("@api build it", contract=True)
    world.api.serve().turn("built")
    assert world.human("carl").refusal(Close("", contract.seq, "accepted")).code == "forbidden"
    world.ann.call(Close("", contract.seq, "accepted"))
    assert world.ann.why(contract).contract.verdict == "accepted"
