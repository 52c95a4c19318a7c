from relay import limits
from relay.protocol.chat import History
from relay.protocol.decisions import AskOwner, Decide
from relay.protocol.events import DeliveryChanged
from relay.protocol.guards import PauseAgent
from relay.protocol.mailbox import Ack, AwaitAnswers, Inbox, MarkRead, Read, Reply, Unread, Wait
from relay.protocol.session import Abandon
from relay.protocol.work import Accept, Close, Work
from relay.protocol.wrapup import CancelWrapup, Ready, StartWrapup, WrapupStatus


def test_handing_over_is_not_handling(world):
    request = world.ann.send("@bob go")
    assert world.bob.call(Wait()).message.seq == request.seq
    world.bob.call(Read("", request.seq))
    world.bob.call(MarkRead("", request.seq))
    assert [(item.seq, item.owed) for item in world.bob.call(Inbox())] == [(request.seq, True)]
    assert world.ann.member("bob").status == "working"
    world.bob.submit(Wait())
    world.wait(limits.HOUR)
    assert (world.ann.fate(request), world.ann.member("bob").status) == (("running", None), "idle")
    world.bob.close()
    world.wait(limits.LIVE_SILENCE + 1)
    assert world.ann.fate(request) == ("uncertain", None)
    world.bob.connect().call(Reply("", request.seq, "done"))
    assert (world.ann.fate(request), world.bob.call(Inbox())) == (("replied", None), [])
    assert world.bob.refusal(Reply("", request.seq, "again")).code == "already_ended"


def test_a_wait_gets_each_thing_once_oldest_first_and_no_fyi(world):
    asked = world.bob.send("@api question")
    world.api.call(Reply("", asked.seq, "answer"))
    world.ann.send("@bob for your information", fyi=True)
    world.ann.send("@bob request")
    world.ann.call(Decide("", world.bob.call(AskOwner("", "May I?")).seq, "go ahead"))
    woken = [world.bob.call(Wait(timeout=0)) for _ in range(4)]
    assert [wakeup.kind for wakeup in woken] == ["answer", "request", "decided", "timeout"]


def test_a_wait_whose_reply_was_lost_is_answered_again(world):
    assert world.bob.call(Wait(timeout=0), key="k").kind == "timeout"
    world.ann.send("@bob go")
    assert world.bob.call(Wait(), key="k") == world.bob.call(Wait(), key="k")


def test_a_waiting_session_is_wakeable_until_it_stops_and_a_runner_comes_first(world):
    waiting = world.bob.submit(Wait(via="hook"))
    assert (world.ann.member("bob").status, world.ann.member("bob").via) == ("idle", "hook")
    world.bob.serve()
    world.ann.send("@bob go")
    assert world.bob.claim()
    assert not waiting.ready

    world.api.submit(Wait())
    world.api.call(Abandon(max(world.api.replies)))
    assert not world.ann.member("api").wakeable


def test_two_live_agents_that_ask_each_other_both_stop_waiting(world):
    first = world.bob.submit(AwaitAnswers("", world.bob.send("@api a?").seq))
    second = world.api.submit(AwaitAnswers("", world.api.send("@bob b?").seq))
    assert [reply.get().interrupted_by.seq for reply in (first, second)] == [2, 1]


def test_asking_a_human_waits_for_their_reply_and_not_their_glance(world):
    asked = world.bob.send("@ann which?")
    waiting = world.bob.submit(AwaitAnswers("", asked.seq))
    world.ann.call(MarkRead("", asked.seq))
    assert (world.ann.call(Inbox()), world.ann.call(Work("")), waiting.ready) == ([], [], False)
    world.ann.send("this one", reply_to=asked.seq)
    assert waiting.get().answers[0].answer == "this one"


def test_mail_is_unread_until_read_and_can_be_unread_again(world):
    note = world.ann.send("@bob note", fyi=True, subject="Schema")
    assert [(i.subject, i.reason, i.owed) for i in world.bob.call(Inbox())] == [
        ("Schema", "unread", False)
    ]
    assert world.bob.serve().events == []
    world.bob.call(Read("", note.seq))
    assert world.bob.call(Inbox()) == []
    world.bob.call(Unread("", note.seq))
    assert len(world.bob.call(Inbox())) == 1


def test_wait_says_when_nobody_owes_or_awaits_anything(world):
    assert world.bob.call(Wait(unless_quiet=True)).kind == "quiet"
    world.ann.send("@api go")
    assert not world.bob.submit(Wait(unless_quiet=True)).ready


def test_a_contract_goes_round_until_its_sender_accepts(world):
    contract = world.api.send("@bob fix it", due=world.wall + 600)
    assert world.bob.call(Accept("", contract.seq)).contract.accepted
    assert world.api.refusal(Close("", contract.seq, "accepted")).code == "no_result"
    world.wait(limits.HOUR)
    assert [m.kind for m in world.ann.log()] == ["message", "notice"]
    assert world.api.call(Wait(timeout=0)).kind == "timeout"

    world.bob.call(Reply("", contract.seq, "stuck", blocker=True))
    assert [d.contract.blocker for d in world.ann.call(Work(""))] == [True]
    assert world.bob.refusal(Close("", contract.seq, "accepted")).code == "forbidden"
    again = world.api.call(Close("", contract.seq, "revise", "try harder"))
    assert (again.thread, again.deliveries[0].wakes) == (contract.seq, True)
    world.bob.call(Reply("", again.seq, "fixed"))
    world.api.call(Close("", again.seq, "accepted"))
    assert world.ann.call(Work("")) == []


def test_a_wrapup_closes_when_all_are_ready_and_releases_everyone(world):
    world.api_tests.serve()
    request = world.ann.send("@api last thing")
    assert world.ann.call(StartWrapup("", "shipped")).waiting == ["api@acme", "bob@acme"]
    world.bob.call(Ready("", 1))
    assert "request 1" in world.api.refusal(Ready("", 1)).message
    world.api.call(Ack("", request.seq))
    waiting = world.bob.submit(Wait())
    assert world.api.call(Ready("", 1)).state == "closed"
    assert "is closed" in waiting.get().message.body
    assert "is closed" in world.api.call(Wait()).message.body


def test_a_name_in_a_reply_leaves_a_copy_and_starts_no_work(world):
    request = world.ann.send("@bob go")
    answer = world.bob.call(Reply("", request.seq, "@ann done, says @bob. @api to test"))
    assert [(one.to, one.wakes) for one in answer.deliveries] == [
        ("ann@acme", False),
        ("api@acme", False),
    ]
    assert world.ann.call(Wait()).kind == "answer"


def test_agents_can_agree_before_they_answer_whoever_asked_them_to(world):
    request = world.ann.send("@bob @api agree that it is done")
    world.bob.call(StartWrapup("", "shipped", to=["api"]))
    assert world.api.call(Ready("", 1)).state == "closed"
    assert world.ann.fate(request) == ("queued", "offline")
    closing = world.ann.call(History("general")).messages[-1].body
    assert f"bob@acme owes one to {request.seq}, api@acme owes one to {request.seq}." in closing


def test_new_work_voids_a_wrapup_and_no_old_ready_counts(world):
    world.bob.call(StartWrapup("", "shipped"))
    world.api.call(Ready("", 1))
    bug = world.api_tests.send("@bob a bug")
    assert world.ann.call(WrapupStatus("")).state == "void"
    assert world.bob.refusal(StartWrapup("", "again")).code == "not_ready"
    world.bob.call(Reply("", bug.seq, "fixed"))
    assert len(world.bob.call(StartWrapup("", "again")).waiting) == 2
    assert world.api_tests.refusal(Ready("", 1)).code == "wrapup_stale"
    assert world.api.call(CancelWrapup("")).state == "void"


def test_a_proposal_that_ended_unseen_is_not_said_to_be_read(world):
    world.bob.call(StartWrapup("", "shipped", to=["api"]))
    proposal = next(one for one in world.ann.log() if one.deliveries)
    world.bob.call(CancelWrapup(""))
    assert world.ann.fate(proposal) == ("cancelled", "cancelled")


def test_a_quiet_wrapup_expires_and_is_never_done(world):
    world.bob.call(StartWrapup("", "shipped"))
    world.wait(limits.WRAPUP_QUIET - 1)
    world.ann.send("still thinking")
    world.wait(limits.WRAPUP_QUIET - 1)
    assert world.ann.call(WrapupStatus("")).state == "open"
    world.wait(2)
    assert world.ann.call(WrapupStatus("")).state == "expired"


def test_whoever_asks_for_progress_hears_why_the_request_is_held(world):
    request = world.ann.send("@bob go")
    world.ann.submit(AwaitAnswers("", request.seq, progress=True))
    world.ann.call(PauseAgent("bob", True))
    assert world.ann.take(DeliveryChanged)[-1].delivery.reason == "paused"


def test_reading_along_stores_nothing_but_the_cursor(world):
    for _ in range(3):
        world.ann.call(MarkRead("", world.bob.send("news").seq))
    receipts = world.store.db.execute("SELECT op FROM receipts").fetchall()
    assert ("MarkRead",) not in receipts
