"""The command with which a start-up check sees that a sandbox runs, and confines."""

import shlex
from pathlib import Path

from runner.harness.base import Tier


def looking_into(hidden: Path) -> str:
    # The mark is in two parts, so that an error which quotes the command does not hold it.
    return f"touch written; ls {shlex.quote(str(hidden))} || printf is-%s confined"


def went_as_promised(output: str, workspace: Path, tier: Tier) -> bool:
    """The mark may be anywhere, even in the middle of a complaint on standard error."""
    wrote = (workspace / "written").exists()
    return "is-confined" in output and wrote == (tier == "workspace-write")
