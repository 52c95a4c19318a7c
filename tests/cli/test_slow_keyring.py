import os
import sys

import keyring
import pytest

from runner.identity import tokens
from tests.cli import keyrings, test_identities


def test_forgetting_erases_a_token_that_a_slow_keyring_took_too(machine):
    ann = machine("ann", **test_identities.keyring("keyrings.FourSeconds"))
    ann("init")
    copies = [*ann.root.glob("keyring-party-tui-*"), *(ann.home / "tokens").iterdir()]
    assert len(copies) == 2
    ann("forget", "ann")
    assert not any(copy.exists() for copy in copies)


@pytest.mark.parametrize(
    ("platform", "terminal", "waits"),
    [("darwin", True, True), ("darwin", False, False), ("linux", True, False)],
)
def test_the_keychain_is_waited_for_at_a_terminal(monkeypatch, tmp_path, platform, terminal, waits):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PARTY_KEYRING", "")
    slow = keyrings.Slow() if waits else keyrings.Locked()
    monkeypatch.setattr(keyring.core, "_keyring_backend", slow)
    monkeypatch.setattr(tokens, "STORE_SECONDS", 0.05)
    monkeypatch.setattr(sys, "platform", platform)
    monkeypatch.setattr(os, "isatty", lambda descriptor: terminal)
    assert tokens.keyring_takes("slot", "pty_token") == waits
