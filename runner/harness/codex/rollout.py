"""Reads from codex's session file what its events leave out.

A command that the sandbox stops, even half-way, and a rejected patch produce no event.
"""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from runner.harness.base import Tier, Usage
from runner.harness.process.cli import Json
from runner.harness.steps import Step, ToolResult, ToolUse

WANTED = re.compile(rb'"(item_completed|token_usage_record|\w+_call(_output)?)"')
# On Linux "not permitted" has other causes. It is all that Seatbelt ever says.
REFUSED = {
    "linux": re.compile(r"(:|\]) [Rr]ead-only file system|^patch rejected"),
    "darwin": re.compile(r"(:|\]) [Oo]peration not permitted|^patch rejected"),
}
NETWORK_REFUSED = re.compile(
    r"Could not resolve host|Temporary failure in name resolution|Network is unreachable"
    r"|getaddrinfo EAI_AGAIN|Network access to .* was blocked"
)
# By these codex takes a failed command for one that its sandbox stopped.
SIGNS_OF_A_STOP = re.compile(
    "not permitted|permission denied|read-only file|seccomp|sandbox|landlock|failed to write"
    "|rejected",
    re.IGNORECASE,
)
MAX_REFUSALS = 3


class Record:
    """What one turn adds to the file."""

    def __init__(self, file: Path | None, tier: Tier) -> None:
        self._file = file
        self._tier = tier
        self._offset = file.stat().st_size if file and os.path.exists(file) else 0
        self._unreported: dict[str, Json] = {}
        self.acted = False
        self.usage = Usage()
        self.refusals: list[str] = []

    def read_on(self) -> Iterator[Step]:
        """Take in what has been written since. Gives the steps that no event told of."""
        for record in self._records():
            match record:
                case {"usage": {"input_tokens": int(read), "output_tokens": int(written)}}:
                    before = self.usage
                    self.usage = Usage(before.input_tokens + read, before.output_tokens + written)
                case {"type": "item_completed"}:
                    self._unreported.clear()
                case {"type": str(kind)} if kind.endswith("_call"):
                    self.acted = True
                    self._unreported[record.get("call_id", "")] = record
                case {"call_id": str(call_id), "output": str() | list() as output}:
                    text = output if isinstance(output, str) else _joined(output)
                    notes = dict.fromkeys([*self.refusals, *refusals(text, self._tier)])
                    self.refusals = list(notes)[:MAX_REFUSALS]
                    call = self._unreported.pop(call_id, None)
                    if call and SIGNS_OF_A_STOP.search(text):
                        given = call.get("input") or call.get("arguments", "")
                        yield ToolUse(call_id, call.get("name", "tool"), str(given))
                        yield ToolResult(call_id, text, failed=True)

    def _records(self) -> Iterator[Json]:
        with suppress(OSError), open(self._file or os.devnull, "rb") as lines:
            lines.seek(self._offset)
            for line in lines:
                if not line.endswith(b"\n"):  # still being written
                    return
                self._offset += len(line)
                if WANTED.search(line, 0, 200):
                    with suppress(msgspec.DecodeError):
                        yield msgspec.json.decode(line).get("payload", {})


def refusals(output: str, tier: Tier) -> Iterator[str]:
    """A model need not ask when it is stopped, and may not say that it was."""
    grant = "Its owner can allow the asker workspace-write, unless the agent is served read-only."
    for line in output.splitlines() if tier != "full" else ():
        if REFUSED.get(sys.platform, REFUSED["linux"]).search(line):
            fix = grant if tier == "read-only" else "It can ask its owner to do that outside."
        elif tier == "read-only" and NETWORK_REFUSED.search(line[:1000]):
            fix = grant
        else:
            continue
        yield f"The {tier} sandbox refused something ({line[:160]}). {fix}"


def _joined(parts: list[Json]) -> str:
    return "\n".join(part.get("text", "") for part in parts)
