"""The steps that wait to be sent, in bounded memory, and only so many of them in a turn.

A turn has an allowance, which grows back slowly. Once that is spent only its latest steps are
held, and they go out when there is room again or the turn ends. So a flood leaves its start,
glimpses of its middle, and its end.
"""

import time
import zlib
from collections import deque
from typing import NamedTuple

from relay import limits, wording
from relay.protocol.model import Message
from relay.steps.format import Step, Todo
from relay.text import encodable, one_line, printable
from runner.harness import steps as harness

# A cost is about the bytes that a step takes to send and to show. Each line counts as a step.
ALLOWANCE = 4 * limits.MIB
REGROWTH = 4 * limits.KIB  # in a second
_STEP_COST = 100
_LATEST_COST = 128 * limits.KIB
_LATEST_LINES = 200

# In characters. An output is cut shorter once half of the allowance is spent.
OUTPUT, SHORT_OUTPUT = 16_000, 1000
_SUBJECT, _ARGUMENTS = 4000, 8000
_TEXT = 8000  # more makes another step
_TODOS = 100


class _Waiting(NamedTuple):
    step: Step
    lines: bytes  # of a `lines` step. Most of a flood is dropped, so it is decoded only if sent
    cost: int


class Backlog:
    def __init__(self) -> None:
        self._ready: deque[_Waiting] = deque()
        self._latest: deque[_Waiting] = deque()
        self._latest_cost = 0
        self._left_out = 0
        self._allowance: float = ALLOWANCE
        self._regrown_at = time.monotonic()

    def __bool__(self) -> bool:
        return bool(self._ready)

    def add(self, step: harness.Step) -> None:
        now = round(time.time(), 3)
        size = OUTPUT if self._allowance > ALLOWANCE / 2 else SHORT_OUTPUT
        match step:
            case harness.Text(id, text):
                for start in range(0, len(text), _TEXT):
                    self._hold(Step("text", now, _clean(text[start : start + _TEXT]), _short(id)))
            case harness.Lines(data):
                self._add_lines(data, now)
            case harness.ToolUse(id, tool, subject, arguments, parent):
                call = Step("tool", now, _ends(subject, min(size, _SUBJECT)), _short(id))
                call.tool = one_line(encodable(tool), limits.TOOL_NAME) or "tool"
                call.arguments, call.nested = _ends(arguments, min(size, _ARGUMENTS)), bool(parent)
                self._hold(call)
            case harness.ToolResult(id, output, failed):
                self._hold(Step("result", now, _ends(output, size), _short(id), failed=failed))
            case harness.TodoList(items):
                todos = [Todo(one_line(_clean(i.text), 200), i.state) for i in items[:_TODOS]]
                self._hold(Step("todo", now, todos=todos))

    def add_steer(self, steer: Message) -> None:
        text, now = _ends(steer.body, OUTPUT), round(time.time(), 3)
        self._hold(Step("steer", now, text, seq=steer.seq, sender=steer.sender or ""))

    def take(self, cost: int) -> list[Step]:
        """The oldest, until they cost that much."""
        steps = []
        while self._ready and cost > 0:
            step, lines, its_cost = self._ready.popleft()
            cost -= its_cost
            if lines:
                text = printable(lines.decode(errors="replace"))
                step.text = "\n".join(line for line in text.split("\n") if line.strip())
            if step.text or not lines:
                steps.append(step)
        return steps

    def regrow(self) -> float | None:
        """Call this only while the relay takes steps. Returns the seconds until it has room."""
        before, self._regrown_at = self._regrown_at, time.monotonic()
        if not self._ready:
            regrown = self._allowance + (self._regrown_at - before) * REGROWTH
            self._allowance = min(regrown, ALLOWANCE)
        if self._allowance > 0:
            self.release()
        return (1 - self._allowance) / REGROWTH if self._latest else None

    def release(self) -> None:
        """Let the latest steps go out, whatever they cost."""
        if self._left_out and self._latest:
            text = f"About {wording.size(self._left_out)} of steps are left out here."
            self._ready.append(_Waiting(Step("gap", self._latest[0].step.at, text), b"", 0))
        self._ready += self._latest
        self._allowance -= self._latest_cost
        self._latest.clear()
        self._latest_cost = self._left_out = 0

    @property
    def _has_room(self) -> bool:
        return self._allowance > 0 and not self._latest

    def _add_lines(self, data: bytes, now: float) -> None:
        start = 0
        while self._has_room and start < len(data):
            end = data.find(b"\n", start + _TEXT, start + 2 * _TEXT) + 1 or start + 2 * _TEXT
            self._hold(Step("lines", now), data[start:end])
            start = end
        if start < len(data):
            lines = data[max(start, len(data) - _TEXT) :].rsplit(b"\n", _LATEST_LINES)
            end_of_it = b"\n".join(lines[-_LATEST_LINES:])
            if len(end_of_it) < len(data) - start:  # what came before no longer leads up to it
                while self._latest:
                    self._drop_oldest()
                # Its first line may have lost its start.
                end_of_it = end_of_it.partition(b"\n")[2] or end_of_it
                self._left_out += len(data) - start - len(end_of_it)
            self._hold(Step("lines", now), end_of_it)

    def _hold(self, step: Step, lines: bytes = b"") -> None:
        text = step.text + step.arguments + "".join(todo.text for todo in step.todos)
        cost = (len(text) + len(lines)) * (2 if text.isascii() and lines.isascii() else 6)
        cost += _STEP_COST * (1 + lines.count(b"\n"))
        if self._has_room:
            self._allowance -= cost
            self._ready.append(_Waiting(step, lines, cost))
            return
        self._latest.append(_Waiting(step, lines, cost))
        self._latest_cost += cost
        while self._latest_cost > _LATEST_COST and len(self._latest) > 1:
            self._drop_oldest()

    def _drop_oldest(self) -> None:
        step, lines, cost = self._latest.popleft()
        self._latest_cost -= cost
        self._left_out += len(step.text) + len(step.arguments) + len(lines) or 1


def _clean(text: str) -> str:
    return printable(encodable(text))


def _ends(text: str, size: int) -> str:
    """All of it, or its start and its end."""
    if len(text) <= size:
        return _clean(text)
    note = f"[… {len(text) - size:,} characters left out …]"
    return f"{_clean(text[: size // 2])}\n{note}\n{_clean(text[-size // 2 :])}"


def _short(id: str) -> str:
    """A CLI's ids are longer than most pieces of text."""
    return f"{zlib.crc32(id.encode(errors='replace')):x}"
