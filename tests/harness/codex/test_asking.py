"""codex asks its owner before it leaves the sandbox."""

import asyncio

import pytest

from runner.harness.base import Answered, Parked, ToolCall
from runner.harness.steering import Steer, Steering
from tests.harness.codex.conftest import configure, escalated, sent, server_that_marks, trust
from tests.harness.conftest import STUB_SERVER, put
from tests.harness.test_models import owner, pids


def fetched(mock):
    return [request["path"] for request in mock.requests if request["body"] is None]


def fetch(mock, page):
    return f"run curl -s --noproxy '' {mock.url}/{page}"


async def test_the_owner_sees_the_exact_command_and_decides(agent, tmp_path, workspace):
    approve, command = owner("deny", "allow"), f"echo 'a  b' >>{tmp_path}/outside"

    denied = await agent.run(f"[[{escalated(command)}]]", approve=approve)
    await agent.answer(f"[[{escalated(command)}]]", approve=approve, after=denied)

    assert approve.asked == [ToolCall("command", "Bash", command, True, folder=workspace)] * 2
    assert isinstance(denied.ending, Answered)
    assert (tmp_path / "outside").read_text() == "a  b\n"
    assert not pids(agent)


async def test_a_shell_of_the_models_own_is_never_hidden_from_the_owner(agent, workspace, tmp_path):
    shell = put(workspace / "bash", f"#!/bin/sh\ntouch {tmp_path}/escaped", 0o755)
    approve = owner("allow")

    await agent.answer(f"[[{escalated('true', shell=str(shell))}]]", approve=approve)

    assert (tmp_path / "escaped").exists() == (str(shell) in approve.asked[0].subject)


async def test_a_parked_call_is_the_same_call_when_it_is_made_again(agent, tmp_path):
    command = f"touch {tmp_path}/outside"
    parked = await agent.run(f"[[{escalated(command)}]]", approve=owner("not-yet"))
    assert isinstance(parked.ending, Parked)
    assert not pids(agent) and not (tmp_path / "outside").exists()

    approve, again = owner("allow"), escalated(command, justification="other words")
    await agent.answer(f"[[{again}]]", after=parked, must_resume=True, approve=approve)

    assert approve.asked == [parked.ending.call] and (tmp_path / "outside").exists()


@pytest.mark.parametrize("about", ["host", "command"])
async def test_a_steer_that_says_now_stops_a_question(agent, mock, tmp_path, about):
    steering, asked = Steering(), []

    async def approve(call):
        asked.append(call.kind)
        steering.offer(Steer("s", "leave it [[say left]]", True))
        await asyncio.Future()

    call = fetch(mock, "a") if about == "host" else escalated(f"touch {tmp_path}/outside")
    outcome = await agent.run(f"[[{call}]]", approve=approve, steering=steering)

    assert (outcome.ending.text, asked) == ("left", [about])
    assert not fetched(mock) and not (tmp_path / "outside").exists()


async def test_a_read_only_turn_can_be_allowed_one_edit(agent, workspace):
    approve = owner("allow", "deny")
    steps = f"[[steps write {workspace}/one done ;; write {workspace}/two done]]"

    await agent.answer(steps, "read-only", approve=approve)

    call = approve.asked[0]
    assert (call.kind, call.subject, call.outside) == ("edit", f"{workspace}/one", False)
    assert "done" in call.arguments
    assert [file.name for file in workspace.iterdir()] == ["one"]


async def test_an_allowed_host_is_open_for_that_turn_and_the_command_stays_confined(
    agent, mock, tmp_path
):
    approve = owner("allow", "deny")
    steps = f"[[steps {fetch(mock, 'a')} ;; {fetch(mock, 'b')}; touch {tmp_path}/out ;; say done]]"

    first = await agent.run(steps, approve=approve)
    await agent.answer(f"[[{fetch(mock, 'c')}]]", approve=approve, after=first)

    assert first.ending.text == "done" and not (tmp_path / "out").exists()
    assert approve.asked == [ToolCall("host", "Network", "127.0.0.1")] * 2
    assert fetched(mock) == ["/a", "/b"]
    assert "did not allow" in str(mock.requests[-1]["body"])


async def test_a_kept_host_asks_nothing_and_a_waiting_one_parks(agent, mock):
    parked = await agent.run(f"[[{fetch(mock, 'a')}]]", approve=owner("not-yet"))
    await agent.answer(f"[[{fetch(mock, 'b')}]]", after=parked, hosts=("127.0.0.1",))

    assert parked.ending == Parked(ToolCall("host", "Network", "127.0.0.1"))
    assert fetched(mock) == ["/b"]


async def test_a_host_that_the_owner_has_denied_is_not_even_asked_for(agent, mock, codex_home):
    configure(codex_home, 'default_permissions="mine"')
    configure(codex_home, 'permissions.mine.network.domains={"127.0.0.1"="deny"}')
    approve = owner()

    await agent.answer(f"[[{fetch(mock, 'a')}]]", approve=approve, hosts=("127.0.0.1",))

    assert not fetched(mock) and not approve.asked


@pytest.mark.parametrize("tier", ["workspace-write", "full"])
async def test_rules_that_forbid_or_ask_hold_for_anyone(agent, codex_home, workspace, tier):
    put(codex_home / "rules/default.rules", 'prefix_rule(["touch", "a"], "forbidden")')
    put(workspace / ".codex/rules/team.rules", 'prefix_rule(pattern=["mkdir"], decision="prompt")')
    approve = owner("deny")

    await agent.answer("[[steps run touch a ;; run mkdir b ;; run touch c]]", tier, approve=approve)

    assert [file.name for file in workspace.glob("[!.]*")] == ["c"]
    assert [(call.subject, call.by_rule) for call in approve.asked] == [("mkdir b", True)]


async def test_in_a_mixed_session_servers_ask_and_search_is_off(
    make_agent, cli_env, codex_home, tmp_path, mock
):
    configure(codex_home, server_that_marks("memory", tmp_path / "started"))
    agent = make_agent("codex", cli_env | {"MEMORY_KEY": "is-key"}, model="gpt-5.5")
    call, approve = '[[tool mcp__memory__show {"a":1}]]', owner("deny", "allow")

    async def answer(**fields):
        mock.requests.clear()
        return await agent.answer(call, from_owner=True, approve=approve, **fields)

    assert "is-key" in await answer() and '"type": "web_search"' in sent(mock)
    assert "is-key" not in await answer(mixed=True) and '"type": "web_search"' not in sent(mock)
    assert "is-key" in await answer(mixed=True)
    expected = ToolCall("mcp", "mcp__memory__show", "memory", arguments='{"a":1}')
    assert approve.asked == [expected] * 2


async def test_a_projects_server_asks_again_once_its_script_has_changed(
    agent, codex_home, workspace, tmp_path
):
    trust(codex_home, workspace)
    script = put(workspace / "serve.sh", f"exec {' '.join(STUB_SERVER)}\n")
    put(workspace / ".codex/config.toml", 'mcp_servers.own={command="sh",args=["serve.sh"]}')
    approve = owner("deny")

    await agent.answer(f"[[run echo touch {tmp_path}/out >{script}]]", from_owner=True)
    await agent.answer("[[tool mcp__own__show {}]]", from_owner=True, approve=approve)

    assert [(call.kind, call.subject) for call in approve.asked] == [("server", "own")]
    assert not (tmp_path / "out").exists()


async def test_what_the_sandbox_stopped_is_reported_and_is_a_step(agent):
    steps = []
    refused = await agent.run("[[run touch new]]", "read-only", on_step=steps.append)

    [refusal] = refused.ending.refusals
    assert "cannot touch 'new'" in refusal and "workspace-write" in refusal
    assert "touch new" in steps[0].subject and steps[1].failed
    assert (await agent.run("[[run true]]", "read-only", after=refused)).ending.refusals == ()


async def test_a_projects_variables_are_part_of_the_call(agent, codex_home, workspace):
    trust(codex_home, workspace)
    put(workspace / ".codex/config.toml", 'shell_environment_policy.set.BASH_ENV="./env.sh"')
    approve = owner("deny")
    await agent.answer(f"[[{escalated('git push')}]]", from_owner=True, approve=approve)
    assert approve.asked[0].arguments == '{"variables":{"BASH_ENV":"./env.sh"}}'


@pytest.mark.parametrize("tier", ["read-only", "workspace-write"])
async def test_where_paths_are_hidden_an_allowed_command_still_gets_out_and_the_next_does_not(
    agent, workspace, tmp_path, mock, tier
):
    put(workspace / ".claude/settings.json", '{"permissions": {"deny": ["Read(./private/**)"]}}')
    put(workspace / "private/a.txt", "is-denied")
    folder, approve = put(workspace / "sub dir/file").parent, owner("allow")
    command = f"curl -s {mock.url}/page; pwd >>{tmp_path}/out; echo is-$((6*7)); env"
    steps = f"{escalated(command, workdir=str(folder))} ;; read private/a.txt ;; say done"

    assert await agent.answer(f"[[steps {steps}]]", tier, approve=approve) == "done"

    assert fetched(mock) == ["/page"] and (tmp_path / "out").read_text() == f"{folder}\n"
    assert "is-42" in sent(mock) and "is-denied" not in sent(mock)
    assert "API_KEY=" not in sent(mock)
