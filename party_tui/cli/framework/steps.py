"""A turn's steps as lines of text, or as objects."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator

from party_tui.cli.framework.describe import INDENT
from relay import wording
from relay.steps.format import Step

_OUTPUT_LINES = 10
_MARGIN = " " * len("00:00:00 ")
_TODO_SIGNS = {"completed": "[x]", "in_progress": "[>]"}


def joined(steps: list[Step]) -> Iterator[Step]:
    """With each passage in one step, as far as it has come."""
    passage: list[Step] = []
    for step in [*steps, None]:
        if passage and not (step and (step.kind, step.id) == ("text", passage[0].id)):
            yield Step("text", passage[0].at, "".join(one.text for one in passage), passage[0].id)
            passage = []
        if step and step.kind == "text":
            passage.append(step)
        elif step:
            yield step


def objects(step: Step) -> Iterator[dict[str, object]]:
    """Every kind is one of text, tool, result and steer. More fields tell the rest apart."""
    base: dict[str, object] = {"ts": wording.timestamp(step.at), "kind": "text", "text": step.text}
    match step.kind:
        case "text":
            yield base | {"id": step.id}
        case "lines":
            yield from (base | {"text": line} for line in step.text.split("\n"))
        case "tool":
            call = {"kind": "tool", "text": _call(step), "tool": step.tool}
            yield base | call | ({"id": step.id, "arguments": step.arguments} if step.id else {})
        case "result":
            yield base | {"kind": "result", "id": step.id, "failed": step.failed}
        case "steer":
            yield base | {"kind": "steer", "from": step.sender, "seq": step.seq}
        case "todo":
            yield base | {"text": _todos(step), "todos": step.todos}
        case "gap":
            yield base | {"gap": True}


class Printer:
    """Text goes out as it streams. Whatever the turn wrote stands right of the time."""

    def __init__(self, write: Callable[[str], object], *, whole: bool, label: str = "") -> None:
        self._write = write
        self._whole = whole
        self._label = label and f"{label} "
        self._passage: str | None = None  # the one whose last line is not ended
        self._calls: dict[str, Step] = {}
        self._last_call = ""

    def print(self, steps: list[Step]) -> None:
        self._write("".join(map(self._text_of, steps)))

    def end(self) -> None:
        self._write(self._end_passage())

    def _end_passage(self) -> str:
        was_open, self._passage = self._passage is not None, None
        return "\n" * was_open

    def _text_of(self, step: Step) -> str:
        if step.kind == "text" and step.id == self._passage:
            return self._under(step.text)
        start = f"{self._end_passage()}{time.strftime('%X', time.localtime(step.at))} {self._label}"
        if step.kind == "text":
            self._passage = step.id
            return start + self._under(step.text)
        if step.kind == "lines":
            first, *rest = step.text.split("\n")
            later = (f"{start.lstrip()}{line}\n" for line in rest)
            return "".join([f"{start}{first}\n", *later])
        words = self._words(step)
        return f"{start}{self._under(words)}\n" if words else start[: start.find("\n") + 1]

    def _under(self, text: str) -> str:
        return text.replace("\n", f"\n{_MARGIN}{self._label}{INDENT}")

    def _words(self, step: Step) -> str:
        match step.kind:
            case "tool":
                self._calls[step.id], self._last_call = step, step.id
                more = f"\n{step.arguments}" if self._whole and step.arguments else ""
                return f"► {_call(step)}{more}"
            case "result":
                return self._result(step)
            case "steer":
                return f"↳ {step.sender} steers it: {step.text}"
            case "todo":
                return f"To do:\n{_todos(step)}"
            case "gap":
                return f"… {step.text}"
        return "— its next turn —" if step.kind == "turn" else ""

    def _result(self, step: Step) -> str:
        head = "✗ failed" if step.failed else "✓ done"
        if call := self._calls.pop(step.id, None):
            head += f" in {wording.span(step.at - call.at)}"
            if step.id != self._last_call:
                head += f": {_call(call).splitlines()[0][:80]}"
        lines, half = step.text.rstrip().splitlines(), _OUTPUT_LINES // 2
        if not self._whole and len(lines) > _OUTPUT_LINES + 1:
            lines[half:-half] = [f"… {len(lines) - 2 * half:,} more lines"]
        return "\n".join([head, *lines])


def _call(step: Step) -> str:
    return f"{step.tool}: {step.text}" if step.text.strip() else step.tool


def _todos(step: Step) -> str:
    return "\n".join(f"{_TODO_SIGNS.get(one.state, '[ ]')} {one.text}" for one in step.todos)
