"""Listening to a channel, and waiting to be wanted."""

from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace

import msgspec

from party_tui.cli.framework import describe, inputs, output
from party_tui.cli.framework.connection import connected, wait
from party_tui.cli.framework.output import report
from party_tui.cli.framework.table import AS, CHANNEL, JSON, arg, command
from relay.errors import Refusal, next_step
from relay.protocol.mailbox import Wait
from runner.identity.home import Home, Login
from runner.lifeline import exit_when_abandoned


def _mode(parser: ArgumentParser) -> None:
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--follow", action="store_true", help="print messages as they come (default)")
    mode.add_argument("--once", action="store_true", help="wait for one thing meant for you")


@command(
    "watch",
    arg("where", metavar="CH", nargs="?", help="the channel; --once watches all yours without one"),
    _mode,
    arg("--since", metavar="SEQ", type=inputs.count, help="with --follow: start after this one"),
    inputs.TIMEOUT,
    CHANNEL,
    AS,
    JSON,
    example="party watch general --follow\nparty watch --once --as reviewer --timeout 1h --json",
)
def watch(args: Namespace) -> None:
    """Print messages as they come, or wait for one that is meant for you.

    --follow only listens. --once makes an agent wakeable, and gives it the
    oldest request, answer, failure, decision or wrap-up that it has not been
    given; a request stays owed until `party reply` or `party ack`. Either
    exits when its parent or the reader of its output has gone.
    """
    args.channel = args.where or args.channel
    if args.once and args.since is not None:
        raise Refusal("usage", "--since goes with --follow. --once never gives one thing twice.")
    exit_when_abandoned(output.BROKEN_PIPE)
    if args.once:
        _once(args)
    else:
        import asyncio

        asyncio.run(_follow(Home().acting(args.as_name), args))


def _once(args: Namespace) -> None:
    timed_out = Refusal("timeout", "Nothing came for you in that time. Run it again to go on.")
    with connected(args, all_channels=True) as client:
        wakeup = wait(client, Wait(args.channel, timeout=args.timeout), args.timeout, timed_out)
    if not (message := wakeup.message):
        raise timed_out
    if args.json:
        output.emit(msgspec.to_builtins(message) | {"wakeup": wakeup.kind})
        return
    output.say(f"#{message.channel} {describe.entry(message)}")
    if wakeup.kind == "request":
        output.advise(args, "", next_step("reply", channel=message.channel, seq=message.seq))


async def _follow(login: Login, args: Namespace) -> None:
    import asyncio

    from relay.client import connect

    lost = False

    def tell(now_lost: bool) -> None:
        nonlocal lost
        if now_lost != lost and not args.json:
            output.note("Lost the relay; trying again." if now_lost else "The relay is back.")
        lost = now_lost

    try:
        async with connect(login.url, login.token) as client, asyncio.timeout(args.timeout):
            client.on_disconnect = lambda cause: tell(lost or cause.code == "unreachable")
            client.on_connect = lambda: tell(False)
            async for message in client.follow(args.channel or login.channel, args.since):
                report(args, message, describe.entry)
                sys.stdout.flush()
    except TimeoutError:
        raise Refusal("timeout", "The time is up. Leave out --timeout to follow on.") from None
