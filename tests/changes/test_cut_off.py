"""What the owner does between a runner's death and its restart is not the turn's change."""

import os
import shutil
import time

from runner.changes.snapshot import Snapshot
from tests.changes.repos import commit, write


def test_a_deletion_is_only_listed_if_its_folder_has_changed_since(theirs, tmp_path):
    commit(
        theirs, files={"by-turn/a": "a", "by-turn/b": "b", "docs/old/deep/c": "c", "docs/d": "d"}
    )
    snapshot = Snapshot.take(theirs, tmp_path / "snapshot")
    write(theirs, {"by-turn/a": None})
    cut_off = time.time() + 3600
    write(theirs, {"src/b.txt": None})
    shutil.rmtree(theirs / "docs/old")
    for folder in "src", "docs":
        os.utime(theirs / folder, (cut_off + 60, cut_off + 60))

    change = snapshot.change(until=cut_off)

    assert [file.path for file in change.files] == [b"by-turn/a"]
    listed = {(one.path, one.why) for one in change.origin.omitted}
    assert listed == {(b"src/b.txt", "later"), (b"docs/old/deep/c", "later")}


def test_a_file_that_is_moved_since_is_only_listed_though_it_keeps_its_time(theirs, tmp_path):
    snapshot = Snapshot.take(theirs, tmp_path / "snapshot")
    os.utime(theirs / "a.txt", (1, 1))
    os.rename(theirs / "a.txt", theirs / "moved.txt")

    change = snapshot.change(until=time.time() - 3600)

    assert not change.files
    assert {one.path for one in change.origin.omitted} == {b"a.txt", b"moved.txt"}
