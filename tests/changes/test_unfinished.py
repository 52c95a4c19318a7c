"""An apply that is killed part-way."""

import os
import signal
from itertools import count

import pytest

from relay.errors import Refusal
from runner.changes.applying import unfinished
from runner.changes.git import find
from tests.changes.repos import applied, clone, repository, tree, turn, write

BEFORE = {"a": "1\n", "b": "1\n", "file": "1\n", "folder/x": "x\n"}
WORK = {"a": "2\n", "b": "2\n", "file": None, "file/in": "3\n", "folder/x": None}


@pytest.fixture
def source(tmp_path):
    return repository(tmp_path / "source", BEFORE)


def killed_at(rename, change, folder):
    """False if it needs fewer renames than that."""
    if not (child := os.fork()):
        real, calls = os.rename, count()

        def fatal(*paths):
            if next(calls) == rename:
                os.kill(os.getpid(), signal.SIGKILL)
            real(*paths)

        os.rename = fatal
        try:
            applied(change, folder)
        finally:
            os._exit(0)
    return os.WIFSIGNALED(os.waitpid(child, 0)[1])


pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def test_wherever_it_is_killed_the_next_apply_finds_a_whole_tree(source, tmp_path):
    mine = clone(source, tmp_path / "mine")
    before, change = tree(mine), turn(source, WORK)
    for rename in range(7):
        assert killed_at(rename, change, mine)
        assert unfinished.undo(find(mine)) and tree(mine) == before
    assert killed_at(5, change, mine)
    assert "cut short" in applied(change, mine)
    assert tree(mine) == tree(source) and not unfinished.undo(find(mine))


def test_what_was_edited_since_is_kept_and_so_is_the_old_file(source, tmp_path):
    mine = clone(source, tmp_path / "mine")
    change = turn(source, WORK)
    assert killed_at(6, change, mine)
    write(mine, {"a": "my later work\n"})
    with pytest.raises(Refusal, match=r"a as .*old-0"):
        applied(change, mine)
    (old,) = mine.glob(".party-apply-*/old-*")
    assert [one.read_text() for one in (mine / "a", old, mine / "b")] == [
        *("my later work\n", "1\n", "1\n")
    ]


@pytest.mark.parametrize("path", [b"../out", b".git/planted", b"link/out"])
def test_a_planted_record_writes_nothing_outside_the_tree(source, tmp_path, path):
    aside = unfinished.new_aside(find(source))
    write(source, {"link": ("link", ".."), os.fsdecode(unfinished.old_file(aside, 0)): "x"})
    unfinished.note(find(source), aside, [path], {})
    with pytest.raises(Refusal):
        unfinished.undo(find(source))
    assert not (source / os.fsdecode(path)).exists()
