"""Secret and ignored files in the stash, where `git stash -u` or `--all` puts them.

They were never committed, so other people's writing turns do not see them there either.
"""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

from runner.harness.sandbox import repositories
from runner.harness.sandbox.checkout import Checkout
from runner.harness.sandbox.secrets import is_secret, is_template

# On Linux each is a mount, and so is its folder.
MOST_FILES = 30
ENTRIES = (
    *("log", "--walk-reflogs", "--ignore-missing", "--no-show-signature"),
    *("--format=%H %P", "refs/stash", "--"),
)
FILES = ("diff-tree", "--stdin", "-r", "-z", "--root", "--no-commit-id", "--diff-filter=d")


def to_hide(found: Checkout, env: Mapping[str, str]) -> list[Path]:
    """A turn that may commit needs the other objects, so it loses only loose ones. It blocks."""
    try:
        files = [found.common / "objects" / id[:2] / id[2:] for id in _private_blobs(found, env)]
    except (OSError, subprocess.SubprocessError):
        return []
    return list(filter(os.path.exists, files))[:MOST_FILES]


def _private_blobs(found: Checkout, env: Mapping[str, str]) -> list[str]:
    """Those with secret names come first."""
    if not (stashed := _stashed(found, env)):
        return []
    ignored = _ignored({name for name, _ in stashed}, found, env)
    ids = [id for name, id in stashed if is_secret(name) and not is_template(Path(name).name)]
    ids += [id for name, id in stashed if name in ignored]
    staged = repositories.git(found.own, env, "ls-files", "-z", "--stage").split(b"\0")[:-1]
    empty = repositories.git(found.own, env, "hash-object", "--stdin").strip()
    needed = {id.decode() for id in (empty, *(entry.split()[1] for entry in staged))}
    return [id for id in dict.fromkeys(ids) if id not in needed]


def _stashed(found: Checkout, env: Mapping[str, str]) -> list[tuple[str, str]]:
    """The name and id of each file that an entry adds or changes."""
    commits = []
    for entry in repositories.git(found.own, env, *ENTRIES).splitlines():
        edits, *parents = entry.split()  # its base, the index, and perhaps the untracked files
        commits += [b" ".join([edits, *parents[:1]]), *parents[1:]]
    if not commits:
        return []
    listed = repositories.git(found.own, env, *FILES, stdin=b"\n".join([*commits, b""]))
    fields = os.fsdecode(listed).split("\0")[:-1]
    pairs = zip(fields[::2], fields[1::2], strict=True)
    return [(name, facts.split()[3]) for facts, name in pairs]


def _ignored(names: set[str], found: Checkout, env: Mapping[str, str]) -> set[str]:
    # By the main checkout's rules, which a turn in a worktree cannot edit.
    is_main = found.common.name == ".git"
    record, top = (found.common, found.common.parent) if is_main else (found.own, found.top)
    asked = os.fsencode("".join(f"./{name}\0" for name in names))
    try:
        listed = repositories.git(
            record, env, "check-ignore", "-z", "--stdin", stdin=asked, top=top
        )
    except subprocess.CalledProcessError as ended:  # 1 if none is; more, for a name that it refuses
        if ended.returncode != 1:
            return names
        listed = b""
    return {name.removeprefix("./") for name in os.fsdecode(listed).split("\0")[:-1]}
