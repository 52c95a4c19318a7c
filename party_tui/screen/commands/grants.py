"""What an agent of yours may do unasked."""

from party_tui.screen.dialogs.picker import Choice, Picker
from party_tui.screen.main.screen import MainScreen
from party_tui.screen.table import command
from party_tui.state.phrases import grant_terms, granted
from relay.errors import Refusal
from relay.protocol.guards import ListGrants, SetGrant


@command("grants", args="AGENT")
async def grants(ui: MainScreen, agent: str) -> None:
    """List your agent's grants and kept approvals, and end the one that you choose."""
    if not agent:
        raise Refusal("usage", "Say /grants AGENT.")
    if not (listed := await ui.call(ListGrants(agent))):
        ui.show_toast(f"{agent} has no grants and no kept approvals.")
        return
    ink = ui.ink
    choices = [
        Choice(one, [(granted(one), ink.plain)], [(grant_terms(one), ink.muted)]) for one in listed
    ]
    about = "Choosing one ends it."
    if chosen := await ui.ask(Picker(f"What {agent} may do unasked", choices, about=about)):
        await ui.call(SetGrant(agent, chosen.who, "default"))
        ui.show_toast(f"Ended: {granted(chosen)}")
