"""A command's time is mostly imports, so each is held to those that it needs."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

NEVER_FOR_ONE_CALL = {
    *("asyncio", "keyring", "platformdirs", "textual", "rich", "shtab", "sqlite3", "subprocess"),
    *("cryptography", "nacl", "relay.server", "relay.client", "relay.protocol.events"),
    *(
        "typing_extensions",
        "inspect",
        "importlib.metadata",
        "http.client",
        "party_tui.cli.framework.attachments",
    ),
}
ONLY_FOR_WEBSOCKETS = {"websockets.sync", "ssl", "logging", "random", "shutil"}


def loaded(party, *words, entry="party", stdin=""):
    """The modules that a command has imported by the time it ends."""
    program = (
        "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr));"
        f"from party_tui.cli.main import {entry}; {entry}()"
    )
    done = subprocess.run(
        [sys.executable, "-c", program, *words],
        env=party.env,
        input=stdin,
        capture_output=True,
        text=True,
        check=True,
    )
    assert "isError" not in done.stdout
    return set(done.stderr.splitlines()[-1].split())


def test_a_command_on_its_own_relay_loads_no_websocket_client(ann):
    for words in "send @bob", "who", "history", "work", "why 1":
        modules = loaded(ann, *words.split())
        assert "relay.transport.unix" in modules
        assert not modules & {*NEVER_FOR_ONE_CALL, *ONLY_FOR_WEBSOCKETS}, words
        assert not modules & {"runner.harness", "party_tui.cli.framework.help"}, words


def test_listing_worktrees_starts_no_event_loop(ann):
    assert "asyncio" not in loaded(ann, "worktree", "list")


def test_a_command_on_another_relay_adds_only_that(sam):
    modules = loaded(sam, "send", "hello")
    assert "websockets.sync.client" in modules
    assert not modules & (NEVER_FOR_ONE_CALL - {"inspect"})  # for websockets' dataclasses


def test_a_first_tool_call_loads_no_more(ann):
    who = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "who"}}
    modules = loaded(ann, "mcp", "--as", "bob", stdin=json.dumps(who) + "\n")
    assert "relay.transport.unix" in modules
    assert not modules & {*NEVER_FOR_ONE_CALL, *ONLY_FOR_WEBSOCKETS, "relay.steps"}


def test_help_loads_no_command(machine):
    modules = loaded(machine("ann"), "--help")
    assert "party_tui.cli.framework.table" in modules
    assert not modules & {"party_tui.cli.commands", "relay.protocol", "hashlib", "runner"}


def test_serving_from_party_tui_loads_no_textual(machine):
    modules = loaded(machine("ann"), "--serve", "--help", entry="party_tui")
    assert "party_tui.cli.framework.table" in modules
    assert "textual" not in modules


@pytest.mark.parametrize(
    "use",
    [
        "from typing_extensions import Self",
        "import importlib.metadata as m; m.version('msgspec')",
        "import urllib.request; urllib.request.getproxies()",
        "from urllib.request import urlopen",
        "import platform, uuid; assert platform.python_version() and uuid.uuid4()",
        "from textwrap import dedent; assert dedent(' a') == 'a'",
        "import urllib.parse as p; assert p.urlsplit('ws://[::1]:1').hostname == '::1'",
        "import ipaddress as i; assert isinstance(i.ip_address('::1'), i.IPv6Address)",
    ],
)
def test_a_module_that_was_kept_from_a_library_is_whole_afterwards(use):
    start = "from party_tui.cli.framework import startup; startup.import_libraries()"
    subprocess.run([sys.executable, "-c", f"{start}; {use}"], check=True)


def test_the_usual_home_is_where_platformdirs_has_it_and_costs_no_import(machine):
    party = machine("ann", PARTY_HOME="")
    where = "import platformdirs; print(platformdirs.user_data_path('party-tui'), end='')"
    party.home = Path(
        subprocess.check_output([sys.executable, "-c", where], env=party.env, text=True)
    )
    party("init")
    assert (party.home / "identities.json").exists()
    assert ("platformdirs" in loaded(party, "who")) == (sys.platform != "linux")


def test_a_runner_that_seals_steps_stays_small():
    seal = "from relay.proofs.keys import seal; seal(b'key', b'step', b'')"
    program = f"import sys, runner.serve.loop; {seal}; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"runner.worktrees", "runner.changes", "cryptography"} & set(modules)
