"""How a checkout differs from the files that a change started from."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from runner.changes import git, patch
from runner.changes.applying import safety
from runner.changes.applying.checkout import Checkout
from runner.changes.patch import FILE, FileDiff


def edits_since(files: Sequence[FileDiff], folder: Path) -> list[FileDiff]:
    """In those of its files that are new, or whose old version the repository has. This blocks."""
    repository = git.checkout_at(folder)
    safety.check_files(files, repository)
    with TemporaryDirectory(prefix="party-") as temporary:
        scratch = git.Scratch(Path(temporary), repository)
        scratch.create()
        known = scratch.sizes(file.old_id for file in files if file.old_id)
        usable = [file for file in files if not file.old_path or file.old_id in known]
        old = {
            file.old_path: (file.old_mode or FILE, file.old_id)
            for file in reversed(usable)  # so a file that occurs twice gets its first version
            if file.old_path and file.old_id
        }
        now = Checkout(scratch).read(path for file in usable for path in file.paths)
        return patch.parse(scratch.diff(old, now))
