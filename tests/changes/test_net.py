"""Several turns' edits to a file are shown as one."""

import random

import pytest

from runner.changes import change, patch
from runner.changes.exchange import Fetched
from tests.changes.repos import applied, git, lines, tree, turn


def edited(files, luck):
    work = {}
    for name in luck.sample("abcdefgh", 6):
        rows = files.get(name, b"").splitlines()
        for _ in range(luck.randint(1, 3) if rows else 12):
            at = luck.randint(0, len(rows))
            new = [
                luck.choice([b"", b"}", b"x\r", b"\xff", b"%d" % luck.randrange(99)]) for _ in "123"
            ]
            rows[at : at + luck.randint(0, 2) * bool(files.get(name))] = new[: luck.randint(0, 3)]
        work[name] = b"\n".join(rows) + luck.choice([b"\n", b"\n", b""])
    gone, renamed = luck.sample("abcdefgh", 2)
    return work | {gone: None} | ({renamed: files[gone]} if gone in files else {})


@pytest.mark.parametrize("seed", range(3))
def test_git_makes_the_same_of_it_as_of_the_turns(theirs, mine, seed):
    luck = random.Random(seed)
    turns = [turn(theirs, edited(tree(theirs), luck)) for _ in range(5)]
    whole = change.joined(turns)
    assert len(whole.files) < sum(len(one.files) for one in turns)
    applied(whole, mine)
    assert tree(mine) == tree(theirs)


def test_it_is_what_git_shows_for_the_whole(theirs):
    turns = [
        turn(theirs, {"a.txt": lines(l3="one\ntwo", l12="draft", l28="tried"), "scrap": "x\n"}),
        turn(theirs, {"a.txt": lines(l3="one\ntwo", l12="final", l20="more"), "scrap": None}),
    ]
    [file] = Fetched(turns, True, [], []).shown[0].files
    [gits] = patch.parse(git(theirs, "diff").encode())
    assert [hunk.lines for hunk in file.hunks] == [hunk.lines for hunk in gits.hunks]
    assert change.count([change.joined(turns)]) == (1, 4, 3)
    assert Fetched(turns, False, [], []).shown == turns


def test_edits_stay_apart_if_someone_else_edited_between_them(theirs):
    first = turn(theirs, {"a.txt": lines(l3="one")})
    turn(theirs, {"a.txt": lines(l3="one", l9="the owner's")})
    then = turn(theirs, {"a.txt": lines(l3="two", l9="the owner's")})
    assert change.joined([first, then]).files == first.files + then.files


def test_a_rename_that_was_undone_is_no_change(theirs):
    turns = [
        turn(theirs, {old: None, new: lines()}) for old, new in [("a.txt", "b"), ("b", "a.txt")]
    ]
    assert all(one.files[0].status == "renamed" for one in turns)
    assert not change.joined(turns).files
