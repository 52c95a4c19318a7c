"""Agents."""

from typing import get_args, get_type_hints

from party_tui.screen.desk import Desk
from party_tui.screen.dialogs.picker import Choice, Picker
from party_tui.screen.dialogs.prompt import Prompt
from party_tui.screen.dialogs.question import Question
from party_tui.screen.table import command
from party_tui.screen.text.ink import BOLD
from relay.errors import Refusal
from relay.protocol.channels import AddToChannel, SetRole
from relay.protocol.guards import PauseAgent, PauseChannel, ResumeChannel, SetGrant
from relay.protocol.model import Decision, Message
from relay.protocol.wrapup import CancelWrapup, StartWrapup
from runner.harness.registry import CODING_CLIS

_LEVELS = get_args(get_type_hints(SetGrant)["level"])


@command("decide", "ctrl+g")
async def decide(desk: Desk, typed: str) -> None:
    """Open the selected or the oldest decision of yours; a digit then answers it."""
    if not (mine := desk.room.to_decide):
        raise Refusal("usage", "No decision is waiting for you.")
    selected = desk.pane.selected
    at = (selected.channel, selected.seq) if isinstance(selected, Decision | Message) else None
    decision = next((d for d in mine if at in [(d.channel, d.seq), (d.channel, d.about)]), mine[0])
    words = cause = ""
    while answer := await desk.ask(Question(decision, words, cause)):
        try:
            await desk.call(answer)
            return
        except Refusal as refusal:
            if answer.choice in decision.options:
                raise
            words, cause = answer.choice, refusal.message


@command("serve", args="[claude|codex [NAME]]")
async def serve(desk: Desk, typed: str) -> None:
    """Run claude or codex in this folder, for as long as the screen is open."""
    model, _, name = typed.partition(" ")
    if model and model not in CODING_CLIS:
        raise Refusal("usage", "Say /serve claude or /serve codex. `party serve` runs any command.")
    if model := model or await _choose_model(desk, "Start an agent"):
        await _start(desk, model, name.strip())


async def _choose_model(desk: Desk, title: str, opening: str = "") -> str:
    ink, folder = desk.ink, desk.machine.workspace()
    if not (models := desk.machine.models()):
        raise Refusal("usage", "Neither claude nor codex is on PATH. Install one, then /serve.")
    choices = [Choice(m, [("Start ", ink.plain), (m, ink.name(m, agent=True))]) for m in models]
    choices.append(Choice("", [("Not now", ink.plain)], [("/serve does it later", ink.muted)]))
    about = (
        f"{opening}An agent wakes when you @ it. It works in a sandbox, under your own login, "
        f"and can change the files in {folder}. It stops when you quit."
    )
    return await desk.ask(Picker(title, choices, about=about)) or ""


async def _start(desk: Desk, model: str, name: str = "", opener: str = "") -> None:
    channel = desk.room.here.name
    with desk.progress(f"Starting {model}"):
        agent = await desk.machine.serve(model, name)
    member = await desk.call(AddToChannel(channel, agent))
    if channel == desk.room.here.name and not desk.composer.text:
        desk.start_typing(f"@{member.name} {opener}")


@command("role", args="NAME [TEXT]")
async def role(desk: Desk, typed: str) -> None:
    """Set a member's row of the division table."""
    here = desk.room.here
    name, _, given = typed.partition(" ")
    address = here.roster.resolve(name)
    member, text = here.member(address), given.strip() or None
    if text is None:
        title = f"What is {desk.room.short(address)} for?"
        text = await desk.ask(Prompt(title, "Its role", member.role if member else ""))
    if text is not None:
        await desk.call(SetRole(here.name, address, text))


@command("pause", args="[AGENT]")
async def pause(desk: Desk, agent: str) -> None:
    """Hold an agent's work, or all work in this channel."""
    if agent:
        await desk.call(PauseAgent(agent, True))
    else:
        await desk.call(PauseChannel(desk.room.here.name))


@command("resume", args="[AGENT]")
async def resume(desk: Desk, agent: str) -> None:
    """Release an agent, or this channel and its loop guard."""
    if agent:
        await desk.call(PauseAgent(agent, False))
    else:
        await desk.call(ResumeChannel(desk.room.here.name))


@command("allow", args="WHO AGENT [LEVEL]")
async def allow(desk: Desk, typed: str) -> None:
    """Set what a member or *@ORG may ask of your agent."""
    words = typed.split()
    level = next((each for each in _LEVELS if words[2:] == [each]), None)
    if len(words) == 2:
        choices = [Choice(each, [(each, BOLD)]) for each in _LEVELS]
        level = await desk.ask(Picker(f"What may {words[0]} ask of {words[1]}?", choices))
    elif not level:
        raise Refusal("usage", f"Say /allow WHO AGENT, then one of: {', '.join(_LEVELS)}.")
    if level:
        grant = await desk.call(SetGrant(words[1], words[0], level))
        desk.say(f"{grant.who} → {grant.agent}: {grant.level}")


@command("wrapup", args="RESULT|cancel")
async def wrapup(desk: Desk, typed: str) -> None:
    """Propose that the work is over, or void the open round."""
    channel = desk.room.here.name
    await desk.call(CancelWrapup(channel) if typed == "cancel" else StartWrapup(channel, typed))


async def welcome(desk: Desk) -> None:
    """A new home's first minute: from nothing to a question that only needs Enter."""
    await desk.session.ready.wait()
    opening = f"This room runs on your machine, and you are {desk.room.short(desk.room.me)}. "
    try:
        if model := await _choose_model(desk, "Welcome to party-tui", opening):
            await _start(desk, model, opener="What is in this folder?")
    except Refusal as refusal:
        desk.pin(refusal.message)
