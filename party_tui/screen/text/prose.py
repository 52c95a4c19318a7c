"""Message bodies: cut into pieces that are quick to draw, with their mentions marked."""

from collections.abc import Iterator
from dataclasses import dataclass

from rich.style import Style
from textual.strip import Strip

from party_tui.markup.markdown import Block, Code, Line, Table, blocks, runs
from party_tui.screen.text.code import code_block
from party_tui.screen.text.ink import BOLD, ITALIC, Ink
from party_tui.screen.text.lines import Span, indent, wrap
from party_tui.screen.text.tables import table
from relay import mentions
from relay.text import printable

Piece = tuple[Block, ...]

PIECE = 2000
_LINE_WEIGHT = 16  # a line costs about as much to draw as this many characters
_STRUCK = Style(strike=True)


@dataclass(frozen=True)
class Prose:
    """Draws text for one reader: `me` stands out among the `roster`."""

    ink: Ink
    roster: mentions.Roster
    me: str
    highlights: bool = True

    def lines(self, piece: Piece, width: int) -> list[Strip]:
        return [line for block in piece for line in self._block(block, width)]

    def _block(self, block: Block, width: int) -> list[Strip]:
        ink = self.ink
        if isinstance(block, Line):
            return self._line(block, width)
        if isinstance(block, Code):
            code = "\n".join(block.lines)
            return code_block(code, block.language, width, ink, highlights=self.highlights)
        grid = [
            [list(self.inline(cell, ink.plain if index else BOLD)) for cell in row]
            for index, row in enumerate(block.rows)
        ]
        return table(grid, block.to_right, width, ink)

    def _line(self, line: Line, width: int) -> list[Strip]:
        ink = self.ink
        lead = line.lead.replace("\t", "    "), ink.primary if line.kind == "item" else ink.quiet
        if line.kind == "verbatim":
            spans = [(line.text, ink.plain)]
        elif line.kind == "quote":
            spans = list(self.inline(line.text, ink.muted + ITALIC, with_mentions=False))
        else:
            style = ink.primary + BOLD if line.kind == "heading" else ink.plain
            spans = list(self.inline(line.text, style))
        if not 0 < len(lead[0]) <= width // 2:
            return wrap([lead, *spans], width)
        return indent(wrap(spans, width - len(lead[0])), lead)

    def inline(self, text: str, style: Style, *, with_mentions: bool = True) -> Iterator[Span]:
        ink = self.ink
        looks = {
            "code": ink.code,
            "strong": BOLD,
            "emphasis": ITALIC,
            "struck": _STRUCK,
            "link": ink.info,
            "address": ink.muted,
        }
        for run in runs(text):
            look = sum((looks[each] for each in run.looks), style)
            if "code" in run.looks:
                yield f"`{run.text}`" if ink.colourless else run.text, look
            elif with_mentions:
                yield from self.marked(run.text, look)
            else:
                yield run.text, look

    def marked(self, text: str, style: Style) -> Iterator[Span]:
        done = 0
        for mention in mentions.find(text, self.roster):
            if mention.addresses:
                mark = self.ink.to_me if self.me in mention.addresses else self.ink.primary + BOLD
                yield text[done : mention.start], style
                yield text[mention.start : mention.end], style + mark
                done = mention.end
        yield text[done:], style


def pieces(text: str) -> Iterator[Piece]:
    """A text's blocks in parts of bounded size, so that none is slow to draw."""
    piece: list[Block] = []
    size = 0
    for block in blocks("\n".join(short_lines(text))):
        for part, weight in split(block):
            if piece and size + weight > PIECE:
                yield tuple(piece)
                piece, size = [], 0
            piece.append(part)
            size += weight
    yield tuple(piece)


def split(block: Block) -> Iterator[tuple[Block, int]]:
    """A long block in parts, each with its cost to draw. A table's parts repeat its header."""
    if isinstance(block, Line):
        yield block, len(block.lead) + len(block.text) + _LINE_WEIGHT
    elif isinstance(block, Code):
        for part, weight in _batches([len(line) for line in block.lines]):
            yield Code(block.language, block.lines[part]), weight
    else:
        header, rows = block.rows[0], block.rows[1:]
        for part, weight in _batches([len("|".join(row)) for row in rows]):
            yield Table((header, *rows[part]), block.to_right), weight


def _batches(lengths: list[int]) -> Iterator[tuple[slice, int]]:
    start = weight = 0
    for end, length in enumerate(lengths, 1):
        weight += length + _LINE_WEIGHT
        if weight > PIECE or end == len(lengths):
            yield slice(start, end), weight
            start, weight = end, 0


def short_lines(text: str) -> Iterator[str]:
    for line in printable(text).split("\n"):
        while len(line) > PIECE:
            cut = line.rfind(" ", PIECE // 2, PIECE) + 1 or PIECE
            yield line[:cut]
            line = line[cut:]
        yield line
