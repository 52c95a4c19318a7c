"""A change as others get it, once its owner has shared it."""

import asyncio
import json
import re

import pytest

from relay.errors import Refusal
from relay.protocol.changes import DownloadChange, ListChanges
from relay.protocol.mailbox import AwaitAnswers
from runner.changes import exchange
from runner.identity.home import Home
from tests.changes.repos import clone, git, tree
from tests.serve.machines import messages, outcome
from tests.serve.users import User, carl, owner

__all__ = ["carl", "owner"]


async def test_others_see_the_counts_until_the_owner_shares_it(owner, carl, ann):
    await owner.serve()
    await owner("allow", "carl", "bot", "--access", "workspace-write")
    answered = await carl.run("ask", "echo x > made; echo done", "--to", "bot")
    [seq] = map(int, re.findall(r"`party share (\d+) ", answered.err))

    assert "1 file +1" in answered.err and "party diff" not in answered.err
    assert "party diff" not in await carl("digest") and "party diff" in await owner("digest")
    told = json.loads(await owner("inbox", "--json"))
    assert f"{seq} stays private until ann@acme shares it" in told["preview"]
    assert (await carl.run("diff", seq, "--json")).error == "forbidden"
    assert "its owner runs: `party share " in (await carl.run("diff", seq)).err
    assert (await carl.run("share", seq, "--json")).error == "forbidden"
    [change] = await carl.client.call(ListChanges("general", seq))
    with pytest.raises(Refusal, match="no such change"):
        await carl.client.call(DownloadChange("general", change.id, 0))
    assert (await owner.run("apply", seq, "--json")).error == "unconfirmed_change"
    asked = await owner.run("apply", seq, "--thread", "--to", "bot")
    assert f"Read it with `party diff {seq} --thread --to bot" in asked.err

    forged = carl.machine.party.root / f"change-{seq}-bot.patch"
    forged.write_text("--- /dev/null\n+++ b/forged\n@@ -0,0 +1 @@\n+x\n")
    unasked = await owner.run("share", seq)
    assert unasked.status == 1 and "made" in unasked.err and "anyone's edits" in unasked.err
    assert "Nothing was shared" in unasked.err
    assert "anyone's edits" in (await owner.run("diff", seq)).err
    assert (await messages(ann))[-1].attachments == []
    shared = json.loads(await owner("share", seq, "--yes", "--json"))
    assert [(one["to"], one["wakes"]) for one in shared["deliveries"]] == [("carl@acme", False)]
    assert not await owner("inbox", "--json")
    await carl("send", "look", "--fyi", "--reply-to", seq, "--attach", forged)
    for whole in [], ["--thread"]:
        read = await carl.run("diff", seq, *whole)
        assert read.out == await carl("diff", shared["seq"])
        assert f"ann@acme shared in message {shared['seq']}" in read.err
    assert (await carl.run("share", seq, "--json")).error == "forbidden"
    asked = await carl.run("apply", seq)
    assert asked.status == 1 and "made" in asked.err and "--yes" in asked.err
    assert not (carl.folder / "made").exists()
    await carl("apply", seq, "--yes")
    assert (carl.folder / "made").exists()


async def test_a_shared_copy_holds_nothing_that_its_owner_was_not_shown(owner, carl, gate):
    await owner.serve()
    await owner("allow", "carl", "bot", "--access", "workspace-write")
    script = f"echo x > made; echo k > .env; {gate.script}"
    sent = json.loads(await carl("send", script, "--to", "bot", "--json"))
    await gate.reached()
    git(owner.machine.workspace, "commit", "--allow-empty", "-m", "Fix\n\nfor a customer")
    gate.open()
    await outcome(carl.client, sent["seq"])

    asked = await owner.run("share", sent["seq"])
    copy = json.loads(await owner("share", sent["seq"], "--yes", "--json"))
    await carl("read", copy["seq"], "--save", carl.folder)

    assert "made" in asked.err and re.search(r"left out +\.env", asked.err)
    [saved] = carl.folder.glob("change-*.patch")
    assert "customer" not in saved.read_text() and "@" not in saved.read_text().split("\n")[0]


BEGIN, GO_ON = "echo x > begun; party decision ask Next?", "echo x > more; echo done"


async def test_a_change_that_grows_while_its_owner_is_asked_is_not_shared(owner, ann):
    await owner.serve()
    seq = await owner.send(BEGIN)
    await ann.until_state(seq, "waiting_owner")
    party = owner.machine.party

    def hesitate(_):
        party("decision", "answer", seq + 1, GO_ON)
        client.call(AwaitAnswers("general", seq))

    with Home(owner.machine.home).acting(None).connect() as client:
        sharing = exchange.share(client.keys, "general", seq, None, hesitate)
        with pytest.raises(Refusal, match="no longer what you were shown"):
            await asyncio.to_thread(client.run, sharing)


async def share_the_first_turn(owner, ann, script=BEGIN):
    await owner.serve()
    seq = await owner.send(script)
    await ann.until_state(seq, "waiting_owner")
    return seq, json.loads(await owner("share", seq, "--yes", "--json"))["seq"]


@pytest.mark.parametrize("ending", ["echo done", "true", "exit 1"])
async def test_a_copy_that_lacks_a_later_turn_says_so(owner, carl, ann, ending):
    seq, copy = await share_the_first_turn(owner, ann)
    await owner("decision", "answer", seq + 1, f"echo x > more; {ending}")
    await outcome(ann, seq)

    lacks = "may lack later edits. ann@acme can share it again"
    assert lacks in (await carl.run("apply", seq, "--yes")).err
    assert lacks in (await carl.run("diff", copy)).err
    for verb in ["diff"], ["apply", "--yes"]:
        assert lacks in json.loads(await carl(*verb, seq, "--json"))["unfinished"][0]
    await owner("share", seq, "--yes")
    assert lacks not in (await carl.run("apply", seq, "--yes")).err


async def test_a_copy_is_whole_if_later_turns_only_answer(owner, carl, ann):
    seq, copy = await share_the_first_turn(owner, ann)
    assert f"Request {seq} has not ended" in (await carl.run("diff", copy)).err
    await owner("decision", "answer", seq + 1, "echo done")
    await outcome(ann, seq)

    assert json.loads(await carl("diff", seq, "--json"))["unfinished"] == []


async def test_a_change_that_comes_to_nothing_for_others_is_not_shared(owner, ann, gate):
    seq = await owner.kill_runner_after("true", gate)
    owner.write_an_hour_on("notes", "mine\n")
    await owner.serve()
    await outcome(ann, seq)

    assert (await owner.run("share", seq, "--yes", "--json")).error == "no_change"


@pytest.mark.parametrize("meanwhile", ["", "edit", "undo", "commit", "branch"])
async def test_the_whole_takes_the_place_of_a_part_that_was_applied(owner, carl, ann, meanwhile):
    first = "echo DEBUG >> README; echo x > scratch; echo x > kept; party decision ask Next?"
    seq, _ = await share_the_first_turn(owner, ann, first)
    wanted = tree(carl.folder)
    if meanwhile == "branch":
        await carl("apply", seq, "--yes", "--branch", "so-far")
        git(carl.folder, "merge", "so-far")
    else:
        await carl("apply", seq, "--yes")
    assert "already there" in await carl("apply", seq, "--yes")
    if meanwhile == "edit":
        (carl.folder / "mine").write_text("mine")
    elif meanwhile == "undo":
        git(carl.folder, "checkout", "README")
        (carl.folder / "scratch").unlink()
    elif meanwhile == "commit":
        git(carl.folder, "add", ".")
        git(carl.folder, "commit", "-m", "So far")
    then = "git checkout -q README; rm scratch; echo y >> kept"
    await owner("decision", "answer", seq + 1, then)
    await outcome(ann, seq)
    await owner("share", seq, "--yes")

    if meanwhile == "commit":
        await carl("apply", seq, "--yes")
        git(carl.folder, "checkout", ".")

    assert "in place of the part" in await carl("apply", seq, "--yes")

    found = tree(carl.folder)
    assert found.keys() - wanted.keys() == {"kept", *["mine"] * (meanwhile == "edit")}
    assert found["README"] == wanted["README"] and (carl.folder / "kept").read_text() == "x\ny\n"
    assert "already there" in await carl("apply", seq, "--yes")
    await carl("apply", seq, "--yes", "--reverse")
    assert {name: file for name, file in tree(carl.folder).items() if name != "mine"} == wanted


async def test_a_part_is_taken_out_though_the_change_has_grown(owner, carl, ann):
    seq, copy = await share_the_first_turn(owner, ann)
    wanted = tree(carl.folder)
    await carl("apply", seq, "--yes")
    await owner("decision", "answer", seq + 1, "rm begun; echo x > other")
    await outcome(ann, seq)
    newer = json.loads(await owner("share", seq, "--yes", "--json"))["seq"]

    await carl("apply", seq, "--yes", "--reverse")

    assert tree(carl.folder) == wanted
    assert f"Message {newer} has a newer one" in (await carl.run("diff", copy)).err
    assert "in place of" not in await carl("apply", seq, "--yes")


@pytest.mark.parametrize("mine", ["", "mine\n"])
async def test_a_part_that_was_discarded_is_no_conflict(owner, carl, ann, mine):
    await owner.serve()
    readme = carl.folder / "README"
    readme.write_text(start := "".join(f"{number}\n" for number in range(20)))
    (owner.machine.workspace / "README").write_text(start)
    first = await owner.ask("sed -i s/^3$/one/ README; echo done")
    script = "sed -i 's/two/three/;s/one/two/' README; grep -q three README"
    seq = (await owner.ask(script, "--reply-to", first["answer_seq"]))["seq"]
    for each in first["seq"], seq:
        await owner("share", each, "--yes")
    await carl("apply", seq, "--thread", "--yes")
    readme.write_text(start + mine)
    await owner("retry", seq)
    await outcome(ann, seq)
    await owner("share", seq, "--yes")

    await carl("apply", seq, "--thread", "--yes")

    assert readme.read_text() == start.replace("\n3\n", "\nthree\n") + mine


async def test_a_line_that_a_part_did_not_write_is_not_undone(owner, carl, ann):
    seq, _ = await share_the_first_turn(owner, ann)
    (carl.folder / "begun").write_text("x\n")
    assert "already there" in await carl("apply", seq, "--yes")
    await owner("decision", "answer", seq + 1, "rm begun; echo x > other")
    await outcome(ann, seq)
    await owner("share", seq, "--yes")

    await carl("apply", seq, "--yes")

    assert (carl.folder / "begun").exists() and (carl.folder / "other").exists()


async def test_a_copy_under_its_own_number_leads_to_its_thread(owner, carl):
    await owner.serve()
    first = await owner.ask("echo x > one; echo done")
    second = await owner.ask("echo y > one; echo done", "--reply-to", first["answer_seq"])
    await owner("share", first["seq"], "--yes")
    copy = json.loads(await owner("share", second["seq"], "--yes", "--json"))["seq"]

    assert "This is a follow-up" in (await carl.run("diff", copy)).err
    await carl.follow(await carl.run("apply", copy, "--yes"), "--yes")
    assert (carl.folder / "one").read_text() == "y\n"


async def test_someone_who_joined_late_gets_what_was_shared_since(owner, team, machines):
    await owner.serve()
    first = await owner.ask("echo x > one; echo done")
    machine = await machines(await team.relay.human("lena", org="globex"))
    lena = User(machine, clone(owner.machine.workspace, machine.workspace))
    second = await owner.ask("echo y >> one; echo done", "--reply-to", first["answer_seq"])
    for each in second, first:
        await owner("share", each["seq"], "--yes")

    await lena("apply", second["seq"], "--thread", "--yes")

    assert (lena.folder / "one").read_text() == "x\ny\n"


async def test_work_that_was_handed_on_is_named_as_left_out(owner):
    await owner.serve()
    await owner.serve("--worktree", name="mate")
    seq = (await owner.ask("echo x > one; party send 'echo x > two' --to mate"))["seq"]

    told = (await owner.run("diff", seq)).err

    assert f"It leaves out what mate@acme changed for {seq + 1}" in told
