"""On a linked machine, each folder has an agent of its own for each CLI."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from relay import names
from relay.errors import Refusal
from runner import files
from runner.identity import enrolment
from runner.identity.home import Home, Identity

_NAMES_TRIED = 20


def ensure(home: Home, machine: Identity, runner: str, folder: Path, name: str | None) -> Identity:
    """The agent of that name, or else the folder's. It is made anew if its owner removed it."""
    with files.lock(home.path / "folders.lock"):
        note = _note(home, machine, runner, folder)
        if agent := home.agent_beside(machine, name or _read(note)):
            if enrolment.is_still_a_member(home, agent):
                return agent
            with home.login(machine).connect():  # unless it is the machine that was revoked
                home.forget(agent)
        if name:
            return enrolment.add_agent(home, machine, name)
        for name in itertools.islice(_free_names(home, machine, runner, folder), _NAMES_TRIED):
            try:
                agent = enrolment.add_agent(home, machine, name)
            except Refusal as refusal:
                if refusal.code != "name_taken":
                    raise
            else:
                files.replace(note, agent.key.encode())
                return agent
    raise Refusal("name_taken", "Every name that this folder suggests is in use. Give it one.")


def _free_names(home: Home, machine: Identity, runner: str, folder: Path) -> Iterator[str]:
    """claude-shop, claude-shop-MACHINE, claude-shop-2... but none that this home holds."""
    stem = names.from_label(f"{runner}-{folder.resolve().name}", runner)
    numbers = (f"-{number}" for number in itertools.count(2))
    for ending in itertools.chain(["", f"-{machine.name[:12]}"], numbers):
        name = stem[: names.LONGEST - len(ending)] + ending
        if not home.agent_beside(machine, name):
            yield name


def _note(home: Home, machine: Identity, runner: str, folder: Path) -> Path:
    place = os.fsencode(f"{machine.key} {runner} {folder.resolve()}")
    return home.path / "folders" / sha256(place).hexdigest()[:24]


def _read(note: Path) -> str:
    with suppress(FileNotFoundError):
        return note.read_text()
    return ""
