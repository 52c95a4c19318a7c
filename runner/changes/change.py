"""A change, and the form in which it is stored and shared.

That form is a patch that `git apply` takes, below one line: `party-change 1 ` and the JSON of
what a patch cannot say. A patch with no such line is a change too.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from relay import limits
from relay.errors import Refusal
from runner.changes import patch
from runner.changes.patch import FileDiff, visible

Why = Literal["secret", "too_large", "repository", "unreadable", "later"]

CommitId = Annotated[str, Meta(pattern="^[0-9a-f]{40,64}$")]

VERSION = 1
LARGEST = limits.ATTACHMENT
_FIRST_LINE = re.compile(rb"(?:\xef\xbb\xbf)?party-change (\d{1,9}) (.*)\n?")
_WHY_OMITTED = {
    "secret": "its name marks it as a secret",
    "too_large": f"the change is over {LARGEST // limits.MIB} MiB",
    "repository": "it is a repository of its own",
    "unreadable": "it could not be read",
    "later": "it was edited after the turn was cut off, or may have been deleted then",
}


class Commit(Struct, omit_defaults=True):
    """One that the turn made. `paths` are the files of the change that it touched.

    `draft` is for those that were edited again afterwards: a patch from how they were before the
    turn to how this commit had them.
    """

    message: str
    author: str
    email: str
    paths: list[bytes]
    id: str = ""
    draft: bytes = b""


class Omitted(Struct):
    """A file that changed, and is only listed."""

    path: bytes
    why: Why

    @property
    def name(self) -> str:
        return visible(self.path)

    @property
    def reason(self) -> str:
        return _WHY_OMITTED[self.why]


class Origin(Struct, omit_defaults=True):
    """What a patch cannot say."""

    base: CommitId | None = None  # the one that was checked out before
    commits: list[Commit] = []
    omitted: list[Omitted] = []
    unlisted: int = 0  # omitted files beyond those that are named
    place: str = ""  # `host:folder`, where the omitted files lie
    in_place: bool = False  # it was made in no worktree, so others may have edited there too
    after_upgrade: bool = False  # release 0.1.0, which recorded nothing, had worked in its thread
    last_turn: int = 0  # of a shared copy: the relay's id for the newest turn's change in it


class Change(Struct):
    files: list[FileDiff]
    origin: Origin = msgspec.field(default_factory=Origin)
    # Not stored: what the relay says of it.
    work: bytes = b""  # the same for each version of it
    may_grow: bool = False

    def __bool__(self) -> bool:
        return bool(self.files or self.origin.omitted)

    @property
    def paths(self) -> set[bytes]:
        return {one.path for one in self.files} | {one.path for one in self.origin.omitted}

    @property
    def place(self) -> str:
        return visible(self.origin.place.encode())

    def without_drafts(self) -> Change:
        """They hold lines that no review shows, so they are only from and for the owner."""
        commits = [replace(commit, draft=b"") for commit in self.origin.commits]
        return Change(self.files, replace(self.origin, commits=commits))

    def for_others(self) -> Change:
        """It names no machine or folder, and tells no more of its owner's work than its files do.

        A commit that was made in the owner's folder may be the owner's, and so may a later file.
        """
        origin = self.without_drafts().origin
        named = [one for one in origin.omitted if one.why != "later"]
        origin.unlisted += len(origin.omitted) - len(named)
        commits = [] if origin.in_place else origin.commits
        return Change(self.files, replace(origin, place="", commits=commits, omitted=named))

    def encode(self) -> bytes:
        origin = msgspec.json.encode(self.origin)
        return b"party-change %d %s\n%s" % (VERSION, origin, patch.encode(self.files))


def decode(data: bytes) -> Change:
    origin = Origin()
    if first := _FIRST_LINE.match(data):
        if int(first[1]) > VERSION:
            raise Refusal(
                "incompatible",
                f"This change has format {int(first[1])}, and this party-tui knows up to "
                f"{VERSION}. Upgrade party-tui.",
            )
        try:
            origin = msgspec.json.decode(first[2], type=Origin)
        except (ValueError, msgspec.DecodeError, RecursionError) as error:
            raise Refusal(
                "bad_patch", f"The patch is damaged at line 1: {error}. Ask for it again."
            ) from None
    return Change(patch.parse(data), origin)


def joined(changes: Sequence[Change]) -> Change:
    """One that does what they do in turn, with each file's edits put together."""
    if len(changes) == 1:
        return changes[0]
    from runner.changes.net import net

    origins = [one.origin for one in changes]
    origin = Origin(
        origins[0].base,
        [commit for one in origins for commit in one.commits],
        list({file.path: file for one in origins for file in one.omitted}.values()),
        sum(one.unlisted for one in origins),
        next((one.place for one in origins if one.place), ""),
        any(one.in_place for one in origins),
        any(one.after_upgrade for one in origins),
    )
    return Change(net(file for one in changes for file in one.files), origin)


def count(changes: Iterable[Change]) -> tuple[int, int, int]:
    """Files, added lines and removed lines."""
    changes = list(changes)
    files = [file for change in changes for file in change.files]
    named = len({path for change in changes for path in change.paths})
    return (
        named + sum(change.origin.unlisted for change in changes),
        sum(file.added for file in files),
        sum(file.removed for file in files),
    )
