"""Serving the real claude and codex, against the mock."""

import asyncio
import json
import os
import shutil
import signal
import sqlite3
import subprocess
import time
import uuid
from contextlib import closing, contextmanager

import pytest

from relay import wording
from relay.protocol.decisions import Decide, ListDecisions
from relay.protocol.guards import PauseAgent, SetGrant
from relay.protocol.serving import Finish
from relay.protocol.work import Why
from relay.transport import transfer
from runner.changes import exchange
from runner.serve.turn.endings import SEE_THE_LOG, is_for_the_owner_only
from tests.agent_clis import clean_environment
from tests.mock_model import Handler
from tests.serve.machines import ask, outcome, readable, request, short_lease

both = pytest.mark.parametrize("cli", ["claude", "codex"])


@pytest.fixture
async def machine(machines, team, cli_env):
    return await machines(team.bob, **cli_env)


def turns(mock):
    """The requests that the CLIs have made of the model, as text."""
    return [json.dumps(r["body"], ensure_ascii=False) for r in mock.requests if r["body"]]


@contextmanager
def failing(mock, status):
    class Failing(Handler):
        def answer(self):
            self.rfile.read(int(self.headers["Content-Length"] or 0))
            self.fail(status, "scripted failure", "messages" if "/messages" in self.path else "")

    mock.RequestHandlerClass = Failing
    yield
    mock.RequestHandlerClass = Handler


def outside(command):
    return f"[[tool Bash {json.dumps({'command': command, 'dangerouslyDisableSandbox': True})}]]"


async def held(ann, seq, reason):
    (story,) = await ann.until(Why("general", seq), lambda stories: stories[0].reason == reason)
    return story


async def doing(ann, seq, text):
    await ann.until(Why("general", seq), lambda stories: text in (stories[0].activity or ""))


async def pending(ann):
    (decision,) = await ann.until(ListDecisions(), bool)
    return decision


@both
async def test_a_command_that_has_ended_is_not_shown_as_running(ann, machine, mock, cli):
    await machine.serve("--runner", cli)

    seq = (await ann.send("general", "@bob [[steps run echo hi ;; hold]]")).seq

    await doing(ann, seq, "finished ")
    mock.released.set()


@both
async def test_the_final_text_is_the_answer_and_a_reply_goes_on_in_its_session(
    ann, machine, mock, cli
):
    await machine.serve("--runner", cli)

    (first,) = await ann.ask("general", "@bob the word is quince [[say 42]]")
    assert (first.answer, first.tokens) == ("42", 15)
    (second,) = await ann.ask("general", "[[recall]]", reply_to=first.answer_seq)

    assert "the word is quince" in second.answer
    assert turns(mock)[-1].count("the word is quince") == 1
    assert turns(mock)[-1].count("You are bob@acme") == 1
    assert second.tokens == 15


async def test_a_model_can_decline(ann, machine):
    await machine.serve("--runner", "claude")

    assert (await ask(ann, "thanks! [[say NO_REPLY]]")).state == "acknowledged"


@both
async def test_a_large_request_that_looks_like_a_command_arrives_whole(ann, machine, mock, cli):
    await machine.serve("--runner", cli)
    (machine.workspace / "note").write_text("inlined by mistake")
    body = "/compact @note " + "x" * 200 * 1024 + " [[say got it]]"

    assert (await ask(ann, body)).answer == "got it"
    assert body in turns(mock)[-1] and "inlined by mistake" not in turns(mock)[-1]


@both
async def test_a_model_can_read_the_requests_attachment(ann, machine, cli):
    await machine.serve("--runner", cli)
    file = await ann.run(transfer.upload("log.txt", b"segfault at 3"))
    find = f"cat {machine.party.env.get('TMPDIR', '/tmp')}/party-*/*-files/*/log.txt"

    assert "segfault at 3" in (await ask(ann, f"[[run {find}]]", files=[file])).answer


async def test_a_new_thread_takes_over_only_its_own_senders_session(ann, machine, relay, team):
    await machine.serve("--runner", "claude")
    await ask(ann, "quince [[say noted]]")

    assert "quince" in (await ask(ann, "[[recall]]")).answer
    # The mock recalls the earlier prompts of a session, and a fresh one has none.
    assert "quince" not in ((await ask(team.api, "[[recall]]")).answer or "")


async def test_a_colleague_who_may_write_never_resumes_the_owners_session(
    ann, machine, mock, relay
):
    cy = await relay.human("cy")
    await ann.call(SetGrant("bob", "cy", "workspace-write"))
    await machine.serve("--runner", "claude")
    first = await ask(ann, "[[run echo private >&2; exit 1]]")

    await ask(cy, "[[say hello]]", reply_to=first.seq)

    assert "Access: workspace-write" in turns(mock)[-1]
    assert "tool_use_id" not in turns(mock)[-1]


async def test_a_colleague_gets_a_read_only_session_of_its_own_even_in_the_owners_thread(
    ann, machine, mock, relay
):
    cy = await relay.human("cy")
    await machine.serve("--runner", "claude")
    first = await ask(ann, "[[run echo private-$((6*7))x | tr a-z A-Z >&2; exit 1]]")

    await ask(cy, "[[say hello]]", reply_to=first.seq)

    assert "Access: read-only" in turns(mock)[-1]
    assert "tool_use_id" not in turns(mock)[-1]


@both
async def test_a_lost_session_is_tried_afresh_once_and_said_so(ann, machine, cli_env, mock, cli):
    served = await machine.serve("--runner", cli)
    first = await ask(ann, "quince [[say noted]]")
    served.signal()
    await served.exited()
    shutil.rmtree(
        f"{cli_env['HOME']}/{'.claude/projects' if cli == 'claude' else '.codex/sessions'}"
    )
    await machine.serve("--runner", cli)

    second = await ask(ann, "medlar [[say again]]", reply_to=first.answer_seq)
    assert second.answer.startswith("again") and "session was gone" in second.answer
    assert "quince" in turns(mock)[-1]
    third = await ask(ann, "[[recall]]", reply_to=second.answer_seq)
    assert "medlar" in third.answer and "session was gone" not in third.answer


# The first time it waits to be killed; told to go on, it finds its own mark.
TWO_STEPS = "[[run test -e mark && echo continued || { touch mark; echo > ready; sleep 60; }]]"


async def cut_off(ann, machine, cli, *flags):
    os.mkfifo(machine.workspace / "ready")
    ready = os.open(machine.workspace / "ready", os.O_RDWR)
    served = await machine.serve("--runner", cli, *flags)
    seq = await request(ann, TWO_STEPS)
    await readable(ready)
    os.close(ready)
    await doing(ann, seq, "Bash")
    return served, seq


@both
@pytest.mark.parametrize("how", ["killed", "signalled twice"])
async def test_an_interrupted_turn_is_continued_in_its_own_session(ann, machine, mock, cli, how):
    served, seq = await cut_off(ann, machine, cli)
    if how == "killed":
        await served.kill()
    else:
        served.signal()
        await served.logs("is finishing its turn")
        served.signal()
        await served.exited()

    await machine.serve("--runner", cli)

    assert (await outcome(ann, seq)).answer.strip() == "continued"
    assert turns(mock)[-1].count(f"Request {seq} from ann@acme") == 2
    assert "was cut off" in turns(mock)[-1]


def as_left_by_0_1_0(machine):
    (journal,) = machine.home.glob("runners/*/journal.db")
    with closing(sqlite3.connect(journal)) as db, db:
        as_it_was = "json_remove(CAST(memory AS TEXT), '$.runner', '$.workspace', '$.others')"
        db.execute(f"UPDATE sessions SET memory = CAST({as_it_was} AS BLOB)")


async def test_a_follow_up_says_that_edits_from_before_the_upgrade_are_in_no_change(ann, machine):
    machine.make_repository()
    served = await machine.serve("--runner", "claude")
    seq = await request(ann, "[[say one]]")
    await outcome(ann, seq)
    before = await outcome(ann, await request(ann, "[[say two]]", reply_to=seq))
    served.signal()
    await served.exited()
    as_left_by_0_1_0(machine)

    await machine.serve("--runner", "claude")
    idle = await outcome(ann, await request(ann, "[[say nothing to do]]", reply_to=seq))
    work = f"[[steps write {machine.workspace}/made x ;; say three]]"
    after = await outcome(ann, await request(ann, work, reply_to=seq))
    whole = await ann.run(exchange.fetch(ann.keys, "general", seq, thread=True))

    assert before.answer.strip() == "two"
    assert "is in no change" in idle.answer and after.answer.strip() == "three"
    assert whole.remarks == [exchange.AFTER_UPGRADE]


@pytest.mark.parametrize(
    ("cli", "by_0_1_0"), [("claude", True), ("codex", True), ("claude", False)]
)
async def test_an_unproved_turn_keeps_its_owners_session_only_across_the_upgrade(
    ann, relay, machine, cli, by_0_1_0
):
    keyless = await relay.connect(ann.token.split()[0])
    served, seq = await cut_off(keyless, machine, cli, "--trust-relay")
    await served.kill()
    if by_0_1_0:
        as_left_by_0_1_0(machine)

    await machine.serve("--runner", cli)
    await ann.call(Decide("general", (await pending(ann)).seq, "once"))

    done = await outcome(ann, seq)
    if by_0_1_0:
        assert done.answer.startswith("continued") and "not in its change" in done.answer
    else:
        assert done.reason == "interrupted"


async def test_an_interrupted_turn_whose_session_is_gone_does_not_start_over(
    ann, machine, mock, cli_env
):
    served, seq = await cut_off(ann, machine, "claude")
    served.signal()
    await served.logs("is finishing its turn")
    served.signal()
    await served.exited()
    shutil.rmtree(f"{cli_env['HOME']}/.claude/projects")
    asked = len(turns(mock))

    await machine.serve("--runner", "claude")

    assert (await outcome(ann, seq)).reason == "interrupted"
    assert len(turns(mock)) == asked


@both
async def test_a_usage_limit_holds_the_work_until_its_reset(
    ann, machines, team, mock, tmp_path, cli
):
    env = clean_environment(mock, tmp_path / "subscriber", subscription=True)
    await (await machines(team.bob, **env)).serve("--runner", cli)
    mock.resets_at = int(time.time()) + 3 * 3600
    with failing(mock, 429):
        seq = await request(ann, "[[say at last]]")
        story = await held(ann, seq, "usage_limit")
    assert (story.state, story.attempts) == ("queued", 0)
    assert 0 <= wording.moment(story.until) - mock.resets_at <= 60

    await ann.call(PauseAgent("bob", paused=False))  # lifts it, as its time would

    answer = await outcome(ann, seq)
    assert (answer.answer, answer.attempts) == ("at last", 1)


async def test_a_turn_that_had_acted_goes_on_by_itself_when_the_limit_resets(
    ann, machines, team, mock, tmp_path
):
    env = clean_environment(mock, tmp_path / "subscriber", subscription=True)
    await (await machines(team.bob, **env)).serve("--runner", "claude")

    class LimitedBriefly(Handler):
        def fail(self, status, *rest):
            if status == 429:
                mock.fail_after_tools, mock.resets_at = None, int(time.time()) + 2
            super().fail(status, *rest)

    mock.RequestHandlerClass, mock.fail_after_tools = LimitedBriefly, 429

    seq = await request(ann, "[[run test -e mark && echo continued || touch mark]]")

    assert (await outcome(ann, seq)).answer.strip() == "continued"
    assert "was cut off" in turns(mock)[-1]


@both
async def test_repeated_provider_errors_hold_the_work_as_an_outage(ann, machine, mock, cli):
    await machine.serve("--runner", cli)
    with failing(mock, 500):
        seq = await request(ann, "[[say back]]")
        assert (await held(ann, seq, "outage")).until

    await ann.call(PauseAgent("bob", paused=False))

    assert (await outcome(ann, seq)).answer == "back"


@pytest.mark.parametrize("wait", [45, 0], ids=["in time", "after parking"])
@pytest.mark.parametrize("choice", ["allow", "deny"])
async def test_a_call_outside_the_tier_is_put_to_the_owner(
    ann, machine, mock, tmp_path, wait, choice
):
    await machine.serve("--runner", "claude", "--approval-wait", wait)
    call = {"command": f"touch {tmp_path}/outside", "dangerouslyDisableSandbox": True}
    seq = await request(ann, f"[[tool Bash {json.dumps(call)}]]")
    decision = await pending(ann)
    assert decision.call == f"Bash (outside the sandbox): touch {tmp_path}/outside"
    if not wait:
        await ann.until_state(seq, "waiting_owner")
        assert (await ask(ann, "[[say free]]")).answer == "free"

    await ann.call(Decide("general", decision.seq, choice))

    if (wait, choice) == (0, "deny"):  # the mock takes no hint, and would ask for ever
        assert (await pending(ann)).seq > decision.seq
        assert "did not allow this call" in turns(mock)[-1]
    else:
        assert (await outcome(ann, seq)).state == "replied"
    assert (tmp_path / "outside").exists() == (choice == "allow")


@pytest.mark.parametrize("wait", [45, 0], ids=["in time", "after parking"])
async def test_a_read_only_turn_waits_for_the_workspace_only_to_make_an_allowed_call(
    ann, machine, machines, team, gate, wait
):
    await machine.serve("--runner", "claude", "--access", "read-only", "--approval-wait", wait)
    await (await machines(team.api)).serve(cwd=machine.workspace)
    await request(ann, f"{gate.script}; echo first > file", to="api")
    await gate.reached()
    seq = await request(ann, outside("cat file"))
    decision = await pending(ann)
    await ann.until_state(seq, "running" if wait else "waiting_owner")

    await ann.call(Decide("general", decision.seq, "allow"))

    await doing(ann, seq, "waiting for the workspace")
    gate.open()
    assert (await outcome(ann, seq)).answer.strip() == "first"


async def test_losing_the_relay_does_not_lengthen_the_wait_for_an_approval(ann, machine, relay):
    served = await machine.serve(
        "--runner", "claude", "--access", "read-only", "--approval-wait", 2
    )
    seq = await request(ann, outside("echo done"))
    decision = await pending(ann)

    await relay.kill()
    await served.logs("and parks")
    await relay.start()

    await ann.until_state(seq, "waiting_owner")
    await ann.call(Decide("general", decision.seq, "allow"))
    assert (await outcome(ann, seq)).answer.strip() == "done"


async def test_what_codex_was_refused_comes_with_what_would_allow_it(ann, machine):
    await machine.serve("--runner", "codex", "--access", "read-only")

    answer = await ask(ann, "[[run touch file]]")

    assert "sandbox refused" in answer.answer and "workspace-write" in answer.answer


@both
async def test_a_model_hands_off_and_is_resumed_with_the_answer(
    ann, machine, machines, team, mock, cli
):
    await machine.serve("--runner", cli)
    await (await machines(team.api)).serve("--runner", "command", "--", "echo", "port 8080")
    # Resumed, the mock finds the same directive: the script tells the two turns apart.
    script = "test -e asked && echo NO_REPLY || { touch asked; echo @api which port; }"

    assert (await ask(ann, f"[[run {script}]]")).answer == "port 8080"
    assert "which you asked of api@acme, in 3:\\nport 8080" in turns(mock)[-1]


@both
async def test_a_read_only_front_hands_off_to_a_worker_that_commits(ann, machine, mock, cli):
    machine.make_repository()
    await machine.serve("--runner", cli, "--workers", 2)
    work = "[[run echo new > file && git add file && git commit -qm Add && echo committed]]"
    (machine.workspace / "order").write_text(f"@bob-worker {work}")
    # claude's Read numbers its lines, and its Grep does not.
    grep = {"pattern": "@", "path": "order", "output_mode": "content", "-n": False}
    recite = f"[[tool Grep {json.dumps(grep)}]]" if cli == "claude" else "[[read order]]"

    answer = await ask(ann, recite)

    assert "Access: read-only" in turns(mock)[0] and "@bob-worker@acme" in turns(mock)[0]
    assert answer.answer.startswith("committed")
    branch = machine.git("branch", "--list", "party/*", "--format=%(refname:short)")
    assert answer.branch == branch
    assert machine.git("show", f"{branch}:file") == "new"


async def test_only_the_owners_requests_start_from_a_copy_of_the_given_session(
    ann, machine, mock, relay
):
    cy, session = await relay.human("cy"), str(uuid.uuid4())
    await asyncio.to_thread(
        subprocess.run,
        ["claude", "-p", "--session-id", session, "quince"],
        stdin=subprocess.DEVNULL,
        env=machine.party.env,
        cwd=machine.workspace,
        check=True,
    )
    await machine.serve("--runner", "claude", "--access", "read-only", "--session", session)

    first = await ask(ann, "[[say hi]]")
    assert "quince" in turns(mock)[-1]
    await ask(cy, "[[say hi]]", reply_to=first.seq)
    assert "quince" not in turns(mock)[-1]


@short_lease
async def test_a_successor_waits_for_the_session_that_its_predecessor_is_in(ann, machine, mock):
    read_only = ("--runner", "claude", "--access", "read-only")
    old = await machine.serve(*read_only)
    first = await request(ann, "quince [[sleep 600]]")
    await old.logs("started")
    old.signal(signal.SIGSTOP)
    await ann.until_state(first, "uncertain")
    await machine.serve(*read_only)

    second = await request(ann, "[[recall]]", reply_to=first)
    await doing(ann, second, "waiting for its session")
    mock.closing.set()
    old.signal(signal.SIGCONT)

    assert "quince" in (await outcome(ann, second)).answer


async def test_what_a_provider_said_of_the_owners_login_is_not_for_a_colleague(team, machine):
    sam, served = await team.relay.human("sam"), await machine.serve("--runner", "claude")

    failed = await ask(sam, "[[status 401]]")

    assert (failed.reason, failed.detail) == ("signed_out", SEE_THE_LOG)
    await served.logs("not shown to the asker: claude could not sign in")


def test_the_detail_of_a_reason_that_nobody_listed_is_for_the_owner_only():
    assert is_for_the_owner_only(Finish(1, 1, "failed", reason="brand_new", detail="/home/ann"))
    assert not is_for_the_owner_only(Finish(1, 1, "failed", reason="timeout", detail="Too long."))
    assert not is_for_the_owner_only(Finish(1, 1, "done", "An answer."))
