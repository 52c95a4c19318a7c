"""The manual's table of stored formats, against the versions that the code writes."""

import re
from pathlib import Path

from party_tui.state import drafts
from party_tui.web.access import devices
from relay import protocol
from relay.proofs import keys
from relay.store import database
from runner.changes import change
from runner.changes.applying import unfinished
from runner.harness import server_pins
from runner.harness.sandbox import branches, records
from runner.harness.sandbox.hiding import unshared
from runner.identity import home
from runner.serve.state import journal
from runner.serve.turn import recording
from runner.trust import store
from runner.worktrees import worktree

LIMITS = Path(__file__).parents[2] / "docs" / "reference" / "limits.md"
WRITTEN = {
    "A relay's data, and a backup": len(database.MIGRATIONS),
    "Identities": home.VERSION,
    "A runner's journal": journal.VERSION,
    "An identity's keys": {"ptk_": 1}[keys.PREFIX],
    "An agent's proofs": store.VERSION,
    "The screen's drafts, outbox and preferences": drafts.VERSION,
    "A change": change.VERSION,
    "A change that waits for the relay, with its snapshot": recording.VERSION,
    "The record of an apply that is under way": unfinished.VERSION,
    "A worktree's note": worktree.VERSION,
    "The MCP servers that you have accepted": int(server_pins.FORMAT.removeprefix("pins-")),
    "What was hidden from writing turns": int(unshared.FORMAT.removeprefix("hidden-")),
    "The branches before a turn that is running": int(branches.FORMAT.removeprefix("branches-")),
    "Warnings that wait for an answer": int(records.WARNINGS_FORMAT.removeprefix("warnings-")),
    "The web page's devices": devices.VERSION,
    "The protocol": protocol.VERSION,
}


def test_the_table_of_stored_formats_has_each_version_that_the_code_writes():
    table = LIMITS.read_text().partition("| What | Where | Version |")[2].partition("\n\n")[0]
    table = re.sub(r"\[(.*?)\]\(.*?\)", r"\1", table)
    rows = [line.split("|") for line in table.splitlines()[2:]]
    assert {row[1].strip(): int(row[3]) for row in rows} == WRITTEN
