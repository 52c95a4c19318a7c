"""A request's steps as every face shows them, built up as they arrive."""

from __future__ import annotations

from collections.abc import Iterable

from msgspec import Struct

from relay.steps.format import Step, Todo
from relay.text import one_line

_LONGEST_PASSAGE = 32_000  # a longer one goes on in another entry, so that none is slow to draw


class Entry(Struct):
    """All of its text is printable, and none of it is markup.

    | `kind` | is |
    | --- | --- |
    | text | a passage of the model's, in Markdown. It grows |
    | line | one line of a command's standard error |
    | tool | a call. `text` is its command, path or query; `output` is None until it has ended |
    | steer | what `sender` told the turn in message `seq`, where the turn took it |
    | gap | says what is left out here |
    | turn | the request's next turn begins: resumed, continued or retried |
    """

    kind: str
    at: float
    text: str = ""
    tool: str = ""
    arguments: str = ""
    nested: bool = False  # a sub-agent's call
    output: str | None = None
    seconds: float | None = None
    failed: bool = False
    seq: int = 0
    sender: str = ""
    version: int = 0  # grows with each change, for whoever keeps what it drew

    @property
    def headline(self) -> str:
        """One line for it: "Bash: pytest -q", or the line that a passage has come to."""
        if self.kind == "tool":
            return one_line(f"{self.tool}: {self.text}" if self.text.strip() else self.tool, 200)
        if self.kind == "text":
            return one_line(self.text[-1600:].rstrip().rpartition("\n")[2], 200)
        return "next turn" if self.kind == "turn" else one_line(self.text, 200)

    @property
    def outcome(self) -> str:
        """One line for a call's result: its last, which is where most commands sum up."""
        return one_line((self.output or "")[-1600:].rstrip().rpartition("\n")[2], 200)


class Transcript:
    """`entries` only grow, in number and in place. `todos` is the agent's own list, as of now."""

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.todos: list[Todo] = []
        self._passage = ""
        self._calls: dict[str, int] = {}

    def latest(self, count: int) -> list[Entry]:
        """The last few that have something to say."""
        recent = self.entries[-count - 10 :]
        return [one for one in recent if one.kind != "turn" and one.headline][-count:]

    def forget_all_but(self, count: int) -> None:
        """For a tail that runs for long. Earlier indexes no longer hold."""
        gone = max(len(self.entries) - count, 0)
        self.entries = self.entries[gone:]
        self._calls = {id: index - gone for id, index in self._calls.items() if index >= gone}

    def add(self, steps: Iterable[Step]) -> None:
        for step in steps:
            match step.kind:
                case "text":
                    self._add_text(step)
                case "lines":
                    for line in step.text.split("\n"):
                        self.entries.append(Entry("line", step.at, line))
                case "tool":
                    self._calls[step.id] = len(self.entries)
                    self.entries.append(
                        Entry("tool", step.at, step.text, step.tool, step.arguments, step.nested)
                    )
                case "result":
                    self._add_result(step)
                case "todo":
                    self.todos = step.todos
                case "steer" | "gap" | "turn":
                    self.entries.append(
                        Entry(step.kind, step.at, step.text, seq=step.seq, sender=step.sender)
                    )

    def _change(self, index: int) -> Entry:
        self.entries[index].version += 1
        return self.entries[index]

    def _add_text(self, step: Step) -> None:
        last = self.entries[-1] if self.entries else None
        goes_on = last and last.kind == "text" and step.id == self._passage
        if last and goes_on and len(last.text) < _LONGEST_PASSAGE:
            self._change(len(self.entries) - 1).text += step.text
        else:
            self._passage = step.id
            self.entries.append(Entry("text", step.at, step.text))

    def _add_result(self, step: Step) -> None:
        """One whose call was left out, or lies before a tail, has nothing to go under."""
        if (index := self._calls.pop(step.id, None)) is not None:
            call = self._change(index)
            call.output, call.failed = step.text, step.failed
            call.seconds = max(step.at - call.at, 0)
