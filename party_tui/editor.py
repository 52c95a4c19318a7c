"""The user's own editor."""

import os
from pathlib import Path

from relay.errors import Refusal


def run_editor(path: Path) -> None:
    import subprocess

    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    # As with git, the variable is a shell command, and the path only ever its argument.
    if status := subprocess.call(["sh", "-c", f'{editor} "$1"', "sh", path]):
        raise Refusal("editor", f"`{editor}` exited with {status}, so nothing was saved.")
