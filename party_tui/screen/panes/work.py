"""Who waits on whom in all my channels, and what it has cost today."""

from rich.style import Style
from textual.strip import Strip

from party_tui.screen.panes.base import Pane
from party_tui.screen.text.lines import BLANK, Span, indent, row, rule, wrap
from party_tui.state.room import Topic
from party_tui.state.work import WorkNode
from relay import wording
from relay.protocol.model import Delivery
from relay.protocol.work import Spending


class Work(Pane[WorkNode]):
    TOPICS = Topic.WORK
    SHOWS_TIMES = True
    COUNTED = True

    def collect(self) -> list[WorkNode]:
        self.ui.store.want_work()
        return self.room.work.trees(self.room.here.name)

    def key(self, item: WorkNode) -> int:
        return item.delivery.id

    def footnote(self) -> list[Span]:
        round_ = self.room.here.wrapup
        return self.status.wrapup(round_) if round_ else []

    def message_at(self) -> tuple[str, int] | None:
        return (node.delivery.channel, node.delivery.seq) if (node := self.selected) else None

    def draw_above(self, index: int, width: int) -> list[Strip]:
        channel = self.items[index].delivery.channel
        lines = [BLANK] if index and not self.items[index].open_above else []
        before = self.items[index - 1].delivery.channel if index else self.room.here.name
        if channel != before:
            lines.append(rule(self.room.title(channel), width, self.ink.faint, self.ink.primary))
        return lines

    def draw(self, index: int, width: int) -> list[Strip]:
        (delivery, open_above), ink = self.items[index], self.ink
        stem = "".join("│ " if is_open else "  " for is_open in open_above)
        fork = stem[:-2] + ("├ " if open_above[-1] else "└ ") if open_above else ""
        following = self.items[index + 1].open_above if index + 1 < len(self.items) else ()
        stem += "│ " if len(following) > len(open_above) else "  "
        inner = max(width - len(stem), 8)
        head = [
            (fork, ink.muted),
            self.status.name(delivery.sender),
            (" → ", ink.muted),
            self.status.name(delivery.to),
            ("  ", ink.plain),
            (delivery.summary or self._text_of(delivery), ink.plain),
        ]
        lines = [row(self.status.fate(delivery), inner)]
        if delivery.contract:
            lines += wrap(self.status.contract(delivery), inner)
        # Of a running turn, the line above already says everything.
        if delivery.state != "running" and (story := self.ui.store.story(delivery)):
            lines += wrap([(story.story[:1000], ink.muted)], inner)
            if story.next:
                # A number in a command is the open channel's.
                elsewhere = delivery.channel != self.room.here.name
                where = f" in {self.room.title(delivery.channel)}" * elsewhere, ink.muted
                lines += wrap([*self.status.next_step(story), where], inner)
        margin = stem, ink.muted
        return [row(head, width, [(f"#{delivery.seq}", ink.muted)]), *indent(lines, margin, margin)]

    def _text_of(self, delivery: Delivery) -> str:
        message = self.ui.store.message(delivery.seq, delivery.channel)
        return message.body[:200] if message else ""

    def when_empty(self) -> str:
        if self.room.channels and not self.room.work.open:
            return "Loading…"
        return "Nobody owes or awaits anything. Mention an agent in the chat to give it work."


class Today(Pane[Spending]):
    TOPICS = Topic.WORK

    def collect(self) -> list[Spending]:
        usage = self.room.work.spending()
        self.styles.height = max(len(usage), 1) + 3
        return usage

    def key(self, item: Spending) -> str:
        return item.agent

    def heading(self) -> list[Span]:
        return [("Today", self.ink.plain), (" UTC, all channels", self.ink.muted)]

    def footnote(self) -> list[Span]:
        total = sum(each.cost_usd or 0 for each in self.items)
        return [(f"{wording.dollars(total)} in all", self.ink.muted)] if total else []

    def draw_above(self, index: int, width: int) -> list[Strip]:
        muted = self.ink.muted
        figures = ["TURNS", "TIME", "TOKENS", "COST"]
        return [] if index else [_table_row(("AGENT", muted), figures, muted, width)]

    def draw(self, index: int, width: int) -> list[Strip]:
        spent = self.items[index]
        name = self.status.name(spent.agent, agent=True)
        figures = [
            str(spent.turns),
            wording.span(spent.seconds),
            f"{spent.tokens:,}" if spent.tokens else "–",
            "–" if spent.cost_usd is None else wording.dollars(spent.cost_usd),
        ]
        return [_table_row(name, figures, self.ink.plain, width)]

    def when_empty(self) -> str:
        return "No turns yet today. Each agent's turns and cost add up here."


def _table_row(name: Span, figures: list[str], style: Style, width: int) -> Strip:
    turns, time, tokens, cost = figures
    tokens = f"{tokens:>12}" if width > 50 else ""
    return row([name], width, [(f"{turns:>5}{time:>8}{tokens}{cost:>8}", style)])
