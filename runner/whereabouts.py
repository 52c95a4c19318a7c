"""Where an agent works, as its presence says it."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path

from relay.proofs.keys import Keys
from relay.protocol.machines import Describe
from relay.text import encodable, one_line
from runner import repository

_BRANCH = "ref: refs/heads/"


def describe(runner: str, folder: Path, keys: Keys | None) -> Describe:
    home = Path(os.path.expanduser("~")).resolve()
    shown = "~" / folder.relative_to(home) if folder.is_relative_to(home) else folder
    machine = (keys and keys.machine) or os.uname().nodename.partition(".")[0]
    return Describe(
        runner,
        machine=encodable(machine),
        folder=one_line(encodable(str(shown)), 300),
        branch=one_line(branch(folder), 120),
        in_place=True,
    )


def branch(folder: Path) -> str:
    """Empty outside a repository, or on no branch. Read, because git could run what a turn left."""
    with suppress(OSError, ValueError):
        if top := repository.top_of(folder):
            if (git := top / ".git").is_file():  # a worktree's, or a submodule's
                git = top / _first_line(git).removeprefix("gitdir: ")
            head = _first_line(git / "HEAD")
            name = head.removeprefix(_BRANCH) if head.startswith(_BRANCH) else ""
            return "" if name == ".invalid" else name  # as a reftable repository has it
    return ""


def _first_line(path: Path) -> str:
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW), "rb", 0) as file:
        return (file.read(4096) or b"").decode(errors="replace").partition("\n")[0].strip()
