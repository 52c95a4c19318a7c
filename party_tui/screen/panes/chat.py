"""The log of the open channel, or of one thread in it."""

import time
from collections.abc import Hashable

from textual.strip import Strip

from party_tui.screen.panes.base import Pane, ways_in
from party_tui.screen.panes.channels import condition
from party_tui.screen.text import message as messages
from party_tui.screen.text.ink import BOLD
from party_tui.screen.text.lines import BLANK, Span, inset, joined, row, rule
from party_tui.state.drafts import Unsent
from party_tui.state.log import Log
from party_tui.state.phrases import continues
from party_tui.state.room import Topic
from relay.actions import options
from relay.protocol.model import Message
from relay.text import one_line


class Chat(Pane[Message | Unsent]):
    TOPICS = Topic.LOG
    FOLLOWS_END = True
    SHOWS_TIMES = True

    def __init__(self, id: str) -> None:
        super().__init__(id)
        self.unfolded: set[int] = set()
        self._shown: Log | None = None
        self._new_seen: int | None = None

    @property
    def window(self) -> Log:
        return self.room.here.shown_log

    @property
    def more_follows(self) -> bool:
        return self.window.more_after

    def collect(self) -> list[Message | Unsent]:
        log = self.window
        outbox = [] if log.more_after else self.ui.store.drafts.outbox.values()
        if log is not self._shown:
            self._shown, self.cursor, self.in_view = log, None, []
            self.scrolled_to = (log.reading, 0) if log.reading else None
            self.unfolded.clear()
        return [*log.messages, *(each for each in outbox if each.send.channel == log.channel)]

    def steps_changed(self) -> None:
        self.redraw(lambda item: isinstance(item, Message) and options.cancellable(item))

    def key(self, item: Message | Unsent) -> Hashable:
        return item.seq if isinstance(item, Message) else item.key

    def message_at(self) -> tuple[str, int] | None:
        return (item.channel, item.seq) if isinstance(item := self.selected, Message) else None

    def heading(self) -> list[Span]:
        room, ink, thread = self.room, self.ink, self.window.thread
        parts = [
            (room.title(room.here.name) if room.here.name else "Chat", BOLD),
            (f"thread #{thread}" if thread else "", ink.accent + BOLD),
            (condition(room.channel), ink.warn),
        ]
        return joined(parts, (" · ", ink.muted))

    def footnote(self) -> list[Span]:
        ink, log = self.ink, self.window
        parts = []
        escape = "Esc " * (self.ui.active == "compose")
        first = self.first_new()
        if first and first != self._new_seen and self.in_view and first < self._seq_at(0):
            parts.append((f"↑ first unread: {escape}u", ink.accent))
        if self.scrolled_to and self.in_view and not log.thread:
            newer, more = log.count_after(self._seq_at(-1))
            if newer or more:
                parts.append((f"↓ {newer:,}{'+' * more} newer: {escape}G", ink.primary))
        return joined(parts, (" · ", ink.muted))

    def first_new(self) -> int | None:
        after = self.room.here.new_after
        if after is None or self.window.thread:
            return None
        log = self.window
        first = log.first_from(max(after + 1, self.room.channel.first_seq))
        while (message := log.find(first)) and message.sender == self.room.me:
            first = log.first_from(first + 1)
        return first

    def _seq_at(self, position: int) -> int:
        item = self.items[self.in_view[position].item]
        return item.seq if isinstance(item, Message) else self.room.channel.last_seq

    def draw_above(self, index: int, width: int) -> list[Strip]:
        item, ink = self.items[index], self.ink
        if not isinstance(item, Message):
            return [BLANK]
        lines = []
        if self._starts_day(index):
            day = time.strftime("%A, %-d %B %Y", messages.local_time(item))
            lines += [BLANK, rule(day, width, ink.faint, ink.muted)]
        if item.seq == self.first_new():
            lines += [BLANK, rule("new messages", width, ink.accent, ink.accent + BOLD)]
        return lines if self._continues(index) else [*lines, BLANK]

    def _starts_day(self, index: int) -> bool:
        days = [
            messages.local_time(item)[:3]
            for item in self.items[max(index - 1, 0) : index + 1]
            if isinstance(item, Message)
        ]
        return not index or days[0] != days[-1]

    def _continues(self, index: int) -> bool:
        previous, item = self.items[index - 1], self.items[index]
        if not (index and isinstance(previous, Message) and isinstance(item, Message)):
            return False
        divided = self._starts_day(index) or item.seq == self.first_new()
        return not divided and continues(previous, item)

    def draw(self, index: int, width: int) -> list[Strip]:
        item, status = self.items[index], self.status
        if isinstance(item, Unsent):
            return self._draw_unsent(item, width)
        unfolded = item.seq in self.unfolded
        lines = messages.content(
            item, status, self.ui.prose, width, self.ui.store.turns.tail, unfolded=unfolded
        )
        if item.sender and not self._continues(index):
            return [
                messages.heading(item, self._quote(index, item.reply_to), status, width),
                *lines,
            ]
        if item.sender:
            lines[0] = messages.numbered(lines[0], item, self.ink, width)
        return lines

    def _quote(self, index: int, seq: int | None) -> str:
        """What a reply answers, unless that is just above it."""
        if not seq or (index and self.key(self.items[index - 1]) == seq):
            return ""
        if parent := self.ui.store.message(seq):
            return f"{self.room.short(parent.sender)}: {one_line(parent.body, 36)}"
        return f"#{seq}"

    def _draw_unsent(self, unsent: Unsent, width: int) -> list[Strip]:
        ink = self.ink
        name = self.status.name(self.room.me, agent=False)
        waits = self.ui.store.outage
        state = ("  not sent yet · goes when the relay is back", ink.warn)
        head = [("○ ", name[1]), name, state if waits else ("  sending…", ink.muted)]
        body = messages.body(unsent.send.body, self.ui.prose, width - 2)
        return [row(head, width), *inset(body, 2)]

    def when_empty(self) -> str:
        store = self.ui.store
        if store.ready.is_set() and not self.room.channels:
            return f"You are in no channel. {ways_in(store)}"
        if not self.window.loaded:
            return "What you write now is sent when the relay is back." if store.outage else ""
        return (
            "\nNothing has been said here yet.\n\n"
            "Type @ and an agent's name to give it work. /serve starts claude or codex in "
            "this folder, /invite brings in a person, and /help lists everything."
        )

    def painted(self) -> None:
        log, store = self.window, self.ui.store
        if log is not self._shown:
            return
        if self._seq_at(0) <= (self.first_new() or 0):
            self._new_seen = self.first_new()
        log.reading = self._seq_at(0) if self.scrolled_to else None
        if self.in_view[0].item < log.margin and (self.scrolled_to or not self.in_view[0].item):
            store.load_more(log, older=True)
        if self.in_view[-1].item > len(self.items) - log.margin:
            store.load_more(log, older=False)
        self.retitle()
        self.ui.chat_painted()

    def jump(self, *, to_end: bool) -> None:
        log = self.window
        if to_end:
            self.follow()
        elif log.thread:
            super().jump(to_end=False)
        else:
            self.ui.spawn(self.ui.show_message(log.channel, self.room.channel.first_seq))

    def follow(self) -> None:
        """Go to the newest message, and stay there."""
        log = self.window
        self.scrolled_to = self.cursor = None
        if log.more_after:
            self.ui.store.load(log).add_done_callback(lambda _: self._rest_at_end())
        else:
            self.paint()

    def _rest_at_end(self) -> None:
        self.scrolled_to = None
        self.sync(Topic.LOG)
