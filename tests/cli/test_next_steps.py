"""What a command says is true, and the step that it names works as printed."""

import re
import shlex
import socket
import subprocess
import threading
from pathlib import Path

import pytest
from websockets.sync.server import serve

from relay import folder
from tests.support import eventually


def advised(text):
    """The words of the last command that it names."""
    return shlex.split(re.findall(r"`party ([^`]+)`", text)[-1])


def findings(party, subject):
    found = party.run("doctor", "--json", env={"PATH": ""}).objects
    return [one for one in found if one["subject"].startswith(subject)]


@pytest.fixture
def held(ann, sam):
    """Sam's request 1 to bob, which waits for Ann's decision 2."""
    ann("allow", "sam", "bob", "--access", "ask")
    sam("send", "@bob hello")
    assert ann.one("decision", "list")["seq"] == 2


@pytest.mark.parametrize(("name", "runner"), [("Codex-2", "codex"), ("codexer", "claude")])
def test_an_agent_named_after_a_cli_is_served_with_that_one(ann, name, runner):
    said = ann.run("agent", "add", name).err
    assert advised(said) == ["serve", "--name", name, "--runner", runner]


def test_answering_the_request_names_its_decision(ann, held):
    words = advised(ann.run("decision", "answer", 1, "deny").err)
    assert ann(*(word.replace("CHOICE", "deny") for word in words)).strip() == "Answered 2: deny"


def test_a_decision_of_a_cancelled_request_is_said_to_be_withdrawn(ann, sam, held):
    sam("cancel", 1)
    assert "Decision 2 was withdrawn" in ann.run("decision", "answer", 2, "once").err


def test_a_decision_and_its_answer_lead_to_the_steps_of_their_request(ann, held):
    assert advised(ann.run("log", 2).err)[:2] == ["why", "1"]
    ann("decision", "answer", 2, "once")
    assert ann.run("log", 3).err == "No steps yet.\n"


def test_an_answer_between_people_is_refused_under_the_number_that_was_typed(ann, sam):
    sam("send", "@ann lunch?")
    ann("reply", 1, "yes")
    assert "Message 2 follows from message 1, which asks no work" in ann.run("log", 2).err


def test_why_takes_the_recipient_as_its_neighbours_do(ann, sam):
    ann("send", "@bob @sam hello")
    assert ann.one("why", 1, "--to", "bob")["to"] == "bob@local"


def test_of_several_recipients_one_that_has_not_ended_is_suggested(ann):
    ann("agent", "add", "cat")
    ann("send", "@bob @cat hello")
    ann("cancel", 1, "--to", "bob")
    assert "`--to cat@local`" in ann.run("steer", 1, "left").err


def test_an_ask_with_no_terminal_says_that_it_waits_for_an_approval(ann, sam):
    ann("allow", "sam", "bob", "--access", "ask")
    asking = sam.start("ask", "@bob hello")
    assert asking.stderr.readline() == "bob@local waits for its owner to decide.\n"
    ann("decision", "answer", 2, "deny")
    assert "waits for" not in asking.communicate()[1]


def test_a_mention_of_my_agent_where_it_is_not_says_how_to_bring_it_in(ann):
    ann("channel", "create", "ops")
    ann(*advised(ann.run("send", "@Bob hello", "-c", "ops").err))
    ann("send", "@Bob hello", "-c", "ops")


def test_only_someone_with_another_identity_is_told_to_use_it(ann, sam):
    assert "--as" in ann.run("invite", "--as", "bob").err
    refused = sam.run("pause", "bob").err
    assert "agent's owner" in refused and "--as" not in refused


def test_a_second_wrapup_and_a_stale_one_lead_to_the_open_one(ann):
    ann("wrapup", "start", "done")
    assert "is open" in ann(*advised(ann.run("wrapup", "ready", 7).err))
    ann(*advised(ann.run("wrapup", "start", "also done", "--as", "bob").err))


def test_a_channel_given_without_its_flag_is_not_taken_for_a_text(ann):
    assert "named with -c" in ann.run("channel", "archive", "ops").err


def test_open_does_not_send_anyone_to_a_runner_that_is_not_there(ann):
    ann("send", "@bob hello")
    ann("read", 1, "--as", "bob")
    ann("reply", 1, "hi", "--as", "bob")
    assert "A live session or a program has none" in ann.run("open", 1).err


def test_doctor_finds_nothing_wrong_with_a_machine_that_only_has_a_relay(machine):
    vps = machine("vps")
    vps.start("relay", "--listen", "127.0.0.1:0").stdout.readline()
    assert [one["state"] for one in findings(vps, "home")] == ["ok"]


@pytest.mark.parametrize("kind", ["token", "invite"])
def test_revoking_what_is_not_there_names_the_list(ann, kind):
    assert advised(ann.run("revoke", kind, "abcdef12").err) == [kind, "list"]


def test_a_script_is_told_that_it_took_a_key_and_how_to_drop_it(ann, machine):
    box = machine("box")
    said = box.run("join", ann("invite", "--machine", "box")).err.splitlines()[0]
    assert "carried a key" in said
    box(*advised(said))
    assert not box.run("whoami", "--json").out


def test_a_rename_leaves_grants_proved_until_a_token_has_the_new_key(ann, sam):
    ann("allow", "sam", "bob")
    ann("rename", "rob", "--agent", "bob")
    assert not findings(ann, "grants")
    ann("agent", "token", "rob")
    assert findings(ann, "grants")


def test_doctor_names_a_token_that_has_no_key(ann):
    assert not findings(ann, "tokens")
    ann("agent", "token", "bob", "--no-key")
    (finding,) = findings(ann, "tokens")
    listed = ann(*advised(finding["fix"]))
    ann("revoke", "token", re.search(r"party revoke token (\w+)", listed)[1])
    assert not findings(ann, "tokens")


def test_doctor_names_a_service_that_the_first_release_wrote(ann):
    install = "service", "runner", "--install", "--format", "systemd", "--json"
    unit = Path(ann.run(*install, "--", "--runner", "claude").objects[0]["path"])
    assert not findings(ann, "service party-claude")
    unit.write_text(unit.read_text().replace("[Unit]\n", "[Unit]\nAfter=network.target\n"))
    assert findings(ann, "service party-claude")


def test_a_relay_refuses_a_tls_address_that_is_its_own_plain_one(machine):
    with socket.socket() as held:  # bound and not listening, so that only the relay can share it
        held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        held.bind(("127.0.0.1", 0))
        here = f"127.0.0.1:{held.getsockname()[1]}"
        refused = machine("ann").run("relay", "--listen", here, "--url", f"wss://{here}")
    assert "speaks no TLS" in refused.err and refused.status == 2


def test_a_relay_behind_a_proxy_says_that_it_needs_one(machine):
    relay = machine("ann").start("relay", "--listen", "127.0.0.1:0", "--url", "wss://party.example")
    relay.stdout.readline()
    relay.terminate()
    assert "only if a proxy at wss://party.example forwards" in relay.communicate()[1]


@pytest.mark.parametrize("options", [[], ["--worktree"], ["--workers", "2"]])
def test_the_owner_is_told_where_and_with_what_an_offline_agent_was_served(ann, options):
    (folder := ann.root / "shop").mkdir()
    git = ["git", "-c", "user.name=Ann", "-c", "user.email=ann@example.com"]
    for words in ["init", "-q"], ["commit", "--allow-empty", "-qm", "Start"]:
        subprocess.run([*git, *words], cwd=folder, env=ann.env, check=True)
    serving = ["serve", "--runner", "command", "--name", "bob", *options]
    runner = ann.start(*serving, "--", "cat", cwd=folder)
    ann("ask", "@bob hello")
    runner.terminate()
    runner.communicate()
    eventually(lambda: not any(one["wakeable"] for one in ann.all("who")))

    story = ann.one("why", ann.one("send", "@bob again")["seq"])

    assert story["next"] == shlex.join(["party", *serving])
    assert "shop: serve it there" in story["story"]


def test_open_tells_a_colleague_that_it_is_the_owners_to_do(ann, sam):
    ann("allow", "sam", "bob", "--access", "workspace-write")
    sam("send", "@bob hello")
    ann("read", 1, "--as", "bob")
    ann("reply", 1, "hi", "--as", "bob")
    assert "Only ann, who owns bob@local, can open" in sam.run("open", 1).err


def test_setting_a_model_says_how_to_see_that_a_runner_took_it(ann, held):
    said = ann.run("agent", "set", "bob", "--model", "opus")
    assert said.status == 0 and "older than 0.2.0" in said.err and advised(said.err) == ["who"]


def test_a_refusal_from_elsewhere_does_not_start_the_local_relay(ann):
    def babble(link):
        link.recv()
        link.send("hello")

    ann("relay", "stop")
    with serve(babble, "127.0.0.1", 0) as stranger:
        threading.Thread(target=stranger.serve_forever, daemon=True).start()
        link = f"ws://127.0.0.1:{stranger.socket.getsockname()[1]}/join/pty_{'0' * 32}"
        assert ann.run("join", link, "--json").error == "incompatible"
    assert not folder.running(ann.home / "relay")
