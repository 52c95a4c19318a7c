import os
import random
import shutil

import pytest

from runner.changes import change as changes
from runner.changes.git import find
from runner.changes.snapshot import uncommitted
from tests.changes.repos import applied, clone, commit, git, lines, repository, tree, turn, write


def names(change):
    return {file.label: file.status for file in change.files}


def test_a_change_is_what_the_turn_did_committed_or_not(theirs):
    write(theirs, {"a.txt": lines(l1="mine"), "notes": "mine\n", "staged": "mine\n"})
    git(theirs, "add", "staged")

    def work():
        git(theirs, "mv", "src/b.txt", "src/c.txt")
        commit(theirs, "Rename it\n\nBecause.")
        write(theirs, {"a.txt": lines(l1="mine", l20="theirs"), "new": "x\n", "out/log": "x"})

    change = turn(theirs, work)
    assert names(change) == {
        "a.txt": "modified",
        "new": "added",
        "src/b.txt → src/c.txt": "renamed",
    }
    assert changes.count([change]) == (3, 2, 1)
    [made] = change.origin.commits
    assert (made.message, made.author) == ("Rename it\n\nBecause.", "Tester")
    assert made.paths == [b"a.txt", b"src/b.txt", b"src/c.txt"]


def test_the_users_repository_is_only_read(theirs):
    write(theirs, {"a.txt": "dirty\n", "untracked": "x"})
    before = tree(theirs / ".git")
    assert not turn(theirs, lambda: os.utime(theirs / "src/b.txt"))
    assert turn(theirs, {"a.txt": "again\n"})
    assert tree(theirs / ".git") == before


def test_nothing_that_a_turn_planted_is_run(theirs, tmp_path, monkeypatch):
    mark = tmp_path / "ran"
    script = ("x", f"#!/bin/sh\ntouch {mark}\ncat\n")
    evil = theirs / "evil"
    settings = (
        f'[core]\nfsmonitor={evil}\npager={evil}\n[filter "x"]\nclean={evil}\nsmudge={evil}\n'
        f'[diff]\nexternal={evil}\n[diff "x"]\ntextconv={evil}\ncommand={evil}\n'
        f"[log]\nshowSignature=true\n[gpg]\nprogram={evil}\n"
    )
    monkeypatch.setenv("PATH", f"{theirs / 'bin'}:{os.environ['PATH']}")

    def work():
        repository(theirs / "nested", {"f": "x"})
        git(theirs, "commit", "--allow-empty", "-qm", "Plant")
        write(theirs, {"evil": script, ".gitattributes": "* filter=x diff=x\n", "a.txt": "new\n"})
        write(theirs, {"nested/f": "y", "bin/git": script})
        write(theirs / ".git/hooks", {"post-index-change": script})
        for config in (
            theirs / ".git/config",
            theirs / "nested/.git/config",
            tmp_path / "home/.gitconfig",
        ):
            with config.open("a") as file:
                file.write(settings)

    change = turn(theirs, work)
    assert "a.txt" in names(change)
    assert [(one.name, one.why) for one in change.origin.omitted] == [("nested/", "repository")]
    assert names(turn(theirs, {"a.txt": "newer\n"})) == {"a.txt": "modified"}
    assert not mark.exists()


def test_a_missing_object_is_not_fetched_through_a_planted_program(theirs, tmp_path):
    planted = {"extensions.partialClone": "x", "core.repositoryformatversion": "1"}
    planted |= {"remote.x.url": str(theirs), "remote.x.uploadpack": f"touch {tmp_path}/ran; false"}
    for setting in planted.items():
        git(theirs, "config", *setting)
    assert not find(theirs).commit_id("1" * 40 + "^{commit}")
    assert not (tmp_path / "ran").exists()


def test_secrets_are_listed_and_not_carried(theirs):
    write(theirs, {"prod.env": "KEY=old-secret\n"})
    work = {
        "prod.env": None,
        "moved": "KEY=old-secret\n",
        "deep/.ENV.local": "new-secret",
        "ok": "1",
    }
    change = turn(theirs, work)
    assert names(change) == {"ok": "added"}
    assert [one.name for one in change.origin.omitted] == ["deep/.ENV.local", "moved", "prod.env"]
    assert b"-secret" not in change.encode()


def test_what_is_no_longer_ignored_is_not_the_turns_work(theirs):
    write(theirs, {"out/private": "mine"})
    made = (theirs / "out/private").stat().st_ctime
    while (theirs / ".git/tick").write_text("x") and (
        theirs / ".git/tick"
    ).stat().st_ctime < made + 0.02:
        pass
    change = turn(theirs, {".gitignore": "", "out/report": "theirs"})
    assert set(names(change)) == {".gitignore", "out/report"}


def test_all_of_gits_ignore_lists_hold_but_a_commit_beats_them(theirs, tmp_path):
    write(tmp_path / "home", {".gitconfig": "[core]\nexcludesFile=~/ignore\n", "ignore": "*.swp\n"})
    write(theirs, {".git/info/exclude": "local\n"})

    def work():
        write(theirs, {"a.swp": "x", "local": "x", "out/kept": "x"})
        git(theirs, "add", "-f", "out/kept")
        git(theirs, "commit", "-qm", "Keep it")

    assert names(turn(theirs, work)) == {"out/kept": "added"}


def test_a_package_of_a_monorepo_does_not_catch_its_neighbours(theirs):
    change = turn(theirs / "src", lambda: write(theirs, {"a.txt": "x", "src/b.txt": "y"}))
    assert names(change) == {"src/b.txt": "modified"}


def test_the_repositorys_word_on_file_modes_overrules_the_users(theirs):
    git(theirs, "config", "--global", "core.fileMode", "false")
    commit(theirs, files={"run": ("x", "true\n")})
    [file] = turn(theirs, {"run": "true\n"}).files
    assert file.remarks == ["no longer executable"]


def test_a_repository_with_no_commit_yet(tmp_path):
    git(tmp_path, "init", "-q", "fresh")
    change = turn(tmp_path / "fresh", lambda: commit(tmp_path / "fresh", "First", {"a": "x"}))
    assert names(change) == {"a": "added"}
    assert [one.message for one in change.origin.commits] == ["First"]


def test_edits_inside_a_submodule_are_part_of_it(theirs, tmp_path):
    library = repository(tmp_path / "library", {"lib.txt": lines()})
    git(theirs, "-c", "protocol.file.allow=always", "submodule", "-q", "add", library, "vendor")
    commit(theirs)
    mine = shutil.copytree(theirs, tmp_path / "mine", symlinks=True)
    change = turn(theirs, {"vendor/lib.txt": lines(l3="fixed"), "vendor/new": "x"})
    assert changes.count([change]) == (2, 2, 1)
    applied(change, mine)
    assert tree(mine) == tree(theirs)


@pytest.mark.parametrize("size", [26 << 20, 22 << 20])  # the second grows past it as a patch
def test_what_is_too_large_is_listed_with_where_it_lies(theirs, mine, size):
    change = turn(theirs, {"big.bin": random.Random(0).randbytes(size), "a.txt": "small\n"})
    assert names(change) == {"a.txt": "modified"}
    assert [(one.name, one.why) for one in change.origin.omitted] == [("big.bin", "too_large")]
    with pytest.raises(Exception, match=f"big.bin was too large.*:{theirs}"):
        applied(change, mine)
    assert not git(mine, "status", "--porcelain")


@pytest.mark.parametrize(
    ("attributes", "encode"),
    [
        ("", lambda text: text.replace(b"\n", b"\r\n")),
        ("* eol=crlf", lambda text: text.replace(b"\n", b"\r\n")),
        ("f working-tree-encoding=UTF-16LE", lambda text: text.decode().encode("utf-16-le")),
        ("", lambda text: text.replace(b"line", "é行".encode("gb18030")).rstrip()),
        ("f filter=lfs diff=lfs merge=lfs -text", lambda text: b"\0" + text * 50),
    ],
)
def test_files_arrive_byte_for_byte(tmp_path, attributes, encode):
    if "lfs" in attributes:
        if not shutil.which("git-lfs"):
            pytest.skip("needs git-lfs")
        git(tmp_path, "lfs", "install", "--skip-repo")
    theirs = repository(tmp_path / "a", {".gitattributes": attributes, "f": encode(lines())})
    os.utime(theirs / "f", (1, 1))  # long unchanged, so git trusts its index
    git(theirs, "status")
    mine = clone(theirs, tmp_path / "b")
    change = turn(theirs, {"f": encode(lines(l9="changed"))})
    assert change.files[0].binary or changes.count([change]) == (1, 1, 1)
    applied(change, mine, branch="taken")
    applied(change, mine)
    assert (mine / "f").read_bytes() == encode(lines(l9="changed"))
    commit(theirs)
    assert git(mine, "rev-parse", "taken:f") == git(theirs, "rev-parse", "HEAD:f")


def test_a_new_crlf_file_stays_so_where_git_would_convert_it(tmp_path):
    theirs = repository(tmp_path / "a", {".gitattributes": "* text=auto"})
    mine = clone(theirs, tmp_path / "b")
    applied(turn(theirs, {"run.bat": b"a\r\nb\nc"}), mine)
    assert (mine / "run.bat").read_bytes() == b"a\r\nb\nc"


def test_uncommitted_work_or_all_since_a_commit(theirs, mine):
    commit(theirs, "One", {"a.txt": lines(l2="committed")})
    write(theirs, {"src/b.txt": None, "staged": "x\n", "untracked": "y\n", ".env": "secret"})
    git(theirs, "add", "staged")
    work = uncommitted(theirs / "src")
    assert names(work) == {"src/b.txt": "deleted", "staged": "added", "untracked": "added"}
    applied(uncommitted(theirs, "HEAD~"), mine)
    assert {**tree(mine), ".env": b"secret"} == tree(theirs)
    with pytest.raises(Exception, match="no commit 'nope'"):
        uncommitted(theirs, "nope")
