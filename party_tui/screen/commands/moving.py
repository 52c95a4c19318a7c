"""Getting around."""

from party_tui.screen.desk import Desk
from party_tui.screen.dialogs.picker import Choice, Picker
from party_tui.screen.dialogs.search import Search
from party_tui.screen.panes.channels import badges
from party_tui.screen.table import command
from party_tui.screen.widgets.rows import MOVES
from party_tui.state.room import Topic
from relay.errors import Refusal

_PANES = {
    "chat": ("a", "Go to the messages"),
    "work": ("w", "See who waits on whom, and today's cost"),
    "inbox": ("i", "See what is unread or owed, in all channels"),
    "charter": ("h", "Read the channel's charter"),
    "channels": ("c", "Go to the list of channels"),
    "presence": ("p", "See who is working, idle or offline"),
    "decisions": ("d", "See the pending decisions"),
    "division": ("v", "See the division table"),
}


@command("back", "escape", slash=False, writes=False)
async def back(desk: Desk, key: str) -> None:
    """Leave the composer, so that single keys work; or go back to it."""
    here = desk.room.here
    if desk.active == "compose":
        if desk.composer.draft.reply_to and not (here.thread and desk.composer.pinned):
            desk.composer.reply_to(None)
        else:
            await _go_to(desk, "chat")
        return
    if desk.active == "chat" and here.thread:
        here.thread = None
        desk.flush(Topic.LOG | Topic.COMPOSER)
    desk.chat.cursor = None
    desk.go("compose")
    desk.chat.paint()


async def _go_to(desk: Desk, pane: str) -> None:
    desk.go(pane)
    if pane == "chat" and desk.chat.selected is None:
        desk.chat.move("up")
    elif pane == "channels":
        desk.pane.select_key(desk.room.here.name)


def _add_pane(pane: str, key: str, summary: str) -> None:
    @command(pane, key, summary=summary, writes=False)
    async def go(desk: Desk, typed: str) -> None:
        await _go_to(desk, pane)


for _pane, (_key, _summary) in _PANES.items():
    _add_pane(_pane, _key, _summary)


@command("next", "tab", "shift+tab", slash=False, writes=False)
async def next_pane(desk: Desk, key: str) -> None:
    """Go to the next or the previous pane."""
    await _go_to(desk, desk.frame.next_after(desk.active, 1 if key == "tab" else -1))


@command("move", *MOVES, slash=False, writes=False)
async def move(desk: Desk, key: str) -> None:
    """Move by a line or a page, or to either end."""
    desk.pane.move(key)


@command("open", "enter", slash=False, writes=False)
async def open_selected(desk: Desk, key: str) -> None:
    """Open what is selected."""
    if (item := desk.pane.selected) is not None:
        desk.pane.activate(item)


@command("switch", "ctrl+k", args="[CHANNEL]", label="channels", writes=False)
async def switch(desk: Desk, typed: str) -> None:
    """Switch to another channel."""
    room, ink = desk.room, desk.ink
    ranked = sorted(
        room.channels.values(),
        key=lambda c: (c.name == room.here.name, not c.mentions, not c.unread, c.archived),
    )
    choices = [Choice(c.name, [(room.title(c.name), ink.plain)], badges(c, ink)) for c in ranked]
    if name := room.channel_called(typed) or await desk.ask(
        Picker("Channels", choices, typed=typed)
    ):
        desk.open_channel(name)


@command("unread", "u", writes=False)
async def first_unread(desk: Desk, typed: str) -> None:
    """Jump to the first unread message, here or else in another channel."""
    room = desk.room
    if seq := desk.chat.first_new():
        await desk.show_message(room.here.name, seq)
    elif others := [c for c in room.channels.values() if c.unread and c.name != room.here.name]:
        channel = max(others, key=lambda each: each.mentions)
        await desk.show_message(channel.name, max(channel.read_seq + 1, channel.first_seq))
    else:
        desk.say("Nothing is unread.")


@command("search", "ctrl+f", args="[WORDS]", writes=False)
async def search(desk: Desk, typed: str) -> None:
    """Search this channel, and jump to a hit."""
    if not (channel := desk.room.here.name):
        raise Refusal("usage", "There is no channel to search. /new NAME makes one.")
    if seq := await desk.ask(Search(f"Search {desk.room.title(channel)}", typed=typed)):
        await desk.show_message(channel, seq)
