"""The socket in a relay's folder: the same relay, for commands on the same machine."""

import asyncio
import shutil
import signal
import socket
import stat
import subprocess
import sys

import pytest

from relay import folder, limits
from relay.errors import Refusal
from relay.protocol.chat import History, Send, Who
from relay.protocol.mailbox import Wait
from relay.transport import blocking, unix
from relay.transport.blocking import BlockingClient
from relay.transport.unix import NearbyRelay, UnixLink
from tests.mcp.support import until_wakeable
from tests.support import PATIENCE, RelayProcess


@pytest.fixture
def ann(team):
    return team.ann


def no_port():
    pytest.fail("it looked for the port")


def nearby(relay, token, find_url=no_port):
    return BlockingClient(NearbyRelay(relay.data / folder.SOCKET, find_url), token)


async def call(client, op):
    return await asyncio.to_thread(client.call, op)


async def test_large_calls_and_replies_come_whole(relay, ann):
    body = "é\n\n" * (limits.BODY // 4)
    with nearby(relay, ann.token) as client:
        await call(client, Send("general", body))
        assert (await call(client, History("general"))).messages[-1].body == body


async def test_it_is_private_and_needs_a_token(relay, ann):
    assert stat.S_IMODE((relay.data / folder.SOCKET).stat().st_mode) == 0o600
    with nearby(relay, "pty_" + "x" * 40) as client, pytest.raises(Refusal) as refused:
        await call(client, Who("general"))
    assert refused.value.code == "not_signed_in"


@pytest.mark.parametrize("size", [limits.FRAME_BEFORE_SIGN_IN + 1, limits.FRAME + 1])
async def test_a_stranger_with_a_long_line_is_dropped(relay, size):
    link = UnixLink.open(relay.data / folder.SOCKET, PATIENCE)
    with pytest.raises(Refusal, match="Cannot reach"):
        link.send(b"x" * size)
        link.receive(None)
    link.close()
    assert "Traceback" not in relay.log.read_text()


async def test_a_socket_that_nobody_serves_leads_to_the_port(relay, ann):
    """As when a relay was killed, and one of a release without the socket took its place."""
    path = relay.data / folder.SOCKET
    path.unlink()
    with socket.socket(socket.AF_UNIX) as stale:
        stale.bind(str(path))
    with nearby(relay, ann.token, lambda: relay.url) as client:
        assert await call(client, Who("general"))


async def test_a_folder_too_deep_for_a_socket_has_the_port(tmp_path):
    (deep := tmp_path / ("d" * 120)).mkdir()
    async with RelayProcess(deep / "relay") as relay:
        with nearby(relay, (await relay.human("ann")).token, lambda: relay.url) as client:
            assert await call(client, Who("general"))


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
async def test_a_wait_outlasts_a_restart(team, how):
    relay = team.relay
    with nearby(relay, team.bob.token, lambda: relay.url) as client:
        waiting = asyncio.create_task(call(client, Wait(via="hook")))
        await until_wakeable(team.ann, "bob")
        await relay.kill(how)
        assert (relay.data / folder.SOCKET).exists() == (how == signal.SIGKILL)
        await relay.start()
        await team.ann.send("general", "@bob back")
        assert (await waiting).message.body == "@bob back"
    with nearby(relay, team.ann.token) as client:
        assert await call(client, Who("general"))
    assert "Traceback" not in relay.log.read_text()


async def test_closing_from_another_thread_ends_a_wait(team):
    with nearby(team.relay, team.bob.token) as client:
        waiting = asyncio.create_task(call(client, Wait(via="hook")))
        await until_wakeable(team.ann, "bob")
    with pytest.raises(Refusal, match="closed"):
        await waiting


async def test_a_frozen_relay_is_noticed(relay, ann, monkeypatch):
    monkeypatch.setattr(blocking, "PATIENCE", 0)
    with nearby(relay, ann.token) as client:
        await call(client, Who("general"))
        monkeypatch.setattr(unix, "_SILENCE", 0.1)
        relay.process.send_signal(signal.SIGSTOP)
        with pytest.raises(Refusal, match="no answer"):
            await call(client, Who("general"))


async def test_a_frozen_waiter_is_dropped_and_one_that_answers_is_not(tmp_path):
    async with RelayProcess(tmp_path / "relay", "--lease", "2") as relay:
        ann = await relay.human("ann")
        bob, cat = [await relay.agent(ann, name) for name in ("bob", "cat")]
        with nearby(relay, bob.token) as awake, nearby(relay, cat.token) as frozen:
            waiting = asyncio.create_task(call(awake, Wait(via="hook")))
            await until_wakeable(ann, "bob")
            link = awake._link
            await call(frozen, Who("general"))
            frozen._link.send(b'{"id": 9, "do": {"op": "wait", "via": "hook"}}')
            await until_wakeable(ann, "cat")
            await until_wakeable(ann, "cat", False)
            await ann.send("general", "@bob still there?")
            await waiting
            assert awake._link is link


@pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")
@pytest.mark.parametrize(("flags", "let_in"), [((), True), (("--unshare-net",), False)])
async def test_a_sandbox_without_a_network_is_not_let_in(relay, flags, let_in):
    program = (
        "import sys; from relay.transport.unix import UnixLink;"
        "print(bool(UnixLink.open(sys.argv[1], 30)))"
    )
    sandbox = "bwrap", "--dev-bind", "/", "/", *flags
    command = [*sandbox, sys.executable, "-c", program, relay.data / folder.SOCKET]
    assert await asyncio.to_thread(subprocess.check_output, command, text=True) == f"{let_in}\n"
