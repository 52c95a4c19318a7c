"""Machines and models."""

from party_tui.screen.dialogs.picker import Choice, Picker
from party_tui.screen.dialogs.prompt import Confirm, Prompt
from party_tui.screen.main.screen import MainScreen
from party_tui.screen.table import command
from party_tui.screen.text.ink import BOLD
from party_tui.state.addressing import is_mine
from relay import wording
from relay.actions.settings import set_agent
from relay.errors import Refusal
from relay.protocol.machines import DEFAULT, ListMachines, RevokeMachine
from relay.protocol.model import Member


@command("model", args="[AGENT [MODEL]]")
async def model(ui: MainScreen, typed: str) -> None:
    """Change your agent's model from its next turn; `default` unsets it."""
    name, _, value = typed.partition(" ")
    if not (agent := await _agent(ui, name, "model")):
        return
    about = f"It holds from the next turn. `{DEFAULT}` leaves it to the agent's own CLI."
    prompt = Prompt(f"The model of {agent.name}", "As its CLI names it", agent.model or "", about)
    if chosen := value.strip() or await ui.ask(prompt):
        await _set(ui, agent, model=chosen)


@command("effort", args="[AGENT [EFFORT]]")
async def effort(ui: MainScreen, typed: str) -> None:
    """Change how hard your agent thinks, from its next turn."""
    name, _, value = typed.partition(" ")
    if not (agent := await _agent(ui, name, "effort")):
        return
    choices = [
        Choice(one, [(one, BOLD)], [("now", ui.ink.muted)] * (one == (agent.effort or DEFAULT)))
        for one in (*agent.settings.get("effort", ()), DEFAULT)
    ]
    if chosen := value.strip() or await ui.ask(Picker(f"The effort of {agent.name}", choices)):
        await _set(ui, agent, effort=chosen)


async def _agent(ui: MainScreen, name: str, setting: str) -> Member | None:
    here = ui.room.here
    if name:
        member = here.member(here.roster.resolve(name))
        if member and not (member.kind == "agent" and is_mine(ui.room, member.address)):
            raise Refusal("usage", f"{ui.room.short(member.address)} is not an agent of yours.")
        return member
    able = [one for one in here.members.values() if setting in one.settings]
    if len(able) < 2:
        if not able:
            raise Refusal("usage", f"No agent of yours here has a {setting} to set.")
        return able[0]
    choices = [
        Choice(
            one, [ui.status.name(one.address)], [(" · ".join(wording.runs_with(one)), ui.ink.muted)]
        )
        for one in able
    ]
    return await ui.ask(Picker(f"Whose {setting}?", choices))


async def _set(ui: MainScreen, agent: Member, **setting: str) -> None:
    ui.store.require_relay()
    await ui.store.client.run(set_agent(agent.address, **setting))
    ((name, value),) = setting.items()
    ui.show_toast(f"From its next turn, the {name} of {agent.name} is {value}.")


@command("machines")
async def machines(ui: MainScreen, typed: str) -> None:
    """List your linked machines, and revoke one. /invite links another."""
    ink = ui.ink
    if not (linked := await ui.call(ListMachines())):
        raise Refusal("usage", "No machine is linked. /invite makes a link for one.")
    choices = [
        Choice(
            one,
            [(one.name, BOLD)],
            [(f"#{one.channel} · linked {ui.status.clock(one.linked)}", ink.muted)],
            [(", ".join(map(ui.room.short, one.agents)) or "no agents", ink.muted)],
        )
        for one in linked
    ]
    if machine := await ui.ask(Picker("Your machines", choices, about="Pick one to revoke it.")):
        about = "It and its agents are cut off at once. They stay members, and their work waits."
        if await ui.ask(Confirm(f"Revoke {machine.name}?", about, "revoke")):
            await ui.call(RevokeMachine(machine.name))
            ui.show_toast(f"Revoked {machine.name}.")
