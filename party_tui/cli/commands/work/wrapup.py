"""Agreeing that it is over."""

from __future__ import annotations

from argparse import Namespace

from party_tui.cli.framework import describe, inputs, output
from party_tui.cli.framework.connection import operation, relay_command
from party_tui.cli.framework.table import CHANNEL, arg
from relay.actions import options
from relay.protocol.model import Wrapup
from relay.protocol.wrapup import CancelWrapup, Ready, StartWrapup, WrapupStatus
from relay.transport.blocking import BlockingClient


def _round(wrapup: Wrapup) -> str:
    lines = [f"Wrap-up {wrapup.version} by {wrapup.sender} is {wrapup.state}: {wrapup.result}"]
    if wrapup.ready:
        lines.append(f"ready: {', '.join([wrapup.sender, *wrapup.ready])}")
    if wrapup.waiting:
        lines.append(f"not ready: {', '.join(wrapup.waiting)}")
    return "\n".join(map(describe.indented, lines))


operation(
    "wrapup start",
    StartWrapup,
    "Propose that the work is done, as the next version.",
    inputs.text("result", "what was achieved"),
    arg("--to", metavar="NAME", action="append", help="ask this agent (default: all the others)"),
    CHANNEL,
    example="party wrapup start 'The API and the UI agree, and QA passes.'",
    show=_round,
)
operation(
    "wrapup ready",
    Ready,
    "Agree to that version. Refused while you await work, or owe the team any.",
    arg("version", metavar="VERSION", type=inputs.count, help="the round's number"),
    CHANNEL,
    example="party wrapup ready 1 --as qa",
    show=_round,
)
operation(
    "wrapup cancel",
    CancelWrapup,
    "Void the open round.",
    CHANNEL,
    example="party wrapup cancel",
    show=_round,
)


@relay_command("wrapup status", CHANNEL, example="party wrapup status --json")
def status(client: BlockingClient, args: Namespace) -> None:
    """Show the latest round, and who is not ready."""
    latest = client.call(WrapupStatus(args.channel))
    if args.json and not latest:
        output.emit({"version": 0, "state": None})
    else:
        start = output.command(args, "wrapup start TEXT")
        output.report(args, latest, _round, f"No wrap-up yet. Propose one with {start}.")
    if latest and client.welcome.me.address in latest.waiting and client.welcome.job is None:
        output.advise_after_text(args, options.for_wrapup(latest, client.welcome.me.address))
