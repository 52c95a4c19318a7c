"""What an earlier release stored must open whole. These drafts are never written again."""

import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

from party_tui.state.drafts import Draft, Drafts, Preferences
from party_tui.state.review import Review
from relay.errors import Refusal
from relay.protocol.chat import Send
from relay.protocol.model import Message
from runner.changes.change import decode
from runner.changes.exchange import Fetched


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(Path(__file__).parent / "drafts-v1", tmp_path / "screen")


def test_drafts_written_in_format_1_open_whole(folder):
    drafts = Drafts(folder)

    assert drafts.preferences == Preferences("light", "outage", alerts=False)
    assert drafts.get("general") == Draft("半分だけ\nwritten", 7, {"0a1b": "build.log"})
    assert drafts.get("charter of general") == Draft("# Rules\n", revision=3)
    (unsent,) = drafts.outbox.values()
    assert unsent.send == Send("general", "@bob fix it", contract=True, due=4e9)
    assert unsent.draft == Draft("/due 2h @bob fix it")


def test_drafts_of_a_newer_format_are_refused_so_that_none_is_overwritten(folder):
    (folder / "preferences.json").write_text('{"version": 2, "theme": {"name": "dusk"}}')

    with pytest.raises(Refusal, match="Upgrade party-tui"):
        Drafts(folder)


def test_a_steer_and_a_review_that_0_2_0_kept_open_whole(tmp_path):
    drafts = Drafts(shutil.copytree(Path(__file__).parent / "drafts-0.2.0", tmp_path / "screen"))

    steer, afresh = (unsent.send for unsent in drafts.outbox.values())
    assert steer == Send("general", "leave the parser", to=["bob@acme"], reply_to=7, steer="now")
    assert afresh == Send("general", "@bob afresh", new_session=True)
    change = decode((Path(__file__).parents[1] / "changes/stored/v1.patch").read_bytes())
    answer = Message(channel="general", seq=9, ts="", body="")
    review = Review(SimpleNamespace(drafts=drafts), answer, Fetched([change], True, [], []))
    assert review.reply().endswith("`a.txt:1-2`: なぜ?")


def test_a_draft_that_a_closed_screen_left_is_not_written_over(tmp_path):
    folder = tmp_path / "screen"
    drafts = Drafts(folder)
    drafts.put("general", Draft("typed here"))
    shutil.copytree(Path(__file__).parent / "drafts-0.2.0", folder, dirs_exist_ok=True)

    drafts.close()

    assert Drafts(folder).get("general") == Draft("書きかけ\ntyped here", reply_to=4)
