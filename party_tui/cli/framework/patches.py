"""Patches for a terminal, a pipe and a program."""

from __future__ import annotations

import os
import sys
from base64 import b64encode
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from party_tui.cli.framework import output
from runner.changes import patch
from runner.changes.change import Change, Omitted
from runner.changes.exchange import counted
from runner.changes.patch import FileDiff, Line

if TYPE_CHECKING:
    from runner.changes import compare
    from runner.changes.applying.conflicts import Unsettled

_COLOURS = {"+": "32", "-": "31"}


def stat(files: Sequence[FileDiff], omitted: Sequence[Omitted] = ()) -> str:
    by_label: dict[str, list[FileDiff]] = {}
    for file in files:
        by_label.setdefault(file.label, []).append(file)
    left_out = dict.fromkeys(("left out", one.name, "", "") for one in omitted)
    return output.columns([*map(_stat_row, by_label.values()), *left_out])


def _stat_row(turns: list[FileDiff]) -> tuple[str, str, str, str]:
    """Of one file, however many turns changed it."""
    overall = FileDiff(turns[0].old_path, turns[-1].new_path, copied=turns[0].copied)
    added, removed = sum(one.added for one in turns), sum(one.removed for one in turns)
    remarks = dict.fromkeys(remark for one in turns for remark in one.remarks)
    lines = f"+{added} −{removed}" if any(one.hunks for one in turns) else ""
    return overall.status, turns[0].label, lines, ", ".join(remarks)


def stat_with_total(changes: list[Change]) -> str:
    files = [file for change in changes for file in change.files]
    omitted = [one for change in changes for one in change.origin.omitted]
    return f"{stat(files, omitted)}\n{counted(changes)}".lstrip()


def listing(files: Sequence[FileDiff], omitted: Sequence[Omitted]) -> dict[str, object]:
    return {
        "files": [
            {
                "path": _name(file.path),
                "old_path": _name(file.old_path),
                "status": file.status,
                "added": file.added,
                "removed": file.removed,
                "binary": file.binary,
            }
            for file in files
        ],
        "omitted": [{"path": _name(one.path), "why": one.why} for one in omitted],
    }


def conflicts(unsettled: Sequence[Unsettled]) -> list[dict[str, str | None]]:
    return [
        {"path": _name(one.path), "how": one.how, "other": _name(one.other)} for one in unsettled
    ]


def _name(path: bytes | None) -> str | None:
    return path.decode(errors="backslashreplace") if path else None


def as_json(data: bytes) -> dict[str, str]:
    """JSON holds only Unicode, so a patch in another encoding comes in base64 too."""
    text = data.decode(errors="replace")
    exact = {} if text.encode() == data else {"patch_base64": b64encode(data).decode()}
    return {"patch": text, **exact}


def show(files: Sequence[FileDiff]) -> None:
    """A pipe gets the very bytes. A terminal gets text, in colour and through a pager."""
    if not sys.stdout.isatty():
        sys.stdout.buffer.write(patch.encode(files))
        return
    is_dumb = os.environ.get("TERM") == "dumb"
    paint = _plain if is_dumb or os.environ.get("NO_COLOR") else _painted
    text = "".join(f"{paint(style, line)}\n" for style, line in _lines(files, paint is _painted))
    pager = os.environ.get("PAGER", "less")
    if pager and not is_dumb and text.count("\n") >= os.get_terminal_size().lines:
        import subprocess

        shown = subprocess.run(
            pager, shell=True, input=text.encode(), env={"LESS": "FRX", **os.environ}
        )
        if shown.returncode != 127:  # the shell found no such program
            return
    sys.stdout.write(text)


def _lines(files: Sequence[FileDiff], marking: bool) -> Iterator[tuple[str, str]]:
    from runner.changes import compare

    for number, file in enumerate(files):
        if number:
            yield "", ""
        yield "1", f"{file.label} ({', '.join([file.status, *file.remarks])})"
        for hunk in file.hunks:
            yield "36", hunk.header
            marks: dict[int, list[compare.Span]] = {}
            for old, new in compare.side_by_side(hunk) if marking else ():
                if old and new and old is not new:
                    marks[id(old)], marks[id(new)] = compare.changed_words(old.text, new.text)
            for line in hunk.lines:
                yield _COLOURS.get(line.kind, ""), _marked(line, marks.get(id(line), []))
                if not line.ending:
                    yield "2", "\\ No newline at end of file"


def _marked(line: Line, spans: list[compare.Span]) -> str:
    text = line.text
    for start, end in reversed(spans):
        text = f"{text[:start]}\x1b[7m{text[start:end]}\x1b[27m{text[end:]}"
    return line.kind + text + "␍" * (line.kind != " " and line.ending == "\r\n")


def _painted(style: str, text: str) -> str:
    return f"\x1b[{style}m{text}\x1b[m" if style else text


def _plain(_: str, text: str) -> str:
    return text
