"""claude's steps as they stream, steering, and how its turns end."""

import asyncio
import base64
import json

import pytest

from runner.harness.base import Answered, Image, NoCredit, Parked, Refused, SpoiledSession
from runner.harness.steering import Steer, Steering
from runner.harness.steps import SteerTaken, Todo, TodoList, ToolResult, ToolUse
from tests.harness.claude.conftest import sent, tool

PIXEL = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAA"
    "DUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
)


class Running:
    """A turn that the test watches and steers."""

    def __init__(self, agent, prompt, **fields):
        self.steps, self.steering = [], Steering()
        self._grew = asyncio.Event()
        self._task = asyncio.create_task(
            agent.run(prompt, steering=self.steering, on_step=self._add, **fields)
        )

    def _add(self, step):
        self.steps.append(step)
        self._grew.set()

    async def reaches(self, kind):
        while not self.of(kind):
            self._grew.clear()
            await asyncio.wait_for(self._grew.wait(), 60)

    def of(self, kind):
        return [step for step in self.steps if isinstance(step, kind)]

    async def outcome(self):
        outcome = await asyncio.wait_for(self._task, 60)
        self.steering.close()
        return outcome


def times_given(mock, text):
    return json.dumps(mock.requests[-1]["body"]["messages"]).count(text)


async def test_text_calls_results_and_the_to_do_list_come_in_order(agent):
    todos = [{"content": "mend it", "status": "in_progress", "activeForm": "mending"}]
    script = f"drip 2 0.01 ;; {tool('TodoWrite', todos=todos)} ;; run echo no; false ;; say done"
    turn = Running(agent, f"[[steps {script}]]", from_owner=True)
    await turn.outcome()

    first, second, listing, todo_list, listed, command, result, last = turn.steps
    assert (first.text, second.text, last.text) == ("w1 ", "w2 ", "done")
    assert first.id == second.id != last.id
    assert (listing.tool, todo_list) == ("TodoWrite", TodoList((Todo("mend it", "in_progress"),)))
    assert not listed.failed  # as it would if it had asked
    assert command == ToolUse(result.id, "Bash", "echo no; false")
    assert result == ToolResult(command.id, "Exit code 1\nno", failed=True)


async def test_a_steer_during_a_command_joins_the_turn_once(agent, workspace, mock):
    turn = Running(agent, "[[run until test -e go; do sleep 0.05; done]]")
    await turn.reaches(ToolUse)
    steer = Steer("7", "quince [[say steered]]")
    taken, again = turn.steering.offer(steer), turn.steering.offer(steer)
    assert not taken.done()
    (workspace / "go").touch()

    assert (await turn.outcome()).ending.text.endswith("steered")
    assert await taken and await again
    assert turn.of(SteerTaken) == [SteerTaken("7", steer.text)]
    assert times_given(mock, "quince") == 1


async def test_a_steer_during_the_last_words_leaves_one_answer_with_both_parts(agent, mock):
    steering, taken = Steering(), []

    def on_step(step):
        taken.append(steering.offer(Steer("7", "quince [[say and that]]")))

    outcome = await agent.run("[[drip 3 1.5]]", steering=steering, on_step=on_step)
    steering.close()

    assert await taken[0] and outcome.ending == Answered("w1 w2 w3 \n\nand that")
    assert (outcome.usage.input_tokens, times_given(mock, "quince")) == (20, 1)
    assert await agent.answer("[[say next]]", after=outcome) == "next"


async def test_a_steer_with_now_ends_the_running_command(agent, lifeline):
    turn = Running(agent, f"[[run {lifeline.held_by()} wait]]")
    await lifeline.started()
    taken = turn.steering.offer(Steer("7", "[[say stopped]]", now=True))

    assert (await turn.outcome()).ending == Answered("stopped") and await taken
    await lifeline.ended()


async def test_a_steer_with_now_drops_a_question_to_the_owner(agent, tmp_path):
    asked = asyncio.Event()

    async def silent_owner(call):
        asked.set()
        await asyncio.Event().wait()

    call = tool("Bash", command=f"touch {tmp_path}/ran", dangerouslyDisableSandbox=True)
    turn = Running(agent, f"[[{call}]]", approve=silent_owner)
    await asked.wait()
    turn.steering.offer(Steer("7", "[[say never mind]]", now=True))

    assert (await turn.outcome()).ending == Answered("never mind")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("now", [False, True])
async def test_a_steer_before_the_start_is_taken_and_one_after_the_end_is_not(agent, mock, now):
    turn = Running(agent, "apple [[say first]]")
    early = turn.steering.offer(Steer("1", "quince [[say second]]", now))
    outcome = await turn.outcome()

    assert outcome.ending.text.endswith("second") and await early
    assert times_given(mock, "quince") == times_given(mock, "apple") == 1
    assert not await turn.steering.offer(Steer("2", "too late"))


async def test_a_steer_that_waits_while_the_turn_parks_is_in_its_session_once(agent, mock):
    async def owner(call):
        owner.taken = turn.steering.offer(Steer("7", "quince"))
        return "not-yet"

    call = tool("Bash", command="id", dangerouslyDisableSandbox=True)
    turn = Running(agent, f"[[{call}]]", approve=owner)
    parked = await turn.outcome()
    await agent.answer("go on", after=parked)

    assert isinstance(parked.ending, Parked)
    assert times_given(mock, "quince") == await owner.taken


async def test_findings_before_a_last_call_are_the_answer(agent):
    assert await agent.answer("[[steps say found it ;; run true ;; silence]]") == "found it"


async def test_a_refusal_no_credit_and_a_bad_request_are_told_apart(agent):
    refused, broke, bad = [
        (await agent.run(f"[[{step}]]")).ending for step in ("refuse", "broke", "status 400")
    ]
    assert isinstance(refused, Refused) and "flagged" in refused.detail
    assert isinstance(broke, NoCredit) and "Credit balance" in broke.detail
    assert isinstance(bad, SpoiledSession)


async def test_a_session_that_the_provider_rejects_gives_way_to_a_fresh_one(agent, mock):
    spoiled = await agent.run("quince")
    mock.poison = "quince"
    outcome = await agent.run("[[say short]]", after=spoiled, fresh_prompt="[[say full]]")
    assert (outcome.ending, outcome.lost_session) == (Answered("full"), True)


async def test_a_compaction_is_reported(make_agent, cli_env):
    early = {"CLAUDE_AUTOCOMPACT_PCT_OVERRIDE": "0.001"}
    agent = make_agent("claude", cli_env | early, pass_env=tuple(early))
    first = await agent.run("one")
    third = await agent.run("three", after=await agent.run("two", after=first))
    assert third.compacted and not first.compacted


async def test_the_model_and_effort_can_change_between_turns(agent, mock):
    first = await agent.run("one", model="claude-opus-5-5", effort="low")
    before = mock.requests[-1]["body"]
    answer = await agent.answer("[[recall]]", after=first, model="claude-opus-5", effort="high")

    assert "one" in answer
    assert (before["model"], mock.requests[-1]["body"]["model"]) == (
        "claude-opus-5-5",
        "claude-opus-5",
    )
    assert '"effort": "low"' in json.dumps(before) and '"effort": "high"' in sent(mock)


async def test_a_picture_is_shown_as_a_picture(agent, mock, tmp_path):
    (tmp_path / "a.png").write_bytes(base64.b64decode(PIXEL))
    await agent.answer("what is this?", images=(Image(tmp_path / "a.png", "image/png"),))

    blocks = mock.requests[-1]["body"]["messages"][0]["content"]
    assert [block["source"]["data"] for block in blocks if block["type"] == "image"] == [PIXEL]
