"""Random keys, clicks, resizes and traffic must never crash the screen."""

import os
import random

import pytest

from party_tui.screen.table import TABLE
from relay.protocol.channels import AddToChannel, CreateChannel
from relay.protocol.chat import Send
from relay.protocol.decisions import AskOwner
from relay.transport import transfer
from tests.tui.seat import MEDIUM, NARROW, WIDE
from tests.tui.test_turns import Running

# These end the screen, or start other programs.
LEFT_OUT = {
    "quit",
    "as",
    "join",
    "serve",
    "editor",
    "open",
    "compare",
    "withdiff",
    "worktrees",
    "web",
}
COMMANDS = [each for each in TABLE.values() if each.name not in LEFT_OUT]
KEYS = [key for each in COMMANDS for key in each.keys if key not in ("ctrl+p", ":", "/")]
KEYS += [
    *"12界",
    "ctrl+y",
    "ctrl+s",
    *"][|fcv",
    "backspace",
    "left",
    *["escape", "enter", "up"] * 8,
]
ARGUMENTS = ["", "", "1", "3", "bob", "@bob x", "2h @bob x", "[/]", "²", "9" * 30, "ops", "\0", "-"]
PATCH = b"--- a/a.py\n+++ b/a.py\n@@ -1 +1 @@\n-a = 1\n+a = 2\n"
PATCH += b"--- /dev/null\n+++ b/b\n@@ -0,0 +1 @@\n+b\n"
BODIES = ["hi", "@ann 界", "@bob @api go", "```\nx\n```", "line\n" * 60, "| a |\n| - |\n| b |"]


@pytest.mark.parametrize("seed", range(int(os.environ.get("MONKEY_SEEDS", "3"))))
async def test_nothing_that_a_user_does_crashes_it(team, machine, screen, seed):
    luck = random.Random(seed)
    await team.ann.call(CreateChannel("ops"))
    await team.ann.call(AddToChannel("ops", "bob"))
    await Running().start(team, machine)
    file = await team.api.run(transfer.upload("a.patch", PATCH))
    await team.api.send("general", "a patch", files=[file])
    async with screen() as ann:
        await ann.enter(["/diff", "/log", "/digest"][seed % 3])
        for _ in range(150):
            channel, roll = luck.choice(["general", "ops"]), luck.random()
            if roll < 0.6:
                await ann.press(*luck.choices(KEYS, k=3))
            elif roll < 0.75:
                command = luck.choice([each for each in COMMANDS if each.slash])
                await ann.press("escape", "/", "ctrl+u")
                await ann.paste(f"/{command.name} {luck.choice(ARGUMENTS)}")
                await ann.press("enter")
            elif roll < 0.9:
                question = AskOwner(channel, "Which?", ["a", "b"][: luck.randrange(3)])
                op = question if roll < 0.78 else Send(channel, luck.choice(BODIES))
                luck.choice([team.bob, team.ann]).submit(op).add_done_callback(
                    lambda future: future.exception()
                )
            elif roll < 0.95:
                await ann.pilot.resize_terminal(*luck.choice([WIDE, MEDIUM, NARROW, (12, 5)]))
            else:
                width, height = ann.app.size
                await ann.pilot.click(offset=(luck.randrange(width), luck.randrange(height)))

        assert ann.app.is_running
