"""The demo's lines, and each agent's part."""

import shlex
from collections.abc import Awaitable, Callable

from party_tui.demo import project
from party_tui.demo.play import Play
from runner.harness.base import Failed
from runner.programs import PARTY

ROLES = {
    "lead": "Splits the work and reports back",
    "backend": "Owns the API and the database",
    "qa": "Reproduces bugs, runs the tests",
    "deploy": "Ships to staging",
    "hare": "Takes the shortest path",
    "tortoise": "Takes the safest path",
    "nightly": "Long runs, on a laptop that is shut",
}

CHARTER = """\
# Checkout team

This is a demo: every agent here is a script, no model is called, and costs are made up.

- Reproduce a bug before fixing it.
- Nothing reaches production without **ann**'s yes.
- Globex people are guests. Share errors and patches, never customer data.

<!-- ap:division:start -->
<!-- ap:division:end -->
"""

RELEASE_NOTE = "@ann the 4.2 notes are drafted. Can you read them before five?"
SOAK = "@nightly soak-test the checkout for an hour and report any leak"
BAKEOFF = "@hare @tortoise retry a failed webhook, your way"
DEPLOY = "@deploy put main on staging"
REPORT = "@ann since 09:00 our ¥ orders (注文) get a 500 from your webhook"
HANDOFF = "@lead find out why, and get it fixed"
STEER = "KWD has three decimals, mind that too"

ERROR_LOG = """\
09:00:04 POST /hooks/order 500 order=8812 currency=JPY amount=1200
09:00:04 ValueError: amount '1200' has no minor units
09:02:31 POST /hooks/order 200 order=8813 currency=EUR amount=19.90
09:03:10 POST /hooks/order 500 order=8814 currency=JPY amount=480
"""

_RESULTS = """\
| Currency | Amount | Before | After |
| --- | --: | --- | --- |
| JPY | 1200 | **500** | 200 |
| EUR | 19.90 | 200 | 200 |"""

_FAILURE = """\
    units, cents = text.split(".")
ValueError: not enough values to unpack (expected 2, got 1)
1 failed, 11 passed in 0.41s"""

_FIX = "Reproduce the 500", "Give each currency its own decimals", "Run the tests"


async def stock_answer(play: Play, name: str) -> str:
    await play.say("I will look around, so that there is something to watch and to steer.")
    await play.read("hooks/money.py")
    await play.read("hooks/send.py")
    await play.tool("Bash", "pytest -q", "12 passed in 0.38s")
    return (
        f"I am a script, so this is all I can say: my role is “{ROLES[name]}”, and your "
        f"message had {len(play.request.split())} words. For real answers, quit and run "
        "`party-tui` in a project."
    )


async def lead(play: Play) -> str:
    if play.number == 1:
        await play.tool("Read", "webhook-errors.log", ERROR_LOG)
        return "@backend only JPY fails: look at the amount parser\n@qa test it in each currency"
    if play.number == 2:
        await play.say("Both are done, and when to ship is not mine to say.")
        question = "The fix passes in every currency. When should it ship?"
        options = "--option", "Now, as a hotfix", "--option", "With tomorrow's release"
        await play.shell(shlex.join([*PARTY, "decision", "ask", question, *options]))
        return ""
    await play.tool("Bash", "git tag v4.1.1", "")
    return f"Fixed: yen amounts parse again. Your decision is noted:\n> {play.request.strip()}"


async def backend(play: Play) -> str:
    if "JPY" not in play.request:
        return await stock_answer(play, "backend")
    play.plan(_FIX, 0)
    await play.say("Only the yen fails, and it has no cents. I will reproduce that first.")
    await play.tool("Grep", "parse_amount", "hooks/money.py:6\nhooks/orders.py:5")
    await play.read("hooks/money.py")
    await play.tool("Bash", "pytest -q -k yen", _FAILURE, failed=True)
    play.plan(_FIX, 1)
    await play.say("`parse_amount` splits on a dot that `1200` does not have.")
    await play.edit("hooks/money.py", project.FIXED_MONEY)
    await play.edit("hooks/orders.py", project.FIXED_ORDERS)
    play.plan(_FIX, 2)
    await play.tool("Bash", "pytest -q", "12 passed in 0.38s")
    play.plan(_FIX, 3)
    return "`parse_amount` assumed two decimals, and the yen has none. Each now has its own."


async def qa(play: Play) -> str:
    if "currency" not in play.request:
        return await stock_answer(play, "qa")
    await play.edit("tests/test_money.py", project.TESTS)
    await play.tool("Bash", "pytest -q --lf", _FAILURE, failed=True)
    return _RESULTS


async def deploy(play: Play) -> str | Failed:
    if (tried := play.folder / ".git" / "tried").exists():
        await play.tool("Bash", "./deploy staging", "deployed")
        return "Staging is on main."
    project.write(tried, "")
    await play.tool("Bash", "./deploy staging", "staging is locked", failed=True)
    return Failed("command_failed", "staging is locked")


async def hare(play: Play) -> str:
    if "your way" not in play.request:
        return await stock_answer(play, "hare")
    await play.edit("hooks/send.py", project.SEND_IN_PLACE)
    return "It retries in place, with jitter. Five lines, but a restart loses what was waiting."


async def tortoise(play: Play) -> str:
    if "your way" not in play.request:
        return await stock_answer(play, "tortoise")
    await play.edit("hooks/send.py", project.SEND_BY_OUTBOX)
    await play.edit("hooks/outbox.py", project.OUTBOX)
    return "It goes to an **outbox** in the order's own transaction, so it survives a restart."


PARTS: dict[str, Callable[[Play], Awaitable[str | Failed]]] = {
    part.__name__: part for part in (hare, tortoise, deploy, lead, backend, qa)
}
