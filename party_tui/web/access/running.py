"""The address of this home's running `party web`, for the commands that make links to it."""

from __future__ import annotations

from pathlib import Path
from typing import BinaryIO

from relay.errors import Refusal
from runner import files

_FILE = "running"  # locked by the server, and holds its address


def claim(folder: Path) -> BinaryIO:
    """Held until the returned file is closed. Write the address to it once listening."""
    file = files.open_private(folder / _FILE)
    if not files.try_lock(file):
        file.close()
        where = (folder / _FILE).read_text()
        raise Refusal("in_use", f"This home's page is already being served, at {where}.")
    file.truncate(0)
    return file


def url(folder: Path) -> str | None:
    with files.open_private(folder / _FILE) as file:
        return None if files.try_lock(file) else (folder / _FILE).read_text() or None
