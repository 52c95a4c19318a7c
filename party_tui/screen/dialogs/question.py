"""A decision, with all that is needed to take it."""

from collections.abc import Iterable

from textual import events
from textual.strip import Strip
from textual.widget import Widget

from party_tui.markup.code import exact
from party_tui.screen.dialogs.base import USUAL, Dialog
from party_tui.screen.dialogs.document import literal, markdown, paragraph
from party_tui.screen.text.keys import button
from party_tui.screen.text.lines import indent, inset, row, rule, wrap
from party_tui.screen.widgets.canvas import Bar
from party_tui.screen.widgets.editor import Editor
from party_tui.screen.widgets.rows import MOVES, Block, Reader
from party_tui.state.drafts import answer_name
from party_tui.state.phrases import asks, meaning
from relay import wording
from relay.proofs import texts
from relay.protocol.decisions import Decide
from relay.protocol.model import Decision, Message

_SHORT_OPTIONS = 240


class Question(Dialog[Decide]):
    """A digit answers. It is bound to one decision, whatever else arrives meanwhile."""

    def __init__(self, decision: Decision, typed: str = "", cause: str = "") -> None:
        asker, channel = self.room.short(decision.sender), self.room.title(decision.channel)
        super().__init__(f"{asker} {asks(decision)} in {channel}", {}, cause)
        self.decision = decision
        self.draft = answer_name(decision)
        typed = typed or self.left_over()
        self._reader = Reader()
        self._line = Editor(typed, "Your answer", id="line")
        self.editor = self._line if typed or not decision.options else None
        self._line.display = bool(self.editor)
        self._may_write = False
        self._quoted: str | None = None
        self._long_options = sum(map(len, decision.options)) > _SHORT_OPTIONS

    def parts(self) -> Iterable[Widget]:
        return self._reader, Bar(self._draw_options), self._line

    def _keys_now(self) -> dict[str, str]:
        if self.editor:
            return {"enter": "answer", **({"tab": "options"} if self.decision.options else {})}
        if self.decision.kind == "request" and not wording.consent(self.decision):
            return {"w": f"[{'x' if self._may_write else ' '}] let it write in the workspace"}
        return {"tab": "answer in your own words"} if self.decision.kind == "question" else {}

    def sync(self) -> None:
        decision, self.keys = self.decision, self._keys_now()
        if (decision.channel, decision.seq) not in self.room.decisions:
            self.about = "That decision was settled meanwhile."
            if not self.editor:  # or the rest of what is being typed would go to the chat
                self.ui.show_toast(self.about)
                self.finish(None)
                return
        about = self.ui.store.context_of(decision)
        if (quoted := about.body if about else "") != self._quoted:
            self._quoted = quoted
            self._reader.read(self._blocks(about))
        width, height = min(self.app.size.width, USUAL) - 2, self.app.size.height
        around = len(self._draw_options(width)) + len(self._draw_about(width))
        self._reader.fit_height(width - 2, height - 6 - around)
        super().sync()

    def keep_typed(self) -> None:
        if (self.decision.channel, self.decision.seq) in self.room.decisions:
            super().keep_typed()

    def _blocks(self, about: Message | None) -> list[Block]:
        decision, ink = self.decision, self.ink
        gap = paragraph()
        # What is to be approved is shown as it is: Markdown could dress it up.
        if decision.kind == "question":
            blocks = markdown(decision.question, self.ui.prose)
        else:
            blocks = literal(exact("\n\n".join(filter(None, texts.parts(decision)))), ink.plain)
        if self._long_options:
            for number, option in enumerate(decision.options, 1):
                blocks += [gap, paragraph((f"{number} ", ink.key), (option, ink.plain))]
        if about:
            asker = self.status.author(about)
            blocks += [gap, paragraph(asker, (f" had asked, in #{about.seq}:", ink.muted))]
            blocks += literal(about.body, ink.muted)
        return blocks

    def _draw_options(self, width: int) -> list[Strip]:
        ink = self.ink
        lines = [row([("─" * width, ink.faint)], width)]
        if not self._reader.at_end:
            lines = [rule("↓ there is more to read", width, ink.warn, ink.warn)]
        if grants := wording.consent(self.decision):
            lines += inset(wrap([(grants, ink.warn)], width - 2))
        for number, option in enumerate(self.decision.options, 1):
            click = button(str(number))
            words = [(option, (ink.muted if self.editor else ink.plain) + click)]
            if means := meaning(self.decision, option):
                words.append((f"  {means}", ink.muted + click))
            text = [row(words, width - 6)] if self._long_options else wrap(words, width - 6)
            key = f" {number} ", (ink.muted if self.editor else ink.urgent) + click
            lines += inset(indent(inset(text), key))
        return lines

    async def handle(self, event: events.Key, key: str) -> None:
        decision = self.decision
        if key == "tab" and decision.kind == "question" and decision.options:
            self.editor = None if self.editor else self._line
            self._line.display = bool(self.editor)
            self.set_focus(self.editor)
        elif key in ("pageup", "pagedown") or (key in MOVES and not self.editor):
            self._reader.move(key)
        elif self.editor and key != "enter":
            await self.editor.press(event)
        elif self.editor and self.editor.value.strip():
            return self._answer(self.editor.value.strip())
        elif key == "w" and "w" in self._keys_now():
            self._may_write = not self._may_write
        elif key.isdecimal() and 1 <= int(key) <= len(decision.options):
            return self._answer(decision.options[int(key) - 1])
        return self.sync()

    def _answer(self, choice: str) -> None:
        answer = Decide(self.decision.channel, self.decision.seq, choice)
        answer.access = "workspace-write" if self._may_write else None
        self.drop_draft()
        self.finish(answer)
