"""Markdown as a chat wants it: compact, with every line break kept and nothing hidden."""

from collections.abc import Iterator, Sequence
from typing import Protocol

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode as Node
from rich.segment import Segment
from rich.style import Style
from textual.strip import Strip

from party_tui.screen.text.code import code_block
from party_tui.screen.text.ink import BOLD, ITALIC, Ink
from party_tui.screen.text.lines import BLANK, Span, cells, indent, wrap

# HTML, entities and link definitions would each make some of what was written vanish.
_parser = MarkdownIt("commonmark", {"html": False, "maxNesting": 12})
_parser.enable(["table", "strikethrough"]).disable(["entity", "reference", "lheading"])
_EMPHASIS = {"strong": BOLD, "em": ITALIC, "s": Style(strike=True)}
_DEEPEST = 10
_NARROWEST_COLUMN = 6


class Prose(Protocol):
    @property
    def ink(self) -> Ink: ...

    @property
    def highlights(self) -> bool: ...

    def marked(self, text: str, style: Style) -> Iterator[Span]: ...


def render(text: str, width: int, prose: Prose) -> list[Strip]:
    tokens = _parser.parse(text)
    # The parser drops what is nested past its limit, and the tree recurses on emphasis.
    nested = (each for token in tokens for each in (token, *(token.children or ())))
    if any(token.level > _DEEPEST for token in nested):
        return wrap([(text, prose.ink.plain)], width)
    return _blocks(Node(tokens).children, width, prose)


def _blocks(nodes: Sequence[Node], width: int, prose: Prose) -> list[Strip]:
    """A blank line goes where the writer left one."""
    lines: list[Strip] = []
    ended = None
    for node in nodes:
        if ended is not None and node.map and node.map[0] > ended:
            lines.append(BLANK)
        lines += _block(node, width, prose)
        ended = _last_line(node)
    return lines or [BLANK]


def _last_line(node: Node) -> int:
    # A list's own range takes in the blank lines after it.
    while node.type in ("bullet_list", "ordered_list", "list_item") and node.children:
        node = node.children[-1]
    return node.map[1] if node.map else 0


def _block(node: Node, width: int, prose: Prose) -> list[Strip]:
    ink = prose.ink
    match node.type:
        case "heading":
            return wrap(_inline(node, ink.primary + BOLD, prose), width)
        case "fence" | "code_block":
            language = next(iter(node.info.lower().split()), "")
            return code_block(node.content, language, width, ink, highlights=prose.highlights)
        case "blockquote":
            quoted = _blocks(node.children, width - 2, prose)
            bar = "▎ ", ink.muted
            return indent((line.apply_style(ink.muted + ITALIC) for line in quoted), bar, bar)
        case "bullet_list" | "ordered_list":
            return _blocks(node.children, width, prose)
        case "list_item":
            mark = f"{node.info}{node.markup} " if node.info else "• "
            mark = "+ " if node.markup == "+" else mark
            return indent(_blocks(node.children, width - len(mark), prose), (mark, ink.muted))
        case "table":
            return _table(node, width, prose)
        case "hr":
            return [Strip([Segment("─" * width, ink.faint)])]
    return wrap(_inline(node, ink.plain, prose), width)


def _inline(parent: Node, style: Style, prose: Prose) -> Iterator[Span]:
    ink = prose.ink
    for node in parent.children:
        match node.type:
            case "text":
                yield from prose.marked(node.content, style)
            case "softbreak" | "hardbreak":
                yield "\n", style
            case "code_inline":
                yield f"`{node.content}`" if ink.colourless else node.content, style + ink.code
            case "link" | "image":
                yield from _inline(node, style + ink.info, prose)
                if node.markup != "autolink":
                    yield f" ({node.attrs.get('href') or node.attrs.get('src', '')})", ink.muted
            case "strong" if node.markup == "__":
                # Among programmers this is a name, such as __init__.
                yield from [("__", style), *_inline(node, style, prose), ("__", style)]
            case kind:
                yield from _inline(node, style + _EMPHASIS.get(kind), prose)


def _table(table: Node, width: int, prose: Prose) -> list[Strip]:
    ink = prose.ink
    rows = [row.children for part in table.children for row in part.children]
    grid = [
        [list(_inline(cell, ink.plain if index else BOLD, prose)) for cell in row]
        for index, row in enumerate(rows)
    ]
    wanted = [max(2, *map(cells, column)) for column in zip(*grid, strict=True)]
    widths = _share(wanted, width - 3 * (len(wanted) - 1))
    if any(got < min(want, _NARROWEST_COLUMN) for got, want in zip(widths, wanted, strict=True)):
        return _records(grid, width, prose)
    to_right = ["right" in str(cell.attrs.get("style")) for cell in rows[0]]
    bar = Strip([Segment(" │ ", ink.faint)])
    lines: list[Strip] = []
    for row in grid:
        wrapped = [wrap(cell, size) for cell, size in zip(row, widths, strict=True)]
        for y in range(max(map(len, wrapped))):
            parts = []
            for cell, size, right in zip(wrapped, widths, to_right, strict=True):
                text = cell[y] if y < len(cell) else BLANK
                gap = Strip.blank(size - text.cell_length)
                parts += [bar, gap, text] if right else [bar, text, gap]
            lines.append(Strip.join(parts[1:]))
        if row is grid[0]:
            lines.append(Strip([Segment("─┼─".join("─" * size for size in widths), ink.faint)]))
    return lines


def _share(wanted: list[int], room: int) -> list[int]:
    """Narrow columns get what they want, and wide ones split the rest."""
    widths = [0] * len(wanted)
    for done, index in enumerate(sorted(range(len(wanted)), key=wanted.__getitem__)):
        widths[index] = min(wanted[index], room // (len(wanted) - done))
        room -= widths[index]
    return widths


def _records(grid: list[list[list[Span]]], width: int, prose: Prose) -> list[Strip]:
    """A table too wide for the screen, as one list of fields for each row."""
    headings, *rows = grid
    lines: list[Strip] = []
    for row in rows or [[[] for _ in headings]]:
        for heading, cell in zip(headings, row, strict=True):
            lines += wrap([*heading, (": ", prose.ink.muted), *cell], width)
        lines.append(BLANK)
    return lines[:-1]
