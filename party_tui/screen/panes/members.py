"""Who is here: their presence, and the division table."""

from textual.strip import Strip

from party_tui.screen.panes.base import Pane
from party_tui.screen.text.ink import ITALIC
from party_tui.screen.text.lines import BLANK, Span, cells, inset, row, wrap
from party_tui.state.addressing import handle
from party_tui.state.phrases import by_urgency
from party_tui.state.room import Topic
from relay import wording
from relay.protocol.model import Member


class Members(Pane[Member]):
    TOPICS = Topic.MEMBERS

    def key(self, item: Member) -> int:
        return item.id

    def named(self, member: Member) -> list[Span]:
        name = self.status.name(member.address)
        return [name, (" you" if member.address == self.room.me else "", self.ink.muted)]

    def runs_with(self, member: Member) -> list[Span]:
        """The warning comes first, so that a narrow pane never cuts it off."""
        ink, words = self.ink, wording.runs_with(member)
        if words[-1:] == [wording.UNSANDBOXED]:
            return [(words.pop(), ink.warn), (f" · {' · '.join(words)}", ink.muted)]
        return [(" · ".join(words), ink.muted)] if words else []


class Presence(Members):
    SHOWS_TIMES = True
    _name_cells = 0

    def collect(self) -> list[Member]:
        members = self.room.here.members.values()
        lengths = (len(self.room.short(member.address)) for member in members)
        self._name_cells = min(max(lengths, default=0), 10) + 2
        return sorted(members, key=by_urgency)

    def draw_above(self, index: int, width: int) -> list[Strip]:
        kind = self.items[index].kind
        if index and self.items[index - 1].kind == kind:
            return []
        label = row([("AGENTS" if kind == "agent" else "PEOPLE", self.ink.muted)], width)
        if not index and kind != "agent":
            hint = "No agents yet. /serve starts one in this folder."
            return [*wrap([(hint, self.ink.muted)], width), BLANK, label]
        return [BLANK, label] if index else [label]

    def draw(self, index: int, width: int) -> list[Strip]:
        member = self.items[index]
        lines = self._state(member, width)
        if runs_with := self.runs_with(member):
            lines.append(row([("  ", self.ink.plain), *runs_with], width))
        return lines

    def _state(self, member: Member, width: int) -> list[Strip]:
        ink = self.ink
        name = [self.status.presence_sign(member), (" ", ink.plain), *self.named(member)]
        words = self.status.presence(member)
        lead = row(name, width).extend_cell_length(self._name_cells)
        if lead.cell_length + cells(words) < width:
            return [Strip.join([lead, row([(" ", ink.plain), *words], width)])]
        # One word goes beside the name, and the particulars under it.
        state, _, detail = "".join(text for text, _ in words).partition(" ")
        detail = detail.removesuffix(f"· {member.queued} queued").strip("· ")
        state, detail = (detail, "") if detail == "wakeable" else (state, detail)
        name_cells = min(lead.cell_length, width - len(state) - 1)
        beside = row([(f" {state}", words[0][1])], width)
        lines = [Strip.join([row(name, name_cells).extend_cell_length(name_cells), beside])]
        queue = [(f"{member.queued} queued", ink.muted)] if member.queued else []
        if detail or queue:
            lines.append(row([(f"  {detail}", ink.muted)], width, queue))
        return lines

    def when_empty(self) -> str:
        return "Members show here once you are in a channel."

    def footnote(self) -> list[Span]:
        working = sum(member.status == "working" for member in self.items)
        return [(f"{working} working", self.ink.info)] if working else []

    def activate(self, item: Member) -> None:
        self.ui.start_typing(f"@{handle(self.room, item)} ")


class Division(Members):
    def collect(self) -> list[Member]:
        members = self.room.here.members.values()
        return sorted(members, key=lambda m: (not m.role, m.kind != "agent", m.id))

    def draw_above(self, index: int, width: int) -> list[Strip]:
        if index:
            return []
        ink = self.ink
        columns = self._columns([("MEMBER", ink.muted)], ("ACCOUNT", ink.muted), width)
        return [row(columns, width, [("STATUS", ink.muted)])]

    def _columns(self, name: list[Span], account: Span, width: int) -> list[Span]:
        size = (width - 12) // 2
        cell = row(name, size).extend_cell_length(size + 1)
        return [*((each.text, each.style or self.ink.plain) for each in cell), account]

    def draw(self, index: int, width: int) -> list[Strip]:
        member, ink = self.items[index], self.ink
        sign, style = self.status.presence_sign(member)
        columns = self._columns(self.named(member), (member.account, ink.muted), width)
        lines = [row(columns, width, [(f"{member.status} {sign}", style)])]
        if member.role:
            role = wrap([(" ".join(member.role.split()), ink.plain)], width - 2)
            lines += inset(role, 2)
        elif member.kind == "agent":
            lines.append(row([("  no role yet: Enter sets one", ink.muted + ITALIC)], width))
        if runs_with := self.runs_with(member):
            lines += inset(wrap(runs_with, width - 2), 2)
        if place := wording.whereabouts(member):
            lines += inset(wrap([(place, ink.muted)], width - 2), 2)
        return lines

    def when_empty(self) -> str:
        return "Who does what shows here. /role NAME TEXT fills a row."

    def activate(self, item: Member) -> None:
        self.ui.run("role", item.address)
