"""Agents."""

import shlex
from collections.abc import Sequence
from string import ascii_lowercase
from typing import get_args, get_type_hints

from party_tui.screen.dialogs.picker import Choice, Picker
from party_tui.screen.dialogs.prompt import Prompt
from party_tui.screen.dialogs.question import Question
from party_tui.screen.main.screen import MainScreen
from party_tui.screen.table import command
from party_tui.screen.text.ink import BOLD
from party_tui.state.addressing import is_mine
from party_tui.state.advice import SCREEN
from party_tui.state.room import Topic
from party_tui.state.work import WorkNode
from relay.actions import grants
from relay.errors import Refusal
from relay.protocol.channels import AddToChannel, SetRole
from relay.protocol.guards import PauseAgent, PauseChannel, ResumeChannel, SetGrant
from relay.protocol.model import Decision, Delivery, Message
from relay.protocol.wrapup import CancelWrapup, StartWrapup
from relay.wording import UNSANDBOXED
from runner.harness.registry import CODING_CLIS

_MOST_COMPARED = 6
_LEVELS = get_args(get_type_hints(SetGrant)["level"])


@command("decide", "ctrl+g")
async def decide(ui: MainScreen, typed: str) -> None:
    """Open the selected or the oldest decision of yours; a digit then answers it."""
    await put_question(ui, _decision_meant(ui))


async def put_question(ui: MainScreen, decision: Decision) -> None:
    words = cause = ""
    while answer := await ui.ask(Question(decision, words, cause)):
        try:
            await ui.call(answer)
            return
        except Refusal as refusal:
            if answer.choice in decision.options:
                raise
            words, cause = answer.choice, SCREEN.explain(refusal)


def _decision_meant(ui: MainScreen) -> Decision:
    selected = ui.pane.selected
    thing = selected.delivery if isinstance(selected, WorkNode) else selected
    at = (thing.channel, thing.seq) if isinstance(thing, Decision | Message | Delivery) else None
    pending = ui.room.pending()
    meant = [
        each for each in pending if at in [(each.channel, each.seq), (each.channel, each.about)]
    ]
    if meant and not meant[0].yours:
        raise Refusal("usage", f"That waits for {ui.status.owner(meant[0].sender)}, not for you.")
    if not (mine := meant or ui.room.to_decide):
        raise Refusal("usage", "No decision is waiting for you.")
    return mine[0]


@command("serve", args="[CLI [NAME] [FLAGS]]")
async def serve(ui: MainScreen, typed: str) -> None:
    """Run an agent in this folder while the screen is open. It takes `party serve`'s flags."""
    try:
        words = shlex.split(typed)
    except ValueError as error:
        raise Refusal("usage", f"{error}. Quote as in a shell.") from None
    model = words.pop(0) if words and not words[0].startswith("-") else ""
    if model and model not in CODING_CLIS:
        known = ", ".join(CODING_CLIS)
        raise Refusal("usage", f"/serve starts one of {known}. `party serve` runs any command.")
    if words and not words[0].startswith("-"):
        words[0] = f"--name={words[0]}"
    if model := model or await _choose_model(ui, "Start an agent"):
        await _start(ui, model, words)


@command("compare", args="[CLI CLI...]")
async def compare(ui: MainScreen, typed: str) -> None:
    """Set up a bakeoff: start several agents in this repository, each in its own worktree."""
    installed = ui.machine.models()
    if not (models := typed.split() or (installed * 2)[:2]):
        raise _none_installed("/compare")
    if not (2 <= len(models) <= _MOST_COMPARED and set(models) <= set(CODING_CLIS)):
        raise Refusal("usage", f"Name two to {_MOST_COMPARED} CLIs: /compare claude codex.")
    channel, org = ui.room.here.name, ui.room.me.partition("@")[2]
    names = _contestants(ui, models, org)
    # First, or a task typed while they start would go on in the last conversation.
    opening = "".join(f"@{name} " for name in names)
    ui.composer.start_afresh()
    ui.start_typing(opening)
    try:
        for model, name in zip(models, names, strict=True):
            if not ui.machine.serves_in_worktrees(name):
                with ui.progress(f"Starting {name}"):
                    await ui.machine.serve(model, [f"--name={name}", "--worktree"])
            await ui.call(AddToChannel(channel, f"{name}@{org}"))
    except Refusal:
        if channel == ui.room.here.name and ui.composer.value == opening:
            ui.composer.change_draft(text="")
            ui.composer.start_afresh(False)
        raise
    if channel == ui.room.here.name:
        ui.store.errors.pop(channel, None)  # of an Enter before they had all arrived
        ui.flush(Topic.COMPOSER)
        ui.show_toast(
            "Type the task. Once it is sent, /bakeoff shows the results side by side.", 10
        )


def _contestants(ui: MainScreen, models: list[str], org: str) -> list[str]:
    """Earlier ones come first, as work may wait for them.

    One that is awake and was started in another way may work elsewhere, or in the checkout itself.
    """
    names: list[str] = []
    for at, model in enumerate(models):
        known = {
            name: ui.room.here.member(f"{name}@{org}")
            for letter in ascii_lowercase[at:] + ascii_lowercase[:at]
            if (name := f"{model}-{letter}") not in names
        }
        earlier = [
            name
            for name, member in known.items()
            if ui.machine.serves_in_worktrees(name)
            or (member and is_mine(ui.room, member.address) and not member.wakeable)
        ]
        if not (free := earlier or [name for name, member in known.items() if not member]):
            raise Refusal("usage", f"{model}-a to {model}-z are all in use. Stop one of them.")
        names.append(free[0])
    return names


def _none_installed(then: str) -> Refusal:
    known = ", ".join(CODING_CLIS)
    return Refusal("usage", f"None of {known} is on PATH. Install one, then {then}.")


async def _choose_model(ui: MainScreen, title: str, opening: str = "") -> str:
    ink, folder = ui.ink, ui.machine.workspace()
    if not (models := ui.machine.models()):
        raise _none_installed("/serve")
    exposed = [m for m in models if not CODING_CLIS[m].sandbox]
    choices = [
        Choice(
            m,
            [("Start ", ink.plain), (m, ink.name(m, agent=True))],
            [(UNSANDBOXED, ink.warn)] * (m in exposed),
        )
        for m in models
    ]
    choices.append(Choice("", [("Not now", ink.plain)], [("/serve does it later", ink.muted)]))
    where = "" if exposed else "in a sandbox, "
    about = (
        f"{opening}An agent wakes when you @ it. It works {where}under your own login, "
        f"and can change the files in {folder}. It stops when you quit."
    )
    if exposed:
        about += f" One that is {UNSANDBOXED} can also reach whatever else you can."
    return await ui.ask(Picker(title, choices, about=about)) or ""


async def _start(ui: MainScreen, model: str, flags: Sequence[str] = (), opener: str = "") -> None:
    channel = ui.room.here.name
    with ui.progress(f"Starting {model}"):
        agent = await ui.machine.serve(model, flags)
    member = await ui.call(AddToChannel(channel, agent))
    if channel != ui.room.here.name or ui.composer.text:
        return
    if opener:
        ui.composer.suggestion = f"@{member.name} {opener}"
        ui.go("compose")
    else:
        ui.start_typing(f"@{member.name} ")


@command("role", args="NAME [TEXT]")
async def role(ui: MainScreen, typed: str) -> None:
    """Set a member's row of the division table."""
    here = ui.room.here
    name, _, given = typed.partition(" ")
    address = here.roster.resolve(name)
    member, text = here.member(address), given.strip() or None
    if text is None:
        title = f"What is {ui.room.short(address)} for?"
        text = await ui.ask(Prompt(title, "Its role", member.role if member else ""))
    if text is not None:
        await ui.call(SetRole(here.name, address, text))


@command("pause", args="[AGENT]")
async def pause(ui: MainScreen, agent: str) -> None:
    """Hold an agent's work, or all work in this channel."""
    if agent:
        await ui.call(PauseAgent(agent, True))
    elif not (await ui.call(PauseChannel(ui.room.here.name))).moderator:
        ui.show_toast("Paused. Only a moderator can resume it.", 10)


@command("resume", args="[AGENT]")
async def resume(ui: MainScreen, agent: str) -> None:
    """Release an agent, or this channel and its loop guard."""
    if agent:
        await ui.call(PauseAgent(agent, False))
        if ui.room.channel.paused:
            ui.show_toast(f"{ui.room.title(ui.room.here.name)} is still paused.", 10)
    else:
        await ui.call(ResumeChannel(ui.room.here.name))


@command("allow", args="WHO AGENT [LEVEL]")
async def allow(ui: MainScreen, typed: str) -> None:
    """Set what a member or *@ORG may ask of your agent."""
    words = typed.split()
    level = next((each for each in _LEVELS if words[2:] == [each]), None)
    if len(words) == 2:
        choices = [Choice(each, [(each, BOLD)]) for each in _LEVELS]
        level = await ui.ask(Picker(f"What may {words[0]} ask of {words[1]}?", choices))
    elif not level:
        raise Refusal("usage", f"Say /allow WHO AGENT, then one of: {', '.join(_LEVELS)}.")
    if level:
        ui.store.require_relay()
        granted = await ui.store.client.run(grants.set_grant(SetGrant(words[1], words[0], level)))
        grant = granted.grant
        left = [f"{one.who} keeps {one.level}" for one in granted.exempt]
        left += [f"#{one.channel} {one.seq} is still running" for one in granted.running]
        but = f", but {', and '.join(left)}" if left else ""
        ui.show_toast(f"{grant.who} → {grant.agent}: {grant.level}{but}", 15 if left else 4)


@command("wrapup", args="RESULT|cancel")
async def wrapup(ui: MainScreen, typed: str) -> None:
    """Propose that the work is over, or void the open round."""
    channel = ui.room.here.name
    await ui.call(CancelWrapup(channel) if typed == "cancel" else StartWrapup(channel, typed))


async def welcome(ui: MainScreen) -> None:
    """A new home's first minute: from nothing to a question that only needs Enter."""
    await ui.store.ready.wait()
    opening = f"This room runs on your machine, and you are {ui.room.short(ui.room.me)}. "
    try:
        if model := await _choose_model(ui, "Welcome to party-tui", opening):
            await _start(ui, model, opener="What is in this folder?")
    except Refusal as refusal:
        ui.pin_error(SCREEN.explain(refusal))
