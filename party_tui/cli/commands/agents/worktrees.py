"""`party worktree`: the worktrees that this home's agents have made."""

from __future__ import annotations

import time
from argparse import Namespace
from typing import TYPE_CHECKING

from msgspec import Struct

from party_tui.cli.framework import output
from party_tui.cli.framework.table import JSON, arg, command, flag
from relay import wording
from relay.errors import Refusal
from relay.text import encodable

if TYPE_CHECKING:
    from runner.worktrees.worktree import Worktree

NAMES_SHOWN = 3


class Row(Struct):
    name: str
    path: str
    repository: str | None
    branch: str | None
    idle_seconds: int
    in_use: bool
    holds: list[str]
    removed: bool = False


@command("worktree list", JSON, example="party worktree list")
def list_worktrees(args: Namespace) -> None:
    """List this home's worktrees, and what each holds that is in no commit."""
    rows = [_row(one) for one in _all()]
    output.report(args, rows, _table, "No agent of this home has a worktree.")


@command(
    "worktree prune",
    arg("names", nargs="*", metavar="NAME", help="only these (default: all)"),
    flag("--force", "also delete what the named ones hold"),
    JSON,
    example="party worktree prune\nparty worktree prune general-12-3f9a1c --force",
)
def prune(args: Namespace) -> int:
    """Remove the worktrees that hold nothing and are not in use.

    Their branches stay, and a follow-up in the thread gets its worktree back.
    """
    if args.force and not args.names:
        raise Refusal("usage", "--force deletes work, so name each worktree that it is for.")
    worktrees = [one for one in _all() if not args.names or one.path.name in args.names]
    if unknown := set(args.names) - {one.path.name for one in worktrees}:
        raise Refusal(
            "not_found", f"There is no worktree {min(unknown)}. `party worktree list` names them."
        )
    rows = []
    for worktree in worktrees:
        rows.append(_row(worktree))
        try:
            with worktree.repository_locked():
                rows[-1].removed = worktree.remove(force=args.force)
        except OSError as error:
            output.note(f"Cannot remove {error.filename}: {error.strerror}.")
    output.report(args, rows, _table, "No agent of this home has a worktree.")
    if any(row.holds and not (row.removed or row.in_use) for row in rows):
        how = "To delete one with what it holds: `party worktree prune NAME --force`."
        output.advise(args, f"Those that hold work were kept. {how}")
    return int(bool(args.names) and not all(row.removed for row in rows))


def _all() -> list[Worktree]:
    from runner.identity.home import Home
    from runner.worktrees.worktree import in_home

    return in_home(Home().path)


def _row(worktree: Worktree) -> Row:
    path, original, branch = worktree.path, worktree.original(), worktree.branch()
    return Row(
        path.name,
        encodable(str(path)),
        encodable(str(original)) if original else None,
        branch and encodable(branch),
        max(0, int(time.time() - path.stat().st_mtime)),
        worktree.is_in_use(),
        list(map(encodable, worktree.holds())),
    )


def _table(rows: list[Row]) -> str:
    return "\n".join(
        f"{row.name}  {_state(row)}\n"
        f"  on {row.branch or 'no branch'}, used {wording.span(row.idle_seconds)} ago\n"
        f"  {row.path}"
        for row in rows
    )


def _state(row: Row) -> str:
    if row.removed or row.in_use:
        return "removed" if row.removed else "in use"
    more = len(row.holds) - NAMES_SHOWN
    names = ", ".join(map(repr, row.holds[:NAMES_SHOWN])).replace("'", "")
    return f"holds {names or 'nothing that is in no commit'}" + f" and {more} more" * (more > 0)
