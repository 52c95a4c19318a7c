"""A change: its files and lines, and my comments on them."""

from collections.abc import Iterable
from typing import Literal

from msgspec.structs import astuple, replace
from textual import events
from textual.containers import Horizontal
from textual.strip import Strip
from textual.widget import Widget

from party_tui.screen.dialogs.base import Dialog
from party_tui.screen.text.lines import BLANK, Span, row, wrap
from party_tui.screen.text.message import counts
from party_tui.screen.widgets.canvas import set_titles
from party_tui.screen.widgets.diff import DiffView, FileList
from party_tui.screen.widgets.editor import Editor
from party_tui.screen.widgets.rows import MOVES
from party_tui.state.review import Comment, Review, comment_on
from relay.text import one_line

Action = Literal["send", "apply", "branch", "reverse", "share", "thread"]

_LIST_FROM, _SPLIT_FROM = 100, 140
_MOST_LISTED = 10
_ACTIONS: dict[str, Action] = {
    "ctrl+y": "apply",
    "b": "branch",
    "U": "reverse",
    "S": "share",
    "T": "thread",
}


class ReviewDialog(Dialog[Action]):
    """Closes with what to do next, of `actions`."""

    def __init__(self, review: Review, title: str, actions: Iterable[Action] = ()) -> None:
        super().__init__(title, {}, classes="-full")
        self.review = review
        self._actions = {key: each for key, each in _ACTIONS.items() if each in actions}
        self._view = DiffView(review, self._draw_preface)
        self._files = FileList(list(review.diff.files), self._show_file)
        self._line = Editor("", "Your comment", id="line")
        self._comment: Comment | None = None
        self._listing = self._all_keys = False
        self._split: bool | None = None
        self._view.on_moved = self._follow
        self._arrange()

    def parts(self) -> Iterable[Widget]:
        return Horizontal(self._files, self._view), self._line

    def title_spans(self) -> list[Span]:
        (files, added, removed), ink = astuple(self.review.counts), self.ink
        size = f" · {files} file{'s' * (files != 1)} ", ink.muted
        names = map(self.status.name, self.review.fetched.authors[:3])
        author = [span for name in names for span in ((" · ", ink.muted), name)]
        roomy = self.app.size.width > 60
        return [*super().title_spans(), *author * roomy, size, *counts(added, removed, ink)]

    def _draw_preface(self, width: int) -> list[Strip]:
        ink, lines = self.ink, []
        for change in self.review.fetched.changes:
            origin = change.origin
            for commit in origin.commits[:_MOST_LISTED]:
                subject = one_line(commit.message.partition("\n")[0])
                lines.append(row([("● ", ink.primary), (subject, ink.plain)], width))
            for file in origin.omitted[:_MOST_LISTED]:
                where = f" It lies in {change.place}." * bool(change.place)
                why = f" is not carried: {file.reason}.{where}"
                lines += wrap([(f"! {file.name}", ink.warn), (why, ink.muted)], width)
            if more := len(origin.omitted[_MOST_LISTED:]) + origin.unlisted:
                lines += wrap([(f"! {more:,} more files are not carried.", ink.warn)], width)
        for sentence in self.review.fetched.other_changes[:_MOST_LISTED]:
            lines += wrap([(f"! {sentence}", ink.warn)], width)
        for sentence in self.review.fetched.doubts:
            lines += wrap([(sentence, ink.muted)], width)
        return [*lines, BLANK] if lines else []

    def _arrange(self) -> None:
        width = self.app.size.width
        beside = width >= _LIST_FROM and len(self.review.diff.files) > 1
        self._files.display = beside or self._listing
        self._view.display = beside or not self._listing
        self._files.set_class(beside, "-beside")
        self._files.set_class(self._listing, "-active")
        self._line.display = bool(self._comment)
        self._view.lay_out(split=width >= _SPLIT_FROM if self._split is None else self._split)
        self.keys = self._keys_now()

    def _keys_now(self) -> dict[str, str]:
        if self._comment:
            return {"enter": "keep", "ctrl+j": "new line"}
        if self._listing:
            return {"enter": "open"}
        labels = {"thread": "whole thread", "reverse": "take out"}
        acts = {key: labels.get(each, each) for key, each in self._actions.items()}
        writes = {} if self.ui.read_only else {"v": "select", "c": "comment"}
        if waiting := len(self.review.comments):
            writes["ctrl+s"] = f"send {waiting}"
        if self._all_keys:
            moves = {"n": "next hunk", "p": "previous", "]": "next file", "[": "previous"}
            return {**moves, "f": "files", "|": "layout", **writes, **acts}
        keys = {"n": "hunk", "]": "file", "f": "files", **writes, **acts}
        width = self.app.size.width
        left_out = "" if width >= _SPLIT_FROM else "vbUST" if width >= 72 else "]fvbUST"
        return {**{key: keys[key] for key in keys if key not in set(left_out)}, "?": "keys"}

    def sync(self) -> None:
        message = self.ui.store.message(self.review.message.seq, self.review.message.channel)
        if message and message.redacted:
            self.ui.show_toast(f"#{message.seq} was erased meanwhile, with its change.")
            self.finish(None)
            return
        self._arrange()
        if self._view.rows:
            self._follow()
        super().sync()

    def _follow(self) -> None:
        """The list shows the file that the cursor is in; without the list, the border does."""
        view, ink = self._view, self.ink
        file = view.rows[view.at].file
        if self._files.cursor != file:
            self._files.select(file)
        place = f" {file + 1}/{len(self._files.items)}", ink.muted
        name = self.review.diff.files[file].name.rpartition("/")[2], ink.plain
        set_titles(self.box, self.title_spans(), [] if self._files.display else [name, place])

    def _show_file(self, file: int) -> None:
        self._listing = False
        self._view.go_to_file(file)
        self.sync()

    async def press(self, event: events.Key) -> None:
        is_busy = self._comment or self._listing or self._view.selecting_from is not None
        if event.key == "escape" and is_busy:
            self._listing = False
            self._end_comment()
            self.sync()
        else:
            await super().press(event)

    async def handle(self, event: events.Key, key: str) -> None:
        if self._comment and key not in ("enter", "ctrl+s"):
            await self._line.press(event)
            return
        if self._comment:
            self._end_comment()
        if key == "ctrl+s" and self.review.comments and not self.ui.read_only:
            self.finish("send")
        elif key in self._actions or key == "q":
            self.finish(self._actions.get(key))
        elif self._view.rows:
            self._move(key)
            if self.keys != self._keys_now() or key == "|":
                self.sync()

    def _move(self, key: str) -> None:
        view = self._view
        if key in ("f", "tab") or (self._listing and key == "enter"):
            self._listing = not self._listing
        elif self._listing and key in MOVES:
            self._files.move(key)
            view.go_to_file(self._files.selected_index or 0)
        elif key in (*MOVES, "space"):
            view.move("pagedown" if key == "space" else key)
        elif key in ("n", "p"):
            view.go_to_next(1 if key == "n" else -1, lambda row: row.hunk and not row.lines)
        elif key in ("]", "[", "right", "left"):
            view.go_to_next(1 if key in ("]", "right") else -1, lambda row: not row.hunk)
        elif key == "|":
            self._split = not view.split
        elif key == "?":
            self._all_keys = not self._all_keys
        elif key == "v":
            view.selecting_from = view.at if view.selecting_from is None else None
            view.paint()
        elif key == "c" and not (self.ui.read_only or self._listing):
            self._begin_comment()

    def _begin_comment(self) -> None:
        """Or go on with the one that ends on this line."""
        new = comment_on(self._view.selection)
        old = next((each for each in self.review.comments if each.place == new.place), new)
        self._comment = old if self._view.selecting_from is None else new
        self._line.fill(old.text)
        self._line.hint(f"Comment on {f'line {new.lines}' if new.lines else 'this file'}")
        self._line.display, self.editor = True, self._line
        self.set_focus(self._line)

    def finish(self, answer: Action | None) -> None:
        self._keep_comment()
        super().finish(answer)

    def on_unmount(self) -> None:
        self._keep_comment()

    def keep_typed(self) -> None:
        if self._comment:
            self.review.keep_unfinished(replace(self._comment, text=self._line.value))

    def _keep_comment(self) -> None:
        """However it is left, so that nothing typed is lost. An empty one is removed."""
        if self._comment:
            self.review.keep(replace(self._comment, text=self._line.value))
        self._comment = None

    def _end_comment(self) -> None:
        self._keep_comment()
        self.editor = self._view.selecting_from = None
        self.set_focus(None)
        self._view.redraw()
