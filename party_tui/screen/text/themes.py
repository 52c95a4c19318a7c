"""The only colours in the product."""

from textual.theme import Theme

from party_tui.state.phrases import AGENT_COLOURS


def _variables(greys: str, human: str, agents: str, cursor: str) -> dict[str, str]:
    return {
        **dict(zip(("muted", "quiet", "faint"), greys.split(), strict=True)),
        **{f"agent-{index}": colour for index, colour in enumerate(agents.split())},
        "human": human,
        "input-cursor-background": cursor,
    }


# The grounds are nearly grey, so that they stay distinct on a terminal with 256 colours.
DARK = Theme(
    name="dark",
    primary="#a99bff",
    secondary="#6cc7f6",
    accent="#ff8fc7",
    success="#7fd99a",
    warning="#f5c66b",
    error="#ff7b86",
    foreground="#dcdfec",
    background="#16161c",
    surface="#212129",
    panel="#30303f",
    variables=_variables(
        "#9499b5 #6f7492 #434456", "#ffb38a", "#6cc7f6 #c5a3ff #63dcc8 #ff9ed2 #b8dc7a", "#a99bff"
    ),
)

LIGHT = Theme(
    name="light",
    dark=False,
    primary="#5b43d6",
    secondary="#0a6cad",
    accent="#bd2378",
    success="#1a7a3e",
    warning="#946000",
    error="#c62838",
    foreground="#24263a",
    background="#fcfcfc",
    surface="#efeff2",
    panel="#dedde5",
    variables=_variables(
        "#5f637e #85889f #c4c3cf", "#b34a0c", "#0a6cad #7a3fc9 #08786b #b52a7c #52730a", "#5b43d6"
    ),
)

_DEFAULT = "ansi_default"

# For NO_COLOR: the terminal's own ink and paper.
PLAIN = Theme(
    name="plain",
    ansi=True,
    primary=_DEFAULT,
    secondary=_DEFAULT,
    accent=_DEFAULT,
    success=_DEFAULT,
    warning=_DEFAULT,
    error=_DEFAULT,
    foreground=_DEFAULT,
    background=_DEFAULT,
    surface=_DEFAULT,
    panel=_DEFAULT,
    boost=_DEFAULT,
    variables={
        **_variables(f"{_DEFAULT} " * 3, _DEFAULT, f"{_DEFAULT} " * AGENT_COLOURS, _DEFAULT),
        "ansi-background": _DEFAULT,
        "ansi-foreground": _DEFAULT,
        "input-cursor-text-style": "reverse",
    },
)

THEMES = {theme.name: theme for theme in (DARK, LIGHT, PLAIN)}
