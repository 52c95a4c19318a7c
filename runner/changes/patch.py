"""A patch as files, hunks and lines. It comes from another machine, so nothing in it is trusted.

Every count is made from the lines themselves, and `FileDiff.encode` writes its header from the
fields that a reader is shown: git is never handed a line that was not understood here.
"""

from __future__ import annotations

import codecs
import itertools
import re
import zlib
from base64 import b85decode
from collections.abc import Iterable, Iterator
from typing import Literal

from msgspec import Struct

from relay.errors import Refusal

FILE, EXECUTABLE, LINK, SUBMODULE = "100644", "100755", "120000", "160000"

_DELTA_LINES = 20  # enough for the tables that compressed data opens with
_HEADERS = b"diff --git ", b"--- ", b"+++ ", b"index ", b"old ", b"new ", b"deleted ", b"rename "
_NO_CONTENT = b"Binary files "  # ... differ
_HUNK = re.compile(rb"@@ -(\d{1,9})(?:,(\d{1,9}))? \+(\d{1,9})(?:,(\d{1,9}))? @@ ?(.*)")
_INDEX = re.compile(rb"index ([0-9a-f]{4,64})\.\.([0-9a-f]{4,64})(?: ([0-7]{6}))?")
_MODE = re.compile(rb"(old|new|deleted file|new file) mode ([0-7]{6})")
_MOVE = re.compile(rb"(rename|copy) (from|to) (.+)")
_BINARY_PART = re.compile(rb"(literal|delta) (\d{1,18})")
_BASE85 = re.compile(rb"[A-Za-z][0-9A-Za-z!#$%&()*+;<=>?@^_`{|}~-]+")
_QUOTED = re.compile(rb'"(?:[^"\\]|\\[abtnvfr"\\]|\\[0-3][0-7]{2})*"')
# `diff -N` gives a file that is not there the time 0, in the local zone.
_NEVER = re.compile(rb"\t(?:1970-01-01|1969-12-31) \d\d:\d\d:00\b")
_HIDDEN = re.compile(
    "[\x00-\x08\x0a-\x1f\x7f-\x9f\u200b\u200e\u200f\u2028-\u202e\u2066-\u2069\ufeff\udc80-\udcff]"
)


class Line(Struct, gc=False):
    """`text` is safe to show. `old` and `new` are its numbers on the sides that have it."""

    kind: Literal[" ", "+", "-"]
    text: str
    old: int | None
    new: int | None
    ending: Literal["\n", "\r\n", ""] = "\n"


class Hunk(Struct):
    old_start: int
    old_count: int
    new_start: int
    new_count: int
    section: str  # the function that it is in, as git guessed it
    lines: list[Line]

    @property
    def header(self) -> str:
        spans = f"-{self.old_start},{self.old_count} +{self.new_start},{self.new_count}"
        return f"@@ {spans} @@ {self.section}".rstrip()


class FileDiff(Struct):
    """Paths are exact, from the top of the repository. Show `name` or `label` in their place."""

    old_path: bytes | None = None
    new_path: bytes | None = None
    old_mode: str | None = None
    new_mode: str | None = None
    old_id: str | None = None  # git's name for the content, or the start of it
    new_id: str | None = None
    copied: bool = False
    binary: bool = False
    binary_size: int = 0  # of the larger side, once it is unpacked
    added: int = 0
    removed: int = 0
    hunks: list[Hunk] = []
    body: bytes = b""  # the hunks or the binary data, as they came

    @property
    def path(self) -> bytes:
        return self.new_path or self.old_path or b""

    @property
    def paths(self) -> set[bytes]:
        return set(filter(None, (self.old_path, self.new_path)))

    @property
    def name(self) -> str:
        return visible(self.path)

    @property
    def label(self) -> str:
        moved = self.old_path and self.old_path != self.path
        return f"{visible(self.old_path or b'')} → {self.name}" if moved else self.name

    @property
    def status(self) -> Literal["added", "deleted", "renamed", "copied", "modified"]:
        if not (self.old_path and self.new_path):
            return "added" if self.new_path else "deleted"
        if self.old_path == self.new_path:
            return "modified"
        return "copied" if self.copied else "renamed"

    @property
    def lacks_content(self) -> bool:
        """Without --binary, git only says that such a file differs."""
        return self.body.startswith(_NO_CONTENT)

    @property
    def remarks(self) -> list[str]:
        """What its lines do not show."""
        was, now = self.old_mode, self.new_mode
        facts = {
            "binary": self.binary,
            "link": LINK in (was, now),
            "submodule": SUBMODULE in (was, now),
            "executable": now == EXECUTABLE != was,
            "no longer executable": was == EXECUTABLE and now == FILE,
        }
        return [fact for fact, holds in facts.items() if holds]

    def encode(self) -> bytes:
        old, new = _quote(b"a/" + (self.old_path or self.path)), _quote(b"b/" + self.path)
        lines = [f"diff --git {old} {new}"]
        same_mode = ""
        if not self.old_path:
            lines.append(f"new file mode {self.new_mode or FILE}")
        elif not self.new_path:
            lines.append(f"deleted file mode {self.old_mode or FILE}")
        elif self.old_mode != self.new_mode:
            lines += [f"old mode {self.old_mode}", f"new mode {self.new_mode}"]
        elif self.old_mode:
            same_mode = f" {self.old_mode}"
        if self.old_path and self.status in ("renamed", "copied"):
            verb = "copy" if self.copied else "rename"
            lines += [f"{verb} from {_quote(self.old_path)}", f"{verb} to {_quote(self.path)}"]
        if self.old_id:
            lines.append(f"index {self.old_id}..{self.new_id}{same_mode}")
        if self.hunks:
            for sign, name, exists in ("---", old, self.old_path), ("+++", new, self.new_path):
                end = "\t" * (" " in name)  # as git does, for other tools' sake
                lines.append(f"{sign} {name}{end}" if exists else f"{sign} /dev/null")
        return "\n".join([*lines, ""]).encode() + self.body


def visible(raw: bytes) -> str:
    """As text in which nothing is hidden and nothing can drive a terminal. Tabs stay."""
    text = raw.decode(errors="surrogateescape")
    return text if text.isprintable() else _HIDDEN.sub(_spell, text)


def folders_of(path: bytes) -> Iterator[bytes]:
    """Outermost first."""
    return (path[:at] for at, byte in enumerate(path) if byte == ord("/"))


def encode(files: Iterable[FileDiff]) -> bytes:
    return b"".join(file.encode() for file in files)


def parse(data: bytes) -> list[FileDiff]:
    """The files of a git or unified patch. Prose around them, as in an e-mail, is passed over."""
    return _Reader(data).files()


class _Reader:
    def __init__(self, data: bytes) -> None:
        data = data.removeprefix(codecs.BOM_UTF8)
        if data.count(b"\n") == data.count(b"\r\n"):  # even the headers: an editor did that
            data = data.replace(b"\r\n", b"\n")
        self._lines = data.removesuffix(b"\n").split(b"\n")
        self._at = 0

    def files(self) -> list[FileDiff]:
        found = []
        while self._at < len(self._lines):
            # A copy is of the file as it was before that diff, even if an edit to it comes first.
            found += sorted(self._one_diff(), key=lambda file: not file.copied)
            self._pass_prose()
        return found

    def _one_diff(self) -> Iterator[FileDiff]:
        while (is_gits := self._peek().startswith(b"diff --git ")) or self._at_names():
            yield self._with_body(self._git_header() if is_gits else FileDiff())

    def _pass_prose(self) -> None:
        if _HUNK.match(line := self._peek()):
            raise self._damaged("a hunk belongs to no file")
        if line.startswith((b"diff --cc ", b"diff --combined ")):
            raise self._damaged("it shows a merge, and no change from one version to another")
        self._at += 1

    def _peek(self, ahead: int = 0) -> bytes:
        at = self._at + ahead
        return self._lines[at] if at < len(self._lines) else b""

    def _header(self, ahead: int = 0) -> bytes:
        """A stray character at the end of such a line would become part of a name."""
        line = self._peek(ahead)
        if b"\r" in line and line.startswith(_HEADERS):
            raise self._damaged("its line ends are a mix, or bare carriage returns")
        if line.endswith(b" ") and line.startswith((b"--- ", b"+++ ")):
            raise self._damaged("spaces were added to the ends of its lines")
        return line

    def _at_names(self) -> bool:
        starts = [self._peek(ahead)[:4] for ahead in range(3)]
        return starts == [b"--- ", b"+++ ", b"@@ -"]

    def _git_header(self) -> FileDiff:
        names = self._header().removeprefix(b"diff --git ")
        half = len(names) // 2  # two different names are spelled out further down
        old, new = _unquote(names[:half]), _unquote(names[half + 1 :])
        if old != new:  # or else they have no a/ and b/, as with diff.noprefix
            old, new = old.partition(b"/")[2], new.partition(b"/")[2]
        file = FileDiff(old, new) if old == new else FileDiff()
        while True:
            self._at += 1
            line = self._header()
            if found := _MODE.fullmatch(line):
                if found[1].startswith(b"new"):
                    file.new_mode = found[2].decode()
                else:
                    file.old_mode = found[2].decode()
                if found[1] == b"new file":
                    file.old_path = None
                elif found[1] == b"deleted file":
                    file.new_path = None
            elif found := _MOVE.fullmatch(line):
                file.copied = found[1] == b"copy"
                if found[2] == b"from":
                    file.old_path = _unquote(found[3])
                else:
                    file.new_path = _unquote(found[3])
            elif found := _INDEX.fullmatch(line):
                file.old_id, file.new_id = found[1].decode(), found[2].decode()
                if found[3]:
                    file.old_mode = file.new_mode = found[3].decode()
            elif not line.startswith((b"similarity index ", b"dissimilarity index ")):
                return file

    def _with_body(self, file: FileDiff) -> FileDiff:
        if self._at_names():
            self._read_names(file)
        if not file.path:
            raise self._damaged("a file has no name")
        if file.old_path and file.new_path and bool(file.old_mode) != bool(file.new_mode):
            raise self._damaged("a mode is changed from or to nothing")
        start = self._at
        if self._peek() == b"GIT binary patch":
            file.binary = True
            self._skip_binary(file)
        elif self._peek().startswith(_NO_CONTENT):
            file.binary = True
            self._at += 1
        else:
            while found := _HUNK.match(self._peek()):
                file.hunks.append(self._hunk(file, found))
            if file.hunks and self._at_uncounted_line():
                raise self._damaged("a hunk has more lines than its header counts")
        file.body = b"\n".join([*self._lines[start : self._at], b""])
        return file

    def _read_names(self, file: FileDiff) -> None:
        sides = self._header(), self._header(1)
        whole = tuple(map(_side, sides))
        old, new = (name and name.split(b"/", 1)[-1] for name in whole)
        if not file.path:
            spans = self._peek(2)
            is_added = _NEVER.search(sides[0]) and spans.startswith(b"@@ -0,0 ")
            is_deleted = _NEVER.search(sides[1]) and b" +0,0 @@" in spans
            file.old_path = None if is_added else old and (new or old)
            file.new_path = None if is_deleted else new
        elif (file.old_path, file.new_path) not in ((old, new), whole):
            raise self._damaged("one file goes by two names")
        self._at += 2

    def _at_uncounted_line(self) -> bool:
        """It would be passed over as prose. `--` opens the next file, or an e-mail's signature."""
        ahead = next(n for n in itertools.count() if not self._peek(n).startswith(b" "))
        line = self._peek(ahead)
        return line.startswith((b"+", b"-")) and not line.startswith(b"--")

    def _skip_binary(self, file: FileDiff) -> None:
        self._at += 1
        while part := _BINARY_PART.fullmatch(self._peek()):
            start = self._at = self._at + 1
            while _BASE85.fullmatch(self._peek()):
                self._at += 1
            try:
                if self._peek():
                    raise ValueError
                made = _delta_result(self._lines[start : self._at]) if part[1] == b"delta" else 0
            except (ValueError, zlib.error):
                raise self._damaged("binary data is garbled") from None
            file.binary_size = max(file.binary_size, int(part[2]), made)
            self._at += 1

    def _hunk(self, file: FileDiff, found: re.Match[bytes]) -> Hunk:
        old, old_count, new, new_count = (int(found[group] or 1) for group in range(1, 5))
        hunk = Hunk(old, old_count, new, new_count, visible(found[5].rstrip()), [])
        old_end, new_end = old + old_count, new + new_count
        self._at += 1
        while old < old_end or new < new_end or self._peek().startswith(b"\\"):
            if self._at >= len(self._lines):
                raise self._damaged("it ends in the middle of a hunk")
            raw = self._lines[self._at]
            sign = raw[:1]
            ending: Literal["\n", "\r\n"] = "\r\n" if raw.endswith(b"\r") else "\n"
            text = visible(raw[1:-1] if ending == "\r\n" else raw[1:])
            if sign == b"+" and new < new_end:
                hunk.lines.append(Line("+", text, None, new, ending))
                new, file.added = new + 1, file.added + 1
            elif sign == b"-" and old < old_end:
                hunk.lines.append(Line("-", text, old, None, ending))
                old, file.removed = old + 1, file.removed + 1
            elif sign in b" " and old < old_end and new < new_end:  # editors trim a lone space
                hunk.lines.append(Line(" ", text, old, new, ending))
                old, new = old + 1, new + 1
            elif sign == b"\\" and hunk.lines:
                hunk.lines[-1].text += "␍" * (hunk.lines[-1].ending == "\r\n")
                hunk.lines[-1].ending = ""
            else:
                raise self._damaged("a hunk does not have the lines that its header counts")
            self._at += 1
        return hunk

    def _damaged(self, why: str) -> Refusal:
        return Refusal(
            "bad_patch", f"The patch is damaged at line {self._at + 1}: {why}. Ask for it again."
        )


def _delta_result(lines: list[bytes]) -> int:
    """A delta opens with two sizes, seven bits to a byte: the old file's and the new one's."""
    start = b"".join(b85decode(line[1:]) for line in lines[:_DELTA_LINES])
    sizes = re.match(
        rb"[\x80-\xff]*.([\x80-\xff]*[\0-\x7f])", zlib.decompressobj().decompress(start, 20), re.S
    )
    if not sizes:
        raise ValueError
    return sum((byte & 0x7F) << 7 * place for place, byte in enumerate(sizes[1]))


def _side(line: bytes) -> bytes | None:
    """The path on a `---` or `+++` line."""
    name = _unquote(line[4:].partition(b"\t")[0])
    return None if name == b"/dev/null" else name


def _unquote(name: bytes) -> bytes:
    if not _QUOTED.fullmatch(name):
        return name
    return name[1:-1].decode("unicode_escape").encode("latin-1")


def _quote(path: bytes) -> str:
    quoted = re.sub(rb"[^ !#-\[\]-~]", lambda byte: b"\\%03o" % byte[0][0], path).decode()
    return quoted if len(quoted) == len(path) else f'"{quoted}"'


def _spell(found: re.Match[str]) -> str:
    code = ord(found[0])
    if code < 0x20:
        return chr(0x2400 + code)  # Unicode's picture of that control
    return f"\\x{code - 0xDC00:02x}" if 0xDC80 <= code <= 0xDCFF else f"<U+{code:04X}>"
