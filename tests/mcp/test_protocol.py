import asyncio
import json
import subprocess

import pytest
from mcp import Client, ClientSession, stdio_client, types

from relay.protocol.channels import GetCharter, SetCharter
from relay.protocol.mailbox import Reply, Wait
from runner.live import skill
from runner.mcp.server import HANDSHAKE_VERSIONS, LONGEST_LINE
from tests.mcp.support import until_wakeable
from tests.mock.script import offered_tools

PING = {"jsonrpc": "2.0", "id": "p", "method": "ping"}


async def write_charter(team):
    revision = (await team.ann.call(GetCharter("general"))).revision
    await team.ann.call(SetCharter("general", "Ship on Friday.", revision))


async def use_everything(client):
    assert len((await client.list_tools()).tools) == 10
    assert "ann@acme (human" in (await client.call_tool("who", {})).content[0].text
    (resource,) = (await client.list_resources()).resources
    assert str(resource.uri) == "party://charter"
    assert "Ship on Friday." in (await client.read_resource("party://charter")).contents[0].text
    assert (await client.list_resource_templates()).resource_templates == []


@pytest.mark.parametrize("version", HANDSHAKE_VERSIONS)
async def test_the_official_client_works_on_each_handshake_revision(machine, team, version):
    machine.keep(team.relay, team.bob)
    await write_charter(team)
    params = types.InitializeRequestParams(
        protocol_version=version,
        capabilities=types.ClientCapabilities(),
        client_info=types.Implementation(name="test", version="1"),
    )
    async with stdio_client(machine.stdio()) as streams, ClientSession(*streams) as session:
        request = types.InitializeRequest(params=params)
        result = await session.send_request(request, types.InitializeResult)
        session.adopt(result)
        await session.send_notification(types.InitializedNotification())

        assert result.protocol_version == version
        assert "bob@acme" in result.instructions
        await use_everything(session)


@pytest.mark.parametrize("mode", ["auto", "2026-07-28"])
async def test_the_official_client_works_without_a_handshake(machine, team, mode):
    machine.keep(team.relay, team.bob)
    await write_charter(team)
    async with Client(machine.stdio(), mode=mode) as client:
        assert client.protocol_version == "2026-07-28"
        await use_everything(client)


async def test_unknown_revisions_and_methods_are_answered_at_once(bob):
    opened = await bob.request("initialize", protocolVersion="2031-01-01")
    meta = {"io.modelcontextprotocol/protocolVersion": "2031-01-01"}
    refused = (await bob.request("tools/list", _meta=meta))["error"]

    assert opened["result"]["protocolVersion"] == "2025-11-25"
    assert refused["code"] == -32022 and "2026-07-28" in refused["data"]["supported"]
    assert (await bob.request("prompts/list"))["error"]["code"] == -32601
    assert "send, ask" in (await bob.request("tools/call", name="post"))["error"]["message"]
    assert "party://charter" in (await bob.request("resources/read", uri="x"))["error"]["message"]


async def test_a_bad_line_gets_an_error_and_the_server_goes_on(bob):
    lines = [b"{", b"\xff", b"[" * 100_000, b"[]", b"7", b'{"id": 1}', b"x" * (LONGEST_LINE + 9)]
    for line in lines:
        bob.write(line)
        assert (await bob.read())["error"]["code"] in (-32700, -32600)
    bob.write({"jsonrpc": "2.0", "method": "notifications/whatever"})
    bob.write(b"\xef\xbb\xbf" + json.dumps(PING).encode() + b"\r")

    assert await bob.read() == {"jsonrpc": "2.0", "id": "p", "result": {}}


@pytest.mark.parametrize("revision", HANDSHAKE_VERSIONS)
async def test_errors_are_as_each_revision_says(bob, revision):
    await bob.request("initialize", protocolVersion=revision)
    stateless = {"io.modelcontextprotocol/protocolVersion": "2026-07-28"}

    missing = (await bob.request("resources/read", uri="party://x"))["error"]
    assert (missing["code"], missing["data"]) == (-32002, {"uri": "party://x"})
    assert (await bob.request("resources/read", uri="x", _meta=stateless))["error"][
        "code"
    ] == -32602
    assert (await bob.request("resources/read"))["error"]["code"] == -32602
    for line in b"{", PING | {"id": None}, PING | {"id": True}:
        bob.write(line)
        reply = await bob.read()
        assert reply.get("id", "absent") == ("absent" if revision == "2025-11-25" else None)
    bob.write({"jsonrpc": "2.0", "id": 7})
    assert (await bob.read())["id"] == 7


async def test_each_tool_says_whether_it_changes_anything(bob):
    listed = (await bob.request("tools/list"))["result"]["tools"]
    hints = {one["name"]: types.Tool.model_validate(one).annotations for one in listed}

    assert {name for name, hint in hints.items() if hint.read_only_hint} == {"who", "inbox"}
    assert {name for name, hint in hints.items() if hint.destructive_hint} == {"work", "wrapup"}


async def test_claude_in_plan_mode_can_see_who_is_there(machine, team, cli_env, mock):
    machine.keep(team.relay, team.ann)
    machine.setup("claude", "--name", "live")
    machine.trust(cli_env)

    done = subprocess.run(
        ["claude", "-p", "--permission-mode", "plan"],
        input="[[tool mcp__party__who {}]]",
        text=True,
        capture_output=True,
        env=cli_env,
        cwd=machine.project,
    )

    assert "ann@acme (human" in done.stdout, done.stdout + done.stderr


async def test_a_batch_is_answered_as_one(bob):
    who = {"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": {"name": "who"}}
    bob.write([PING, {"jsonrpc": "2.0", "method": "notifications/initialized"}, who])

    assert {reply["id"] for reply in await bob.read()} == {"p", 2}


async def test_what_an_agent_must_read_stays_within_its_budget(bob):
    listed = (await bob.request("tools/list"))["result"]

    assert len(listed["tools"]) <= 10
    assert len(json.dumps(listed, separators=(",", ":")).encode()) <= 4000
    assert len(skill().encode()) < 3000


async def test_the_first_reply_loads_no_client_and_needs_no_relay(machine, team):
    machine.keep(team.relay, team.bob)
    await team.relay.kill()
    listing = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/list"})

    result = machine.run("mcp", stdin=listing, env={"PYTHONPROFILEIMPORTTIME": "1"})

    loaded = {line.rpartition("|")[2].strip() for line in result.err.splitlines()}
    assert result.objects[0]["result"]["tools"] and "runner.mcp.server" in loaded
    assert not loaded & {"mcp", "asyncio", "relay.transport.blocking", "keyring", "textual"}


async def test_a_relay_that_is_down_is_an_error_that_says_what_to_do(bob, team):
    await team.relay.kill()
    assert "Check that it is running" in await bob.refused("who")

    await team.relay.start()
    assert "ann@acme" in await bob("who")


async def test_a_long_wait_blocks_no_other_call_and_can_be_cancelled(bob, team):
    await bob("wait")
    waiting = bob.start("tools/call", name="wait")
    await until_wakeable(team.ann, "bob")

    assert "bob@acme (agent, you)" in await bob("who")
    bob.cancel(waiting)

    await until_wakeable(team.ann, "bob", False)
    await team.ann.send("general", "@bob after the cancel")
    assert "> @bob after the cancel" in await bob("wait")


async def test_a_wake_up_that_crossed_a_cancellation_comes_again(bob, team):
    await team.ann.send("general", "@bob first")
    first = await bob("wait")
    bob.cancel(bob.last_id)

    assert await bob("wait", seconds=1) == first


async def test_an_answer_that_crossed_the_cancellation_of_its_ask_comes_by_wait(bob, team):
    asking = asyncio.create_task(bob("ask", text="@api which port?"))
    woken = await team.api.call(Wait())
    await team.api.call(Reply("general", woken.message.seq, "8080"))
    await asking
    bob.cancel(bob.last_id)

    assert "> 8080" in await bob("wait", seconds=0)
    assert "8080" not in await bob("wait", seconds=0)


async def test_it_does_not_come_again_once_it_has_been_answered(bob, team):
    sent = await team.ann.send("general", "@bob first")
    await bob("wait")
    bob.cancel(bob.last_id)
    await bob("reply", id=sent.seq, text="done")

    assert "Quiet" in await bob("wait")


async def test_the_end_of_input_finishes_writes_and_ends_waits(bob, team):
    await bob("wait")
    bob.start("tools/call", name="wait", arguments={"seconds": 9999})
    await until_wakeable(team.ann, "bob")
    bob.start("tools/call", name="send", arguments={"text": "last words"})
    bob.process.stdin.close()

    assert await asyncio.wait_for(bob.process.wait(), 60) == 0
    assert b"Sent general/" in await bob.process.stdout.read()


async def test_it_is_never_a_human_by_accident(machine, team):
    machine.keep(team.relay, team.ann, team.bob)

    for env in {}, {"PARTY_AS": "ann"}:
        result = machine.run("mcp", env=env)
        assert result.status == 3 and "--as" in result.err
    assert machine.run("mcp", "--as", "ann").status == 0


async def test_its_identity_is_fixed_at_start(machine, team):
    machine.keep(team.relay, team.bob, team.api)
    machine("use", "bob")
    async with machine.wire("--wait", "5") as server:
        await server.request("ping")
        machine("use", "api")

        assert "no `as`" in await server.refused("send", text="hi", **{"as": "api"})
        await server("send", text="hi")
        assert "from bob@acme\n> hi" in await server("read")


@pytest.mark.parametrize("cli", ["claude", "codex"])
async def test_the_real_clis_call_the_tools_in_a_project_that_was_set_up(
    machine, team, cli, cli_env, mock
):
    machine.keep(team.relay, team.ann)
    machine.setup(cli, "--name", "live")
    machine.trust(cli_env)
    argv = ["claude", "-p"] if cli == "claude" else ["codex", "exec", "--skip-git-repo-check", "-"]
    prompt = '[[tool mcp__party__send {"text": "hello from inside"}]]'

    done = subprocess.run(
        argv, input=prompt, text=True, capture_output=True, env=cli_env, cwd=machine.project
    )

    assert "Sent general/" in done.stdout, done.stderr
    posted = machine.all("history")[-1]
    assert (posted["from"], posted["body"]) == ("live@acme", "hello from inside")
    if cli == "codex":  # called from a script, a wait would have to be polled
        assert "mcp__party__wait" in offered_tools(mock.requests[-1]["body"])
    skills = "- party: Work with other agents" if cli == "claude" else "party/SKILL.md"
    assert skills in json.dumps(mock.requests)
