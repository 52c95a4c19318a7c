"""What cannot be proved: from a machine without the key, or through a relay from before keys."""

from party_tui.screen.machine import Machine
from relay import folder
from runner.identity.home import LOCAL, Home
from tests.proofs.forging import pending
from tests.proofs.test_linking import party, plain, says
from tests.serve.machines import outcome, request
from tests.tui.seat import seated


async def test_a_machine_without_the_key_spoils_no_proof_and_says_what_it_cannot_prove(
    relay, team, ann, machines
):
    laptop, unlinked = await machines(ann.token), await machines(plain(ann))
    await relay.human("zed")
    await says(laptop, "allow", "zed", "bob", "--access", "workspace-write")

    refused = await party(unlinked, "key", "confirm", "--yes")

    assert refused.status == 1 and "party invite --self" in refused.err
    assert "zed" not in (await party(laptop, "key", "confirm")).out
    assert "party key confirm" in (await party(unlinked, "allow", "zed", "bob")).err
    assert "zed" in await says(laptop, "key", "confirm", "--yes")
    assert (await party(laptop, "allow", "zed", "bob")).err == ""


async def test_a_key_in_another_home_does_not_hide_that_the_runner_has_none(team, ann, machines):
    idle, laptop = await machines(plain(team.bob)), await machines(ann.token)
    spare = await machines((await says(laptop, "agent", "token", "bob")).strip())
    await says(spare, "who")
    served = await idle.serve()
    seq = await request(ann, "echo one")
    decision = await pending(ann)

    refused = await party(laptop, "decision", "answer", decision.seq, "once")

    assert "party invite --agent bob" in refused.err
    assert (await pending(ann)).seq == decision.seq
    assert "party invite --agent bob" in decision.question
    assert "party invite --agent bob" in await says(laptop, "why", seq)
    checked = (await party(laptop, "doctor")).out
    assert "bob@acme: its runner last signed in without your key" in checked
    await served.kill()
    await spare.serve()
    assert (await outcome(ann, seq)).answer == "one"


async def test_a_local_relay_that_outlived_the_upgrade_is_named_as_the_cause(ann, liar, machines):
    laptop = await machines(ann.token)
    liar.rewrite["hello"] = lambda welcome: welcome.update(owner_key=None)
    assert "Ask its operator" in (await party(laptop, "invite", "--self")).err
    home = Home(laptop.home)
    home.update(home.default(), url=LOCAL)
    home.relay_folder.mkdir()
    no_process = 2**30

    with folder.announce(home.relay_folder, folder.Addresses(liar.url, liar.url, 0, no_process)):
        refused = await party(laptop, "invite", "--self")
        checked = await party(laptop, "doctor", env={"PATH": ""})

    assert "still runs 0.1.0" in refused.err and "operator" not in refused.err
    assert "`party relay stop`" in refused.err and "`party relay stop`" in checked.out


async def test_doctor_says_as_whom_to_confirm_grants(relay, liar, team, ann, machines):
    laptop = await machines((await relay.human("zed")).token)
    await laptop.sign_in(liar.url, ann.token)
    await says(laptop, "use", "zed")
    await says(await machines(plain(ann)), "allow", "zed", "bob")

    checked = await party(laptop, "doctor", env={"PATH": ""})

    assert "`party key confirm --as ann@acme`" in checked.out


async def test_the_screen_says_that_its_relay_is_outdated(ann, liar, machines):
    home = Home((await machines(ann.token)).home)
    liar.rewrite["hello"] = lambda welcome: welcome.update(owner_key=None)
    async with seated(Machine(home, home.default())) as screen:
        await screen.sees("too old", "Ask its operator")
    home.update(home.default(), url=LOCAL)
    home.relay_folder.mkdir()

    with folder.announce(home.relay_folder, folder.Addresses(liar.url, liar.url, 0, 2**30)):
        async with seated(Machine(home, home.default())) as screen:
            await screen.sees("still runs 0.1.0", "party relay stop")
