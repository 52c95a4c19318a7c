"""The room changes while someone is typing, or has a dialog open."""

import asyncio
import re

from party_tui.state.drafts import Draft, Drafts
from relay.protocol.channels import AddToChannel, CreateChannel, RemoveFromChannel
from relay.protocol.chat import History, Redact, Send
from relay.protocol.decisions import AskOwner, Decide
from relay.protocol.guards import SetGrant
from relay.protocol.mailbox import MarkRead
from relay.protocol.work import Close
from relay.server.process import admin
from relay.transport import transfer
from tests.relay.hand_runner import HandRunner
from tests.relay.test_backup import go_back
from tests.tui.seat import bodies, log_of, machine_for, seated


async def test_a_reply_to_a_message_that_a_restore_lost_comes_back(team, screen, tmp_path):
    admin.backup(team.relay.data, tmp_path / "backup")
    await team.bob.send("general", "lost in the restore")
    async with screen() as ann:
        await ann.enter("/thread 1")
        await ann.enter("/reply 1")
        await ann.sees("↳ bob")
        await ann.press(*"agreed")
        await go_back(team.relay, tmp_path / "backup")
        await team.api.send("general", "unrelated")
        await ann.until(lambda: "unrelated" in ann.pane("chat"))

        await ann.press("enter")
        await ann.sees("no message 1", "agreed")
    assert await bodies(team.ann, 1) == ["unrelated"]


async def test_a_gap_in_the_numbers_is_neither_counted_nor_hides_what_is_new(
    team, screen, tmp_path
):
    sam = await team.relay.human("sam")
    await sam.send("general", "old")
    await team.ann.call(MarkRead("general", 1))
    admin.backup(team.relay.data, tmp_path / "backup")
    await go_back(team.relay, tmp_path / "backup")
    await asyncio.gather(*(sam.send("general", f"new {n}") for n in range(80)))
    async with screen() as ann:
        await ann.sees("new 79")
        await ann.press("escape", "u")
        await ann.sees("old", "new messages", "new 0", " newer")
        footnote = "".join(text for text, _ in ann.ui.chat.footnote())
        assert 0 < int(re.search(r"↓ (\S+) newer", footnote)[1]) < 80


async def test_an_answer_to_a_decision_that_was_settled_stays_in_its_dialog(team, screen):
    asked = await team.bob.call(AskOwner("general", "Which key?"))
    async with screen() as ann:
        await ann.sees("1 to decide")
        await ann.press("ctrl+g", *"the one in ")
        await team.ann.call(Decide("general", asked.seq, "any"))
        await ann.sees("settled meanwhile")
        await ann.enter("the vault")
        await ann.until(lambda: ann.ui.dialog and ann.ui.dialog.is_mounted)
        await ann.sees("the one in the vault")
    assert await bodies(team.ann, 2) == ["Which key?", "any"]


async def test_a_refused_verdict_keeps_its_note(team, screen):
    contract = await team.ann.send("general", "@bob build it", contract=True)
    await (await HandRunner(team.bob).serve()).turn("built")
    async with screen() as ann:
        await ann.enter("/verdict 1")
        await ann.sees("Verdict on #1")
        await ann.enter("revise")
        await ann.sees("Why?")
        await team.ann.call(Close("general", contract.seq, "accepted"))
        await ann.enter("it fails on zero")
        await ann.sees("was closed as accepted", "it fails on zero")


async def test_the_screen_stays_on_a_channel_that_is_lost_in_mid_sentence(team, tmp_path):
    carl = await team.relay.human("carl")
    await team.ann.call(CreateChannel("secret"))
    await team.ann.call(AddToChannel("secret", "carl"))
    machine = machine_for(tmp_path / "carl", team.relay, carl)
    async with seated(machine, channel="secret") as seat:
        await seat.press(*"the salary is")
        await team.ann.call(RemoveFromChannel("secret", "carl"))
        await seat.sees("no longer in #secret")
        await seat.enter(" 90k")
        await seat.sees("no channel called #secret", "the salary is 90k")
        assert (await team.ann.call(History("general"))).messages == []

        await team.ann.call(AddToChannel("secret", "carl"))
        await team.ann.send("secret", "welcome back")
        await seat.sees("welcome back", pane="chat")


async def test_a_lost_channel_shows_nothing_as_still_going_on(team, tmp_path):
    carl = await team.relay.human("carl")
    await carl.send("general", "@bob go")
    async with seated(machine_for(tmp_path / "carl", team.relay, carl)) as seat:
        await seat.sees("queued", "api-tests")
        await team.ann.call(RemoveFromChannel("general", "carl"))
        await seat.sees("no longer in #general", "@bob go", gone=["queued", "api-tests"])


async def test_a_guest_answers_in_a_thread_that_began_before_they_came(team, tmp_path):
    root = await team.ann.send("general", "before")
    gus = await team.relay.human("gus", org="initech")
    since = await team.ann.call(Send("general", "any idea?", reply_to=root.seq))
    async with seated(machine_for(tmp_path / "gus", team.relay, gus)) as seat:
        await seat.enter(f"/thread {since.seq}")
        await seat.sees("thread #1", "any idea?", gone=["joined as a guest"])
        await seat.enter("the cache")
        await bodies(team.ann, 4)
    answer = (await team.ann.call(History("general"))).messages[-1]
    assert (answer.body, answer.thread) == ("the cache", root.seq)


async def test_a_block_says_whom_it_leaves_in(team, screen):
    await team.relay.human("gus", org="initech")
    await team.ann.call(SetGrant("bob", "gus", "read-only"))
    async with screen() as ann:
        await ann.enter("/allow *@initech bob blocked")
        await ann.sees("blocked, but gus@initech keeps read-only")


async def test_a_message_for_a_channel_that_was_lost_is_shown_and_not_dropped(screen, machine):
    drafts = Drafts(machine.folder)
    drafts.queue(Send("gone", "last words"), Draft("last words"))
    drafts.close()
    async with screen() as ann:
        await ann.sees("Not sent to #gone", "last words")


async def test_text_in_a_thread_answers_what_was_there_when_it_was_begun(team, screen):
    first = await team.bob.send("general", "shall I?")
    async with screen() as ann:
        await ann.enter("/thread 1")
        await ann.sees("↳ bob")
        await ann.press(*"delete it")
        await team.api.send("general", "by the way", reply_to=first.seq)
        await ann.sees("by the way", pane="chat")
    async with screen() as ann:
        await ann.sees("delete it")
        await ann.press("enter")
        sent = (await log_of(team.ann, lambda found: len(found) == 3))[-1]
    assert (sent.reply_to, sent.deliveries[0].to) == (first.seq, "bob@acme")


async def test_a_preview_closes_when_its_message_is_erased(team, screen):
    file = await team.ann.run(transfer.upload("keys.txt", b"sk-SECRET"))
    sent = await team.ann.send("general", "here", files=[file])
    async with screen() as ann:
        await ann.enter("/preview 1")
        await ann.sees("sk-SECRET")
        await team.ann.call(Redact("general", sent.seq))
        await ann.sees("erased meanwhile", gone=["sk-SECRET"])


async def test_a_screen_that_only_watches_shows_no_other_screens_outbox(screen, machine):
    drafts = Drafts(machine.folder)
    drafts.queue(Send("general", "theirs"), Draft("theirs"))
    drafts.close()
    async with screen(read_only=True) as wall:
        assert "theirs" not in wall.text
    assert Drafts(machine.folder).outbox


async def test_a_draft_that_was_left_outlives_a_message_from_another_screen(team, screen, machine):
    async with screen() as staying:
        assert staying.ui.composer.draft == Draft()
        left = Drafts(machine.folder)
        left.put("general", Draft("a long thought"))
        left.close()
        await staying.press(*"ok")
        staying.ui.store.drafts.save()
        await staying.press("enter")
        assert await bodies(team.ann, 1) == ["ok"]

    async with screen() as ann:
        await ann.sees("a long thought")
        await ann.press("enter")
        await bodies(team.ann, 2)
    assert Drafts(machine.folder).get("general") == Draft()


async def test_a_steer_that_is_being_typed_outlives_quitting(team, screen):
    runner = await HandRunner(team.bob).serve()
    await team.ann.send("general", "@bob go")
    await runner.begin()
    async with screen() as ann:
        await ann.enter("/log 1")
        await ann.sees("Turn #1", "s steer")
        await ann.press("s", *"mind the cache")
        await ann.sees("mind the cache")
    async with screen() as ann:
        await ann.sees("mind the cache", "↳ ann")


async def test_an_erased_message_is_not_recalled(team, screen):
    async with screen() as ann:
        await ann.enter("harmless")
        await ann.enter("hunter2")
        await bodies(team.ann, 2)
        await ann.sees("hunter2", gone=["sending"])
        await team.ann.call(Redact("general", 2))
        await ann.sees("erased message 2")
        await ann.press("up")
        assert ann.ui.composer.value == "harmless"


def test_screens_that_close_with_a_draft_for_one_channel_keep_them_all(tmp_path):
    first, second, last = (Drafts(tmp_path) for _ in range(3))
    first.put("general", Draft("one", files={"1": "a.txt"}))
    second.put("general", Draft("two", reply_to=7))
    last.put("general", Draft("three", files={"2": "b.txt"}))
    for screen in first, second, last, last:
        screen.close()

    again = Drafts(tmp_path)
    assert again.get("general") == Draft("one\ntwo\nthree", 7, {"1": "a.txt", "2": "b.txt"})
    again.put("general", Draft("shorter"))
    again.close()
    assert Drafts(tmp_path).get("general") == Draft("shorter")


def test_two_screens_keep_each_others_draft_and_preferences(tmp_path):
    one, other = Drafts(tmp_path), Drafts(tmp_path)
    one.put("general", Draft("a long thought"))
    one.preferences.theme = "light"
    other.preferences.alerts = False
    one.close()
    other.put("general", Draft())
    other.close()
    one.close()

    kept = Drafts(tmp_path)
    assert kept.get("general").text == "a long thought"
    assert (kept.preferences.theme, kept.preferences.alerts) == ("light", False)
