"""What 0.2.0 stored must open whole. These files are never written again."""

import json
import os
import shutil
from base64 import b64decode
from pathlib import Path

from runner.changes.applying import unfinished
from runner.changes.change import decode
from runner.changes.git import find
from tests.changes.repos import applied, clone, git, lines, repository, tree, write

STORED = Path(__file__).parent / "stored"


def test_a_change_with_drafts_gives_each_of_its_commits(tmp_path):
    mine = clone(repository(tmp_path / "theirs", {"a.txt": lines()}), tmp_path / "mine")
    applied(decode((STORED / "v1-drafts.patch").read_bytes()), mine, branch="fix")
    assert git(mine, "log", "--format=%s", "main..fix") == "Second\nFirst"
    for revision, word in ("fix", "second"), ("fix~", "first"):
        assert git(mine, "show", f"{revision}:a.txt") == lines(l10=word).decode()[:-1]


def test_the_record_of_a_killed_apply_undoes_it(tmp_path):
    mine = repository(tmp_path / "mine", {"a": "1\n", "b": "2\n"})
    before = tree(mine)
    record = shutil.copy(STORED / "v1-apply.json", mine / ".git/party-apply.json")
    aside = os.fsdecode(b64decode(json.loads(record.read_text())["aside"]))
    write(mine, {"a": None, "b": None, f"{aside}/old-0": "1\n", f"{aside}/old-1": "2\n"})
    assert unfinished.undo(find(mine)) and tree(mine) == before


def test_a_change_made_in_place_after_an_upgrade_still_says_so():
    origin = decode((STORED / "v1-in-place.patch").read_bytes()).origin
    assert (origin.in_place, origin.after_upgrade, origin.unlisted) == (True, True, 2)
    assert [(one.name, one.why) for one in origin.omitted] == [("notes.txt", "later")]
