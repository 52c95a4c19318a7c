from textual.strip import Strip

from party_tui.screen.panes.base import Pane
from party_tui.screen.text.ink import BOLD
from party_tui.screen.text.lines import BLANK, Span, inset, row, wrap
from party_tui.state.phrases import asks
from party_tui.state.room import Topic
from relay.protocol.model import Decision
from relay.text import one_line

_MOST_LINES = 5


class Decisions(Pane[Decision]):
    TOPICS = Topic.DECISIONS

    def collect(self) -> list[Decision]:
        return self.room.pending()

    def key(self, item: Decision) -> tuple[str, int]:
        return item.channel, item.seq

    def heading(self) -> list[Span]:
        mine = len(self.room.to_decide)
        return [*super().heading(), (f" {mine} for you" if mine else "", self.ink.warn + BOLD)]

    def footnote(self) -> list[Span]:
        return self.ui.hint("decide") if self.items and self.items[0].yours else []

    def draw_above(self, index: int, width: int) -> list[Strip]:
        return [BLANK] if index else []

    def draw(self, index: int, width: int) -> list[Strip]:
        decision, room, ink = self.items[index], self.room, self.ink
        head = [
            ("■ ", ink.warn) if decision.yours else ("□ ", ink.muted),
            self.status.name(decision.sender, agent=True),
            (f" {asks(decision)}", ink.warn if decision.yours else ink.muted),
        ]
        inner = width - 2
        question = one_line(decision.question, inner * (_MOST_LINES - 1))
        lines = wrap([(question, ink.plain if decision.yours else ink.muted)], inner)
        if decision.yours and decision.kind == "question":
            lines += [
                row([("› ", ink.muted), (each, ink.info)], inner) for each in decision.options
            ]
        where = [room.title(decision.channel), self.status.clock(decision.ts)]
        if about := self.ui.store.context_of(decision):
            where.append(f"{room.short(about.sender)}: {one_line(about.body)}")
        lines.append(row([(" · ".join(where), ink.muted)], inner))
        return [row(head, width), *inset(lines, 2)]

    def when_empty(self) -> str:
        return "Nothing needs you. When an agent asks, it shows here, and Ctrl+G answers."

    def activate(self, item: Decision) -> None:
        self.ui.spawn(self.ui.show_message(item.channel, item.seq))
