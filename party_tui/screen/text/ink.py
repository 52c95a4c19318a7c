"""A theme's colours, as the styles that lines are drawn with."""

from collections.abc import Iterable

from rich.style import Style
from textual.color import Color
from textual.theme import Theme

from party_tui.state.phrases import AGENT_COLOURS, Part, agent_colour

BOLD = Style(bold=True)
ITALIC = Style(italic=True)
REVERSE = Style(reverse=True)


class Ink:
    def __init__(self, theme: Theme) -> None:
        self.colourless = theme.ansi
        paper = Color.parse(theme.background or "")

        def pen(colour: str | None) -> Style:
            return Style() if theme.ansi else Style(color=colour)

        def wash(colour: str | None, strength: float = 1) -> Style:
            blend = paper.blend(Color.parse(colour or ""), strength)
            return Style() if theme.ansi else Style(bgcolor=blend.rich_color)

        def badge(colour: str | None) -> Style:
            return BOLD + (REVERSE if theme.ansi else pen(theme.background) + wash(colour))

        self.plain = Style()
        self.muted = pen(theme.variables["muted"])
        self.quiet = pen(theme.variables["quiet"])
        self.faint = Style(dim=True) if theme.ansi else pen(theme.variables["faint"])
        self.primary = pen(theme.primary)
        self.info = pen(theme.secondary)
        self.accent = pen(theme.accent)
        self.good = pen(theme.success)
        self.warn = pen(theme.warning)
        self.bad = pen(theme.error)
        self.key = self.primary + BOLD
        self.code = self.warn + wash(theme.surface)
        self.block = wash(theme.surface)
        self.selected = wash(theme.panel, 0.7)
        self.tab = REVERSE if theme.ansi else BOLD + self.primary + wash(theme.panel)
        self.added = self.good + wash(theme.success, 0.12)
        self.removed = self.bad + wash(theme.error, 0.12)
        self.to_me = REVERSE if theme.ansi else self.warn + BOLD + wash(theme.warning, 0.16)
        self.badge = badge(theme.primary)
        self.urgent = badge(theme.warning)
        self.alarm = badge(theme.error)
        self.heading = wash(theme.panel)
        self.line_grounds = {"+": wash(theme.success, 0.11), "-": wash(theme.error, 0.11)}
        self.word_grounds = {
            sign: REVERSE if theme.ansi else wash(colour, 0.3 if theme.dark else 0.26)
            for sign, colour in (("+", theme.success), ("-", theme.error))
        }
        self.tones = {
            "plain": self.plain,
            "strong": BOLD,
            "muted": self.muted,
            "comment": self.muted + ITALIC,
            "primary": self.primary,
            "info": self.info,
            "accent": self.accent,
            "banner": self.accent + BOLD,
            "good": self.good,
            "wakes": self.good + BOLD,
            "warn": self.warn,
            "yours": self.warn + BOLD,
            "bad": self.bad,
            "added": self.added,
            "removed": self.removed,
        }
        self._human = pen(theme.variables["human"]) + BOLD
        self._agents = [pen(theme.variables[f"agent-{n}"]) + BOLD for n in range(AGENT_COLOURS)]

    def spans(self, parts: Iterable[Part]) -> list[tuple[str, Style]]:
        return [(text, self.tones[tone]) for text, tone in parts]

    def name(self, address: str, *, agent: bool) -> Style:
        """Humans share one colour."""
        return self._agents[agent_colour(address)] if agent else self._human
