"""Searching all my channels, as the words are typed."""

from party_tui.screen.dialogs.picker import Choice, Picker
from party_tui.screen.text.ink import Ink
from party_tui.screen.text.lines import Span
from party_tui.state.advice import SCREEN
from relay.errors import Refusal
from relay.protocol.model import Message
from relay.text import fold, one_line

_MOST_HITS = 100


class Search(Picker[Message | None]):
    """Closes with a hit."""

    HINT = "Words to find"
    _asking = _chosen_early = False

    def look_up(self, typed: str) -> None:
        """One at a time: whatever is typed meanwhile is the next."""
        if not typed.strip():
            self.offer(typed, [], "")
        elif not self._asking:
            self._asking = True
            self.ui.spawn(self._ask(typed))

    async def _ask(self, words: str) -> None:
        try:
            hits, nothing = await self._hits(words), "Nothing holds all of these words. Try fewer."
        except Refusal as refusal:
            hits, nothing = [], SCREEN.explain(refusal)
        self._asking = False
        if not self.result.done():
            self.offer(words, hits, nothing)
            self.sync()
            if self._chosen_early:
                self.choose()

    def choose(self) -> None:
        self._chosen_early = self.listed_for != self.editor.text
        if not self._chosen_early:
            super().choose()

    async def _hits(self, words: str) -> list[Choice[Message | None]]:
        found, more = await self.ui.store.search(words[:500], _MOST_HITS)
        hits = [self._hit(message, words.split()[0]) for message in found]
        older = Choice(
            None, [("There are older ones. Add a word to narrow it down.", self.ink.warn)]
        )
        return [*hits, older] if more else hits

    def _hit(self, message: Message, word: str) -> Choice[Message | None]:
        status, ink = self.status, self.ink
        name = status.name(message.sender or "notice", agent=message.from_agent)
        label = [name, (f"  {status.clock(message.ts)}", ink.muted)]
        text = " ".join(filter(None, [message.subject, message.body]))
        return Choice(
            message,
            label,
            [(f"{self.room.title(message.channel)} #{message.seq}", ink.muted)],
            _excerpt(text, word, ink),
        )


def _excerpt(text: str, word: str, ink: Ink) -> list[Span]:
    at = text.lower().find(fold(word))
    if at < 0:
        return [(one_line(text), ink.plain)]
    lead, end = "…" * (at > 20) + text[max(at - 20, 0) : at], at + len(word)
    return [(lead, ink.plain), (text[at:end], ink.to_me), (text[end : end + 120], ink.plain)]
