import base64
import re
import shlex
from datetime import datetime
from pathlib import Path

from tests.party import PARTY


def states(party, seq):
    return [(one["state"], one["reason"]) for one in party.all("why", seq)]


def test_work_can_be_explained_cancelled_and_retried(ann):
    seq = ann.one("send", "@bob build it")["seq"]
    assert re.search(r"-> bob +queued, offline.*build it", ann("work"))
    assert "Next: " in ann("why", seq)
    assert ann("cancel", seq, "--to", "bob").startswith("bob: cancelled")
    assert (len(ann.all("work")), len(ann.all("work", "--all"))) == (0, 1)
    assert ann("retry", seq).startswith("bob: queued")


def test_a_contract_is_accepted_answered_and_closed(ann):
    sent = ann.one("send", "@bob fix it", "--due", "2h")
    seq, due = sent["seq"], sent["deliveries"][0]["contract"]["due"]
    lead = datetime.fromisoformat(due) - datetime.fromisoformat(sent["ts"])
    assert round(lead.total_seconds() / 3600) == 2
    ann("accept", seq, "--as", "bob")
    assert "contract taken on, due" in ann("work")
    ann("reply", seq, "Fixed.", "--as", "bob")
    assert "Thanks" in ann.one("close", seq, "accepted", "-c", "general", "Thanks")["body"]
    assert ann.all("work") == []
    assert ann.run("send", "@bob fix it", "--due", "5:00").status == 2


def test_a_wrapup_closes_when_all_are_ready(ann):
    assert ann.one("wrapup", "status") == {"version": 0, "state": None}
    assert "not ready: bob" in ann("wrapup", "start", "Shipped")
    assert ann.one("wrapup", "cancel")["state"] == "void"
    version = ann.one("wrapup", "start", "Shipped", "--to", "bob")["version"]
    ann("wrapup", "ready", version, "--as", "bob")
    assert ann.one("wrapup", "status").items() >= {("version", 2), ("state", "closed")}


def test_only_the_owner_answers_a_decision_and_only_once(ann, sam):
    options = "--option", "yes", "--option", "no"
    asking = ann.start("decision", "ask", "Drop it?", *options, "--wait", "--as", "bob")
    seq = ann.one("watch", "--once")["seq"]
    assert "yours to answer" in ann("decision", "list")
    assert sam.run("decision", "answer", seq, "1").status == 3
    ann("decision", "answer", seq, "2")
    assert asking.communicate()[0] == "no\n"
    assert ann.run("decision", "answer", seq, "1", "--json").error == "already_decided"


def test_a_decision_in_another_channel_is_pointed_to_for_its_owner_alone(ann, sam):
    ann("channel", "create", "outage")
    ann("channel", "add", "bob", "-c", "outage")
    seq = ann.one("decision", "ask", "Drop it?", "--as", "bob", "-c", "outage")["seq"]
    advised = f"`party decision answer {seq} CHOICE -c outage`"

    assert advised in ann.run("decision", "answer", seq, "yes").err
    for _ in range(seq):  # now #general has a message of that number too
        ann("send", "hello")
    assert advised in ann.run("decision", "answer", seq, "yes").err
    assert "outage" not in sam.run("decision", "answer", seq, "yes").err


def test_a_token_that_never_had_the_key_is_to_be_revoked_once_replaced(ann):
    old = {one["id"] for one in ann.all("key", "list")}
    ann("agent", "token", "bob", "--no-key")
    [new] = {one["id"] for one in ann.all("key", "list")} - old
    assert f"has replaced it, party revoke token {new}" in ann("key", "list")
    assert "no key seen since it was made (" in ann("key", "list")


def test_a_charter_saved_on_windows_is_like_a_clean_one(ann):
    (ann.root / "charter.md").write_bytes("\ufeff# Rules\r\n\r\nBe kind.\r\n".encode())
    ann("charter", "set", "charter.md")
    assert ann("charter") == "# Rules\n\nBe kind.\n"
    assert ann.run("charter", "set", "-", "--json", stdin="").error == "empty"
    ann("charter", "sync")
    ann("role", "bob", "Owns the schema")
    assert "Owns the schema" in ann.one("charter", "show")["body"]
    assert ann.one("who", "schema")["name"] == "bob"


def test_editing_saves_the_charter_and_leaves_no_draft(ann):
    ann("charter", "edit", env={"EDITOR": "echo Mine. >>"})
    assert "Mine." in ann("charter")
    assert not list((ann.home / "drafts").iterdir())


def test_a_concurrent_edit_loses_neither_text(ann):
    rival = f"echo Theirs. | {shlex.join(PARTY)} charter set -"
    result = ann.run("charter", "edit", "--json", env={"EDITOR": f"{rival}; echo Mine. >>"})
    assert result.error == "charter_conflict"
    assert "Theirs." in ann("charter")
    assert "Mine." in Path(re.search(r"kept in (\S+);", result.err)[1]).read_text()


def test_a_piped_charter_that_is_refused_is_kept(ann):
    assert ann.run("charter", "set", "-", stdin="Mine.\n<!-- ap:division:end -->\n").status == 1
    (draft,) = (ann.home / "drafts").iterdir()
    assert draft.read_text().startswith("Mine.")


def test_a_channel_from_creation_to_archive(ann, sam):
    assert ann.one("channel", "create", "ops", "--party")["guard"] == 200
    for words in "add sam", "add bob", "moderator sam", "remove bob", "leave":
        ann("channel", *words.split(), "-c", "ops")
    assert [one["name"] for one in sam.all("who", "-c", "ops")] == ["sam"]
    assert sam.one("channel", "guard", "off", "-c", "ops")["guard"] == 0
    sam("channel", "archive", "-c", "ops")
    assert re.search("#ops .*archived", sam("channel", "list"))
    direct = ann.one("channel", "dm", "sam")["name"]
    assert ann.one("send", "psst", "-c", direct)["channel"] == direct


def test_a_mistyped_channel_is_an_error_with_a_suggestion(ann):
    for words in "history -c genral", "send hi -c genral", "watch genral", "watch genral --once":
        result = ann.run(*words.split())
        assert result.status != 0
        assert "general" in result.err


def test_pausing_holds_work(ann):
    seq = ann.one("send", "@bob go")["seq"]
    for target in ["bob"], []:
        ann("pause", *target)
        assert states(ann, seq) == [("queued", "paused")]
        ann("resume", *target)
        assert states(ann, seq) == [("queued", "offline")]


def test_a_budget_keeps_what_is_left_out(ann):
    ann("budget", "bob", "--usd", "2.5")
    assert "0 turns (no limit) this hour, $0.00 of $2.50" in ann("budget", "bob", "--turns", 0)
    assert ann.run("budget", "bob", "--usd", "nan").status == 2


def test_grants_are_set_listed_and_dropped(ann, sam):
    assert ann.one("allow", "*@globex", "bob")["level"] == "read-only"
    ann("block", "sam", "bob")
    assert {one["level"] for one in ann.all("grants", "bob")} == {"read-only", "blocked"}
    ann("allow", "sam", "bob", "--access", "default")
    assert ann("grants", "bob").split() == ["*@globex", "read-only"]
    assert sam.run("allow", "sam", "bob", "--access", "full").status == 3


def test_an_invite_is_listed_until_it_is_revoked(ann, machine):
    made = ann.run("invite", "--expires", "1h")
    assert "only on this machine" in made.err
    other = ann.one("invite")
    assert other["id"] in ann("invite", "list")
    ann("revoke", "invite", made.out)
    ann("revoke", "invite", other["id"])
    assert ann.all("invite", "list") == []
    assert machine("sam").run("join", made.out).status != 0


def test_a_guest_needs_a_channel_and_can_be_removed(ann, machine):
    assert ann.run("invite", "--org", "globex").status == 2
    gus = machine("gus")
    link = ann("invite", "--org", "globex", "-c", "general")
    assert gus.one("join", link)["address"] == "gus@globex"
    ann("revoke", "member", "gus@globex")
    assert gus.run("who").status == 3


def test_a_token_is_listed_by_id_and_revoked(ann, machine):
    box = machine("box")
    assert box.one("join", ann("invite", "--agent", "remote"))["kind"] == "agent"
    (token,) = [one for one in ann.all("token", "list") if one["member"].startswith("remote@")]
    ann("revoke", "token", token["id"])
    assert box.run("who").status == 3


def test_a_webhooks_secret_is_shown_once(ann):
    ann("relay", "stop")
    ann.start("relay", "--allow-webhook", "127.0.0.1").stdout.readline()
    secret = ann("webhook", "set", "http://127.0.0.1:9/private-path", "--agent", "bob").strip()
    assert 24 <= len(base64.b64decode(secret.removeprefix("whsec_"))) <= 64
    listed = ann("webhook", "list", "--json")
    assert "bob@" in listed
    assert secret not in listed
    ann("webhook", "remove", "--agent", "bob")
    assert ann.all("webhook", "list") == []


def test_a_block_of_an_org_names_whoever_there_keeps_a_grant(ann, sam):
    ann("allow", "sam", "bob", "--access", "workspace-write")

    left = ann.run("block", "*@local", "bob").err

    assert "sam@local keeps their own grant: workspace-write" in left
    assert ann.run(*shlex.split(left.split("`")[1])[1:]).err == ""
    assert {one["level"] for one in ann.all("grants", "bob")} == {"blocked"}
