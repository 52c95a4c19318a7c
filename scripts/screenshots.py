"""Renders screenshots/ from `party-tui --demo`, running in tmux.

Needs tmux, rsvg-convert, and the DejaVu Sans Mono and Noto Sans CJK fonts.
"""

from __future__ import annotations

import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from html import escape
from pathlib import Path
from re import findall

from rich.cells import cell_len
from rich.console import Console
from rich.segment import Segment
from rich.style import Style
from rich.text import Text

from party_tui.screen.text.themes import DARK
from tests.tui.tmux import PARTY_TUI, Tmux

FOLDER = Path(__file__).parent.parent / "screenshots"
CELL, LINE, MARGIN = 9, 20, 12
FONT_SIZE = CELL / 0.602  # DejaVu Sans Mono's advance
FONT_HEIGHT = FONT_SIZE * 1.164


def save_picture(ansi: str, path: Path) -> None:
    """Every character is put in its own cell, as a terminal would, whatever font draws it."""
    console = Console(color_system="truecolor")
    lines = Text.from_ansi(ansi).split("\n")
    width, height = max(line.cell_len for line in lines) * CELL, len(lines) * LINE
    backs, fronts = [], []
    for row, line in enumerate(lines):
        column = 0
        for segment in line.render(console):
            back, *front = _shapes(segment, column * CELL, row * LINE)
            backs.append(back)
            fronts += front
            column += segment.cell_length
    paper = _colours(lines[len(lines) // 2].get_style_at_offset(console, 1))[1]
    svg = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width + 2 * MARGIN}" '
        f'height="{height + 2 * MARGIN}" font-size="{FONT_SIZE}" xml:space="preserve" '
        'font-family="DejaVu Sans Mono, Noto Sans Mono CJK SC, Noto Sans CJK SC">'
        f'<rect width="100%" height="100%" rx="10" fill="{paper}"/>'
        f'<g transform="translate({MARGIN} {MARGIN})">{"".join(backs + fronts)}</g></svg>'
    )
    subprocess.run(["rsvg-convert", "-o", path], input=svg.encode(), check=True)


def _colours(style: Style) -> tuple[str, str]:
    ink, paper = (
        colour.get_truecolor().hex if colour and not colour.is_default else str(default)
        for colour, default in ((style.color, DARK.foreground), (style.bgcolor, DARK.background))
    )
    return (paper, ink) if style.reverse else (ink, paper)


def _shapes(segment: Segment, x: int, y: int) -> Iterator[str]:
    style = segment.style or Style()
    ink, paper = _colours(style)
    width = segment.cell_length * CELL
    yield f'<rect x="{x}" y="{y}" width="{width}" height="{LINE}" fill="{paper}"/>'
    look = f'fill="{ink}"'
    look += ' font-weight="bold"' * bool(style.bold) + ' font-style="italic"' * bool(style.italic)
    look += ' text-decoration="underline"' * bool(style.underline) + ' opacity=".5"' * bool(
        style.dim
    )
    for word in findall(r"[!-~]+|.", segment.text):
        # Lines and blocks are stretched, to join up across the space between rows.
        stretch = LINE / FONT_HEIGHT if "─" <= word <= "▟" else 1
        baseline = y + LINE / 2 + FONT_SIZE * 0.346 * stretch
        if word != " ":
            place = f"translate({x} {baseline:.2f}) scale(1 {stretch:.3f})"
            yield f'<text transform="{place}" {look}>{escape(word)}</text>'
        x += cell_len(word) * CELL


def tour(screen: Tmux) -> Iterator[str]:
    """Yields a picture's name whenever the screen shows it."""

    def command(line: str) -> None:
        screen.type(line)
        screen.press("Enter")

    screen.wait_for("Grep parse_amount")
    screen.press("M-w")
    screen.resize(120, 34)
    screen.wait_for("waiting for other agents", "TURNS", gone=["→ qa"])
    yield "work"
    screen.press("Escape")
    screen.resize(120, 26)
    screen.wait_for("Message #general")
    command("/log 10")
    screen.wait_for("Turn #10", "KWD", "► Bash pytest -q ", "► Run the tests")
    yield "turn"
    screen.press("Escape")
    screen.resize(164, 32)
    screen.wait_for("1 to decide")
    command("/diff")
    screen.wait_for("hooks/money.py", "whole thread")
    screen.press(*"jjjjjjjjjjc")
    screen.wait_for("Comment on line")
    command("Refuse an amount with more decimals than its currency has.")
    screen.wait_for("send 1")
    yield "review"
    screen.press("Escape")
    screen.resize(160, 48)
    screen.wait_for("Division", gone=["comments are kept"])
    command("@tortoise would your outbox have caught these?")
    screen.wait_for("► Bash pytest -q")
    screen.type("check the JPY ones first")
    screen.wait_for("tell tortoise now")
    yield "room"
    screen.press("C-u")
    screen.type("/theme light")
    screen.wait_for("/theme light")  # or it would count as gone before it had been drawn
    screen.press("Enter")
    screen.wait_for("I am a script", gone=["/theme"])
    yield "light"
    command("/theme dark")
    screen.resize(80, 24)
    screen.press("C-g")
    screen.wait_for("Now, as a hotfix", "own words")
    yield "decision"
    screen.press("Escape")
    screen.resize(40, 36)
    screen.wait_for(" party ", gone=["own words"])
    yield "phone"
    screen.resize(120, 30)
    screen.wait_for("Presence")
    command("/bakeoff 3")
    screen.wait_for("Bakeoff", "def deliver", "range(5)")
    yield "bakeoff"


def main() -> None:
    FOLDER.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as home:
        # A zone in which it is now a working hour.
        zone = f"DEMO{time.gmtime().tm_hour - 10:+d}"
        env = {"HOME": home, "PATH": os.environ["PATH"], "LANG": "C.UTF-8", "TZ": zone}
        with Tmux([PARTY_TUI, "--demo"], env) as screen:
            for name in tour(screen):
                time.sleep(0.3)  # a resize is painted in several steps
                save_picture(screen.text(colours=True), FOLDER / f"{name}.png")
                print(FOLDER / f"{name}.png")


if __name__ == "__main__":
    main()
