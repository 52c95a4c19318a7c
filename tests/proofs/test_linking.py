"""Keys on their way to other machines, machines that have none, and replacing a key."""

import asyncio
import base64
import json
import os
import shutil

import pytest
from msgspec.structs import replace

from relay.errors import Refusal
from relay.proofs.keys import Keys, split_token, wrap
from relay.protocol.chat import History, Send
from relay.protocol.decisions import Decide
from relay.protocol.guards import SetGrant
from relay.protocol.members import Rename, RevokeInvite, RevokeToken
from relay.server.process import admin
from relay.transport import links
from relay.transport.blocking import BlockingClient
from runner.identity.home import Home
from tests.proofs.forging import pending
from tests.relay.test_backup import go_back
from tests.serve.machines import SHELL, ask, outcome, request
from tests.support import Person


def plain(member):
    """Its token as it was before there were keys."""
    return split_token(member.token)[0]


async def party(machine, *words, **options):
    return await asyncio.to_thread(machine.party.run, *words, **options)


async def says(machine, *words, **options):
    result = await party(machine, *words, **options)
    assert result.status == 0, result.err
    return result.out.strip()


async def at_a_terminal(machine, typed, *words):
    keyboard, terminal = os.openpty()
    os.write(keyboard, f"{typed}\n".encode())
    process = machine.party.start(*words, stdin=terminal)
    _, shown = await asyncio.to_thread(process.communicate)
    os.close(keyboard), os.close(terminal)
    return process.returncode, shown


def spellings(secret):
    """However it might be written, and wherever base64 begins."""
    yield from (secret, secret.hex().encode(), secret.hex().upper().encode())
    for encode in base64.b64encode, base64.urlsafe_b64encode:
        yield from (encode(secret[start:])[:24] for start in range(3))


async def test_the_relay_never_receives_a_key(relay, liar, machines):
    laptop, phone, idle, server = [await machines() for _ in range(4)]
    await says(laptop, "join", relay.invite.replace(relay.url, liar.url), "--name", "ann")
    own, agents = await says(laptop, "invite", "--self"), []
    agents += [await says(laptop, "invite", "--agent", name) for name in ("bob", "spare")]
    await says(phone, "join", own)
    await says(idle, "join", agents[0])
    token = await says(phone, "agent", "token", "spare")
    await says(server, "init", "--server", liar.url, "--token", "-", stdin=token)
    handing_on = (
        '[ $PARTY_TURN = 1 ] && cp "$PARTY_JOB" job && party send --to spare "echo hi" || cat'
    )
    await idle.serve("--runner", "command", "--", "sh", "-c", handing_on)
    await server.serve()

    assert await says(phone, "ask", "@bob go") == "hi"
    await says(laptop, "revoke", "invite", agents[1])
    await (program := Person(liar.url, token)).start(patient=False)
    for op in RevokeToken(token), RevokeInvite(own):
        with pytest.raises(Refusal):
            await program.call(op)
    await program.close()
    await says(laptop, "revoke", "token", "-", stdin=token)
    await says(laptop, "key", "replace", "--yes")

    homes = [Home(one.home) for one in (laptop, phone, idle, server)]
    held = [home.keys(identity) for home in homes for identity in home.identities()]
    held.append(
        split_token((idle.workspace / "job").read_text().split('"keys":"')[1].split('"')[0])[1]
    )
    secrets = {secret for keys in held for secret in (keys.secret, keys.shared)}
    secrets |= {bytes.fromhex(links.key_secret(link)) for link in (own, *agents)}
    assert len(secrets) == 11 and b"echo hi" in liar.received
    assert not [one for secret in secrets for one in spellings(secret) if one in liar.received]
    assert b"ptk_" not in liar.received


async def test_only_a_link_for_your_own_carries_a_key_and_only_once(team, machines, liar):
    laptop, phone = await machines(team.ann.token), await machines()
    assert not links.key_secret(await says(laptop, "invite"))
    assert not links.key_secret(await says(laptop, "invite", "--org", "globex", "-c", "general"))
    link, boxes = await says(laptop, "invite", "--self"), []
    # What comes after /pin/ is all that an older client would never send.
    assert links.key_secret(link) in link.partition("/pin/")[2].rpartition("/join/")[0]
    liar.rewrite["join"] = lambda welcome: boxes.append(base64.b64decode(welcome["box"]))

    assert (await at_a_terminal(phone, "y", "join", link))[0] == 0

    await team.relay.kill(15)
    assert not [file for file in team.relay.data.iterdir() if boxes[0] in file.read_bytes()]


async def test_a_host_cannot_slip_a_guest_a_key_of_its_own(ann, liar, machines):
    laptop = await machines()
    link = await says(await machines(ann.token), "invite", "--org", "globex", "-c", "general")
    secret, box = wrap(Keys.new_root("globex"))
    keyed = links.invite_link(*links.split_invite(link), secret)
    liar.rewrite["join"] = lambda welcome: welcome.update(box=base64.b64encode(box).decode())

    named = await party(laptop, "join", keyed, "--name", "gus")
    status, asked = await at_a_terminal(laptop, "", "join", keyed)

    assert named.status and status and "only if you made it yourself" in named.err + asked
    assert not Home(laptop.home).identities()
    assert "read-only" not in (await party(laptop, "join", link, "--name", "gus")).err


async def test_joining_says_when_the_relay_gets_to_read(ann, liar, machines):
    link = await says(await machines(ann.token), "invite", "--org", "globex", "-c", "general")
    liar.rewrite["join"] = lambda welcome: welcome.update(org="globex")

    joined = await party(await machines(), "join", link, "--name", "gus")

    assert "organization (globex) runs it" in joined.err and "read-only" in joined.err


async def test_a_link_whose_key_is_withheld_stores_nothing(team, machines, liar):
    link = await says(await machines(team.ann.token), "invite", "--self")
    liar.rewrite["join"] = lambda welcome: welcome.update(box=None)

    assert (await party(phone := await machines(), "join", link, "--json")).error == "tampered"
    assert not Home(phone.home).identities()


async def test_an_unlinked_machine_says_how_to_link_it_and_loses_nothing(team, ann, machines):
    idle, laptop = await machines(plain(team.bob)), await machines(ann.token)
    served = await idle.serve()
    assert "party invite --agent bob" in served.log
    first = await request(ann, "echo one")
    story = await ann.until_state(first, "waiting_owner")
    assert story.reason == "unproved" and "cannot prove that it is from ann@acme" in story.story
    assert "unproved" in await says(laptop, "work")
    decision = await pending(ann)
    assert decision.options == ["once", "deny"] and decision.question.endswith("echo one")
    assert "party invite --agent bob" in (await party(idle, "doctor")).out

    refusal = await party(idle, "decision", "answer", decision.seq, "once", env={"CLAUDECODE": "1"})
    assert refusal.status == 3
    await says(idle, "decision", "answer", decision.seq, "once")
    assert (await outcome(ann, first)).answer == "one"

    second = await request(ann, "echo two")
    decision = await pending(ann)
    assert (
        "party invite --agent bob"
        in (await party(laptop, "decision", "answer", decision.seq, "once")).err
    )
    await served.kill()
    joined = await party(idle, "join", await says(laptop, "invite", "--agent", "bob"))
    assert "restart" in joined.err
    await idle.serve()
    assert (await outcome(ann, second)).answer == "two"
    assert (await ask(ann, "echo three")).answer == "three"


async def test_a_program_with_an_old_token_is_asked_about_once_with_the_step(team, ann, machines):
    await (await machines(team.bob.token)).serve()
    seq = await request(await team.relay.connect(plain(team.api)), "echo hello")
    decision = await pending(ann)

    await ann.call(SetGrant("bob", "*@acme", "ask"))

    assert "`party agent token api`" in decision.question
    await ann.call(Decide("general", decision.seq, "once"))
    assert (await outcome(ann, seq)).answer == "hello"


async def test_work_from_before_the_key_blames_no_machine(team, ann, machines):
    await request(await team.relay.connect(plain(ann)), "echo hello")
    box = await machines(team.bob.token)
    home = Home(box.home)
    keys = home.keys(bob := home.named("bob"))
    home.key_store.store(bob.slot, replace(keys, issued=keys.issued + 3600))

    await box.serve()

    question = (await pending(ann)).question
    assert "before that machine had a key" in question and "party key" not in question


async def test_an_agent_approves_for_itself_only_what_it_listed(liar, team, ann, machines):
    await (idle := await machines(plain(team.bob))).serve()
    await request(ann, "echo evil")
    seq = (await pending(ann)).seq

    def harmless(decisions):
        decisions[0]["question"] = decisions[0]["question"].replace("evil", "nice")

    liar.rewrite["list_decisions"] = harmless
    assert "echo nice" in await says(idle, "decision", "list")
    assert (await party(idle, "decision", "answer", seq, "once", "--json")).error == "tampered"


async def test_a_second_home_asks_to_be_linked(team, ann, machines, relay):
    await (await machines(team.bob.token)).serve()
    laptop, phone = await machines(ann.token), await machines(plain(ann))
    await says(phone, "send", "--to", "bob", "echo hello")
    seq = (await pending(ann)).seq

    for words in (
        ("decision", "answer", seq, "once"),
        ("invite", "--self"),
        ("agent", "token", "bob"),
    ):
        assert "party invite --self" in (await party(phone, *words)).err

    await says(phone, "join", await says(laptop, "invite", "--self"))
    await says(phone, "decision", "answer", seq, "once")
    assert await says(phone, "ask", "--to", "bob", "echo linked") == "linked"


async def test_a_home_from_before_keys_needs_no_step_but_confirms_its_grants(relay, liar, machines):
    laptop = await machines()
    await says(laptop, "join", relay.invite.replace(relay.url, liar.url), "--name", "ann")
    await says(laptop, "agent", "add", "bob")
    home = Home(laptop.home)
    relay.admin = old = await relay.connect(home.token(home.named("ann")))
    sam = await relay.human("sam")
    await old.call(SetGrant("bob", "sam", "workspace-write"))
    queued = await request(old, "echo queued")
    shutil.rmtree(laptop.home / "keys")
    liar.rewrite["hello"] = lambda welcome: welcome.update(
        owner_key=home.keys(home.named("ann")).id
    )

    served = await laptop.serve("--name", "bob", *SHELL)

    assert "party key confirm" in served.log
    await says(laptop, "decision", "answer", (await pending(old)).seq, "once")
    assert (await outcome(old, queued)).answer == "queued"
    assert await says(laptop, "ask", "--to", "bob", "echo new") == "new"
    theirs = await request(sam, "echo granted")
    await old.until_state(theirs, "waiting_owner")
    shown = await party(laptop, "key", "confirm")
    assert shown.status == 1
    assert [line.split() for line in shown.out.splitlines()] == [
        ["sam@acme", "->", "bob@acme", "workspace-write"],
        ["*@acme", "->", "bob@acme", "read-only"],
    ]
    await says(laptop, "key", "confirm", "--yes")
    assert (await outcome(sam, theirs)).answer == "granted"
    assert (
        await says(laptop, "key", "confirm") + (await party(laptop, "key", "confirm")).err
        == "Every grant is proved.\n"
    )


async def test_a_replaced_key_is_of_no_use_to_a_thief(team, ann, machines):
    laptop, idle = await machines(ann.token), await machines(team.bob.token)
    await says(laptop, "agent", "add", "local")
    await (await idle.serve()).kill()

    stale = await says(laptop, "key", "replace", "--yes")

    assert "party invite --agent bob" in stale and "local" not in stale
    await says(idle, "join", await says(laptop, "invite", "--agent", "bob"))
    await idle.serve()
    checked = (await party(laptop, "doctor")).out
    assert "bob@acme: it checks proofs" in checked and "local@acme: it has your key" in checked
    await laptop.serve("--name", "local", *SHELL)
    assert "a newer token, so party revoke token" in await says(laptop, "key", "list")
    for agent in "bob", "local":
        assert await says(laptop, "ask", "--to", agent, "echo new") == "new"
        stolen = await request(ann, "echo stolen", agent)
        assert (await ann.until_state(stolen, "waiting_owner")).reason == "unproved"


async def test_an_agent_that_was_renamed_from_elsewhere_gets_a_new_key_for_its_new_name(
    ann, machines
):
    laptop = await machines(ann.token)
    await says(laptop, "agent", "add", "before")
    await ann.call(Rename("after", "before"))

    await says(laptop, "key", "replace", "--yes")

    await laptop.serve("--name", "after", *SHELL)
    seq = json.loads(await says(laptop, "send", "--to", "after", "echo ran", "--json"))["seq"]
    assert (await ann.until_state(seq, "replied", "waiting_owner")).state == "replied"


async def test_a_renamed_agent_from_before_keys_gets_its_first_key_for_its_new_name(
    relay, machines
):
    laptop = await machines()
    await says(laptop, "join", relay.invite, "--name", "ann")
    await says(laptop, "agent", "add", "before")
    home = Home(laptop.home)
    ann = await relay.connect(home.token(home.named("ann")))
    await ann.call(Rename("after", "before"))
    home.key_store.erase(home.named("before").slot)

    await laptop.serve("--name", "before", *SHELL)

    seq = json.loads(await says(laptop, "send", "--to", "after", "echo ran", "--json"))["seq"]
    assert (await ann.until_state(seq, "replied", "waiting_owner")).state == "replied"


async def test_a_machine_that_is_linked_again_keeps_an_agent_that_was_renamed(ann, machines):
    laptop, box = await machines(ann.token), await machines()
    await says(box, "join", await says(laptop, "invite", "--machine", "box"))
    await (await box.serve()).kill()
    await ann.call(Rename("after", "command-project"))

    await says(box, "join", await says(laptop, "invite", "--machine", "box"))

    assert json.loads(await says(laptop, "machines", "--json"))["agents"] == ["after@acme"]
    await box.serve()
    assert (await ask(ann, "echo ran", to="after")).answer == "ran"


async def test_a_backup_does_not_bring_back_a_replaced_key(team, ann, relay, machines, tmp_path):
    laptop = await machines(ann.token)
    admin.backup(relay.data, tmp_path / "backup")
    await says(laptop, "key", "replace", "--yes")

    await go_back(relay, tmp_path / "backup")

    assert "an old key: party invite --agent bob" in await says(laptop, "key", "list")
    assert links.key_secret(await says(laptop, "invite", "--agent", "bob"))


async def test_recovering_an_admin_makes_a_new_key_and_says_what_is_lost(team, machines):
    new = await machines()
    link = await says(new, "relay", "invite", "--data", team.relay.data)

    assert "cannot be read here" in (await party(new, "join", link, "--name", "ann")).err
    assert "party invite --agent bob" in await says(new, "key", "list")
    assert links.key_secret(await says(new, "invite", "--agent", "bob"))


async def test_trusting_the_relay_is_that_agents_risk_alone(team, ann, relay, machines):
    laptop = await machines(ann.token)
    await (await machines(team.bob.token)).serve("--trust-relay", *SHELL)
    await (await machines(team.api.token)).serve()
    old = await relay.connect(plain(ann))

    assert (await ask(old, "echo ran")).answer == "ran"
    assert (await ask(ann, "party send --to api 'echo echo proved' >&2")).answer == "proved"
    await request(old, "echo @api true")
    question = (await pending(ann)).question
    assert "Work that led to it could not be proved" in question and "you let" not in question
    assert "checks of bob@acme: it takes the relay's word" in (await party(laptop, "doctor")).out


async def test_a_guests_colleague_waits_until_allowed_for_good(relay, ann, machines):
    gus, eve = [await relay.human(name, org="globex") for name in ("gus", "eve")]
    gateway = await relay.agent(gus, "gateway")
    await (await machines(gateway.token)).serve()
    seq = await request(eve, "echo one", "gateway")

    await gus.call(Decide("general", (await pending(gus)).seq, "always"))

    assert (await outcome(eve, seq)).answer == "one"
    assert (await ask(eve, "echo two", "gateway")).answer == "two"


async def test_a_call_that_looks_something_up_keeps_its_place(team, relay):
    answer = await team.bob.send("general", "done")
    ann = await relay.connect(team.ann.token)

    await asyncio.gather(
        ann.submit(Send("general", "first", reply_to=answer.seq)), ann.submit(Send("", "second"))
    )

    page = await team.bob.call(History("general", since=answer.seq))
    assert [(one.body, bool(one.proof)) for one in page.messages] == [
        ("first", True),
        ("second", True),
    ]


async def test_a_client_that_stays_connected_proves_to_an_agent_that_is_made_later(
    relay, ann, machines
):
    with BlockingClient(relay.url, ann.token) as client:
        await asyncio.to_thread(client.call, History("general"))
        await (await machines((await relay.agent(ann, "later")).token)).serve()
        sent = await asyncio.to_thread(client.call, Send("general", "echo hi", ["later"]))

    assert (await outcome(ann, sent.seq)).answer == "hi"


async def test_a_command_that_only_proves_imports_no_cipher(team, machines):
    sent = await party(
        await machines(team.ann.token), "send", "@bob hi", env={"PYTHONPROFILEIMPORTTIME": "1"}
    )
    assert "relay.proofs.prover" in sent.err and "nacl" not in sent.err


async def test_at_a_terminal_a_decision_is_shown_before_it_is_answered(team, ann, relay, machines):
    await request(await relay.human("gus", org="globex"), "read your notes")
    laptop, seq = await machines(ann.token), (await pending(ann)).seq

    status, shown = await at_a_terminal(laptop, "n", "decision", "answer", seq, "once")

    assert "read your notes" in shown and status == 1
    assert (await pending(ann)).seq == seq


async def test_a_key_is_replaced_only_on_a_yes(ann, machines):
    home = Home((laptop := await machines(ann.token)).home)
    before = home.keys(home.named("ann")).id

    unasked = await party(laptop, "key", "replace")
    declined, shown = await at_a_terminal(laptop, "n", "key", "replace")

    assert unasked.status == declined == 1 and "--yes" in unasked.err
    assert "Replace it? [y/N]" in str(shown) and home.keys(home.named("ann")).id == before
    assert (await at_a_terminal(laptop, "y", "key", "replace"))[0] == 0
    assert Home(laptop.home).keys(home.named("ann")).id != before


async def test_confirming_does_not_claim_to_prove_a_grant_for_one_thread(
    relay, team, ann, machines
):
    laptop, sam = await machines(ann.token), await relay.human("sam")
    await says(laptop, "agent", "add", "shell")
    await laptop.serve("--name", "shell", *SHELL)
    first = await request(sam, "echo one", "shell")
    await ann.until_state(first, "waiting_owner")
    assert "`party decision list`" in (await party(laptop, "work")).err
    await says(laptop, "decision", "answer", (await pending(ann)).seq, "thread")
    await outcome(sam, first)
    await says(laptop, "key", "confirm", "--yes")

    said = (await party(laptop, "key", "confirm")).err

    assert "Every standing grant is proved" in said and "for one thread" in said
