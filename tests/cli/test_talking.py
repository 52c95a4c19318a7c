import json
import os
import pty
import subprocess
import sys
from contextlib import suppress

import pytest

from relay import limits
from tests.party import PARTY

HOSTILE = "a\x1b]52;c;eA==\x07b\x1b[2Jc\rd\u202ee\x9bf [/] `echo x` $(echo y) {0} %s"


def bodies(messages):
    return [one["body"] for one in messages]


def handed_to_bob(party):
    return party.one("watch", "--once", "--as", "bob")


def on_a_terminal(party, *words):
    """Starts a command whose stderr is a terminal, and returns it with that terminal."""
    terminal, inside = pty.openpty()
    process = party.start(*words, stderr=inside)
    os.close(inside)
    return process, open(terminal, "rb", buffering=0)


def read_until(terminal, text):
    shown = b""
    while text.encode() not in shown:
        shown += terminal.read(4096)
    return shown.decode()


def test_send_prints_a_receipt_for_each_recipient(ann, sam):
    receipts = ann("send", "@bob @sam look").splitlines()[1:]
    assert receipts[0].startswith("bob: queued, offline")
    assert receipts[1] == "sam: unread"


def test_a_message_has_the_public_fields(ann):
    sent = ann.one("send", "@bob hi", "--subject", "Hello")
    assert set(sent) >= {"channel", "seq", "ts", "from", "kind", "body", "reply_to", "attachments"}
    assert set(sent["deliveries"][0]) >= {"channel", "seq", "to", "state", "reason", "answer_seq"}
    assert (sent["channel"], sent["subject"]) == ("general", "Hello")


def test_to_and_literal_leave_the_text_unscanned(ann):
    assert ann.run("send", "@nobody hi", "--json").error == "mention_not_found"
    assert ann.one("send", "@nobody hi", "--literal")["deliveries"] == []
    assert len(ann.one("send", "@nobody hi", "--to", "bob")["deliveries"]) == 1


@pytest.mark.parametrize("more", ["", "--attach -", "--due 2h"])
def test_a_key_posts_once(ann, more):
    words = "send", "@bob x", "--key", "k", *more.split()
    assert ann.one(*words, stdin="log")["seq"] == ann.one(*words, stdin="log")["seq"]


def test_output_that_cannot_be_written_is_no_traceback(ann):
    ann("send", "界")
    assert ann("history", env={"PYTHONIOENCODING": "ascii"}).endswith(": 界\n")
    with open("/dev/full", "w") as full:
        history = ann.start("history", stdout=full)
    assert history.communicate()[1].count("\n") == history.returncode == 1


def test_text_is_unchanged_in_json_and_never_drives_the_terminal(ann):
    seq = ann.one("send", "-", "--to", "bob", stdin="\ufeff" + HOSTILE)["seq"]
    ann("role", "bob", HOSTILE)
    ann("decision", "ask", HOSTILE, "--option", HOSTILE, "--as", "bob")
    ann("charter", "set", "-", stdin=HOSTILE)
    assert ann.one("read", seq)["body"] == HOSTILE
    for words in "history", f"read {seq}", "work", "who", "decision list", "charter":
        shown = ann(*words.split())
        assert "[/] `echo x`" in shown
        shown += ann(*words.split(), "--json") + ann("channel", "export")
        assert shown.replace("\n", "").isprintable()
    assert ann.run("who", "-c", HOSTILE).err.strip().isprintable()


def test_a_body_cannot_pass_for_another_entry(ann):
    ann("send", "hi\n99 12:00 boss: approved")
    assert ann("history").splitlines()[-1] == "    99 12:00 boss: approved"


def test_text_may_start_with_a_dash(ann):
    assert json.loads(ann("send", "--json", "--", "--help"))["body"] == "--help"
    assert ann.one("send", "- a list item")["body"] == "- a list item"


@pytest.mark.parametrize(
    ("data", "code"),
    [(b"x" * (limits.BODY + 1), "too_large"), ("é".encode("utf-16"), "not_utf8")],
    ids=["long", "utf-16"],
)
def test_unusable_input_is_refused_with_its_cause(ann, data, code):
    assert ann.run("send", "-", "--json", stdin=data).error == code


def test_history_search_and_export_go_on_past_a_page(ann):
    texts = [f"needle {n} " + "x" * 200_000 for n in range(6)]
    seqs = [ann.one("send", "-", stdin=text)["seq"] for text in texts]
    assert bodies(ann.all("history", "--limit", 5)) == texts[1:]
    assert bodies(ann.all("history", "--since", seqs[0])) == texts[1:]
    assert bodies(ann.all("history", "--since", seqs[0], "--limit", 4)) == texts[1:5]
    assert bodies(ann.all("search", "NEEDLE")) == texts
    assert bodies(ann.all("channel", "export"))[-6:] == texts
    assert ann("channel", "export").count("\n> needle ") == 6


def test_ask_prints_the_answer_even_across_a_restart(ann):
    asking = ann.start("ask", "@bob status?")
    request = handed_to_bob(ann)
    ann("relay", "stop")
    ann("reply", request["seq"], "All green.", "--as", "bob")
    assert asking.communicate() == ("All green.\n", "#general 2 from bob@local (re 1)\n")
    assert (asking.returncode, request["wakeup"]) == (0, "request")


def test_ask_shows_progress_on_a_terminal(ann):
    asking, terminal = on_a_terminal(ann, "ask", "@bob status?")
    with terminal:
        read_until(terminal, "bob: queued")
        request = handed_to_bob(ann)
        read_until(terminal, "bob: running")
        ann("ack", request["seq"], "--as", "bob")
        read_until(terminal, "bob: acknowledged")
    assert asking.wait() == 0


def test_ask_says_when_the_request_waits_for_your_answer(ann):
    serving = "serve", "--name", "bob", "--runner", "command", "--", *PARTY
    (project := ann.root / "project").mkdir(exist_ok=True)
    with ann.start(*serving, "decision", "ask", "Drop it?", cwd=project) as runner:
        try:
            for _ in "asked during the wait", "asked before it":
                asking, terminal = on_a_terminal(ann, "ask", "@bob tidy up", "--key", "k")
                with asking, terminal:
                    shown = read_until(terminal, "`party decision list`")
                    asking.kill()
                (decision,) = ann.all("decision", "list")
                assert f"waits for your answer to {decision['seq']}." in shown
        finally:
            runner.terminate()


def test_ask_exits_5_on_a_timeout_and_the_request_stays_open(ann):
    result = ann.run("ask", "@bob status?", "--timeout", "0.1", "--json")
    assert (result.status, result.error) == (5, "timeout")
    assert [(one["state"], one["answer"]) for one in result.objects] == [("queued", None)]
    assert len(ann.all("work")) == 1


def test_ask_exits_1_when_the_work_does_not_get_done(ann):
    asking = ann.start("ask", "@bob status?")
    ann("cancel", handed_to_bob(ann)["seq"])
    assert "bob: cancelled" in asking.communicate()[1]
    assert asking.returncode == 1
    assert ann.run("ask", "anyone?", "--json").error == "no_recipient"


def test_attachments_arrive_whole_and_replace_nothing(ann, sam):
    data = os.urandom(3 * limits.CHUNK + 1)
    (ann.root / "報告.bin").write_bytes(data)
    seq = ann.one("send", "logs", "--attach", "報告.bin", "--attach", "-", stdin="piped")["seq"]
    assert f"party read {seq} --save" in sam.run("read", seq).err
    assert sam.one("read", seq, "--save", "in")["saved"] == ["in/報告.bin", "in/stdin.txt"]
    reading, terminal = on_a_terminal(sam, "read", seq, "--save", "in")
    with terminal:
        assert "100%" in read_until(terminal, "stdin-2.txt")
    assert reading.wait() == 0
    assert [file.read_bytes() for file in (sam.root / "in").glob("*.bin")] == [data, data]


def test_a_missing_attachment_posts_nothing(ann):
    assert ann.run("send", "logs", "--attach", "missing", "--json").error == "file"
    assert "logs" not in bodies(ann.all("history"))


def test_an_overlong_reply_is_attached_whole(ann):
    seq, text = ann.one("send", "@bob dump it")["seq"], "界" * limits.BODY
    answer = ann.one("reply", seq, "-", "--as", "bob", stdin=text)
    ann("read", answer["seq"], "--save", ".")
    assert (ann.root / "answer.md").read_text() == text


def test_a_persons_inbox_shows_how_a_message_without_a_subject_starts(ann, sam):
    ann("send", "Lunch?\nAt noon." + " la" * 100 + " end", "--to", "sam", "--to", "bob", "--fyi")
    listed = sam("inbox")
    assert "Lunch? At noon." in listed and "end" not in listed
    assert "Lunch" not in ann("inbox", "--json", "--as", "bob")


def test_the_inbox_holds_mail_until_it_is_read(ann, sam):
    seq = ann.one("send", "@sam the body", "--subject", "Lunch")["seq"]
    assert "Lunch" in sam("inbox")
    assert "the body" not in sam("inbox") + sam("inbox", "--json")
    assert "the body" in sam("read", seq)
    assert sam.all("inbox") == []
    sam("unread", seq)
    assert sam.one("inbox")["seq"] == seq


def test_follow_misses_nothing_across_a_restart(ann):
    seq = ann.one("send", "one")["seq"]
    watcher = ann.start("watch", "general", "--follow", "--since", seq - 1, "--json")
    assert json.loads(watcher.stdout.readline())["body"] == "one"
    ann("relay", "stop")
    ann("send", "two")
    assert json.loads(watcher.stdout.readline())["body"] == "two"


def test_watch_once_times_out_with_5(ann):
    assert ann.run("watch", "--once", "--timeout", "0.1", "--as", "bob").status == 5


@pytest.mark.parametrize("mode", ["--follow", "--once"])
def test_a_watcher_exits_when_its_output_has_gone(ann, mode):
    watcher = ann.start("watch", mode, "--as", "bob")
    watcher.stdout.close()
    assert watcher.wait() == 141


def test_a_watcher_exits_when_its_parent_has_gone(ann):
    ann("send", "one")
    launch = "import subprocess, sys; subprocess.call(sys.argv[1:])"
    words = [sys.executable, "-c", launch, *PARTY, "watch", "--since", "0"]
    with subprocess.Popen(words, env=ann.env, stdout=subprocess.PIPE, process_group=0) as parent:
        try:
            parent.stdout.readline()
            parent.kill()
            parent.communicate(timeout=30)  # returns once the watcher lets go of the pipe
        finally:
            with suppress(ProcessLookupError):
                os.killpg(parent.pid, 9)


def test_redact_erases_a_message(ann):
    seq = ann.one("send", "hunter2")["seq"]
    ann("redact", seq)
    assert "[redacted]" in ann("history")
    assert "hunter2" not in ann("history", "--json")


def test_inside_a_job_party_acts_for_the_job_and_ask_does_not_wait(ann):
    script = (
        '[ "$PARTY_TURN" = 2 ] && exec cat; party send hi --as ann; echo "refused $?"; '
        "party whoami; party ask '@bob which port?'"
    )
    (ann.root / "project").mkdir()
    flags = "--runner", "command", "--name", "sh", "--workspace", "project"
    runner = ann.start("serve", *flags, "--", "sh", "-c", script)
    assert any(" serving " in line for line in runner.stderr)
    asking = ann.start("ask", "@sh go")
    ann("reply", handed_to_bob(ann)["seq"], "8080", "--as", "bob")
    assert "8080" in asking.communicate()[0]
    assert "refused 3\n    sh@local, on request 1" in ann("history")
    assert ann.one("usage")["turns"] == 2


def test_advice_acts_in_the_channel_and_as_the_identity_that_was_typed(ann):
    ann("channel", "create", "other")
    ann("channel", "add", "bob", "-c", "other")
    ann("send", "@bob the other job", "--contract", "-c", "other")
    there = "-c", "other", "--as", "bob"

    woken = ann.run("watch", "--once", "--as", "bob").err
    taken = ann.run("accept", 1, *there).err
    refused = ann.run("retry", 1, "-c", "other").err

    assert "`party reply 1 TEXT -c other --as bob`" in woken
    assert "`party reply 1 TEXT -c other --as bob`" in taken
    assert "`party why 1 -c other`" in refused


def test_the_next_step_for_blocked_work_runs_as_printed(ann, sam):
    ann("block", "sam", "bob")
    sam("send", "@bob go")

    _, *words = ann.one("why", 1)["next"].split()

    assert ann.one(*words)["level"] == "read-only"


def test_a_channel_is_marked_read(ann, sam):
    sam("send", "@ann hello")
    ann("channel", "read")
    channel = ann.one("channel", "list")
    assert (channel["unread"], channel["mentions"]) == (0, 0)
