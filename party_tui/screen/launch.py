"""`party-tui`: choose who to be, and run the screen."""

import asyncio
import codecs
import gc
import importlib
import os
import signal
import sys

from party_tui.screen.machine import Machine
from relay.errors import Refusal
from runner.identity.home import Home, Identity
from runner.job import refuse_in_job

_WAITING = (
    "Waiting for an agent to finish its turn. It may be waiting for your approval: see "
    "`party decision list` in another terminal. Ctrl+C stops it now."
)


def run(as_name: str | None, channel: str | None, read_only: bool, demo: bool) -> int:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise Refusal("usage", "party-tui needs a terminal. For scripts there is `party`.")
    if codecs.lookup(encoding := sys.stderr.encoding).name != "utf-8":
        raise Refusal(
            "usage",
            f"party-tui draws in UTF-8, but this terminal's locale is {encoding}. "
            "Set the terminal to UTF-8, and run `LC_ALL=C.UTF-8 party-tui`.",
        )
    refuse_in_job("open the screen")
    # The kitty key protocol loses what is typed through an input method.
    os.environ.setdefault("TEXTUAL_DISABLE_KITTY_KEY", "1")
    os.environ.setdefault("ESCDELAY", "35")
    # A paint waits for the next frame. Frames in which nothing changed cost nothing.
    os.environ.setdefault("TEXTUAL_FPS", "120")
    if demo:
        from party_tui.demo.stage import Stage

        os.environ["PARTY_KEYRING"] = "off"
        with Stage() as stage:
            machine = Machine(stage.home, stage.viewer, is_demo=True)
            machine.checkout = stage.checkout
            return _show(machine, channel, read_only)
    home = Home()
    if is_new := not home.identities():
        from runner.identity.enrolment import set_up_local

        set_up_local(home)
    if (identity := home.choose(as_name)).kind == "machine":
        raise Refusal(
            "forbidden",
            "This machine is linked only to serve agents, so it cannot read the room. Open the "
            "screen where you are signed in, or as an agent with --as.",
        )
    return _show(Machine(home, identity, is_new=is_new), channel, read_only)


def _show(machine: Machine, channel: str | None, read_only: bool) -> int:
    try:
        while True:
            successor, status = asyncio.run(_run_app(machine, channel, read_only))
            if not successor:
                return status
            if successor.kind == "human":
                machine.home.use(successor)
            machine.identity, machine.is_new, channel = successor, False, None
    finally:
        machine.stop_runners(lambda: print(_WAITING))


async def _run_app(
    machine: Machine, channel: str | None, read_only: bool
) -> tuple[Identity | None, int]:
    # Starting makes many objects and no garbage.
    gc.disable()
    store = machine.open_store(channel)
    await store.start(send_outbox=not read_only)
    # The round trips to the relay go on while Textual loads.
    await asyncio.to_thread(importlib.import_module, "party_tui.screen.app")
    from party_tui.screen.app import PartyApp

    app = PartyApp(store, machine, read_only=read_only)
    gc.freeze()
    gc.set_threshold(30_000, 20)
    gc.enable()
    for number in signal.SIGHUP, signal.SIGTERM:
        asyncio.get_running_loop().add_signal_handler(number, app.exit)
    return await app.run_async(), app.return_code or 0
