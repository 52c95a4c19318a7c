"""A turn's change, from a real runner through a real relay to another machine."""

import asyncio
import json
import random
import re
import shlex
import subprocess
from types import SimpleNamespace

import pytest

from relay.actions import changes
from relay.errors import Refusal
from relay.protocol.changes import DownloadChange, ListChanges
from relay.protocol.chat import History, Redact, Who
from relay.protocol.model import Counts
from relay.protocol.work import Cancel, Why
from tests.changes.repos import git, tree, write
from tests.serve.machines import SHELL, messages, outcome
from tests.serve.users import User, carl, owner
from tests.support import PATIENCE

__all__ = ["carl", "owner"]


def context(key):
    """For a script: the paths under that key of its turn's context."""
    read = f'print(*json.load(open(os.environ["PARTY_CONTEXT"]))["{key}"])'
    return f"$(python -c 'import json, os; {read}')"


def stored(relay):
    return b"".join(path.read_bytes() for path in relay.data.glob("relay.db*"))


async def test_a_change_is_read_applied_and_undone_with_its_machine_off(owner, relay, ann):
    served = await owner.serve()
    answer = await owner.ask("echo more >> README; echo k > .env; echo new > né; echo '{}'")
    served.signal()
    await served.exited()
    seq = answer["answer_seq"]

    assert (answer["answer"], answer["change"]) == ("{}", {"files": 3, "added": 2, "removed": 0})
    assert "3 files +2 −0" in await owner("history")
    stat = await owner("diff", seq, "--stat")
    assert stat.splitlines()[-2:] == ["left out  .env", "3 files +2 −0 (1 left out)"]
    shown = json.loads(await owner("diff", seq, "--json"))
    assert [file["path"] for file in shown["files"]] == ["README", "né"]
    assert shown["omitted"] == [{"path": ".env", "why": "secret"}]
    assert shown["patch"] == await owner("diff", answer["seq"])
    git(owner.folder, "apply", "--check", data=shown["patch"].encode())

    assert re.match(r"Applied 2 files \+2 −0 to .*\. 1 more is left out", await owner("apply", seq))
    assert {**tree(owner.folder), ".env": b"k\n"} == tree(owner.machine.workspace)
    assert "already there" in await owner("apply", seq)
    await owner("apply", seq, "--reverse", "--yes")
    assert not git(owner.folder, "status", "--porcelain")
    write(owner.folder, {"né": "mine\n"})
    refused = await owner.run("apply", seq)
    assert refused.status == 1 and "conflicts with né" in refused.err
    assert "The change's version is né.theirs" in await owner.follow(refused)
    assert tree(owner.folder)["né"] == b"mine\n"
    assert not list(owner.machine.home.glob("runners/*/changes/*"))

    [change] = await ann.call(ListChanges("general", seq))
    box = await ann.call(DownloadChange("general", change.id, 0))
    assert change.sealed and b"README" not in box and box[-40:] in stored(relay)


async def test_taking_a_change_out_asks_first_and_keeps_the_owners_edits_to_put_back(owner):
    await owner.serve()
    there = User(owner.machine, owner.machine.workspace)
    # The runner cannot tell who wrote a file during a turn.
    script = r"echo more >> README; printf 'mine \r\n' > notes; printf '\0\1' > photo"
    seq = (await owner.ask(script))["seq"]
    before = tree(there.folder)

    refused = await there.run("apply", seq, "--reverse")
    assert "Nothing was changed." in refused.err
    assert refused.status and "notes" in refused.err and "whatever you edited" in refused.err
    assert tree(there.folder) == before
    done = json.loads(await there("apply", seq, "--reverse", "--yes", "--json"))
    assert not git(there.folder, "status", "--porcelain")
    await owner("redact", seq)
    await asyncio.to_thread(subprocess.run, done["way_back"], shell=True, check=True, cwd="/")
    assert tree(there.folder) == before


@pytest.mark.parametrize("erased", ["seq", "answer_seq"])
async def test_redacting_a_request_or_its_answer_erases_its_change(owner, relay, ann, erased):
    await owner.serve("--worktree")
    answer = await owner.ask("echo x > made; echo done")
    [change] = await ann.call(ListChanges("general", answer["seq"]))
    box = await ann.call(DownloadChange("general", change.id, 0))

    await ann.call(Redact("general", answer[erased]))

    [story] = await ann.call(Why("general", answer["seq"]))
    assert answer["branch"] and (story.change, story.branch) == (None, None)
    assert (await owner.run("diff", answer["seq"], "--json")).error == "no_change"
    assert box[-40:] not in stored(relay)


async def test_every_ending_has_its_change(owner, ann, gate):
    hasty = await owner.serve("--turn-timeout", 2)
    timed_out = await owner.ask("echo x > slow; exec sleep 60")
    hasty.signal()
    await hasty.exited()
    await owner.serve()
    failed = await owner.ask("echo x > failed; exit 1")
    sent = json.loads(await owner("send", f"echo x > cut; {gate.script}", "--to", "bot", "--json"))
    await gate.reached()
    await ann.call(Cancel("general", sent["seq"]))
    await ann.until(Why("general", sent["seq"]), lambda stories: stories[0].change)

    assert (failed["state"], timed_out["reason"]) == ("failed", "timeout")
    for request, name in (failed, "failed"), (timed_out, "slow"), (sent, "cut"):
        assert (await owner("diff", request["seq"], "--stat")).split()[:2] == ["added", name]


async def test_a_change_outlasts_a_killed_runner(owner, ann, gate):
    seq = await owner.kill_runner_after("echo x > cut", gate)
    await owner.serve()
    assert (await outcome(ann, seq)).change == Counts(1, 1, 0)


async def test_a_change_says_when_its_request_was_not_seen_through(owner, ann):
    await owner.serve()
    failed = await owner.ask("echo x > half; exit 1")
    assert "failed, so its work may be half done" in (await owner.run("apply", failed["seq"])).err

    script = "echo x > begun; party decision ask Drop?"
    seq = await owner.send(script)
    await ann.until_state(seq, "waiting_owner")
    assert "only its work so far" in (await owner.run("diff", seq)).err

    await owner("cancel", seq)
    assert "was cancelled, so its work" in (await owner.run("diff", seq)).err
    done = await owner.ask("echo x > whole")
    assert "its work" not in (await owner.run("diff", done["seq"])).err


async def test_what_is_edited_after_a_runner_was_killed_is_not_carried(owner, ann, gate):
    seq = await owner.kill_runner_after("echo x > cut", gate)
    owner.write_an_hour_on("notes", "mine\n")
    await owner.serve()
    await outcome(ann, seq)

    shown = await owner.run("diff", seq)

    assert "+x" in shown.out and "mine" not in shown.out
    assert "notes, as it was edited after the turn was cut off" in shown.err
    copy = json.loads(await owner("share", seq, "--yes", "--json"))
    shared = await owner.run("diff", copy["seq"])
    assert "+x" in shared.out and "notes" not in shared.err and "1 more" in shared.err


async def test_a_change_whose_runner_was_killed_may_still_come(owner, ann, gate):
    seq = await owner.kill_runner_after("echo x > cut", gate)
    await owner("cancel", seq)

    assert "once it is back" in (await owner.run("diff", seq)).err
    await owner.serve()
    await ann.until(ListChanges("general", seq), bool)
    assert "+x" in await owner("diff", seq)


async def test_a_change_and_its_answer_wait_out_a_relay_and_a_runner_that_die(
    owner, ann, relay, gate
):
    served = await owner.serve()
    script = f"echo x > made; {gate.script}; echo done"
    sent = json.loads(await owner("send", script, "--to", "bot", "--json"))
    await gate.reached()
    await relay.kill()
    gate.open()
    async with asyncio.timeout(PATIENCE):
        while not list(owner.machine.home.glob("runners/*/changes/*/change.patch")):
            await asyncio.sleep(0.02)
    await served.kill()
    write(owner.machine.workspace, {"later": "the owner's own\n"})
    await relay.start()
    await owner.serve()
    answer = await outcome(ann, sent["seq"])
    assert (answer.answer, answer.change) == ("done", Counts(1, 1, 0))


@pytest.mark.parametrize("relay", [("--quota", "1")], indirect=True)
async def test_an_answer_is_never_lost_for_its_change(owner, tmp_path):
    (tmp_path / "big").write_bytes(random.Random(0).randbytes(3 << 19))
    await owner.serve()
    no_room = await owner.ask(f"cp {tmp_path}/big .; echo done")
    no_git = await owner.ask("echo x >> README; rm -rf .git; echo done")
    outside = await owner.ask("echo x >> README; echo done")

    assert no_room["answer"].startswith("done\n\n(Its change could not be kept")
    assert no_room["change"]["files"] == 1
    assert (await owner.run("diff", no_room["seq"], "--json")).error == "not_stored"
    assert no_git["answer"].startswith("done\n\n(Any change that it made could not be kept")
    assert (outside["answer"], outside["change"]) == ("done", None)


async def test_a_repository_that_git_cannot_open_does_not_lose_a_change_in_silence(owner):
    (package := owner.machine.workspace / "package").mkdir()
    (package / ".git").touch()
    await owner.serve(cwd=package)

    answered = await owner.ask("echo x > new; echo done")

    assert answered["answer"].startswith("done\n\n(Any change that it made could not be kept")


async def test_someone_who_asked_is_not_told_where_a_worktree_lies(owner, carl):
    await owner.serve("--worktree")
    await owner("allow", "carl", "bot", "--access", "workspace-write")
    theirs, mine = [await one.ask("echo k > .env; echo done") for one in (carl, owner)]

    told = (await carl.run("diff", theirs["seq"])).err

    assert ".env" in told and "lies in" not in told
    assert "lies in" in (await owner.run("diff", mine["seq"])).err


async def test_a_follow_up_says_that_it_is_not_all_of_the_work(owner):
    await owner.serve()
    first = await owner.ask("echo x > one; echo done")
    second = await owner.ask("echo x > two; echo done", "--reply-to", first["answer_seq"])

    draft = (await owner.run("diff", first["seq"])).err
    assert "follow-up" not in draft
    assert f"changed later, for {second['seq']}" in draft and "--thread" in draft
    half = await owner.run("apply", second["seq"])
    assert f"leaves out what was changed for {first['seq']}" in half.err and "--thread" in half.err
    whole = await owner.run("apply", second["seq"], "--thread")
    assert whole.status == 0 and "follow-up" not in whole.err
    assert "later" not in half.err + whole.err
    assert (owner.folder / "one").exists() and (owner.folder / "two").exists()
    assert "leaves out" not in (await owner.run("apply", second["seq"])).err


async def test_a_revision_that_does_not_apply_alone_leads_to_its_thread(owner):
    await owner.serve()
    first = await owner.ask("echo draft > one; echo done")
    second = await owner.ask("echo revised > one; echo done", "--reply-to", first["answer_seq"])

    await owner.serve(name="other")
    await owner.ask("echo x > unwanted", "--reply-to", first["seq"], to="other")

    for where in ["--branch", "fix"], []:
        alone = await owner.run("apply", second["seq"], *where, "-c", "general", "--as", "ann")
        assert alone.status == 1 and "-c general --as ann`" in alone.err
        assert "Applied 1 file +1 −0" in await owner.follow(alone)
    assert git(owner.folder, "show", "fix:one") == "revised"
    whole = await owner.run("apply", second["seq"], "--thread", "--to", "bot")
    assert f"#general {first['seq']}, {second['seq']}, by bot@acme:" in whole.err
    shown = await owner("diff", second["seq"], "--thread", "--to", "bot")
    assert "+revised" in shown and "draft" not in shown
    assert not (owner.folder / "unwanted").exists()
    assert (owner.folder / "one").read_text() == "revised\n"


async def test_each_of_three_rival_changes_is_named_and_can_be_reached(owner):
    for name in "abc":
        await owner.serve("--worktree", name=name)
    asked = await owner.run("ask", "echo $$ > made; echo done", "--to=a", "--to=b", "--to=c")

    assert asked.status == 0
    refusal = (await owner.run("diff", 1)).err
    assert all(f"{name}@acme" in refusal for name in "abc")
    [advised] = re.findall(r"`party (diff [^`]+)`", await owner("digest"))
    assert "made" in await owner(*advised.split())
    more = await owner.ask("echo x > more; echo done", "--reply-to", 1, to="c")
    await owner("apply", more["seq"], "--thread")
    assert (owner.folder / "more").exists()
    assert (owner.folder / "made").read_text() in await owner("diff", 1, "--to", "c")


async def test_whoever_asked_reads_a_change_that_was_made_in_a_worktree(owner, carl, team):
    await owner.serve("--worktree")
    await owner("allow", "carl", "bot", "--access", "workspace-write")
    theirs = await carl.ask("echo x > made; git add .; git commit -qm 'Make it'; echo '[]'")
    own = await owner.ask("echo x > private", "--reply-to", theirs["seq"])

    assert theirs["answer"] == "[]" and theirs["branch"].startswith("party/bot/general-")
    await carl("apply", theirs["seq"], "--branch", "taken", "--yes")
    assert git(carl.folder, "log", "-1", "--format=%s", "taken") == "Make it"
    assert "+x" in await owner("diff", theirs["seq"])
    thread = await carl.run("diff", own["seq"], "--thread")
    assert "made" in thread.out and "private" not in thread.out and "Left out" in thread.err
    with pytest.raises(Refusal, match="private to the owner"):
        await (await team.relay.human("dora")).run(changes.fetch(None, "general", theirs["seq"]))


async def test_a_reviewer_elsewhere_gets_only_what_its_chain_may_read(owner, carl, ann, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    await owner.serve()
    await owner.serve(name="critic", cwd=tmp_path / "elsewhere")
    await carl.serve(name="outsider")
    await owner("allow", "carl", "critic", "--access", "workspace-write")
    await carl("allow", "ann", "outsider", "--access", "workspace-write")
    review = f"echo saw $(tail -qn1 {context('changes')} /dev/null)"
    first = await owner.ask("echo fixed > made; echo done")
    in_thread = review, "--reply-to", first["seq"]

    assert (await owner.ask(*in_thread, to="critic"))["answer"] == "saw +fixed"
    assert (await carl.ask(*in_thread, to="critic"))["answer"] == "saw"
    assert (await owner.ask(*in_thread, to="outsider"))["answer"] == "saw"


async def test_a_request_with_several_turns_counts_a_file_once(owner, ann):
    turns = 'echo $PARTY_TURN > log; [ $PARTY_TURN = 1 ] && echo "@critic look" || echo done'
    await owner.machine.serve("--name", "bot", *SHELL, "-c", turns)
    look = f"tail -1 {context('changes')}"
    await owner.machine.serve("--name", "critic", *SHELL, "-c", look, cwd=owner.folder)

    answer = await owner.ask("go")

    assert answer["change"] == {"files": 1, "added": 1, "removed": 0}
    assert (await owner("diff", answer["seq"])).count("diff --git") == 1
    assert "+1" in [one.body for one in await messages(ann, "answer")]
    await owner("apply", answer["seq"])
    assert (owner.folder / "log").read_text() == "2\n"


async def test_turns_that_undo_each_other_come_to_nothing(owner, ann):
    await owner.machine.serve("--name", "bot", *SHELL, "-c", "rm made || { touch made; false; }")
    seq = (await owner.ask("go"))["seq"]
    await owner("retry", seq)

    assert (await outcome(ann, seq)).change is None
    shown = await owner.run("diff", seq)
    assert not shown.out and "undid the earlier ones" in shown.err


async def test_a_fronts_answer_has_its_workers_change(owner):
    both = (
        'case "$(cat)" in *heavy) echo x > built; echo built;; *) echo "@bot-worker heavy";; esac'
    )
    await owner.machine.serve("--name", "bot", "--workers", 1, *SHELL, "-c", both)
    answer = await owner.ask("go")
    assert answer["change"]["files"] == 1 and answer["branch"].startswith("party/bot-worker/")
    await owner("apply", answer["seq"], "--to", "bot")
    assert (owner.folder / "built").exists()


async def test_asking_several_gives_each_ones_counts_once_and_work_shows_who_failed(owner):
    await owner.serve("--worktree")
    await owner.serve("--worktree", name="other")
    script = "echo x > made; echo done; ! git branch --show-current | grep -q /other/"

    asked = await owner.run("ask", script, "--to", "bot", "--to", "other")

    assert (asked.out + asked.err).count("1 file +1 −0") == 2
    (row,) = (await owner("work")).splitlines()
    assert "-> other" in row and "failed" in row
    assert await owner("work", "--json") == ""


async def test_a_bakeoff_needs_a_choice(owner):
    for name in "bot", "rival":
        await owner.serve("--worktree", name=name)
    seq = (await owner.ask("git branch --show-current > entry", to="bot,rival"))["seq"]
    assert (await owner.run("apply", seq, "--json")).error == "ambiguous"
    assert (await owner.run("apply", seq, "--to", "nobody", "--json")).error == "no_change"
    await owner("apply", seq, "--to", "@Rival")
    assert (owner.folder / "entry").read_text().startswith("party/rival/")

    advice = (await owner.run("apply", seq, "--to", "bot")).err
    take_out = re.search(r"rival@acme for the same request .*?`party (.*?)`", advice)[1]
    await owner(*shlex.split(take_out), "--yes")
    await owner("apply", seq, "--to", "bot")
    assert (owner.folder / "entry").read_text().startswith("party/bot/")


async def test_swapping_contestants_keeps_the_edits_that_both_made(owner):
    for name in "bot", "rival":
        await owner.serve("--worktree", name=name)
    script = "echo fix > same; echo x > $(git branch --show-current | cut -d/ -f2)"
    seq = (await owner.ask(script, to="bot,rival"))["seq"]
    before = tree(owner.folder)
    await owner("apply", seq, "--to", "rival")

    refused = await owner.run("apply", seq, "--to", "bot")
    assert "Nothing was changed" in refused.err and "bot" not in tree(owner.folder)
    take_out = shlex.split(re.search(r"`party (.*?)`", refused.err)[1])
    await owner("apply", seq, "--to", "bot", "--yes")
    put_back = re.search(r"those back: `party (.*?)`", (await owner.run(*take_out, "--yes")).err)
    await owner(*shlex.split(put_back[1]))
    assert tree(owner.folder) == {**before, "same": b"fix\n", "bot": b"x\n"}


async def test_swapping_names_the_kept_one_and_not_a_third_that_did_part_of_it(owner):
    for name in "bare", "full", "other":
        await owner.serve("--worktree", name=name)
    script = (
        "case $(git branch --show-current) in */bare/*) echo fix > same;;"
        " */full/*) echo fix > same; echo test > more;; *) echo another > same;; esac"
    )
    seq = (await owner.ask(script, to="bare,full,other"))["seq"]
    before = tree(owner.folder)
    await owner("apply", seq, "--to", "full")

    advice = (await owner.run("apply", seq, "--to", "other")).err
    assert "full@acme" in advice and "bare@acme" not in advice
    await owner(*shlex.split(re.search(r"`party (.*?)`", advice)[1]), "--yes")
    await owner("apply", seq, "--to", "other")
    assert tree(owner.folder) == {**before, "same": b"another\n"}


async def test_a_contestant_that_did_only_part_of_the_kept_one_is_not_in_the_way(owner):
    for name in "bot", "rival":
        await owner.serve("--worktree", name=name)
    more = "git branch --show-current | grep -q /rival/ || echo more >> long"
    write(owner.machine.workspace, {"long": "".join(f"{n}\n" for n in range(20))})
    git(owner.machine.workspace, "add", "long")
    git(owner.machine.workspace, "commit", "-m", "Add a long file")
    git(owner.folder, "pull")
    script = f"(echo fix; cat long) > new; mv new long; {more}"
    seq = (await owner.ask(script, to="bot,rival"))["seq"]
    await owner("apply", seq, "--to", "bot")
    again = await owner.run("apply", seq, "--to", "bot")
    assert "already there" in again.out and "rival" not in again.err


@pytest.mark.parametrize("name", ["long", "new"])
async def test_a_kept_change_is_noticed_after_an_edit_to_its_lines(owner, name):
    lines = "".join(f"{n}\n" for n in range(20))
    write(owner.machine.workspace, {"long": lines})
    git(owner.machine.workspace, "add", "long")
    git(owner.machine.workspace, "commit", "-m", "Add a long file")
    git(owner.folder, "pull")
    for agent in "bot", "rival":
        await owner.serve("--worktree", name=agent)
    # It adds mostly lines that `long` had already, which are no sign of it.
    adds = f"printf '1\\n2\\n3\\ndraft\\n' >> {name}"
    script = f"if git branch --show-current | grep -q /rival/; then {adds}; else echo x > bot; fi"
    seq = (await owner.ask(script, to="bot,rival"))["seq"]
    await owner("apply", seq, "--to", "rival")
    edited = owner.folder / name
    edited.write_text(edited.read_text().replace("draft", "mine"))
    before = tree(owner.folder)

    refused = await owner.run("apply", seq, "--to", "bot")

    assert "rival@acme" in refused.err and "edited since" in refused.err
    assert (refused.status, tree(owner.folder)) == (1, before)
    assert "+draft" in await owner.follow(refused)
    await owner("apply", seq, "--to", "bot", "--yes")
    assert tree(owner.folder) == {**before, "bot": b"x\n"}

    git(owner.folder, "clean", "-f")
    write(owner.folder, {"long": lines + "1\nmine\n"})
    assert "rival" not in (await owner.run("apply", seq, "--to", "bot")).err
    assert (owner.folder / "bot").exists()


async def test_whoever_asks_two_agents_in_one_folder_is_told_so(owner, ann):
    for name in "bot", "rival":
        await owner.serve(name=name)
    await ann.until(Who("general"), lambda members: sum(one.in_place for one in members) == 2)
    done = await owner.run("ask", "--to", "bot", "--to", "rival", "echo more >> README")
    assert done.err.startswith("bot and rival share a folder, so any edits mix.")
    assert "bot and rival took turns in one folder" in done.err
    await owner.serve("--worktree", name="apart")
    assert "share a folder" in (await owner.run("send", "@bot @rival true")).err
    assert "share a folder" not in (await owner.run("send", "@bot @apart true")).err


async def test_uncommitted_work_goes_with_a_request(owner, carl):
    await owner.serve()
    assert (await owner.run("send", "--diff", "look here", "--json")).error == "no_change"
    write(owner.folder, {"README": "mine\n", "new": "file\n", ".env": "secret"})
    take = f"git apply {context('attachments')}"
    answer = await owner.ask(f"{take}; cat README new; git checkout -q .; rm new", "--diff")

    assert (answer["answer"], answer["change"]) == ("mine\nfile", None)
    assert (await owner.run("apply", answer["seq"], "--reverse", "--json")).error == "no_change"
    await carl("apply", answer["seq"], "--yes")
    assert {**tree(carl.folder), ".env": b"secret"} == tree(owner.folder)


@pytest.mark.parametrize("cli", ["claude", "codex"])
async def test_a_models_turn_has_its_change_and_no_stand_ins(machines, ann, cli_env, cli):
    machine = await machines(ann, **cli_env)
    machine.make_repository()
    await machine.serve("--name", "bot", "--runner", cli)
    # The sandbox stops its second half.
    answer = await User(machine, machine.workspace).ask("[[run echo more >> README; touch ~/x]]")
    assert answer["change"] == {"files": 1, "added": 1, "removed": 0}


async def test_edits_that_were_not_recorded_are_not_denied(owner):
    (owner.machine.workspace / ".git/info").mkdir(exist_ok=True)
    (owner.machine.workspace / ".git/info/exclude").write_text("made\n")
    await owner.serve()
    answer = await owner.ask("echo x > made; echo done")

    refused = await owner.run("diff", answer["seq"])

    assert (owner.machine.workspace / "made").exists()
    assert "none was recorded" in refused.err and "git does not ignore" in refused.err


def revising_by_mcp(script):
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "sh"}}
    close = {"action": "close", "id": "2", "verdict": "revise", "text": "again"}
    calls = ("initialize", hello), ("tools/call", {"name": "work", "arguments": close})
    lines = (
        json.dumps({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
        for id, (method, params) in enumerate(calls)
    )
    return f"{{ printf '%s\\n' {shlex.join(lines)}; {script}; }} | party mcp >&2"


@pytest.mark.parametrize("by", ["shell", "mcp"])
async def test_a_revision_asked_for_in_mid_turn_has_the_change_so_far(owner, ann, gate, by):
    by_shell = f"party close 2 revise again >&2; {gate.script}"
    revise = f"echo early > made; {by_shell if by == 'shell' else revising_by_mcp(gate.script)}"
    turns = f"case $PARTY_TURN in 1) party send '@critic look' --contract >&2;; 2) {revise};; esac"
    await owner.machine.serve("--name", "bot", *SHELL, "-c", turns)
    look = f"echo saw $(tail -qn1 {context('changes')} /dev/null)"
    await owner.machine.serve("--name", "critic", *SHELL, "-c", look, cwd=owner.folder)
    await owner("send", "@bot go")
    await gate.reached()

    page = await ann.until(
        History("general"), lambda page: any("again" in one.body for one in page.messages)
    )
    [again] = [one for one in page.messages if "again" in one.body]
    assert (await outcome(ann, again.seq)).answer == "saw +early"
    gate.open()


async def test_the_owners_edits_are_no_change_of_a_turn_that_only_read(
    machines, ann, cli_env, mock, monkeypatch
):
    machine = await machines(ann, **cli_env)
    machine.make_repository()
    await machine.serve("--name", "bot", "--runner", "claude")
    notes, record = machine.workspace / "notes", mock.record

    def edit_meanwhile(path, headers, body):
        if "[[read" in json.dumps(body):
            notes.write_text("mine\n")
        record(path, headers, body)

    monkeypatch.setattr(mock, "record", edit_meanwhile)
    answer = await User(machine, machine.workspace).ask(f"[[read {machine.workspace}/README]]")

    assert "hello" in answer["answer"] and answer["change"] is None
    assert notes.read_text() == "mine\n"


@pytest.mark.parametrize(("then", "added"), [("echo more >> made", 2), ("rm made", 0)])
async def test_a_hand_off_in_mid_turn_has_the_change_so_far(owner, ann, gate, then, added):
    work = f"echo early > made; party send '@critic look' >&2; {gate.script}; {then}"
    await owner.machine.serve(
        "--name", "bot", *SHELL, "-c", f"[ $PARTY_TURN = 2 ] || {{ {work}; }}"
    )
    look = f"tail -1 {context('changes')}"
    await owner.machine.serve("--name", "critic", *SHELL, "-c", look, cwd=owner.folder)
    seq = json.loads(await owner("send", "@bot go", "--json"))["seq"]
    await gate.reached()
    assert (await outcome(ann, seq + 1)).answer == "+early"

    gate.open()
    assert (await outcome(ann, seq)).change == (Counts(1, added, 0) if added else None)
    assert len(await ann.call(ListChanges("general", seq))) == bool(added)


async def test_an_owner_reads_the_change_of_an_unlinked_agent_that_trusts_the_relay(
    owner, carl, machines, team, ann
):
    token = (await team.relay.agent(ann, "lone")).token.split()[0]
    idle = await machines(SimpleNamespace(token=token))
    idle.make_repository()
    await idle.serve("--trust-relay", *SHELL)
    seq = (await owner.ask("echo fixed > made; echo done", to="lone"))["seq"]
    assert "+fixed" in await owner("diff", seq)
    assert "--yes" in (await owner.run("apply", seq)).err
    assert "private" in (await carl.run("diff", seq)).err
