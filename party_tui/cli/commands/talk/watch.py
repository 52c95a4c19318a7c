"""Listening to a channel, and waiting to be wanted."""

from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace

import msgspec

from party_tui.cli.framework import describe, inputs, output
from party_tui.cli.framework.connection import connected
from party_tui.cli.framework.output import report
from party_tui.cli.framework.table import AS, CHANNEL, JSON, arg, command
from relay import names, wording
from relay.actions import options, waiting
from relay.errors import Refusal, next_step
from relay.protocol.mailbox import Wait
from relay.protocol.model import Message
from relay.transport.blocking import BlockingClient
from runner.identity.home import Home, Login
from runner.lifeline import exit_when_abandoned
from runner.wait_keys import WaitKey, WaitKeys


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
    home = Home()
    login = home.acting(args.as_name)
    keys = WaitKeys(home.path, login.identity.slot if login.identity else "job", args.channel)
    with connected(args, all_channels=True, login=login) as client:
        woken, key = _next_wakeup(client, keys, args)
        me = client.welcome.me.address
    if woken.message:
        _show(woken, woken.message, me, args)
    key.settle()
    if not woken.message:
        raise waiting.nothing_came(woken)


def _next_wakeup(
    client: BlockingClient, keys: WaitKeys, args: Namespace
) -> tuple[waiting.Woken, WaitKey]:
    for key in keys.left_over():
        woken = client.run(waiting.wait(Wait(args.channel, timeout=0), key.key, repeated=True))
        if woken and woken.message:
            return woken, key
        key.settle()
    while True:
        key = keys.new()
        if woken := client.run(waiting.wait(Wait(args.channel, timeout=args.timeout), key.key)):
            return woken, key
        key.settle()


def _show(woken: waiting.Woken, message: Message, me: str, args: Namespace) -> None:
    if args.json:
        output.emit(msgspec.to_builtins(message) | {"wakeup": woken.kind, "next": woken.next})
    else:
        output.say(f"#{message.channel} {describe.entry(message)}")
        for terms in filter(None, map(describe.terms, options.owed(message, me))):
            output.say(f"({terms})")
        if message.contract:
            output.say(f"({wording.returned(message.contract)})")
    output.advise_after_text(args, woken.next)
    if unread := waiting.also_unread(woken):
        output.advise(args, unread, next_step("inbox"))
    sys.stdout.flush()


async def _follow(login: Login, args: Namespace) -> None:
    import asyncio

    from relay.client import connect
    from runner.identity.clients import AgentClient

    lost, blocking = False, login.connect()
    checked = blocking if isinstance(blocking, AgentClient) else None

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
                if checked and message.sender == names.owner_of(client.welcome.me.account):
                    message = await asyncio.to_thread(checked.labelled, message)
                report(args, message, describe.entry)
                sys.stdout.flush()
    except TimeoutError:
        raise Refusal("timeout", "The time is up. Leave out --timeout to follow on.") from None
