"""Commands that call the relay: who they act as, and how they are declared."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from party_tui.cli.framework.output import Wording, report
from party_tui.cli.framework.table import (
    ANY_CHANNEL,
    AS,
    COMMANDS,
    JSON,
    Argument,
    Command,
    Handler,
    command,
)
from relay.errors import Refusal
from relay.protocol.frames import Op
from relay.transport.blocking import BlockingClient
from runner.identity.home import Home, Login


@contextmanager
def connected(
    args: Namespace, *, all_channels: bool = False, login: Login | None = None
) -> Iterator[BlockingClient]:
    """The acting identity's client. An empty `args.channel` becomes that identity's own."""
    home = Home()
    login = login or home.acting(args.as_name)
    if "channel" in args and not all_channels:
        args.channel = args.channel or login.channel
    with login.connect() as client:
        yield client
        if login.identity:
            home.follow_rename(login.identity, client.welcome.me.name)


def turn_reader(args: Namespace) -> Login:
    """Who reads the turn for `args.seq`. On a linked machine, which cannot, the turn's agent."""
    home = Home()
    acting = home.acting(args.as_name)
    if not acting.identity or acting.identity.kind != "machine":
        return acting
    from relay.actions import turns

    agents = [home.login(one) for one in home.beside(acting.identity) if one.kind == "agent"]
    for agent in agents:
        with suppress(Refusal), agent.connect() as client:
            _, delivery = client.run(turns.find(args.channel or agent.channel, args.seq, args.to))
            if delivery.to == client.welcome.me.address:
                return agent
    return agents[0] if agents else acting


def relay_command(
    name: str, *arguments: Argument, example: str
) -> Callable[[Callable[[BlockingClient, Namespace], None]], Handler]:
    """Like `command`, with `--as` and `--json`, for a handler that is given the client."""

    def declare(use: Callable[[BlockingClient, Namespace], None]) -> Handler:
        def handler(args: Namespace) -> None:
            with connected(args, all_channels=ANY_CHANNEL in arguments) as client:
                use(client, args)

        handler.__doc__ = use.__doc__
        return command(name, *arguments, AS, JSON, example=example)(handler)

    return declare


def operation(
    name: str,
    op: type[Op[Any]],
    about: str,
    *arguments: Argument,
    example: str,
    show: Wording,
    empty: str = "",
    **fixed: object,
) -> None:
    """Declare a command that calls `op` with the arguments that are named like its fields."""

    def handler(args: Namespace) -> None:
        with connected(args, all_channels=ANY_CHANNEL in arguments) as client:
            given = {field: getattr(args, field, None) for field in op.__struct_fields__}
            fields = {field: value for field, value in given.items() if value is not None}
            report(args, client.call(op(**fields, **fixed)), show, empty)

    COMMANDS[name] = Command(name, about, (*arguments, AS, JSON), example, handler)
