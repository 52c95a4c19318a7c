from textual.strip import Strip

from party_tui.screen.panes.base import Pane
from party_tui.screen.text.lines import joined, row
from party_tui.state.phrases import inbox_verb
from party_tui.state.room import Topic
from relay import wording
from relay.protocol.mailbox import InboxItem, Read


class Inbox(Pane[InboxItem]):
    TOPICS = Topic.INBOX
    COUNTED = True

    def collect(self) -> list[InboxItem]:
        self.ui.store.want_inbox()
        return sorted(self.room.inbox or [], key=lambda item: (item.owed, item.ts), reverse=True)

    def key(self, item: InboxItem) -> tuple[str, int]:
        return item.channel, item.seq

    def draw(self, index: int, width: int) -> list[Strip]:
        item, room, ink = self.items[index], self.room, self.ink
        head = [
            ("■ ", ink.warn) if item.owed else ("● ", ink.primary),
            self.status.name(item.sender) if item.sender else ("A notice", ink.plain),
            (f" {inbox_verb(item)} in ", ink.muted),
            (room.title(item.channel), ink.plain),
        ]
        message = self.ui.store.message(item.seq, item.channel)
        details = [
            ("needs your reply" if item.owed else "", ink.warn),
            (f"due {self.status.clock(item.due)}" if item.due else "", ink.accent),
            (
                item.subject
                or (message.body[:200] if message else item.preview)
                or wording.size(item.size),
                ink.muted,
            ),
        ]
        return [
            row(head, width, [(self.status.clock(item.ts), ink.muted)]),
            row([("  ", ink.plain), *joined(details, (" · ", ink.muted))], width),
        ]

    def when_empty(self) -> str:
        if self.room.inbox is None:
            return "Loading…"
        return "All read. Mentions and answers from all your channels land here. Esc goes back."

    def activate(self, item: InboxItem) -> None:
        self.ui.spawn(self.ui.show_message(item.channel, item.seq))
        if not self.ui.read_only:
            self.ui.spawn(self.ui.call(Read(item.channel, item.seq)))
