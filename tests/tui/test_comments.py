"""Comments on a running turn's change, once a later change has taken its place."""

from types import SimpleNamespace

import pytest

from party_tui.state.drafts import Drafts
from party_tui.state.review import Review, comment_on
from relay.protocol.model import Message
from runner.changes.exchange import Fetched
from tests.changes.conftest import own_git_settings  # noqa: F401
from tests.changes.repos import repository, turn


@pytest.fixture
def review_of(tmp_path):
    drafts, folders = Drafts(tmp_path / "screen"), (tmp_path / str(n) for n in range(9))
    store = SimpleNamespace(drafts=drafts, keep_draft=drafts.put)

    def review(files):
        change = turn(repository(next(folders), {"README": "A shop.\n"}), files)
        message = Message(channel="general", seq=9, ts="", body="")
        return Review(store, message, Fetched([change], True, [], []))

    yield review
    drafts.close()


def comment(review, line, text):
    rows = review.diff.rows(split=False)
    new = comment_on([row for row in rows if row.lines and row.lines[0].text == line])
    new.text = text
    review.keep(new)


def shown(review):
    rows = review.diff.rows(split=False)
    return [each for row in rows for each in review.comments_under(row)]


def test_a_comment_stays_with_its_file_when_another_comes_before_it(review_of):
    comment(review_of({"b.txt": "one\ntwo\n"}), "two", "why?")

    later = review_of({"a.txt": "new\nnew\n", "b.txt": "one\ntwo\n"})

    assert later.reply().splitlines()[1:] == ["- `b.txt:2`: why?"]
    assert [later.diff.files[each.file].name for each in shown(later)] == ["b.txt"]


def test_two_screens_that_close_keep_the_comments_of_both(tmp_path):
    change = turn(repository(tmp_path / "r", {"README": "A shop.\n"}), {"b.txt": "one\ntwo\n"})

    def screen():
        drafts = Drafts(tmp_path / "screen")
        store = SimpleNamespace(drafts=drafts, keep_draft=drafts.put)
        message = Message(channel="general", seq=9, ts="", body="")
        return drafts, Review(store, message, Fetched([change], True, [], []))

    for (drafts, review), text in zip([screen(), screen()], ["why?", "how?"], strict=True):
        comment(review, "one", "in both")
        comment(review, "two", text)
        drafts.close()

    lines = screen()[1].reply().splitlines()[1:]
    assert lines == ["- `b.txt:1`: in both", "- `b.txt:2`: why?", "  how?"]


def test_comments_on_lines_that_are_gone_are_kept_and_say_so(review_of):
    so_far = review_of({"b.txt": "one\ntwo\n", "c.txt": "three\n"})
    comment(so_far, "two", "why?")
    comment(so_far, "three", "drop it")

    later = review_of({"b.txt": "zero\none\ntwo\n"})

    assert later.reply().splitlines()[1:] == [
        "- `b.txt`: On `b.txt:2` as it was earlier: why?",
        "  On `c.txt:1` as it was earlier: drop it",
    ]
    assert shown(later) == later.comments
