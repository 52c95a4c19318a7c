"""The screen itself."""

from functools import partial
from itertools import groupby

from textual.strip import Strip

from party_tui.screen.dialogs.document import Document, paragraph
from party_tui.screen.dialogs.picker import Choice, Picker
from party_tui.screen.main.screen import MainScreen
from party_tui.screen.table import TABLE, Command, command
from party_tui.screen.text.ink import BOLD, Ink
from party_tui.screen.text.lines import inset, padded, row, wrap
from party_tui.screen.widgets.rows import Block
from party_tui.state.room import EVERYTHING
from relay.errors import Refusal

_HOW_KEYS_WORK = (
    "Keys with Ctrl work anywhere. The others work after Esc, or at once with Alt. "
    "In the composer, Tab completes and ↑ recalls what you sent."
)


@command("palette", "ctrl+p", ":", slash=False, writes=False, label="commands")
async def palette(ui: MainScreen, key: str) -> None:
    """Find any command by name."""
    ink = ui.ink
    choices = [
        Choice(
            each,
            [(f"/{each.name:<11}", ink.key), (each.summary, ink.plain)],
            [(name, ink.muted) for name in each.key_names[:1]],
        )
        for each in TABLE.values()
        if each.slash and ui.allows(each)
    ]
    if chosen := await ui.ask(Picker("Commands", choices)):
        await ui.perform(chosen, "")


@command("help", "?", writes=False)
async def show_help(ui: MainScreen, typed: str) -> None:
    """List every key and command."""
    ink = ui.ink
    blocks: list[Block] = [paragraph((_HOW_KEYS_WORK, ink.muted))]
    for group, members in groupby(TABLE.values(), lambda each: each.group):
        blocks.append(paragraph((f"\n{group}", ink.accent + BOLD)))
        blocks += [partial(_help_row, each, ink) for each in members]
    await ui.ask(Document("Help", blocks))


def _help_row(each: Command, ink: Ink, width: int) -> list[Strip]:
    keys, usage = " ".join(each.key_names), each.usage if each.slash else ""
    if width < 70:
        head = wrap([(keys and f"{keys}  ", ink.key), (usage, ink.info)], width)
        return head + inset(wrap([(each.summary, ink.plain)], width - 2), 2)
    start = [(padded(keys, 8), ink.key), (padded(usage, 29), ink.info)]
    lead = row(start if usage else [(padded(keys, 37), ink.key)], width)
    first, *rest = wrap([(each.summary, ink.plain)], width - 37)
    return [Strip.join([lead, first]), *inset(rest, 37)]


@command("theme", args="[dark|light]", writes=False)
async def theme(ui: MainScreen, typed: str) -> None:
    """Switch between the dark and the light theme."""
    if ui.ink.colourless:
        raise Refusal("usage", "NO_COLOR is set, so there are no themes. Unset it and restart.")
    if typed not in ("", "dark", "light"):
        raise Refusal("usage", "Say /theme dark or /theme light.")
    drafts = ui.store.drafts
    drafts.preferences.theme = typed or ("light" if ui.app.theme == "dark" else "dark")
    drafts.save_preferences()
    ui.app.theme = drafts.preferences.theme
    ui.ink = Ink(ui.app.current_theme)
    ui.flush(EVERYTHING)


@command("alerts", writes=False)
async def alerts(ui: MainScreen, typed: str) -> None:
    """Turn the bell and desktop notifications off, or on again."""
    drafts = ui.store.drafts
    drafts.preferences.alerts = not drafts.preferences.alerts
    drafts.save_preferences()
    ui.show_toast(f"Alerts are {'on' if drafts.preferences.alerts else 'off'}.")


@command("quit", "ctrl+q", "ctrl+c", writes=False)
async def leave_screen(ui: MainScreen, typed: str) -> None:
    """Quit, keeping drafts and unsent messages."""
    ui.app.exit()
