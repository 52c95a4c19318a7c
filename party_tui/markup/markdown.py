"""The part of Markdown that cannot be mistaken for anything else.

People paste globs, sums, diffs and shell comments into a chat, and a full parser takes those
for formatting. Here a face may leave out only these marks:

- the fence lines around code, and the backticks around a span
- `**` and `~~` around whole words
- the brackets of `[label](https://…)`, whose address is still shown
- a table's bars and its rule, when each row has as many cells as the header

All else keeps every character, line break and indent, and is only coloured: `#`, `-`, `>`,
single `*` and `_`, backslashes and HTML. Time is linear in the text.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from relay.mentions import Indentation

LineKind = Literal["text", "heading", "item", "quote", "rule", "verbatim"]
Look = Literal["code", "strong", "emphasis", "struck", "link", "address"]


class Line(NamedTuple):
    """`lead` is the indent and the mark, as typed. `text` has `runs`, unless it is verbatim."""

    kind: LineKind
    lead: str
    text: str


class Code(NamedTuple):
    language: str
    lines: tuple[str, ...]


class Table(NamedTuple):
    """The first row is the header. Each cell has `runs`."""

    rows: tuple[tuple[str, ...], ...]
    to_right: tuple[bool, ...]


class Run(NamedTuple):
    text: str
    looks: tuple[Look, ...] = ()


Block = Line | Code | Table

_ITEM = r"(?:[-*+]|\d{1,9}[.)]) ++"
_LEAD = re.compile(
    rf"(?P<heading>#{{1,6}} (?=\S))|[ \t]*+(?:(?P<quote>(?:> ?)++)|(?P<item>{_ITEM}))?"
)
_KINDS: dict[str | None, LineKind] = {
    None: "text",
    "heading": "heading",
    "quote": "quote",
    "item": "item",
}
_RULE = re.compile(r"-{3,}|\*{3,}|_{3,}|={3,}")
# A longer row of tildes is someone's underline.
_FENCE = re.compile(rf"([ \t]*+(?:{_ITEM})?)(`{{3,}}+|~~~(?!~)|~{{4,}}+(?=\w))([^`]*)")
_LANGUAGE = re.compile(r"[\w+#.-]{0,24}")
_TABLE_RULE = re.compile(r":?-+:?")
_CELL = re.compile(r"((?:\\\||`[^`]{1,200}`|[^|])*+)(?:\||$)")
_DIFF_HEADER = re.compile(r"diff --git |@@ -\d+(?:,\d+)? \+\d")
_IN_A_DIFF = re.compile(
    r"[-+ \\]|@@ |diff --git |index \w+\.\.|(?:new|old|deleted) (?:file )?mode |"
    r"similarity index |rename (?:from|to) |Binary files "
)
_OPENS, _CLOSES = r"(?<![0-9A-Za-z_*~/\\.)\]])", r"(?![0-9A-Za-z_*~/]|\.\w)"
_INLINE = re.compile(
    r"(?<![0-9A-Za-z`\\])(?:`(?P<code>[^`]++)`|``(?P<code2>(?:[^`]|`(?!`))++)``)(?![0-9A-Za-z`])"
    rf"|{_OPENS}\*\*(?=[\w`@#\"'“(\[])(?P<strong>(?:[^*]|\*(?!\*))++)(?<![\s/])\*\*{_CLOSES}"
    rf"|{_OPENS}~~(?=\w)(?P<struck>[^~]++)(?<!\s)~~{_CLOSES}"
    rf"|{_OPENS}(?P<emphasis>\*\w[^*`]*+(?<![\s/])\*){_CLOSES}"
    r"|(?<![\w\]!])\[(?P<link>[^\[\]]++)\]\((?P<address>https?://[^\s()\[]++)\)"
)


def blocks(text: str) -> Iterator[Block]:
    """`text` has `\\n` line ends and no controls: see `relay.text.printable`."""
    lines = text.strip("\n").split("\n")
    indentation = Indentation()
    at = plain_until = 0
    while at < len(lines):
        line, end = lines[at], at + 1
        is_code = indentation.is_code(line)
        if fence := _fence(line):
            found, end = _fenced(lines, at, fence)
            yield from found
        elif at >= plain_until and _is_diff(lines[at : (plain_until := _diff_end(lines, at))]):
            end = plain_until
            yield Code("diff", tuple(lines[at:end]))
        elif "|" in line and not is_code and (table := _table(lines, at)):
            end += len(table.rows)
            yield table
        else:
            yield _line(line, is_code)
        at = end


def _fence(line: str) -> re.Match[str] | None:
    return _FENCE.fullmatch(line) if "```" in line or "~~~" in line else None


def _line(line: str, is_code: bool) -> Line:
    if is_code:
        text = line.lstrip(" \t")
        return Line("verbatim", line[: len(line) - len(text)], text)
    if line[:1] == line[1:2] and _RULE.fullmatch(line):
        return Line("rule", line, "")
    lead = _LEAD.match(line)
    assert lead
    return Line(_KINDS[lead.lastgroup], lead[0], line[lead.end() :])


def _fenced(lines: Sequence[str], at: int, fence: re.Match[str]) -> tuple[list[Block], int]:
    lead, marks, info = fence[1], fence[2], fence[3].strip()
    end = at + 1
    while end < len(lines):
        if (bare := lines[end].strip()).startswith(marks) and not bare.strip(marks[0]):
            break
        end += 1
    if end == at + 1:
        return [Line("verbatim", "", line) for line in lines[at : end + 1]], end + 1
    margin = " " * len(lead)
    language = info.partition(" ")[0].lower()
    code = Code(language, tuple(line.removeprefix(margin) for line in lines[at + 1 : end]))
    said = "" if _LANGUAGE.fullmatch(info) else info
    return [Line("verbatim", lead, said), code] if said or lead.strip() else [code], end + 1


def _diff_end(lines: Sequence[str], at: int) -> int:
    while at < len(lines) and _IN_A_DIFF.match(lines[at]) and not _fence(lines[at]):
        at += 1
    return at


def _is_diff(lines: Sequence[str]) -> bool:
    """It has a diff's header, or both signs, which no list has."""
    return any(map(_DIFF_HEADER.match, lines)) or {"+", "-"} <= {line[0] for line in lines}


def _table(lines: Sequence[str], at: int) -> Table | None:
    rule = _cells(lines[at + 1]) if at + 1 < len(lines) else ()
    if not (rule and all(map(_TABLE_RULE.fullmatch, rule))):
        return None
    rows = [_cells(lines[at])]
    if len(rows[0]) != len(rule):
        return None
    for index in range(at + 2, len(lines)):
        if len(row := _cells(lines[index])) != len(rule):
            break
        rows.append(row)
    to_right = tuple(each.endswith(":") and not each.startswith(":") for each in rule)
    return Table(tuple(rows), to_right) if rows[1:] else None


def _cells(line: str) -> tuple[str, ...]:
    if "|" not in line:
        return ()
    found = _CELL.findall(line.strip().removeprefix("|"))[:-1]
    return tuple(cell.strip() for cell in found)


def runs(text: str, looks: tuple[Look, ...] = ()) -> Iterator[Run]:
    """One line, as stretches that each look one way."""
    done = 0
    for found in _INLINE.finditer(text):
        yield Run(text[done : found.start()], looks)
        done = found.end()
        if code := found["code"] or found["code2"]:
            yield Run(code, (*looks, "code"))
        elif found["strong"]:
            yield from runs(found["strong"], (*looks, "strong"))
        elif found["struck"]:
            yield from runs(found["struck"], (*looks, "struck"))
        elif found["emphasis"]:
            yield Run(found["emphasis"], (*looks, "emphasis"))
        else:
            yield from runs(found["link"], (*looks, "link"))
            yield Run(f" ({found['address']})", (*looks, "address"))
    yield Run(text[done:], looks)
