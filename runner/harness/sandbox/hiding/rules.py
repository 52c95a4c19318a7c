"""Who sees which files. docs/reference/sandbox.md has the same table."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec import Struct

from runner.harness.base import Turn
from runner.harness.sandbox import checkout, repositories
from runner.harness.sandbox.checkout import Checkout
from runner.harness.sandbox.hiding import stashed
from runner.harness.sandbox.hiding.copies import Copies
from runner.harness.sandbox.hiding.drafts import Drafts, beside_the_objects
from runner.harness.sandbox.hiding.history import UNREADABLE, Histories
from runner.harness.sandbox.hiding.layout import nested_checkouts
from runner.harness.sandbox.hiding.unshared import Unshared, stray_copies
from runner.harness.sandbox.repositories import Repository
from runner.harness.sandbox.secrets import SECRET_NAMES

# A turn's tier, and whether it is from the owner.
OWNER_READING = "read-only", True
OWNER_WRITING = "workspace-write", True  # in no row below
OTHERS_READING = "read-only", False
OTHERS_WRITING = "workspace-write", False

# What is hidden, and from whom.
ALL_SECRET_NAMES = {OWNER_READING, OTHERS_READING}
HISTORY_WITH_SECRETS = {OWNER_READING, OTHERS_READING}
GIT_CREDENTIALS = {OWNER_READING, OTHERS_READING, OTHERS_WRITING}
IGNORED_FILES_AND_UNCOMMITTED_SECRETS = {OTHERS_READING, OTHERS_WRITING}
THOSE_IN_THE_STASH = {OTHERS_WRITING}  # a reader goes without all of it, as drafts
DRAFTS_IN_GIT = {OTHERS_READING}

NO_COPY = (
    "git stores it together with stashed, staged or discarded work, and no copy without that could "
    f"be made. A copy needs room in TMPDIR, at most {repositories.TIMEOUT_S} seconds, and a "
    "repository in the workspace that borrows no objects"
)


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
    copies: dict[Path, Path] = {}  # by git folder, what stands in for its hidden objects
    why_no_history: str = ""  # a sentence, if git is left with no objects


class Rules:
    def __init__(self, home: Path, party_home: Path, scratch: Path) -> None:
        self._copies = Copies(scratch)
        self._histories = Histories()
        self._drafts = Drafts()
        self._unshared = Unshared(home, party_home)

    def hidden_from(self, turn: Turn, place: Place, env: Mapping[str, str]) -> Hidden:
        """It blocks."""
        who, writes = (turn.tier, turn.from_owner), turn.tier == "workspace-write"
        hidden, found = Hidden(), place.checkout
        if who == OWNER_WRITING:
            return hidden
        if who in ALL_SECRET_NAMES:
            hidden.names = SECRET_NAMES
        if who in IGNORED_FILES_AND_UNCOMMITTED_SECRETS:
            hidden.files = self._unshared.to_hide(
                place.workspace, env, writes=writes, allowed=place.opened, session=turn.session
            )
            hidden.in_git += stray_copies(hidden.files, found, env) if found else []
        if who in THOSE_IN_THE_STASH and found:
            hidden.in_git += stashed.to_hide(found, env)
        # The owner's turns skip no ignored folder, so a full search could keep them waiting.
        depth = 2 if turn.from_owner else None
        nested = nested_checkouts(place.top, skipping=hidden.files, depth=depth)
        parted: set[Path] = set()  # worktrees share their objects
        for one in repositories.with_submodules([found, *nested]):
            if who in GIT_CREDENTIALS and checkout.holds_credentials(one.common / "config"):
                hidden.in_git.append(one.common / "config")
            if who in HISTORY_WITH_SECRETS:
                drafts = who in DRAFTS_IN_GIT and one.common not in parted
                parted.add(one.common)
                self._hide_objects(hidden, Repository(one, env), place, drafts=drafts)
        return hidden

    def _hide_objects(self, hidden: Hidden, one: Repository, place: Place, *, drafts: bool) -> None:
        if drafts:
            hidden.in_git += beside_the_objects(one.common)
        try:
            why = self._histories.leak(one, place.denied)
            if drafts and not why:
                why = self._hide_drafts(hidden, one, place)
        except (OSError, subprocess.SubprocessError):  # what cannot be read may hold anything
            why = UNREADABLE
        if why:
            hidden.copies.pop(one.common, None)
            hidden.in_git += [one.objects, one.common / "lfs"]
            name = os.path.relpath(one.top, place.top)
            whose = "git's history" if name == "." else f"The history of {name[-50:]!r}"
            sentence = f"{whose} is hidden from this read-only turn, since {why}."
            hidden.why_no_history = hidden.why_no_history or sentence

    def _hide_drafts(self, hidden: Hidden, one: Repository, place: Place) -> str:
        """Returns why the history has to go with them, if it does."""
        parting = self._drafts.part(one)
        hidden.in_git += parting.files
        if one.objects in parting.files:
            is_inside = one.objects.is_relative_to(place.top)
            if not (copy := is_inside and self._copies.of(one, parting.shared)):
                return NO_COPY
            hidden.copies[one.common] = copy
        return ""

    def note_made(self, workspace: Path, session: str, env: Mapping[str, str]) -> None:
        """After someone else's writing turn, which may go on with the files it made. It blocks."""
        self._unshared.note_made(workspace, session, env)
