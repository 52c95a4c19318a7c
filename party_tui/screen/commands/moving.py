"""Getting around."""

from contextlib import suppress

from party_tui.screen.dialogs.digest import DigestDialog
from party_tui.screen.dialogs.picker import Choice, Picker
from party_tui.screen.dialogs.search import Search
from party_tui.screen.main.screen import MainScreen
from party_tui.screen.panes.channels import badges
from party_tui.screen.table import command
from party_tui.screen.widgets.rows import MOVES
from party_tui.state.room import Topic
from relay import wording
from relay.errors import Refusal
from relay.protocol.digest import GetDigest, MarkLooked

_AWAY = 3600
_PANES = {
    "chat": ("a", "Go to the messages"),
    "work": ("w", "See who waits on whom, and today's cost, in all channels"),
    "inbox": ("i", "See what is unread or owed, in all channels"),
    "charter": ("h", "Read the channel's charter"),
    "channels": ("c", "Go to the list of channels"),
    "presence": ("p", "See who is working, idle or offline"),
    "decisions": ("d", "See the pending decisions"),
    "division": ("v", "See the division table"),
}


@command("back", "escape", slash=False, writes=False)
async def back(ui: MainScreen, key: str) -> None:
    """Leave the composer, so that single keys work; or go back to it."""
    here = ui.room.here
    if ui.active == "compose":
        if ui.composer.draft.reply_to and not (here.thread and ui.composer.pinned):
            ui.composer.reply_to(None)
        else:
            await _go_to(ui, "chat")
        return
    if ui.active == "chat" and here.thread:
        here.thread = None
        ui.flush(Topic.LOG | Topic.COMPOSER)
    ui.chat.cursor = None
    ui.go("compose")
    ui.chat.paint()


async def _go_to(ui: MainScreen, pane: str) -> None:
    ui.go(pane)
    if pane == "chat" and ui.chat.selected is None:
        ui.chat.move("up")
    elif pane == "channels":
        ui.pane.select_key(ui.room.here.name)


def _add_pane(pane: str, key: str, summary: str) -> None:
    @command(pane, key, summary=summary, writes=False)
    async def go(ui: MainScreen, typed: str) -> None:
        await _go_to(ui, pane)


for _pane, (_key, _summary) in _PANES.items():
    _add_pane(_pane, _key, _summary)


@command("next", "tab", "shift+tab", slash=False, writes=False)
async def next_pane(ui: MainScreen, key: str) -> None:
    """Go to the next or the previous pane."""
    await _go_to(ui, ui.frame.next_after(ui.active, 1 if key == "tab" else -1))


@command("move", *MOVES, slash=False, writes=False)
async def move(ui: MainScreen, key: str) -> None:
    """Move by a line or a page, or to either end."""
    ui.pane.move(key)


@command("choose", "enter", slash=False, writes=False, label="open")
async def open_selected(ui: MainScreen, key: str) -> None:
    """Open what is selected."""
    if (item := ui.pane.selected) is not None:
        ui.pane.activate(item)


@command("switch", "ctrl+k", args="[CHANNEL]", label="channels", writes=False)
async def switch(ui: MainScreen, typed: str) -> None:
    """Switch to another channel."""
    room, ink = ui.room, ui.ink
    ranked = sorted(
        room.channels.values(),
        key=lambda c: (c.name == room.here.name, not c.mentions, not c.unread, c.archived),
    )
    choices = [Choice(c.name, [(room.title(c.name), ink.plain)], badges(c, ink)) for c in ranked]
    if name := room.channel_called(typed) or await ui.ask(Picker("Channels", choices, typed=typed)):
        ui.open_channel(name)


@command("unread", "u", writes=False)
async def first_unread(ui: MainScreen, typed: str) -> None:
    """Jump to the first unread message, here or else in another channel."""
    room = ui.room
    if seq := ui.chat.first_new():
        await ui.show_message(room.here.name, seq)
    elif others := [c for c in room.channels.values() if c.unread and c.name != room.here.name]:
        channel = max(others, key=lambda each: each.mentions)
        await ui.show_message(channel.name, max(channel.read_seq + 1, channel.first_seq))
    else:
        ui.show_toast("Nothing is unread.")


@command("digest", "N", writes=False)
async def digest(ui: MainScreen, typed: str) -> None:
    """See what needs you, and what was answered, failed, changed and spent since you looked."""
    found = await ui.call(GetDigest())
    ui.bars.news = ""
    if not ui.read_only:
        await ui.call(MarkLooked(wording.moment(found.until)))
    if item := await ui.ask(DigestDialog(found)):
        await ui.show_message(item.channel, item.seq)


async def announce_digest(ui: MainScreen) -> None:
    """After a while away, a line over the composer says that there is one."""
    await ui.store.ready.wait()
    with suppress(Refusal):
        found = await ui.call(GetDigest())
        ended = {"answered": found.answered_count, "failed": found.failed_count}
        counts = ", ".join(f"{count} {what}" for what, count in ended.items() if count)
        if counts and ui.store.now() - wording.moment(found.since) > _AWAY:
            ui.bars.news = f"Since {ui.status.clock(found.since)}: {counts}"
            ui.changed(Topic.COMPOSER)


@command("search", "ctrl+f", args="[WORDS]", writes=False)
async def search(ui: MainScreen, typed: str) -> None:
    """Search all your channels, and jump to a hit."""
    if hit := await ui.ask(Search("Search", typed=typed)):
        await ui.show_message(hit.channel, hit.seq)
