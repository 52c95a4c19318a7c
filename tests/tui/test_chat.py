import asyncio
import base64
import re

import pytest

from party_tui.state import log
from relay import limits
from relay.protocol.channels import CreateChannel, ListChannels
from relay.protocol.chat import Redact, Send
from relay.protocol.model import Message, Page
from relay.protocol.wrapup import StartWrapup
from tests.relay.hand_runner import HandRunner
from tests.support import PATIENCE
from tests.tui.seat import MEDIUM, log_of


async def fill(person, count, start=1):
    numbers = range(start, start + count)
    await asyncio.gather(*(person.submit(Send("general", f"line {n}.")) for n in numbers))


def lines_in_view(seat):
    return [int(number) for number in re.findall(r"line (\d+)\.", seat.pane("chat"))]


async def test_a_request_shows_its_fate_in_place(team, screen):
    async with screen() as ann:
        await ann.enter("@bob run the tests")
        await ann.sees("bob ○ queued · offline", pane="chat")
        bob = await HandRunner(team.bob).serve()
        job = await bob.begin()
        await bob.renew(job, "Bash: pytest")
        await ann.sees("► running", "· Bash: pytest", pane="chat")
        await ann.sees("working", "Bash: pytest", pane="presence")
        await bob.finish(job, "all green", seconds=41, cost_usd=0.07)

        await ann.sees("bob ✓ answered in 41 s · $0.07", "◆ bob agent", "all green", pane="chat")


async def test_a_failure_says_why_and_can_be_retried_then_cancelled(team, screen):
    bob = await HandRunner(team.bob).serve()
    async with screen() as ann:
        await ann.enter("@bob deploy")
        await bob.turn("", outcome="failed", reason="command_failed", detail="disk is full")
        await ann.sees("✗ failed · command failed · disk is full", "Request 1")
        await ann.press("escape", "up", "R")
        await bob.begin()
        await ann.sees("► running")
        await ann.press("x", "y", "enter")
        assert "Cancel #1?" in ann.text
        await ann.press("ctrl+y")

        await team.ann.until_state(1, "cancelled")


async def test_it_opens_at_the_newest_message_a_key_from_the_first_unread(team, screen):
    await fill(team.ann, 100)
    raj = await team.relay.human("raj")
    await team.ann.send("general", "the last one that I saw")
    async with screen() as ann:
        await team.ann.until(ListChannels(), lambda found: found[0].read_seq == found[0].last_seq)
    await fill(raj, 300, start=1001)

    async with screen() as ann:
        await ann.sees("line 1300.", "first unread")
        await ann.press("alt+u")
        await ann.sees("new messages", "line 1001.", "the last one that I saw")


async def test_history_pages_back_to_the_start_in_bounded_memory(team, screen, monkeypatch):
    monkeypatch.setattr(log, "MOST_MESSAGES", 300)
    await fill(team.ann, 500)
    async with screen() as ann:
        await ann.sees("line 500.")
        seen = set(lines_in_view(ann))
        while 1 not in seen:
            await ann.until(lambda: not ann.ui.chat.at_start)
            seen.update(lines_in_view(ann))
            await ann.press("pageup")
            seen.update(lines_in_view(ann))

        assert seen == set(range(1, 501))
        assert len(ann.ui.room.here.log.messages) <= 300
        await ann.press("escape", "G")
        await ann.sees("line 500.")
        await team.ann.send("general", "still live")
        await ann.sees("still live")


@pytest.mark.parametrize("size", [1, 10_000, 60_000, limits.BODY])
def test_a_reader_in_the_middle_of_a_full_window_loads_nothing(size):
    window, body = log.Log("general"), "x" * size
    window.start_over(Page("general", [], False, 0), forward=False)
    for seq in range(1, 1100):
        window.add_posted(Message(channel="general", seq=seq, ts="", body=body))
    assert 0 < window.margin < len(window.messages) // 2


async def test_scroll_back_keeps_its_place_through_a_flood_and_a_resize(team, screen, monkeypatch):
    monkeypatch.setattr(log, "MOST_MESSAGES", 300)
    await fill(team.ann, 150)
    async with screen() as ann:
        await ann.sees("line 150.")
        await ann.press("pageup")
        before = lines_in_view(ann)
        await fill(team.ann, 400, start=151)
        await ann.sees(f"↓ {550 - before[-1]} newer")
        assert lines_in_view(ann) == before

        await ann.pilot.resize_terminal(*MEDIUM)
        await ann.until(lambda: len(lines_in_view(ann)) < len(before))
        assert lines_in_view(ann)[0] == before[0]


async def test_search_jumps_to_the_hit_in_context(team, screen):
    await fill(team.ann, 100)
    await team.ann.send("general", "the 注文 table is locked")
    await fill(team.ann, 200, start=102)
    async with screen() as ann:
        await ann.press("ctrl+f", *"注文", "enter")

        await ann.sees("▌  the 注文 table is locked", "line 100.", "line 102.", pane="chat")
        await ann.sees("r reply", "t thread", "y copy")


async def test_a_long_message_is_folded_until_asked_for(team, screen):
    await team.ann.send("general", "\n".join(f"line {n}." for n in range(1, 41)))
    async with screen() as ann:
        await ann.sees("line 18.", "22 more lines", gone=["line 19."])
        await ann.press("escape", " ")
        await ann.sees("line 19.", gone=["more lines"])


async def test_the_largest_message_opens_in_a_reader(team, screen):
    await team.ann.send("general", "```python\n" + "x = [1]\n" * 32_000 + "```\nthe very end")
    async with screen() as ann:
        await ann.sees("KiB in all")
        await ann.press("escape", " ")
        await ann.sees("#1 from ann", "x = [1]", gone=["KiB in all"])
        await ann.press("end")
        await ann.sees("the very end")


async def test_a_thread_shows_only_itself_and_typing_replies_in_it(team, screen):
    await team.ann.send("general", "about lunch")
    await team.ann.send("general", "about the build")
    await team.bob.send("general", "it is red", reply_to=2)
    async with screen() as ann:
        await ann.press("escape", "t")
        await ann.sees("thread #2", "it is red", "about the build", gone=["lunch"])
        await ann.enter("since when?")

        reply = (await log_of(team.ann, lambda found: len(found) == 4))[-1]
        assert (reply.thread, reply.deliveries[0].to) == (2, "bob@acme")
        await ann.press("escape", "escape")
        await ann.sees("lunch", "since when?", gone=["thread #2"])


async def test_copy_gives_the_terminal_the_text(team, screen):
    await team.ann.send("general", "**é** `x`")
    async with screen() as ann:
        await ann.press("escape", "y")
        assert f"\x1b]52;c;{base64.b64encode('**é** `x`'.encode()).decode()}\a" in ann.app.written


async def test_an_erased_message_leaves_the_screen_and_its_quotes(team, screen):
    await team.ann.send("general", "the key is hunter2")
    await team.ann.send("general", "filler")
    await team.bob.send("general", "careful", reply_to=1)
    async with screen() as ann:
        await ann.until(lambda: ann.text.count("hunter2") == 2)
        await ann.enter("/redact 1")
        await ann.press("ctrl+y")
        await ann.sees("This message was erased.", gone=["hunter2"])


async def test_a_message_erased_while_the_relay_was_away_is_gone_afterwards(team, screen):
    await team.ann.send("general", "the key is hunter2")
    async with screen() as ann:
        await ann.sees("hunter2")
        await team.relay.restart()
        await team.ann.call(Redact("general", 1))
        await ann.sees("This message was erased.", gone=["hunter2"])


async def test_counts_agree_with_the_relay_and_a_mention_calls_me(team, screen):
    await team.ann.call(CreateChannel("ops"))
    raj = await team.relay.human("raj", channel="ops")
    async with screen() as ann:
        await raj.send("ops", "hello")
        await raj.send("ops", "@ann look")
        await ann.sees("@1", pane="channels")
        stored = (await team.ann.call(ListChannels()))[1]
        assert ann.ui.room.channels["ops"] == stored
        assert "\x1b]9;party-tui: raj in #ops: @ann look\a\a" in ann.app.written
        assert "\x1b]2;(1) #general · party-tui\a" in ann.app.written

        await ann.press("alt+i")
        await ann.sees("raj mentioned you in #ops", "@ann look", pane="inbox")
        await ann.press("enter")
        await ann.sees("▌  @ann look", pane="chat")
        await team.ann.until(ListChannels(), lambda found: found[1].mentions == 0)


async def test_a_bakeoff_puts_the_answers_side_by_side(team, screen):
    bob, api = await HandRunner(team.bob).serve(), await HandRunner(team.api).serve()
    await team.ann.send("general", "@bob @api which queue?")
    await bob.turn("use redis", seconds=4, cost_usd=0.02)
    async with screen() as ann:
        await ann.enter("/bakeoff")
        await ann.sees("Bakeoff", "Its answer will show here.")
        await api.turn("use postgres", seconds=9, cost_usd=0.11)

        await ann.until(lambda: re.search(r"use redis .* use postgres", ann.text))
        assert re.search(r"in 4 s · \$0.02 .* in 9 s · \$0.11", ann.text)


async def test_grouped_messages_keep_their_numbers_and_a_request_its_heading(team, screen):
    for body in "first", "second", "@bob third":
        await team.ann.send("general", body)
    await team.ann.call(StartWrapup("general", "shipped", ["bob"]))
    async with screen() as ann:
        await ann.sees("shipped", pane="chat")

        assert re.search(r"first *\n +second +#2\n", ann.pane("chat"))
        assert re.findall(r"● ann .* #(\d)", ann.pane("chat")) == ["1", "3", "4"]


async def test_a_key_held_down_does_not_keep_new_messages_off_the_screen(team, screen):
    async with screen() as ann, asyncio.timeout(PATIENCE):
        await ann.press("backspace")
        sent = team.bob.submit(Send("general", "meanwhile"))
        while "meanwhile" not in ann.pane("chat"):
            await ann.press("backspace")
        await sent
