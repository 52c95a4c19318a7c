"""The lines around the panes: the header, the banner, the notes over the composer, the footer."""

from __future__ import annotations

from collections.abc import Callable

from rich.cells import cell_len
from textual.strip import Strip

from party_tui.screen import table
from party_tui.screen.host import Host
from party_tui.screen.main.composer import Composer
from party_tui.screen.main.frame import Frame
from party_tui.screen.text.ink import BOLD, Ink
from party_tui.screen.text.keys import button, underlined
from party_tui.screen.text.lines import Span, band, cells, indent, inset, row, wrap
from party_tui.screen.widgets.canvas import Bar
from party_tui.state.advice import SCREEN
from relay.text import one_line

_TABS = ("chat", "work", "inbox", "charter")
_HINTS = {
    "compose": ("decide", "back", "newline", "switch", "search", "palette"),
    "chat": (
        "actions",
        "log",
        "diff",
        "reply",
        "thread",
        "copy",
        "bakeoff",
        "retry",
        "cancel",
        "back",
    ),
    "work": ("actions", "log", "cancel", "retry", "verdict", "back"),
    "charter": ("edit", "editor", "back"),
    "channels": ("choose", "new", "invite", "back"),
    "decisions": ("decide", "choose", "back"),
}
_BAR_CELLS = 16


class Bars:
    def __init__(
        self,
        ui: Host,
        frame: Frame,
        composer: Composer,
        is_useful: Callable[[table.Command], bool],
        *,
        is_demo: bool,
    ) -> None:
        self._ui = ui
        self._frame = frame
        self._composer = composer
        self._is_useful = is_useful
        self._is_demo = is_demo
        self.news = ""  # of the digest, until that is opened
        self.header = Bar(self._draw_header, "header")
        self.banner = Bar(self._draw_banner, "banner")
        self.footer = Bar(self._draw_footer, "footer")
        frame.notes.draw = self._draw_notes

    def sync(self) -> None:
        for bar in self.header, self.banner, self._frame.notes, self.footer:
            bar.sync()

    def _draw_header(self, width: int) -> list[Strip]:
        ui = self._ui
        room, ink, store = ui.room, ui.ink, ui.store
        left: list[Span] = [
            (" party " if width < 72 else " party-tui ", ink.badge),
            (" ", ink.plain),
        ]
        mentions = room.mentions
        if width >= 72:
            for name in _TABS:
                style = ink.tab if name == self._frame.centre else ink.muted
                count = f" {mentions}" if name == "inbox" and mentions else ""
                label = [
                    *underlined(name, table.first_key(name), style),
                    (count, style + ink.accent + BOLD),
                ]
                click = button(f"alt+{table.first_key(name)}")
                left += [
                    (text, each + click) for text, each in [(" ", style), *label, (" ", style)]
                ]
        elif mentions:
            left.append((f"@{mentions}", ink.accent + BOLD))
        right: list[Span] = []
        if mine := len(room.to_decide):
            right.append((f" ■ {mine} to decide ", ink.urgent + button("ctrl+g")))
        if self._is_demo:
            right.append(("  demo" + ": scripted agents, no model" * (width >= 110), ink.accent))
        elif ui.read_only:
            right.append(("  read-only", ink.accent))
        if cells(left + right) + cell_len(room.me) + 6 <= width:
            right.append((f"  {room.me}", ink.muted))
        right.append((" ○ " if store.outage else " ● ", ink.bad if store.outage else ink.good))
        return [row(left, width, right)]

    def _draw_banner(self, width: int) -> list[Strip]:
        ui = self._ui
        outage = ui.store.outage
        if not outage:
            outdated = ui.store.outdated
            return band((SCREEN.explain(outdated), ui.ink.warn), width) if outdated else []
        text = SCREEN.explain(outage)
        if outage.code == "unreachable":
            waiting = len(ui.store.drafts.outbox)
            kept = f"{waiting} unsent, kept" if waiting else "What you send is kept"
            text = f"The relay is out of reach; reconnecting. {kept} until it is back."
            text += "" if ui.store.ready.is_set() else f" {SCREEN.explain(outage)}"
        elif outage.code != "certificate_mismatch":
            text += " The screen has stopped trying: /as picks an identity and connects anew."
        return band((text, ui.ink.alarm), width)

    def _draw_notes(self, width: int) -> list[Strip]:
        """What bears on the next thing to type."""
        ui = self._ui
        room, ink, inner = ui.room, ui.ink, width - 2
        lines: list[Strip] = []
        mine = next(iter(room.to_decide), None)
        if mine and not self._frame.shows("decisions") and not ui.read_only:
            asker = ui.status.name(mine.sender, agent=True)
            asked = one_line(mine.question).removeprefix(f"{asker[0]} ")
            question = [("■ ", ink.warn), asker, (f" {asked}", ink.warn)]
            lines.append(row(question, inner, ui.hint("decide")))
        if self.news:
            lines.append(row([(f"✦ {self.news}", ink.accent)], inner, [("/digest", ink.key)]))
        if (round_ := room.here.wrapup) and round_.state == "open":
            lines.append(row(ui.status.wrapup(round_), inner))
        if room.channel.guarded:
            lines += wrap(
                [("■ The agents wait for a human. Say anything to go on.", ink.warn)], inner
            )
        if files := self._composer.draft.files:
            lines.append(
                row([(f"▤ {', '.join(files.values())}", ink.info)], inner, [("/detach", ink.muted)])
            )
        for label, share in ui.in_progress.items():
            lines.append(row([(label, ink.muted)], inner, _progress_bar(share, ink)))
        if cause := ui.store.errors.get(room.here.name):
            lines += indent(
                wrap([(SCREEN.explain(cause), ink.bad)], inner - 2)[:5], ("✗ ", ink.bad)
            )
        return inset(lines) + self._composer.completions.draw(width)

    def _draw_footer(self, width: int) -> list[Strip]:
        """The keys that matter most right now, as many as fit."""
        ui = self._ui
        if ui.toast and self._frame.screen.is_active:
            return band(ui.toast, width)
        last = ui.hint("palette" if ui.active == "compose" else "help")
        names = [n for n in _HINTS.get(ui.active, ("choose", "back")) if n != "palette"]
        if ui.active != "compose":
            names += ["channels", "presence", "decisions", "division", "work", "inbox"]
        room = width - cells(last) - 3
        spans: list[Span] = [(" ", ui.ink.plain)]
        for name in names:
            command = table.require(name)
            if name in self._frame.panes and (
                self._frame.shows(name) or (name in _TABS and width >= 72)
            ):
                continue
            hint = [*ui.hint(name), ("   " if width >= 72 else "  ", ui.ink.plain)]
            if self._is_useful(command) and cells(spans + hint[:-1]) <= room:
                spans += hint
        return [row(spans[:-1], width, [*last, (" ", ui.ink.plain)])]


def _progress_bar(share: float | None, ink: Ink) -> list[Span]:
    if share is None:
        return []
    done = round(share * _BAR_CELLS)
    bar = [("━" * done, ink.primary), ("─" * (_BAR_CELLS - done), ink.faint)]
    return [*bar, (f"{share:5.0%}", ink.muted)]
