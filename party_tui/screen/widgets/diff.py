"""A change's lines and its list of files."""

from collections.abc import Callable

from textual import events
from textual.strip import Strip

from party_tui.markup.diff import Row
from party_tui.screen.text.diff import draw_row, file_line
from party_tui.screen.text.lines import BLANK, indent, wrap
from party_tui.screen.widgets.rows import Rows
from party_tui.state.review import Review
from runner.changes.patch import FileDiff

_PAINTED = 0.02


class DiffView(Rows[int]):
    """`preface` goes above the first file. `selecting_from` is where a selection began."""

    def __init__(self, review: Review, preface: Callable[[int], list[Strip]]) -> None:
        super().__init__("diff")
        self.shows_cursor = True
        self.selecting_from: int | None = None
        self.split = False
        self.rows: list[Row] = []
        self.on_moved: Callable[[], object] = lambda: None
        self._review = review
        self._preface = preface

    @property
    def at(self) -> int:
        return self.selected_index or 0

    @property
    def selection(self) -> list[Row]:
        first, last = sorted(
            [self.at, self.at if self.selecting_from is None else self.selecting_from]
        )
        return self.rows[first : last + 1]

    def lay_out(self, *, split: bool) -> None:
        """The cursor stays on its line."""
        if self.rows and split == self.split:
            return
        was = self.rows[self.at] if self.rows else None
        self.split, self.selecting_from = split, None
        self.rows = self._review.diff.rows(split=split)
        self.cursor = self.scrolled_to = None
        self.show(range(len(self.rows)))
        if was and (was.file or was.hunk):
            same = (was.file, id(was.hunk), was.pair)
            places = ((row.file, id(row.hunk), row.pair) for row in self.rows)
            self.select(next(i for i, place in enumerate(places) if place == same), 2)

    def is_marked(self, index: int, cursor: int) -> bool:
        anchor = cursor if self.selecting_from is None else self.selecting_from
        return min(anchor, cursor) <= index <= max(anchor, cursor)

    def draw_above(self, index: int, width: int) -> list[Strip]:
        if not index:
            return self._preface(width)
        return [] if self.rows[index].hunk else [BLANK]

    def draw(self, index: int, width: int) -> list[Strip]:
        row, ink = self.rows[index], self.ink
        lines = draw_row(self._review.diff, row, width, ink)
        for comment in self._review.comments_under(row):
            where = f"{comment.lines}  " * (comment.first < comment.last)
            said = wrap([(where, ink.muted), (comment.text, ink.accent)], width - 4)
            edge = " ┃ ", ink.accent
            lines += [
                line.extend_cell_length(width).apply_style(ink.block)
                for line in indent(said, edge, edge)
            ]
        return lines

    def when_empty(self) -> str:
        return "\n".join(line.text for line in self._preface(self.text_width))

    def painted(self) -> None:
        self.on_moved()
        self.ui.later("draw ahead", _PAINTED, self.draw_ahead, postpone=True)

    def go_to_next(self, step: int, wanted: Callable[[Row], object]) -> None:
        indexes = range(self.at + step, len(self.rows) if step > 0 else -1, step)
        if (found := next((i for i in indexes if wanted(self.rows[i])), None)) is not None:
            self.select(found, 1 if self.rows[found].hunk else 0)

    def go_to_file(self, file: int) -> None:
        self.select(next(i for i, row in enumerate(self.rows) if row.file == file), 0)

    def on_click(self, event: events.Click) -> None:
        if at := self.item_under(event):
            self.select(at.item, at.row)


class FileList(Rows[int]):
    def __init__(self, files: list[FileDiff], choose: Callable[[int], object]) -> None:
        super().__init__("files")
        self.shows_cursor = True
        self.items = range(len(files))
        self._files = files
        self._choose = choose

    def draw(self, index: int, width: int) -> list[Strip]:
        return [file_line(self._files[index], width, self.ink)]

    def on_click(self, event: events.Click) -> None:
        if at := self.item_under(event):
            self._choose(at.item)
