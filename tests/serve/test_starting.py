"""Which agent `party serve` serves, and what it refuses before it starts."""

import json
import os
import sqlite3
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from relay import names
from relay.protocol.channels import CreateChannel
from relay.protocol.chat import Who
from relay.protocol.work import Why
from runner.harness.registry import HARNESSES
from runner.serve.state import journal
from runner.serve.status_page import api_url, outage
from tests.serve.machines import SHELL, ask, outcome, request


async def members(ann, channel="general"):
    return {member.name: member for member in await ann.call(Who(channel))}


async def test_a_human_gets_an_agent_named_after_the_runner_and_keeps_it(ann, machines):
    machine = await machines(ann)
    await machine.serve()
    await machine.serve()

    served = [member for member in (await members(ann)).values() if member.via == "serve"]

    assert [(member.name, member.account) for member in served] == [("command", "acme:ann")]


@pytest.mark.parametrize("taken_by", ["a colleague", "another machine of one's own"])
async def test_the_host_is_added_to_a_default_name_that_is_taken(ann, machines, relay, taken_by):
    await relay.agent(await relay.human("cy") if taken_by == "a colleague" else ann, "command")

    await (await machines(ann)).serve()

    name = names.from_label(f"command-{os.uname().nodename.split('.')[0]}", "")
    assert (await ask(ann, "echo hi", to=name)).answer == "hi"


async def test_named_channels_are_joined_and_only_they_are_served(ann, machines):
    await ann.call(CreateChannel("ops"))
    await (await machines(ann)).serve("#ops", "--name", "bob", *SHELL)
    elsewhere = await ann.send("general", "echo no", to=["bob"])

    assert (await ann.ask("ops", "echo hi", to=["bob"]))[0].answer == "hi"
    assert (await ann.call(Why("general", elsewhere.seq)))[0].state == "queued"


@pytest.mark.parametrize(
    ("words", "status", "hint"),
    [
        (("--access", "read-only", *SHELL), 2, "without a sandbox"),
        (
            ("--allow-host", "example.org", *SHELL),
            2,
            "--allow-host is for --runner claude or codex",
        ),
        (("--worktree", *SHELL), 2, "git init"),
        (("--workspace", "nowhere", *SHELL), 2, "not a folder"),
        (("--env", "KEY=sesame", *SHELL), 2, "give --env KEY."),
        (("--turn-timeout", "nan", *SHELL), 2, "not a length of time"),
        (("--turn-timeout", "0", *SHELL), 2, "must be from"),
        (("--outage-url", "file:///status", *SHELL), 2, "status page's address"),
        (("--runner", "codex", "--session", "last"), 2, "a UUID"),
        (("genral", *SHELL), 1, "general"),
        (("--runner", "command"), 1, "no command to run"),
        (("--runner", "claude"), 1, "npm install"),
    ],
)
async def test_a_runner_that_cannot_work_says_why_and_makes_no_agent(
    ann, machines, words, status, hint
):
    machine = await machines(ann, **({"PATH": "/nowhere"} if "claude" in words else {}))

    refused = await machine.refusal(*words)

    assert refused[0] == status and hint in refused[1], refused[1]
    assert set(await members(ann)) == {"ann", "bob", "api", "api-tests"}


@pytest.mark.parametrize("folder", ["the home", "above it", "/"])
async def test_the_workspace_never_defaults_to_a_folder_that_holds_the_home(machine, folder):
    home = machine.party.root
    cwd = {"the home": home, "above it": home.parent, "/": "/"}[folder]

    status, message = await machine.refusal(*SHELL, cwd=cwd)

    assert status == 2 and "--workspace" in message


async def test_a_journal_from_a_newer_version_or_a_damaged_one_is_left_alone(machine):
    await (await machine.serve()).kill()
    (path,) = machine.home.glob("runners/*/journal.db")
    with closing(sqlite3.connect(path)) as db:
        db.execute(f"PRAGMA user_version = {journal.VERSION + 1}")
    assert "Upgrade party-tui" in (await machine.refusal(*SHELL))[1]

    path.write_text("not a database" * 100)

    assert "move its folder away" in (await machine.refusal(*SHELL))[1]
    assert path.read_text() == "not a database" * 100


@pytest.fixture
def status_page():
    class Page(BaseHTTPRequestHandler):
        def do_GET(self):
            server.paths.append(self.path)
            self.send_response(200)
            self.end_headers()
            status = {"indicator": server.indicator, "description": "Elevated errors"}
            page = {"status": status, "components": server.components}
            self.wfile.write(json.dumps(page if server.indicator else []).encode())

    with HTTPServer(("127.0.0.1", 0), Page) as server:
        server.components = []
        server.paths, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        yield server
        server.shutdown()


async def test_work_is_held_for_as_long_as_the_status_page_reports_an_outage(
    ann, machine, status_page
):
    status_page.indicator = "major"
    await machine.serve("--outage-url", status_page.url, *SHELL)
    assert not status_page.paths
    seq = await request(ann, "echo hi")
    await ann.until(Why("general", seq), lambda stories: stories[0].reason == "outage")

    status_page.indicator = "none"

    answer = await outcome(ann, seq)
    assert (answer.answer, answer.attempts) == ("hi", 1)
    assert set(status_page.paths) == {"/api/v2/summary.json"}


@pytest.mark.parametrize("indicator", ["minor", None], ids=["minor", "unreadable"])
async def test_a_status_page_holds_nothing_else(ann, machine, status_page, indicator):
    status_page.indicator = indicator
    await machine.serve("--outage-url", status_page.url, *SHELL)

    assert [(await ask(ann, "echo hi")).answer for _ in range(2)] == ["hi", "hi"]
    assert len(status_page.paths) == 1


@pytest.mark.parametrize(
    ("overall", "component", "held"),
    [
        ("major", "operational", False),
        ("major", "partial_outage", True),
        ("minor", "partial_outage", False),
        ("minor", "major_outage", True),
    ],
)
def test_the_clis_own_component_decides(status_page, overall, component, held):
    status_page.indicator = overall
    status_page.components = [
        {"name": "claude.ai", "status": "major_outage"},
        {"name": "Claude Code", "status": component},
    ]
    url = api_url(status_page.url)
    assert bool(outage(url, HARNESSES["claude"].status_components)) == held
    assert bool(outage(api_url(f"{status_page.url}#claude code"), ())) == held
