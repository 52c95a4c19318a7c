"""Steps from a real runner to the client that the screen and the page stand on."""

import asyncio
import signal
import sqlite3
import tracemalloc
from contextlib import closing

import pytest

from party_tui.state.turns import Turns
from relay.errors import Refusal
from relay.protocol.chat import Redact
from relay.protocol.work import Cancel, Retry
from runner.harness.steps import Lines, Text, ToolResult, ToolUse
from runner.serve.steps import backlog
from runner.serve.steps.backlog import Backlog
from tests.serve.machines import ask, outcome, request
from tests.support import PATIENCE


class Watcher:
    def __init__(self, person):
        self._changed = asyncio.Event()
        self.turns = Turns(person, lambda _: self._changed.set())
        record = person.on_event
        person.on_event = lambda event: (record(event), self.turns.apply(event))

    async def until(self, check):
        async with asyncio.timeout(PATIENCE):
            while not check():
                self._changed.clear()
                await self._changed.wait()


def texts(entries):
    return [entry.text for entry in entries]


async def test_a_tail_and_an_open_turn_follow_a_cancel_a_retry_and_an_erasure(ann, machine, gate):
    await machine.serve()
    watcher = Watcher(ann)
    seq = await request(ann, f"seq 5 >&2; printf unfinished >&2; {gate.script}")
    running = await ann.until_state(seq, "running")
    await gate.reached()
    await watcher.until(lambda: texts(watcher.turns.tail(running)) == ["3", "4", "5"])

    turn = watcher.turns.open(running)
    await watcher.until(lambda: turn.loaded)
    await ann.call(Cancel("general", seq))
    await watcher.until(lambda: turn.ended)
    first = [*"12345", "unfinished"]
    assert texts(turn.transcript.entries) == first and turn.private

    gate.open()
    await ann.call(Retry("general", seq))
    await watcher.until(lambda: turn.ended and turn.delivery.state == "acknowledged")
    assert texts(turn.transcript.entries) == [*first, "", *first]

    await ann.call(Redact("general", seq))
    await watcher.until(lambda: not turn.transcript.entries)
    assert "erased" in turn.remark
    watcher.turns.close_all()


async def test_a_relay_that_takes_nothing_does_not_slow_a_turn(ann, relay, machine, gates):
    await machine.serve()
    before, after = gates(), gates()
    flood = "yes 'some line' | head -c 100000000 >&2; echo >&2; echo last >&2"
    seq = await request(ann, f"echo first >&2; {before.script}; {flood}; {after.arrive}; echo ok")
    await before.reached()
    relay.process.send_signal(signal.SIGSTOP)
    try:
        before.open()
        await after.reached()
    finally:
        relay.process.send_signal(signal.SIGCONT)

    assert (await outcome(ann, seq)).answer == "ok"
    steps = [step async for step in ann.steps("general", seq)]
    assert steps[0].text.startswith("first") and steps[-1].text.endswith("last")
    assert "gap" in {step.kind for step in steps}


async def test_a_program_is_told_when_it_has_no_key_to_the_steps(ann, relay, machine):
    await machine.serve()
    answer = await ask(ann, "echo private >&2")
    keyless = await relay.connect(ann.token.split()[0])
    with pytest.raises(Refusal, match="encrypted"):
        await anext(keyless.steps("general", answer.seq))


def everything(held):
    held.release()
    return held.take(10**12)


def test_a_long_output_keeps_its_ends_and_stays_text():
    held = Backlog()
    held.add(ToolUse("call", "Bash\x1b[2J", "cat \ud800"))
    held.add(ToolResult("call", "\x1b[31mstart\x00" + "x" * 10**7 + "\u202eend"))
    call, result = everything(held)
    assert (call.tool, call.text, call.id) == ("Bash", "cat \ufffd", result.id)
    assert result.text.startswith("startx") and result.text.endswith("xend")
    assert len(result.text) < backlog.OUTPUT + 100 and "left out" in result.text


@pytest.mark.parametrize(
    "step",
    [Text("m", "word " * 5000), Lines(b"\xff" * 60_000), ToolResult("c", "é" * 60_000)],
    ids=lambda step: type(step).__name__,
)
def test_steps_that_nobody_takes_need_bounded_memory(step):
    held = Backlog()
    tracemalloc.start()
    try:
        for _ in range(2000):
            held.add(step)
        assert tracemalloc.get_traced_memory()[1] < backlog.ALLOWANCE
    finally:
        tracemalloc.stop()
    held.add(Text("last", "the end"))
    kept = everything(held)
    assert kept[-1].text == "the end" and "gap" in {one.kind for one in kept}


def test_after_a_flood_steps_go_through_again(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(backlog.time, "monotonic", lambda: now[0])
    held = Backlog()
    for _ in range(100):
        held.add(Lines(b"y\n" * 30_000))
    held.take(10**12)
    wait = held.regrow()
    assert not held and 0 < wait < 300
    now[0] += wait
    assert held.regrow() is None
    assert held.take(10**12)[0].kind == "gap"


def test_lines_are_not_cut_in_two_or_mid_character():
    lines = [f"{number} " + "é" * (number % 300) for number in range(1, 1000)]
    held = Backlog()
    held.add(Lines("\r\n".join(lines).encode() + b"\r\n"))
    assert "\n".join(step.text for step in everything(held)).split("\n") == lines


async def test_steps_outlast_a_runner_that_is_killed_while_the_relay_is_away(
    ann, relay, machine, gates
):
    served = await machine.serve()
    before, after = gates(), gates()
    seq = await request(ann, f"echo 0 >&2; {before.script}; seq 20000 >&2; {after.script}")
    await before.reached()
    await relay.kill()
    before.open()
    await after.reached()

    def spooled():
        return b"".join(path.read_bytes() for path in machine.home.glob("runners/*/steps/*"))

    async with asyncio.timeout(PATIENCE):
        while len(spooled()) < 170_000:
            await asyncio.sleep(0.05)
    assert b"19999" not in spooled()
    await served.kill()
    await relay.start()
    await machine.serve()

    assert (await outcome(ann, seq)).reason == "interrupted"
    *steps, last = [step async for step in ann.steps("general", seq)]
    assert "\n".join(step.text for step in steps).split() == list(map(str, range(20001)))
    assert last.kind == "gap" and "last steps may be missing" in last.text


async def test_an_answer_that_outlasts_its_runner_has_all_its_steps(ann, relay, machine, gate):
    served = await machine.serve()
    seq = await request(ann, f"echo 1 >&2; {gate.script}; echo 2 >&2; echo done")
    await gate.reached()
    await relay.kill()
    gate.open()
    (path,) = machine.home.glob("runners/*/journal.db")
    with closing(sqlite3.connect(path)) as journal:
        async with asyncio.timeout(PATIENCE):
            while not journal.execute("SELECT 1 FROM turns WHERE outcome NOT NULL").fetchall():
                await asyncio.sleep(0.01)
    await served.kill()
    await relay.start()
    await machine.serve()

    assert (await outcome(ann, seq)).answer == "done"
    steps = [step.text async for step in ann.steps("general", seq, follow=True)]
    assert "\n".join(steps).split() == ["1", "2"]
