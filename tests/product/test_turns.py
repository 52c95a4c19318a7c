"""Watching a turn, steering it and taking it over, from the shell, with the real CLIs."""

import json
import os
import signal
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from relay import folder, limits
from tests.party import PARTY
from tests.support import eventually
from tests.tui.tmux import Tmux

both = pytest.mark.parametrize("cli", ["claude", "codex"])
SHELL = ("--runner", "command", "--name", "sh", "--", "sh")
UNTIL_GO = "until test -e go; do sleep 0.05; done"


@pytest.fixture
def ann(terminals):
    terminals["ann"]("init")
    return terminals["ann"]


class Follower:
    """`party log --follow --json`."""

    def __init__(self, party, seq):
        self.process = party.start("log", seq, "--follow", "--json")
        self.steps = []

    def until(self, kind, text=""):
        while line := self.process.stdout.readline():
            self.steps.append(step := json.loads(line))
            if step["kind"] == kind and text in step["text"]:
                return step
        raise AssertionError(f"it ended after {self.steps}: {self.process.stderr.read()}")

    def to_end(self):
        self.steps += map(json.loads, self.process.stdout)
        assert self.process.wait() == 0, self.process.stderr.read()
        return self.steps


def send(party, to, text, *options):
    return party.one("send", "--to", to, text, *options)["seq"]


def texts(steps, kind="text"):
    return [step["text"] for step in steps if step["kind"] == kind]


def answers(party):
    return [one["body"] for one in party.all("history") if one["kind"] == "answer"]


def last_prompt(mock):
    return json.dumps([request["body"] for request in mock.requests if request["body"]][-1])


def on_the_relay(party):
    return b"".join(path.read_bytes() for path in (party.home / "relay").glob("relay.db*"))


def is_in_the_journal(party, seq):
    (path,) = party.home.glob("runners/*/journal.db")
    with closing(sqlite3.connect(path)) as journal:
        return journal.execute("SELECT 1 FROM turns WHERE seq = ?", [seq]).fetchall()


def kill_relay(party):
    os.kill(folder.running(party.home / "relay").pid, signal.SIGKILL)


def test_a_commands_lines_are_joined_part_way_outlast_the_relay_and_are_sealed(ann):
    ann.serve(*SHELL)
    script = f"seq 3 | sed s/^/private-/ >&2; {UNTIL_GO}; printf 'the e''nd' >&2; echo answer"
    seq = send(ann, "sh", script)
    first = Follower(ann, seq)
    first.until("text", "private-3")
    assert texts(ann.all("log", seq)) == ["private-1", "private-2", "private-3"]
    kill_relay(ann)
    (ann.root / "go").touch()

    whole = ["private-1", "private-2", "private-3", "the end"]
    assert texts(first.to_end()) == whole
    answer = ann.one("why", seq)["answer_seq"]
    assert texts(ann.all("log", answer)) == whole
    assert b"private-2" not in on_the_relay(ann)
    ann("redact", seq)
    erased = ann.run("log", seq)
    assert (erased.out, "erased" in erased.err) == ("", True)


def test_steps_that_end_without_an_answer_say_why(ann):
    ann.serve(*SHELL)
    followed = ann.run("log", send(ann, "sh", "echo begun >&2; exit 3"), "--follow")
    assert "begun" in followed.out and "sh: failed, command failed" in followed.err
    assert not ann.run("log", send(ann, "sh", "echo begun >&2; id"), "--follow").err


def test_a_flood_keeps_its_start_and_its_end_and_stays_text(ann):
    ann.serve(*SHELL)
    flood = "yes | head -c 50000000; head -c 3000000 /dev/urandom"
    noise = r"printf '\033[31mred\033[0m \033]0;title\007start\n'"
    asked = ann.run("ask", "--to", "sh", "--verbose", f"({noise}; {flood}; echo; echo end) >&2; id")
    assert asked.status == 0 and asked.out.startswith("uid=")
    lines = [line.partition(" ")[2] for line in asked.err.splitlines()]
    assert (lines[0], lines[-2]) == ("red start", "end")
    assert "left out" in asked.err and "\x1b" not in asked.err
    assert len(on_the_relay(ann)) < 6 * limits.MIB


def test_five_thousand_lines_are_all_there_as_soon_as_the_answer_is(ann):
    ann.serve(*SHELL)
    seq = ann.one("ask", "--to", "sh", "seq -f 'compiling module %g of many' 5000 >&2; id")["seq"]
    wanted = [f"compiling module {number} of many" for number in range(1, 5001)]
    assert texts(ann.all("log", seq)) == wanted


def test_a_steer_to_a_command_is_its_next_request(ann):
    ann.serve(*SHELL)
    seq = send(ann, "sh", f"echo begun >&2; {UNTIL_GO}; echo first")
    Follower(ann, seq).until("text", "begun")
    steer = ann.one("steer", seq, "echo second")["seq"]
    (ann.root / "go").touch()
    Follower(ann, steer).to_end()
    assert answers(ann) == ["first", "second"]
    assert ann.one("why", steer)["steer"] == "missed"


@both
def test_a_models_turn_is_watched_and_steered_and_has_one_answer(ann, mock, cli):
    ann.serve("--runner", cli)
    command = f"echo pri''vate; {UNTIL_GO}"
    seq = send(ann, cli, f"[[steps say looking ;; run {command} ;; again]]")
    follower = Follower(ann, seq)
    assert command in follower.until("tool")["text"]
    eventually(lambda: command in (ann.one("why", seq)["activity"] or ""))
    assert command in ann("who")
    assert "pri" not in ann.one("why", seq)["story"], "the relay has only the tool's name"

    steer = ann.one("steer", seq, "turn left [[say went left]]")["seq"]
    (ann.root / "go").touch()
    steps = follower.to_end()
    assert texts(steps, "steer") == ["turn left [[say went left]]"]
    assert "".join(texts(steps)) == "lookingwent left"
    assert answers(ann) == ["went left"]
    assert "taken by the turn" in ann("why", steer)
    assert ann("ask", "--reply-to", seq, "--to", cli, "[[recall]]").count("turn left") == 1
    assert "►" in ann("log", seq)


@both
def test_a_steer_that_says_now_stops_the_step(ann, cli):
    ann.serve("--runner", cli)
    seq = send(ann, cli, f"[[run {UNTIL_GO}]]")
    follower = Follower(ann, seq)
    follower.until("tool")
    ann("steer", seq, "--now", "[[say stopped]]")
    follower.to_end()
    assert answers(ann) == ["stopped"]


@pytest.mark.parametrize("taken", [False, True])
def test_a_steer_outlasts_its_runner_and_the_relay_and_is_given_once(ann, mock, taken):
    runner = ann.serve("--runner", "claude")
    seq = send(ann, "claude", f"[[run {UNTIL_GO}]]")
    follower = Follower(ann, seq)
    follower.until("tool")
    steer = ann.one("steer", seq, *["--now"] * taken, f"turn left [[run : again; {UNTIL_GO}]]")
    if taken:
        follower.until("tool", "again")
    runner.kill()
    runner.wait()
    kill_relay(ann)
    (ann.root / "go").touch()
    ann.serve("--runner", "claude")

    assert len(texts(follower.to_end(), "steer")) <= 1
    assert last_prompt(mock).count("turn left") == 1
    assert ann.one("why", steer["seq"])["steer"] == "taken"
    assert ann.one("why", seq)["state"] in ("replied", "acknowledged")


@both
def test_a_steer_that_the_cli_took_as_its_runner_died_is_not_given_again(ann, mock, cli):
    runner = ann.serve("--runner", cli)
    seq = send(ann, cli, "[[steps run true ;; hold ;; say wrong]]")
    follower = Follower(ann, seq)
    follower.until("result")
    steer = ann.one("steer", seq, "turn left [[sleep 3]]")["seq"]
    eventually(lambda: is_in_the_journal(ann, steer))
    ann("why", steer)
    runner.send_signal(signal.SIGSTOP)
    mock.released.set()
    eventually(lambda: "turn left" in last_prompt(mock))
    runner.kill()
    runner.wait()
    ann.serve("--runner", cli)

    assert len(texts(follower.to_end(), "steer")) == 1
    assert last_prompt(mock).count("turn left") == 1
    assert f"told in {steer} still holds" in last_prompt(mock)
    assert ann.one("why", steer)["steer"] == "taken"


def test_new_starts_a_fresh_session_and_the_next_request_does_not(ann, mock):
    ann.serve("--runner", "claude")
    ann("ask", "@claude one [[say a]]")
    assert "[[say a]]" in ann("ask", "@claude [[recall]]")
    assert ann("ask", "--new", "@claude [[recall]]") == "(nothing)\n"


def make_at_home(party, cli):
    """As if its user had answered the CLI's first questions before."""
    if cli == "codex":
        with (Path(party.env["CODEX_HOME"]) / "config.toml").open("a") as config:
            config.write(f'\n[projects."{party.root}"]\ntrust_level = "trusted"\n')
        return
    path = Path(party.env.get("CLAUDE_CONFIG_DIR", party.env["HOME"])) / ".claude.json"
    known = {
        "hasCompletedOnboarding": True,
        "customApiKeyResponses": {"approved": [party.env["ANTHROPIC_API_KEY"][-20:]]},
        "projects": {str(party.root): {"hasTrustDialogAccepted": True}},
    }
    path.write_text(json.dumps(json.loads(path.read_text()) | known))


def enter(terminal, text):
    """As a paste, since codex takes an Enter that follows fast typing for part of one."""
    terminal.run("set-buffer", text, ";", "paste-buffer", "-p")
    terminal.wait_for(text)
    terminal.press("Enter")


def fake_cli(party, name, script):
    """Stands in for the CLI's own interface, which the runner, started before, never sees."""
    (programs := party.home.parent / "programs").mkdir(exist_ok=True)
    (programs / name).write_text(f"#!/bin/sh\n{script}\n")
    (programs / name).chmod(0o755)
    return {"PATH": f"{programs}:{party.env['PATH']}"}


def test_an_open_session_holds_its_thread_and_no_other(ann):
    ann.serve("--runner", "claude", "--worktree")
    first = ann.one("ask", "@claude [[run pwd]]")

    env = fake_cli(ann, "claude", f'pwd; echo "$@"; cd {ann.root}; {UNTIL_GO}; exit 7')
    opened = ann.start("open", first["answer_seq"], env=env)
    assert opened.stdout.readline().strip() == first["answer"].strip()
    assert opened.stdout.readline().startswith("--resume ")
    assert "open already" in ann.run("open", first["seq"], env=env).err

    held = send(ann, "claude", "[[say later]]", "--reply-to", first["seq"])
    assert ann("ask", "@claude [[say elsewhere]]") == "elsewhere\n"
    assert ann.one("why", held)["state"] == "claimed"
    (ann.root / "go").touch()
    assert opened.wait() == 7 and "Warning" not in opened.stderr.read()
    Follower(ann, held).to_end()
    assert answers(ann)[-1] == "later"


def test_a_request_opens_its_own_session_and_not_during_a_colleagues_turn(terminals):
    """What the owner edited in their worktree meanwhile would be in the colleague's change."""
    ann, cy = terminals["ann"], terminals["cy"]
    _, printed = ann.relay("--listen", "127.0.0.1:0", "--org", "acme")
    ann("join", printed["invite"], "--name", "ann")
    cy("join", ann("invite").strip(), "--name", "cy")
    ann.serve("--runner", "claude", "--worktree")
    ann("allow", "cy", "claude", "--access", "workspace-write")
    first = ann.one("ask", "@claude [[run pwd]]")
    theirs = send(
        cy, "claude", f"[[run echo more >> README; {UNTIL_GO}]]", "--reply-to", first["seq"]
    )
    follower = Follower(ann, theirs)
    follower.until("tool")

    env = fake_cli(ann, "claude", "echo private > notes")
    meanwhile = ann.run("open", first["seq"], "--yes", env=env)
    (Path(first["answer"].strip()) / "go").touch()
    follower.to_end()
    change = cy("diff", theirs)
    assert "+more" in change and "private" not in change
    assert meanwhile.status == 1 and "A turn is running" in meanwhile.err

    env = fake_cli(ann, "claude", 'echo "$@"')
    own, others = (ann.run("open", seq, "--yes", env=env) for seq in (first["seq"], theirs))
    assert own.out != others.out, "each opens its own session, though both have read the first"
    assert "cy@acme" not in own.err and "cy@acme" in others.err


def test_a_colleague_sees_only_tools_and_opening_their_session_warns(terminals):
    ann, cy = terminals["ann"], terminals["cy"]
    _, printed = ann.relay("--listen", "127.0.0.1:0", "--org", "acme")
    ann("join", printed["invite"], "--name", "ann")
    cy("join", ann("invite").strip(), "--name", "cy")
    ann.serve("--runner", "claude")
    seq = cy.one("ask", "@claude [[steps say hm ;; read README ;; say read]]")["seq"]

    assert [(step["kind"], step["text"]) for step in cy.all("log", seq)] == [("tool", "Read")]
    assert "A shop." in texts(ann.all("log", seq), "result")[0]
    refused = cy.run("open", seq)
    assert refused.status == 3 and "Only ann, who owns claude@acme, can open" in refused.err
    env = fake_cli(ann, "claude", "echo opened")
    unasked = ann.run("open", seq, env=env)
    assert (unasked.status, unasked.out) == (1, "") and "--yes" in unasked.err
    opened = ann.run("open", seq, "--yes", env=env)
    assert "has read text from cy@acme" in opened.err and opened.out == "opened\n"


def test_opening_says_why_the_owners_older_messages_are_in_doubt(ann):
    ann("send", "written before there was an agent")
    ann.serve("--runner", "claude")
    seq = ann.one("ask", "@claude [[say hello]]")["seq"]

    warned = ann.run("open", seq, "--yes", env=fake_cli(ann, "claude", "true")).err

    assert "what you wrote before it was made" in warned and "text from" not in warned


def test_a_session_is_opened_on_a_linked_machine(terminals):
    laptop, box = terminals["ann"], terminals["box"]
    _, printed = laptop.relay("--listen", "127.0.0.1:0", "--org", "acme")
    laptop("join", printed["invite"], "--name", "ann")
    box("join", laptop.one("invite", "--machine", "box")["invite"])
    box.serve("--runner", "claude", "--name", "claude")
    seq = laptop.one("ask", "@claude [[say hi]]")["seq"]
    elsewhere = laptop.run("open", seq, "--as", "ann").err
    assert f"on box, in ~/project. Run `party open {seq} -c general` there" in elsewhere
    assert (
        box("open", seq, "-c", "general", env=fake_cli(box, "claude", "echo opened")) == "opened\n"
    )


@both
def test_a_person_goes_on_in_the_clis_own_interface_and_the_thread_from_there(ann, mock, cli):
    ann.serve("--runner", cli)
    first = ann.one("ask", f"@{cli} [[say the first answer]]")
    make_at_home(ann, cli)
    with Tmux([*PARTY, "open", first["seq"]], ann.env, cwd=ann.home.parent) as terminal:
        terminal.wait_for("the first answer")
        enter(terminal, "the word is quince [[drip 3 0]]")
        terminal.wait_for("w1 w2 w3")
        enter(terminal, "/quit" if cli == "codex" else "/exit")
        terminal.wait_for("ended 0")
    second = ann.one("ask", "--reply-to", first["answer_seq"], "[[recall]]")
    assert "quince" in second["answer"]
    assert second["cost_usd"] == first["cost_usd"], "what the person spent is not the turn's"


def test_the_digest_says_what_happened_since_the_last_one(ann):
    ann.serve(*SHELL)
    ann("ask", "--to", "sh", "echo more >> README; echo edited")
    ann.run("ask", "--to", "sh", "exit 3")
    ann("ask", "--to", "sh", "party send '@ann look' > /dev/null")
    found = ann.one("digest")
    assert (found["answered_count"], found["failed_count"], found["changed_count"]) == (1, 1, 1)
    assert [(one["agent"][:3], one["requests"]) for one in found["spent"]] == [("sh@", 3)]
    first = ann("digest")
    for words in "mentioned you", "command failed", "answered in", "1 file +1", "3 requests":
        assert words in first
    assert "Answered" not in ann("digest") and "mentioned you" in ann("digest")
    assert "Answered" in ann("digest", "--since", "1h")
    assert ann.run("digest", "--since", "soon").status == 2
