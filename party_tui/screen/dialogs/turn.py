"""A request's whole turn, as it goes or as it went."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Literal

from msgspec.structs import replace
from textual import events
from textual.containers import Horizontal
from textual.strip import Strip
from textual.widget import Widget

from party_tui.screen.dialogs.base import Dialog
from party_tui.screen.dialogs.document import paragraph
from party_tui.screen.text import steps
from party_tui.screen.text.lines import Span, inset, row, wrap
from party_tui.screen.text.message import change_size
from party_tui.screen.widgets.canvas import Bar
from party_tui.screen.widgets.editor import Editor
from party_tui.screen.widgets.rows import MOVES, Reader
from party_tui.screen.widgets.steps import StepList
from party_tui.state import addressing, rights
from party_tui.state.advice import SCREEN
from party_tui.state.drafts import Draft
from party_tui.state.turns import Turn, told_since
from relay.actions.turns import steering
from relay.protocol.model import OPEN_STATES, Message

Action = Literal["cancel", "review", "take over"]

_TODOS_BESIDE_FROM = 110


class TurnDialog(Dialog[Action]):
    """Closes with what to do next."""

    def __init__(self, request: Message, turn: Turn) -> None:
        super().__init__(f"Turn #{request.seq}", {}, classes="-full")
        self._request = request
        self._turn = turn
        self._steps = StepList(turn)
        self._todos = Reader("todos")
        self.draft = "" if self.ui.read_only else f"steer {request.channel} {turn.delivery.id}"
        typed = self.draft and self.left_over()
        self._line = Editor(typed, f"Tell {self.room.short(turn.delivery.to)}", id="line")
        self.editor = self._line if typed else None
        self._todos.display, self._line.display = False, bool(typed)
        self._listing_todos = False

    @property
    def unsent(self) -> str:
        return self._line.value

    def on_unmount(self) -> None:
        """On quitting, nobody is left to take what is `unsent` to the composer."""
        if self.unsent and (self.result.cancelled() or not self.result.done()):
            store, request = self.ui.store, self._request
            draft = store.drafts.get(request.channel)
            text = "\n".join(filter(None, [draft.text, self.unsent]))
            store.keep_draft(request.channel, replace(draft, text=text, reply_to=request.seq))
        self.drop_draft()

    def title_spans(self) -> list[Span]:
        name = self.status.name(self._turn.delivery.to, agent=True)
        return [*super().title_spans(), (" · ", self.ink.muted), name]

    def parts(self) -> Iterable[Widget]:
        body = Horizontal(self._steps, self._todos)
        return Bar(self._draw_request), body, Bar(self._draw_state), self._line

    def _draw_request(self, width: int) -> list[Strip]:
        ink, request = self.ink, self._request
        text = self.ui.prose.marked(f"  {request.body[:400]}", ink.plain)
        lines = [row([self.status.author(request), *text], width - 2)]
        if problem := self._turn.problem:
            lines += wrap([(SCREEN.explain(problem), ink.bad)], width - 2)
        elif remark := self._turn.remark:
            lines += wrap([(remark, ink.muted)], width - 2)
        return inset([*lines, row([("─" * (width - 2), ink.faint)], width)])

    def _draw_state(self, width: int) -> list[Strip]:
        ink, delivery, todos = self.ink, self._turn.delivery, self._turn.transcript.todos
        lines = [row([("─" * (width - 2), ink.faint)], width)]
        left = [each for each in todos if each.state != "completed"]
        if left and not self._todos.display:
            now = next((each for each in left if each.state == "in_progress"), left[0])
            done = f"to do {len(todos) - len(left)}/{len(todos)}  ", ink.muted
            lines.append(row([done, (now.text, ink.plain)], width - 2))
        for text, fared in self._steers_under_way():
            lines.append(row([(f"» {text}", ink.accent)], width - 2, [(fared, ink.warn)]))
        state = self.status.fate(replace(delivery, activity=None))
        if delivery.change:
            state += [(" · ", ink.muted), *change_size(delivery.change, ink)]
        if self.ui.store.outage and delivery.state in OPEN_STATES:  # this covers the screen's bar
            state += [(" · ", ink.muted), ("as last heard: the relay is out of reach", ink.bad)]
        return inset([*lines, *wrap(state, width - 2)[:3]])

    def _steers_under_way(self) -> Iterator[tuple[str, str]]:
        """Each one's text, and how it fares."""
        for message, each in told_since(self.room, self._turn):
            if each.steer == "waiting":
                yield message.body, "not taken yet"
            elif each.steer:
                yield message.body, f"now request #{each.seq}"
        delivery = self._turn.delivery
        for send in (unsent.send for unsent in self.ui.store.drafts.outbox.values()):
            if send == steering(delivery, send.body, now=send.steer == "now"):
                yield send.body, "not sent yet"

    @property
    def _is_mine(self) -> bool:
        return addressing.is_mine(self.room, self._turn.delivery.to) and not self.ui.read_only

    @property
    def _may_steer(self) -> bool:
        request = replace(self._request, deliveries=[self._turn.delivery])
        return bool(addressing.steerable(self.room, request)) and not self.ui.read_only

    def _actions(self) -> dict[str, Action]:
        delivery = self._turn.delivery
        offered: list[tuple[str, Action, object]] = [
            ("x", "cancel", self._may_steer),
            ("C", "review", delivery.change and rights.reads_change(self.room, delivery)),
            ("O", "take over", self._is_mine and delivery.state not in OPEN_STATES),
        ]
        return {key: action for key, action, applies in offered if applies}

    def _keys_now(self) -> dict[str, str]:
        if self.editor:
            return {"enter": "tell it", "ctrl+r": "interrupt it"}
        keys = (
            {"up": "select", "space": "output", "y": "copy"}
            if self.app.size.width > 60
            else {"space": "output"}
        )
        if self._turn.transcript.todos and self.app.size.width < _TODOS_BESIDE_FROM:
            keys["t"] = "steps" if self._listing_todos else "to do"
        return {**keys, **({"s": "steer"} if self._may_steer else {}), **self._actions()}

    def sync(self) -> None:
        self._request = self.ui.store.message(self._request.seq) or self._request
        ink, todos = self.ink, self._turn.transcript.todos
        beside = self.app.size.width >= _TODOS_BESIDE_FROM
        self._todos.display = bool(todos) and (beside or self._listing_todos)
        self._todos.set_class(beside, "-beside")
        self._steps.display = beside or not self._todos.display
        items = [partial(steps.todo, each, ink) for each in todos]
        self._todos.read([paragraph(("TO DO", ink.muted)), *items])
        self.keys = self._keys_now()
        self._steps.sync()
        super().sync()

    def steps_changed(self) -> None:
        self.sync()

    def tick(self) -> bool:
        if is_open := self._turn.delivery.state in OPEN_STATES:
            self.sync()
        return is_open

    async def press(self, event: events.Key) -> None:
        if event.key == "escape" and self.editor:
            self._set_typing(False)
        else:
            await super().press(event)

    def _set_typing(self, typing: bool) -> None:
        self.editor, self._line.display = self._line if typing else None, typing
        self.set_focus(self.editor)
        self.sync()

    async def handle(self, event: events.Key, key: str) -> None:
        if self.editor and key in ("enter", "ctrl+s", "ctrl+r"):
            self._steer(now=key == "ctrl+r")
        elif self.editor and key not in ("pageup", "pagedown"):
            await self.editor.press(event)
        elif key in MOVES:
            (self._steps if self._steps.display else self._todos).move(key)
        elif key in ("space", "enter"):
            self._steps.toggle()
        elif key == "y" and (entry := self._steps.entry):
            self.ui.terminal.copy(entry.output or entry.text)
            self.ui.show_toast("Copied.")
        elif key == "t":
            self._listing_todos = not self._listing_todos
            self.sync()
        elif key == "s" and self._may_steer:
            self._set_typing(True)
        elif key == "q" or key in self._actions():
            self.finish(self._actions().get(key))

    def _steer(self, *, now: bool) -> None:
        if (text := self._line.value).strip():
            store, delivery = self.ui.store, self._turn.delivery
            draft = Draft(text, reply_to=delivery.seq)
            store.send(steering(delivery, text, now=now), draft)
            self._line.fill("")
            self.drop_draft()
            self._set_typing(False)
