import base64
import os
import random
import shutil
import subprocess
import zlib
from contextlib import suppress
from pathlib import Path

import pytest

from relay.errors import Refusal
from runner.changes import patch
from runner.changes.applying import apply
from runner.changes.change import decode
from tests.changes.repos import applied, clone, commit, git, lines, repository, tree, turn, write

NAMES = [
    *("a", "a/b", "a/b/c", "d", "d/e", "with space", "日本語.txt", "é/ü", 'q"uote', "back\\slash"),
    *("tab\there", "line\nbreak", "\x1b[31mred", "-dash", "*", "x b/y", os.fsdecode(b"\xff\xfe")),
    *(" edges ", ":colon", "dev/null"),
]


def random_content(dice):
    kind = dice.choice(["text"] * 4 + ["crlf", "bare", "binary", "empty", "link", "x", "patch"])
    text = lines(dice.randint(1, 12), **{f"l{dice.randint(1, 12)}": dice.random()})
    return {
        "text": text,
        "crlf": text.replace(b"\n", b"\r\n"),
        "bare": text + b"\xe9\r",
        "binary": b"\0" + dice.randbytes(200),
        "empty": b"",
        "link": ("link", dice.choice(["nowhere", "some/where"])),
        "x": ("x", text),
        "patch": b"-- a/x\n++ b/x\n@@ -1 +1 @@\ndiff --git a/x b/x\n\\ No newline\n",
    }[kind]


def scramble(folder, dice, edits):
    for _ in range(edits):
        name, there = dice.choice(NAMES), tree(folder)
        old = dice.choice(sorted(there)) if there else None
        how = dice.choice(["write", "write", "delete", "move"]) if old else "write"
        if how != "write":
            write(folder, {old: None})
        if how != "delete":
            write(folder, {up: None for up in there if name.startswith(f"{up}/")})
            write(folder, {name: there[old] if how == "move" else random_content(dice)})


@pytest.mark.parametrize("seed", range(12))
def test_random_changes_give_the_same_tree_and_can_be_undone(tmp_path, seed):
    dice = random.Random(seed)
    theirs = repository(tmp_path / "theirs", {})
    scramble(theirs, dice, 20)
    commit(theirs)
    mine, by_git = clone(theirs, tmp_path / "mine"), clone(theirs, tmp_path / "by-git")
    start = tree(mine)

    def work():
        scramble(theirs, dice, 5)
        if dice.random() < 0.5:
            commit(theirs)
        scramble(theirs, dice, 4)

    changes = [turn(theirs, work) for _ in range(1 + seed % 2)]
    applied(changes, mine, branch="taken")
    assert tree(mine) == start
    applied(changes, mine)
    assert tree(mine) == tree(theirs)
    assert "already there" in applied(changes, mine)
    assert "already there" in applied(changes, theirs)
    git(mine, "add", "-A")
    assert git(mine, "write-tree") == git(mine, "rev-parse", "taken^{tree}")
    applied(changes, mine, reverse=True)
    assert tree(mine) == start
    for change in changes:
        git(by_git, "apply", data=change.encode())
    assert tree(by_git) == tree(theirs)


def test_it_merges_with_commits_and_uncommitted_work(theirs, mine):
    change = turn(theirs, {"a.txt": lines(l10="theirs")})
    commit(mine, files={"a.txt": lines(l8="committed")})
    write(mine, {"a.txt": lines(l8="committed", l12="unsaved")})
    (mine / "a.txt").chmod(0o600)
    assert "merged" in applied(change, mine)
    assert (mine / "a.txt").read_bytes() == lines(l8="committed", l10="theirs", l12="unsaved")
    assert (mine / "a.txt").stat().st_mode & 0o777 == 0o600
    assert "already there" in applied(change, mine)
    applied(change, mine, reverse=True)
    assert (mine / "a.txt").read_bytes() == lines(l8="committed", l12="unsaved")
    assert "nothing to take out" in applied(change, mine, reverse=True)


def test_with_an_unknown_base_added_lines_are_not_added_twice(theirs, mine):
    write(theirs, {"a.txt": lines(l30="only theirs")})
    change = turn(theirs, {"a.txt": lines(l30="only theirs", l5="line 5\nadded")})
    applied(change, mine)
    assert "already there" in applied(change, mine)
    assert (mine / "a.txt").read_bytes() == lines(l5="line 5\nadded")


def test_a_thread_is_known_to_be_there_after_more_edits(theirs, mine):
    thread = [turn(theirs, {"a.txt": lines(l10=text)}) for text in ("first", "second")]
    write(mine, {"a.txt": lines(l25="mine")})
    applied(thread, mine)
    assert "already there" in applied(thread, mine)
    assert (mine / "a.txt").read_bytes() == lines(l10="second", l25="mine")


@pytest.mark.parametrize(
    ("work", "local", "named"),
    [
        ({"a.txt": lines(l10="theirs")}, {"a.txt": lines(l10="mine")}, "a.txt"),
        ({"a.txt": None}, {"a.txt": lines(l10="mine")}, "a.txt"),
        ({"a.txt": lines(l10="theirs")}, {"a.txt": None}, "a.txt"),
        ({"new": "theirs\n"}, {"new": "mine\n"}, "new"),
        ({"new": b"\0theirs"}, {"new": b"\0mine"}, "new"),
        ({"new": ""}, {"new": "mine\n"}, "new"),
        ({"new": "theirs\n"}, {"new/inside": "mine\n"}, "new"),
        ({"new/inside": "theirs\n"}, {"new": "mine\n"}, "new"),
        ({"a.txt": None, "moved": lines()}, {"moved": "mine\n"}, "moved"),
        ({"a.txt": None, "moved": lines(l3="and edited")}, {"moved": "mine\n"}, "moved"),
    ],
)
def test_a_conflict_changes_nothing_and_names_the_file(theirs, mine, work, local, named):
    change = turn(theirs, {**work, "src/b.txt": "fine\n"})
    write(mine, local)
    before = tree(mine)
    with pytest.raises(Refusal, match=f"conflicts with {named}\\.$") as refused:
        applied(change, mine)
    assert refused.value.code == "conflict"
    assert tree(mine) == before

    with apply.plan([change], mine, mark=True) as plan:
        plan.carry_out()
    assert named.encode() in [one.path for one in plan.unsettled]
    now = tree(mine)
    assert now["src/b.txt"] == b"fine\n"
    for name in filter(local.get, local):
        assert set(before[name].splitlines()) <= set(now[name].splitlines())
    for name in filter(work.get, work):
        lines_made = set(tree(theirs)[name].splitlines())
        assert any(lines_made <= set(content.splitlines()) for content in now.values())
    subprocess.run(plan.way_back, shell=True, check=True)
    assert tree(mine) == before


def test_an_edit_made_while_the_user_was_asked_is_kept(theirs, mine):
    with apply.plan([turn(theirs, {"a.txt": "theirs\n"})], mine) as plan:
        write(mine, {"a.txt": "just now\n"})
        with pytest.raises(Refusal, match=r"a\.txt was just edited"):
            plan.carry_out()
    assert (mine / "a.txt").read_text() == "just now\n"


def test_a_failure_halfway_is_undone(theirs, mine, monkeypatch):
    change = turn(theirs, {"a.txt": "x", "src/b.txt": None, "new/deep/file": "y", "z": "z"})
    before, rename = tree(mine), os.rename

    def failing(source, target):
        if target.endswith(b"/z"):
            raise PermissionError(13, "Permission denied", source, None, target)
        rename(source, target)

    monkeypatch.setattr(os, "rename", failing)
    with pytest.raises(Refusal, match=r"cannot write .*/z \(Permission denied"):
        applied(change, mine)
    assert tree(mine) == before
    assert sorted(os.listdir(mine)) == [".git", ".gitignore", "a.txt", "src"]


def test_a_branch_has_the_agents_commits_and_starts_where_it_fits(theirs, mine):
    def work():
        commit(theirs, "Fix the bug\n\nIt was off by one.", {"a.txt": lines(l10="theirs")})
        commit(theirs, "Add a test", {"test": "x\n"})
        write(theirs, {"left": "over\n"})

    change = turn(theirs, work)
    commit(mine, "Mine", {"a.txt": lines(l10="mine")})
    write(mine, {"a.txt": "unsaved"})
    before = tree(mine), (mine / ".git/index").read_bytes()
    applied(change, mine, branch="fix")
    assert git(mine, "log", "--format=%s/%an/%b", "fix").split("\n") == [
        *("Apply a change/Reader/", "Add a test/Tester/", "Fix the bug/Tester/It was off by one."),
        *("", "Begin/Tester/"),
    ]
    assert (tree(mine), (mine / ".git/index").read_bytes()) == before
    assert "already there" in applied(change, mine, branch="fix")
    for name, why in ("main", "already"), ("a..b", "no branch named"), ("-x", "no branch named"):
        with pytest.raises(Refusal, match=why):
            applied(change, mine, branch=name)


def new_file(path, content="x", mode="100644"):
    return (
        f"diff --git a/{path} b/{path}\nnew file mode {mode}\n--- /dev/null\n+++ b/{path}\n"
        f"@@ -0,0 +1 @@\n+{content}\n\\ No newline at end of file\n"
    )


@pytest.mark.parametrize(
    "text",
    [
        *map(new_file, ["../out", "src/../../out", "/tmp/out", "src//x", "./x", "n" * 300]),
        *map(new_file, [".git/hooks/x", ".GIT/config", "src/.git/x", ".g\u200cit/x", "git~1/x"]),
        *(new_file("l", to, "120000") for to in ("..", "/etc", ".git/hooks", "src/../..", "exit")),
        new_file("exit/x"),
        new_file("sub", "Subproject commit " + "1" * 40, "160000"),
        new_file("suid", mode="104755"),
        "diff --git a/a.txt b/../out\nrename from a.txt\nrename to ../out\n",
        "diff --git a/.git/config b/c\ncopy from .git/config\ncopy to c\n",
    ],
)
def test_a_patch_cannot_leave_the_tree_or_enter_git(mine, tmp_path, text):
    write(mine, {"exit": ("link", "../home")})
    before = tree(tmp_path), tree(mine / ".git")
    with pytest.raises(Refusal) as refused:
        applied(decode((new_file("harmless") + text).encode()), mine)
    assert refused.value.code == "unsafe_patch"
    assert (tree(tmp_path), tree(mine / ".git")) == before


def test_nothing_is_written_through_a_link_that_the_patch_makes(mine):
    with pytest.raises(Refusal):
        applied(decode((new_file("l", "src", "120000") + new_file("l/x")).encode()), mine)
    assert not git(mine, "status", "--porcelain")


def test_what_is_shown_is_what_would_be_written(mine):
    lying = 'party-change 1 {"files":0}\n 0 files changed\n' + new_file("f", "\x1b[2Jrm\u202e")
    with apply.plan([decode(lying.encode())], mine) as plan:
        [file] = plan.files
        assert (file.name, file.added, file.hunks[0].lines[0].text) == ("f", 1, "␛[2Jrm<U+202E>")
    assert not (mine / "f").exists()


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace(b"\n", b"\r\n"),
        lambda text: b"\xef\xbb\xbf" + text,
        lambda text: text.rstrip(),
        lambda text: b"From: someone\nSubject: a fix\n\n---\n" + text + b"-- \n2.39.5\n",
        lambda text: text[text.index(b"--- ") :],
    ],
)
def test_a_patch_as_people_save_it(theirs, mine, saved):
    write(theirs, {"a.txt": lines(l10="fixed")})
    applied(decode(saved(git(theirs, "diff").encode() + b"\n")), mine)
    assert tree(mine) == tree(theirs)


@pytest.mark.parametrize("setting", ["diff.noprefix", "diff.mnemonicPrefix"])
def test_a_patch_is_the_same_whatever_prefix_its_maker_has_set(theirs, mine, setting):
    work = {"a.txt": None, "src/moved": lines(l3="x"), "src/b.txt": "b\n", "src/né w": "new\n"}
    commit(theirs, files=work)
    applied(decode(git(theirs, "-c", f"{setting}=true", "show").encode()), mine)
    assert tree(mine) == tree(theirs)


def test_a_copy_is_of_the_file_as_its_own_commit_found_it(theirs, mine):
    commit(theirs, files={"a.txt": lines(l29="first"), "copy": lines(l2="its own")})
    commit(theirs, files={"a.txt": lines(l29="second"), "plain copy": lines(l29="first")})
    series = git(theirs, "format-patch", "-2", "-C", "--stdout")
    assert series.count("copy from a.txt") == 2
    applied(decode(series.encode()), mine)
    assert tree(mine) == tree(theirs)


@pytest.mark.parametrize("never", ["1970-01-01 00:00:00.000 +0000", "1969-12-31 19:00:00 -0500"])
def test_a_plain_diff_adds_and_deletes_files(mine, never):
    now = "2027-01-02 10:00:00.000 +0000"
    added = f"--- old/n\t{never}\n+++ new/n\t{now}\n@@ -0,0 +1 @@\n+hi\n"
    deleted = f"--- old/.gitignore\t{now}\n+++ new/.gitignore\t{never}\n@@ -1 +0,0 @@\n-out/\n"
    applied(decode((added + deleted).encode()), mine)
    assert tree(mine) == {"a.txt": lines(), "src/b.txt": lines(5), "n": b"hi\n"}


@pytest.mark.parametrize(
    ("work", "flag", "why"),
    [
        ({"picture": b"\0new"}, "-p", "lacks the content of picture"),
        ({"a.txt": lines(l3="line 3\nmore")}, "-U0", "lacks the lines around an edit to a.txt"),
    ],
)
def test_a_patch_that_git_would_apply_wrongly_is_refused(theirs, mine, work, flag, why):
    commit(theirs, files=work)
    with pytest.raises(Refusal, match=why):
        applied(decode(git(theirs, "show", flag).encode()), mine)


def test_taking_a_rename_out_keeps_a_new_file_of_the_old_name(theirs):
    change = turn(theirs, {"a.txt": None, "moved": lines(l3="and edited")})
    write(theirs, {"a.txt": "mine\n"})
    with pytest.raises(Refusal, match="conflicts"):
        applied(change, theirs, reverse=True)


def test_a_git_that_is_too_old_is_named_as_the_cause(theirs, mine, tmp_path, monkeypatch):
    change = turn(theirs, {"a.txt": "new\n"})
    old = (
        f'case "$*" in *\\ version) echo git version 2.30.2;; *) {shutil.which("git")} "$@";; esac'
    )
    write(tmp_path, {"bin/git": ("x", f"#!/bin/sh\n{old}\n")})
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)
    with pytest.raises(Refusal, match=r"needs git 2\.32 or later, and yours is 2\.30"):
        applied(change, mine)


@pytest.mark.parametrize(
    ("text", "why"),
    [
        (new_file("f").replace("+1 @@", "+1,9 @@"), "middle of a hunk"),
        (new_file("f").replace("+++ b/f", "+++ b/other"), "two names"),
        (new_file("f") + "+one more\n", "more lines than its header counts"),
        (new_file("f") + " context\n-one more\n", "more lines than its header counts"),
        (new_file("f") + "diff --cc g\n--- a/g\n+++ b/g\n@@@ -1 -1 +1 @@@\n", "shows a merge"),
        ("@@ -1 +1 @@\n-a\n+b\n", "belongs to no file"),
        ("diff --git a/x b/y\n", "has no name"),
        (new_file("f").replace("b/f\n", "b/f\r\n"), "line ends are a mix"),
        (new_file("f").replace("\n", "\r"), "bare carriage returns"),
        (new_file("f").replace("\n", " \n"), "spaces were added"),
        ("party-change 1 {broken\n", "line 1"),
        ("party-change 2 {}\n", "Upgrade"),
    ],
)
def test_a_damaged_patch_is_refused_with_the_cause(text, why):
    with pytest.raises(Refusal, match=why):
        decode(text.encode())


def binary_part(kind, data, size):
    packed = zlib.compress(data)
    line = chr(ord("A") - 1 + len(packed)) + base64.b85encode(packed, pad=True).decode()
    return f"diff --git a/a.txt b/a.txt\nGIT binary patch\n{kind} {size}\n{line}\n\n"


@pytest.mark.parametrize(
    "text",
    [
        binary_part("literal", b"x", 10**10),
        binary_part("delta", b"\x01\x80\x80\x80\x80\x40", 6),
        "".join(f"diff --git a/big b/{n}\ncopy from big\ncopy to {n}\n" for n in range(300)),
        new_file("again") * 1001,
    ],
    ids=["literal", "delta", "copies", "series"],
)
def test_a_short_patch_cannot_fill_the_disk_or_run_for_ever(mine, text):
    write(mine, {"big": bytes(1 << 20)})
    with pytest.raises(Refusal) as refused:
        applied(decode(text.encode()), mine)
    assert refused.value.code == "too_large"


def test_a_change_that_was_stored_in_format_1_opens_whole(tmp_path):
    change = decode((Path(__file__).parent / "stored/v1.patch").read_bytes())
    files = {"a.txt": lines(), "old": lines(3), "blob": bytes(900)}
    mine = clone(repository(tmp_path / "stored", files), tmp_path / "clone")
    applied(change, mine, branch="taken")
    git(mine, "checkout", "-q", "taken")
    assert tree(mine) == {
        "a.txt": ("x", lines(l4="four")),
        "né": lines(3),
        "blob": bytes(900) + b"\xff",
        "crlf": b"a\r\n\xe9",
    }
    assert git(mine, "log", "-1", "--format=%an: %s", "HEAD~") == "Tester: Spell it out"
    assert [(one.name, one.why) for one in change.origin.omitted] == [(".env", "secret")]


def test_names_stay_text():
    assert patch.visible(b"a\x1b]0;x\x07\n\xff" + "é\u202e".encode()) == "a␛]0;x␇␊\\xffé<U+202E>"


def test_two_commits_to_one_file_stay_two_unless_their_drafts_are_withheld(theirs, mine):
    def work():
        commit(theirs, "First", {"a.txt": lines(l10="first")})
        commit(theirs, "Second", {"a.txt": lines(l10="second")})
        write(theirs, {"a.txt": lines(l10="third")})

    change = turn(theirs, work)
    commit(mine, "Mine", {"a.txt": lines(l25="mine")})
    applied(change, mine, branch="fix")
    assert git(mine, "log", "-3", "--format=%s", "fix") == "Apply a change\nSecond\nFirst"
    for back, word in enumerate(["third", "second", "first"]):
        assert git(mine, "show", f"fix~{back}:a.txt") == lines(l10=word, l25="mine").decode()[:-1]
    applied(change.without_drafts(), mine, branch="folded")
    assert git(mine, "log", "--format=%B", "main..folded") == "First\n\nSecond"
    assert git(mine, "diff", "fix", "folded") == ""


def test_a_template_is_carried_and_the_secret_that_it_stands_for_is_not(theirs):
    carried = {".env.example": "KEY=\n", "a/.ENV.local.Sample": "A=\n", "example.env": "B=\n"}
    secret = {".env.local": "C=1\n", ".ssh/config.example": "D\n", "example.key": "E\n"}
    change = turn(theirs, {**carried, **secret})
    assert {file.path.decode() for file in change.files} == carried.keys()
    assert {one.name for one in change.origin.omitted} == secret.keys()


def test_commits_of_several_turns_to_one_file_stay_apart(theirs, mine):
    words = "first", "second", "third"
    changes = [
        turn(theirs, lambda word=word: commit(theirs, word, {"a.txt": lines(l10=word)}))
        for word in words
    ]
    applied(changes, mine, branch="fix")
    assert git(mine, "log", "--reverse", "--format=%s", "main..fix").split() == list(words)
    assert git(mine, "show", "fix~1:a.txt") == lines(l10="second").decode()[:-1]


@pytest.mark.parametrize("converts", ["mine", "theirs"])
def test_line_ends_that_only_one_checkout_converts_are_no_conflict(theirs, mine, converts):
    def as_in(folder, text):
        return text.replace(b"\n", b"\r\n") if folder.name == converts else text

    git(mine.parent / converts, "config", "core.autocrlf", "true")
    for folder in mine, theirs:
        (folder / "a.txt").unlink()
        git(folder, "checkout", "a.txt")
    change = turn(theirs, {"a.txt": as_in(theirs, lines(l3="theirs"))})
    write(mine, {"a.txt": as_in(mine, lines(l20="mine"))})

    applied(change, mine, branch="fix")
    assert git(mine, "show", "fix:a.txt") == lines(l3="theirs").decode().strip()
    applied(change, mine)
    assert tree(mine)["a.txt"] == as_in(mine, lines(l3="theirs", l20="mine"))
    assert "already there" in applied(change, mine)
    applied(change, mine, reverse=True)
    assert tree(mine)["a.txt"] == as_in(mine, lines(l20="mine"))


def test_a_change_of_line_ends_is_not_taken_for_a_checkouts_own(theirs, mine):
    change = turn(theirs, {"a.txt": lines().replace(b"\n", b"\r\n")})
    write(mine, {"a.txt": lines(l20="mine")})
    with pytest.raises(Refusal, match=r"conflicts with a\.txt"):
        applied(change, mine)


@pytest.mark.parametrize("file", ["vendor/lib.txt", "vendor/new"])
def test_edits_in_a_submodule_need_a_checkout_of_it(theirs, tmp_path, file):
    library = repository(tmp_path / "library", {"lib.txt": lines()})
    git(theirs, "-c", "protocol.file.allow=always", "submodule", "-q", "add", library, "vendor")
    commit(theirs)
    mine, change = clone(theirs, tmp_path / "mine"), turn(theirs, {file: "x\n"})

    with pytest.raises(Refusal, match="submodule vendor, which is not checked out"):
        applied(change, mine)
    with pytest.raises(Refusal, match="submodule vendor, which no branch"):
        applied(change, mine, branch="fix")


@pytest.mark.parametrize("branch", ["fresh", "taken"])
def test_working_out_a_branch_writes_no_file_that_both_sides_add(tmp_path, branch):
    theirs = repository(tmp_path / "theirs", {"a": b"a\n"})
    mine = clone(theirs, tmp_path / "mine")
    change = turn(theirs, {"new": b"theirs\n"})
    write(mine, {"new": b"mine\n"})
    commit(mine)
    git(mine, "branch", "taken")
    write(mine, {"new": None})
    before = tree(mine)

    with suppress(Refusal):
        apply.plan([change], mine, branch=branch).close()

    assert tree(mine) == before
