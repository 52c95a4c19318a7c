from textual.strip import Strip

from party_tui.screen.panes.base import Pane, ways_in
from party_tui.screen.text.ink import BOLD, Ink
from party_tui.screen.text.lines import Span, joined, row
from party_tui.state.room import MOST_UNREAD, Topic
from relay.protocol.model import Channel


class Channels(Pane[Channel]):
    TOPICS = Topic.CHANNELS

    def collect(self) -> list[Channel]:
        channels = self.room.channels.values()
        self.styles.height = max(len(channels), 3) + 2
        return sorted(channels, key=lambda each: (each.archived, bool(each.peer)))

    def key(self, item: Channel) -> str:
        return item.name

    def draw(self, index: int, width: int) -> list[Strip]:
        channel, ink = self.items[index], self.ink
        if is_open := channel.name == self.room.here.name:
            style = ink.primary + BOLD
        else:
            style = BOLD if channel.unread else ink.muted
        name = [("▸ " if is_open else "  ", style), (self.room.title(channel.name), style)]
        return [row(name, width, badges(channel, ink))]

    def when_empty(self) -> str:
        return f"No channels yet. {ways_in(self.ui.store)}"

    def activate(self, item: Channel) -> None:
        self.ui.open_channel(item.name)


def badges(channel: Channel, ink: Ink) -> list[Span]:
    unread = f"{channel.unread}{'+' * (channel.unread >= MOST_UNREAD)}"
    parts = [
        (condition(channel), ink.muted if channel.archived else ink.warn),
        (unread if channel.unread else "", ink.muted),
        (f" @{channel.mentions} " if channel.mentions else "", ink.badge),
    ]
    return joined(parts, (" ", ink.plain))


def condition(channel: Channel) -> str:
    states = {"archived": channel.archived, "paused": channel.paused, "held": channel.guarded}
    return next((word for word, holds in states.items() if holds), "")
