"""A turn's change: reading it, taking it and sharing it."""

from __future__ import annotations

import sys
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from party_tui.cli.framework import describe, inputs, output
from party_tui.cli.framework.connection import connected, relay_command, turn_reader
from party_tui.cli.framework.table import AS, CHANNEL, JSON, arg, command, flag
from relay.errors import Refusal
from relay.text import printable
from relay.transport.blocking import BlockingClient

if TYPE_CHECKING:
    from runner.changes.apply import Plan
    from runner.changes.change import Change
    from runner.changes.exchange import Fetched

_THREAD = flag("--thread", "all the changes of its thread, in order")
_YES = arg("-y", "--yes", action="store_true", help="do not ask first")


@command(
    "diff",
    inputs.SEQ,
    flag("--stat", "list the files, without their lines"),
    _THREAD,
    inputs.TO,
    CHANNEL,
    AS,
    JSON,
    example="party diff 12\nparty diff 12 --thread > fix.patch",
)
def diff(args: Namespace) -> None:
    """Print what an agent changed for a request, as a git patch.

    SEQ is the request or its answer, or a message with a patch attached.
    """
    from party_tui.cli.framework import patches

    fetched = _fetch(args)
    files = [file for change in fetched.changes for file in change.files]
    if args.json:
        omitted = [one for change in fetched.changes for one in change.origin.omitted]
        text = {} if args.stat else patches.as_json(fetched.patch)
        output.emit({**text, **patches.listing(files, omitted)})
    elif args.stat:
        output.say(patches.stat_with_total(fetched.changes))
    else:
        patches.show(files)
    for doubt in fetched.doubts:
        output.advise(args, doubt)
    _remark(fetched, args)


@command(
    "apply",
    inputs.SEQ,
    _THREAD,
    arg("--branch", metavar="B", help="commit it on this new branch, and leave your files alone"),
    flag("--reverse", "take it out again; it asks first, and saves what it removes"),
    _YES,
    inputs.TO,
    CHANNEL,
    AS,
    JSON,
    example="party apply 12\nparty apply 12 --branch fix-login\nparty apply 12 --reverse",
)
def apply_change(args: Namespace) -> None:
    """Put an agent's change into your checkout: all of it, or nothing.

    It merges with what has changed here, and exits 1 if it cannot. Unless your
    own agent made it for your own request, it shows the files and asks first.
    """
    from party_tui.cli.framework import patches
    from runner.changes import apply

    fetched = _fetch(args, announce=True)
    with apply.plan(
        fetched.changes,
        Path.cwd(),
        reverse=args.reverse,
        branch=args.branch,
        follow_up=bool(fetched.earlier),
    ) as plan:
        if plan.files and (plan.warning or not fetched.own) and not args.yes:
            _confirm(plan, fetched, args)
        elif plan.files and not args.json:
            output.note(patches.stat(plan.files))
        said = plan.carry_out(f"Apply the change of {', '.join(fetched.authors)}")
    if args.json:
        done = {"applied": bool(plan.files), "merged": plan.merged, "branch": args.branch}
        output.emit(
            {**done, "way_back": plan.way_back, **patches.listing(plan.files, plan.omitted)}
        )
    else:
        output.say(said)
    _remark(fetched, args)


@relay_command("share", inputs.SEQ, _YES, inputs.TO, CHANNEL, example="party share 12")
def share(client: BlockingClient, args: Namespace) -> None:
    """Post your agent's change to its thread as an attachment, for everyone there.

    Unless it was made in a worktree, it may hold edits of your own, so this
    shows the files and asks first.
    """
    from party_tui.cli.framework import patches
    from runner.changes import exchange

    def confirm(change: Change) -> None:
        if not args.json:
            output.note(patches.stat(change.files))
        _ask(exchange.IN_PLACE, "Everyone in the channel could read it.", args)

    action = exchange.share(
        client.keys, args.channel, args.seq, args.to, None if args.yes else confirm
    )
    output.report(args, client.run(action), describe.posted)


def _fetch(args: Namespace, *, announce: bool = False) -> Fetched:
    from runner.changes import exchange

    with connected(args, login=turn_reader(args)) as client:
        action = exchange.fetch(client.keys, args.channel, args.seq, args.to, thread=args.thread)
        fetched = client.run(action)
        if announce:  # another channel may have a change of the same number
            where = f"#{args.channel or client.welcome.channel} {args.seq}"
            output.advise(args, f"{where}, by {', '.join(fetched.authors)}:")
        return fetched


def _remark(fetched: Fetched, args: Namespace) -> None:
    for remark in fetched.remarks:
        output.advise(args, remark)
    if fetched.earlier or fetched.later:
        output.advise(args, "For all of it, add --thread.")


def _confirm(plan: Plan, fetched: Fetched, args: Namespace) -> None:
    from party_tui.cli.framework import patches

    if not args.json:
        output.note("\n".join([patches.stat(plan.files), *fetched.other_changes]))
    whose = f"This is by {', '.join(fetched.authors)}, and not proved to be for your own request."
    why = " ".join(filter(None, ["" if fetched.own else whose, plan.warning]))
    _ask(why if plan.warning else " ".join([why, *fetched.doubts]), plan.summary, args)


def _ask(why: str, what: str, args: Namespace) -> None:
    if args.json or not inputs.at_terminal():
        import shlex

        which = ["--thread"] if getattr(args, "thread", False) else []
        which += ["--to", args.to] if args.to else []
        read = output.command(args, shlex.join(["diff", str(args.seq), *which]))
        raise Refusal("unconfirmed_change", f"{why} Read it with {read}, then add --yes.")
    print(f"{why}\n{printable(what)} Go on? [y/N] ", end="", file=sys.stderr, flush=True)
    if not inputs.says_yes():
        raise Refusal("declined", "Nothing was changed.")
