"""Whoever gets a home has all of its tokens, so revoking its human's must end them all."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from relay.errors import Refusal
from relay.protocol.members import TieTokens
from relay.protocol.session import hash_secret
from runner import files
from runner.identity.home import Home, Identity, Login


def tie_old_agents(home: Home, identity: Identity) -> None:
    """For a home from before keys, whose relay does not know which tokens are kept together."""
    for human in home.beside(identity):
        if human.kind == "human":
            with suppress(Refusal):
                files.replace(_reminder(home, human), b"")
    catch_up(home, identity)


def catch_up(home: Home, identity: Identity) -> None:
    """The relay may have been away, or too old, when the home got its keys."""
    stored = home.beside(identity)
    for human in stored:
        if not (reminder := _reminder(home, human)).exists():
            continue
        with suppress(Refusal, OSError):
            if hashes := [hash_secret(home.token(one)) for one in stored if one.kind == "agent"]:
                # With no key, or the runner on a second machine could make its own the owner's.
                with Login(home.locator(human.url), home.token(human)).connect() as client:
                    client.call(TieTokens(hashes))
            reminder.unlink()


def _reminder(home: Home, human: Identity) -> Path:
    return home.path / "untied" / human.slot
