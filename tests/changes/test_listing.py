"""The list of files that `party diff --stat` prints."""

from party_tui.cli.framework import patches
from runner.changes import change


def edit(name, old, new):
    source = f"a/{name}" if old else "/dev/null"
    lines = f"@@ -1 +1 @@\n-{old}\n+{new}\n" if old else f"@@ -0,0 +1 @@\n+{new}\n"
    return f"--- {source}\n+++ b/{name}\n{lines}"


def test_a_file_that_several_turns_changed_is_listed_once():
    turns = edit("new", "", "1") + edit("old", "a", "b"), edit("new", "1", "2")
    listed = patches.stat_with_total([change.decode(turn.encode()) for turn in turns])
    assert [line.split() for line in listed.splitlines()] == [
        ["added", "new", "+2", "−1"],
        ["modified", "old", "+1", "−1"],
        ["2", "files", "+3", "−2"],
    ]
