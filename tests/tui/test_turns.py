"""Watching a turn, and steering it."""

import pytest

from relay.protocol.chat import Redact
from relay.protocol.steps import ReportSteer
from runner.harness.steps import Text, Todo, TodoList, ToolResult, ToolUse
from runner.serve.steps.recorder import Recorder
from tests.chaos.proxy import Proxy
from tests.relay.hand_runner import HandRunner
from tests.tui.seat import NARROW, log_of, machine_for, seated


class Running:
    """Ann's request 1, whose turn has made one call and is in a second."""

    async def start(self, team, machine):
        team.bob.keys = machine.home.keys(machine.identity).for_agent("bob")
        self.runner = await HandRunner(team.bob).serve()
        await team.ann.send("general", "@bob fix it")
        self.job = await self.runner.begin()
        self.steps = Recorder(team.bob, self.job)
        self.takes(
            TodoList((Todo("Reproduce", "completed"), Todo("Mend the parser", "in_progress"))),
            Text("t", "Looking "),
            Text("t", "**closely**"),
            ToolUse("1", "Bash", "cat secrets"),
            ToolResult("1", "first line\n\x1b[2Jlast line"),
            ToolUse("2", "Bash", "make test"),
        )
        return self

    def takes(self, *steps):
        for step in steps:
            self.steps.add(step)

    async def end(self, body="done"):
        self.steps.close()
        await self.runner.finish(self.job, body)
        await self.steps.drain()


@pytest.fixture
async def turn(team, machine):
    return await Running().start(team, machine)


async def test_a_turn_is_joined_part_way_followed_and_read_afterwards(screen, turn):
    async with screen() as ann:
        await ann.sees("✓ Bash cat secrets  last line", "► Bash make test", pane="chat")
        await ann.enter("/log")
        await ann.sees("Turn #1", "Looking closely", "► Mend the parser", gone=["first line"])
        turn.takes(ToolResult("2", "2 failed", failed=True), Text("u", "Hm."))
        await ann.sees("✗ Bash make test  2 failed", "Hm.")
        await ann.press("up", "up", "up", " ")
        await ann.sees("▏first line")
        await turn.end()
        await ann.sees("✓ answered", "take over")
        await ann.press("escape")
        await ann.sees("bob ✓ answered", gone=["make test"], pane="chat")
    async with screen(NARROW) as ann:
        await ann.enter("/log 2")
        await ann.sees("Looking closely", "✗ Bash make test", "to do 1/2  Mend the parser")


async def test_an_open_turn_shows_how_it_ended_while_the_screen_was_cut_off(team, tmp_path):
    link = await Proxy(team.relay.port).start()
    machine = machine_for(tmp_path / "far", link, team.ann)
    turn = await Running().start(team, machine)
    async with seated(machine) as ann:
        await ann.enter("/log")
        await ann.sees("Turn #1", "► Bash make test", "s steer")
        link.close()
        await ann.press(*"sleft", "enter")
        await ann.sees("» left", "not sent yet", "the relay is out of reach")
        await turn.end()
        await link.start()
        await ann.sees("Turn #1", "✓ answered", "take over", gone=["s steer"])
        await ann.sees("now request #3", gone=["not sent yet", "out of reach"])
    link.close()


async def test_a_colleague_sees_only_the_tools_names(team, tmp_path, turn):
    raj = await team.relay.human("raj")
    async with seated(machine_for(tmp_path / "raj", team.relay, raj)) as seat:
        await seat.enter("/log")
        await seat.sees("are its owner's", "Bash", gone=["secrets", "closely", "steer"])


async def test_steps_leave_the_screen_with_their_request(team, screen, turn):
    async with screen() as ann:
        await ann.enter("/log")
        await ann.sees("Turn #1", "cat secrets")
        await team.ann.call(Redact("general", 1))
        await ann.sees("were erased", gone=["secrets", "fix it"])


async def test_a_reply_is_queued_or_told_now_and_the_room_shows_it_taken(team, screen, turn):
    async with screen() as ann:
        await ann.enter("/reply 1")
        await ann.sees("Enter queue it · Ctrl+S tell bob now")
        await ann.enter("then the docs")
        await ann.press(*"wrong approach")
        await ann.sees("wakes nobody · Ctrl+S tell bob now")
        await ann.press("ctrl+s")
        _, queued, told = await log_of(team.ann, lambda found: len(found) == 3)
        fates = [(m.reply_to, m.deliveries[0].to, m.deliveries[0].steer) for m in (queued, told)]
        assert fates == [(1, "bob@acme", None), (1, "bob@acme", "waiting")]
        await ann.enter("/log 1")
        await ann.sees("» wrong approach", "not taken yet")
        await team.bob.call(ReportSteer(told.deliveries[0].id, True))
        await ann.sees("Turn #1", gone=["not taken yet"])
        await ann.press(*"sstop", "ctrl+r")
        *_, last = await log_of(team.ann, lambda found: len(found) == 4)
    assert (last.body, last.reply_to, last.deliveries[0].steer) == ("stop", 1, "waiting")


async def test_a_reply_to_one_agents_answer_is_not_told_to_its_rival(team, screen):
    bob, api = await HandRunner(team.bob).serve(), await HandRunner(team.api).serve()
    await team.ann.send("general", "@bob @api fix it")
    await api.begin()
    await bob.finish(await bob.begin(), "fixed")
    async with screen() as ann:
        await ann.sees("fixed", "running")
        await ann.enter("/reply 2")
        await ann.sees("↳ bob fixed", "wakes bob")
        await ann.press(*"@api stop")
        await ann.sees("tell api now")


async def test_a_steer_with_no_turn_to_take_it_stays_in_the_box(screen):
    async with screen() as ann:
        await ann.press(*"stop", "ctrl+s")
        await ann.sees("No one turn of yours is running")
        assert ann.ui.composer.text == "stop"


async def test_starting_afresh_asks_for_a_new_session(team, screen):
    bob = await HandRunner(team.bob).serve()
    async with screen() as ann:
        await ann.press("ctrl+n")
        await ann.enter("@bob hello")
        assert (await bob.claim()).new_session
