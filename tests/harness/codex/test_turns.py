"""Steps, steers, sessions and endings of a served codex."""

import asyncio
import base64
import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from runner.harness.base import Answered, Image, NoCredit, ProviderError, Refused, SpoiledSession
from runner.harness.codex import failures
from runner.harness.process.rpc import Peer
from runner.harness.steering import Steer, Steering
from runner.harness.steps import SteerTaken, Text, Todo, TodoList, ToolResult, ToolUse
from tests import mock_model
from tests.agent_clis import PREFIX
from tests.harness.codex.conftest import configure, sent
from tests.harness.conftest import put
from tests.harness.test_models import pids

PIXEL = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJ"
    "AAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg=="
)


async def test_a_turn_is_told_as_steps(agent, codex_home):
    configure(codex_home, "tools.update_plan.enabled=true")
    plan = json.dumps({"plan": [{"step": "look", "status": "in_progress"}], "explanation": "a"})
    script = (
        f"say first ;; tool update_plan {plan} ;; run echo a; exit 3 ;; write b c ;; drip 3 0.1"
    )
    steps = []

    answer = await agent.answer(f"[[steps {script}]]", from_owner=True, on_step=steps.append)

    said, todo, run, ran, edit, edited, *words = steps
    assert said.text == "first" and todo == TodoList((Todo("look", "in_progress"),))
    assert run == ToolUse(run.id, "Bash", "echo a; exit 3")
    assert ran == ToolResult(run.id, "a\n", failed=True)
    assert (edit.tool, edit.subject, edited.failed) == ("Edit", "b", False)
    assert words == [Text(words[0].id, f"w{n} ") for n in (1, 2, 3)] and answer == "w1 w2 w3 "


async def test_a_partial_answer_is_part_of_the_answer_and_commentary_is_not(agent, monkeypatch):
    phases = {"looking": "commentary", "one": "partial_answer", "two": "final_answer"}
    plain = mock_model.responses_events

    def with_phases(reply):
        for event in plain(reply):
            match event:
                case {"item": {"content": [{"text": text}]} as item}:
                    item["phase"] = phases[text]
            yield event

    monkeypatch.setattr(mock_model, "responses_events", with_phases)
    script = "say looking ;; run true ;; say one ;; run true ;; say two"

    assert await agent.answer(f"[[steps {script}]]") == "one\n\ntwo"


@pytest.mark.parametrize("info", ["unheardOf", {}, {"unheardOf": 5}, {"type": "new", "more": {}}])
def test_an_error_of_a_kind_that_is_new_is_the_providers(info):
    error = {"message": "It broke.", "codexErrorInfo": info}
    assert failures.ending(error, acted=False) == ProviderError("It broke.", False)


@pytest.fixture
def mid_sentence(mock, monkeypatch):
    """A reply that drips stops after its first word, until the mock is released."""
    plain = mock_model.responses_events

    def held(reply):
        for event in plain(reply):
            yield event
            if isinstance(event, dict) and event.get("delta") == "w1 ":
                mock.released.wait()

    monkeypatch.setattr(mock_model, "responses_events", held)


def release_once_codex_has(steer_id, mock, monkeypatch):
    plain = Peer.request

    def request(peer, method, params):
        answer = plain(peer, method, params)
        if method == "turn/steer" and params["clientUserMessageId"] == steer_id:
            answer.add_done_callback(lambda _: mock.released.set())
        return answer

    monkeypatch.setattr(Peer, "request", request)


@pytest.mark.parametrize("now", [False, True])
@pytest.mark.parametrize("script", ["steps run sleep 1 ;; again", "drip 20 0.1"])
async def test_a_steer_is_given_once_and_the_turn_has_one_answer(
    agent, mock, mid_sentence, monkeypatch, now, script
):
    steering, steps, taken = Steering(), [], []
    release_once_codex_has("s", mock, monkeypatch)

    def on_step(step):
        steps.append(step)
        taken.append(steering.offer(Steer("s", "wrong way [[say turned]]", now)))

    outcome = await agent.run(f"[[{script}]]", steering=steering, on_step=on_step)
    steering.close()

    assert outcome.ending == Answered("turned") and await taken[0]
    assert [step.id for step in steps if isinstance(step, SteerTaken)] == ["s"]
    assert json.dumps(mock.requests[-1]["body"]).count("wrong way") == 1


async def test_steers_that_wait_for_the_start_or_an_interrupt_all_arrive(
    agent, mock, mid_sentence, monkeypatch
):
    # The model may read any of these last, so each holds the turn open until codex has them all.
    steering, drip = Steering(), "[[drip 20 0.1]]"
    release_once_codex_has("c", mock, monkeypatch)
    taken = [steering.offer(Steer("a", f"early-one {drip}"))]

    def on_step(step):
        if isinstance(step, Text):
            taken.append(steering.offer(Steer("b", f"then-two {drip}")))
            taken.append(steering.offer(Steer("c", "now-three [[say done]]", now=True)))

    await agent.answer(drip, steering=steering, on_step=on_step)
    steering.close()

    last = json.dumps(mock.requests[-1]["body"])
    words = ["early-one", "then-two", "now-three"]
    assert [last.count(word) for word in words] == [1, 1, 1]
    assert all(await asyncio.gather(*taken))


async def test_a_follow_up_reuses_the_process_unless_it_has_died(agent):
    first = await agent.run("one [[run true]]")
    [child] = agent.harness.supervisor.children
    second = await agent.run("two", after=first)
    assert pids(agent) == {child.pid}

    os.killpg(child.pid, signal.SIGKILL)

    assert "one" in await agent.answer("[[recall]]", after=second)


async def test_a_kept_process_leaves_nothing_in_the_workspace(agent, workspace):
    await agent.answer("[[run true]]")
    assert pids(agent) and not list(workspace.iterdir())


async def test_a_session_passes_between_exec_and_the_runner(agent, cli_env, workspace):
    def by_hand(*args):
        argv = ["codex", "exec", "--json", "--skip-git-repo-check", *args]
        output = subprocess.check_output(argv, cwd=workspace, env=cli_env, stdin=subprocess.DEVNULL)
        return list(map(json.loads, output.splitlines()))

    session = by_hand("-s", "danger-full-access", "from-exec")[0]["thread_id"]
    served = await agent.run("from-runner [[recall]]", "read-only", session=session)
    await agent.answer("[[run touch new]]", "read-only", after=served)
    await agent.harness.release(session)

    assert "from-exec" in served.ending.text and not (workspace / "new").exists()
    assert "from-runner" in str(by_hand("-s", "read-only", "resume", session, "[[recall]]"))


async def test_a_session_that_is_open_elsewhere_waits(make_agent, cli_env):
    first = await make_agent("codex", cli_env).run("hi")
    ending = (await make_agent("codex", cli_env).run("again", after=first)).ending
    assert ending.reason == "try_later"


async def test_model_and_effort_hold_for_the_turns_that_name_them(agent, mock):
    def used():
        body = mock.requests[-1]["body"]
        return body["model"], body["reasoning"].get("effort")

    first = await agent.run("hi")
    usual = used()
    second = await agent.run("hi", after=first, model="gpt-6-sol", effort="xhigh")
    assert used() == ("gpt-6-sol", "xhigh") != usual
    await agent.run("hi", after=second)
    assert used() == usual


async def test_an_image_is_shown_as_an_image(agent, mock):
    file = put(agent.harness.folder / "files/shot.png")
    file.write_bytes(base64.b64decode(PIXEL))

    await agent.answer("look", attachments=file.parent, images=(Image(file, "image/png"),))

    assert '"input_image"' in sent(mock) and "data:image/png;base64," in sent(mock)


async def test_findings_followed_by_silence_are_the_answer(agent):
    assert await agent.answer("[[steps say two bugs ;; run true ;; silence]]") == "two bugs"


async def test_a_refusal_an_empty_account_and_a_poisoned_session_are_told_apart(agent, mock):
    refused, broke = [(await agent.run(f"[[{verb}]]")).ending for verb in ("refuse", "broke")]
    mock.poison = "bad-bytes"
    poisoned = (await agent.run("[[run echo bad-$(echo bytes)]]")).ending

    assert isinstance(refused, Refused) and "flagged" in refused.detail
    assert isinstance(broke, NoCredit) and "credit" in broke.detail
    assert isinstance(poisoned, SpoiledSession) and poisoned.acted


async def test_a_compacted_session_says_so(make_agent, cli_env, codex_home):
    configure(codex_home, "model_auto_compact_token_limit=12")
    agent = make_agent("codex", cli_env)
    first = await agent.run("hi")
    assert not first.compacted and (await agent.run("hi", after=first)).compacted


async def test_an_api_key_signs_in_and_leaves_the_saved_login_alone(agent, codex_home, mock):
    config = codex_home / "config.toml"
    put(config, config.read_text().replace('env_key="CODEX_API_KEY"', "requires_openai_auth=true"))
    saved = put(codex_home / "auth.json", '{"OPENAI_API_KEY": "saved"}')

    await agent.answer("hi")

    assert mock.requests[-1]["headers"]["authorization"] == "Bearer dummy"
    assert saved.read_text() == '{"OPENAI_API_KEY": "saved"}'


async def test_an_install_behind_a_shim_script_has_a_shell(make_agent, cli_env, tmp_path):
    """As pnpm, Volta and mise make them: nothing on PATH links to the program."""
    package, store = PREFIX / "node_modules/@openai/codex", tmp_path / "pnpm"
    put(store / "codex", f'#!/bin/sh\nexec node {package}/bin/codex.js "$@"\n', 0o755)
    node = Path(shutil.which("node", path=cli_env["PATH"])).parent
    agent = make_agent("codex", cli_env | {"PATH": f"{store}:{node}:/usr/bin:/bin"})

    assert {finding.state for finding in await agent.harness.check()} == {"ok"}
    assert "42" in await agent.answer("[[run expr 6 '*' 7]]", "read-only")


async def test_the_check_runs_a_real_turn_and_reaches_no_provider(
    make_agent, cli_env, tmp_path, mock, codex_home
):
    only_the_probe = (
        'case "$*" in *--ro-bind\\ /\\ /\\ *|--*p|--version) exec /usr/bin/bwrap "$@";; esac'
    )
    put(tmp_path / "bin/bwrap", f"#!/bin/sh\n{only_the_probe}\necho no mounts >&2; exit 1", 0o755)
    agent = make_agent("codex", cli_env | {"PATH": f"{tmp_path}/bin:{cli_env['PATH']}"})

    finding = (await agent.harness.check())[-1]

    assert finding.state == "warning" and "no mounts" in finding.detail
    assert not mock.requests and not list(codex_home.glob("sessions/*/*/*/*"))
    assert await agent.answer("[[say 42]]") == "42"
