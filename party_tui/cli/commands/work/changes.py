"""A turn's change: reading it, taking it and sharing it."""

from __future__ import annotations

import sys
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from party_tui.cli.framework import describe, inputs, output
from party_tui.cli.framework.connection import connected, relay_command, turn_reader
from party_tui.cli.framework.table import AS, CHANNEL, JSON, arg, command, flag
from relay.errors import NextStep, Refusal
from relay.text import printable
from relay.transport.blocking import BlockingClient

if TYPE_CHECKING:
    from runner.changes.applying.apply import Plan
    from runner.changes.applying.rivals import Kept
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
    from runner.changes import patch

    with connected(args, login=turn_reader(args)) as client:
        fetched = _fetch(client, args)
    changes = fetched.shown
    files = [file for change in changes for file in change.files]
    if args.json:
        omitted = [one for change in changes for one in change.origin.omitted]
        text = {} if args.stat else patches.as_json(patch.encode(files))
        output.emit({**text, **patches.listing(files, omitted), "unfinished": fetched.unfinished})
    elif args.stat:
        output.say(patches.stat_with_total(changes))
    else:
        patches.show(files)
    for doubt in fetched.doubts:
        output.advise(args, doubt)
    if not any(changes):
        output.advise(args, "Its later edits undid the earlier ones, so nothing is left.")
    _remark(fetched, args, fetched.all_of_it.step("diff_thread"))


@command(
    "apply",
    inputs.SEQ,
    _THREAD,
    arg("--branch", metavar="B", help="commit it on this new branch, and leave your files alone"),
    flag("--mark-conflicts", "take it though it conflicts, and keep both sides for you to settle"),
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

    It merges with what has changed here. If it cannot, it exits 1 and gives the
    command that will work. Unless your own agent made it for your own request,
    it shows the files and asks first.
    """
    from party_tui.cli.framework import patches
    from runner.changes import exchange
    from runner.changes.applying import rivals, taking

    if args.mark_conflicts and (args.branch is not None or args.reverse):
        raise Refusal("usage", "--mark-conflicts goes with neither --branch nor --reverse.")
    with connected(args, login=turn_reader(args)) as client:
        fetched = _fetch(client, args)
        thread = client.run(exchange.fetch_thread(client.keys, fetched))
        others = client.run(rivals.fetch(client.keys, fetched)) if args.branch is None else []
        # Another channel may have a change of the same number.
        channel = args.channel or client.welcome.channel
    numbers = ", ".join(map(str, fetched.requests if args.thread else [args.seq]))
    output.advise(args, f"#{channel} {numbers}, by {', '.join(fetched.authors)}:")
    there = rivals.in_checkout(others, fetched, Path.cwd())
    for kept in [] if args.reverse else there:
        _check_rival(kept, fetched, args)
    how = {"reverse": args.reverse, "branch": args.branch, "mark": args.mark_conflicts}
    with taking.plan(fetched, thread, Path.cwd(), **how) as plan:
        if plan.files and (plan.warning or not fetched.own) and not args.yes:
            _confirm(plan, fetched, args)
        elif plan.files and not args.json:
            output.note(patches.stat(plan.files))
        said = plan.carry_out(f"Apply the change of {', '.join(fetched.authors)}")
    if args.json:
        done = {"applied": bool(plan.files), "merged": plan.merged, "branch": args.branch}
        left = {"way_back": plan.way_back, "conflicts": patches.conflicts(plan.unsettled)}
        listing = patches.listing(plan.files, plan.omitted)
        output.emit({**done, **left, **listing, "unfinished": fetched.unfinished})
    else:
        output.say("\n  ".join([said, *(one.sentence for one in plan.unsettled)]))
        if plan.unsettled and plan.way_back:
            output.say(f"To undo this instead, before you edit them: {plan.way_back}")
    for rival, was_whole in there if args.reverse else []:
        if was_whole and not rivals.is_applied(rival, Path.cwd()):
            again = _naming("apply", rival.asked.seq, rival.asked.to, rival.asked.thread, args)
            output.advise(args, f"{rivals.lost_edits(rival)} To put those back: {again}.")
    if not (args.branch or args.reverse or args.json):
        fetched = taking.as_it_stands(fetched, thread, Path.cwd())
    # That branch is taken now. With conflicts to settle, nothing more can be applied yet.
    branch = args.branch and f"{args.branch}-thread"
    rest = fetched.all_of_it.step("apply_thread", branch=branch, reverse=args.reverse)
    _remark(fetched, args, None if plan.unsettled else rest)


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
            output.note(patches.stat(change.files, change.origin.omitted))
        _ask(exchange.IN_PLACE, "Everyone in the channel could read it.", args, "shared")

    action = exchange.share(
        client.keys, args.channel, args.seq, args.to, None if args.yes else confirm
    )
    output.report(args, client.run(action), describe.posted)


def _fetch(client: BlockingClient, args: Namespace) -> Fetched:
    from runner.changes import exchange

    action = exchange.fetch(client.keys, args.channel, args.seq, args.to, thread=args.thread)
    return client.run(action)


def _check_rival(kept: Kept, chosen: Fetched, args: Namespace) -> None:
    """It has to go first: afterwards it would take along the edits that both have."""
    from runner.changes.applying import rivals

    said, step = kept.sentence, kept.rival.asked.step("take_out" if kept.is_whole else "diff")
    has_a_say = args.yes or args.mark_conflicts or not chosen.own  # others' work is asked about
    if not (has_a_say or rivals.is_applied(chosen, Path.cwd())):
        raise Refusal("conflict", f"Nothing was changed. {said} To keep both, add --yes.", step)
    output.advise(args, said, step)


def _remark(fetched: Fetched, args: Namespace, for_all: NextStep | None) -> None:
    for remark in fetched.remarks:
        output.advise(args, remark)
    if for_all and (fetched.earlier or fetched.later):
        output.advise(args, "", for_all)


def _confirm(plan: Plan, fetched: Fetched, args: Namespace) -> None:
    from party_tui.cli.framework import patches

    if not args.json:
        output.note("\n".join([patches.stat(plan.files), *fetched.other_changes]))
    whose = f"This is by {', '.join(fetched.authors)}, and not proved to be for your own request."
    why = " ".join(filter(None, ["" if fetched.own else whose, plan.warning]))
    _ask(why if plan.warning else " ".join([why, *fetched.doubts]), plan.summary, args)


def _naming(verb: str, seq: int, to: str | None, thread: bool, args: Namespace) -> str:
    import shlex

    which = ["--thread"] * thread + (["--to", to] if to else [])
    return output.command(args, shlex.join([verb, str(seq), *which]))


def _ask(why: str, what: str, args: Namespace, done: str = "changed") -> None:
    if args.json or not inputs.at_terminal():
        read = _naming("diff", args.seq, args.to, getattr(args, "thread", False), args)
        advice = f"Read it with {read}, then add --yes."
        raise Refusal("unconfirmed_change", f"Nothing was {done}. {why} {advice}")
    print(f"{why}\n{printable(what)} Go on? [y/N] ", end="", file=sys.stderr, flush=True)
    if not inputs.says_yes():
        raise Refusal("declined", f"Nothing was {done}.")
