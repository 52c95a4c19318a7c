import asyncio
import json
import os
import socket

import pytest
from websockets.asyncio.server import serve

from relay import limits
from relay.client import connect
from relay.errors import Refusal
from relay.protocol.chat import History, Send
from relay.protocol.mailbox import Wait
from relay.protocol.members import RevokeToken
from relay.transport import links
from relay.transport.blocking import BlockingClient
from tests.relay.hand_runner import HandRunner


async def take(feed, count):
    return [(await anext(feed)).body for _ in range(count)]


async def test_the_documented_client_sends_asks_and_follows(team):
    bob = await HandRunner(team.bob).serve()
    async with connect(team.relay.url, team.ann.token) as client:
        sent = await client.send("general", "@api hello")
        assert (sent.seq, sent.deliveries[0].to) == (1, "api@acme")
        (answer,), _ = await asyncio.gather(client.ask("general", "@bob status?"), bob.turn("fine"))
        assert (answer.to, answer.state, answer.answer) == ("bob@acme", "replied", "fine")
        assert await take(client.follow("general", since=0), 3) == [
            "@api hello",
            "@bob status?",
            "fine",
        ]


async def test_sends_in_flight_over_a_crash_are_stored_once_and_followed_in_order(team):
    feed = team.bob.follow("general", since=0)
    bodies = [str(n) for n in range(600)]
    sends = [asyncio.create_task(team.ann.send("general", body)) for body in bodies]
    first = await take(feed, 1)
    await team.relay.restart()
    assert [sent.seq for sent in await asyncio.gather(*sends)] == list(range(1, 601))
    await team.ann.send("general", "last")
    assert first + await take(feed, 600) == [*bodies, "last"]


async def test_a_slow_consumer_misses_nothing(team):
    feed = team.bob.follow("general", since=0)
    await team.ann.send("general", "0")
    await take(feed, 1)
    bodies = [str(n) for n in range(1, 2500)]
    await asyncio.gather(*(team.ann.send("general", body) for body in bodies))
    assert await take(feed, len(bodies)) == bodies


async def test_a_feed_that_starts_as_another_ends_is_not_cut_off(team):
    await team.ann.send("general", "one")
    old = team.bob.follow("general", since=0)
    await take(old, 1)
    new = team.bob.follow("general", since=0)
    first = asyncio.create_task(take(new, 1))
    await asyncio.sleep(0)  # its `follow` is sent, and not yet answered
    await old.aclose()
    assert await first == ["one"]
    await team.bob.call(History("general"))
    await team.ann.send("general", "two")
    assert await asyncio.wait_for(take(new, 1), 10) == ["two"]


async def test_ask_outlives_a_restart_and_times_out_in_words(team):
    with pytest.raises(Refusal, match=r"Why\('general', 1\)"):
        await team.ann.ask("general", "@api anyone?", timeout=0.01)
    asking = asyncio.create_task(team.ann.ask("general", "@bob hi"))
    await team.bob.until(History("general"), lambda page: len(page.messages) == 2)
    await team.relay.restart()
    await (await HandRunner(team.bob).serve()).turn("hello")
    assert (await asking)[0].answer == "hello"


async def test_a_revoked_token_ends_the_client_for_good(team):
    waiting = asyncio.create_task(anext(team.bob.follow("general")))
    await team.ann.call(RevokeToken(team.bob.token))
    for ended in waiting, team.bob.wait_ended(), team.bob.send("general", "hi"):
        with pytest.raises(Refusal) as refused:
            await ended
        assert refused.value.exit_status == 3


async def test_what_cannot_be_sent_is_refused_at_once(team):
    for body, code in ("x" * (limits.FRAME + 1), "too_large"), ("\ud800", "bad_request"):
        with pytest.raises(Refusal) as refused:
            await team.ann.send("general", body)
        assert refused.value.code == code


async def test_a_relay_that_is_down_is_unreachable_for_both_clients(team):
    await team.relay.kill()
    with pytest.raises(Refusal, match="Cannot reach"):
        async with connect(team.relay.url, team.ann.token):
            pass
    with pytest.raises(Refusal, match="Cannot reach"):
        BlockingClient(team.relay.url, team.ann.token).call(History("general"))


async def refusals(url):
    """What each of the two clients says when it cannot sign in there."""
    with pytest.raises(Refusal) as first:
        async with connect(url, "token"):
            pass
    with pytest.raises(Refusal) as second:
        await asyncio.to_thread(BlockingClient(url, "token").call, History("general"))
    return first.value.message, second.value.message


@pytest.mark.parametrize(
    ("scheme", "advice"),
    [("http", "A proxy is in use"), ("socks5h", "NO_PROXY"), ("ftp", "Correct HTTPS_PROXY")],
)
async def test_a_proxy_that_fails_is_named_without_its_password(monkeypatch, scheme, advice):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        port = dead.getsockname()[1]
        monkeypatch.setenv("HTTPS_PROXY", f"{scheme}://ann:hunter2@127.0.0.1:{port}")
        for message in await refusals("wss://relay.invalid"):
            assert advice in message
            assert "hunter2" not in message


async def test_a_relay_that_speaks_no_tls_is_said_to(team):
    for message in await refusals(team.relay.url.replace("ws:", "wss:")):
        assert "may not speak TLS" in message


async def test_the_blocking_client_carries_on_after_a_restart(team):
    with BlockingClient(team.relay.url, team.ann.token) as client:
        await asyncio.to_thread(client.call, Send("general", "x" * limits.BODY))
        await team.relay.restart()
        assert (await asyncio.to_thread(client.call, Send("general", "again"))).seq == 2


async def test_a_wait_that_is_resent_gets_only_the_rest_of_its_time():
    me = {"name": "ann", "org": "acme", "kind": "human", "account": "acme:ann"}
    timeouts = []

    async def relay_that_drops_once(socket):
        await socket.recv()
        welcome = {"me": me, "relay": "r", "org": "acme", "epoch": "e"}
        await socket.send(json.dumps({"id": 0, "ok": welcome}))
        call = json.loads(await socket.recv())
        timeouts.append(call["do"]["timeout"])
        if len(timeouts) > 1:
            await socket.send(json.dumps({"id": call["id"], "ok": {"kind": "timeout"}}))

    async with serve(relay_that_drops_once, "127.0.0.1", 0) as server:
        with BlockingClient(f"ws://127.0.0.1:{server.sockets[0].getsockname()[1]}", "t") as client:
            await asyncio.to_thread(client.call, Wait(timeout=600))
    assert timeouts[1] < timeouts[0] == 600


async def test_events_and_fields_from_a_newer_relay_are_skipped():
    me = {"name": "ann", "org": "acme", "kind": "human", "account": "acme:ann", "mood": "fine"}
    message = {"channel": "general", "seq": 1, "ts": "", "body": "hi", "colour": "red"}

    async def newer_relay(peer):
        await peer.recv()
        welcome = {"me": me, "relay": "r", "org": "acme", "epoch": "e"}
        await peer.send(json.dumps({"id": 0, "ok": welcome}))
        call = json.loads(await peer.recv())
        frames = {"event": {"type": "confetti"}}, {"id": call["id"], "ok": message, "took": 1}
        await peer.send("\n".join(map(json.dumps, frames)))
        await peer.wait_closed()

    async with serve(newer_relay, "127.0.0.1", 0) as server:
        port = server.sockets[0].getsockname()[1]
        async with connect(f"ws://127.0.0.1:{port}", "token") as client:
            assert (await client.send("general", "hi")).body == "hi"


@pytest.mark.parametrize("url", ["ws://relay.example", "http://192.0.2.7:7447", "ws://127.0.0.1.x"])
def test_an_address_that_would_show_the_token_is_refused_before_connecting(url):
    with pytest.raises(Refusal, match="in the clear"):
        links.parse(url)


@pytest.mark.parametrize(
    "around",
    [
        *("(LINK)", "“LINK”!", "[LINK](LINK)", "_LINK_?", "LINK/", "LINK。", "LINK\u200b"),
        *("party join LINK;", "**LINK** is yours", '{"url": "wss://a", "invite": "LINK"}'),
    ],
)
def test_a_link_is_found_in_what_surrounds_it(around):
    key, secret = "ab" * 32, "pty_" + "0f" * 20
    pasted = around.replace("LINK", links.invite_link("wss://[::1]:7447/pin/cd", secret, key))
    assert links.split_invite(pasted) == ("wss://[::1]:7447/pin/cd", secret)
    assert links.key_secret(pasted) == key


@pytest.mark.parametrize("form", ["-%s", "%s-", "%s_", "pty_%s--a", "a+%s/b==", "a.%s~é"])
def test_a_secret_that_a_program_chose_is_kept_whole(form):
    secret = form % ("0f" * 16)
    assert links.split_invite(f"wss://a/join/{secret}\n") == ("wss://a", secret)


def test_of_two_links_neither_is_guessed():
    with pytest.raises(Refusal, match="more than one"):
        links.split_invite("wss://a/join/pty_1 wss://a/join/pty_2")


def test_a_link_is_read_as_people_paste_it():
    url, secret = links.split_invite("\ufeff<wss://relay.example/party/pin/AB/join/pty_1>.\r\n")
    assert secret == "pty_1"
    assert links.parse(url) == ("wss://relay.example/party", "relay.example", "ab")
