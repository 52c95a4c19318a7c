"""What an agent that has only the commands is told."""

import pytest

from tests.support import eventually


def serve(ann, script):
    (work := ann.root / "work").mkdir()
    agent = "--runner", "command", "--", "sh", "-c", script
    ann.start("serve", "--name", "bot", "--workspace", work, *agent)
    eventually(lambda: any(one["folder"] for one in ann.all("who")))


def test_a_request_comes_with_its_step_set_apart_from_its_text(ann):
    ann("send", "@bob which port?")
    step = "\nTo answer it: `party reply 1 TEXT -c general --as bob`, or `party ack 1"

    assert ann.run("watch", "--once", "--as", "bob").err.startswith(step)
    assert ann.run("read", 1, "--as", "bob").err.startswith(step)
    again = ann.run("watch", "--once", "--timeout", 0, "--as", "bob")
    assert again.status == 5 and "You still owe an answer to 1 in #general" in again.err
    assert not list(ann.home.glob("waits/*/*"))


def test_a_wake_up_tells_of_news_that_woke_nobody(ann):
    ann("send", "The port is now 81.", "--to", "bob", "--fyi")
    ann("send", "@bob call the API")
    ann("send", "@bob and again")

    told = ann.run("watch", "--once", "--as", "bob").err
    assert "1 unread message" in told and "`party inbox --as bob`" in told
    ann("read", 1, "--as", "bob")
    assert "unread" not in ann.run("watch", "--once", "--as", "bob").err


def test_a_contract_that_was_only_read_is_not_yet_taken_on(ann):
    ann("send", "@bob fix it", "--due", "2h")

    assert "\n(contract not yet taken on, due " in ann("watch", "--once", "--as", "bob")
    assert "contract not yet taken on" in ann("read", 1, "--as", "bob")
    ann("accept", 1, "--as", "bob")
    assert "contract taken on" in ann("read", 1, "--as", "bob")
    ann("reply", 1, "Fixed.", "--as", "bob")
    assert "Contract 1 is closed for bob as accepted." in ann.run("close", 1, "accepted").err


def test_a_blocker_wakes_its_asker_with_a_verdict_on_that_recipient_alone(ann):
    for name in "qa", "lead":
        ann("agent", "add", name)
    ann("send", "@bob @qa fix it", "--contract", "--as", "lead")
    ann("reply", 1, "Here is what I found.", "--blocker", "--as", "bob")
    step = "party close 1 blocked --to bob@local -c general --as lead"

    woken = ann.run("watch", "--once", "--as", "lead")

    assert "\n(That is a blocker, and the contract awaits your verdict.)" in woken.out
    assert f"`{step}`" in woken.err and step in ann("why", 1, "--as", "lead")
    assert "Contract 1 is closed for bob as blocked." in ann.run(*step.split()[1:]).err
    assert [one["state"] for one in ann.all("why", 1)] == ["replied", "queued"]


def test_a_person_finds_a_blocker_by_reading_or_in_the_digest(ann):
    ann("agent", "add", "qa")
    ann("send", "@bob @qa fix it", "--contract")
    ann("reply", 1, "Here is what I found.", "--blocker", "--as", "bob")

    digest, read = ann("digest"), ann.run("read", 2)

    assert "is blocked, and waits" in digest and "party close 1 VERDICT --to bob@local" in digest
    assert "That is a blocker" in read.out and "party close 1 blocked --to bob@local" in read.err
    assert "verdict" not in ann("read", 2, "--as", "qa")


def test_only_those_who_may_give_a_verdict_are_advised_to(ann):
    ann("send", "@bob fix it", "--contract")
    ann("reply", 1, "Fixed.", "--as", "bob")

    assert "party close 1 accepted" in ann("why", 1)
    assert "party close" not in ann("why", 1, "--as", "bob")


@pytest.mark.parametrize("recipient", [["--as", "bob"], []], ids=["agent", "person"])
def test_a_contract_that_ends_with_no_answer_wakes_its_asker(ann, recipient):
    ann("agent", "add", "lead")
    ann("send", f"@{'bob' if recipient else 'ann'} fix it", "--contract", "--as", "lead")
    for _ in range(2):
        ann("ack", 1, *recipient)

    woken = ann("watch", "--once", "--as", "lead")

    assert "ended with no answer. It is a contract, and needs a verdict." in woken
    assert not ann.all("inbox", "--as", "lead")


def test_a_plain_request_that_ends_with_no_answer_wakes_nobody(ann):
    ann("send", "@bob thanks")
    ann("ack", 1, "--as", "bob")

    assert not ann.all("inbox")


def test_a_late_answer_to_a_cancelled_contract_asks_for_no_verdict(ann):
    ann("send", "@bob fix it", "--contract")
    ann("accept", 1, "--as", "bob")
    ann("cancel", 1)
    late = ann.one("reply", 1, "I could not.", "--blocker", "--as", "bob")

    read = ann.run("read", late["seq"])

    assert "I could not." in read.out and "verdict" not in read.out + read.err
    assert ann.one("why", 1)["contract"]["blocker"]


def test_a_recipient_who_has_left_gets_a_verdict_but_no_revision(ann):
    ann("agent", "add", "qa")
    ann("send", "@bob @qa fix it", "--contract")
    ann("reply", 1, "Stuck.", "--blocker", "--as", "bob")
    ann("channel", "remove", "bob", "-c", "general")

    refused = ann.run("close", 1, "revise", "Try again.", "--to", "bob")
    ann("close", 1, "blocked", "--to", "bob@local")

    assert refused.status and "has left the channel" in refused.err
    assert [one["contract"]["verdict"] for one in ann.all("why", 1)] == ["blocked", None]


def test_a_failed_contract_that_holds_up_a_wrapup_leads_to_its_verdict(ann):
    for name in "qa", "lead":
        ann("agent", "add", name)
    ann("send", "@bob fix it", "--contract", "--as", "lead")
    ann("channel", "remove", "bob", "-c", "general")
    step = "party close 1 VERDICT --to bob@local -c general --as lead"

    refused = ann.run("wrapup", "start", "Done.", "--as", "lead")

    assert f"`{step}`" in refused.err
    assert f"Next: {step}" in ann("why", 1, "--as", "lead")
    ann(*step.replace("VERDICT", "blocked").split()[1:])
    ann("wrapup", "start", "Done.", "--as", "lead")


def test_an_owners_step_is_not_advised_as_their_agent(ann):
    ann("agent", "add", "lead")
    ann("pause", "bob")
    ann("send", "@bob fix it", "--as", "lead")

    assert ann("why", 1, "--as", "lead").rstrip().endswith("party resume bob@local -c general")


def test_an_answer_that_has_its_verdict_asks_for_none(ann):
    ann("agent", "add", "lead")
    ann("send", "@bob fix it", "--contract", "--as", "lead")
    ann("reply", 1, "Fixed.", "--as", "bob")

    assert "its revision is contract 3." in ann.run("close", 1, "revise", "Not yet.").err
    woken = ann.run("watch", "--once", "--as", "lead")
    assert "Fixed." in woken.out and "verdict" not in woken.out + woken.err


def test_an_ask_says_that_its_answer_is_a_blocker(ann):
    serve(ann, "echo BLOCKED: no access")

    told = ann.run("ask", "@bot fix it", "--contract").err

    assert "That is a blocker" in told and "`party close 1 blocked --to bot@local" in told


def test_an_ask_that_gets_no_answer_advises_a_verdict_and_leaves_no_mail(ann):
    serve(ann, "true")

    told = ann.run("ask", "@bot fix it", "--contract").err

    assert "has no result" in told and "`party close 1 VERDICT" in told and not ann.all("inbox")


def test_a_failed_contract_that_is_closed_advises_no_retry(ann):
    serve(ann, "echo boom >&2; exit 1")
    ann.run("ask", "@bot fix it", "--contract")
    assert "party retry" in ann("why", 1) and "boom. The contract" in ann("why", 1)

    ann("close", 1, "blocked")

    assert "Next:" not in ann("why", 1)


def test_an_inbox_that_is_cut_short_says_so(ann):
    for number in range(3):
        ann("send", f"@bob do {number}")

    cut = ann.run("inbox", "--limit", 2, "--as", "bob")

    assert len(cut.out.splitlines()) == 2 and "there are more. Raise --limit" in cut.err
    assert not ann.run("inbox", "--limit", 3, "--as", "bob").err


def test_no_kind_of_line_break_starts_a_line_of_ours(ann):
    ann("send", "@bob one\u2028two\u2029three\nfour")

    _, *later = ann("watch", "--once", "--as", "bob").splitlines()

    assert len(later) == 3 and all(line.startswith(" ") for line in later)


def test_a_file_that_is_saved_under_another_name_says_why(ann):
    (ann.root / "app.py").write_text("v2")
    ann("send", "@bob here", "--attach", "app.py")

    assert ann.run("read", 1, "--save", "new").err == "Saved new/app.py\n"
    assert "Saved app-2.py (its own name was taken" in ann.run("read", 1, "--save", ".").err


def test_a_wrap_up_that_a_watch_prints_is_read_and_says_how_to_agree(ann):
    ann("wrapup", "start", "All green.")

    woken = ann.run("watch", "--once", "--as", "bob")

    assert "All green." in woken.out
    assert "To agree: `party wrapup ready 1 -c general --as bob`." in woken.err
    assert ann.all("inbox", "--as", "bob") == []


def test_a_wrap_up_says_how_to_agree_however_it_is_found(ann):
    seq = ann.one("wrapup", "start", "All green.")["seq"]

    for words in ("read", seq), ("wrapup", "status"):
        assert "`party wrapup ready 1 -c general --as bob`" in ann.run(*words, "--as", "bob").err


def test_work_and_search_cover_all_channels_unless_one_is_named(ann):
    ann("channel", "create", "ops")
    ann("channel", "add", "bob", "-c", "ops")
    for channel in "general", "ops":
        ann("send", "@bob deploy", "-c", channel)

    for words in ["work"], ["search", "deploy"]:
        assert [line.split()[:2] for line in ann(*words).splitlines()] == [
            ["#general", "1"],
            ["#ops", "1"],
        ]
        assert [one["channel"] for one in ann.all(*words, "-c", "ops")] == ["ops"]
