"""Revoking the token of a lost machine leaves nothing on it that can sign in."""

import asyncio
import shutil
import socket

from relay.protocol.members import AddAgent, ListTokens, TieTokens
from relay.protocol.session import hash_secret, new_secret
from runner.identity.home import Home
from tests.proofs.test_linking import party, plain, says
from tests.serve.machines import SHELL


def token_of(machine, name):
    home = Home(machine.home)
    return home.token(home.named(name))


async def signs_in(machine, name):
    return (await party(machine, "who", "--as", name)).status == 0


async def test_the_agents_in_a_lost_home_go_with_its_token_and_no_others(team, ann, machines):
    desk, laptop, idle = await machines(ann.token), await machines(), await machines()
    await says(laptop, "join", await says(desk, "invite", "--self"))
    await says(idle, "join", await says(laptop, "invite", "--agent", "far"))
    for machine in laptop, desk:
        await says(machine, "agent", "add", "both")
    await says(laptop, "agent", "add", "near")
    lost = hash_secret(token_of(laptop, "ann"))[:10]
    assert (await says(desk, "token", "list")).count(f"ends with {lost}") == 2

    said = await says(desk, "revoke", "token", lost)

    assert said == "Revoked the token, and those kept with it: both@acme, near@acme."
    assert not any([await signs_in(laptop, name) for name in ("ann", "both", "near")])
    assert await signs_in(desk, "both") and await signs_in(idle, "far")


async def test_a_home_that_is_found_and_linked_again_has_its_agents_back(ann, machines):
    desk, laptop = await machines(ann.token), await machines()
    await says(laptop, "join", await says(desk, "invite", "--self"))
    for name in "near", "removed":
        await says(laptop, "agent", "add", name)
    await says(desk, "revoke", "token", "-", stdin=token_of(laptop, "ann"))
    await says(desk, "revoke", "member", "removed")

    await says(laptop, "join", await says(desk, "invite", "--self"))

    await laptop.serve("--name", "near", *SHELL)
    assert await says(desk, "ask", "--to", "near", "echo back") == "back"
    assert "removed" not in await says(desk, "who")
    assert f"ends with {hash_secret(token_of(laptop, 'ann'))[:10]}" in await says(
        desk, "token", "list"
    )


async def test_an_agent_from_before_an_upgrade_goes_too_once_the_key_is_confirmed(
    relay, liar, ann, machines
):
    laptop, old = await machines(ann.token), new_secret()
    await ann.call(AddAgent("general", "old", old))
    await laptop.sign_in(liar.url, old)
    await says(laptop, "key", "confirm", "--yes", "--as", "ann")

    said = await says(laptop, "revoke", "token", "-", "--as", "ann", stdin=ann.token)

    assert "old@acme" in said and not await signs_in(laptop, "old")


async def home_from_before_keys(liar, ann, machines):
    laptop, old = await machines(ann.token), new_secret()
    await ann.call(AddAgent("general", "old", old))
    await laptop.sign_in(liar.url, old)
    shutil.rmtree(laptop.home / "keys")
    return laptop


async def is_tied(ann):
    return any(one.member == "old@acme" and one.ends_with for one in await ann.call(ListTokens()))


async def test_an_upgraded_home_ties_its_agents_at_its_first_command(liar, ann, machines):
    laptop = await home_from_before_keys(liar, ann, machines)
    assert not await is_tied(ann)

    await says(laptop, "who", "--as", "ann")

    await says(laptop, "revoke", "token", "-", "--as", "ann", stdin=ann.token)
    assert not await signs_in(laptop, "old")


async def test_if_the_relay_was_away_then_a_runner_ties_them(relay, liar, ann, machines):
    home = Home((laptop := await home_from_before_keys(liar, ann, machines)).home)
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        for one in home.identities():
            home.update(one, url=f"ws://127.0.0.1:{not_listening.getsockname()[1]}")
        for one in home.identities():
            await asyncio.to_thread(home.keys, one)
    for one in home.identities():
        home.update(one, url=liar.url)
    assert not await is_tied(ann)
    assert (laptop.home / "untied" / home.named("ann").slot).read_bytes() == b""

    await laptop.serve("--as", "old", *SHELL)

    assert await is_tied(ann) and not list((laptop.home / "untied").iterdir())


async def test_nobody_takes_over_the_token_of_a_linked_machine_or_of_anothers_agent(
    relay, team, ann, machines
):
    laptop, box, sam = await machines(ann.token), await machines(), await relay.human("sam")
    await says(box, "join", await says(laptop, "invite", "--machine", "box"))
    await says(box, "agent", "add", "boxed")
    before = await ann.call(ListTokens())

    await ann.call(TieTokens([hash_secret(token_of(box, "boxed"))]))
    await sam.call(TieTokens([hash_secret(plain(team.bob))]))

    assert await ann.call(ListTokens()) == before
