"""A scrolling list of any length, of which only the items in view are ever drawn.

`scrolled_to` is an item and the screen row of that item, never a line number. So the list stays
put when items come and go around it, or when a resize changes their heights. At rest it is None.
"""

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from typing import Generic, NamedTuple, TypeVar

from rich.segment import Segment
from textual import events
from textual.strip import Strip

from party_tui.screen.text.lines import BLANK, inset, wrap
from party_tui.screen.widgets.canvas import Canvas

T = TypeVar("T")

MOVES = ("up", "down", "k", "j", "pageup", "pagedown", "home", "end", "g", "G")
_SAME_MOVE = {"k": "up", "j": "down", "g": "home", "G": "end"}
_WHEEL_LINES = 3
_MOST_DRAWN = 300
_DRAWN_AT_ONCE = 8


class Drawn(NamedTuple):
    lines: list[Strip]
    lead: int  # how many of them come before the item itself


class Placed(NamedTuple):
    item: int
    row: int
    height: int


class Rows(Canvas, Generic[T]):
    FOLLOWS_END = False
    SINKS = True  # a list that follows its end, and is short, sits at the bottom
    SELECTS = True

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id)
        self.items: Sequence[T] = []
        self.in_view: list[Placed] = []
        self.shows_cursor = False
        self.scrolled_to: tuple[Hashable, int] | None = None
        self.cursor: Hashable = None
        self._cursor_index = 0
        self._drawn: dict[int, Drawn] = {}

    def key(self, item: T) -> Hashable:
        """What stays the same about an item when it changes."""
        return item

    def draw(self, index: int, width: int) -> list[Strip]:
        raise NotImplementedError

    def draw_above(self, index: int, width: int) -> list[Strip]:
        return []

    def when_empty(self) -> str:
        return ""

    def is_marked(self, index: int, cursor: int) -> bool:
        return index == cursor

    def painted(self) -> None:
        """`in_view` may have changed."""

    @property
    def more_follows(self) -> bool:
        """Whether the last item is not the true end."""
        return False

    @property
    def text_width(self) -> int:
        """What the cursor's bar and the scroll bar leave."""
        return max(self.size.width - 2, 8)

    @cached_property
    def _indexes(self) -> dict[Hashable, int]:
        return {self.key(item): index for index, item in enumerate(self.items)}

    @property
    def selected_index(self) -> int | None:
        if not (self.items and self.SELECTS) or (self.cursor is None and self.FOLLOWS_END):
            return None
        return self._indexes.get(self.cursor, min(self._cursor_index, len(self.items) - 1))

    @property
    def selected(self) -> T | None:
        return None if (index := self.selected_index) is None else self.items[index]

    def show(self, items: Sequence[T]) -> bool:
        at = self._cursor_in_view() if self.shows_cursor else None
        was_whole = at and 0 <= at.row <= self.size.height - at.height
        old, self.items = self.items, items
        vars(self).pop("_indexes", None)
        if self.scrolled_to and self.scrolled_to[0] not in self._indexes:
            left = ((self.key(old[at.item]), at.row) for at in self.in_view)
            self.scrolled_to = next((each for each in left if each[0] in self._indexes), None)
        self.in_view = []
        changed = self.redraw()
        if was_whole:
            self.select_key(self.cursor)  # what is selected does not drift out of sight
        return changed

    def redraw(self, changed: Callable[[T], object] | None = None) -> bool:
        """All items, or those that have `changed`."""
        drawn = self._drawn.items()
        self._drawn = {i: each for i, each in drawn if changed and not changed(self.items[i])}
        return self.paint()

    def select(self, index: int, row: int | None = None) -> None:
        """Move the cursor, and scroll it to `row` or else just into view."""
        self.cursor, self._cursor_index = self.key(self.items[index]), index
        at = next((at for at in self.in_view if at.item == index), None)
        height, room = self.height_of(index), self.size.height
        if row is None and not (at and 0 <= at.row <= room - height):
            below = at.row > 0 if at else bool(self.in_view) and index > self.in_view[-1].item
            row = max(room - height, 0) if below else min(room - height, 0)
        if row is not None:
            self.scrolled_to = self.cursor, row
        self.paint()

    def select_key(self, key: Hashable, row: int | None = None) -> None:
        if key in self._indexes:
            self.select(self._indexes[key], row)

    def scroll_lines(self, lines: int) -> None:
        if self.in_view:
            top = self.in_view[0]
            self.scrolled_to = self.key(self.items[top.item]), top.row - lines
            self.paint()

    def move(self, key: str) -> None:
        """Act on one of `MOVES`."""
        key = _SAME_MOVE.get(key, key)
        if not self.in_view:  # a burst of keys may come before the first paint
            if key in ("up", "down") and (index := self.selected_index) is not None:
                self.select(min(max(index + (1 if key == "down" else -1), 0), len(self.items) - 1))
        elif key in ("home", "end"):
            self.jump(to_end=key == "end")
        elif key in ("pageup", "pagedown"):
            self.scroll_lines(max(self.size.height - 2, 1) * (-1 if key == "pageup" else 1))
            if self.shows_cursor and not self._cursor_in_view():
                self._select_in_view(0 if key == "pageup" else -1)
        else:
            self._step(-1 if key == "up" else 1)

    def jump(self, *, to_end: bool) -> None:
        self.select(len(self.items) - 1 if to_end else 0, -(10**6) if to_end else 0)

    def _step(self, direction: int) -> None:
        at, room = self._cursor_in_view(), self.size.height
        if not self.SELECTS:
            self.scroll_lines(direction)
        elif not at:
            self._select_in_view(-1 if self.FOLLOWS_END else 0)
        elif (
            at.height > room
            and (hidden := -at.row if direction < 0 else at.row + at.height - room) > 0
        ):
            # The rest of a tall item comes before its neighbour.
            self.scroll_lines(direction * min(hidden, room // 2 or 1))
        elif 0 <= at.item + direction < len(self.items):
            self.select(at.item + direction)

    def _cursor_in_view(self) -> Placed | None:
        index = self.selected_index
        return next((at for at in self.in_view if at.item == index), None)

    def _select_in_view(self, position: int) -> None:
        at = self.in_view[position]
        self.select(at.item, at.row)

    def _get(self, index: int) -> Drawn:
        if index not in self._drawn:
            width = self.text_width
            above = self.draw_above(index, width)
            self._drawn[index] = Drawn(above + self.draw(index, width), len(above))
        return self._drawn[index]

    def draw_ahead(self) -> None:
        """Draw the next page in spare moments, a little at a time, so that no key waits for it."""
        if self.in_view and self.is_attached:
            first = self.in_view[-1].item + 1
            page = range(first, min(first + self.size.height, len(self.items)))
            for index in (missing := [i for i in page if i not in self._drawn])[:_DRAWN_AT_ONCE]:
                self._get(index)
            if missing[_DRAWN_AT_ONCE:]:
                self.ui.later("draw ahead", 0.001, self.draw_ahead)

    def height_of(self, index: int) -> int:
        return len(self._get(index).lines)

    def _arrange(self, index: int, row: int) -> list[Placed]:
        """The items in view when that one is at `row`, with no gap left at either edge."""
        room = self.size.height
        bottom, last = row, index
        while last < len(self.items) and bottom < room:
            bottom, last = bottom + self.height_of(last), last + 1
        row += max(room - bottom, 0)
        while row > 0 and index > 0:
            index -= 1
            row -= self.height_of(index)
        row = min(row, 0)
        placed = []
        while index < len(self.items) and row < room:
            height = self.height_of(index)
            if row + height > 0:
                placed.append(Placed(index, row, height))
            index, row = index + 1, row + height
        sink = max(room - row, 0) * (self.FOLLOWS_END and self.SINKS)
        return [at._replace(row=at.row + sink) for at in placed]

    def paint(self) -> bool:
        if not self.size.area:
            self.fit_when_shown()
            return False
        if len(self._drawn) > _MOST_DRAWN:
            self._drawn = dict(list(self._drawn.items())[_MOST_DRAWN // 2 :])
        if not self.items:
            hint = wrap([(self.when_empty(), self.ink.muted)], self.size.width - 2)
            return self.present(inset(hint))
        if self.scrolled_to:
            self.in_view = self._arrange(self._indexes[self.scrolled_to[0]], self.scrolled_to[1])
        else:
            self.in_view = self._arrange(len(self.items) if self.FOLLOWS_END else 0, 0)
        # The very first item may lose its heading when older ones arrive, so is no anchor.
        top = self.in_view[self.in_view[0].item == 0 and len(self.in_view) > 1]
        at_rest = self.at_end and not self.more_follows if self.FOLLOWS_END else self.at_start
        self.scrolled_to = None if at_rest else (self.key(self.items[top.item]), top.row)
        changed = self.present(self._frame())
        self.painted()
        return changed

    @property
    def at_start(self) -> bool:
        return not self.in_view or (self.in_view[0].item == 0 and self.in_view[0].row >= 0)

    @property
    def at_end(self) -> bool:
        if not self.in_view:
            return True
        last = self.in_view[-1]
        return last.item == len(self.items) - 1 and last.row + last.height <= self.size.height

    def _frame(self) -> list[Strip]:
        ink, (width, room) = self.ink, self.size
        cursor = self.selected_index if self.shows_cursor else None
        lines = [BLANK] * max(self.in_view[0].row, 0)
        for at in self.in_view:
            drawn = self._get(at.item)
            for y in range(max(-at.row, 0), min(at.height, room - at.row)):
                if cursor is not None and self.is_marked(at.item, cursor) and y >= drawn.lead:
                    line = Strip([Segment("▌", ink.primary), *drawn.lines[y]])
                    lines.append(line.adjust_cell_length(width - 1).apply_style(ink.selected))
                else:
                    lines.append(Strip([Segment(" "), *drawn.lines[y]]))
        for y in self._thumb():
            lines[y] = Strip([*lines[y].adjust_cell_length(width - 1), Segment("▐", ink.faint)])
        return lines

    def _thumb(self) -> range:
        """The scroll bar's rows, judged by items, since most heights are never measured."""
        if self.at_end and (self.at_start or self.FOLLOWS_END):
            return range(0)
        room, first, last = self.size.height, self.in_view[0], self.in_view[-1]
        before = first.item + max(-first.row, 0) / first.height
        through = last.item + min((room - last.row) / last.height, 1)
        length = max(round(room * (through - before) / len(self.items)), 1)
        start = round((room - length) * before / (len(self.items) - through + before or 1))
        return range(start, min(start + length, room, last.row + last.height))

    def fit_height(self, width: int, most: int) -> None:
        """Be as tall as the text is at that width, up to `most`."""
        lines = 0
        for index in range(len(self.items)):
            if (
                lines := lines + len(self.draw_above(index, width) + self.draw(index, width))
            ) >= most:
                break
        self.styles.height = max(min(lines, most), 2)

    def fit(self) -> None:
        self.redraw()

    def on_mouse_scroll_up(self) -> None:
        self.scroll_lines(-_WHEEL_LINES)

    def on_mouse_scroll_down(self) -> None:
        self.scroll_lines(_WHEEL_LINES)

    def item_under(self, event: events.Click) -> Placed | None:
        offset = event.get_content_offset(self)
        hits = (at for at in self.in_view if offset and at.row <= offset.y < at.row + at.height)
        return next(hits, None)


Block = Callable[[int], list[Strip]]


class Reader(Rows[int]):
    """A document: blocks that each draw themselves for a width, when scrolled to."""

    SELECTS = False

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id)
        self._blocks: Sequence[Block] = []

    def read(self, blocks: Sequence[Block]) -> bool:
        self._blocks = blocks
        return self.show(range(len(blocks)))

    def draw(self, index: int, width: int) -> list[Strip]:
        return self._blocks[index](width) or [BLANK]
