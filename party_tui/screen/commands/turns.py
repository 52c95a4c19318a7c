"""Turns."""

import signal
import subprocess

from party_tui.screen.commands.changes import review_change
from party_tui.screen.dialogs.picker import Choice, Picker
from party_tui.screen.dialogs.prompt import Confirm
from party_tui.screen.dialogs.turn import TurnDialog
from party_tui.screen.main.screen import MainScreen
from party_tui.screen.table import Reserved, command
from party_tui.state.addressing import is_mine
from party_tui.state.work import WorkNode
from relay.actions import options
from relay.actions.turns import find
from relay.errors import Refusal
from relay.protocol.model import Delivery, Message
from relay.protocol.work import Cancel
from runner.programs import PARTY


def _agents(message: Message) -> list[str]:
    """Those that have had a turn for it, or the one that it is the answer of."""
    if message.kind == "answer" and message.from_agent and message.sender:
        return [message.sender]
    return [each.to for each in options.with_steps(message)]


def _my_agents(ui: MainScreen, message: Message) -> list[str]:
    return [each for each in _agents(message) if is_mine(ui.room, each)]


async def _turn_of(
    ui: MainScreen, message: Message, agents: list[str]
) -> tuple[Message, Delivery] | None:
    node = ui.pane.selected
    if isinstance(node, WorkNode) and node.delivery.seq == message.seq:
        agents = [node.delivery.to]
    running = [each.to for each in message.deliveries if each.state == "running"]
    if len(running) == 1 and running[0] in agents:  # the others' open from their answers
        agents = running
    choices = [Choice(each, [ui.status.name(each)]) for each in agents]
    if not (to := await ui.ask(Picker("Whose turn?", choices)) if agents[1:] else agents[0]):
        return None
    ui.store.require_relay()
    return await ui.store.client.run(find(message.channel, message.seq, to, ui.room.find))


@command("log", "L", applies=lambda ui, message: _agents(message), writes=False, label="watch")
async def watch(ui: MainScreen, message: Message) -> None:
    """Watch its turn, or read it afterwards: the text, each tool call and the to-do list."""
    if not (found := await _turn_of(ui, message, _agents(message))):
        return
    request, turn = found[0], ui.store.turns.open(found[1])
    try:
        action = await ui.ask(dialog := TurnDialog(request, turn))
    finally:
        ui.store.turns.close(turn)
    delivery = turn.delivery
    if dialog.unsent:
        ui.composer.reply_to(request.seq)
        ui.start_typing(dialog.unsent)
    if action == "review":
        await review_change(ui, await ui.store.fetch(request.seq), delivery.to)
    elif action == "take over":
        _take_over(ui, delivery)
    elif action == "cancel":
        about = f"This stops {ui.room.short(delivery.to)}, and whatever it handed off."
        if await ui.ask(Confirm(f"Cancel #{request.seq}?", about, "stop it")):
            await ui.call(Cancel(delivery.channel, delivery.seq, delivery.to))


async def _tell(ui: MainScreen, typed: str, how: str) -> None:
    """Sends the words after the command or, for its key, what is in the composer."""

    def post(text: str) -> None:
        if not (turn := ui.composer.running_turn(text)):
            raise Refusal(
                "usage", "No one turn of yours is running. Name the agent, or reply to its request."
            )
        ui.composer.post(text, to=[turn.to], reply_to=turn.seq, steer=how)

    if typed:
        post(typed)
    elif ui.composer.value:
        await ui.composer.submit(post)
    else:
        ui.go("compose")
        ui.show_toast("Type what to tell it first.")


@command("steer", "ctrl+s", args="[TEXT]")
async def steer(ui: MainScreen, typed: str) -> None:
    """Tell the running turn now, instead of queueing the message."""
    await _tell(ui, typed, "soon")


@command("interrupt", "ctrl+r", args="[TEXT]")
async def interrupt(ui: MainScreen, typed: str) -> None:
    """Stop the running turn's current step, and tell it."""
    await _tell(ui, typed, "now")


@command("open", "O", applies=_my_agents, reserved=Reserved(_agents, "the agent's owner"))
async def take_over(ui: MainScreen, message: Message) -> None:
    """Take its session over in claude's or codex's own interface, or say where that can be done."""
    if found := await _turn_of(ui, message, _my_agents(ui, message)):
        _take_over(ui, found[1])


def _take_over(ui: MainScreen, delivery: Delivery) -> None:
    flags = (
        f"--to={delivery.to}",
        f"--channel={delivery.channel}",
        f"--as={ui.machine.identity.key}",
    )
    # Ctrl+C is for the CLI, and a refusal has to be read before the screen covers it.
    script = 'trap : INT; "$@" || { printf "Press Enter to go back. "; read _; }'
    command = ["sh", "-c", script, "sh", *PARTY, "open", str(delivery.seq), *flags]
    interrupt_handler = signal.signal(signal.SIGINT, lambda *_: None)
    try:
        with ui.app.suspend():
            subprocess.call(command, env=ui.machine.env)
    finally:
        signal.signal(signal.SIGINT, interrupt_handler)
