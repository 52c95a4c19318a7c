"""Tells which branches and tags have been moved or made during a turn, and what has left the stash.

To commit, a turn has to write git's folder of refs, and no sandbox can keep it to one name there.
Nothing is put back, since the owner may have done it.
"""

import json
import os
import shlex
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from runner.harness.sandbox import repositories
from runner.harness.sandbox.checkout import Checkout

FORMAT = "branches-1"
LIST = (
    "for-each-ref",
    "--format=%(refname) %(objectname)",
    "refs/heads",
    "refs/tags",
    "refs/replace",
)
VISITED = ("rev-list", "--walk-reflogs")
STASH = "refs/stash"


class Branches:
    """As they were when this was made. All of it blocks."""

    def __init__(self, checkout: Checkout, env: Mapping[str, str], *, may_rewrite: bool) -> None:
        """Any turn may add to the branch that is checked out.

        With `may_rewrite` it may also drop commits from that, and make branches and tags.
        """
        self._checkout, self._env, self._may_rewrite = checkout, env, may_rewrite
        self._own = self._branch_of(checkout.own)
        self._others = {
            one: (self._branch_of(one), len(self._visited(one))) for one in self._records()
        }
        self._before = self._list()

    def save(self, file: Path) -> None:
        """For the next runner, should this one be killed. Not synced, since a wake waits for it."""
        others = {str(record): seen for record, seen in self._others.items()}
        with suppress(OSError):
            file.parent.mkdir(0o700, parents=True, exist_ok=True)
            file.write_text(json.dumps([self._may_rewrite, self._own, others, self._before]))

    @classmethod
    def moves_since_kill(cls, file: Path, checkout: Checkout, env: Mapping[str, str]) -> list[str]:
        """What a runner that left this file behind had no chance to tell."""
        try:
            may_rewrite, own, others, before = json.loads(file.read_text())
        except (OSError, ValueError):
            return []
        left = cls(checkout, env, may_rewrite=may_rewrite)
        left._own, left._before = own, before
        left._others = {Path(record): seen for record, seen in others.items()}
        return list(left.moves("during or since a turn that was cut off"))

    def moves(self, when: str = "during a turn") -> Iterator[str]:
        """Each with the command that undoes it."""
        if self._before is None or (after := self._list()) is None:
            yield "git could not list the branches, so any that a turn has moved go untold."
            return
        for ref, old in self._before.items():
            if (new := after.get(ref)) == old:
                continue
            if ref.startswith(STASH):
                # Not `store`, which does nothing if the sandbox kept git from deleting the ref.
                undo = f"git stash apply {old[:12]}"
                yield f"An entry of the stash was dropped {when}. To get its edits: `{undo}`."
            elif not (new and self._is_usual(ref, old, new)):
                what = f"{ref.split('/', 2)[2]} was {'moved' if new else 'deleted'}"
                undo = shlex.join(["git", "update-ref", ref, old[:12]])
                yield f"{what} {when}. To undo that: `{undo}`."
        if not self._may_rewrite:
            yield from self._made(after.keys() - self._before.keys(), after, when)

    def _made(self, refs: set[str], ids: dict[str, str], when: str) -> Iterator[str]:
        """A new tag can shadow a branch, or go out with the owner's next push."""
        elsewhere = {self._branch_of(record) for record in self._records()}
        for ref in sorted(refs - elsewhere - {self._own}):
            if ref == self._branch_of(self._checkout.own):
                yield f"{ref} was made {when}, and is now checked out."
            elif not ref.startswith(STASH):
                undo = shlex.join(["git", "update-ref", "-d", ref, ids[ref][:12]])
                yield f"{ref} was made {when}. To undo that: `{undo}`."

    def _is_usual(self, ref: str, old: str, new: str) -> bool:
        if ref == self._own:
            return self._may_rewrite or self._git("merge-base", "--is-ancestor", old, new) == ""
        # Work goes on in other checkouts, whose records this turn cannot write.
        for record in {*self._others, *self._records()}:
            branch, seen = self._others.get(record, (None, 0))
            if ref in (branch, self._branch_of(record)):
                since = self._visited(record)[max(seen - 1, 0) :]
                if new in since or not record.exists():
                    return True
        return False

    def _records(self) -> list[Path]:
        common = self._checkout.common
        return [one for one in (common, *common.glob("worktrees/*")) if one != self._checkout.own]

    def _list(self) -> dict[str, str] | None:
        if (listed := self._git(*LIST)) is None:
            return None
        lines = listed.split("\n")[:-1]
        refs = {ref: id for ref, _, id in (line.rpartition(" ") for line in lines)}
        return refs | {f"{STASH} {id}": id for id in self._visited(self._checkout.common, STASH)}

    def _branch_of(self, record: Path) -> str:
        if (record / "reftable").is_dir():
            return (self._git("symbolic-ref", "HEAD", record=record) or "").strip()
        return _text(record / "HEAD").removeprefix("ref:").strip()

    def _visited(self, record: Path, ref: str = "HEAD") -> list[str]:
        """The commits that a checkout, or another ref, has been at, the latest last."""
        if (record / "reftable").is_dir():
            return (self._git(*VISITED, ref, record=record) or "").split()[::-1]
        lines = _text(record / "logs" / ref).split("\n")
        return [line.split(" ")[1] for line in lines if " " in line]

    def _git(self, *words: str, record: Path | None = None) -> str | None:
        with suppress(OSError, subprocess.SubprocessError):
            return os.fsdecode(repositories.git(record or self._checkout.common, self._env, *words))
        return None


def _text(file: Path) -> str:
    with suppress(OSError):
        if file.is_file():
            return os.fsdecode(file.read_bytes())
    return ""
