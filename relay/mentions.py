"""The one mention parser, shared by the relay and the composer. Linear in the text."""

from __future__ import annotations

import functools
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from relay import names
from relay.errors import NextStep, Refusal, next_step
from relay.text import fold

# Scripts written without spaces, and Hangul, whose particles attach to a name.
_UNSPACED = (
    "[\u0e00-\u0eff\u0f00-\u109f\u1100-\u11ff\u1780-\u17ff\u3005-\u3007\u3040-\u9fff"
    "\uac00-\ud7af\uf900-\ufaff\uff66-\uffdc\U00020000-\U000323af]"
)
_WORD = r"[^\s!-,./:-@\[-^`{-~＠]{1,96}"
_ENDS_URL = "\u2e80-\ud7ff\uff00-\uff1f\uff21-\uffef"  # where unspaced text begins
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n|\Z)")
_BLOCK = re.compile(r"[\s\ufeff]*+(?:(?:[-*+]|\d{1,9}[.)])\s++)?(?:([>＞])|(`{3,}+|~{3,}+))")
_LIST_ITEM = re.compile(r" *+(?:[-*+]|\d{1,9}[.)]) ")
_ANNOTATION = re.compile(r"[-+]? {2,}+@[\w.]++(?:\(.*)?\s*+")
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_TICKS = re.compile("`+")
_LINE_OPENING = re.compile(r"[\s\ufeff*_(\[（+-]*+(?:\d{1,9}[.)]\s[\s*_]*+)?")
_BETWEEN_NAMES = re.compile(r"[\s*_,，、&/]*+(?:and\s[\s*_]*+)?")
_PATH_OR_CALL = re.compile(r"[/(]|\.\w")
_DOMAIN = re.compile(r"\.[A-Za-z]{2}")
_STEP = 256  # lines, or runs of backticks, between chances to pause
_UNKNOWN_KEPT = 100


class Mention(NamedTuple):
    start: int
    end: int
    typed: str
    addresses: tuple[str, ...]  # none when unknown, several when ambiguous
    opens_line: bool


class Roster:
    """The addresses (`name@org`) that a text may mention."""

    def __init__(self, addresses: Iterable[str]) -> None:
        self.addresses = list(addresses)
        self._by_key: dict[str, tuple[str, ...]] = {}
        for address in self.addresses:
            key = fold(address)
            name = key.partition("@")[0]
            self._by_key[key] = (address,)
            self._by_key[name] = (*self._by_key.get(name, ()), address)

    def matches(self, typed: str) -> tuple[str, ...]:
        return self._by_key.get(fold(typed), ())

    def resolve(self, typed: str, where: str = "this channel", step: NextStep | None = None) -> str:
        """The one address that `name` or `name@org` stands for."""
        typed = "@".join(filter(None, names.split_address(typed)))
        found = self.matches(typed)
        if len(found) == 1:
            return found[0]
        if found:
            listed = " or ".join(f"@{address}" for address in found[:5])
            raise Refusal("mention_ambiguous", f"@{typed} names several members. Write {listed}.")
        known = self.addresses if "@" in typed else {a.partition("@")[0] for a in self.addresses}
        raise Refusal(
            "mention_not_found",
            f"Nobody in {where} is called @{typed[:70]}.{names.suggestion(typed, known, '@')}",
            step or next_step("who"),
        )


class Indentation:
    """Is shown a text's lines in order, and tells indented code from a list's further lines."""

    def __init__(self) -> None:
        self._margins: list[int] = []  # where the text of each open list item starts

    def is_code(self, line: str) -> bool:
        if not line.strip():
            return False
        line = line.expandtabs(4)
        depth, margins = len(line) - len(line.lstrip(" ")), self._margins
        while margins and margins[-1] > depth:
            margins.pop()
        # Some languages indent by two, which alone is too little to go by.
        if depth >= (margins[-1] if margins else 0) + 4 or (
            "@" in line and _ANNOTATION.fullmatch(line)
        ):
            return True
        if item := _LIST_ITEM.match(line):
            margins.append(item.end())
        return False


class Scan:
    """`find` for a long text. Once the short `steps` are used up, `found` has each mention once."""

    def __init__(self, text: str, roster: Roster) -> None:
        self.text, self.roster = text, roster
        self.found: dict[tuple[object, bool], Mention] = {}
        self.steps = self._steps()

    def _steps(self) -> Iterator[None]:
        unknown: Counter[bool] = Counter()
        for one in _scan(self.text, self.roster):
            if one and (key := (one.addresses or one.typed, one.opens_line)) not in self.found:
                unknown[one.opens_line] += not one.addresses
                if one.addresses or unknown[one.opens_line] <= _UNKNOWN_KEPT:
                    self.found[key] = one
            yield


def recipients(text: str, roster: Roster) -> list[str]:
    """Everyone that `text` names, once each. An unknown or ambiguous name refuses it all."""
    return addresses_of(find(text, roster), roster)


def addresses_of(mentions: Iterable[Mention], roster: Roster) -> list[str]:
    found = (
        mention.addresses[0]
        if len(mention.addresses) == 1
        else roster.resolve(mention.typed, step=next_step("literal"))
        for mention in mentions
    )
    return list(dict.fromkeys(found))


def may_be_in(text: str) -> bool:
    return "@" in text or "＠" in text


def find(text: str, roster: Roster) -> Iterator[Mention]:
    """Each mention in `text`, in order, known or not."""
    if name := names.sole_opening_mention(text):
        return iter([Mention(0, len(name) + 1, name, roster.matches(name), opens_line=True)])
    return filter(None, _scan(text, roster))


def _scan(text: str, roster: Roster) -> Iterator[Mention | None]:
    """With a None wherever it could pause. Its helpers give an empty stretch for one."""
    if not may_be_in(text):
        return
    if "\x1b" in text:  # pasted from a terminal: a colour code is neither a word nor an indent
        text = _COLOUR.sub(lambda code: "\u2009" * len(code[0]), text)
    readings: dict[tuple[str, str | None], str] = {}
    for start, end in _prose(text):
        yield None
        previous: Mention | None = None
        for match in _candidates(text.isascii()).finditer(text, start, end):
            yield None
            at = match.start()
            if not match["name"] or (previous and at < previous.end):
                continue
            words = match["name"], match["org"]
            if words not in readings:
                readings[words] = _read_name(*words, roster)
            typed = readings[words]
            after = at + 1 + len(typed)
            if not typed or _is_inside_a_word(text, at, after, previous):
                continue
            addresses = roster.matches(typed)
            if not addresses and _PATH_OR_CALL.match(text, after):
                continue
            previous = Mention(at, after, typed, addresses, _opens_line(text, start, at, previous))
            yield previous


# Wide ranges of characters take milliseconds to compile, and most texts have no use for them.
@functools.cache
def _candidates(is_ascii: bool) -> re.Pattern[str]:
    return re.compile(
        # A URL is matched only to be stepped over.
        rf"(?:://|\bwww\.|\bmailto:)[^\s<>\"{'' if is_ascii else _ENDS_URL}]*"
        rf"|(?<![0-9A-Za-z@＠\\])[@＠](?P<name>{_WORD})(?=(?:[@＠](?P<org>{_WORD}))?)"
    )


def _is_unspaced(character: str) -> bool:
    return not character.isascii() and bool(re.match(_UNSPACED, character))


def _read_name(word: str, org: str | None, roster: Roster) -> str:
    """The longest known name that the words start with, or else the whole unknown one."""
    name = _name_run(word)
    address = f"{name}@{_name_run(org)}" if org and name == word else name
    address = address.removesuffix("@")
    bare = address.rstrip("-_－＿")
    for end in range(len(address), 0, -1):
        may_end = end >= len(bare) or _is_unspaced(address[end]) or address.startswith("--", end)
        # An org that is spelled out is never dropped: that could reach another member.
        drops_org = end < len(name) < len(address) and roster.matches(name)
        if may_end and not drops_org and roster.matches(address[:end]):
            return address[:end]
    return bare


def _name_run(word: str) -> str:
    if word.isascii() and word.isprintable():
        return word
    return word[: next((i for i, c in enumerate(word) if not names.is_name_char(c)), len(word))]


def _is_inside_a_word(text: str, at: int, after: int, previous: Mention | None) -> bool:
    """Whether the @ belongs to an e-mail address or a path."""
    before = text[max(at - 3, 0) : at]
    if before.endswith("/"):
        return not (previous and previous.end == at - 1)
    stem = before.rstrip("_")[-1:]
    if stem.isalnum() and not _is_unspaced(stem):
        return True
    return (stem.isalnum() or stem in ("-", "+", ".")) and bool(_DOMAIN.match(text, after))


def _opens_line(text: str, start: int, at: int, previous: Mention | None) -> bool:
    if previous:
        return previous.opens_line and bool(_BETWEEN_NAMES.fullmatch(text, previous.end, at))
    starts_line = start == 0 or text[start - 1] in "\r\n"
    return starts_line and bool(_LINE_OPENING.fullmatch(text, start, at))


def _prose(text: str) -> Iterator[tuple[int, int]]:
    """The stretches outside code and quotes. None crosses the end of a line."""
    for start, end in _paragraphs(text):
        for piece_start, piece_end in _outside_code_spans(text, start, end):
            for line in _LINE.finditer(text, piece_start, piece_end):
                yield line.span()


def _paragraphs(text: str) -> Iterator[tuple[int, int]]:
    fence = ""
    start = 0
    indentation = Indentation()
    for number, line in enumerate(_LINE.finditer(text), 1):
        if number % _STEP == 0:
            yield start, start
        content = line[0].strip()
        if fence:
            if content.startswith(fence) and not content.strip(fence[0]):
                fence = ""
        else:
            block = _BLOCK.match(content)
            if block and block[2] and not (block[2][0] == "`" and "`" in content[block.end() :]):
                fence = block[2]
            elif content and not (block and block[1]) and not indentation.is_code(line[0]):
                continue
            if start < line.start():
                yield start, line.start()
        start = line.end()


def _outside_code_spans(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    last_of_length = {}
    for number, run in enumerate(_TICKS.finditer(text, start, end), 1):
        last_of_length[len(run[0])] = run.start()
        if number % _STEP == 0:
            yield start, start
    open_length = 0
    for number, run in enumerate(_TICKS.finditer(text, start, end) if last_of_length else (), 1):
        begin, stop = run.span()
        if number % _STEP == 0:
            yield start, start
        if open_length == stop - begin:
            start, open_length = stop, 0
        elif not open_length and last_of_length[stop - begin] > begin:
            yield start, begin
            open_length = stop - begin
    yield start, end


def reply_wakes_author(kind: str, author_is_agent: bool, replier_is_agent: bool) -> bool:
    """A person's reply that names nobody goes to the agent that wrote the message."""
    return author_is_agent and not replier_is_agent and kind != "decision"
