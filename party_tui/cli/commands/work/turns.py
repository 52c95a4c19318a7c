"""One request's turn: watching it, steering it, and taking its session over."""

from __future__ import annotations

import sys
from argparse import Namespace

from party_tui.cli.framework import describe, inputs, output, steps
from party_tui.cli.framework.connection import connected, relay_command, turn_reader
from party_tui.cli.framework.table import AS, CHANNEL, JSON, arg, command, flag
from relay.actions import turns
from relay.errors import Refusal, next_step
from relay.protocol.model import OPEN_STATES
from relay.steps.format import Step
from relay.steps.reader import StepReader
from relay.transport.blocking import BlockingClient
from runner.identity.home import Home, Login

_SEQ = arg("seq", metavar="SEQ", type=inputs.count, help="the number of a request or its answer")
_TO = arg("--to", metavar="NAME", help="which agent, if it went to several")


@command(
    "log",
    _SEQ,
    _TO,
    flag("--follow", "go on until the request has ended"),
    flag("--full", "each call's arguments, and all that is kept of its output"),
    CHANNEL,
    AS,
    JSON,
    example="party log 42 --follow\nparty log 42 --json | jq -r 'select(.kind == \"tool\").text'",
)
def log(args: Namespace) -> None:
    """Show what an agent has said and run for a request, step by step.

    Only the agent's owner can read that. Others see each tool's name and the
    time. With --json, each step has `ts`, `kind` (text, tool, result or steer)
    and `text`. With --follow too, a passage comes in pieces with one `id`.
    """
    with connected(args, login=turn_reader(args)) as client:
        _print_steps(client, args)


def _print_steps(client: BlockingClient, args: Namespace) -> None:
    _, delivery = client.run(turns.find(args.channel, args.seq, args.to))
    reader = StepReader(client.keys, delivery)
    printer = steps.Printer(_write, whole=args.full)
    held: list[Step] = []  # a passage may go on in the next page
    seen = False

    def show(found: list[Step]) -> None:
        nonlocal seen
        seen = seen or bool(found)
        if not args.json:
            printer.print(found)
            return
        held[:] = steps.joined(held + found)
        while len(held) > (reader.more and bool(found)):
            for one in steps.objects(held.pop(0)):
                output.emit(one)
        sys.stdout.flush()

    try:
        client.run(turns.read(reader, show, follow=args.follow))
        show([])
    finally:
        printer.end()
    if reader.problem:
        raise reader.problem
    if remark := reader.remark(is_empty=not seen):
        output.advise(args, remark)
    if args.follow and seen and delivery.state in OPEN_STATES and not args.json:
        _, delivery = client.run(turns.find(args.channel, delivery.seq, delivery.to))
    # Steps that just stop would pass for a turn that is still at work.
    why = next_step("why", channel=delivery.channel, seq=delivery.seq)
    if delivery.state == "waiting_owner" and not reader.ended:
        output.advise(args, "It stands still until the agent's owner decides.", why)
    elif seen and delivery.state not in ("running", "replied", "acknowledged"):
        output.advise(args, f"{describe.receipt(delivery)}.", why)


def _write(text: str) -> None:
    print(text, end="", flush=True)


@relay_command(
    "steer",
    _SEQ,
    inputs.text("body", "what to tell it"),
    flag("--now", "stop its current step first"),
    _TO,
    arg("--key", metavar="K", help="repeating the command with this key steers only once"),
    CHANNEL,
    example="party steer 42 'Leave the parser alone: the bug is in the lexer.' --now",
)
def steer(client: BlockingClient, args: Namespace) -> None:
    """Tell a running turn something, as soon as it can take it.

    For whoever asked, or the agent's owner. If the turn has ended, or its
    agent takes no steers, this becomes the next request in the thread.
    """
    action = turns.steer(
        args.channel, args.seq, args.body, to=args.to, now=args.now, key=args.key or None
    )
    sent = client.run(action)
    output.report(args, sent, describe.posted)
    if any(one.steer == "waiting" for one in sent.deliveries):
        output.advise(args, "", next_step("why", channel=args.channel, seq=sent.seq))


@command(
    "open",
    _SEQ,
    _TO,
    flag("--yes", "do not ask first when the session has read someone else's text"),
    CHANNEL,
    AS,
    example="party open 42",
)
def open_session(args: Namespace) -> int:
    """Continue a request's session yourself, in claude's or codex's own interface.

    It works on the agent's machine, and elsewhere says where that is. The
    session then has your own permissions, not the agent's sandbox. Requests
    in its thread wait until you leave, and go on from what you said there.
    """
    from party_tui.cli.commands.work import opening

    refusals = []
    for login in _readers(args):
        try:
            with connected(args, login=login) as client:
                place = opening.locate(client, args)
        except Refusal as refusal:
            refusals.append(refusal)
        else:
            return opening.take_over(place, args)
    raise refusals[0]


def _readers(args: Namespace) -> list[Login]:
    """A linked machine reads no channel, so it looks through its agents."""
    home = Home()
    login = home.acting(args.as_name)
    if not (login.identity and login.identity.kind == "machine"):
        return [login]
    agents = (one for one in home.beside(login.identity) if one.kind == "agent")
    return list(map(home.login, agents)) or [login]
