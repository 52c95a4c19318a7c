"""Message text. Nothing in it is fetched or run, and a link's address is always shown."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache

from party_tui.markup import code
from party_tui.markup.markdown import Block, Code, Line, Table, blocks, runs
from party_tui.web.views.html import Child, Html, join, tag, toned
from relay import mentions
from relay.text import printable

_TAGS = {"code": "code", "strong": "strong", "emphasis": "em", "struck": "s", "address": "small"}
_URL = re.compile(r"https?://[^\s<>\"'`\u2e80-\uffef]*[^\s<>\"'`\u2e80-\uffef.,;:!?)\]*]")
_LONGEST_HIGHLIGHTED = 4000
_LONGEST_CACHED = 8000


def prose(text: str, roster: mentions.Roster, me: str) -> Html:
    """`me` stands out among the `roster`."""
    if len(text) > _LONGEST_CACHED:
        return _Prose(roster, me).render(text)
    named = {each for mention in mentions.find(text, roster) for each in mention.addresses}
    return _cached(text, frozenset(named), me if me in named else "")


@lru_cache(512)
def _cached(text: str, named: frozenset[str], me: str) -> Html:
    """Every open tab draws a new message, and most draw it alike."""
    return _Prose(mentions.Roster(named), me).render(text)


def code_block(text: str, language: str = "") -> Html:
    if code.is_diff(text, language):
        lines = (tag(f"span.row.{code.diff_tone(line)}", line, "\n") for line in text.split("\n"))
        return tag("pre", tag("code", lines), tabindex=0)
    language = language if len(text) <= _LONGEST_HIGHLIGHTED else ""
    return tag("pre", tag("code", toned(code.highlighted(text, language))), tabindex=0)


class _Prose:
    def __init__(self, roster: mentions.Roster, me: str) -> None:
        self._roster = roster
        self._me = me

    def render(self, text: str) -> Html:
        return tag("div.prose", map(self._block, blocks(printable(text))))

    def _block(self, block: Block) -> Html:
        if isinstance(block, Code):
            return code_block("\n".join(block.lines), block.language)
        return self._line(block) if isinstance(block, Line) else self._table(block)

    def _line(self, line: Line) -> Html:
        text: Child = line.text
        if line.kind != "verbatim":
            text = self._inline(line.text, with_mentions=line.kind != "quote")
        if not line.lead:
            return tag("p", text, dir="auto")
        return tag(f"p.led.{line.kind}", tag("span.lead", line.lead), tag("span", text))

    def _table(self, table: Table) -> Html:
        def row(cells: tuple[str, ...], name: str) -> Html:
            sides = zip(cells, table.to_right, strict=True)
            return tag("tr", (tag(name + ".right" * right, self._inline(c)) for c, right in sides))

        head, body = row(table.rows[0], "th"), (row(cells, "td") for cells in table.rows[1:])
        return tag("div.wide", tag("table", tag("thead", head), tag("tbody", body)), tabindex=0)

    def _inline(self, text: str, *, with_mentions: bool = True) -> Iterator[Html]:
        for run in runs(text):
            if "code" in run.looks:
                drawn = join(run.text)
            else:
                drawn = join(self._marked(run.text) if with_mentions else _linked(run.text))
            for look in run.looks:
                drawn = tag(_TAGS[look], drawn) if look in _TAGS and drawn else drawn
            yield drawn

    def _marked(self, text: str) -> Iterator[Child]:
        done = 0
        for mention in mentions.find(text, self._roster):
            if mention.addresses:
                yield _linked(text[done : mention.start])
                spec = "mark" if self._me in mention.addresses else "b.mention"
                yield tag(spec, text[mention.start : mention.end])
                done = mention.end
        yield _linked(text[done:])


def _linked(text: str) -> Iterator[Child]:
    done = 0
    for found in _URL.finditer(text):
        yield text[done : found.start()]
        yield tag("a", found[0], href=found[0], target="_blank", rel="noopener noreferrer")
        done = found.end()
    yield text[done:]
