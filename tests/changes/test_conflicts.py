"""What is advised after a conflict works, and keeps all that the user had."""

import pytest

from relay.errors import Refusal
from runner.changes.applying import taking
from runner.changes.exchange import Asked, Fetched
from tests.changes.repos import applied, commit, git, lines, tree, turn, write


def advised(changes, folder, **how):
    """Ask for the last change, be refused, and do as told. Gives the refusal and the plan."""
    fetched = Fetched(changes[-1:], True, [], [], asked=Asked("general", 7, "bot"))
    thread = Fetched(changes, True, [], [], asked=Asked("general", 7, "bot", True))
    before = tree(folder)
    with pytest.raises(Refusal) as caught:
        taking.plan(fetched, thread if changes[1:] else None, folder, **how)
    assert tree(folder) == before and not git(folder, "branch", "--list", "fix")
    step = caught.value.next
    assert (step["seq"], step["to"], step["channel"]) == (7, "bot", "general")
    with taking.follow(step, thread if step.get("thread") else fetched, folder) as plan:
        plan.carry_out()
    return caught.value, plan


def marked(mine, theirs):
    return f"<<<<<<< yours\n{mine}\n=======\n{theirs}\n>>>>>>> the change"


@pytest.mark.parametrize("end", [b"\n", b"\r\n"])
def test_lines_that_both_edited_are_marked_once_and_the_rest_is_merged(theirs, mine, end):
    change = turn(theirs, {"a.txt": lines(l10="theirs", l20="fits")})
    write(mine, {"a.txt": lines(l1="unsaved", l10="mine").replace(b"\n", end)})
    advised([change], mine)
    both = lines(l1="unsaved", l10=marked("mine", "theirs"), l20="fits")
    assert tree(mine)["a.txt"] == both.replace(b"\n", end)
    assert not git(mine, "diff", "--cached")

    fetched = Fetched([change], True, [], [])
    with pytest.raises(Refusal, match="still has the marks") as again:
        taking.plan(fetched, None, mine)
    assert not again.value.next


def test_a_renamed_file_is_marked_under_its_new_name(theirs, mine):
    change = turn(theirs, {"a.txt": None, "moved": lines(l10="theirs")})
    write(mine, {"a.txt": lines(l10="mine")})
    advised([change], mine)
    assert tree(mine)["moved"] == lines(l10=marked("mine", "theirs")) and "a.txt" not in tree(mine)


@pytest.mark.parametrize("branch", [None, "fix"])
@pytest.mark.parametrize(
    ("added", "local", "rule", "beside"),
    [
        ("local.json", "local.json", "local.json", "local.json.theirs"),
        ("conf/local.json", "conf/local.json", "conf/", "conf/local.json.theirs"),
        ("conf/local.json", "conf", "conf", "conf.theirs/local.json"),
        ("conf", "conf/local.json", "conf/", "conf.theirs"),
        ("conf", "conf/local.json", "*.json", "conf.theirs"),
    ],
)
def test_an_ignored_file_in_the_way_is_kept_and_gets_no_branch(
    theirs, mine, added, local, rule, beside, branch
):
    change = turn(theirs, {added: "theirs\n"})
    write(mine, {".gitignore": f"{rule}\n", local: "mine\n"})
    before = tree(mine)
    advised([change], mine, branch=branch)
    assert tree(mine) == {**before, beside: b"theirs\n"}


def test_an_ignored_file_that_is_not_at_risk_stops_no_branch(theirs, mine):
    change = turn(theirs, {"conf/new": "new\n", "conf/same": "same\n"})
    write(mine, {".gitignore": "conf/\n", "conf/other": "mine\n", "conf/same": "same\n"})
    assert "new branch" in applied(change, mine, branch="fix")


def test_no_branch_starts_from_a_commit_that_tracks_what_is_now_ignored(theirs, mine):
    change = turn(theirs, {"a.txt": lines(l10="theirs")})
    commit(mine, files={"a.txt": lines(l10="mine"), "src/b.txt": None, ".gitignore": "b.txt\n"})
    write(mine, {"src/b.txt": "private\n"})
    refusal, _ = advised([change], mine, branch="fix")
    assert "ignored src/b.txt" in refusal.message


@pytest.mark.parametrize(("committed", "cause"), [(False, "not committed"), (True, "not fetched")])
def test_with_no_version_to_merge_from_the_edits_that_fit_are_taken(theirs, mine, committed, cause):
    write(theirs, {"a.txt": lines(l10="unsent")})
    if committed:
        commit(theirs)
    change = turn(theirs, {"a.txt": lines(l10="fixed", l25="fits")})
    write(mine, {"a.txt.rej": "older\n"})
    refusal, plan = advised([change], mine, branch="fix")
    now = tree(mine)
    assert cause in refusal.message and plan.unsettled == [(b"a.txt", "rejected", b"a.txt.rej-2")]
    assert (now["a.txt"], now["a.txt.rej"]) == (lines(l25="fits"), b"older\n")
    assert b"+fixed" in now["a.txt.rej-2"] and b"fits" not in now["a.txt.rej-2"]


def test_what_fits_no_branch_may_fit_the_files(theirs, mine):
    for folder in theirs, mine:
        write(folder, {"a.txt": lines(l10="unsaved")})
    refusal, _ = advised([turn(theirs, {"a.txt": lines(l10="fixed")})], mine, branch="fix")
    assert refusal.next["op"] == "apply" and tree(mine) == tree(theirs)


@pytest.mark.parametrize("name", ["a.txt", "new"])
def test_a_revision_conflicts_only_where_the_user_edited_its_draft(theirs, mine, name):
    draft = turn(theirs, {name: lines(l3="draft", l10="draft")})
    revision = turn(theirs, {name: lines(l3="revised", l10="revised")})
    write(mine, {name: lines(l3="draft", l10="mine")})
    advised([draft, revision], mine)
    assert tree(mine)[name] == lines(l3="revised", l10=marked("mine", "revised"))


def test_the_thread_is_not_advised_for_a_conflict_that_it_has_no_part_in(theirs, mine):
    changes = [turn(theirs, {"new": "file\n"}), turn(theirs, {"a.txt": lines(l10="theirs")})]
    write(mine, {"a.txt": lines(l10="mine")})
    refusal, _ = advised(changes, mine)
    assert "earlier" not in refusal.message and "new" not in tree(mine)


def test_a_draft_comes_out_with_the_revision_that_builds_on_it(theirs):
    before = tree(theirs)
    changes = [turn(theirs, {"a.txt": lines(l10=word)}) for word in ("draft", "revised")]
    thread = Fetched(changes, True, [], [], asked=Asked("general", 1, thread=True))
    with pytest.raises(Refusal, match="Later changes") as refused:
        taking.plan(Fetched(changes[:1], True, [], [], later=[3]), thread, theirs, reverse=True)
    with taking.follow(refused.value.next, thread, theirs) as plan:
        plan.carry_out()
    assert tree(theirs) == before


@pytest.mark.parametrize("branch", [None, "fix"])
def test_what_a_later_turn_undid_is_no_conflict(theirs, mine, branch):
    trial = turn(theirs, {"notes": "scratch\n", "a.txt": lines(l10="debug"), "fix": "1\n"})
    revision = turn(theirs, {"notes": None, "a.txt": lines(), "fix": "2\n"})
    commit(mine, files={"notes": "mine\n", "a.txt": lines(l10="mine")})
    before = tree(mine)
    assert "1 file +1 −0" in applied([trial, revision], mine, branch=branch)
    if not branch:
        assert tree(mine) == {**before, "fix": b"2\n"}
        applied([trial, revision], mine, reverse=True)
    assert tree(mine) == before


def test_a_scratch_file_that_the_user_took_and_edited_is_theirs_to_delete(theirs, mine):
    changes = [turn(theirs, {"notes": content}) for content in ("scratch\n", None)]
    write(mine, {"notes": "scratch\nmine\n"})
    before = tree(mine)
    _, plan = advised(changes, mine)
    assert [one[:2] for one in plan.unsettled] == [(b"notes", "kept")] and tree(mine) == before


@pytest.mark.parametrize("was_taken", [False, True])
def test_a_new_file_that_was_renamed_arrives_under_its_last_name(theirs, mine, was_taken):
    draft = turn(theirs, {"first": lines(l1="new")})
    revision = turn(theirs, {"first": None, "last": lines(l1="new", l10="revised")})
    write(mine, {"first": lines(l1="new", l10="mine") if was_taken else "unrelated\n"})
    advised([draft, revision], mine)
    line = marked("mine", "revised") if was_taken else "revised"
    assert tree(mine)["last"] == lines(l1="new", l10=line)
    assert tree(mine).get("first") == (None if was_taken else b"unrelated\n")
