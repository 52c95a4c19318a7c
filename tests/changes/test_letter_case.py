"""A rename that changes only letter case, where git or the disk takes both names for one."""

import os

import pytest

from runner.changes.applying import apply
from tests.changes.repos import applied, git, lines, tree, turn, write

RENAMES = {
    "a.txt": ("A.txt", "a.txt", "A.txt"),
    "src": ("Src", "src/b.txt", "Src/b.txt"),
}


@pytest.fixture(autouse=True)
def ignoring_case(theirs):
    git(theirs, "config", "core.ignorecase", "true")


def moves(files):
    return [(file.status, file.old_path, file.new_path) for file in files]


def answer_to_both(monkeypatch, file, alias):
    """On a disk that does not do so itself. The alias opens the file, and is never listed."""
    if not alias.exists():
        os.link(file, alias)
        listdir, hidden = os.listdir, os.fsencode(alias.name)
        monkeypatch.setattr(os, "listdir", lambda at: [n for n in listdir(at) if n != hidden])


@pytest.mark.parametrize("name", RENAMES)
def test_it_is_carried_applied_and_taken_out(theirs, mine, name):
    (renamed, old, new), before = RENAMES[name], tree(mine)

    change = turn(theirs, lambda: os.rename(theirs / name, theirs / renamed))

    assert moves(change.files) == [("renamed", old.encode(), new.encode())]
    applied(change, mine)
    assert tree(mine) == tree(theirs)
    applied(change, mine)
    assert tree(mine) == tree(theirs)
    applied(change, mine, reverse=True)
    assert tree(mine) == before


@pytest.mark.parametrize("name", ["a.txt", "untracked.txt"])
def test_an_old_name_that_still_opens_the_file_counts_as_gone(theirs, monkeypatch, name):
    write(theirs, {"untracked.txt": lines(3)})

    def rename():
        os.rename(theirs / name, theirs / name.upper())
        answer_to_both(monkeypatch, theirs / name.upper(), theirs / name)

    assert moves(turn(theirs, rename).files) == [("renamed", name.encode(), name.upper().encode())]


def test_a_new_name_that_already_opens_the_file_is_not_in_the_way(theirs, mine, monkeypatch):
    change = turn(theirs, lambda: os.rename(theirs / "a.txt", theirs / "other.txt"))
    change.files[0].new_path = b"A.txt"
    answer_to_both(monkeypatch, mine / "a.txt", mine / "A.txt")

    with apply.plan([change], mine) as plan:
        assert moves(plan.files) == [("renamed", b"a.txt", b"A.txt")]


def test_neither_an_earlier_rename_nor_an_ignored_file_comes_in(theirs):
    os.rename(theirs / "a.txt", theirs / "A.txt")

    change = turn(theirs, {"OUT/built": "ignored as out/", "src/b.txt": lines(6)})

    assert moves(change.files) == [("modified", b"src/b.txt", b"src/b.txt")]
