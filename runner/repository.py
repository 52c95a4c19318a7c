"""Whether a folder is in a git repository, without running git."""

import os
from pathlib import Path


def top_of(folder: Path) -> Path | None:
    """The nearest folder, from this one upwards, that is a checkout."""
    return next(filter(_is_top, (folder, *folder.parents)), None)


def _is_top(folder: Path) -> bool:
    # Sandboxes put an empty `.git` where there is none, even in /tmp, and some leave it there.
    git = f"{folder}/.git"
    try:
        return os.path.lexists(f"{git}/HEAD") or (os.path.isfile(git) and os.path.getsize(git) > 0)
    except OSError:  # such a stand-in has just gone
        return False
