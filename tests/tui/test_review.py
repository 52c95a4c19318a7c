"""Reviewing a change and taking it."""

import subprocess

import pytest
from textual import events

from party_tui.markup.diff import Diff
from relay.actions.changes import pack
from relay.protocol.changes import Captured
from relay.protocol.chat import Redact
from relay.protocol.decisions import ListDecisions
from relay.protocol.guards import SetGrant
from relay.protocol.machines import Describe
from relay.protocol.serving import AskApproval, KeepChange
from relay.transport import transfer
from runner.changes.change import Omitted, Origin, decode
from runner.changes.snapshot import uncommitted
from tests.chaos.proxy import Proxy
from tests.relay.hand_runner import HandRunner
from tests.tui.seat import NARROW, log_of, machine_for, seated

BEFORE = "".join(f"def step_{n}(total):\n    return total + {n}\n" for n in range(30))
AFTER = BEFORE.replace("total + 1\n", "total * 1\n").replace("    return total + 25\n", "")


def git(folder, *words):
    return subprocess.check_output(["git", *words], cwd=folder, text=True)


def edit(folder):
    (folder / "steps.py").write_text(AFTER)
    (folder / "zeta.txt").write_text("last \x1b[2J\n")


@pytest.fixture
def checkout(tmp_path, machine):
    (folder := tmp_path / "project").mkdir()
    (folder / "steps.py").write_text(BEFORE)
    git(folder, "init", "-q")
    git(folder, "config", "user.name", "Ann")
    git(folder, "config", "user.email", "ann@example.org")
    git(folder, "add", ".")
    git(folder, "commit", "-qm", "Begin")
    machine.checkout = folder
    return folder


@pytest.fixture
def patch(checkout):
    edit(checkout)
    data = uncommitted(checkout).encode()
    git(checkout, "checkout", "-q", ".")
    git(checkout, "clean", "-qf")
    return data


@pytest.fixture
async def shared(team, patch):
    file = await team.bob.run(transfer.upload("fix.patch", patch))
    await team.bob.send("general", "here", files=[file])


def test_words_are_coloured_and_the_changed_ones_marked(patch):
    diff = Diff(decode(patch).files)
    row = next(row for row in diff.rows(split=True) if row.pair[0] != row.pair[1])
    old, new = (diff.parts(row, line) for line in row.lines)
    assert [part.text for part in old + new if part.changed] == ["+", "*"]
    assert [part.text for part in new if part.tone == "primary"] == ["return"]


async def test_comments_go_as_one_reply_with_file_and_line(team, screen, shared):
    async with screen() as ann:
        await ann.enter("/preview")
        await ann.sees("2 files +2 −2", "last ␛[2J")
        assert any("total + 1" in line and "total * 1" in line for line in ann.text.split("\n"))
        await ann.press(*"njjjvjc", *"why @times?", "enter")
        await ann.press(*"njjjjc", *"keep", "ctrl+j", *"this", "enter", "escape")
        await ann.sees("Your comments are kept")
        await ann.enter("/preview")
        await ann.sees("┃ 3-4  why @times?", "send 2")
        await ann.press(*"]c", *"drop it", "ctrl+s")
        _, reply = await log_of(team.ann, lambda found: len(found) == 2)
    assert (reply.reply_to, [each.to for each in reply.deliveries]) == (1, ["bob@acme"])
    assert reply.body.split("\n") == [
        "Review of the change in #1:",
        "- `steps.py:3-4`: why @times?",
        "- `steps.py:52` (removed, by the old numbering): keep",
        "  this",
        "- `zeta.txt`: drop it",
    ]


@pytest.mark.parametrize("key", ["ctrl+c", "ctrl+q"])
async def test_a_comment_that_is_being_typed_outlives_closing_or_quitting(screen, shared, key):
    async with screen() as ann:
        await ann.enter("/preview")
        await ann.sees("2 files +2 −2", "Esc close")
        await ann.press("c", *"half a thought")
        await ann.sees("half a thought")
        ann.app.post_message(events.Key(key, None))
        if key == "ctrl+c":
            await ann.sees("Your comments are kept")
    async with screen() as ann:
        await ann.enter("/preview")
        await ann.sees("half a thought", "send 1")


async def test_someone_elses_patch_is_shown_before_it_is_applied(screen, shared, checkout):
    async with screen(NARROW) as ann:
        await ann.enter("/preview")
        await ann.sees("steps.py 1/2")
        await ann.press("f", "down", "enter")
        await ann.sees("zeta.txt 2/2")
        await ann.press("ctrl+y")
        await ann.sees("Apply #1?", "A zeta.txt +1")
        assert (checkout / "steps.py").read_text() == BEFORE
        await ann.press("ctrl+y")
        await ann.sees("Applied 2 files")
    assert (checkout / "steps.py").read_text() == AFTER


@pytest.mark.parametrize("at_once", [False, True])
async def test_a_file_that_is_chosen_from_the_list_is_shown_and_named(screen, shared, at_once):
    async with screen(NARROW) as ann:
        await ann.enter("/preview")
        await ann.sees("steps.py 1/2", "Esc close")
        await ann.press("f")
        if not at_once:
            await ann.sees("Enter open", gone=["step_0"])
        await ann.press("down", "enter")
        await ann.sees("▌ A zeta.txt", "zeta.txt 2/2")


async def test_my_uncommitted_work_goes_with_a_request(team, screen, checkout):
    async with screen() as ann:
        await ann.enter("/withdiff")
        await ann.sees("There is no change to send")
        edit(checkout)
        await ann.press("enter")
        await ann.sees("changes.patch")
        await ann.enter("@bob review")
        (sent,) = await log_of(team.ann, bool)
    data = await team.ann.run(transfer.download("general", 1, 0, sent.attachments[0]))
    assert decode(data).paths == {b"steps.py", b"zeta.txt"}


async def answer_with(runner, patch, body="fixed", **options):
    job, files = await runner.begin(), decode(patch).files
    upload = await runner.agent.run(transfer.upload("change", pack(patch)))
    sizes = len(files), sum(file.added for file in files), sum(file.removed for file in files)
    await runner.finish(job, body, change=Captured(*sizes, upload=upload, sealed=False), **options)


async def test_an_answers_change_is_reviewed_branched_and_shared(team, screen, patch, checkout):
    bob = await HandRunner(team.bob).serve()
    async with screen() as ann:
        await ann.enter("@bob fix it")
        await answer_with(bob, patch)
        await ann.sees("± 2 files +2 −2")
        await ann.enter("/diff 1")
        await ann.sees("Change #2 · bob", "total * 1")
        await ann.press("b")
        await ann.sees("party/bob-2")
        await ann.press("enter")
        await ann.sees("Apply #2?")  # nothing proves that bob made it
        await ann.press("ctrl+y")
        await ann.sees("Applied 2 files")
        await ann.enter("/share")
        await ann.sees("Share the change of #2?", "M steps.py +1 −2", "A zeta.txt +1")
        await ann.press("ctrl+y")
        await ann.sees("change-1-bob.patch")
    assert git(checkout, "show", "party/bob-2:steps.py") == AFTER
    assert git(checkout, "status", "--short") == ""


async def test_sharing_lists_the_files_that_are_only_named(team, screen, patch):
    bob, change = await HandRunner(team.bob).serve(), decode(patch)
    change.origin = Origin(omitted=[Omitted(b"deal.pem", "secret")], in_place=True)
    await team.ann.send("general", "@bob fix it")
    await answer_with(bob, change.encode())
    async with screen(NARROW) as ann:
        await ann.sees("2 files")
        await ann.enter("/share 1")
        await ann.sees("anyone's", "A zeta.txt +1", "deal.pem · only named")


async def test_a_change_that_grew_behind_the_question_is_not_shared(team, screen):
    async def captured(patch):
        upload = await team.bob.run(transfer.upload("change", pack(patch)))
        return Captured(1, 1, 0, upload=upload, sealed=False)

    bob, begun = await HandRunner(team.bob).serve(), adding("first", "a start")
    await team.ann.send("general", "@bob fix it")
    job = await bob.begin()
    await team.bob.call(KeepChange(job.delivery, job.fence, await captured(begun)))
    async with screen() as ann:
        await ann.sees("fix it")
        await ann.enter("/share 1")
        await ann.sees("A first +1")
        await bob.finish(job, "done", change=await captured(begun + adding("salary", "mine")))
        await ann.press("ctrl+y")
        await ann.sees("Nothing was shared")


async def test_an_apply_is_not_held_until_the_relay_is_back(team, patch, checkout, tmp_path):
    bob, link = await HandRunner(team.bob).serve(), await Proxy(team.relay.port).start()
    await team.ann.send("general", "@bob fix it")
    await answer_with(bob, patch)
    machine = machine_for(tmp_path / "far", link, team.ann)
    machine.checkout = checkout
    async with seated(machine) as ann:
        await ann.enter("/diff 2")
        await ann.sees("Change #2 · bob")
        link.close()
        await ann.until(lambda: ann.ui.store.outage)
        await ann.press("ctrl+y")
        await ann.sees("Try again when it is back")


async def test_a_half_typed_branch_name_is_not_offered_for_another_change(team, screen, patch):
    bob = await HandRunner(team.bob).serve()
    for _ in range(2):
        await team.ann.send("general", "@bob fix it")
        await answer_with(bob, patch)
    for seq in 2, 4:
        async with screen() as ann:
            await ann.enter(f"/branch {seq}")
            await ann.sees("Onto a branch")
            await ann.press("x")
            assert ann.ui.dialog.editor.value == f"party/bob-{seq}x"


async def test_a_revision_that_does_not_apply_alone_leads_to_its_thread(
    team, screen, patch, checkout
):
    revision = (
        b"diff --git a/zeta.txt b/zeta.txt\n--- a/zeta.txt\n+++ b/zeta.txt\n"
        b"@@ -1 +1 @@\n-last \x1b[2J\n+revised\n"
    )
    bob = await HandRunner(team.bob).serve()
    await team.ann.send("general", "@bob fix it")
    await answer_with(bob, patch)
    await team.ann.send("general", "@bob revise it", reply_to=2)
    await answer_with(bob, revision)
    async with screen() as ann:
        await ann.sees("/diff 4")
        await ann.enter("/apply 4")
        await ann.sees("Apply #4?", "It builds on earlier")
        await ann.press("escape")
        await ann.enter("/diff 4")
        await ann.sees("Change #4")
        await ann.press("T")
        await ann.sees("Thread of #4")
        await ann.press("ctrl+y")
        await ann.sees("Apply #4?")
        await ann.press("ctrl+y")
        await ann.sees("Applied 2 files")
    assert (checkout / "zeta.txt").read_text() == "revised\n"


async def test_a_bakeoff_ends_in_keeping_one_which_can_be_undone(team, screen, patch, checkout):
    bob, api = await HandRunner(team.bob).serve(), await HandRunner(team.api).serve()
    other = b"--- /dev/null\n+++ b/other.txt\n@@ -0,0 +1 @@\n+another way\n"
    async with screen() as ann:
        await ann.enter("@bob @api fix it")
        await answer_with(bob, other)
        await answer_with(api, patch, cost_usd=0.25)
        await ann.sees("± 2 files")
        await ann.enter("/bakeoff 3")  # an answer opens it at its own column
        await ann.sees("another way", "total * 1", "$0.25", "keep this one")
        await ann.press("ctrl+y")
        await ann.sees("Apply #3?")
        await ann.press("ctrl+y")
        await ann.sees("Applied 2 files", "↳ api fixed")
        assert git(checkout, "status", "--short").split() == ["M", "steps.py", "??", "zeta.txt"]
        await ann.enter("/reverse 3")
        await ann.sees("Take out #3?")
        await ann.press("ctrl+y")
        await ann.sees("Took the change out")
    assert git(checkout, "status", "--short") == ""


def adding(name, text):
    return f"--- /dev/null\n+++ b/{name}\n@@ -0,0 +1 @@\n+{text}\n".encode()


async def test_a_contestant_is_kept_with_its_revision_and_gives_way_to_another(
    team, screen, checkout
):
    bob, api = await HandRunner(team.bob).serve(), await HandRunner(team.api).serve()
    await team.ann.send("general", "@bob @api fix it")
    await answer_with(bob, adding("first", "a draft"))
    await answer_with(api, adding("other", "another way"))
    async with screen() as ann:
        await ann.enter("/bakeoff 2")
        await ann.sees("a draft", "another way")
        await team.ann.send("general", "@bob revise it", reply_to=2)
        await ann.sees("then #4")
        await answer_with(bob, adding("second", "polished"), "revised")
        await ann.sees("with its revision, #5", "a draft", "polished", gone=["then #4"])
        await ann.press("ctrl+y")
        await ann.sees("Apply #1?")
        await ann.press("ctrl+y")
        await ann.sees("Applied 2 files", "↳ bob revised")
        await ann.enter("/apply 3")
        await ann.sees("Instead of the other?", "The change of bob@acme")
        await ann.press("enter")
        await ann.sees("Take out #1?")
        await ann.press("ctrl+y")
        await ann.sees("Apply #3?")
        await ann.press("ctrl+y")
        await ann.sees("Applied 1 file")
    assert git(checkout, "status", "--short") == "?? other\n"


async def test_taking_out_one_of_two_that_were_kept_says_what_the_other_lost(
    team, screen, checkout
):
    bob, api = await HandRunner(team.bob).serve(), await HandRunner(team.api).serve()
    await team.ann.send("general", "@bob @api fix it")
    await answer_with(bob, adding("both", "the same") + adding("first", "a draft"))
    await answer_with(api, adding("both", "the same") + adding("other", "another way"))
    for name, text in {"both": "the same", "first": "a draft", "other": "another way"}.items():
        (checkout / name).write_text(f"{text}\n")
    async with screen((160, 40)) as ann:
        await ann.enter("/reverse 2")
        await ann.sees("Take out #2?")
        await ann.press("ctrl+y")
        await ann.sees("in the change of api@acme too", "/bakeoff 1")
    assert git(checkout, "status", "--short") == "?? other\n"


async def test_a_kept_contestant_that_was_edited_since_is_not_mixed_in_unasked(
    team, screen, checkout
):
    bob, api = await HandRunner(team.bob).serve(), await HandRunner(team.api).serve()
    await team.ann.send("general", "@bob @api fix it")
    header = b"diff --git a/first b/first\nnew file mode 100644\n"
    await answer_with(bob, header + adding("first", "a draft"))
    await answer_with(api, adding("other", "another way"))
    (checkout / "first").write_text("a draft\nand my own line\n")
    async with screen() as ann:
        await ann.sees("/diff 3")
        await ann.enter("/apply 3")
        await ann.sees("Instead of the other?", "Change nothing", "Keep both")
        await ann.press("enter")
        await ann.sees("/diff 3", gone=["Instead of the other?"])
        assert not (checkout / "other").exists()
        await ann.enter("/apply 3")
        await ann.sees("Instead of the other?", "Keep both")
        await ann.press("down", "enter")
        await ann.sees("Apply #3?")
        await ann.press("ctrl+y")
        await ann.sees("Applied 1 file")
    assert git(checkout, "status", "--short") == "?? first\n?? other\n"


async def test_a_contestant_that_only_did_the_work_when_asked_again_is_kept(team, screen, checkout):
    bob = await HandRunner(team.bob).serve()
    await team.ann.send("general", "@bob @api fix it")
    await bob.finish(await bob.begin(), "which file?")
    await team.ann.send("general", "@bob any", reply_to=2)
    await answer_with(bob, adding("first", "done late"))
    async with screen() as ann:
        await ann.sees("/diff 4")
        await ann.enter("/bakeoff 2")
        await ann.sees("which file?", "done late")
        await ann.press("ctrl+y")
        await ann.sees("Apply #1?")
        await ann.press("ctrl+y")
        await ann.sees("Applied 1 file")
    assert (checkout / "first").read_text() == "done late\n"


async def test_a_bakeoff_says_that_its_agents_shared_a_folder(team, screen):
    for agent in team.bob, team.api:
        await agent.call(Describe("command", machine="box", folder="~/shop"))
    bob, api = await HandRunner(team.bob).serve(), await HandRunner(team.api).serve()
    await team.ann.send("general", "@bob @api fix it")
    await answer_with(bob, adding("first", "one way"))
    await answer_with(api, adding("other", "another way"))
    async with screen() as ann:
        await ann.enter("/bakeoff 1")
        await ann.sees("took turns in one folder")


async def test_a_contestants_question_is_answered_from_the_bakeoff(team, screen):
    bob = await HandRunner(team.bob).serve()
    await team.ann.send("general", "@bob @api fix it")
    job = await bob.begin()
    await team.bob.call(AskApproval(job.delivery, job.fence, "Bash", "make clean"))
    async with screen() as ann:
        await ann.enter("/bakeoff 1")
        await ann.sees("Bakeoff · #1", "Ctrl+G decide")
        await ann.press("ctrl+g")
        await ann.sees("had asked, in #1")
        await ann.press("1")
        await ann.sees("Bakeoff · #1")
    assert not await team.ann.call(ListDecisions())


async def test_an_answer_that_arrives_names_its_branch(team, screen):
    bob = await HandRunner(team.bob).serve()
    async with screen() as ann:
        await ann.enter("@bob fix it")
        await answer_with(bob, adding("first", "x"), branch="party/bob/one")
        await ann.sees("/diff 2 · in worktree party/bob/one")


async def test_a_conflict_is_offered_marked_and_an_erased_change_is_not(
    team, screen, patch, checkout
):
    bob = await HandRunner(team.bob).serve()
    (checkout / "zeta.txt").write_text("mine\n")
    async with screen() as ann:
        await ann.enter("@bob fix it")
        await answer_with(bob, patch)
        await ann.sees("± 2 files")
        await ann.enter("/apply 2")
        await ann.sees("Apply #2?", "conflicts with zeta.txt")
        await ann.press("ctrl+y")
        await ann.sees("Conflicts", "is as you had it")
        await ann.press("escape")
        await team.ann.call(Redact("general", 1))
        await ann.sees("erased message 1", gone=["± 2 files"])
        await ann.enter("/diff 2")
        await ann.sees("does not apply to #2")
    assert (checkout / "zeta.txt").read_text() == "mine\n"
    assert (checkout / "zeta.txt.theirs").exists()


@pytest.mark.parametrize(("asker", "offered"), [("sam", False), ("ann", True)])
async def test_anothers_change_is_offered_only_if_it_can_be_read(team, screen, asker, offered):
    sam = await team.relay.human("sam")
    runner = await HandRunner(await team.relay.agent(sam, "far")).serve()
    await sam.call(SetGrant("far", "ann", "workspace-write"))
    async with screen() as ann:
        await (sam if asker == "sam" else team.ann).send("general", "@far fix it")
        await answer_with(runner, adding("first", "x"), branch="party/far/one")
        await ann.sees(f"−0{' · /diff 2' * offered} · in worktree party/far/one")


async def test_two_agents_in_one_folder_are_pointed_out_before_sending(team, screen):
    for agent in team.bob, team.api:
        await agent.call(Describe("claude", machine="box", folder="~/shop", in_place=True))
    async with screen() as ann:
        await ann.press(*"@bob @api go")
        await ann.sees("bob and api share a folder")
