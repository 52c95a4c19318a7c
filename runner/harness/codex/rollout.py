"""Reads from codex's session file what its events leave out.

A command that the sandbox stops, even half-way, and a rejected patch produce no event.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from runner.harness.base import Tier, Usage
from runner.harness.process.cli import Json

WANTED = re.compile(rb'"(task_started|token_usage_record|\w+_call(_output)?)"')
WRITE_REFUSED = re.compile(r"(:|\]) Read-only file system|^patch rejected")
NETWORK_REFUSED = re.compile(
    r"Could not resolve host|Couldn't connect to server|Temporary failure in name resolution"
    r"|Network is unreachable|getaddrinfo EAI_AGAIN|CONNECT tunnel failed|blocked-by-allowlist"
)
MAX_REFUSALS = 3
GRANT = "`party allow WHO AGENT --access workspace-write`"


class LastTurn(msgspec.Struct):
    acted: bool = False
    usage: Usage | None = None
    refusals: list[str] = []


def last_turn(codex_home: Path, session: str, tier: Tier) -> LastTurn:
    turn = LastTurn(acted=True)  # with no record, nothing is proved
    for record in _records(codex_home, session):
        match record:
            case {"type": "task_started"}:
                turn = LastTurn()
            case {"turn_token_usage": {"input_tokens": read, "output_tokens": written}}:
                turn.usage = Usage(read, written)
            case {"type": str(kind)} if kind.endswith("_call"):
                turn.acted = True
            case {"output": output} if tier != "full":
                notes = dict.fromkeys([*turn.refusals, *_refusals(output, tier)])
                turn.refusals = list(notes)[:MAX_REFUSALS]
    return turn


def _records(codex_home: Path, session: str) -> Iterator[Json]:
    for file in codex_home.glob(f"sessions/*/*/*/rollout-*-{session}.jsonl"):
        with suppress(OSError, msgspec.DecodeError), file.open("rb") as lines:
            for line in lines:
                if WANTED.search(line, 0, 200):
                    yield msgspec.json.decode(line).get("payload", {})


def _refusals(output: str | list[Json], tier: Tier) -> Iterator[str]:
    """`codex exec` cannot ask for approval, so name the flag that would have allowed it."""
    text = output if isinstance(output, str) else "\n".join(p.get("text", "") for p in output)
    for line in text.splitlines():
        if WRITE_REFUSED.search(line):
            fix = GRANT if tier == "read-only" else "`party serve --access full`"
        elif NETWORK_REFUSED.search(line):
            fix = "`party serve --allow-host HOST`" + f" and {GRANT}" * (tier == "read-only")
        else:
            continue
        yield f"The {tier} sandbox refused something ({line[:160]}). To allow it: {fix}."
