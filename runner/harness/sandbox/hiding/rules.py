"""Who sees which files. docs/reference/sandbox.md has the same table."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec import Struct

from runner.harness.base import Turn
from runner.harness.sandbox import checkout, repositories
from runner.harness.sandbox.checkout import Checkout
from runner.harness.sandbox.hiding import stashed
from runner.harness.sandbox.hiding.history import Histories
from runner.harness.sandbox.hiding.unreachable import Unreachable
from runner.harness.sandbox.hiding.unshared import Unshared, stray_copies
from runner.harness.sandbox.secrets import SECRET_NAMES

# A turn's tier, and whether it is from the owner. Their own writing turn is in no row.
OWNER_READING = "read-only", True
OTHERS_READING = "read-only", False
OTHERS_WRITING = "workspace-write", False

# What is hidden, and from whom.
ALL_SECRET_NAMES = {OWNER_READING, OTHERS_READING}
HISTORY_WITH_SECRETS = {OWNER_READING, OTHERS_READING}
GIT_CREDENTIALS = {OWNER_READING, OTHERS_READING, OTHERS_WRITING}
IGNORED_FILES_AND_UNCOMMITTED_SECRETS = {OTHERS_READING, OTHERS_WRITING}
THOSE_IN_THE_STASH = {OTHERS_READING, OTHERS_WRITING}
DRAFTS_IN_GIT = {OTHERS_READING}


class Place(Struct, frozen=True):
    workspace: Path
    top: Path
    checkout: Checkout | None
    opened: Sequence[Path]  # folders that the owner shares
    denied: tuple[str, ...]  # globs that the owner has forbidden


class Hidden(Struct):
    names: tuple[str, ...] = ()  # wherever they lie
    files: Sequence[Path] = ()  # and folders, of the workspace
    in_git: list[Path] = []


class Rules:
    def __init__(self, home: Path, party_home: Path) -> None:
        self._histories = Histories()
        self._unreachable = Unreachable()
        self._unshared = Unshared(home, party_home)

    def hidden_from(self, turn: Turn, place: Place, env: Mapping[str, str]) -> Hidden:
        """It blocks."""
        who, writes = (turn.tier, turn.from_owner), turn.tier == "workspace-write"
        hidden, found = Hidden(), place.checkout
        if who in ALL_SECRET_NAMES:
            hidden.names = SECRET_NAMES
        if who in IGNORED_FILES_AND_UNCOMMITTED_SECRETS:
            hidden.files = self._unshared.to_hide(
                place.workspace, env, writes=writes, allowed=place.opened
            )
            hidden.in_git += stray_copies(hidden.files, found, env) if found else []
        if who in THOSE_IN_THE_STASH and found:
            hidden.in_git += stashed.to_hide(found, env, writes=writes)
        if who in GIT_CREDENTIALS | HISTORY_WITH_SECRETS | DRAFTS_IN_GIT:
            for one in repositories.under(place.top, found, env):
                if who in GIT_CREDENTIALS and checkout.holds_credentials(one.common / "config"):
                    hidden.in_git.append(one.common / "config")
                if who in HISTORY_WITH_SECRETS and self._histories.leaks(one, place.denied):
                    hidden.in_git += [one.objects, one.common / "lfs"]
                if who in DRAFTS_IN_GIT:
                    hidden.in_git += self._unreachable.to_hide(one)
        return hidden
