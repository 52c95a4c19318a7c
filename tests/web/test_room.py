"""What the page shows and does, over its websocket."""

import subprocess

from hypothesis import given, settings
from hypothesis import strategies as st

from party_tui.web.views.prose import prose
from relay import limits
from relay.mentions import Roster
from relay.protocol.channels import CreateChannel, SetCharter, SetRole
from relay.protocol.chat import Redact, Send, Who
from relay.protocol.decisions import AskOwner, ListDecisions
from relay.protocol.guards import PauseChannel
from relay.protocol.machines import Describe
from relay.protocol.mailbox import Inbox, Reply
from relay.protocol.work import Why
from relay.text import printable
from relay.transport import transfer
from tests.support import eventually
from tests.tui.test_unchanged import NOT_MARKDOWN
from tests.web.scene import Parsed

MARKUP = "<img src=x onerror=alert(1)>'\"&amp;{{main}}"
ROSTER = Roster(["ann@acme"])


def test_what_needs_me_comes_first_and_can_be_settled_there(scene):
    bob, tab = scene.agent("bob"), scene.visitor().tab()
    tab.press("Understood")
    tab.shows("Nothing needs you")
    scene.say(scene.raj, "@ann have a look")
    bob.call(Reply("general", scene.say(scene.ann, "@bob count").seq, "forty-two"))
    bob.call(AskOwner("general", "Ship it?", ["Now", "Later"]))
    tab.shows("bob asks you", "bob answered", "forty-two", "raj mentioned you", "have a look")
    assert tab.text().index("Ship it?") < tab.text().index("forty-two")
    assert tab.facts["title"] == "(3) Needs you · party"
    tab.press("Later")
    assert scene.ann.call(ListDecisions(all=True))[0].answer == "Later"
    tab.press("Mark read")
    tab.until(lambda: "forty-two" not in tab.text())
    assert [item.sender for item in scene.ann.call(Inbox())] == ["raj@acme"]


def test_a_failure_is_retried_from_the_list_and_a_stranger_is_approved_there(scene):
    tab = scene.visitor().tab()  # open before the agent exists, yet it must prove its requests
    scene.runner("flaky", "test -e tried && echo fine || { touch tried; echo locked >&2; false; }")
    tab.post("@flaky go")
    tab.shows("A request failed", "locked")
    tab.press("Retry")
    tab.shows("flaky answered", "fine")
    file = scene.raj.run(transfer.upload("run.sh", b"true"))
    scene.say(scene.raj, "@flaky **rm** \u200b-rf", files=[file])
    tab.shows("flaky needs your approval", "allow this request", "run.sh")
    assert "**rm** \\u200b-rf" in tab.text()
    assert "Let it write" not in tab.text()  # it has no sandbox, so it would in any case
    tab.press("once")
    tab.do("go", url="/c/general")
    tab.until(lambda: tab.text().count("answered in") == 2)


def test_work_is_cancelled_paused_and_resumed(scene):
    scene.agent("bob")
    scene.ann.call(SetRole("general", "bob", "Owns the API"))
    seq = scene.say(scene.ann, "@bob soak it").seq
    tab = scene.visitor().tab("/c/general/work")
    tab.shows("soak it", "has been offline", "party serve")
    tab.press("Pause all")
    tab.shows("#general is paused", region="head")
    tab.press("Resume", region="head")
    tab.press("Cancel")
    assert scene.ann.call(Why("general", seq))[0].state == "cancelled"
    tab.do("go", url="/c/general/people")
    assert "Owns the API · acme:ann" in tab.text()
    tab.press("Pause bob")
    tab.shows("paused")
    tab.press("Resume bob")
    tab.until(lambda: "paused" not in tab.text())
    tab.do("go", url=tab.press("Message raj")["go"])
    assert tab.facts["box"]["placeholder"] == "Message @raj"


def test_resume_is_offered_only_where_it_would_help(scene):
    scene.agent("bob")
    scene.raj.call(PauseChannel("general"))
    kim = scene.visitor(scene.pair_link("--invite", scene.invite()), name="kim")
    tab = kim.tab("/c/general/work")
    tab.shows("A moderator can resume it", region="head")
    assert "Resume" not in tab.text() + tab.text("head")
    tab = scene.visitor().tab("/c/general/people")
    tab.shows("paused", "Grants")
    assert "Resume bob" not in tab.parsed().values("aria-label")


def test_unread_counts_history_links_threads_and_search(scene):
    scene.ann.call(CreateChannel("文档"))
    first = scene.say(scene.raj, "the needle")
    for number in range(240):
        scene.say(scene.raj, f"line {number}.")
    scene.say(scene.raj, "@ann in its thread", reply_to=first.seq)
    tab = scene.visitor().tab("/c/%E6%96%87%E6%A1%A3")
    assert "general242@1" in tab.text("nav") and "start of #文档" in tab.text()
    tab.do("go", url="/c/GENERAL")
    assert "line 239." in tab.text() and "line 100." not in tab.text()
    tab.press("Earlier messages")
    assert tab.text().index("line 100.") < tab.text().index("line 239.")
    tab.do(**tab.facts["seen"])
    tab.until(lambda: "242" not in tab.text("nav"))
    tab.do("go", url="/c/general/search?q=NEEDLE")
    (hit,) = tab.parsed().values("href")
    tab.do("go", url=hit)
    assert "the needle" in tab.text() and "Later messages" in tab.text()
    tab.do("go", url=f"/c/general/thread/{first.seq}")
    assert "in its thread" in tab.text() and "line" not in tab.text()
    tab.do("go", url="/c/general")
    assert "line 239." in tab.text()


def test_the_composer_completes_names_and_says_whom_it_wakes(scene):
    bob, tab = scene.agent("bob"), scene.visitor().tab("/c/general")
    tab.do("typing", text="hi ＠B", before_caret="hi ＠B")
    assert tab.parsed("offers").values("data-complete") == ["@bob "]
    for text, says in (
        ("@bob @raj go ", "notifies raj"),
        ("@bob go", "waits for bob"),
        ("x", "wakes nobody"),
    ):
        tab.do("typing", text=text, before_caret=text)
        assert says in tab.text("wakes")
    tab.do("typing", text="@bob use @property here")
    assert "Send as text" in tab.text("wakes")
    assert "Nobody in" in tab.post("@bob use @property here")["error"]
    tab.post("@bob use @property here", as_text=True)
    answer = bob.call(Reply("general", scene.said()[-1].seq, "done"))
    tab.until(lambda: tab.facts["box"]["goes_on_from"] == answer.seq)
    tab.do("go", url="/")
    tab.post("and the docs", goes_on_from=answer.seq)
    tab.post("@raj look", goes_on_from=answer.seq)
    docs, look = scene.said()[-2:]
    assert (docs.reply_to, docs.deliveries[0].to, look.reply_to) == (answer.seq, "bob@acme", None)


def test_a_message_waits_for_the_relay_and_is_stored_once(scene):
    visitor = scene.visitor()
    tab = visitor.tab("/c/general")
    scene.relay.kill()
    tab.until(lambda: tab.facts["outage"])
    post = {"op": "post", "key": "k1", "channel": "general", "text": "from the tunnel"}
    waiting = tab.submit(post)
    assert "out of reach" in tab.ask("pause_channel", channel="general")["error"]
    late = visitor.tab("/c/general")
    scene.start_relay()
    assert "error" not in tab.reply(waiting)
    late.shows("from the tunnel")
    late.do(**post)
    assert tab.text().count("from the tunnel") == late.text().count("from the tunnel") == 1


def test_a_page_that_cannot_be_loaded_says_so_and_then_fills_in(scene):
    visitor = scene.visitor()
    scene.relay.kill()
    tabs = [visitor.tab(url) for url in ("/", "/c/general/people")]
    for tab in tabs:
        tab.shows("Waiting for the relay")
    scene.start_relay()
    tabs[1].shows("raj")


def test_a_page_that_is_opened_while_the_relay_is_away_takes_a_message(scene):
    visitor, watcher = scene.visitor(), scene.visitor(scene.pair_link("--watch"))
    scene.relay.kill()
    tab, wall = visitor.tab("/c/general"), watcher.tab("/c/general")
    tab.until(lambda: tab.facts["outage"])
    wall.until(lambda: wall.facts["outage"])
    box = tab.facts["box"]
    assert box and not wall.facts["box"]
    tab.do("typing", text="@raj hello", before_caret="")
    waiting = tab.submit(
        {"op": "post", "key": "k", "channel": box["channel"], "text": "@raj hello"}
    )
    scene.start_relay()
    assert "error" not in tab.reply(waiting)
    tab.shows("hello")
    assert tab.facts["box"] == box


def test_whatever_people_write_stays_text(scene):
    file = scene.raj.run(transfer.upload(f"{MARKUP}.png", b"<script>"))
    text = f"@ann {MARKUP} ![x](https://example.org/x.png) [y](javascript:f) \u202e\n```{MARKUP}"
    scene.raj.call(Send("general", text, subject=MARKUP, files=[file]))
    scene.raj.call(SetRole("general", "raj", MARKUP))
    scene.ann.call(SetCharter("general", MARKUP, 0))
    scene.agent("bob").call(AskOwner("general", MARKUP, [MARKUP]))
    visitor = scene.visitor()
    for url in (
        "/",
        "/c/general",
        "/c/general/people",
        "/c/general/charter",
        "/c/general/search?q=<",
    ):
        page = Parsed(visitor.contents(url).body.decode())
        assert MARKUP in page.text and "\u202e" not in page.text, url
        assert not page.values("onerror")
        assert all(source.startswith("/") for source in page.values("src"))
        assert all(link.startswith(("/", "#", "https://")) for link in page.values("href"))
    visitor.tab().press(MARKUP)
    assert scene.ann.call(ListDecisions(all=True))[0].answer == MARKUP


def test_what_only_looks_like_markdown_keeps_every_character():
    for text in NOT_MARKDOWN:
        assert "".join(Parsed(prose(text, ROSTER, "")).text.split()) == "".join(text.split())


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    st.lists(st.sampled_from([*"<>&\"'\n *_#\\é", "@ann", "https://a.b/", "script"])).map("".join)
)
def test_any_text_is_shown_whole_and_makes_no_tag_of_its_own(text):
    page = Parsed(prose(text, ROSTER, "ann@acme"))
    assert {name for name, _ in page.tags} <= {"div", "p", "span", "a", "mark", "em", "strong"}
    bare = str.maketrans("", "", "* \n")
    assert page.text.translate(bare) == printable(text).translate(bare)


def test_an_attachment_is_a_picture_or_a_download_and_never_a_page(scene):
    visitor, names = scene.visitor(), ["photo.PNG", "page.html", "logo.svg"]
    data = b"<script>" * 40_000
    ids = [visitor.request(f"/upload?name={name}", data).json["id"] for name in names]
    tab = visitor.tab("/c/general")
    tab.post("", files=ids)
    seq = scene.said()[-1].seq
    assert tab.parsed().values("src") == [f"/file/general/{seq}/0"]
    replies = [visitor.request(f"/file/general/{seq}/{index}") for index in range(3)]
    kinds = [(r.headers["Content-Type"], r.headers["Content-Disposition"][:6]) for r in replies]
    assert kinds == [("image/png", "inline"), *[("application/octet-stream", "attach")] * 2]
    for reply in replies:
        assert reply.body == data and reply.headers["X-Content-Type-Options"] == "nosniff"
        assert "sandbox" in reply.headers["Content-Security-Policy"]
    again = {"If_None_Match": replies[0].headers["ETag"]}
    assert visitor.request(f"/file/general/{seq}/0", **again).status == 304
    scene.ann.call(Redact("general", seq))
    tab.shows("This message was erased.")
    assert visitor.request(f"/file/general/{seq}/0", **again).status == 404
    too_long = visitor.request("/upload?name=big", b"", Content_Length=str(limits.ATTACHMENT + 1))
    assert too_long.status == 413 and "25 MiB" in too_long.json["message"]


def test_a_long_message_is_folded_and_times_are_the_browsers(scene):
    sent = scene.say(scene.raj, "word " * 2000 + "the end")
    tab = scene.visitor().tab("/c/general", zone="Asia/Tokyo")
    assert "the end" not in tab.text()
    assert f"{(int(sent.ts[11:13]) + 9) % 24:02}:{sent.ts[14:16]}" in tab.text()
    tab.press("Show all 9.8 KiB")
    assert "the end" in tab.text()


def test_two_agents_in_one_folder_are_pointed_out_before_sending(scene):
    for name, in_place in ("one", True), ("two", True), ("apart", False):
        scene.agent(name).call(Describe("claude", folder="~/shop", in_place=in_place))
    tab = scene.visitor().tab("/c/general")
    tab.do("typing", text="@one @two go")
    assert "one and two share a folder" in tab.text("wakes")
    tab.do("typing", text="@one @apart go")
    assert "share a folder" not in tab.text("wakes")


def test_a_request_says_that_its_agents_edited_one_folder(scene):
    (shop := scene.root / "shop").mkdir()
    subprocess.run(["git", "init", "-q", shop], env=scene.party.env, check=True)
    for name in "one", "two":
        scene.runner(name, f"echo x > {name}; echo done", shop)
    eventually(lambda: sum(one.in_place for one in scene.ann.call(Who("general"))) == 2)
    tab = scene.visitor().tab("/c/general")
    scene.say(scene.ann, "@one @two go")
    tab.shows("took turns in one folder")
