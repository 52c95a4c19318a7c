"""A link that fails at the worst moment loses no request, and repeats no work."""

import asyncio
import json
import shlex

import pytest

from relay.errors import Unconfirmed
from relay.protocol.chat import History, Who
from relay.protocol.mailbox import Ack
from relay.transport import blocking
from tests.chaos.proxy import Proxy


@pytest.fixture
async def link(team):
    proxy = await Proxy(team.relay.port).start()
    yield proxy
    proxy.close()


@pytest.fixture
async def party(machine, team, link):
    """Runs a command as bob, through the link."""
    home = machine("bob")

    async def run(*words):
        return await asyncio.to_thread(home.run, *words)

    await asyncio.to_thread(home, "init", "--server", link.url, "--token", team.bob.token)
    return run


async def bodies(team):
    return [one.body for one in (await team.ann.call(History("general"))).messages]


async def test_a_send_whose_receipt_is_lost_names_the_command_that_is_safe_to_repeat(
    party, team, link
):
    link.lose_receipts()
    sending = asyncio.create_task(party("send", "--to", "api", "--", "-deploy 'now'"))
    await team.ann.until(History("general"), lambda page: page.messages)
    link.close()
    lost = await sending
    assert lost.status == 4 and "may be stored" in lost.err

    await link.start()
    again = await party(*shlex.split(lost.err.split("`")[-2])[1:])

    assert again.out.startswith("Posted 1 in #general.")
    assert await bodies(team) == ["-deploy 'now'"]


async def test_any_write_says_whether_it_may_have_been_done(team, link, monkeypatch):
    monkeypatch.setattr(blocking, "PATIENCE", 0)
    sent = await team.ann.send("general", "@bob hello")
    with blocking.BlockingClient(link.url, team.bob.token) as client:
        await asyncio.to_thread(client.call, Who("general"))
        link.lose_receipts()
        acking = asyncio.create_task(asyncio.to_thread(client.call, Ack("general", sent.seq)))
        await team.ann.until_state(sent.seq, "acknowledged")
        link.close()
        with pytest.raises(Unconfirmed) as lost:
            await acking
        assert lost.value.next == {"op": "why", "channel": "general", "seq": sent.seq}

        with pytest.raises(Exception, match="Cannot reach") as never_sent:
            await asyncio.to_thread(client.call, Ack("general", sent.seq))
        assert not isinstance(never_sent.value, Unconfirmed)


async def test_a_request_handed_to_a_half_open_link_comes_with_the_next_watch(party, team, link):
    watching = asyncio.create_task(party("watch", "--once", "--timeout", "2"))
    await team.ann.until(Who("general"), lambda members: any(one.wakeable for one in members))
    link.half_open("both", 600)
    await team.ann.send("general", "@bob urgent")
    first = await watching
    assert first.status == 5 and "Traceback" not in first.err

    again = await party("watch", "--once", "--timeout", "0", "--json")
    assert again.objects[0]["body"] == "@bob urgent"

    third = await party("watch", "--once", "--timeout", "0", "--json")
    error = json.loads(third.err)
    assert "still owe an answer to 1 in #general from ann@acme" in error["message"]
    assert error["next"] == {"op": "reply", "channel": "general", "seq": 1}


async def test_what_the_relay_would_hang_up_on_is_refused_at_once(party, team, link):
    long_key = await party("send", "hi", "--key", "k" * 201)
    assert long_key.status == 1 and "201 characters, over the limit of 200" in long_key.err
    assert (await party("send", "hi", "--key", "é" * 200)).status == 0

    long_token = await party("init", "--server", link.url, "--token", "t" * 20_000)
    assert long_token.status == 3 and "too long for a token" in long_token.err
