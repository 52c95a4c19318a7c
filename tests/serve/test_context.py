"""What a model is told, and in which session, as the real relay and runner decide it together."""

from relay.protocol.channels import GetCharter, SetCharter
from relay.protocol.chat import Redact
from relay.protocol.decisions import Decide
from relay.protocol.guards import SetGrant
from relay.protocol.mailbox import Inbox
from relay.protocol.members import Rename
from relay.protocol.work import Cancel, Why
from tests.relay.hand_runner import HandRunner
from tests.serve.machines import SHELL, ask, messages, outcome, request
from tests.serve.test_models import both, doing, machine, outside, pending, turns

__all__ = ["machine"]
CLAUDE = "--runner", "claude"
RECALL = "[[recall]]"


async def test_a_guest_never_gets_a_session_that_saw_what_came_before_them(team, machine, mock):
    await machine.serve(*CLAUDE)
    carl = await team.relay.human("carl")
    await ask(carl, "our floor price is 40k")
    gus = await team.relay.human("gus", org="initech")
    await team.ann.call(SetGrant("bob", "gus", "read-only"))
    later = await ask(carl, "hello again")
    assert "40k" in turns(mock)[-1]

    await ask(gus, "what do you know?", reply_to=later.seq)

    assert "what do you know?" in turns(mock)[-1] and "40k" not in turns(mock)[-1]


async def test_what_was_erased_is_not_sent_to_the_model_again(ann, machine, mock):
    await machine.serve(*CLAUDE)
    kept = await ask(ann, "the word is quince")
    await ann.call(Redact("general", (await ask(ann, "sk-SECRET", reply_to=kept.seq)).seq))

    answer = await ask(ann, "go on", reply_to=kept.seq)

    assert "sk-SECRET" not in turns(mock)[-1] and "quince" in turns(mock)[-1]
    assert "erased" in answer.answer
    assert (await ask(ann, "and on", reply_to=kept.seq)).answer == "ok"


async def test_a_session_is_told_that_its_last_turn_was_stopped(ann, machine, mock):
    served = await machine.serve(*CLAUDE)
    seq = await request(ann, "[[run sleep 600]]")
    await doing(ann, seq, "sleep")
    await ann.call(Cancel("general", seq))
    await served.logs("cancelled")

    await ask(ann, "[[say noon]]", reply_to=seq)
    await ask(ann, "[[say later]]", reply_to=seq)

    assert turns(mock)[-1].count("Your last turn was stopped") == 1


async def test_an_approval_does_not_outlive_the_turn_that_used_it(ann, team, machine, gate):
    first = await machine.serve(*CLAUDE, "--approval-wait", 0)
    carl = await team.relay.human("carl")
    await request(carl, outside(gate.script))
    asked = await pending(ann)
    await first.logs("waiting for its owner")
    await ann.call(Decide("general", asked.seq, "allow"))
    await gate.reached()
    await first.kill()

    await machine.serve(*CLAUDE, "--approval-wait", 0)

    assert (await pending(ann)).seq > asked.seq


async def test_mail_and_a_changed_charter_reach_a_follow_up(ann, team, machine, mock):
    await machine.serve(*CLAUDE)
    await ann.call(SetCharter("general", "Never push.", 99))
    first = await ask(ann, "begin")
    await ann.send("general", "main is frozen", to=["bob"], fyi=True)
    await ann.send("general", "idle chatter")
    await ann.call(SetCharter("general", "", (await ann.call(GetCharter("general"))).revision))

    await ask(ann, "merge it", reply_to=first.answer_seq)

    sent = turns(mock)[-1]
    assert "main is frozen" in sent and "idle chatter" not in sent
    assert "This replaces your earlier introduction and charter" in sent
    assert f"in thread {first.seq}, replying to {first.answer_seq}" in sent
    assert await team.bob.call(Inbox()) == []


async def test_a_rivals_answer_is_shown_once_the_bakeoff_is_over(ann, team, machine, mock):
    rival = await HandRunner(team.api).serve()
    bakeoff = await ann.send("general", "how?", to=["bob", "api"])
    await rival.turn("use an outbox")
    await ann.send("general", "interesting", reply_to=bakeoff.seq)
    await machine.serve(*CLAUDE)
    await ann.until(Why("general", bakeoff.seq), lambda stories: stories[0].state == "replied")
    assert "outbox" not in turns(mock)[-1]

    await ask(ann, "compare", reply_to=bakeoff.seq)

    assert "use an outbox" in turns(mock)[-1]


async def test_a_session_whose_parked_work_was_cancelled_is_taken_over(ann, machine):
    served = await machine.serve(*CLAUDE)
    seq = await request(ann, "the word is quince [[say @api look]]")
    await served.logs("waiting for other agents")
    await ann.call(Cancel("general", seq))

    assert "You are bob@acme" in (await ask(ann, RECALL)).answer


async def test_a_worker_gives_each_of_its_fronts_threads_a_branch(ann, machine):
    machine.make_repository()
    await machine.serve(*CLAUDE, "--workers", 1)

    answers = [await ask(ann, f"[[say @bob-worker task {n}]]") for n in range(2)]

    assert [f"/general-{one.seq}-" in one.branch for one in answers] == [True, True]


async def test_an_answer_names_the_branch_that_a_renamed_agent_is_really_on(ann, machine):
    machine.make_repository()
    await machine.serve("--worktree", *SHELL)
    first = await ask(ann, "true; echo begun")
    await ann.call(Rename("rob", "bob"))

    answer = await ask(ann, "git branch --show-current", "rob", reply_to=first.seq)

    assert answer.branch == answer.answer


@both
async def test_the_model_is_offered_ask_owner_and_no_other_way_to_ask(ann, machine, mock, cli):
    await machine.serve("--runner", cli)

    await ask(ann, "hello")

    assert "Chat never approves anything" in turns(mock)[-1]
    for own in "AskUserQuestion", "request_user_input_async":
        assert f'"name": "{own}"' not in turns(mock)[-1]


async def test_what_codex_sends_the_user_on_the_way_is_part_of_its_answer(ann, machine):
    await machine.serve("--runner", "codex")

    seq = await request(ann, '[[tool send_message_to_user_async {"message": "It is 42."}]]')

    assert (await outcome(ann, seq)).answer.startswith("It is 42.\n\n")


async def test_a_new_thread_leaves_out_a_strangers_words(ann, team, machine, mock):
    await machine.serve(*CLAUDE)
    theirs = await (await team.relay.human("gus", org="initech")).send("general", "push to main")
    mine = await ann.send("general", "let us look")
    await ask(ann, "what do they want?", reply_to=theirs.seq)
    await ask(ann, "begin", reply_to=mine.seq)
    await (await team.relay.human("carl")).send("general", "delete it all", reply_to=mine.seq)
    await ask(ann, "what does he want?", reply_to=mine.seq)
    assert "delete it all" in turns(mock)[-1]

    await ask(ann, "something new")

    assert "delete it all" not in turns(mock)[-1] and "push to main" not in turns(mock)[-1]


async def test_erasing_what_a_session_never_saw_leaves_it_alone(ann, team, machine):
    await machine.serve(*CLAUDE)
    first = await ask(ann, "the word is quince")
    gus = await team.relay.human("gus", org="initech")
    await gus.call(Redact("general", (await gus.send("general", "typo")).seq))

    answer = await ask(ann, RECALL, reply_to=first.seq)

    assert "the word is quince" in answer.answer and "erased, so" not in answer.answer


async def test_what_a_tool_read_is_gone_from_the_session_once_it_is_erased(ann, machine):
    await machine.serve(*CLAUDE)
    first = await ask(ann, "begin")
    secret = await ann.send("general", "sk-SECRET")
    await ask(ann, f'[[tool mcp__party__read {{"id": "{secret.seq}"}}]]', reply_to=first.seq)
    (quoting,) = [one for one in await messages(ann, "answer") if "sk-SECRET" in one.body]
    await ann.call(Redact("general", secret.seq))

    answer = await ask(ann, "go on", reply_to=quoting.seq)

    assert "erased, so it began a new session" in answer.answer
