"""The relay as a process: its flags, its folder, and what happens at its sockets."""

import asyncio
import contextlib
import json
import resource
import shutil
import signal
import sqlite3
import subprocess
import sys
import urllib.request

import pytest
from websockets.asyncio.client import connect as dial
from websockets.exceptions import ConnectionClosed, InvalidStatus

from relay import folder, limits
from relay.errors import Refusal
from relay.protocol import VERSION
from relay.protocol.chat import History, Who
from relay.protocol.events import Posted
from tests.relay.hand_runner import HandRunner
from tests.support import PATIENCE, RelayProcess, eventually


async def refusal_of(*flags):
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-m", "relay", *map(str, flags), stderr=asyncio.subprocess.PIPE
    )
    _, errors = await process.communicate()
    assert process.returncode
    return json.loads(errors)


@contextlib.asynccontextmanager
async def raw(relay, token=None, **options):
    async with dial(relay.url, proxy=None, max_size=None, close_timeout=0, **options) as socket:
        if token:
            await say(socket, op="hello", token=token.split()[0], protocol=VERSION)
        yield socket


async def say(socket, **op):
    await socket.send(json.dumps({"id": 1, "do": op}))
    return json.loads(await socket.recv())


async def health(relay, headers=()):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    opener.addheaders += headers
    try:
        with await asyncio.to_thread(opener.open, f"http://127.0.0.1:{relay.port}/health") as page:
            return page.status
    except urllib.error.HTTPError as error:
        return error.code


async def test_the_admin_invite_is_printed_until_a_human_has_joined(relay):
    await relay.restart()
    assert (await relay.human("ann")).welcome.me.admin
    await relay.restart()
    assert relay.invite is None


async def test_two_relays_cannot_open_one_folder_or_one_port(relay, tmp_path):
    assert (await refusal_of("--data", relay.data))["error"] == "data_in_use"
    taken = await refusal_of("--data", tmp_path / "other", "--listen", f"127.0.0.1:{relay.port}")
    assert taken["error"] == "cannot_listen"


async def test_a_relay_keeps_its_org(relay):
    await relay.kill()
    assert "is acme" in (await refusal_of("--data", relay.data, "--org", "other"))["message"]


async def test_only_a_live_relay_is_found_through_its_folder(relay):
    assert folder.running(relay.data).local_url == relay.url
    await relay.kill()
    assert folder.running(relay.data) is None


async def test_it_stops_cleanly_and_logs_no_text_or_token(team):
    await team.ann.send("general", "@bob top secret words")
    await (await HandRunner(team.bob).serve()).turn("top secret answer")
    assert await health(team.relay) == 200
    await team.relay.kill(signal.SIGTERM)
    assert team.relay.process.returncode == 0
    log = team.relay.log.read_text()
    assert log.endswith("stopped\n")
    assert "secret" not in log
    assert "pty_" not in log
    assert not (team.relay.data / "relay.db-wal").exists()


async def test_an_idle_local_relay_leaves(tmp_path):
    async with RelayProcess(tmp_path / "data", "--idle-exit", "0.01") as relay:
        assert await relay.process.wait() == 0


@pytest.mark.parametrize(
    "frame",
    [b"\xff\xfe", "not json", "[]", '{"id":-1,"do":{}}', '{"id":1,"x":' + "[" * 200_000],
    ids=["binary", "text", "list", "range", "nested"],
)
async def test_a_malformed_frame_ends_only_its_own_connection(team, frame):
    async with raw(team.relay, team.bob.token) as socket:
        await socket.send(frame)
        assert json.loads(await socket.recv())["error"]["code"] == "bad_request"
        await socket.wait_closed()
    assert await team.ann.send("general", "still here")


async def test_a_bad_call_is_refused_and_unknown_fields_are_ignored(team):
    async with raw(team.relay, team.bob.token) as socket:
        assert (await say(socket, op="teleport"))["error"]["code"] == "unknown_op"
        for bad in {"since": 2**70}, {"limit": "many"}:
            reply = await say(socket, op="history", channel="general", **bad)
            assert reply["error"]["code"] == "bad_request"
        assert "ok" in await say(socket, op="history", channel="general", from_the_future=1)


async def test_an_oversized_frame_is_cut_off_and_far_sooner_before_sign_in(team):
    for token, size in (None, limits.FRAME_BEFORE_SIGN_IN), (team.bob.token, limits.FRAME):
        async with raw(team.relay, token) as socket:
            with pytest.raises(ConnectionClosed):
                await socket.send("x" * (size + 1))
                await socket.recv()
    assert await team.ann.send("general", "\x01" * limits.BODY)


async def test_a_socket_must_sign_in_first_and_soon(relay):
    async with raw(relay) as hasty, raw(relay) as silent:
        assert (await say(hasty, op="who", channel=""))["error"]["code"] == "not_signed_in"
        await hasty.wait_closed()
        await silent.wait_closed()


async def test_a_web_page_cannot_connect(relay):
    with pytest.raises(InvalidStatus):
        async with raw(relay, origin="https://example.org"):
            pass


async def test_a_reader_that_stops_is_dropped_and_delays_nobody(team):
    await team.api.observe()
    async with raw(team.relay, team.bob.token, max_queue=1) as stuck:
        await say(stuck, op="follow", channel="general")
        stuck.transport.pause_reading()
        for _ in range(100):
            await team.ann.send("general", "x" * limits.BODY)
            await team.api.next_event(Posted)
        await team.ann.until(Who("general", "bob"), lambda found: found[0].status == "offline")
    assert "slow reader" in team.relay.log.read_text()


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux's prlimit")
async def test_a_full_disk_refuses_writes_truthfully_and_recovers(team):
    pid, unlimited = team.relay.process.pid, resource.RLIM_INFINITY
    # A relay empties its write-ahead log a second after it starts, which must make no more room.
    with contextlib.closing(sqlite3.connect(team.relay.data / "relay.db", timeout=PATIENCE)) as db:
        eventually(lambda: not db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0])
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (100_000, unlimited))
    sends = (team.ann.send("general", f"@bob {n} " + "x" * 9000) for n in range(40))
    results = await asyncio.gather(*sends, return_exceptions=True)
    stored = [result.body for result in results if not isinstance(result, Refusal)]
    assert {result.code for result in results if isinstance(result, Refusal)} == {"storage_full"}
    assert await health(team.relay) == 503
    reader = await team.relay.connect(team.bob.token)
    assert [m.body for m in (await reader.call(History("general"))).messages] == stored

    resource.prlimit(pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
    assert (await team.ann.send("general", "room again")).seq == len(stored) + 1
    assert await health(team.relay) == 200
    await team.relay.restart()
    page = await reader.call(History("general"))
    assert [m.body for m in page.messages] == [*stored, "room again"]


async def test_a_runner_that_goes_silent_shows_as_offline(tmp_path):
    async with RelayProcess(tmp_path / "data", "--lease", "3") as relay:
        ann = await relay.human("ann")
        bob = await relay.agent(ann, "bob")
        async with raw(relay, bob.token) as socket:
            await say(socket, op="serve", home="h", instance="i", host="h", sandboxed=True)
            socket.transport.pause_reading()
            (seen,) = await ann.until(Who("", "bob"), lambda found: found[0].status == "offline")
    assert seen.last_seen


async def test_health_ignores_an_offer_of_http2(relay):
    assert await health(relay, [("Upgrade", "h2c")]) == 200


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
async def test_starting_on_a_full_disk_says_so(relay, tmp_path, stop):
    unshare = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*unshare, "true"]).returncode:
        pytest.skip("needs a mount namespace, for a small disk")
    await relay.human("ann")
    await relay.kill(stop)
    (disk := tmp_path / "disk").mkdir()
    script = """mount -t tmpfs -o size=4m none "$1" && cp "$2"/* "$1" || exit
        cat /dev/zero > "$1/filler" 2> /dev/null; exec "$3" -m relay --data "$1" --idle-exit 1"""
    command = [*unshare, "sh", "-c", script, "sh", disk, relay.data, sys.executable]
    refusal = json.loads(subprocess.run(command, capture_output=True).stderr.splitlines()[-1])
    assert refusal["error"] == "storage_full"
    assert f"{disk} is full" in refusal["message"]
