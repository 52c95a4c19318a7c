"""From the files before and after to a change: what is carried, and what is only listed."""

import os
from contextlib import suppress

from relay import limits
from relay.errors import Refusal
from relay.text import clip
from runner.changes import git, patch
from runner.changes.change import LARGEST, Change, Commit, Omitted, Origin, Why
from runner.changes.git import Entries, Scratch
from runner.harness.sandbox.git_settings import is_stand_in
from runner.harness.sandbox.secrets import is_secret, is_template

# In the place of a mode, for what was not read.
TOO_LARGE, REPOSITORY, UNREADABLE, LATER = "too_large", "repository", "unreadable", "later"
_UNREAD: tuple[Why, ...] = ("later", "too_large", "repository", "unreadable")

COMMITS_KEPT = 100
MESSAGE_KEPT = 8 * limits.KIB
OMITTED_LISTED = 1000
DRAFTS_KEPT = 256 * limits.KIB
_DRAFT_PATHS = 500
_ROOM_FOR_ORIGIN = limits.MIB // 2
_HEADER = 250  # about what a patch spends on a file, beside its name
_EMPTY = ("e69de29bb2d1d6434b8b29ae775ad8c2e48c5391", "473a0f4c3be8a93681a267e3b1e9a7dcda1185436")


def change(scratch: Scratch, before: Entries, after: Entries, commits: list[Commit]) -> Change:
    differ = {path for path in after if before[path] != after[path]}
    differ -= {path for path in differ if _is_stand_in(path, before, after)}
    omitted = _unfit(differ, before, after)
    carried = differ - omitted.keys()
    omitted |= dict.fromkeys(_beyond_room(scratch, carried, before, after), "too_large")
    carried -= omitted.keys()
    files = []
    if carried:
        old, new = ({path: side[path] for path in carried} for side in (before, after))
        files = patch.parse(scratch.diff(old, new))
    for file in files:  # git leaves it out of a mere rename, but it tells whether that is done
        if not file.old_id and (entry := after[file.path]):
            file.old_id = file.new_id = entry[1]
            file.old_mode, file.new_mode = file.old_mode or entry[0], entry[0]
    room = LARGEST - _ROOM_FOR_ORIGIN
    for file in sorted(files, key=lambda file: len(file.body)):
        room -= len(file.body) + _HEADER + 4 * len(file.path)
        if room < 0:
            omitted[file.path] = "too_large"
    files = [file for file in files if file.path not in omitted]
    kept = {path for file in files for path in file.paths}
    for commit in commits:
        commit.paths = [path for path in commit.paths if path in kept]
    with suppress(Refusal):  # the change is whole without them
        _add_drafts(scratch, commits, before, after)
    # Whoever applies it must learn that something is too large, however long the list.
    ordered = sorted(omitted.items(), key=lambda one: (one[1] != "too_large", one[0]))
    listed = [Omitted(*one) for one in ordered[:OMITTED_LISTED]]
    place = f"{os.uname().nodename}:{patch.visible(os.fsencode(scratch.repository.top))}"
    origin = Origin(None, commits, listed, len(omitted) - len(listed), place if listed else "")
    return Change(files, origin)


def commits(scratch: Scratch, old: str | None, new: str | None) -> list[Commit]:
    """Those that lead from `old` to `new`, oldest first."""
    found: list[Commit] = []
    if not new or new == old:
        return found
    mark = os.urandom(16).hex()
    log = "log", "-z", "--first-parent", "--name-only", "--no-renames", "--ignore-submodules=all"
    form = f"-{COMMITS_KEPT}", "--reverse", f"--format={mark}%H%x00%an%x00%ae%x00%B"
    with suppress(Refusal):  # `old` may have been thrown away
        said = scratch.git(*log, *form, f"{old}..{new}" if old else new, "--")
        for record in said.split(mark.encode())[1:]:
            fields = record.split(b"\0", 4)
            id, author, email, message = (one.decode(errors="replace") for one in fields[:4])
            paths = fields[4].removeprefix(b"\n").split(b"\0")[:-1]
            found.append(Commit(clip(message.strip(), MESSAGE_KEPT), author, email, paths, id))
    return found


def _unfit(paths: set[bytes], before: Entries, after: Entries) -> dict[bytes, Why]:
    found: dict[bytes, Why] = {path: "secret" for path in paths if _is_secret(os.fsdecode(path))}
    secrets = {was[1] for path in found if (was := before[path]) and not was[1].startswith(_EMPTY)}
    for path in paths - found.keys():
        modes = {side[0] for side in (before[path], after[path]) if side}
        if why := next((why for why in _UNREAD if why in modes), None):
            found[path] = why
        elif (now := after[path]) and now[1] in secrets:  # under a new name
            found[path] = "secret"
    return found


def _is_secret(path: str) -> bool:
    folder, name = os.path.split(path)
    return is_secret(folder if is_template(name) else path)


def _add_drafts(scratch: Scratch, commits: list[Commit], before: Entries, after: Entries) -> None:
    room = DRAFTS_KEPT
    for commit in commits:
        if not 0 < len(commit.paths) <= _DRAFT_PATHS:
            continue
        had = git.listed(scratch.git("ls-tree", "-z", commit.id, "--", *commit.paths), id_at=2)
        drafts = {
            path: entry
            for path, entry in had.items()
            if entry != after[path] and entry[0] in (patch.FILE, patch.EXECUTABLE)
        }
        if drafts and sum(scratch.sizes(id for _, id in drafts.values()).values()) <= LARGEST:
            draft = scratch.diff({path: before[path] for path in drafts}, drafts)
            if (room := room - len(draft)) < 0:
                return
            commit.draft = draft


def _beyond_room(
    scratch: Scratch, paths: set[bytes], before: Entries, after: Entries
) -> list[bytes]:
    """The largest, where even comparing them all would take long and fill the memory."""
    if not paths:
        return []
    ids = {path: [side[1] for side in (before[path], after[path]) if side] for path in paths}
    sizes = scratch.sizes({id for pair in ids.values() for id in pair})
    moved = {after[path] for path in paths} & {before[path] for path in paths}
    weights = {
        path: sum(
            sizes[side[1]] for side in (before[path], after[path]) if side and side not in moved
        )
        for path in paths
    }
    room, beyond = 4 * LARGEST, []
    for path in sorted(paths, key=weights.__getitem__):
        room -= weights[path]
        if room < 0:
            beyond.append(path)
    return beyond


def _is_stand_in(path: bytes, before: Entries, after: Entries) -> bool:
    """What a sandbox puts in the workspace for the length of a turn, or longer if it is killed."""
    only = None if before[path] and after[path] else before[path] or after[path]
    named = is_stand_in(os.fsdecode(path))
    return bool(named and only and only[1].startswith(_EMPTY))
