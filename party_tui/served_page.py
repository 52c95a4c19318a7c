"""The address of this home's running `party web`, for whatever makes links to it."""

from __future__ import annotations

from pathlib import Path
from typing import BinaryIO

from relay.errors import Refusal
from runner import files
from runner.identity.home import Home


def claim(home: Home) -> BinaryIO:
    """Held until the returned file is closed. Write the address to it once listening."""
    file = files.open_private(_path(home))
    if not files.try_lock(file):
        file.close()
        where = _path(home).read_text()
        raise Refusal("in_use", f"This home's page is already being served, at {where}.")
    file.truncate(0)
    return file


def url(home: Home) -> str | None:
    if not _path(home).exists():
        return None
    with files.open_private(_path(home)) as file:
        return None if files.try_lock(file) else _path(home).read_text() or None


def _path(home: Home) -> Path:
    return home.path / "web" / "running"
