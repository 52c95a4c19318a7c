"""The screen does what was meant."""

import io
import zipfile

import pytest

from party_tui.state import attachments
from relay.errors import Refusal
from relay.protocol.decisions import AskOwner
from tests.relay.hand_runner import HandRunner
from tests.tui.seat import log_of


async def answered(team, seat, runner, text, answer="done"):
    await seat.enter(text)
    await runner.finish(await runner.begin(), answer)
    await seat.sees("goes on with bob")


async def test_typing_after_an_answer_goes_on_in_its_thread_until_one_key_leaves(team, screen):
    bob = await HandRunner(team.bob).serve()
    async with screen() as ann:
        await answered(team, ann, bob, "@bob fix it")
        await answered(team, ann, bob, "also update the docs", "both done")
        await ann.press("ctrl+n", *"hello")
        await ann.sees("a new thread", "wakes nobody · Alt+r replies")
        await ann.press("enter")
        log = await log_of(team.ann, lambda found: len(found) == 5)
    assert [(each.thread, len(each.deliveries)) for each in log[2::2]] == [(1, 1), (5, 0)]


async def test_an_answer_that_arrives_while_typing_does_not_take_the_text(team, screen):
    bob = await HandRunner(team.bob).serve()
    async with screen() as ann:
        await ann.enter("@bob fix it")
        job = await bob.begin()
        await ann.press(*"lunch")
        await bob.finish(job, "done")
        await ann.sees("bob ✓ answered")
        await ann.enter("?")
        log = await log_of(team.ann, lambda found: len(found) == 3)
    assert (log[-1].reply_to, log[-1].deliveries) == (None, [])


async def test_naming_a_colleague_after_an_answer_starts_a_thread(team, screen):
    bob = await HandRunner(team.bob).serve()
    await team.relay.human("raj")
    async with screen() as ann:
        await answered(team, ann, bob, "@bob fix it")
        await ann.enter("@raj lunch?")
        log = await log_of(team.ann, lambda found: found[-1].body == "@raj lunch?")
    assert log[-1].reply_to is None


async def test_another_owners_decision_says_whom_it_waits_for(team, screen):
    raj = await team.relay.human("raj")
    helper = await team.relay.agent(raj, "helper")
    await team.bob.call(AskOwner("general", "Mine?"))
    await helper.call(AskOwner("general", "Theirs?"))
    async with screen() as ann:
        await ann.sees("waiting for raj")
        await ann.press("escape", "ctrl+g")
        await ann.sees("That waits for raj, not for you")


async def test_the_chat_has_the_room_while_there_is_nothing_to_decide(team, screen):
    async with screen((140, 30)) as ann:
        await ann.until(lambda: ann.ui.chat.size.width > 100)
        await team.bob.call(AskOwner("general", "Which?"))
        await ann.sees("Decisions 1 for you")


@pytest.fixture
def files(tmp_path, monkeypatch):
    (folder := tmp_path / "files" / "logs").mkdir(parents=True)
    for name in "a b.txt", "c.txt", "[d].md", "logs/e.log", "logs/.env":
        (folder.parent / name).write_text(name)
    (folder / "link").symlink_to(folder.parent / "c.txt")
    monkeypatch.chdir(folder.parent)
    return folder.parent


@pytest.mark.parametrize(
    ("typed", "names"),
    [
        ("a b.txt", ["a b.txt"]),
        (r"a\ b.txt c.txt", ["a b.txt", "c.txt"]),
        ("'a b.txt' [d].md", ["a b.txt", "[d].md"]),
        ("*.txt", ["a b.txt", "c.txt"]),
        ("file://HERE/a%20b.txt", ["a b.txt"]),
    ],
)
def test_paths_as_they_are_typed_or_dropped(files, typed, names):
    assert [path.name for path in attachments.paths_in(typed.replace("HERE", str(files)))] == names


def test_a_missing_one_among_several_is_named(files):
    with pytest.raises(Refusal, match=r"Cannot read x\.txt"):
        attachments.paths_in("c.txt x.txt")


def test_a_folder_is_zipped_without_hidden_files_or_links(files):
    name, data = attachments.read(files / "logs")
    assert (name, zipfile.ZipFile(io.BytesIO(data)).namelist()) == ("logs.zip", ["logs/e.log"])


async def test_several_files_go_with_one_message(team, screen, files):
    async with screen() as ann:
        await ann.enter("/attach c.txt logs")
        await ann.sees("c.txt, logs.zip", gone=["Uploading"])
        await ann.enter("here")
        (message,) = await log_of(team.ann, bool)
    assert [file.name for file in message.attachments] == ["c.txt", "logs.zip"]


async def test_what_concerns_this_machine_is_answered_by_the_command(screen):
    async with screen() as ann:
        await ann.enter("/worktrees")
        await ann.sees("No agent of this home has a worktree")
        await ann.press("escape")
        await ann.enter("/web forget 0")
        await ann.sees("✗ No paired device")
