"""A linked machine and an agent's settings, from the shell and with the real CLIs."""

import json
import plistlib
import sqlite3
import subprocess
from contextlib import closing

import pytest

from tests.party import Party
from tests.support import PATIENCE

ECHO = "--runner", "command", "--", "pwd"


@pytest.fixture
def pair(tmp_path):
    """The owner's laptop, and a machine that is linked to it."""
    with Party(tmp_path / "laptop") as laptop, Party(tmp_path / "box") as box:
        relay = laptop.start("relay", "--listen", "127.0.0.1:0", "--org", "acme")
        laptop("join", json.loads(relay.stdout.readline())["invite"], "--name", "ann")
        box("join", laptop.one("invite", "--machine", "Box")["invite"])
        yield laptop, box


def serve(machine, folder, *words):
    (folder := machine.root / folder).mkdir(parents=True, exist_ok=True)
    process = machine.start("serve", "--json", *(words or ECHO), cwd=folder)
    line = process.stdout.readline()
    assert line, process.stderr.read()
    return process, json.loads(line)["serving"].partition("@")[0]


def member(party, name):
    return next(one for one in party.all("who") if one["name"] == name)


def test_each_folder_gets_an_agent_that_checks_its_owners_proofs(pair):
    laptop, box = pair
    laptop("agent", "add", "command-shop")
    (shop := box.root / "shop").mkdir()
    subprocess.run(["git", "init", "-q", "-b", "topic"], cwd=shop, check=True)
    runners = [serve(box, folder) for folder in ("shop", "a/api", "b/api")]
    names = [name for _, name in runners]
    assert names == ["command-shop-Box", "command-api", "command-api-Box"]
    for name, folder in zip(names, ("shop", "a/api", "b/api"), strict=True):
        assert laptop("ask", f"@{name} where?").strip() == str(box.root / folder)
    found = member(laptop, names[0])
    assert (found["machine"], found["folder"], found["branch"]) == ("box", "~/shop", "topic")
    assert "command, unsandboxed  box:~/shop on topic" in laptop("who")

    runners[2][0].terminate()
    runners[2][0].wait(PATIENCE)
    assert serve(box, "b/api")[1] == names[2]
    for words in ("who",), ("send", "hi"), ("invite",), ("agent", "set", names[0], "--model", "x"):
        assert box.run(*words, "--json").error == "forbidden"
    assert box.run("agent", "add", "x", "-c", "private", "--json").error == "forbidden"
    assert [one["state"] for one in box.all("doctor") if "ox" in one["subject"]].count("error") == 0


def test_diff_and_log_read_there_as_the_agent_whose_turn_it_was(pair):
    laptop, box = pair
    serve(box, "idle")
    (shop := box.root / "shop").mkdir()
    subprocess.run(["git", "init", "-q"], cwd=shop, check=True)
    _, name = serve(box, "shop", "--runner", "command", "--", "sh", "-c", "echo new > a; echo done")
    seq = laptop.one("ask", f"@{name} go")["seq"]
    assert "+new" in box("diff", seq)
    assert box("log", seq) == box("log", seq, "--as", name)


def test_an_agent_of_this_home_that_has_not_signed_in_is_not_said_to_need_a_link(pair):
    laptop, _ = pair
    laptop("agent", "add", "bob")
    for words in ("doctor",), ("key", "list"):
        with closing(sqlite3.connect(laptop.home / "relay" / "relay.db")) as db, db:
            db.execute("DELETE FROM token_keys")  # as after an upgrade
        said = laptop.run(*words).out
        assert "bob@acme" in said and "invite --agent" not in said
    assert "agent of ann@acme" in laptop("who")


def test_revoking_stops_its_runners_and_a_new_link_brings_its_agents_back(pair):
    laptop, box = pair
    runner, name = serve(box, "shop")
    assert name in laptop("revoke", "machine", "box")
    assert runner.wait(PATIENCE) == 3
    assert box.run("serve", "--workspace", "shop", *ECHO).status == 3

    laptop("key", "replace", "--yes")
    box("join", laptop.one("invite", "--machine", "box")["invite"])
    assert serve(box, "shop")[1] == name
    assert laptop("ask", f"@{name} where?").strip() == str(box.root / "shop")
    assert "old key" not in laptop("machines")
    assert "party invite --machine box" in laptop("key", "replace", "--yes")


@pytest.mark.parametrize("format", ["systemd", "launchd"])
def test_services_are_installed_listed_and_removed_by_folder(pair, format):
    laptop, box = pair
    service = "service", "runner", "--format", format
    for folder in "shop", "100% blog":
        (box.root / folder).mkdir()
        install = box.start(*service, "--install", "--", *ECHO, cwd=box.root / folder)
        assert install.wait(PATIENCE) == 0, install.stderr.read()
    blog, shop = box.all(*service, "--list")
    assert (shop["name"], blog["folder"]) == ("party-command-shop", str(box.root / "100% blog"))
    assert box.all(*service, "--list", env={"PARTY_HOME": str(box.root / "other")}) == []
    if format == "launchd":
        with open(shop["path"], "rb") as file:
            agent = plistlib.load(file)
        words, env = agent["ProgramArguments"], agent["EnvironmentVariables"]
        box.start(*words[words.index("serve") :], env=env, cwd=agent["WorkingDirectory"])
        assert laptop("ask", "@command-shop where?").strip() == str(box.root / "shop")
    box(*service, "--remove", "Command-Shop")
    assert box.all(*service, "--list") == [blog]
    assert box.run(*service, "--json", "--remove", "../../x").error == "not_found"


@pytest.mark.parametrize(
    ("cli", "model", "effort_of"),
    [
        ("claude", "claude-sonnet-4-6", lambda body: body["output_config"]["effort"]),
        ("codex", "gpt-5.5", lambda body: body["reasoning"]["effort"]),
    ],
)
def test_a_setting_holds_from_the_next_turn_in_the_same_session(
    terminals, mock, cli, model, effort_of
):
    laptop = terminals["laptop"]
    laptop("init")
    runner = laptop.serve("--runner", cli)

    def ask(text):
        laptop("ask", f"@{cli} {text}")
        return mock.requests[-1]["body"]

    first = ask("remember quince")
    assert first["model"] != model and first["model"] in member(laptop, cli)["model"]
    assert laptop.run("agent", "set", cli, "--model", model, "--effort", "huge").status == 2
    laptop("agent", "set", cli, "--model", model, "--effort", "Medium")
    second = ask("and now?")
    assert (second["model"], effort_of(second)) == (model, "medium")
    assert "quince" in json.dumps(second)
    assert f"{cli}, {model}, medium effort" in laptop("who")

    runner.terminate()
    runner.wait(PATIENCE)
    laptop("agent", "set", cli, "--effort", "high")
    laptop.serve("--runner", cli)
    third = ask("after a restart")
    assert (third["model"], effort_of(third)) == (model, "high")
    laptop("agent", "set", cli, "--model", "default", "--effort", "default")
    last = ask("as before")
    assert (last["model"], effort_of(last)) == (first["model"], effort_of(first))
