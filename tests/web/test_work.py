"""Steps, steering and changes, from a real runner."""

import asyncio
import os
import subprocess

import pytest

from relay.protocol.channels import CreateChannel
from relay.protocol.chat import Redact
from relay.protocol.mailbox import AwaitAnswers
from relay.protocol.members import AddAgent
from relay.protocol.serving import AskApproval
from relay.protocol.session import new_secret
from relay.protocol.work import Cancel
from tests.party import Party
from tests.relay.hand_runner import HandRunner
from tests.support import Person

GIT = "git", "-c", "user.name=Ann", "-c", "user.email=ann@example.org"
EDIT = "sed -i 's/cents/<b>minor/' pay.py; seq 700 > long.txt; echo fixed"


@pytest.fixture
def changed(scene):
    """The tab, at the change that `fixer` made."""
    (shop := scene.root / "shop").mkdir()
    (shop / "pay.py").write_text("import os\n\ntotal = cents * 100\nprint(total)\n")
    for words in ["init", "-q"], ["add", "."], ["commit", "-qm", "Start"]:
        subprocess.run([*GIT, *words], cwd=shop, env=scene.party.env, check=True)
    scene.runner("fixer", EDIT, shop)
    tab = scene.visitor().tab("/c/general")
    tab.post("@fixer fix it")
    tab.shows("2 files +701 −1")
    (url,) = (link for link in tab.parsed().values("href") if "/change/" in link)
    tab.do("go", url=url)
    tab.shows("total = <b>minor * 100")
    return tab


def test_a_change_is_read_and_its_comments_are_one_reply(scene, changed):
    tab, url = changed, changed.facts["url"]
    assert "changed" in tab.parsed().values("class")
    tab.press("201 more lines")
    rows = [int(row) for row in tab.parsed().values("data-row")]
    tab.do("keep_comment", url=url, first=rows[-2], last=rows[-1], text="Name this better")
    tab.do("keep_comment", url=url, first=0, last=0, text="Not needed")
    later = scene.visitor(scene.pair_link()).tab(url)
    later.shows("Name this better", "Not needed")
    later.press("Send to fixer", region="dock")
    (review,) = (message for message in scene.said() if message.body.startswith("Review"))
    assert "`long.txt`: Not needed" in review.body and "`pay.py:3-4`: Name this" in review.body
    assert review.deliveries[0].to == "fixer@acme"


def test_a_threads_changes_are_read_together(scene, changed):
    (scene.root / "shop" / "pay.py").write_text("price = cents\n")
    changed.do("go", url="/c/general")
    changed.post("once more", reply_to=2)
    changed.shows("1 file +1 −1")
    changed.do("go", url="/c/general/change/4")
    assert "long.txt" not in changed.text()
    changed.shows("party apply 4 --thread -c general", "party apply 4 -c general")
    url = next(link for link in changed.parsed().values("href") if "thread=" in link)
    changed.do("go", url=url)
    changed.shows("long.txt", "price = <b>minor", "party apply 4 --thread", "Only this turn")
    assert "Share" not in changed.parsed().buttons


def test_a_change_is_private_until_it_is_shared(scene, changed):
    url = changed.facts["url"]
    kim = scene.visitor(scene.pair_link("--invite", scene.invite()), name="kim")
    onlookers = kim, scene.visitor(scene.pair_link("--watch"))
    for other in onlookers:
        chat = other.tab("/c/general")
        chat.shows("2 files +701 −1")
        assert url not in chat.parsed().values("href")
        tab = other.tab(url)
        tab.shows("This cannot be shown")
        assert "minor" not in tab.text()
    shared = changed.press("Share")["go"]
    for other in onlookers:
        other.tab(shared.replace("general/", "general/change/")).shows("<b>minor")
        other.tab(url).shows(f"ann@acme shared in message {shared.rpartition('/')[2]}", "pay.py")
    tabs = [other.tab(url) for other in onlookers]
    for tab in tabs:
        tab.shows("<b>minor")
    assert ["Comment on line 1" in tab.parsed().values("aria-label") for tab in tabs] == [
        True,
        False,
    ]


def test_a_change_that_grew_behind_the_page_is_shown_before_it_is_shared(scene, changed):
    script = "[ -e begun ] && echo x > salary || { echo x > begun; party decision ask Go?; }"
    scene.runner("asker", script, scene.root / "shop")
    changed.do("go", url="/c/general")
    changed.post("@asker go")
    changed.shows("Go?", "1 file +1")
    question = next(message for message in scene.said() if message.kind == "decision")
    request = question.reply_to
    changed.do("go", url=f"/c/general/change/{request}")
    changed.shows("begun", "has not ended")
    share = changed.parsed().buttons["Share"]
    scene.party("decision", "answer", question.seq, "yes")
    scene.ann.call(AwaitAnswers("general", request))

    assert "no longer what you were shown" in str(changed.ask(**share)["error"])

    assert not any(message.attachments for message in scene.said())
    changed.shows("salary")
    changed.press("Share")


def test_a_watching_screen_is_not_shown_a_change_that_needs_no_key(scene):
    (shop := scene.root / "shop").mkdir()
    for words in ["init", "-q"], ["commit", "--allow-empty", "-qm", "Start"]:
        subprocess.run([*GIT, *words], cwd=shop, env=scene.party.env, check=True)
    scene.runner("fixer", "echo minor > made; echo done", shop, "--worktree")
    tab = scene.visitor().tab()
    url = f"/c/general/change/{scene.say(scene.raj, '@fixer go').seq}"
    tab.shows("needs your approval")
    tab.press("once")
    tab.do("go", url="/c/general")
    tab.shows("1 file +1")
    tab.do("go", url=url)
    tab.shows("minor")
    watching = scene.visitor(scene.pair_link("--watch")).tab(url)
    watching.shows("this screen only watches")


def test_steps_show_live_to_the_owner_alone_and_a_turn_can_be_told_more(scene):
    os.mkfifo(gate := scene.root / "gate")
    scene.runner("slow", f"echo '<i>secret one' >&2; read x < {gate}; echo two >&2; sleep 600")
    tab = scene.visitor().tab("/c/general")
    watching = scene.visitor(scene.pair_link("--watch")).tab("/c/general")
    tab.post("@slow go")
    tab.shows("running", "<i>secret one")
    url = next(link for link in tab.parsed().values("href") if "/turn/" in link)
    tab.do("go", url=url)
    gate.write_text("\n")
    tab.shows("<i>secret one", "two")
    watching.shows("running")
    assert "secret" not in watching.text() + watching.text("aside")
    watching.do("go", url=url)
    watching.shows("running")
    watching.shows("this screen only watches")
    assert "secret" not in watching.text()
    box = tab.facts["box"]
    assert (box["placeholder"], box["steer"]) == ("Steer slow", "soon")
    tab.do("typing", text="use tabs", reply_to=box["reply_to"])
    assert all(way in tab.text("wakes") for way in ("Steer", "Interrupt", "Queue it"))
    tab.post("use tabs", reply_to=box["reply_to"], to=box["to"], steer=box["steer"])
    assert scene.said()[-1].deliveries[0].steer
    tab.shows("use tabs", "queued as the next request")
    scene.ann.call(Cancel("general", box["reply_to"]))
    tab.shows("<i>secret one", "cancelled")
    tab.until(lambda: not tab.facts["box"]["steer"])


@pytest.mark.parametrize("linked", [True, False])
def test_a_watching_screen_gets_no_steps_of_an_agent_that_trusts_the_relay(scene, linked):
    script = "echo 'secret one' >&2; echo 'status: busy' >&2; sleep 600"
    if linked:
        scene.runner("lone", script, None, "--trust-relay")
    else:
        scene.ann.call(AddAgent("general", "lone", token := new_secret()))
        idle = scene.enter_context(Party(scene.root / "idle"))
        idle("init", "--server", f"ws://127.0.0.1:{scene.relay_port}", "--token", "-", stdin=token)
        (folder := idle.root / "shop").mkdir()
        options = "--runner", "command", "--workspace", folder, "--trust-relay"
        idle.start("serve", *options, "--", "sh", "-c", script)
    watching = scene.visitor(scene.pair_link("--watch")).tab("/c/general")
    seq = scene.say(scene.ann, "@lone go").seq
    watching.shows("busy")
    assert "secret" not in watching.text() + watching.text("aside")
    watching.do("go", url=f"/c/general/turn/{seq}")
    watching.shows("this screen only watches")
    assert "secret" not in watching.text()


def test_work_in_another_channel_is_not_called_nothing(scene):
    scene.agent("bob")
    scene.ann.call(CreateChannel("ops"))
    scene.say(scene.ann, "@bob later")
    tab = scene.visitor().tab("/c/ops/work")
    tab.shows("None in #ops", "In your other channels", "@bob later")
    assert "Nobody owes" not in tab.text()


def test_the_digest_says_what_was_answered_until_it_is_seen(scene, changed):
    changed.do("go", url="/digest")
    assert "fixer 2 files +701 −1" in changed.text()
    changed.press("Mark as seen")
    changed.until(lambda: "2 files" not in changed.text())


def test_a_call_is_shown_exactly_and_what_always_kept_can_be_ended(scene):
    scene.agent("bob")
    visitor, call = scene.visitor(), "curl https://pypi.org/ # **safe**\u202e <b>"
    tab, watching = visitor.tab(), scene.visitor(scene.pair_link("--watch")).tab()

    def watch():
        for url in "/", "/digest", "/c/general", "/c/general/turn/1":
            watching.do("go", url=url)
            watching.shows("beyond its sandbox")
            assert "pypi.org" not in watching.text()
        watching.do("go", url="/")
        watching.shows("Answer on another device")

    async def turn():
        login = scene.home.login(scene.home.named("bob"))
        await (bob := Person(login.url, login.token)).start(patient=False)
        try:
            runner = await HandRunner(bob).serve()
            await asyncio.to_thread(tab.post, "@bob install it")
            job = await runner.begin()
            asking = AskApproval(job.delivery, job.fence, "Bash", call, keeps="host pypi.org")
            await bob.call(asking)
            await asyncio.to_thread(tab.shows, "# **safe**\\u202e <b>", "from now on", "install it")
            await asyncio.to_thread(watch)
            await asyncio.to_thread(tab.do, "go", url="/c/general/turn/1")
            await asyncio.to_thread(
                tab.until, lambda: "waiting for you" in tab.text() + tab.text("dock")
            )
            await asyncio.to_thread(tab.press, "always")
        finally:
            await bob.close()

    asyncio.run(turn())
    tab.do("go", url="/c/general/people")
    tab.press("Grants of bob")
    tab.shows("pypi.org")
    watching.do("go", url="/c/general/people")
    watching.press("Grants of bob")
    watching.shows("Kept approvals are private.")
    assert "pypi.org" not in watching.text()
    tab.press("End")
    tab.until(lambda: "pypi.org" not in tab.text())


def test_two_tabs_on_one_change_keep_each_others_comments(scene, changed):
    url = changed.facts["url"]
    other = scene.visitor(scene.pair_link()).tab(url)
    other.shows("total = <b>minor * 100")
    changed.do("keep_comment", url=url, first=0, last=0, text="From the desk")
    other.do("keep_comment", url=url, first=2, last=2, text="From the phone")
    changed.do("send_review", url=url)
    (review,) = (message for message in scene.said() if message.body.startswith("Review"))
    assert "From the desk" in review.body and "From the phone" in review.body


def test_a_review_that_is_written_again_is_sent_again(scene, changed):
    url = changed.facts["url"]
    for _ in range(2):
        changed.do("go", url=url)
        changed.do("keep_comment", url=url, first=0, last=0, text="Not needed")
        changed.do("send_review", url=url)
    assert sum(message.body.startswith("Review") for message in scene.said()) == 2


def test_the_counts_of_a_change_go_when_its_answer_is_erased(scene, changed):
    changed.do("go", url="/c/general")
    changed.shows("2 files +701 −1")
    scene.ann.call(Redact("general", 2))
    changed.shows("This message was erased.")
    changed.until(lambda: "2 files" not in changed.text())


def test_a_colleague_is_offered_what_is_theirs_and_an_owner_can_erase_an_agents_words(scene):
    leak = scene.say(scene.agent("bob"), "the key is hunter2")
    scene.ann.call(Cancel("general", scene.say(scene.ann, "@bob first").seq))
    scene.say(scene.ann, "@bob second")
    link = scene.pair_link("--invite", scene.invite())
    sam = scene.visitor(link, name="sam").tab("/c/general")
    sam.shows("cancelled", "queued", "bob")
    sam.until(lambda: not {"Cancel", "Retry", "Erase"} & set(sam.parsed().buttons))
    sam.post("@bob mine")
    sam.until(lambda: {"Cancel", "Erase"} <= set(sam.parsed().buttons))

    ann = scene.visitor().tab("/c/general")
    ann.until(lambda: ann.parsed().buttons.get("Erase", {}).get("seq") == leak.seq)
    ann.press("Erase")
    ann.shows("This message was erased.")
