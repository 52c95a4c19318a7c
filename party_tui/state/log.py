"""A window onto a channel's log: an unbroken run of its messages, bounded in memory."""

from bisect import bisect_left
from operator import attrgetter

from relay import limits
from relay.protocol.model import Message, Page

MOST_MESSAGES = 1000
MOST_TEXT = 4 * limits.MIB
_AHEAD = 150  # messages: a few round trips of scrolling with a key held down


class Log:
    """`thread` narrows it to one thread. `reading` is the `seq` in view, or None at the end."""

    def __init__(self, channel: str, thread: int | None = None) -> None:
        self.channel = channel
        self.thread = thread
        self.messages: list[Message] = []
        self.loaded = False
        self.paging = False
        self.more_before = False
        self.more_after = False
        self.reading: int | None = None
        self._text = 0
        self._beyond: int | None = 0  # how many come after the window, if that is known

    @property
    def margin(self) -> int:
        """How near to an end of the window a reader may come before more is loaded.

        If long messages leave room for few, the two ends' margins must not meet: each page would
        be dropped as it came, and loaded again.
        """
        room_for = min(MOST_MESSAGES, len(self.messages) * MOST_TEXT // max(self._text, 1))
        return min(_AHEAD, room_for // 4 + 1)

    def find(self, seq: int) -> Message | None:
        index = self._index(seq)
        if index < len(self.messages) and self.messages[index].seq == seq:
            return self.messages[index]
        return None

    def first_from(self, seq: int) -> int:
        """Numbers jump after a restore. This is the first from `seq` on, as far as is known."""
        index = self._index(seq)
        known = index < len(self.messages) and (index > 0 or not self.more_before)
        return self.messages[index].seq if known else seq

    def count_after(self, seq: int) -> tuple[int, bool]:
        """How many newer messages are known of, and whether there are yet more."""
        in_window = len(self.messages) - self._index(seq + 1)
        return in_window + (self._beyond or 0), self._beyond is None

    def answer_to(self, seq: int) -> Message | None:
        later = self.messages[self._index(seq) :]
        return next((m for m in later if m.reply_to == seq and m.kind == "answer"), None)

    def start_over(self, page: Page, *, forward: bool) -> None:
        """Hold just this page: the newest one or, with `forward`, one from the middle."""
        self.messages = page.messages
        self.loaded = True
        self.more_before = forward or page.more
        self.more_after = forward and page.more
        self._beyond = None if self.more_after else 0
        self._text = _text_in(page.messages)

    def add_older(self, page: Page, before: int) -> None:
        # The window may have moved while the page was on its way.
        if self.messages and self.messages[0].seq == before:
            self.messages[:0] = page.messages
            self.more_before = page.more
            self._grew(page.messages)

    def add_newer(self, page: Page, since: int) -> None:
        if self.more_after and self.messages and self.messages[-1].seq == since:
            self.messages += page.messages
            self.more_after = page.more
            self._count_beyond(-len(page.messages))
            if not page.more:
                self._beyond = 0
            self._grew(page.messages)

    def add_posted(self, message: Message) -> None:
        if not (self.loaded and self.thread in (None, message.thread)):
            return
        if self.more_after:
            self._count_beyond(+1)
        else:
            self.messages.append(message)
            self._grew([message])

    def _count_beyond(self, change: int) -> None:
        if self._beyond is not None:
            self._beyond += change

    def _grew(self, added: list[Message]) -> None:
        """Drop messages from whichever end is farther from the reader."""
        self._text += _text_in(added)
        while len(self.messages) > MOST_MESSAGES or self._text > MOST_TEXT:
            if self.reading is not None and self._index(self.reading) < len(self.messages) / 2:
                dropped, self.more_after = self.messages.pop(), True
                self._count_beyond(+1)
            else:
                dropped, self.more_before = self.messages.pop(0), True
            self._text -= len(dropped.body)

    def erase(self, seq: int) -> None:
        if message := self.find(seq):
            self._text -= len(message.body)
            erase(message)

    def _index(self, seq: int) -> int:
        return bisect_left(self.messages, seq, key=attrgetter("seq"))


def erase(message: Message) -> None:
    message.body, message.subject, message.attachments, message.redacted = "", None, [], True


def _text_in(messages: list[Message]) -> int:
    return sum(len(message.body) for message in messages)
