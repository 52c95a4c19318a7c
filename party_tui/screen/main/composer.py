"""The box that messages and slash commands are typed in."""

from collections.abc import Callable

from msgspec.structs import replace
from textual import events

from party_tui.screen import table
from party_tui.screen.main.completions import Completions
from party_tui.screen.text.keys import key_hint
from party_tui.screen.text.lines import Span, joined
from party_tui.screen.widgets.canvas import set_titles
from party_tui.screen.widgets.editor import Editor
from party_tui.state import addressing
from party_tui.state.advice import SCREEN
from party_tui.state.drafts import Draft
from party_tui.state.room import Topic
from relay.actions import contests
from relay.errors import Refusal
from relay.protocol.chat import Send
from relay.protocol.model import Delivery, Message

UPLOADING = "Uploading"
# Past this, recipients are worked out on sending rather than on every key.
_LONGEST_PREVIEWED = 8000


class Composer(Editor):
    def __init__(self) -> None:
        super().__init__(id="compose")
        self.completions = Completions(self)
        self.pinned = False
        self.fresh = False  # the next message starts a thread and a session of its own
        self.suggestion = ""  # the placeholder, which Enter sends
        self._goes_on_from: Message | None = None
        self._channel: str | None = None
        self._typed: list[str] = []
        self._recalled: list[str] = []
        self._recall_at = 0
        self._erasures = 0

    @property
    def draft(self) -> Draft:
        return self.ui.store.drafts.get(self.room.here.name)

    def change_draft(self, **fields: object) -> None:
        self.ui.store.keep_draft(self.room.here.name, replace(self.draft, **fields))

    def reply_to(self, seq: int | None, *, pinned: bool = False) -> None:
        """`pinned` means that the open thread chose it, and not the user."""
        self.pinned = pinned
        self.fresh &= not seq
        self.change_draft(reply_to=seq)

    @property
    def reply_target(self) -> Message | None:
        if self.draft.reply_to:
            return self.ui.store.message(self.draft.reply_to)
        return addressing.last_word_in_thread(self.room) or self._conversation(self.value)

    def _conversation(self, text: str) -> Message | None:
        """Text that brings in someone else starts a thread of its own."""
        if self.fresh or self.room.here.thread or not self._goes_on_from:
            return None
        return None if addressing.names_others(self.room, text) else self._goes_on_from

    def start_afresh(self, fresh: bool = True) -> None:
        self.fresh = fresh
        if self.fresh:
            self.room.here.thread = None
            self.reply_to(None)
        self.ui.flush(Topic.LOG | Topic.COMPOSER)

    def sync(self, topics: Topic) -> None:
        room = self.room
        if self._channel != room.here.name:
            self.pinned, self.fresh, self.suggestion, self._goes_on_from = False, False, "", None
        self.fresh &= not room.here.thread
        if self._channel != room.here.name or self.value != self.draft.text:
            self._channel, self.completions.offers = room.here.name, []
            self.fill(self.draft.text)
        # Once typing has begun, nothing that arrives changes where the text goes.
        if not self.value:
            sending = any(
                e.send.channel == room.here.name for e in self.ui.store.drafts.outbox.values()
            )
            self._goes_on_from = None if sending else addressing.conversation(room)
        if topics & (Topic.COMPOSER | Topic.MEMBERS | Topic.LOG):
            where = "this thread" if room.here.thread else room.title(room.here.name)
            tips = " · @ wakes an agent · / for commands" if self.size.width > 64 else ""
            hint = self.suggestion or f"Message {where}{tips}"
            self.hint(hint if self.ui.active == "compose" else "Esc to type")
            set_titles(self, self._replying(), self._wakes())

    def on_resize(self) -> None:
        self.ui.changed(Topic.COMPOSER)

    def _replying(self) -> list[Span]:
        ink = self.ink
        if self.fresh:
            return [("✦ a new thread and session", ink.accent)]
        if not (target := self.reply_target):
            return []
        if target is self._goes_on_from and not (self.draft.reply_to or self.room.here.thread):
            going_on = " goes on with " if self.size.width > 50 else " "
            leave = (" · ", ink.muted), *self.ui.hint("afresh")
            return [("↳", ink.accent), (going_on, ink.muted), self.status.author(target), *leave]
        quote = f" {target.body[:80]}", self.ink.muted
        return [("↳ ", self.ink.accent), self.status.author(target), quote]

    def _wakes(self) -> list[Span]:
        ui, ink, text = self.ui, self.ink, self.value or self.suggestion
        if typed := table.split_slash(text):
            known = table.named(typed[0])
            return [(f"{known.usage} · {known.summary}", ink.muted)] if known else []
        refused = self.room.here.name in ui.store.errors
        if self.completions.offers or refused or len(text) > _LONGEST_PREVIEWED:
            return []
        try:
            members = addressing.recipients(ui.room, text, self.reply_target)
        except Refusal as refusal:
            # Sending it as text is offered only once it has been refused.
            offered = refusal.next and refusal.next["op"] != "literal"
            return [(SCREEN.explain(refusal) if offered else refusal.message, ink.bad)]
        again = [] if members else addressing.asked_again(ui.room, self.reply_target)
        members = members or list(filter(None, map(ui.room.here.member, again)))
        if (text or self.reply_target) and (turn := self.running_turn(text)):
            queue = key_hint("enter", "queue it", ink) if members else [("wakes nobody", ink.muted)]
            tell = f"tell {ui.room.short(turn.to)} now" if self.size.width > 50 else "tell now"
            return [*queue, (" · ", ink.muted), *key_hint(table.first_key("steer"), tell, ink)]
        if text and not members:
            return [("wakes nobody" + " · Alt+r replies" * (not self.reply_target), ink.muted)]
        parts = list(map(self.status.if_mentioned, members[:8]))
        if mixing := contests.would_mix(members):
            parts.insert(0, (mixing, ink.warn))
        return joined(parts, (" · ", ink.muted))

    def running_turn(self, text: str) -> Delivery | None:
        return None if self.fresh else addressing.running_turn(self.room, text, self.reply_target)

    async def press(self, event: events.Key) -> None:
        if event.key not in ("up", "down") or not self._recall(-1 if event.key == "up" else 1):
            await super().press(event)
            self.edited()

    def complete(self, key: str) -> bool:
        """Whether the key went to the open completions."""
        if taken := self.completions.take(key):
            self._keep_text()
        return taken

    def edited(self) -> None:
        """Call after the text or the cursor has moved."""
        self.completions.update()
        self._keep_text()

    def _keep_text(self) -> None:
        if self.value != self.draft.text:
            self.ui.store.errors.pop(self.room.here.name, None)
            self.change_draft(text=self.value)
            self._pin()
        self.ui.changed(Topic.COMPOSER)

    def _pin(self) -> None:
        """In a thread, text answers what was last said when it was begun, whatever comes after."""
        draft = self.draft
        if self.room.here.thread and draft.text and not draft.reply_to:
            self.reply_to(self._implied_reply(), pinned=True)
        elif self.pinned and not draft.text:
            self.reply_to(None)

    def _implied_reply(self) -> int | None:
        """The open thread's last word or, failing that, its root."""
        thread, target = self.room.here.thread, addressing.last_word_in_thread(self.room)
        return target.seq if target else thread.thread if thread else None

    def _recall(self, step: int) -> bool:
        """Walk through what I sent before, from an empty box."""
        room = self.room
        self._forget_erased()
        if not self.value:
            mine = [m.body for m in room.here.log.messages if m.sender == room.me and m.body]
            newest_first = dict.fromkeys(reversed(mine + self._typed))
            self._recalled = [*reversed(newest_first), ""]
            self._recall_at = len(self._recalled) - 1
        elif self._recalled[self._recall_at : self._recall_at + 1] != [self.value]:
            return False
        self._recall_at = min(max(self._recall_at + step, 0), len(self._recalled) - 1)
        self.fill(self._recalled[self._recall_at])
        self.change_draft(text=self.value)
        return True

    def _forget_erased(self) -> None:
        """It may have been typed here. The log still has my other messages."""
        if self._erasures != self.room.erasures:
            self._erasures, self._typed, self._recalled = self.room.erasures, [], []

    async def submit(self, post: Callable[[str], object] | None = None) -> None:
        """Send the message or run the command. What is refused stays in the box, with the cause."""
        text, store, channel = self.value or self.suggestion, self.ui.store, self.room.here.name
        if not (text.strip() or self.draft.files):
            return
        self._forget_erased()
        self._typed.append(text)
        self.completions.offers, self.suggestion = [], ""
        self.change_draft(text="")
        self.fill("")
        try:
            if typed := table.split_slash(text):
                await self.ui.perform(table.require(typed[0]), typed[1])
            else:
                (post or self.post)(text[1:] if text.startswith("//") else text)
        except Refusal as refusal:
            if not (draft := store.drafts.get(channel)).text:
                store.drafts.put(channel, replace(draft, text=text))
            store.errors[channel] = refusal
            self.ui.flush(Topic.COMPOSER)
        if channel == self.room.here.name:
            self._pin()

    def post(self, body: str, **options: object) -> None:
        """Send `body` with the draft's files, as a reply if it is one. `options` are `Send`'s."""
        ui, draft = self.ui, self.draft
        if not draft.reply_to and (answer := self._conversation(body)):
            draft = replace(draft, reply_to=answer.seq)
        reply_to = draft.reply_to or self._implied_reply()
        send = Send(ui.room.here.name, body, reply_to=reply_to, files=list(draft.files))
        send = replace(replace(send, new_session=self.fresh), **options)
        if any(label.startswith(UPLOADING) for label in ui.in_progress):
            raise Refusal("usage", "A file is still on its way. Send this when it has arrived.")
        if not (send.literal or send.to or addressing.recipients(ui.room, body, None)):
            send.to = addressing.asked_again(ui.room, self.reply_target)
        # What comes back if it is refused is what was typed, command and all.
        typed = next((each for each in self._typed[-1:] if body in each), body)
        ui.store.drafts.put(send.channel, Draft(draft.text))
        ui.store.send(send, replace(draft, text=typed))
        ui.room.here.new_after, self.pinned, self.fresh = None, False, False
        ui.flush(Topic.LOG | Topic.COMPOSER)
        ui.follow_chat()

    def on_click(self) -> None:
        self.ui.go("compose")
