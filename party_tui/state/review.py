"""Reviewing a change: comments on its lines, which go to the agent as one reply."""

import time
from collections.abc import Sequence
from contextlib import suppress
from hashlib import sha256

import msgspec
from msgspec import Struct
from msgspec.structs import astuple, replace

from party_tui.markup.diff import Diff, Row
from party_tui.state.drafts import Draft
from party_tui.state.store import RoomStore
from relay.protocol.chat import Send
from relay.protocol.model import Counts, Message
from runner.changes.change import count
from runner.changes.exchange import Fetched, fetch
from runner.changes.patch import FileDiff


class Comment(Struct, order=True):
    """On lines `first` to `last` of the new file or, if `removed`, of the old. 0 is all of it.

    `file` is an index. `name` and `version` say what stood there when the comment was kept.
    """

    file: int
    last: int
    first: int
    removed: bool
    text: str = ""
    name: str = ""
    version: str = ""

    @property
    def place(self) -> tuple[int, int, bool]:
        return self.file, self.last, self.removed

    @property
    def lines(self) -> str:
        return f"{self.first}-{self.last}" if self.first < self.last else str(self.last or "")

    @property
    def where(self) -> str:
        side = " (removed, by the old numbering)" * self.removed
        return f"`{':'.join(filter(None, [self.name, self.lines]))}`{side}"


def comment_on(rows: Sequence[Row]) -> Comment:
    """An empty one, for those of the rows that are in the last one's file."""
    file = rows[-1].file
    lines = [line for row in rows if row.file == file for line in row.lines if line]
    new = [line.new for line in lines if line.new]
    numbers = new or [line.old for line in lines if line.old] or [0]
    return Comment(file, max(numbers), min(numbers), bool(lines) and not new)


def _version(file: FileDiff) -> str:
    return f"{file.old_id or ''}..{file.new_id or ''}"


def _placed(kept: list[Comment], files: Sequence[FileDiff]) -> list[Comment]:
    """A running turn's change is replaced by a later one, in which files and lines have moved.

    A comment on lines that are gone goes to its file's heading, or else to the first.
    """
    placed: dict[tuple[int, int, bool], Comment] = {}
    for comment in kept if files else ():
        named = [at for at, file in enumerate(files) if file.name == comment.name]
        same = [at for at in named if _version(files[at]) == comment.version]
        at = comment.file if comment.file in same else [*same, *named, 0][0]
        if same or (named and not comment.last):
            comment = replace(comment, file=at)
        else:
            text = f"On {comment.where} as it was earlier: {comment.text}"
            comment = Comment(at, 0, 0, False, text, files[at].name, _version(files[at]))
        if there := placed.get(comment.place):
            comment.text = f"{there.text}\n{comment.text}"
        placed[comment.place] = comment
    return sorted(placed.values())


class Review:
    """Of the changes that came with `message`. Comments are kept as a draft until they are sent.

    `name` tells these changes from the message's others.
    """

    def __init__(
        self, store: RoomStore, message: Message, fetched: Fetched, name: str = ""
    ) -> None:
        self.message = message
        self.fetched = fetched
        shown = fetched.shown
        self.counts = Counts(*count(shown))
        self.diff = Diff([file for change in shown for file in change.files])
        self.comments: list[Comment] = []
        self._store = store
        self._draft = f"review of {message.channel} {message.seq} {name}"
        self._loaded = ""
        self.load_comments()

    def load_comments(self) -> None:
        """Another tab of the page may have kept or sent some since."""
        if (text := self._store.drafts.get(self._draft).text) != self._loaded:
            self._loaded, self.comments = text, []
            with suppress(msgspec.DecodeError):
                # One line from each screen that closed with some.
                lines = msgspec.json.Decoder(list[Comment]).decode_lines(text)
                kept = {astuple(each): each for line in lines for each in line}
                self.comments = _placed(list(kept.values()), self.diff.files)

    def comments_under(self, row: Row) -> list[Comment]:
        places = [(row.file, 0, False)] if not row.hunk else []
        places += [
            (row.file, line.new or line.old or 0, not line.new) for line in row.lines if line
        ]
        return [each for each in self.comments if each.place in places]

    def keep(self, comment: Comment) -> None:
        """It replaces any that ends on the same line. One without text only removes that."""
        self._save(self._with(comment))

    def keep_unfinished(self, comment: Comment) -> None:
        """In the draft only, for the review that is opened after a crash."""
        self._keep_draft(self._with(comment))

    def _with(self, comment: Comment) -> list[Comment]:
        file = self.diff.files[comment.file]
        comment = replace(comment, name=file.name, version=_version(file))
        others = [each for each in self.comments if each.place != comment.place]
        return sorted([*others, comment] if comment.text.strip() else others)

    def _save(self, comments: list[Comment]) -> None:
        self.comments = comments
        self._keep_draft(comments)
        self._store.drafts.save()  # it is shown as kept, so it does not wait as typing does

    def _keep_draft(self, comments: list[Comment]) -> None:
        self._loaded = msgspec.json.encode(comments).decode() if comments else ""
        draft = Draft(self._loaded, revision=time.time_ns()) if comments else Draft()
        self._store.keep_draft(self._draft, draft)

    def reply(self) -> str:
        """It names lines and never quotes them: the channel may not read the change."""
        items = (
            f"- {each.where}: " + each.text.strip().replace("\n", "\n  ") for each in self.comments
        )
        return "\n".join([f"Review of the change in #{self.message.seq}:", *items])

    def as_send(self) -> Send:
        to = [author for author in self.fetched.authors if author != self._store.room.me]
        channel, seq = self.message.channel, self.message.seq
        return Send(channel, self.reply(), to=to, literal=True, reply_to=seq)

    def key(self) -> str:
        """The same until the comments are saved anew, so that a second tap sends nothing."""
        saved = self._draft, self._store.drafts.get(self._draft)
        return sha256(msgspec.json.encode(saved)).hexdigest()

    def send(self) -> None:
        send = self.as_send()
        self._store.send(send, Draft(send.body, reply_to=send.reply_to))
        self.clear()

    def clear(self) -> None:
        self._save([])


async def fetch_review(
    store: RoomStore,
    message: Message,
    to: str | None = None,
    *,
    thread: bool = False,
    public: bool = False,
) -> Review:
    """`message` is a request, its answer, or has a patch attached. `to` picks a recipient."""
    store.require_relay()
    client = store.client
    fetching = fetch(client.keys, message.channel, message.seq, to, thread=thread, public=public)
    fetched = await client.run(fetching)
    answers = [each.answer_seq for each in message.deliveries if each.to == to]
    if any(answers) and not thread:
        message, to = await store.fetch(answers[0] or 0), None
    return Review(store, message, fetched, "thread" if thread else to or "")
