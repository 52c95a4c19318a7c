"""Nothing is lost or run twice when a runner or the relay stops."""

import asyncio
import fcntl
import os
import resource
import shutil
import signal
import sqlite3
import time
from contextlib import closing, contextmanager

import pytest

from relay.protocol.chat import Who
from relay.protocol.members import RemoveMember
from relay.protocol.work import Retry, Why
from tests.serve.machines import SHELL, ask, gone, messages, outcome, request, short_lease

COUNTED = "echo run >> runs"


def runs(machine):
    path = machine.workspace / "runs"
    return len(path.read_text().split()) if path.exists() else 0


def journal_of(machine):
    (path,) = machine.home.glob("runners/*/journal.db")
    return closing(sqlite3.connect(path, isolation_level=None))


async def presence(ann, check):
    def bob(members):
        return next(member for member in members if member.name == "bob")

    return bob(await ann.until(Who("general"), lambda members: check(bob(members))))


async def test_a_mention_to_a_stopped_runner_survives_a_relay_restart(ann, machine, relay):
    sent = await ann.send("general", f"{COUNTED}; echo hi", to=["bob"])
    assert (sent.deliveries[0].state, sent.deliveries[0].reason) == ("queued", "offline")
    await relay.restart()

    await machine.serve()

    assert (await outcome(ann, sent.seq)).answer == "hi"
    assert runs(machine) == 1


async def test_a_busy_agent_finishes_its_turn_and_answers_each_in_its_thread(ann, machine, gate):
    await machine.serve()
    first = await request(ann, f"{gate.script}; echo one")
    await gate.reached()
    second = await request(ann, "echo two")
    assert (await ann.until_state(second, "queued")).reason == "busy"

    gate.open()
    await outcome(ann, second)

    answers = await messages(ann, "answer")
    assert [(m.body, m.thread) for m in answers] == [("one", first), ("two", second)]


async def test_a_turn_goes_on_through_a_relay_restart(ann, machine, relay, gate):
    served = await machine.serve()
    seq = await request(ann, f"{COUNTED}; {gate.script}; echo done")
    await gate.reached()

    await relay.restart()
    await served.logs("reconnected")
    gate.open()

    assert (await outcome(ann, seq)).answer == "done"
    assert runs(machine) == 1


async def test_an_answer_saved_while_the_relay_was_down_is_posted_by_the_next_runner(
    ann, machine, relay, gate
):
    served = await machine.serve()
    seq = await request(ann, f"{COUNTED}; {gate.script}; echo saved")
    await gate.reached()
    await relay.kill()
    gate.open()
    served.signal()
    assert await served.exited() == 0
    assert "its next start posts" in served.log

    await relay.start()
    await machine.serve()

    assert (await outcome(ann, seq)).answer == "saved"
    assert runs(machine) == 1


async def test_an_answer_that_the_relay_has_already_is_not_posted_again(ann, machine, relay, gate):
    served = await machine.serve()
    seq = await request(ann, f"{COUNTED}; {gate.script}; echo once")
    await gate.reached()
    # The answer waits in the stopped relay's socket, and its receipt finds no runner.
    relay.process.send_signal(signal.SIGSTOP)
    gate.open()
    served.signal()
    await served.logs("its next start posts")
    await served.kill()
    relay.process.send_signal(signal.SIGCONT)
    await outcome(ann, seq)

    await (await machine.serve()).logs("answered")

    assert [m.body for m in await messages(ann, "answer")] == ["once"]
    assert runs(machine) == 1
    await ask(ann, "true")
    with journal_of(machine) as db:
        assert db.execute("SELECT outcome FROM turns WHERE seq = ?", [seq]).fetchall() == [(None,)]


async def test_a_claim_that_was_never_started_is_offered_again(ann, machine):
    served = await machine.serve()
    workspace = os.open(machine.workspace, os.O_RDONLY)
    fcntl.flock(workspace, fcntl.LOCK_EX)
    seq = await request(ann, f"{COUNTED}; echo hi")
    await served.logs("waiting for the workspace")
    await served.kill()
    os.close(workspace)

    await machine.serve()

    answer = await outcome(ann, seq)
    assert (answer.answer, answer.attempts, runs(machine)) == ("hi", 1, 1)


async def test_a_start_that_only_the_relay_stored_is_offered_again(ann, machine):
    served = await machine.serve()
    with journal_of(machine) as db:
        db.execute("BEGIN IMMEDIATE")  # holds the runner between `begin` and its entry
        seq = await request(ann, f"{COUNTED}; echo hi")
        await ann.until_state(seq, "running")
        await served.kill()

    await machine.serve()

    assert ((await outcome(ann, seq)).answer, runs(machine)) == ("hi", 1)


async def test_an_interrupted_command_fails_at_once_and_runs_again_only_if_asked(
    ann, machine, gate
):
    served = await machine.serve()
    seq = await request(ann, f"{COUNTED}; {gate.script}; echo done")
    await gate.reached()
    await served.kill()
    bob = await presence(ann, lambda bob: bob.status == "offline")
    assert bob.last_seen and not bob.activity

    await machine.serve()

    ended = await outcome(ann, seq)
    assert (ended.state, ended.reason, runs(machine)) == ("failed", "interrupted", 1)
    gate.open()
    await ann.call(Retry("general", seq))
    assert ((await outcome(ann, seq)).answer, runs(machine)) == ("done", 2)


@short_lease
async def test_a_turn_outlasts_many_leases(ann, machine):
    await machine.serve()
    await ann.observe()

    answer = await ask(ann, "sleep 2.5; echo slow")

    assert answer.answer == "slow"
    assert not (await messages(ann, "answer"))[0].late


@short_lease
async def test_a_suspended_runner_regains_its_lease_and_is_wakeable_again(ann, machine, gate):
    served = await machine.serve()
    seq = await request(ann, f"{COUNTED}; {gate.script}; echo awake")
    await gate.reached()
    served.signal(signal.SIGSTOP)
    await ann.until_state(seq, "uncertain")

    served.signal(signal.SIGCONT)

    await ann.until_state(seq, "running")
    gate.open()
    assert ((await outcome(ann, seq)).answer, runs(machine)) == ("awake", 1)
    await presence(ann, lambda bob: bob.status == "idle" and bob.wakeable)


@short_lease
async def test_a_turn_that_was_retried_while_its_runner_slept_is_stopped(ann, machine, gate):
    served = await machine.serve()
    seq = await request(ann, f"test -e runs && echo second && exit; {COUNTED}; {gate.script}")
    first = await gate.reached()
    served.signal(signal.SIGSTOP)
    await ann.until_state(seq, "uncertain")
    await ann.call(Retry("general", seq))

    served.signal(signal.SIGCONT)

    await gone(first)
    assert (await outcome(ann, seq)).answer == "second"


async def test_an_answer_that_came_while_the_runner_was_suspended_beats_its_deadline(
    ann, machine, gate
):
    served = await machine.serve("--turn-timeout", 3, *SHELL)
    seq = await request(ann, f"{gate.script}; echo in time; exit")
    child = await gate.reached()
    served.signal(signal.SIGSTOP)
    gate.open()
    await gone(child)
    await asyncio.sleep(3)  # the deadline has to pass

    served.signal(signal.SIGCONT)

    assert (await outcome(ann, seq)).answer == "in time"


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
async def test_a_signal_lets_the_turn_finish_and_leaves_the_rest_queued(ann, machine, gate, number):
    served = await machine.serve()
    first = await request(ann, f"{gate.script}; echo finished")
    second = await request(ann, COUNTED)
    await gate.reached()

    served.signal(number)
    await served.logs("is finishing its turn")
    gate.open()

    assert await served.exited() == 0
    assert (await outcome(ann, first)).answer == "finished"
    (waiting,) = await ann.until(Why("general", second), lambda s: s[0].reason == "offline")
    assert (waiting.state, waiting.attempts, runs(machine)) == ("queued", 0, 0)


async def test_a_second_signal_stops_the_turn(ann, machine, gate):
    served = await machine.serve()
    seq = await request(ann, gate.script)
    child = await gate.reached()
    served.signal()
    await served.logs("is finishing its turn")

    served.signal()

    assert await served.exited() == 0
    await gone(child)
    assert (await outcome(ann, seq)).reason == "interrupted"
    assert not list(machine.home.glob("runners/instances/*"))


async def test_a_second_runner_of_one_home_gets_the_new_work_and_the_first_finishes_its_turn(
    ann, machine, gate, tmp_path
):
    old = await machine.serve()
    first = await request(ann, f"{gate.script}; echo old")
    await gate.reached()
    (tmp_path / "other").mkdir()

    await machine.serve(cwd=tmp_path / "other")

    second = await request(ann, "basename $PWD")
    await old.logs("leaving after its turn")
    gate.open()
    assert (await outcome(ann, second)).answer == "other"
    assert (await outcome(ann, first)).answer == "old"
    assert await old.exited() == 0


async def test_a_replaced_runner_that_dies_is_settled_by_its_successor(ann, machine, gate):
    old = await machine.serve()
    seq = await request(ann, gate.script)
    await gate.reached()
    await machine.serve()

    await old.kill()

    assert (await outcome(ann, seq)).reason == "interrupted"


async def test_another_machine_is_refused_unless_it_takes_over(ann, machine, machines, team):
    old = await machine.serve()
    other = await machines(team.bob)

    status, message = await other.refusal(*SHELL)
    assert status == 1 and "--takeover" in message
    await other.serve("--takeover", *SHELL)

    assert await old.exited() == 0
    assert (await ask(ann, "echo $PWD")).answer == str(other.workspace)


async def test_a_runner_whose_agent_is_removed_stops_its_turn_and_says_why(ann, machine, gate):
    served = await machine.serve()
    await request(ann, gate.script)
    child = await gate.reached()

    await ann.call(RemoveMember("bob"))

    assert await served.exited() == 3
    await gone(child)
    assert "Traceback" not in served.log


@contextmanager
def full_disk(process):
    """No file of that process can take another byte."""
    limits = resource.prlimit(process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (0, limits[1]))
    yield
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, limits)


async def test_an_answer_is_kept_until_the_relay_has_room_for_it(ann, machine, relay, gate):
    served = await machine.serve()
    seq = await request(ann, f"{gate.script}; echo kept")
    await gate.reached()

    with full_disk(relay.process):
        gate.open()
        await served.logs("will keep trying")

    assert (await outcome(ann, seq)).answer == "kept"


async def test_a_runner_with_a_full_disk_posts_its_answer_and_starts_nothing_new(
    ann, machine, gate
):
    served = await machine.serve()
    first = await request(ann, f"{gate.script}; echo posted")
    await gate.reached()

    with full_disk(served.process):
        gate.open()
        assert (await outcome(ann, first)).answer == "posted"
        second = await request(ann, f"{COUNTED}; echo later")
        await ann.until(Why("general", second), lambda stories: stories[0].reason == "retry")
        assert runs(machine) == 0

    assert (await outcome(ann, second)).answer == "later"


SHIFTED_CLOCK = """
import os, time
true_time = time.time
time.time = lambda: true_time() + float(os.readlink(os.path.dirname(__file__) + "/shift"))
"""


async def test_a_jumping_wall_clock_ends_no_lease_and_no_turn(
    ann, machines, team, relay, gate, tmp_path, monkeypatch
):
    def shift(seconds):
        (clock / "next").symlink_to(str(seconds))
        (clock / "next").replace(clock / "shift")

    (clock := tmp_path / "clock").mkdir()
    (clock / "sitecustomize.py").write_text(SHIFTED_CLOCK)
    shift(0)
    monkeypatch.setenv("PYTHONPATH", str(clock))
    await relay.restart()
    await (await machines(team.bob, PYTHONPATH=str(clock))).serve()
    first = await request(ann, f"{gate.script}; echo first")
    await gate.reached()

    for seconds in -3600, 3600:
        shift(seconds)
        last = await request(ann, f"echo {seconds}")
        assert (await ann.call(Why("general", first)))[0].state == "running"
    gate.open()

    await outcome(ann, last)
    answers = await messages(ann, "answer")
    assert [(m.body, m.late) for m in answers] == [(b, False) for b in ("first", "-3600", "3600")]


class Backup:
    def __init__(self, relay, machine):
        self._relay, self._party = relay, machine.party
        self._file = relay.data.with_suffix(".backup")

    async def make(self):
        await self._run("backup")
        return self

    async def restore(self):
        await self._relay.kill()
        shutil.rmtree(self._relay.data)
        await self._run("restore")
        await self._relay.start()

    async def _run(self, task):
        await asyncio.to_thread(self._party, "relay", task, self._file, "--data", self._relay.data)


@pytest.mark.parametrize("state", ["queued", "running"])
async def test_a_restored_relay_does_not_get_finished_work_run_again(
    ann, machine, relay, gate, state
):
    seq = await request(ann, f"{COUNTED}; {gate.script}; echo done")
    if state == "queued":
        backup = await Backup(relay, machine).make()
    await machine.serve()
    await gate.reached()
    if state == "running":
        backup = await Backup(relay, machine).make()
    gate.open()
    await outcome(ann, seq)

    await backup.restore()

    seq = (await messages(ann))[0].seq
    ended = await outcome(ann, seq)
    assert (ended.state, ended.reason, runs(machine)) == ("failed", "restored", 1)
    assert "not run again" in ended.detail
    gate.open()
    await ann.call(Retry("general", seq))
    assert (await outcome(ann, seq)).answer == "done"


async def test_an_answer_to_a_request_that_a_restore_lost_is_still_posted(
    ann, machine, relay, gate
):
    backup = await Backup(relay, machine).make()
    served = await machine.serve()
    await request(ann, f"{gate.script}; echo '@api precious'")
    await gate.reached()
    await relay.kill()
    gate.open()
    served.signal()
    await served.exited()
    await backup.restore()
    innocent = await request(ann, "echo its own")

    await (await machine.serve()).logs("a message of its own")

    (rescued,) = [m for m in await messages(ann) if "precious" in m.body]
    assert (rescued.sender, rescued.deliveries) == ("bob@acme", [])
    assert (await outcome(ann, innocent)).answer == "its own"


async def test_a_killed_turn_has_its_time_counted(ann, machine, gate):
    served = await machine.serve()
    seq = await request(ann, gate.script)
    await gate.reached()
    began = time.time()
    await asyncio.to_thread(machine.party, "who")  # some time passes
    at_least = time.time() - began

    await served.kill()
    await machine.serve()

    assert (await outcome(ann, seq)).seconds >= at_least
