"""Turns that end early through no fault of their own."""

import pytest

from relay.protocol.guards import PauseAgent
from relay.protocol.work import Cancel
from tests.agent_clis import clean_environment
from tests.serve.machines import ask, outcome, request
from tests.serve.test_models import both, doing, held, turns

UNCONFINED = "--access", "full"  # so that a tool can signal its CLI
# A CLI writes its session in the background.
UNTIL_SAVED = """until grep -rqs --include='*.jsonl' '"role":"user"' ~; do sleep 0.1; done"""


@pytest.fixture
async def machine(machines, team, cli_env):
    return await machines(team.bob, **cli_env)


@both
async def test_a_turn_whose_cli_is_killed_is_continued(ann, machine, mock, cli):
    await machine.serve("--runner", cli, *UNCONFINED)

    first_time = f"touch mark; {UNTIL_SAVED}; kill -KILL $PPID"
    done = await ask(ann, f"[[run test -e mark && echo continued || {{ {first_time}; }}]]")

    assert done.answer.strip() == "continued"
    assert "was cut off" in turns(mock)[-1]


async def test_a_cli_that_is_killed_every_time_is_not_started_for_ever(ann, machine):
    served = await machine.serve("--runner", "claude", *UNCONFINED)

    done = await ask(ann, "[[run kill -KILL $PPID]]")

    assert (done.state, done.reason) == ("failed", "interrupted")
    await served.logs("was cut off: claude ")


async def test_a_session_is_told_to_leave_work_that_was_cancelled_under_a_usage_limit(
    ann, machines, team, mock, tmp_path
):
    env = clean_environment(mock, tmp_path / "subscriber", subscription=True)
    await (await machines(team.bob, **env)).serve("--runner", "claude")
    seq = await request(ann, "[[steps run true ;; status 429]]")
    await held(ann, seq, "usage_limit")
    await ann.call(Cancel("general", seq))
    await ann.call(PauseAgent("bob", paused=False))

    await ask(ann, "[[say noon]]", reply_to=seq)

    assert turns(mock)[-1].count("Your last turn was stopped") == 1


async def test_a_steer_that_a_cancelled_turn_had_not_taken_needs_no_approval(ann, machine, mock):
    await machine.serve("--runner", "claude")
    seq = await request(ann, "[[run sleep 600]]")
    await doing(ann, seq, "sleep")
    steer = await ann.steer("general", seq, "turn left [[say went left]]")

    await ann.call(Cancel("general", seq))

    done = await outcome(ann, steer.seq)
    assert done.answer == "went left" or done.state == "acknowledged"  # taken as claude left
    assert turns(mock)[-1].count("turn left") <= 1
