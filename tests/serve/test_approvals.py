"""Approvals that remember, from the owner's command line to the real claude."""

import asyncio
import json
import subprocess

import pytest

from relay.protocol.decisions import ListDecisions
from tests.serve.machines import ask, outcome, request
from tests.serve.test_models import held, outside, pending, turns


@pytest.fixture
async def machine(machines, team, cli_env):
    return await machines(team.bob, **cli_env)


@pytest.fixture
async def party(machines, ann):
    laptop = await machines(ann)

    async def run(*words):
        return await asyncio.to_thread(laptop.party, *map(str, words))

    return run


def fetches(mock):
    return sum(request["path"] == "/page" for request in mock.requests)


async def questions(ann):
    return len(await ann.call(ListDecisions(all=True)))


@pytest.mark.parametrize("wait", [45, 0], ids=["in time", "after parking"])
async def test_a_host_takes_one_question_until_it_is_revoked(ann, machine, party, mock, wait):
    await machine.serve("--runner", "claude", "--approval-wait", wait)
    fetch = f"[[run curl -s --noproxy '' {mock.url}/page]]"
    seq = await request(ann, fetch)
    decision = await pending(ann)
    if not wait:
        await ann.until_state(seq, "waiting_owner")
        assert "has not denied anything" in json.dumps(mock.requests[-1]["body"])

    shown = await party("decision", "list")
    assert "bob wants to reach 127.0.0.1." in shown
    assert "With thread or always, it may reach 127.0.0.1 for your own requests." in shown
    await party("decision", "answer", decision.seq, "always")
    await outcome(ann, seq)
    await ask(ann, fetch)
    assert (fetches(mock), await questions(ann)) == (2, 1)

    assert "may reach 127.0.0.1, always" in await party("grants", "bob")
    await party(
        "revoke", "approval", "bob", json.loads(await party("grants", "bob", "--json"))["id"]
    )
    await request(ann, fetch)
    assert (await pending(ann)).seq > decision.seq and fetches(mock) == 2


async def test_a_command_that_fails_for_an_unanswered_host_is_not_taken_for_a_refusal(
    ann, machine, machines, mock
):
    await machine.serve("--runner", "claude", "--approval-wait", 0)
    seq = await request(ann, f"[[steps run curl -sf --noproxy '' {mock.url}/page ;; say later]]")
    await ann.until_state(seq, "waiting_owner")

    assert "has not denied anything" in json.dumps(mock.requests[-1]["body"])
    log = await asyncio.to_thread((await machines(ann)).party.run, "log", str(seq), "--full")
    assert log.status == 0 and "user denied" not in log.out
    assert "stands still" in log.err and log.err.count("party why") == 1


async def test_a_question_that_died_with_its_runner_is_not_taken_for_a_refusal(ann, machine, mock):
    served = await machine.serve("--runner", "claude")
    seq = await request(ann, f"[[run curl -s --noproxy '' {mock.url}/page]]")
    first = await pending(ann)
    await served.kill()

    await machine.serve("--runner", "claude")

    await ann.until(ListDecisions(), lambda found: any(one.seq > first.seq for one in found))
    assert "Nobody answered about this call, even if it read as denied." in turns(mock)[-1]
    assert f"Request {seq} from" in turns(mock)[-1] and fetches(mock) == 0


async def test_a_denied_host_is_not_asked_about_again_in_that_turn(ann, machine, party, mock):
    await machine.serve("--runner", "claude")
    fetch = f"run curl -s --noproxy '' {mock.url}/page"
    seq = await request(ann, f"[[steps {fetch} ;; {fetch}]]")
    await party("decision", "answer", (await pending(ann)).seq, "deny")
    await outcome(ann, seq)
    assert (fetches(mock), await questions(ann)) == (0, 1)


async def test_git_push_is_kept_for_the_owner_and_while_it_runs_no_code_of_the_project(
    ann, machine, party, relay, tmp_path
):
    machine.make_repository()
    subprocess.run(["git", "init", "-q", "--bare", tmp_path / "remote"], check=True)
    machine.git("remote", "add", "origin", tmp_path / "remote")
    await machine.serve("--runner", "claude")
    push = outside("git push origin main")

    async def is_asked_again(person, **place):
        seq = await request(person, push, **place)
        decision = await pending(ann)
        await party("decision", "answer", decision.seq, "deny")
        await outcome(person, seq)
        return decision.options == ["allow", "deny"]

    first = await request(ann, push)
    await party("decision", "answer", (await pending(ann)).seq, "always")
    await outcome(ann, first)
    assert "up-to-date" in (await ask(ann, push)).answer and await questions(ann) == 1
    assert machine.git("ls-remote", "origin", "main").startswith(machine.git("rev-parse", "HEAD"))

    cy = await relay.human("cy")
    assert await is_asked_again(cy)
    await cy.send("general", "push it somewhere else", reply_to=first, fyi=True)
    assert await is_asked_again(ann, reply_to=first)
    machine.git("config", "core.hooksPath", ".husky")
    assert await is_asked_again(ann)


async def test_an_account_with_no_credit_holds_the_agent_and_says_so(ann, machine, party):
    await machine.serve("--runner", "claude")
    seq = await request(ann, "[[broke]]")
    await held(ann, seq, "no_credit")
    assert "out of credit" in await party("why", seq)
